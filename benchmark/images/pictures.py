"""From the values that a file stores to an image in [0, 1], at any bit depth and exposure."""

from collections.abc import Iterable
from pathlib import Path
from statistics import median
from typing import Literal

import numpy as np
from pydantic import Field, FiniteFloat

from benchmark.images import format_1
from benchmark.images.decoding import Stored, decode
from ocl_orthorf.errors import UserError
from ocl_orthorf.options import Options

# An image whose peak is within this factor of the usual one is read by its type alone.
_TOLERANCE = 1.5
_LEAST_USUAL_PEAK = 0.25
_LEAST_SPAN = 0.05
_MOST_HOT_PIXELS, _PIXELS_PER_HOT_ONE = 16, 2**14
_DARK_DRAWING = 0.25


class Reading(Options):
    """How files become images. A run stores these among its dataset's options.

    value_range: the values of black and white in every file. None goes by each file.
    peak: how bright an image's brightest part usually is. A file of over 8 bits that is far
        from that is scaled to it. None is 1.
    pages: whether a TIFF's unnamed pages are channels. alpha: what its last channel is.
    reading: 1 reads as format 1 did.
    """

    value_range: tuple[FiniteFloat, FiniteFloat] | None = None
    peak: float | None = Field(default=None, gt=0, le=1)
    pages: Literal["frames", "channels"] = "frames"
    alpha: Literal["auto", "opacity", "channel"] = "auto"
    reading: Literal[1, 2] = 2


def read_image(path: Path | str, how: Reading = Reading(), is_new: bool = False) -> np.ndarray:
    """Float32 [C, H, W] in [0, 1]. C is 1 for a picture without colour, however it is saved.

    is_new: it is not of the data that `how` was made for, so even 8 bits may be exposed otherwise.
    """
    if how.reading == 1:
        return format_1.read_image(path)
    planes, white, opacity = _planes(decode(path, how.pages == "channels"), how)
    black, white = how.value_range or _black_and_white(planes, white, how.peak, is_new)
    if not black < white:
        raise UserError(f"dataset.value_range must rise, not {[black, white]}")
    # Large counts lose their last digits in float32, so the offset goes first.
    image = (planes - np.float64(black) if black else planes).astype(np.float32, order="C")
    image /= np.float32(white - black)
    image.clip(0, 1, out=image)
    if opacity is None:
        return image
    is_dark = (image.max(0) * opacity).sum() < _DARK_DRAWING * opacity.sum()
    return image * opacity + np.float32(is_dark) * (1 - opacity)


def usual_peak(files: Iterable[Path], how: Reading) -> float:
    """That of well exposed files. Of others, 1."""
    decoded = (_planes(decode(file, how.pages == "channels"), how) for file in files)
    peak = median(_extremes(planes)[1] / white for planes, white, _ in decoded)
    return round(peak, 3) if _LEAST_USUAL_PEAK <= peak <= 1 else 1.0


def _planes(stored: Stored, how: Reading) -> tuple[np.ndarray, float, np.ndarray | None]:
    """The colours [C, H, W], their white, and the opacity [H, W] if some part is clear."""
    planes, opacity = stored.values, None
    if stored.palette is not None:
        planes = stored.palette[planes[0]].transpose(2, 0, 1)
    if _ends_in_opacity(planes[-1], stored, how):
        planes, last = planes[:-1], planes[-1]
        opacity = None if last.min() == stored.white else (last / stored.white).astype(np.float32)
    is_grey = len(planes) == 3 and (planes[1:] == planes[0]).all()
    return planes[:1] if is_grey else planes, stored.white, opacity


def _ends_in_opacity(last: np.ndarray, stored: Stored, how: Reading) -> bool:
    if stored.alpha == "no" or how.alpha != "auto":
        return stored.alpha != "no" and how.alpha == "opacity"
    if stored.alpha == "yes":
        return True
    # Writers tag any fourth channel as opacity. The real thing is mostly all or nothing.
    opaque = np.mean(last == stored.white)
    return bool(opaque > 0.01 and opaque + np.mean(last == 0) > 0.8)


def _extremes(planes: np.ndarray) -> tuple[float, float]:
    """Without a few hot or dead pixels."""
    spared = min(_MOST_HOT_PIXELS, planes[0].size // _PIXELS_PER_HOT_ONE)
    if not spared:
        return float(planes.min()), float(planes.max())
    ordered = np.partition(planes, [spared, -1 - spared], axis=None)
    return float(ordered[spared]), float(ordered[-1 - spared])


def _black_and_white(
    planes: np.ndarray, white: float, peak: float | None, is_new: bool
) -> tuple[float, float]:
    is_deep = planes.dtype.itemsize > 1 and white != 255
    if not (peak and is_new) and not is_deep and planes.dtype.kind != "i":
        return 0, white
    (low, high), peak = _extremes(planes), peak or 1.0
    # A detector's offset can dwarf the picture.
    black = low if low < 0 or (is_deep and high - low < _LEAST_SPAN * high) else 0
    well_exposed = black == 0 and peak / _TOLERANCE <= high / white <= min(1, peak * _TOLERANCE)
    if well_exposed or low == high:
        return 0, max(white, high)
    return black, black + (high - black) / peak
