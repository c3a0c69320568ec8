"""Which runs are averaged into a row, and which rows are ranked in one table."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from benchmark.configuration.settings import flatten
from benchmark.leaderboard.runs import Run, skipping_damage, warn_skipped
from benchmark.metric_names import BARE, SHIFTS
from benchmark.runs.identity import training_options
from benchmark.runs.per_image import SCORES_FILE, PerImage, read_scores
from benchmark.runs.results import STUDIES, Result
from ocl_orthorf.readout import NO_EXTRAS

OUTCOMES = ("steps", "readout", "training_fingerprint")
"""What may differ between two runs of one config."""


class Summary(NamedTuple):
    mean: float
    spread: float | None = None
    """The sample standard deviation, where there are two values or more."""
    values: int | None = None


@dataclass
class Row:
    """The seeds of one config, or one line of a published table."""

    model: str
    source: str
    trained_on: str
    settings: str = ""
    seeds: int | None = None
    scores: dict[str, Summary] = field(default_factory=dict)
    train_seconds: Summary | None = None
    runs: list[Run] = field(default_factory=list)
    unfinished: list[Run] = field(default_factory=list)

    @property
    def first(self) -> Run:
        """Any one run: they differ in seed alone."""
        return (self.runs or self.unfinished)[0]

    @property
    def sample(self) -> Result:
        return self.first.result

    @property
    def is_flagged(self) -> bool:
        return any(run.result.flags for run in self.runs)

    def has_measured(self, metric: str) -> bool:
        """A bare score that only repeats the usual one does not count."""
        if metric in BARE:
            return any(run.result.metrics.get(metric) is not None for run in self.runs)
        return metric in self.scores

    @cached_property
    def per_image(self) -> PerImage:
        """Each image's mean over the seeds that kept their scores."""
        kept = defaultdict(list)
        for run in self.runs:
            with skipping_damage():
                scores = _with_bare(run.result, read_scores(run.folder, run.result))
                for name, values in scores.items():
                    kept[name].append(values)
        return {
            name: np.ma.masked_invalid(each).mean(0).astype(np.float32).filled(np.nan)
            for name, each in kept.items()
        }


@dataclass
class Table:
    """Rows that were scored on the same images under the same protocol."""

    dataset: str
    split: str
    protocol: str
    fingerprint: str = ""
    variant: str = ""
    """What tells it from other tables of the same dataset name."""
    rows: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def limit(self) -> int | None:
        """How many images of each split were kept, if not all."""
        options = [row.sample.dataset_options for row in self.rows if row.runs or row.unfinished]
        limits = [each.get("limit") for each in options if each]
        return None if None in limits else next(iter(limits), None)

    @property
    def title(self) -> str:
        return self.heading(str)

    def heading(self, name: Callable[[str], str]) -> str:
        return f"{self.data_name(name)}, {self.split} split, {self.protocol} protocol"

    def data_name(self, name: Callable[[str], str]) -> str:
        return f"{name(self.dataset)} ({self.variant})" if self.variant else name(self.dataset)


def pool(runs: list[Run]) -> list[Table]:
    """A row holds the runs whose options agree, those at their neutral value aside."""
    neutral = _Neutral([run.result for run in runs])
    tables: dict[tuple[str, str, str, str], Table] = {}
    rows: dict[tuple[Any, ...], Row] = {}
    for run in sorted(runs, key=lambda each: not each.finished):
        result = run.result
        run.options, telling = neutral.options_of(result)
        place = (result.dataset, result.split, result.protocol, result.dataset_fingerprint)
        outcomes = [getattr(result, name) for name in ("test_images", *OUTCOMES)]
        key = (run.source, result.model, result.trained_on, _frozen(telling), *outcomes)
        if not run.finished:
            # It has no fingerprint yet, and no score that a wrong table could misplace.
            limit = result.dataset_options.get("limit")
            homes = (at for at, t in tables.items() if (at[:3], t.limit) == (place[:3], limit))
            place = next(homes, place)
            others = tables[place].rows if place in tables else []
            if row := next((row for row in others if _would_join(run, row)), None):
                row.unfinished.append(run)
                continue
        if (place, key) not in rows:
            rows[place, key] = Row(result.model, run.source, result.trained_on)
            tables.setdefault(place, Table(*place)).rows.append(rows[place, key])
        (rows[place, key].runs if run.finished else rows[place, key].unfinished).append(run)
    for row in rows.values():
        _summarise(row)
    return list(tables.values())


class _Neutral:
    """What one result says of defaults also holds for older ones, which do not say."""

    def __init__(self, results: list[Result]) -> None:
        self.defaults: dict[tuple[str, str], dict[str, Any]] = defaultdict(dict)
        self.object_counts: dict[str, int] = {}
        for result in results:
            self.defaults[result.model, result.model_version] |= result.defaults
            if result.num_objects and not _stated_objects(result):
                self.object_counts[result.training_fingerprint] = result.num_objects

    def options_of(self, result: Result) -> tuple[dict[str, Any], dict[str, Any]]:
        """All of its options by dotted key, and those that are not at their neutral value."""
        defaults = self.defaults[result.model, result.model_version]
        trained = training_options(result.config, {})
        usual = self.object_counts.get(result.training_fingerprint)
        read = flatten({"model": result.readout_options, "scoring": result.adjusted})
        options = trained | {key: value for key, value in read.items() if value != {}}
        options["num_objects"] = result.num_objects or _stated_objects(result) or usual
        options["version"] = result.model_version
        return options, {k: v for k, v in options.items() if defaults.get(k, ...) != v}


def _stated_objects(result: Result) -> Any:
    model, dataset = (result.config.get(key, {}) for key in ("model", "dataset"))
    return model.get("num_objects") or dataset.get("num_objects")


def _would_join(unfinished: Run, row: Row) -> bool:
    """Its config also lists read-out options that are not in use, which no result has."""
    other = row.first
    shared = unfinished.options.keys() & other.options.keys() - {"num_objects"}
    same = (unfinished.source, unfinished.result.dataset) == (row.source, row.trained_on)
    return (
        same
        and not other.result.adjusted
        and bool(unfinished.result.config.get("backbone")) == ("backbone.name" in other.options)
        and all(unfinished.options[key] == other.options[key] for key in shared)
    )


def _frozen(node: Any) -> Any:
    """Options as a key, in which 0 and 0.0 are the same."""
    if isinstance(node, dict):
        return frozenset((key, _frozen(value)) for key, value in node.items())
    return tuple(map(_frozen, node)) if isinstance(node, list) else node


def _summarise(row: Row) -> None:
    row.runs = _one_per_seed(row.runs)
    row.seeds = len(row.runs)
    finished_seeds = {run.result.seed for run in row.runs}
    row.unfinished = [run for run in row.unfinished if run.result.seed not in finished_seeds]
    scores, times = defaultdict(list), []
    for run in row.runs:
        for name, value in scores_of(run.result).items():
            if value is not None:
                scores[name].append(value)
        if (seconds := run.result.timing.get("train_seconds")) is not None:
            times.append(seconds)
    row.scores = {name: _summary(values) for name, values in scores.items()}
    row.train_seconds = _summary(times) if times else None


def scores_of(result: Result) -> dict[str, float | None]:
    """By the leaderboard's columns."""
    return _with_bare(result, result.metrics) | _study_scores(result)


def _with_bare(result: Result, scores: dict[str, Any]) -> dict[str, Any]:
    """Without extras, a read-out is bare already."""
    if any(result.readout_options.get(key, off) != off for key, off in NO_EXTRAS.items()):
        return scores
    return {key: scores[name] for key, name in BARE.items() if name in scores} | scores


def _one_per_seed(runs: list[Run]) -> list[Run]:
    """A copied folder or a second scoring is not another seed."""
    kept: dict[object, Run] = {}
    for run in runs:
        seed, metrics = run.result.seed, run.result.metrics
        first = kept.setdefault(key := str(metrics) if seed is None else seed, run)
        if first is run:
            continue
        if _same_scores(first.result.metrics, metrics):
            studies = {
                each: getattr(first.result, each) or getattr(run.result, each) for each in STUDIES
            }
            if not (first.folder / SCORES_FILE).exists() and (run.folder / SCORES_FILE).exists():
                first = kept[key] = run
            first.result = first.result.model_copy(update=studies)
        else:
            warn_skipped(f"{run.folder} repeats seed {seed} of {first.folder} with other scores")
    return sorted(kept.values(), key=lambda run: run.result.seed or 0)


def _same_scores(one: dict[str, float | None], other: dict[str, float | None]) -> bool:
    """An earlier release had fewer metrics, and another device rounds a few pixels otherwise."""
    pairs = [(one[key], other[key]) for key in one.keys() & other.keys()]
    return all(a == b or (a is not None and b is not None and abs(a - b) < 1e-4) for a, b in pairs)


def _study_scores(result: Result) -> dict[str, float]:
    if not result.probe and not result.shifts:
        return {}
    shifted: dict[str, list[float]] = defaultdict(list)
    for kind in SHIFTS.keys() & result.shifts.keys():
        shifted[SHIFTS[kind].column] += [p["mbo"] for p in result.shifts[kind][1:] if "mbo" in p]
    probed = {f"probe_{name}": value for name, value in result.probe.items()}
    return probed | {column: fmean(values) for column, values in shifted.items() if values}


def _summary(values: list[float]) -> Summary:
    count = len(values)
    mean = math.fsum(value / count for value in values)
    if count == 1:
        return Summary(mean, None, 1)
    deviation = math.hypot(*(value - mean for value in values)) / math.sqrt(count - 1)
    return Summary(mean, deviation, count)
