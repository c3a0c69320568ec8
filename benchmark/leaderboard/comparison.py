"""The same scenes for every model, each prediction in the colours of the true objects."""

import math
import textwrap
import warnings
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmark.figures.colours import (
    completed_shapes,
    paint,
    paint_image,
    prediction_colours,
    truth_colours,
)
from benchmark.leaderboard.pooling import Row, Table
from benchmark.leaderboard.runs import skipping_damage
from benchmark.leaderboard.sheets import row_name
from benchmark.roster import proper_name
from benchmark.runs.results import EXAMPLES_FILE
from benchmark.text import printable
from ocl_orthorf.errors import UserError
from ocl_orthorf.files import atomic_write

_SCENES = 10
_MOST_ROWS = 16


class Strip(NamedTuple):
    """One line of the figure: uint8 RGB `tiles` [N, H, W, 3]."""

    name: str
    tiles: np.ndarray


class _Examples(NamedTuple):
    """images: [N, C, H, W]. pred, labels: [N, H, W]. pred_amodal, amodal: [N, M, H, W]."""

    images: np.ndarray
    pred: np.ndarray
    labels: np.ndarray | None
    pred_amodal: np.ndarray | None
    amodal: np.ndarray | None


def compare(table: Table, scenes: Sequence[int] | None = None) -> list[Strip]:
    """Input, truth, then the lowest seed of each row that has examples, so none is picked.

    scenes: their places in the split. Without any, the first.
    """
    drawn: list[tuple[str, _Examples]] = []
    for row, path in _rows_to_draw(table):
        with skipping_damage():
            examples = _read_examples(path, scenes)
            inputs = (drawn[0][1] if drawn else examples).images
            count = min(len(inputs), len(examples.images))
            if not np.array_equal(inputs[:count], examples.images[:count]):
                raise UserError(f"{path} shows other scenes than the rest of its table")
            drawn.append((_short_name(row, table), examples))
    return _strips(drawn) if drawn else []


def _strips(drawn: list[tuple[str, _Examples]]) -> list[Strip]:
    """Below its masks, each row that completes shapes shows them, several to a tile."""
    count, first = min(len(examples.images) for _, examples in drawn), drawn[0][1]
    pictures = [paint_image(each) for each in first.images[:count]]
    unknown: Any = [None] * count
    truths = unknown if first.labels is None else first.labels[:count]
    wholes = next((each.amodal for _, each in drawn if each.amodal is not None), unknown)
    lines = [
        (name, [*map(prediction_colours, truths, each.pred)], each.pred_amodal)
        for name, each in drawn
    ]
    if truths is not unknown:
        lines.insert(
            0, ("Truth", [*map(truth_colours, truths)], None if wholes is unknown else wholes)
        )
    shapes = [
        [*map(completed_shapes, pictures, masks, own if truths is unknown else lines[0][1], wholes)]
        if masks is not None
        else []
        for _, own, masks in lines
    ]
    side = math.ceil(max([1, *(len(scene) for line in shapes for scene in line)]) ** 0.5)
    empty = paint(np.zeros(pictures[0].shape[:2]))

    def enlarged(tiles: np.ndarray) -> np.ndarray:
        return _framed(tiles.repeat(side, 1).repeat(side, 2), 0, side)

    def in_a_square(scene: list[np.ndarray]) -> np.ndarray:
        filled = _framed(np.stack(scene + [empty] * (side**2 - len(scene))), 0, 1)
        return np.concatenate([np.concatenate(line, 1) for line in np.split(filled, side)])

    strips = [Strip("Input", enlarged(np.stack(pictures)))]
    for (name, colours, _), completed in zip(lines, shapes, strict=True):
        strips.append(Strip(name, enlarged(paint(np.stack(colours)))))
        if completed:
            strips.append(Strip("completed", np.stack([*map(in_a_square, completed)])))
    return strips


def _short_name(row: Row, table: Table) -> str:
    alone = sum(other.model == row.model and bool(other.runs) for other in table.rows) == 1
    return printable(proper_name(row.model)) if alone else row_name(row, table, proper_name)


def _rows_to_draw(table: Table) -> list[tuple[Row, Path]]:
    """Where there are too many, every model gets one before any gets a second."""
    candidates: list[tuple[int, int, Row, Path]] = []
    drawn: Counter[str] = Counter()
    for row in table.rows:
        paths = (run.folder / EXAMPLES_FILE for run in row.runs)
        if path := next(filter(Path.is_file, paths), None):
            candidates.append((drawn[row.model], len(candidates), row, path))
            drawn[row.model] += 1
    kept = sorted(sorted(candidates)[:_MOST_ROWS], key=lambda each: each[1])
    return [(row, path) for _, _, row, path in kept]


def _read_examples(path: Path, scenes: Sequence[int] | None) -> _Examples:
    try:
        with np.load(path) as stored:
            if stored["format_version"] != 1:
                raise ValueError(f"its format_version is {stored['format_version']}, not 1")
            arrays = [stored["images"], stored["pred"], *map(stored.get, _Examples._fields[2:])]
        count, _, *size = arrays[0].shape
        ranks = zip(arrays[1:], (3, 3, 4, 4), strict=True)
        if not count or any(
            each is not None and [each.ndim, len(each), *each.shape[-2:]] != [rank, count, *size]
            for each, rank in ranks
        ):
            raise ValueError("its arrays differ in shape")
    except Exception as error:
        raise UserError(f"Cannot read {path}: {error}") from error
    if scenes and max(scenes) >= count:
        raise UserError(f"{path} keeps scenes 0 to {count - 1}, and not {max(scenes)}")
    chosen: Any = list(scenes) if scenes else slice(_SCENES)
    return _Examples._make(None if each is None else each[chosen] for each in arrays)


def save_comparisons(comparisons: list[tuple[Table, list[Strip]]], path: Path) -> None:
    """A PDF with one page for each table."""
    from matplotlib import rc_context
    from matplotlib.backends.backend_pdf import PdfPages
    from matplotlib.figure import Figure

    # Names are text, never mathematics. Publishers refuse the default Type 3 fonts.
    style = {"text.parse_math": False, "text.usetex": False, "pdf.fonttype": 42, "font.size": 8}
    with (
        warnings.catch_warnings(),
        rc_context(style),  # type: ignore[arg-type]
        atomic_write(path) as scratch,
        PdfPages(scratch) as pdf,
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for table, strips in comparisons:
            mosaic = np.concatenate([join_tiles(strip.tiles) for strip in strips])
            names = ["\n".join(textwrap.wrap(strip.name, 34, max_lines=4)) for strip in strips]
            left = 0.2 + 0.075 * max(len(line) for name in names for line in name.split("\n"))
            height = 0.6 * len(strips)
            width = height * mosaic.shape[1] / mosaic.shape[0]
            page_width, page_height = left + max(width, 4.5) + 0.1, height + 0.45
            figure = Figure(figsize=(page_width, page_height))
            box = (left / page_width, 0.1 / page_height, width / page_width, height / page_height)
            axes = figure.add_axes(box)
            axes.imshow(mosaic, interpolation="none", extent=(0, 1, len(strips), 0), aspect="auto")
            axes.set_axis_off()
            axes.set_title(printable(table.heading(proper_name)), loc="left", fontsize=9)
            for index, name in enumerate(names):
                axes.text(-0.08 / width, index + 0.5, name, ha="right", va="center")
            pdf.savefig(figure)


def join_tiles(tiles: np.ndarray) -> np.ndarray:
    """Tiles [N, H, W, 3] side by side, each in a white frame."""
    frame = max(1, tiles.shape[1] // 32)
    return np.concatenate(_framed(tiles, frame, frame), axis=1)


def _framed(tiles: np.ndarray, before: int, after: int) -> np.ndarray:
    return np.pad(tiles, ((0, 0), (before, after), (before, after), (0, 0)), constant_values=255)
