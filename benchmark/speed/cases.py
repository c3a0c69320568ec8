"""One model on one input: its step, eager and by default, its `segment` and its peak memory."""

import gc
import resource
import sys

import torch

from benchmark.datasets import Split
from benchmark.speed.timing import EAGER, Bench, figure, in_new_process, without_kernels
from ocl_orthorf.devices import batch_size

COLUMNS = ["Eager ms/step", "Default ms/step", "Ratio", "segment ms/image", "Peak MB", "Default"]


def time_case(bench: Bench, overrides: list[str], split: Split) -> list[str]:
    """The cells under `COLUMNS`."""
    if bench.device.type == "cuda":
        gc.collect()
        torch.cuda.reset_peak_memory_stats(bench.device)
        return _measure(bench, overrides, split)
    # A process's peak memory never falls, so each case needs a process of its own.
    return in_new_process(_measure, bench, overrides, split)


def _measure(bench: Bench, overrides: list[str], split: Split) -> list[str]:
    step = bench.train_step(overrides, split)
    default = bench.steady(step.advance) if step.total else None
    peak = _peak_bytes(bench.device)
    images = split.batch(
        slice(batch_size(step.model.image_shape, bench.device)), bench.device
    ).images
    segment = bench.steady(lambda: step.model.segment(images)) / len(images)
    steps = ["-"] * 3
    if default is not None:
        with without_kernels():
            eager = bench.steady(bench.train_step([*overrides, *EAGER], split).advance)
        steps = [figure(1000 * eager), figure(1000 * default), f"{eager / default:.1f}×"]
    return [*steps, figure(1000 * segment), figure(peak / 1e6), step.description]


def _peak_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else 1024 * peak
