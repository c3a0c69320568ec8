"""`masks.png` and `examples.npz`: the first scenes of an evaluation, as they were scored."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from benchmark.evaluation.splits import Scenes
from benchmark.figures.colours import (
    BACKGROUND,
    FAINT_INK,
    INK,
    match_colours,
    paint,
    paint_image,
    prediction_colours,
    segment_masks,
    truth_colours,
)
from ocl_orthorf.files import atomic_write

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_MASK_ROWS = 8
# The layout, in pixels of the file.
_TILE, _GAP, _GROUP_GAP, _MARGIN, _TITLES, _NOTE, _DPI = 128, 8, 24, 20, 220, 36, 144

Rows = dict[str, list[np.ndarray]]
"""A title, and one uint8 RGB picture [H, W, 3] for each scene."""


def save_examples(examples: Scenes, path: Path | str) -> None:
    """Writes uint8 `images` [N, C, H, W], `pred` [N, H, W] and, where known, `labels`."""
    arrays: dict[str, Any] = {
        "format_version": 1,
        "images": (examples.images * 255).round().byte().numpy(),
        "pred": examples.segmentation.labels.numpy(),
    }
    if examples.labels is not None:
        arrays["labels"] = examples.labels.numpy()
    with atomic_write(Path(path)) as scratch:
        np.savez_compressed(scratch, **arrays)


def save_masks_figure(examples: Scenes, path: Path | str) -> None:
    """One scene to a column: input, reconstruction, truth, prediction, and each object's mask."""
    notes = []
    if examples.labels is not None:
        notes.append("Each prediction has the colour of the true object that it matches.")
        if (examples.labels < 0).any():
            notes.append("White: overlapping or unlabelled in the truth.")
    if examples.segmentation.amodal is not None:
        notes.append("Pale: shared with another completed shape.")
    save_figure(_lay_out(figure_rows(examples), "  ".join(notes)), path)


def save_figure(figure: "Figure", path: Path | str) -> None:
    with atomic_write(Path(path)) as scratch:
        figure.savefig(scratch, facecolor="white")


def figure_rows(examples: Scenes) -> list[Rows]:
    """The pictures of `masks.png`, in groups of rows."""
    found = examples.segmentation
    labels, amodal = (_each(t, examples) for t in (examples.labels, examples.amodal))
    pixels = {"Input": [paint_image(image) for image in examples.images.numpy()]}
    if found.reconstruction is not None:
        pixels["Reconstruction"] = [paint_image(r) for r in found.reconstruction.float().numpy()]

    segments = {}
    if examples.labels is not None:
        segments["Truth"] = [paint(truth_colours(each)) for each in labels]
    predicted = list(map(prediction_colours, labels, found.labels.numpy()))
    segments["Prediction"] = [paint(each) for each in predicted]
    if found.amodal is None:
        return [pixels, segments]

    known = predicted if examples.labels is None else list(map(truth_colours, labels))
    columns = list(map(_completed_shapes, pixels["Input"], found.amodal.numpy(), known, amodal))
    empty = paint(np.zeros(found.labels.shape[1:]))
    shapes = {
        f"Completed shape {row + 1}": [
            tiles[row] if row < len(tiles) else empty for tiles in columns
        ]
        for row in range(min(max(map(len, columns)), _MOST_MASK_ROWS))
    }
    return [pixels, segments, shapes] if shapes else [pixels, segments]


def _each(batch: Tensor | None, examples: Scenes) -> list[Any]:
    return [None] * len(examples.images) if batch is None else list(batch.numpy())


def _completed_shapes(
    picture: np.ndarray, masks: np.ndarray, colour_ids: np.ndarray, true_masks: np.ndarray | None
) -> list[np.ndarray]:
    """One picture for each non-empty mask [M, H, W], in the order of the objects they match."""
    ids, known = segment_masks(colour_ids)
    ids, known = ids[ids > 0], known[ids > 0]
    if true_masks is not None:
        true_masks = true_masks[true_masks.any((1, 2))]
        ids, known = match_colours(true_masks, known, ids), true_masks
    masks = masks[masks.any((1, 2))]
    ids = match_colours(masks, known, ids)
    backdrop = np.array(BACKGROUND) + 0.13 * picture.mean(2, keepdims=True)
    shared = (masks.sum(0) > 1)[..., None]
    tiles = []
    for index in ids.argsort()[:_MOST_MASK_ROWS]:
        colour = paint(ids[index]).astype(float)
        fill = np.where(shared, 0.45 * colour + 0.55 * 255, colour)
        tiles.append(np.where(masks[index, ..., None], fill, backdrop).astype(np.uint8))
    return tiles


def _lay_out(groups: list[Rows], note: str) -> "Figure":
    from matplotlib.figure import Figure
    from PIL import Image

    inputs = groups[0]["Input"]
    rows, columns = inputs[0].shape[:2]
    scale = _TILE / max(rows, columns)
    # Whole multiples keep a small image's pixels square and sharp.
    scale = round(scale) if scale >= 2 else scale
    height, width = max(round(rows * scale), 1), max(round(columns * scale), 1)
    resampling = Image.Resampling.NEAREST if scale >= 1 else Image.Resampling.BOX
    pitch = max(height, 24) + _GAP

    total_width = _TITLES + max(len(inputs) * (width + _GAP) - _GAP, 9 * len(note)) + _MARGIN
    total_height = sum(len(group) * pitch - _GAP + _GROUP_GAP for group in groups)
    total_height += 2 * _MARGIN - _GROUP_GAP + _NOTE * bool(note)
    canvas = Image.new("RGB", (total_width, total_height), "white")
    figure = Figure(figsize=(total_width / _DPI, total_height / _DPI), dpi=_DPI)

    def write(text: str, x: float, y: float, **style: Any) -> None:
        figure.text(x / total_width, 1 - y / total_height, text, va="center", **style)

    top = _MARGIN
    for group in groups:
        for title, pictures in group.items():
            title = title.replace(" shape", "\nshape")
            write(title, _TITLES - 18, top + height / 2, ha="right", size=11.5, color=INK)
            for column, picture in enumerate(pictures):
                tile = Image.fromarray(picture).resize((width, height), resampling)
                canvas.paste(tile, (_TITLES + column * (width + _GAP), top))
            top += pitch
        top += _GROUP_GAP - _GAP
    write(note, _TITLES, top + 2, size=8.5, color=FAINT_INK)
    figure.figimage(np.asarray(canvas), zorder=-1)
    return figure
