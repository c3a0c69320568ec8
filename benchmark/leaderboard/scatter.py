"""Score against training time, as positions from 0 to 1 that the page draws in SVG."""

import math
from typing import NamedTuple

from benchmark.leaderboard.pooling import Table
from benchmark.leaderboard.sheets import hardware, row_name, score_text
from benchmark.metric_names import COLUMNS
from benchmark.text import duration, printable

# Rows that need no training stand at the left edge of the logarithmic axis.
_LEAST_SECONDS = 1.0
_TIME_TICKS = {1: "≤ 1 s", 10: "10 s", 60: "1 min", 600: "10 min", 3600: "1 h", 36000: "10 h"}


class Point(NamedTuple):
    x: float
    y: float
    low: float
    high: float
    model: str
    source: str
    description: str


class Scatter(NamedTuple):
    metric: str
    points: list[Point]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def score_against_time(table: Table, metrics: list[str]) -> Scatter | None:
    """Of the first of `metrics` that a timed row has. Times are in seconds."""
    for metric in metrics:
        timed = [
            (row, row.scores[metric], row.train_seconds.mean)
            for row in table.rows
            if row.train_seconds and metric in row.scores
        ]
        if timed:
            break
    else:
        return None
    longest = 2 * max(10, *(seconds for _, _, seconds in timed))
    means = [score.mean for _, score, _ in timed]
    bottom = min(0, *means)
    top = max(means) if max(means) > bottom and metric == "mse" else max(1, *means)

    def x_of(seconds: float) -> float:
        return math.log(max(seconds, _LEAST_SECONDS)) / math.log(longest)

    def y_of(value: float) -> float:
        return min(1, max(0, (value - bottom) / (top - bottom)))

    points = [
        Point(
            x_of(seconds),
            y_of(score.mean),
            y_of(score.mean - (score.spread or 0)),
            y_of(score.mean + (score.spread or 0)),
            printable(row.model),
            row.source,
            f"{row_name(row, table)}: {score_text(row, metric)} in {duration(seconds)} "
            + printable(hardware(row)),
        )
        for row, score, seconds in timed
    ]
    return Scatter(
        COLUMNS[metric].title,
        points,
        [(x_of(tick), text) for tick, text in _TIME_TICKS.items() if tick <= longest],
        [(y_of(top * step / 4), f"{top * step / 4:.3g}") for step in range(5)],
    )
