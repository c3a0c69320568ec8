"""The same scenes for every model, each prediction in the colours of the true objects."""

import textwrap
import warnings
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmark.figures.colours import paint, paint_image, prediction_colours, truth_colours
from benchmark.leaderboard.grid import row_name
from benchmark.leaderboard.pooling import Row, Table
from benchmark.leaderboard.runs import skipping_damage
from benchmark.text import printable
from ocl_orthorf.errors import UserError
from ocl_orthorf.files import atomic_write

_SCENES = 10
_MOST_ROWS = 16
_EXAMPLES_FILE = "examples.npz"


class Strip(NamedTuple):
    """One line of the figure: uint8 RGB `tiles` [N, H, W, 3]."""

    name: str
    tiles: np.ndarray


def compare(table: Table) -> list[Strip]:
    """Input, truth, then the lowest seed of each row that has examples, so none is picked."""
    strips: list[Strip] = []
    scenes = None
    for row, path in _rows_to_draw(table):
        with skipping_damage():
            images, labels, pred = _read_examples(path)
            if scenes is None:
                scenes = images
                strips.append(Strip("Input", np.stack([paint_image(each) for each in images])))
                if labels is not None:
                    strips.append(Strip("Truth", paint(np.stack([*map(truth_colours, labels)]))))
            count = min(len(images), len(scenes))
            if not np.array_equal(images[:count], scenes[:count]):
                raise UserError(f"{path} shows other scenes than the rest of its table")
            truths = [None] * count if labels is None else labels
            colours = np.stack([*map(prediction_colours, truths, pred)])
            strips.append(Strip(row_name(row, table), paint(colours)))
    count = min((len(strip.tiles) for strip in strips), default=0)
    return [Strip(name, tiles[:count]) for name, tiles in strips]


def _rows_to_draw(table: Table) -> list[tuple[Row, Path]]:
    """Where there are too many, every model gets one before any gets a second."""
    candidates: list[tuple[int, int, Row, Path]] = []
    drawn: Counter[str] = Counter()
    for row in table.rows:
        paths = (run.folder / _EXAMPLES_FILE for run in row.runs)
        if path := next(filter(Path.is_file, paths), None):
            candidates.append((drawn[row.model], len(candidates), row, path))
            drawn[row.model] += 1
    kept = sorted(sorted(candidates)[:_MOST_ROWS], key=lambda each: each[1])
    return [(row, path) for _, _, row, path in kept]


def _read_examples(path: Path) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
    try:
        with np.load(path) as stored:
            if stored["format_version"] != 1:
                raise ValueError(f"its format_version is {stored['format_version']}, not 1")
            images, pred = stored["images"][:_SCENES], stored["pred"][:_SCENES]
            labels = stored["labels"][:_SCENES] if "labels" in stored else None
        count, _, height, width = images.shape
        if not count or any(
            each is not None and each.shape != (count, height, width) for each in (labels, pred)
        ):
            raise ValueError("its arrays differ in shape")
    except Exception as error:
        raise UserError(f"Cannot read {path}: {error}") from error
    return images, labels, pred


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
            axes.set_title(printable(table.title), loc="left", fontsize=9)
            for index, name in enumerate(names):
                axes.text(-0.08 / width, index + 0.5, name, ha="right", va="center")
            pdf.savefig(figure)


def join_tiles(tiles: np.ndarray) -> np.ndarray:
    """Tiles [N, H, W, 3] side by side, each in a white frame."""
    frame = max(1, tiles.shape[1] // 32)
    framed = np.pad(tiles, ((0, 0), (frame, frame), (frame, frame), (0, 0)), constant_values=255)
    return np.concatenate(framed, axis=1)
