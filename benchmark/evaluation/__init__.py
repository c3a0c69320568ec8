"""Scores a model on a split. Labels meet predictions here, and never enter a model."""

from benchmark.evaluation.splits import evaluate

__all__ = ["evaluate"]
