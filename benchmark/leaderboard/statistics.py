"""How sure a row's mean is, and whether two rows differ. Seeds and images are both samples.

The variance of a mean is that between seeds over their number, plus that between images over
theirs. Student's t gives the interval, with Welch and Satterthwaite's degrees of freedom. What
varies with seed and image at once is in both parts, which widens an interval a little.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from benchmark.leaderboard.pooling import Row
from benchmark.metric_names import COLUMNS

CONFIDENCE = 0.95


class Estimate(NamedTuple):
    """error: the standard error of `value`. It is 0 where nothing was measured twice."""

    value: float
    error: float
    freedom: float

    @property
    def interval(self) -> tuple[float, float]:
        reach = self.error and self.error * float(stdtrit(self.freedom, (1 + CONFIDENCE) / 2))
        return self.value - reach, self.value + reach

    @property
    def p(self) -> float:
        """Two-sided, against a true value of 0."""
        if not self.error:
            return float(self.value == 0)
        return 2 * float(stdtr(self.freedom, -abs(self.value) / self.error))

    @property
    def is_distinct(self) -> bool:
        return self.p < 1 - CONFIDENCE


class _Source(NamedTuple):
    """What one sample adds to the variance of a mean."""

    variance: float
    freedom: int


def interval(row: Row, metric: str) -> tuple[float, float] | None:
    """Of the row's mean. None for a published row, and for one seed without per-image scores."""
    sources = _between_seeds(row, metric) + _between_images(row.per_image.get(metric))
    if metric not in row.scores or not sources:
        return None
    low, high = _estimate(row.scores[metric].mean, sources).interval
    least, most = -1 if metric.startswith(("ari", "probe")) else 0, math.inf
    return max(low, least), min(high, 1 if COLUMNS[metric].higher_is_better else most)


def difference(one: Row, other: Row, metric: str) -> Estimate:
    """The first's mean less the second's. Images are paired; seeds are not."""
    sources = _between_seeds(one, metric) + _between_seeds(other, metric)
    if (paired := paired_differences(one, other, metric)) is not None:
        sources += _between_images(paired)
    else:
        for row in one, other:
            sources += _between_images(row.per_image.get(metric))
    return _estimate(one.scores[metric].mean - other.scores[metric].mean, sources)


def paired_differences(one: Row, other: Row, metric: str) -> np.ndarray | None:
    """For each image on which both are defined, if both kept scores of the same images."""
    ours, theirs = one.per_image.get(metric), other.per_image.get(metric)
    if ours is None or theirs is None or ours.shape != theirs.shape:
        return None
    return (ours - theirs)[~np.isnan(ours - theirs)]


def level_with_best(rows: list[Row], metric: str) -> list[bool]:
    """For each row, whether it is unflagged and cannot be told from the best measured one."""
    measured = [row for row in rows if row.runs and metric in row.scores]
    if len(measured) < 2 or (higher := COLUMNS[metric].higher_is_better) is None:
        return [False] * len(rows)
    best = (max if higher else min)(measured, key=lambda row: row.scores[metric].mean)
    return [
        bool(row.runs)
        and metric in row.scores
        and not row.is_flagged
        and not difference(row, best, metric).is_distinct
        for row in rows
    ]


def _between_seeds(row: Row, metric: str) -> list[_Source]:
    score = row.scores.get(metric)
    if score is None or score.spread is None or score.values is None:
        return []
    return [_Source(score.spread * score.spread / score.values, score.values - 1)]


def _between_images(scores: np.ndarray | None) -> list[_Source]:
    if scores is None or (count := int(np.isfinite(scores).sum())) < 2:
        return []
    return [_Source(float(np.nanvar(scores, ddof=1, dtype=np.float64)) / count, count - 1)]


def _estimate(value: float, sources: list[_Source]) -> Estimate:
    variance = math.fsum(each.variance for each in sources)
    if not 0 < variance < math.inf:
        return Estimate(value, variance, 1)
    shares = math.fsum((each.variance / variance) ** 2 / each.freedom for each in sources)
    return Estimate(value, math.sqrt(variance), 1 / shares)
