"""Scores of masks against the truth."""

from benchmark.metrics.scores import all_scores, score

__all__ = ["all_scores", "score"]
