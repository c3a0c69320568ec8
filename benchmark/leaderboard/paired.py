"""Two rows against each other, on the same images."""

from collections.abc import Sequence
from itertools import product

from benchmark.leaderboard.pooling import Row, Table
from benchmark.leaderboard.sheets import (
    NO_VALUE,
    Cell,
    Column,
    Naming,
    Sheet,
    row_name,
    text_column,
)
from benchmark.leaderboard.statistics import difference, paired_differences
from benchmark.metric_names import COLUMNS
from benchmark.text import printable
from ocl_orthorf.errors import UserError

PAIRED_LEGEND = (
    "The first row's mean less the second's, with its interval over seeds and paired images. "
    "Ahead: the share of images on which a row scores better."
)
_MOST_PAIRS = 100
_NUMBERS = ("Difference", "95% from", "to", "p", "First ahead", "Second ahead")


def paired_sheets(
    tables: list[Table], sides: Sequence[str], metrics: Sequence[str], name: Naming = str
) -> list[Sheet]:
    """sides: two of `MODEL` or `MODEL:TEXT`, where TEXT is part of a row's settings or source."""
    if len(sides) != 2:
        raise UserError("compare= takes two rows, as in compare=orthorf,rf or orthorf:yours,rf")
    sheets = []
    for table in tables:
        ones, others = ([row for row in table.rows if _is(row, side)] for side in sides)
        if len(ones) * len(others) > _MOST_PAIRS:
            raise UserError(f"Too many rows match in {table.title}. Narrow them with MODEL:TEXT")
        seen: set[frozenset[int]] = set()
        for one, other in product(ones, others):
            if one is not other and (pair := frozenset([id(one), id(other)])) not in seen:
                seen.add(pair)
                sheets.append(_sheet(table, one, other, metrics, name))
    if not sheets:
        raise UserError(f"No table holds measured rows of both {sides[0]} and {sides[1]}")
    return sheets


def _is(row: Row, side: str) -> bool:
    model, _, text = side.partition(":")
    named = side == row.model or (model == row.model and text in f"{row.settings}, {row.source}")
    return bool(row.runs) and named


def _sheet(table: Table, one: Row, other: Row, metrics: Sequence[str], name: Naming) -> Sheet:
    shared = [
        metric
        for metric in metrics
        if metric in one.scores.keys() & other.scores.keys()
        and (one.has_measured(metric) or other.has_measured(metric))
    ]
    lines, verdicts = [], []
    for metric in shared:
        found, higher = difference(one, other, metric), COLUMNS[metric].higher_is_better
        style = "+.1e" if metric == "mse" else "+.4f"
        line = [Cell(format(each, style), each) for each in (found.value, *found.interval)]
        line.append(Cell(f"{found.p:.3f}" if found.p >= 0.001 else "< 0.001", found.p))
        sign, each = -1 if higher is False else 1, paired_differences(one, other, metric)
        if each is None or not len(each):
            line += [Cell(NO_VALUE)] * 2
        else:
            shares = [float((side * each > 0).mean()) for side in (sign, -sign)]
            line += [Cell(f"{share:.1%}", share) for share in shares]
        leader = "first" if sign * found.value > 0 else "second"
        verdict = "differ" if higher is None else f"{leader} is better"
        if not found.error and found.value:
            line[1:4], verdict = [Cell(NO_VALUE)] * 3, "no spread is known"
        lines.append(line)
        verdicts.append(verdict if found.is_distinct else "not distinguishable")
    columns = [text_column("Metric", [COLUMNS[metric].title for metric in shared])]
    for index, title in enumerate(_NUMBERS):
        columns.append(Column(title, [line[index] for line in lines], numeric=True))
    columns.append(text_column("Verdict", verdicts))
    notes = [
        f"{order}: {row_name(row, table, name)}, {row.seeds} seed{'s' * (row.seeds != 1)}"
        + ", flagged" * row.is_flagged
        + "."
        for order, row in (("First", one), ("Second", other))
    ]
    title = printable(f"{name(one.model)} less {name(other.model)}: {table.heading(name)}")
    key = f"{one.model}-{other.model}-{table.dataset}-{table.protocol}"
    return Sheet(title, key, columns, notes, [""] * len(shared))
