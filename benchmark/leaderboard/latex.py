"""The leaderboard as a LaTeX document, whose tables need booktabs and graphicx alone."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from functools import cache

from benchmark.leaderboard.sheets import Cell, Column, Sheet

_LINES_PER_PAGE = 36
_WRAPPED_CHARACTERS, _WRAPPED_WIDTH = 24, "11em"
_TABLES_PER_FLUSH = 8  # LaTeX holds few floats that it has not yet placed.
_SYMBOLS = {
    **{each: "\\" + each for each in "&%$#_{}"},
    # Bare, these would be read as arguments of \\ or joined into ligatures.
    **{each: "{" + each + "}" for each in "[]*!?'"},
    "-": "-{}",
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "±": r"$\pm$",
    "–": "--",
    "†": r"$\dagger$",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "ß": r"\ss{}",
    "ø": r"\o{}",
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))


def to_latex(sheets: list[Sheet], legend: str) -> str:
    tables, labels = [], Counter[str]()
    for sheet in sheets:
        for rows in _pages(sheet):
            label = re.sub(r"[^A-Za-z0-9]+", "-", sheet.key)
            labels[label] += 1
            tables.append(_table(sheet, rows, label + f":{labels[label]}" * (labels[label] > 1)))
    for index in range(_TABLES_PER_FLUSH, len(tables), _TABLES_PER_FLUSH):
        tables[index] = "\\clearpage\n" + tables[index]
    preamble = (
        "\\documentclass{article}\n\\usepackage[margin=2cm]{geometry}\n"
        "\\usepackage{booktabs}\n\\usepackage{graphicx}\n\\begin{document}"
    )
    return "\n\n".join([preamble, r"\noindent " + escape(legend), *tables, "\\end{document}\n"])


def escape(text: str) -> str:
    """ASCII that pdfLaTeX prints as `text`. A character that its fonts lack shows as its code."""
    return "".join(map(_escape_character, unicodedata.normalize("NFC", text)))


@cache
def _escape_character(character: str) -> str:
    if character in _SYMBOLS or character.isascii():
        return _SYMBOLS.get(character, character)
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    return f"{{[}}U+{ord(character):04X}{{]}}"


def _pages(sheet: Sheet) -> Iterator[slice]:
    start = used = 0
    for index, line in enumerate(sheet.lines):
        height = max(1 + len(cell.text) // _WRAPPED_CHARACTERS for cell in line)
        if used and used + height > _LINES_PER_PAGE:
            yield slice(start, index)
            start, used = index, 0
        used += height
    yield slice(start, None)


def _cell(cell: Cell, column: Column) -> str:
    text = escape(cell.text)
    if column.numeric:
        text = re.sub(r"([\d.]+)e(-?)(?:\{\}|\+)?0*(\d+)", r"\1$\\times10^{\2\3}$", text)
        text = text.replace("-{}", "$-$")
    elif len(cell.text) > _WRAPPED_CHARACTERS >= max(map(len, cell.text.split(" "))):
        text = f"\\parbox[t]{{{_WRAPPED_WIDTH}}}{{\\raggedright\\strut {text}\\strut}}"
    return f"\\textbf{{\\boldmath {text}}}" if cell.best else text


def _table(sheet: Sheet, rows: slice, label: str) -> str:
    caption = " ".join([sheet.title + (", continued." if rows.start else "."), *sheet.notes])
    alignment = "".join("r" if column.numeric else "l" for column in sheet.columns)
    return "\n".join(
        [
            r"\begin{table}[htbp]",
            r"\centering\setlength{\belowcaptionskip}{4pt}\setlength{\tabcolsep}{4pt}",
            f"\\caption{{{escape(caption)}}}",
            f"\\label{{tab:{label}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            f"\\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            " & ".join(escape(column.heading) for column in sheet.columns) + r" \\",
            r"\midrule",
            *(" & ".join(map(_cell, line, sheet.columns)) + r" \\" for line in sheet.lines[rows]),
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table}",
        ]
    )
