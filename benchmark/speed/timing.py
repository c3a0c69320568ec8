"""How a case is built and timed."""

import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import torch

from benchmark.configuration import compose_config
from benchmark.configuration.settings import TrainSettings
from benchmark.datasets import Split
from benchmark.training.step import TrainStep
from ocl_orthorf import kernels
from ocl_orthorf.building import build_model
from ocl_orthorf.options import parse

EAGER = ("train.precision=float32", "train.compile=false", "train.cuda_graph=false")
_ROUNDS = 5
Result = TypeVar("Result")


@dataclass(frozen=True)
class Bench:
    device: torch.device
    seconds: float
    checkouts: dict[str, Path]
    models: list[str]
    processes: int = 1

    def elapsed(self, action: Callable[[], object], repeats: int = 1) -> float:
        """Seconds for one call, including what it leaves queued on a GPU."""
        self._synchronise()
        started = time.perf_counter()
        for _ in range(repeats):
            action()
        self._synchronise()
        return (time.perf_counter() - started) / repeats

    def steady(self, action: Callable[[], object]) -> float:
        """The median seconds of a call over five rounds, after two calls of warm-up."""
        action()
        repeats = max(1, int(self.seconds / _ROUNDS / self.elapsed(action)))
        return statistics.median(self.elapsed(action, repeats) for _ in range(_ROUNDS))

    def train_step(self, overrides: Sequence[str], split: Split, num_objects: int = 4) -> TrainStep:
        """The step that `benchmark.run` would take with these options, but on `split`."""
        config = compose_config(["dataset=four_shapes", *overrides])
        torch.manual_seed(config["seed"])
        model = build_model(config, split.images.shape[1:], num_objects, trains_on_levelled=True)
        settings = parse(TrainSettings, config["train"])
        return TrainStep(model, split, settings, config["seed"], self.device)

    def _synchronise(self) -> None:
        if self.device.type != "cpu":
            torch.accelerator.synchronize(self.device)


def in_new_process(function: Callable[..., Result], *arguments: Any) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


@contextmanager
def without_kernels() -> Iterator[None]:
    before, kernels.enabled = kernels.enabled, False
    try:
        yield
    finally:
        kernels.enabled = before


def figure(value: float | None) -> str:
    """Three significant digits, with no exponent."""
    if value is None:
        return "-"
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")
