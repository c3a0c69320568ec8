"""`masks.png` and `examples.npz`: the first scenes of an evaluation, as they were scored."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from benchmark.evaluation.splits import Scenes
from benchmark.figures.colours import (
    FAINT_INK,
    INK,
    MOST_SHAPES,
    completed_shapes,
    paint,
    paint_image,
    prediction_colours,
    truth_colours,
)
from ocl_orthorf.arrays import joined
from ocl_orthorf.files import atomic_write

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SCENES = 12
# The layout, in pixels of the file.
_TILE, _GAP, _GROUP_GAP, _MARGIN, _TITLES, _NOTE, _DPI = 128, 8, 24, 20, 220, 36, 144

Rows = dict[str, list[np.ndarray]]
"""A title, and one uint8 RGB picture [H, W, 3] for each scene."""


def save_examples(examples: Scenes, path: Path | str) -> None:
    """Writes uint8 `images` [N, C, H, W], `pred` [N, H, W] and, where known, `labels`.

    Completed shapes [N, M, H, W] are `pred_amodal`, and the true ones `amodal`.
    """
    arrays: dict[str, Any] = {
        "format_version": 1,
        "images": (examples.images * 255).round().byte().numpy(),
        "pred": examples.segmentation.labels.numpy(),
    }
    known = {
        "labels": examples.labels,
        "amodal": examples.amodal,
        "pred_amodal": examples.segmentation.amodal,
    }
    arrays |= {name: each.numpy() for name, each in known.items() if each is not None}
    with atomic_write(Path(path)) as scratch:
        np.savez_compressed(scratch, **arrays)


def save_masks_figure(examples: Scenes, path: Path | str) -> None:
    """One scene to a column: input, reconstruction, truth, prediction, and each object's mask."""
    examples, notes = joined([examples], examples.images.device, _SCENES), []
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
    columns = list(map(completed_shapes, pixels["Input"], found.amodal.numpy(), known, amodal))
    empty = paint(np.zeros(found.labels.shape[1:]))
    shapes = {
        f"Completed shape {row + 1}": [
            tiles[row] if row < len(tiles) else empty for tiles in columns
        ]
        for row in range(min(max(map(len, columns)), MOST_SHAPES))
    }
    return [pixels, segments, shapes] if shapes else [pixels, segments]


def _each(batch: Tensor | None, examples: Scenes) -> list[Any]:
    return [None] * len(examples.images) if batch is None else list(batch.numpy())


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
