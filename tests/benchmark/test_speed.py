"""That the benchmark measures what it says. No test depends on how long anything takes."""

import itertools
from types import SimpleNamespace

import numpy as np
import torch

from benchmark.cli import run_command
from benchmark.datasets import Split
from benchmark.speed import timing
from benchmark.speed.__main__ import main
from benchmark.speed.cases import COLUMNS, time_case

BENCH = timing.Bench(torch.device("cpu"), 0, None, [])


def test_the_steady_time_leaves_out_warm_up_and_outliers(monkeypatch):
    clock = [0]
    costs = itertools.chain([100, 50, 2, 2, 90], itertools.repeat(2))
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: sum(clock)))
    assert BENCH.steady(lambda: clock.append(next(costs))) == 2


def test_a_case_fills_every_column():
    split = Split(np.random.default_rng(0).integers(0, 256, (4, 3, 9, 12), np.uint8))
    tiny = ["model.width=2", "train.steps=9", "train.batch_size=2"]
    cells = time_case(BENCH, tiny, split)
    assert len(cells) == len(COLUMNS)
    assert all(float(cell.rstrip("×").replace(",", "")) >= 0 for cell in cells[:-1])
    assert "too short" in cells[-1]


def test_a_folder_that_is_not_the_published_code_is_refused(tmp_path, capsys):
    assert run_command(main, [f"reference={tmp_path}"]) == 1
    assert "not a checkout of RotatingFeatures" in capsys.readouterr().err
