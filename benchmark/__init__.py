"""Datasets, training, scoring and the commands. `pipeline.py` shows how a run passes through."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from benchmark.fitting import fit

__all__ = ["fit"]


def __getattr__(name: str) -> Any:
    """`fit` imports torch, which `--help` and the leaderboard should not wait for."""
    if name != "fit":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from benchmark.fitting import fit

    return fit
