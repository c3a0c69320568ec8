"""That the benchmark measures what it says. No test depends on how long anything takes."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from benchmark import gpu
from benchmark.cli import run_command
from benchmark.datasets import Split
from benchmark.speed import agreement, timing
from benchmark.speed.__main__ import main
from benchmark.speed.cases import COLUMNS, time_case

BENCH = timing.Bench(torch.device("cpu"), 0, {}, ["orthorf"])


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


@pytest.mark.parametrize(
    ("fast", "verdict"), [(1.01, "agree"), (1.2, "DIFFER"), (np.nan, "DIFFER")]
)
def test_a_fast_path_that_trains_otherwise_is_named_in_the_report(
    fast, verdict, monkeypatch, tmp_path, capsys
):
    losses = iter([(fast, "fast"), (1.0, "eager")])
    monkeypatch.setattr(agreement, "_loss", lambda *_: next(losses))
    options = ["parts=agreement", "models=cae", f"out={tmp_path}/report.txt"]
    assert run_command(main, options) == 0
    report = (tmp_path / "report.txt").read_text("utf-8")
    assert verdict in report and report == capsys.readouterr().out
    assert run_command(main, options) == 1
    assert (tmp_path / "report.txt").read_text("utf-8") == report


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_the_gpu_command_says_that_there_is_none(tmp_path, capsys):
    assert run_command(gpu.main, [f"out={tmp_path}/report.txt"]) == 1
    assert "torch sees 0 cuda devices" in capsys.readouterr().err
    assert not any(tmp_path.iterdir())
