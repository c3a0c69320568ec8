"""The leaderboard for a terminal and as Markdown."""

import re

from rich.cells import cell_len

from benchmark.leaderboard.sheets import Cell, Sheet

# An underscore inside a word is plain text, and model names read better unescaped.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


def to_markdown(sheets: list[Sheet], legend: str) -> str:
    blocks = []
    for sheet in sheets:
        rule = ["---:" if column.numeric else ":---" for column in sheet.columns]
        lines = [[_escape_markdown(column.heading) for column in sheet.columns], rule]
        lines += [[_markdown_cell(cell) for cell in line] for line in sheet.lines]
        aligned = _align(lines, sheet)
        blocks += [
            f"## {_escape_markdown(sheet.title)}",
            "\n".join(f"| {' | '.join(line)} |" for line in aligned),
            *map(_escape_markdown, sheet.notes),
        ]
    return "\n\n".join([*blocks, legend]) + "\n"


def to_terminal(sheets: list[Sheet], legend: str, styled: bool) -> str:
    """Aligned by hand: rich's tables take milliseconds a row, and wrap numbers to fit."""

    def bold(text: str) -> str:
        return f"\033[1m{text}\033[0m" if styled else text

    blocks = []
    for sheet in sheets:
        headings = [column.heading for column in sheet.columns]
        head, *body = _align([headings, *([c.text for c in line] for line in sheet.lines)], sheet)
        lines = [bold(sheet.title), "  ".join(head), "─" * len("  ".join(head))]
        for texts, cells in zip(body, sheet.lines, strict=True):
            marked = (bold(t) if cell.best else t for t, cell in zip(texts, cells, strict=True))
            lines.append("  ".join(marked))
        blocks.append("\n".join(line.rstrip() for line in [*lines, *sheet.notes]))
    return "\n\n".join([*blocks, legend]) + "\n"


def _align(lines: list[list[str]], sheet: Sheet) -> list[list[str]]:
    widths = [max(map(cell_len, texts)) for texts in zip(*lines, strict=True)]

    def pad(text: str, width: int, numeric: bool) -> str:
        padding = " " * (width - cell_len(text))
        return padding + text if numeric else text + padding

    numeric = [column.numeric for column in sheet.columns]
    return [list(map(pad, line, widths, numeric)) for line in lines]


def _markdown_cell(cell: Cell) -> str:
    return f"**{cell.text}**" if cell.best else _escape_markdown(cell.text)


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", text)
