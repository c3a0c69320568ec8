import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from run_files import TINY_ORTHORF, assert_same_weights, history, only_run, run_folders

from benchmark.configuration import compose_config, compose_sweep
from benchmark.run import main
from benchmark.runs.results import read_result
from benchmark.sweep import run_together
from benchmark.training.step import TrainStep
from ocl_orthorf.checkpoint import read_checkpoint

pytestmark = pytest.mark.usefixtures("no_figures", "workspace")


@pytest.fixture
def steps_taken(monkeypatch):
    """The number of each step, in the order in which the steps of all runs were taken."""
    taken, advance = [], TrainStep.advance

    def noted_advance(self):
        advance(self)
        taken.append(self.done)

    monkeypatch.setattr(TrainStep, "advance", noted_advance)
    return taken


@pytest.mark.parametrize(
    ("at_once", "first_steps"), [("auto", [1, 2, 3, 4]), (2, [1, 1, 2, 2]), (8, [1, 1, 1, 2])]
)
def test_each_seed_trains_as_it_would_alone(at_once, first_steps, quick, steps_taken):
    assert main(["-m", *quick, "seed=0,1,2", f"sweep.at_once={at_once}"]) == 0
    assert steps_taken[:4] == first_steps
    assert main([*quick, "seed=1", "results_dir=alone"]) == 0
    folders = run_folders()
    assert_same_weights(folders[1], only_run("alone"))
    results = [read_result(folder / "result.json") for folder in folders]
    assert len({each.dataset_fingerprint for each in results}) == 1
    assert len({each.metrics["mse"] for each in results}) == 3


def test_unlike_runs_train_together(quick):
    changes = [["train.steps=25"], ["model=orthorf", "model.width=4"], ["model=kmeans"]]
    together, alone = (
        run_together([compose_config([*quick, *each, *shared]) for each in changes])
        for shared in (["sweep.at_once=3"], ["results_dir=alone"])
    )
    assert [each.result.steps for each in together] == [25, 40, 0]
    for first, second in zip(together, alone, strict=True):
        assert_same_weights(first.folder, second.folder)
        assert first.result.metrics == second.result.metrics


def test_a_run_that_does_not_fit_waits_for_the_others(quick, monkeypatch, steps_taken):
    advance = TrainStep.advance

    def room_for_two(self):
        if steps_taken == [1, 1] and self.done == 0:
            raise torch.OutOfMemoryError
        advance(self)

    monkeypatch.setattr(TrainStep, "advance", room_for_two)
    outcomes = run_together(compose_sweep([*quick, "seed=0,1,2", "sweep.at_once=3"]))
    assert [each.result.environment["runs_at_once"] for each in outcomes] == [2, 2, 1]


def test_two_scorings_of_one_run_train_it_once(quick, steps_taken):
    assert main(["-m", *quick, "protocol=fair,paper", "sweep.at_once=2"]) == 0
    assert len(steps_taken) == 40
    assert len(list(only_run().rglob("result.json"))) == 2


@pytest.mark.parametrize("at_once", [1, 8])
def test_a_sweep_goes_on_after_failures_and_skips_what_is_finished(at_once, quick, capsys):
    Path("d").write_text("1")
    options = ["-m", *quick, "dataset.path=./d", f"sweep.at_once={at_once}"]
    options += ["model.crash_at=1,15,null", "model.nan_from=5,null"]
    assert main(options) == 1
    shown = capsys.readouterr().out
    assert "1 finished, 0 skipped, 5 failed" in shown
    assert "model.crash_at=15 model.nan_from=None: a bug in the model" in shown
    assert main(options) == 1
    assert "0 finished, 1 skipped, 5 failed" in capsys.readouterr().out


def test_ctrl_c_saves_every_run_and_ends_the_sweep(quick, monkeypatch, steps_taken):
    advance = TrainStep.advance

    def interrupted(self):
        advance(self)
        if len(steps_taken) == 33:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(TrainStep, "advance", interrupted)
    assert main(["-m", *quick, "seed=0,1,2", "sweep.at_once=2"]) == 130
    assert [read_checkpoint(folder).step for folder in run_folders()] == [17, 17]


def test_a_pre_empted_job_resumes_and_a_failed_one_is_reported(quick, workspace, capsys):
    pytest.importorskip("submitit")
    Path("d").write_text("1")
    options = [*quick, "dataset.path=./d"]
    pre_empted = "model.signal_once=[17,SIGUSR2,marker]"
    sweep = ["-m", "hydra/launcher=submitit_local", "model.width=4,wide"]
    assert main([*sweep, *options, pre_empted]) == 1
    shown = capsys.readouterr().out
    assert "1 finished, 0 skipped, 1 failed" in shown and "must be int" in shown
    logs = "".join(path.read_text() for path in Path("results/sweeps").rglob("*.out"))
    assert "Resuming from step 17" in logs
    assert main([*options, "results_dir=whole"]) == 0
    assert_same_weights(only_run(), only_run("whole"), tolerance=1e-6)
    assert {path.name for path in workspace.iterdir()} == {"d", "marker", "results", "whole"}


@pytest.mark.parametrize(
    ("option", "hint"),
    [
        ("hydra/launcher=submitit_slrum", "submitit_slurm"),
        ("hydra.launcher.qs=a", "launcher.qos"),
    ],
)
def test_a_mistyped_launcher_option_is_named(option, hint, quick, capsys):
    pytest.importorskip("submitit")
    assert main(["-m", *quick, "hydra/launcher=submitit_slurm", option]) == 1
    assert hint in capsys.readouterr().err


def test_two_ranks_train_as_one_does():
    options = [*TINY_ORTHORF, "train.steps=6", "log.every=2", "train.warmup_steps=20"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone"]
    ended = subprocess.run(
        [*torchrun, "--local-addr=127.0.0.1", "-m", "benchmark.run", *options],
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert ended.returncode == 0, ended.stderr
    assert ended.stdout.count("Masks:") == 1
    assert main([*options, "results_dir=one"]) == 0
    assert read_result(only_run() / "result.json").environment["processes"] == 2
    assert_same_weights(only_run(), only_run("one"), tolerance=1e-4)
    for two, one in zip(history(only_run()), history(only_run("one")), strict=True):
        assert two["losses"] == pytest.approx(one["losses"], rel=1e-4)
