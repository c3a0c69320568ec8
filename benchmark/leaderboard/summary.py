"""Models against datasets, one metric at a time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from benchmark.leaderboard.board import Selection
from benchmark.leaderboard.labels import chosen_settings
from benchmark.leaderboard.pooling import Row, Table
from benchmark.leaderboard.sheets import Cell, Column, Naming, Sheet, score_cells, text_column
from benchmark.metric_names import BARE, COLUMNS
from benchmark.roster import GRID_DATASETS, GRID_MODELS
from benchmark.runs.per_image import SCORES_FILE
from benchmark.runs.publishing import run_folder
from benchmark.text import printable

SUMMARY_METRICS = ("ari_fg", "ari_fg_bare", "mbo_amodal")
_FLAGGED = "†"


@dataclass
class Line:
    """One model from one source, and its row in each of the summary's tables."""

    model: str
    source: str
    settings: str
    rows: list[Row | None]


@dataclass
class Overview:
    tables: list[Table]
    lines: list[Line]


def summarise(tables: list[Table], selection: Selection) -> Overview | None:
    """Of one split and protocol: test and fair, unless the user's runs are all of another."""
    measured = [table for table in tables if any(row.runs for row in table.rows)]
    own = [t for t in measured if any(row.source == "yours" and row.runs for row in t.rows)]
    if not measured:
        return None
    first = min(own or measured, key=lambda each: (each.split != "test", each.protocol))
    shown = [
        each for each in measured if (each.split, each.protocol) == (first.split, first.protocol)
    ]
    if not own and selection.datasets is None:
        shown = [each for each in shown if each.dataset in GRID_DATASETS] or shown
    shown.sort(key=lambda each: _place(each.dataset, GRID_DATASETS))

    candidates: dict[tuple[str, str], dict[str, dict[int, Row]]] = defaultdict(dict)
    for index, table in enumerate(shown):
        # Never by score: of rows with the same settings, the run's own scoring, on most seeds.
        for row in sorted(table.rows, key=_standing):
            wanted = row.source == "yours" or row.model in (selection.models or GRID_MODELS)
            if wanted and row.runs and row.trained_on == table.dataset:
                by_settings = candidates[row.model, row.source]
                by_settings.setdefault(chosen_settings(row), {}).setdefault(index, row)
    lines = []
    for (model, source), by_settings in candidates.items():
        settings = min(by_settings, key=lambda each: (-len(by_settings[each]), len(each), each))
        lines.append(
            Line(model, source, settings, [*map(by_settings[settings].get, range(len(shown)))])
        )
    lines.sort(key=lambda line: (_place(line.model, GRID_MODELS), line.source))
    return Overview(shown, lines) if lines else None


def summary_sheets(overview: Overview, metrics: Sequence[str], name: Naming = str) -> list[Sheet]:
    """A metric that no row has is left out, as is a bare one where no row has extras."""
    rows = [row for line in overview.lines for row in line.rows if row is not None]
    return [
        _sheet(overview, metric, name)
        for metric in metrics
        if any(row.has_measured(metric) for row in rows)
    ]


def _sheet(overview: Overview, metric: str, name: Naming) -> Sheet:
    lines, (title, higher_is_better) = overview.lines, COLUMNS[metric]
    columns = [text_column("Model", [name(line.model) for line in lines])]
    if any(line.settings for line in lines):
        columns.append(text_column("Settings", [line.settings for line in lines]))
    if len({line.source for line in lines}) > 1:
        columns.append(text_column("Source", [line.source for line in lines]))
    flagged = False
    for index, table in enumerate(overview.tables):
        rows = [line.rows[index] or Row("", "", "") for line in lines]
        cells: list[Cell] = [
            cell._replace(text=f"{_FLAGGED} {cell.text}") if row.is_flagged else cell
            for row, cell in zip(rows, score_cells(rows, metric), strict=True)
        ]
        flagged |= any(row.is_flagged for row in rows)
        columns.append(Column(printable(table.data_name(name)), cells, numeric=True))
    notes = ["Each model's own read-out, without the shared extras."] * (metric in BARE)
    notes += [f"{_FLAGGED} At least one seed's masks are flagged as unsound."] * flagged
    first = overview.tables[0]
    arrow = {True: " ↑", False: " ↓", None: ""}[higher_is_better]
    heading = printable(f"Summary: {title}{arrow}, {first.split} split, {first.protocol} protocol")
    sources = [line.source for line in lines]
    return Sheet(heading, f"summary-{metric}", columns, [" ".join(notes)] * bool(notes), sources)


def _standing(row: Row) -> tuple[bool, int, bool, str]:
    if not row.runs:
        return True, 0, True, ""
    folder = row.first.folder
    is_older = not (folder / SCORES_FILE).exists()
    return run_folder(folder) != folder, -len(row.runs), is_older, row.settings


def _place(name: str, usual: Sequence[str]) -> tuple[int, str]:
    return usual.index(name) if name in usual else len(usual), name
