"""A table as cells of plain text, which each format only has to escape."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from benchmark.leaderboard.pooling import Row, Summary, Table
from benchmark.leaderboard.runs import Run
from benchmark.leaderboard.statistics import interval, level_with_best
from benchmark.metric_names import COLUMNS, STUDY_METRICS
from benchmark.text import duration, printable

MAIN_METRICS = (
    *("ari_fg", "ari_fg_bare", "ari_all", "mbo", "mbo_bare", "miou", "mbo_amodal", "mse"),
    *STUDY_METRICS,
)
PRINT_METRICS = ("ari_fg", "ari_fg_bare", "mbo", "mbo_amodal", "mse")
"""As many as are legible across a page."""
_PRECISIONS = ("bf16", "float32")
# Tables of photographs report it. Elsewhere an object is often its whole class.
_WITH_CLASS_MBO = ("pascal_voc", "coco")
LEGEND = (
    "Mean ± standard deviation over seeds, flagged ones included. Bold: unflagged, and not "
    "distinguishable from the best at 95%, over seeds and images. Bare: without the shared extras. "
    "Source: yours, reference (shipped with ocl-orthorf) or paper (published, not rerun)."
)
NO_VALUE = "–"
Naming = Callable[[str], str]
"""How models and datasets are called: `str` for the names that users type."""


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
class Sheet:
    """key: a short name to refer to it by. sources: that of each line."""

    title: str
    key: str
    columns: list[Column]
    notes: list[str]
    sources: list[str]

    @property
    def lines(self) -> list[tuple[Cell, ...]]:
        return list(zip(*(column.cells for column in self.columns), strict=True))


def lay_out(table: Table, metrics: Sequence[str], name: Naming = str) -> Sheet:
    """Columns that would be empty are left out."""
    rows = table.rows
    if tuple(metrics) in (MAIN_METRICS, PRINT_METRICS) and table.dataset in _WITH_CLASS_MBO:
        after = metrics.index("mbo") + 1
        metrics = [*metrics[:after], "mbo_class", *metrics[after:]]
    metrics = [metric for metric in metrics if any(row.has_measured(metric) for row in rows)]
    scores = [
        Column(COLUMNS[metric].title, score_cells(rows, metric), True, COLUMNS[metric][1])
        for metric in metrics
    ]
    scores[1:1] = [_interval_column(rows, metric) for metric in metrics[:1]]
    crossed = any(row.trained_on != table.dataset for row in rows)
    devices = {hardware(row) for row in rows if row.runs}
    columns = [
        text_column("Model", [name(row.model) for row in rows]),
        text_column("Settings", [row.settings for row in rows]),
        text_column("Trained on", [name(row.trained_on) if crossed else "" for row in rows]),
        text_column("Source", [row.source for row in rows]),
        Column("Seeds", [_count_cell(row.seeds) for row in rows], numeric=True),
        *scores,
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
    key = f"{table.dataset}-{table.split}-{table.protocol}"
    return Sheet(printable(table.heading(name)), key, filled, notes, [row.source for row in rows])


def text_column(title: str, texts: list[str]) -> Column:
    return Column(title, [Cell(printable(text)) for text in texts])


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


def row_name(row: Row, table: Table, name: Naming = str) -> str:
    """All that tells a row from the others, on one line."""
    details = [
        row.settings,
        f"trained on {name(row.trained_on)}" if row.trained_on != table.dataset else "",
        row.source if row.source != "yours" else "",
    ]
    named = ", ".join(filter(None, details))
    return printable(f"{name(row.model)} ({named})" if named else name(row.model))


def hardware(row: Row) -> str:
    """With what else decides a training time: the precision, and what shared the work."""
    devices = set()
    for run in row.runs:
        environment = run.result.environment
        precision = str(environment.get("step")).partition(",")[0]
        parts = [str(environment.get("device") or ""), precision * (precision in _PRECISIONS)]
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


def score_cells(rows: list[Row], metric: str) -> list[Cell]:
    return [
        Cell(score_text(row, metric), row.scores[metric].mean, best)
        if metric in row.scores
        else Cell(NO_VALUE)
        for row, best in zip(rows, level_with_best(rows, metric), strict=True)
    ]


def _interval_column(rows: list[Row], metric: str) -> Column:
    def cell(row: Row) -> Cell:
        if (ends := interval(row, metric)) is None:
            return Cell(NO_VALUE)
        digits = _digits(row.scores[metric].mean)
        texts = (_scientific(end, 1) if metric == "mse" else f"{end:.{digits}f}" for end in ends)
        return Cell(" to ".join(texts), ends[0])

    return Column("95% interval", [*map(cell, rows)], numeric=True)


def score_text(row: Row, metric: str) -> str:
    mean, spread, values = row.scores[metric]
    if metric == "mse":
        text = _scientific(mean, 2) if row.runs else _scientific(mean, 2, trim=True)
        text += "" if spread is None else f" ± {_scientific(spread, 0)}"
    else:
        digits = _digits(mean)
        text = f"{mean:.{digits}f}" + ("" if spread is None else f" ± {spread:.{digits}f}")
    return f"{text} ({values} of {row.seeds})" if row.runs and values != row.seeds else text


def _digits(score: float) -> int:
    """Three decimals would show a nearly perfect score as a perfect one."""
    return 4 if 0.9995 <= score < 1 else 3


def _scientific(value: float, digits: int, trim: bool = False) -> str:
    """`trim` drops trailing zeros, which a published figure never had."""
    mantissa, _, exponent = f"{value:.{digits}e}".partition("e")
    if trim:
        mantissa = mantissa.rstrip("0").rstrip(".")
    return f"{mantissa}e{int(exponent or 0)}" if value else "0"
