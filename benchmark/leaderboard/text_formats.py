"""The leaderboard for a terminal, as Markdown and as CSV."""

import csv
import io
import re
from collections.abc import Sequence

from rich.cells import cell_len

from benchmark.leaderboard.grid import LEGEND, Cell, Grid, hardware, remarks
from benchmark.leaderboard.pooling import Table
from benchmark.text import csv_text

# An underscore inside a word is plain text, and model names read better unescaped.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


def to_markdown(grids: list[Grid]) -> str:
    blocks = []
    for grid in grids:
        rule = ["---:" if column.numeric else ":---" for column in grid.columns]
        lines = [[column.heading for column in grid.columns], rule]
        lines += [[_markdown_cell(cell) for cell in line] for line in grid.lines]
        aligned = _align(lines, grid)
        blocks += [
            f"## {_escape_markdown(grid.title)}",
            "\n".join(f"| {' | '.join(line)} |" for line in aligned),
            *map(_escape_markdown, grid.notes),
        ]
    return "\n\n".join([*blocks, LEGEND]) + "\n"


def to_terminal(grids: list[Grid], styled: bool) -> str:
    """Aligned by hand: rich's tables take milliseconds a row, and wrap numbers to fit."""

    def bold(text: str) -> str:
        return f"\033[1m{text}\033[0m" if styled else text

    blocks = []
    for grid in grids:
        headings = [column.heading for column in grid.columns]
        head, *body = _align([headings, *([c.text for c in line] for line in grid.lines)], grid)
        lines = [bold(grid.title), "  ".join(head), "─" * len("  ".join(head))]
        for texts, cells in zip(body, grid.lines, strict=True):
            marked = (bold(t) if cell.best else t for t, cell in zip(texts, cells, strict=True))
            lines.append("  ".join(marked))
        blocks.append("\n".join(line.rstrip() for line in [*lines, *grid.notes]))
    return "\n\n".join([*blocks, LEGEND]) + "\n"


def to_csv(tables: list[Table], metrics: Sequence[str]) -> str:
    """One line for each row of each table, at full precision."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(
        ["dataset", "fingerprint", "split", "protocol", "model", "settings", "trained_on"]
        + ["source", "recipe", "steps", "seeds"]
        + [column for metric in metrics for column in (metric, f"{metric}_std")]
        + ["train_seconds", "hardware", "notes"]
    )
    for table in tables:
        for row in table.rows:
            fingerprint = table.fingerprint if row.runs else ""
            fields: list[object] = [table.dataset, fingerprint, table.split, table.protocol]
            fields += [row.model, row.settings, row.trained_on, row.source]
            fields += [row.sample.recipe, row.sample.steps] if row.runs else [None, None]
            fields.append(row.seeds)
            for metric in metrics:
                fields += row.scores[metric][:2] if metric in row.scores else [None, None]
            fields += [row.train_seconds and row.train_seconds.mean, hardware(row), remarks(row)]
            writer.writerow(csv_text(each) if isinstance(each, str) else each for each in fields)
    return text.getvalue()


def _align(lines: list[list[str]], grid: Grid) -> list[list[str]]:
    widths = [max(map(cell_len, texts)) for texts in zip(*lines, strict=True)]

    def pad(text: str, width: int, numeric: bool) -> str:
        padding = " " * (width - cell_len(text))
        return padding + text if numeric else text + padding

    numeric = [column.numeric for column in grid.columns]
    return [list(map(pad, line, widths, numeric)) for line in lines]


def _markdown_cell(cell: Cell) -> str:
    return f"**{cell.text}**" if cell.best else _escape_markdown(cell.text)


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", text)
