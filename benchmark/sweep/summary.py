"""How the runs of a sweep ended."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from benchmark.configuration.settings import RunConfig, flatten
from benchmark.runs.report import format_metric, print_table
from benchmark.runs.results import Outcome

_SHOWN_METRICS = ("mse", "ari_fg", "mbo", "mbo_amodal")


def print_summary(configs: Sequence[RunConfig], outcomes: Sequence[Outcome]) -> None:
    names, rows = _distinct_names(configs), []
    for name, outcome in zip(names, outcomes, strict=True):
        metrics = outcome.result.metrics if outcome.result else {}
        flags = outcome.result.flags if outcome.result else []
        scores = [format_metric(metric, metrics.get(metric)) for metric in _SHOWN_METRICS]
        rows.append([name, *scores, ", ".join([outcome.status, *flags])])
    print()
    print_table(["Run", *_SHOWN_METRICS, "Status"], rows)
    counts = Counter(outcome.status for outcome in outcomes)
    print("\n" + ", ".join(f"{counts[x]} {x}" for x in ("finished", "skipped", "failed")))
    for name, outcome in zip(names, outcomes, strict=True):
        if outcome.error:
            print(f"{name}: {' '.join(str(outcome.error).split()) or repr(outcome.error)}")


def _distinct_names(configs: Sequence[RunConfig]) -> list[str]:
    """Each run's label, with the options that tell it from others of the same label."""
    runs = [(config.label, flatten(config.model_dump(exclude={"changed"}))) for config in configs]
    first: dict[str, dict[str, Any]] = {}
    varied: dict[str, set[str]] = defaultdict(set)
    for label, options in runs:
        other = first.setdefault(label, options)
        varied[label] |= {key for key in options | other if options.get(key) != other.get(key)}
    return [
        " ".join([label, *(f"{key}={options.get(key)}" for key in sorted(varied[label]))])
        for label, options in runs
    ]
