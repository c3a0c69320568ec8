"""A table as cells of plain text, which each format only has to escape."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from benchmark.leaderboard.pooling import Row, Summary, Table
from benchmark.leaderboard.runs import Run
from benchmark.metric_names import COLUMNS, STUDY_METRICS
from benchmark.text import duration, printable

MAIN_METRICS = ("ari_fg", "ari_all", "mbo", "miou", "mbo_amodal", "mse", *STUDY_METRICS)
# Tables of photographs report it. Elsewhere an object is often its whole class.
_WITH_CLASS_MBO = ("pascal_voc", "coco")
LEGEND = (
    "Mean ± standard deviation over seeds, flagged ones included; bold is the best measured. "
    "Source: yours, reference (shipped with ocl-orthorf) or paper (published, not rerun)."
)
NO_VALUE = "–"


class Cell(NamedTuple):
    text: str
    number: float | None = None
    best: bool = False


class Column(NamedTuple):
    title: str
    cells: list[Cell]
    numeric: bool = False
    higher_is_better: bool | None = None

    @property
    def heading(self) -> str:
        return self.title + {True: " ↑", False: " ↓", None: ""}[self.higher_is_better]


@dataclass
class Grid:
    title: str
    columns: list[Column]
    notes: list[str]
    sources: list[str]

    @property
    def lines(self) -> list[tuple[Cell, ...]]:
        return list(zip(*(column.cells for column in self.columns), strict=True))


def lay_out(table: Table, metrics: Sequence[str]) -> Grid:
    """Columns that would be empty are left out."""
    rows = table.rows
    if tuple(metrics) == MAIN_METRICS and table.dataset in _WITH_CLASS_MBO:
        metrics = [*metrics[:3], "mbo_class", *metrics[3:]]

    def text_column(title: str, texts: list[str]) -> Column:
        return Column(title, [Cell(printable(text)) for text in texts])

    crossed = any(row.trained_on != table.dataset for row in rows)
    devices = {hardware(row) for row in rows if row.runs}
    columns = [
        text_column("Model", [row.model for row in rows]),
        text_column("Settings", [row.settings for row in rows]),
        text_column("Trained on", [row.trained_on if crossed else "" for row in rows]),
        text_column("Source", [row.source for row in rows]),
        Column("Seeds", [_count_cell(row.seeds) for row in rows], numeric=True),
        *(_score_column(rows, metric) for metric in metrics),
        Column("Training", [_time_cell(row.train_seconds) for row in rows], numeric=True),
        text_column("Hardware", [hardware(row) if len(devices) > 1 else "" for row in rows]),
        text_column("Notes", [remarks(row) for row in rows]),
    ]
    filled = [each for each in columns if any(c.text not in ("", NO_VALUE) for c in each.cells)]
    sizes = [row.sample.test_images for row in rows if row.runs]
    facts = [f"Scored on {max(sizes):,} images."] if sizes else []
    if len(devices) == 1 and (device := devices.pop()):
        facts.append(f"Trained on {device}.")
    facts += _probe_controls(rows, metrics)
    notes = [printable(note) for note in (" ".join(facts), *table.notes) if note]
    return Grid(printable(table.title), filled, notes, [row.source for row in rows])


def _probe_controls(rows: list[Row], metrics: Sequence[str]) -> list[str]:
    controls = {
        key.removesuffix("_control"): value
        for row in rows
        for run in row.runs
        for key, value in run.result.probe.items()
        if key.endswith("_control") and f"probe_{key.removesuffix('_control')}" in metrics
    }
    scores = ", ".join(f"{name} {value:.3f}" for name, value in controls.items())
    return [f"A probe that sees no vector scores: {scores}."] if scores else []


def row_name(row: Row, table: Table) -> str:
    """All that tells a row from the others, on one line."""
    details = [
        row.settings,
        f"trained on {row.trained_on}" if row.trained_on != table.dataset else "",
        row.source if row.source != "yours" else "",
    ]
    named = ", ".join(filter(None, details))
    return printable(f"{row.model} ({named})" if named else row.model)


def hardware(row: Row) -> str:
    """With what else decides a training time: how many processes and runs shared the work."""
    devices = set()
    for run in row.runs:
        environment = run.result.environment
        parts = [str(environment.get("device") or "")]
        for key in ("processes", "runs_at_once"):
            if environment.get(key, 1) != 1:
                parts.append(f"{environment[key]} {key.replace('_', ' ')}")
        devices.add(", ".join(filter(None, parts)))
    return " or ".join(sorted(devices - {""}))


def remarks(row: Row) -> str:
    """Flagged and unfinished runs."""
    flags = Counter(flag for run in row.runs for flag in sorted(set(run.result.flags)))
    parts = [f"{count} of {len(row.runs)} {flag}" for flag, count in flags.items()]
    if row.unfinished:
        parts.append(f"unfinished: {_seed_list(row.unfinished)}")
    return "; ".join(parts)


def _seed_list(runs: list[Run]) -> str:
    seeds = sorted({run.result.seed or 0 for run in runs})
    if len(seeds) > 8:
        return f"{len(seeds)} seeds"
    return ("seed " if len(seeds) == 1 else "seeds ") + ", ".join(map(str, seeds))


def _count_cell(count: int | None) -> Cell:
    return Cell(NO_VALUE if count is None else str(count), count)


def _time_cell(seconds: Summary | None) -> Cell:
    return Cell(duration(seconds.mean), seconds.mean) if seconds else Cell(NO_VALUE)


def _score_column(rows: list[Row], metric: str) -> Column:
    title, higher_is_better = COLUMNS[metric]
    measured = [row.scores[metric].mean for row in rows if row.runs and metric in row.scores]
    best = None
    if len(measured) > 1 and higher_is_better is not None:
        best = max(measured) if higher_is_better else min(measured)
    cells = [
        Cell(score_text(row, metric), score.mean, bool(row.runs) and score.mean == best)
        if (score := row.scores.get(metric))
        else Cell(NO_VALUE)
        for row in rows
    ]
    return Column(title, cells, numeric=True, higher_is_better=higher_is_better)


def score_text(row: Row, metric: str) -> str:
    mean, spread, values = row.scores[metric]
    if metric == "mse":
        text = _scientific(mean, 2) if row.runs else _scientific(mean, 2, trim=True)
        text += "" if spread is None else f" ± {_scientific(spread, 0)}"
    else:
        # Three decimals would show a nearly perfect score as a perfect one.
        digits = 4 if 0.9995 <= mean < 1 else 3
        text = f"{mean:.{digits}f}" + ("" if spread is None else f" ± {spread:.{digits}f}")
    return f"{text} ({values} of {row.seeds})" if row.runs and values != row.seeds else text


def _scientific(value: float, digits: int, trim: bool = False) -> str:
    """`trim` drops trailing zeros, which a published figure never had."""
    mantissa, _, exponent = f"{value:.{digits}e}".partition("e")
    if trim:
        mantissa = mantissa.rstrip("0").rstrip(".")
    return f"{mantissa}e{int(exponent or 0)}" if value else "0"
