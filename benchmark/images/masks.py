"""The ids in a mask file, however a tool painted them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmark.images.decoding import Stored, decode
from ocl_orthorf.errors import UserError

_GROUND_BORDER_SHARE = 0.75
# Smaller values are ids that somebody counted, and no shade of grey.
_LEAST_GREY = 16
_FEWEST_BLENDS = 3


def read_mask(path: Path | str) -> np.ndarray:
    """Ids [H, W] with background 0: indices, grey values, or an id for each colour."""
    stored = decode(path)
    if stored.lossy:
        raise UserError(f"The mask {path} is a JPEG, which blurs ids. Save masks as PNG")
    ids, painted = _ids(stored, path)
    if painted and ids.all():
        border = np.concatenate([ids[0], ids[-1], ids[:, 0], ids[:, -1]])
        values, counts = np.unique(border, return_counts=True)
        if counts.max() >= _GROUND_BORDER_SHARE * len(border):
            ids = ids * (ids != values[counts.argmax()])
    if painted and (blends := _blends(ids)):
        raise UserError(
            f"The mask {path} has {blends} shades that only lie along edges, so it was "
            "anti-aliased, resized or saved lossily. Save masks as PNG without smoothing"
        )
    return ids


def read_object_masks(paths: Sequence[Path]) -> np.ndarray:
    """Ids [H, W] from a file for each object, with -1 where two overlap."""
    labels = (read_mask(paths[0]) != 0).astype(np.int32)
    for label, path in enumerate(paths[1:], 2):
        if (mask := read_mask(path) != 0).shape != labels.shape:
            raise UserError(f"{paths[0]} and {path} are masks of one image, but differ in size")
        labels[mask] = np.where(labels[mask], -1, label)
    return labels


def _ids(stored: Stored, path: Path | str) -> tuple[np.ndarray, bool]:
    """And whether they were painted as colours, and not counted."""
    planes = stored.values
    if stored.palette is not None:
        used, colours = np.unique(planes), stored.palette[:, :3]
        black = used[~colours[used].any(1)]
        # Quantising a picture puts its colours in any order.
        if used[0] == 0 and not (len(black) == 1 and black[0] != 0):
            return planes[0], False
        if not colours[0].any() and colours[1:].any():
            return planes[0], False
        planes = stored.palette[planes[0]].transpose(2, 0, 1)
    if stored.alpha != "no":
        planes, opacity = planes[:-1], planes[-1]
        shown = planes[:, opacity > 0]
        if opacity.min() < opacity.max() and (shown == shown[:, :1]).all():
            planes = opacity[None]
        else:
            # Black that shows on a clear ground is an object too.
            planes = np.maximum(planes, not opacity.all()) * (opacity > 0)
    if (planes[1:] == planes[0]).all():
        grey = planes[0]
        return grey, grey.dtype == np.uint8 and grey.max() >= _LEAST_GREY
    if len(planes) != 3 or planes.dtype.kind != "u" or planes.itemsize > 2:
        raise UserError(f"The mask {path} has {len(planes)} channels of {planes.dtype}, not ids")
    red, green, blue = planes.astype(np.int64)
    bits = 8 * planes.itemsize
    return red << 2 * bits | green << bits | blue, True


def _blends(ids: np.ndarray) -> int:
    """How many ids fill no 2×2 block and touch others, if they outnumber those that do."""
    corner = ids[:-1, :-1]
    solid = np.unique(
        corner[(corner == ids[1:, :-1]) & (corner == ids[:-1, 1:]) & (corner == ids[1:, 1:])]
    )
    left, right = ids[:, :-1], ids[:, 1:]
    meeting = (left != right) & (left != 0) & (right != 0)
    blends = len(np.setdiff1d(np.union1d(left[meeting], right[meeting]), solid))
    return blends if blends >= max(_FEWEST_BLENDS, int(np.count_nonzero(solid)) + 1) else 0
