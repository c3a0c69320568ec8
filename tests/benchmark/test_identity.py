"""One training is one run and one row, and two trainings are never taken for one."""

import importlib
import shutil
import sys
from pathlib import Path

import pytest
from leaderboard_runs import csv_rows
from run_files import TINY_ORTHORF, only_run, run_folders

from benchmark import evaluate, export
from benchmark.cli import run_command
from benchmark.configuration import RunConfig, compose_config
from benchmark.run import main, run
from benchmark.specs import TrainingSpec
from benchmark.training.step import TrainStep
from ocl_orthorf.options import parse

pytestmark = pytest.mark.usefixtures("no_figures", "workspace")

PLUG_IN = """
from quick_plugins import Denoiser
from helper import SCALE

class Mine(Denoiser):
    {body}
    def __init__(self, image_shape, num_objects, width: int = 4{more}):
        super().__init__(image_shape, num_objects, width)
"""


def digest(*overrides):
    config = compose_config(["dataset=two_shapes", "dataset.limit=16", *overrides])
    return TrainingSpec.of(parse(RunConfig, config)).digest


@pytest.fixture
def plug_in(quick, workspace, monkeypatch):
    """Writes the model's source, as if for a new process, and gives the options that run it."""
    monkeypatch.syspath_prepend(workspace)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(body="pass", more="", scale=1):
        Path("mine.py").write_text(PLUG_IN.format(body=body, more=more))
        Path("helper.py").write_text(f"SCALE = {scale}")
        importlib.invalidate_caches()
        for name in ("mine", "helper"):
            sys.modules.pop(name, None)
        return [*quick, "model._target_=mine.Mine", "train.steps=2"]

    return write


def test_the_digest_holds_what_decides_the_weights_and_no_more():
    same = ["device=cpu", "results_dir=x", "log.every=7", "wandb.mode=offline", "protocol=paper"]
    same += ["split=val", "sweep.at_once=2", "model.readout=kmeans", "model.views=3"]
    same += ["model.negative_slope=0", "model.components=null", "model.num_objects=2"]
    assert digest(*same, "train.halving_steps=5", "~train.schedule") == digest()
    assert digest("train.weight_decay=0") == digest("train.weight_decay=0.0")
    assert digest("train.clip_norm=0") == digest("train.clip_norm=null")
    others = ["seed=1", "recipe=paper", "train.steps=7", "model.width=7", "dataset.limit=7"]
    others += ["backbone=dino", "model=rf", "train.precision=float32", "model.num_objects=3"]
    assert len({digest(), *map(digest, others)}) == len(others) + 1


def test_another_read_out_only_scores_and_a_spelt_out_default_is_skipped(monkeypatch, capsys):
    first = run(compose_config(TINY_ORTHORF))
    monkeypatch.setattr(TrainStep, "advance", lambda self: pytest.fail("It trained again"))
    for _ in range(2):
        assert run(compose_config([*TINY_ORTHORF, "model.readout=kmeans"])).readout == "kmeans"
    unused = ["model.feature_input=false", "model.layer_threshold=0.5"]
    assert run(compose_config([*TINY_ORTHORF, *unused])) == first
    assert capsys.readouterr().out.count("Skipped") == 2
    assert run_command(evaluate.main, [f"run={only_run()}", "model.readout=kmeans"]) == 0
    assert len(list(only_run().rglob("result.json"))) == len(csv_rows("results")) == 2


@pytest.mark.parametrize("model", ["rf", "cae", "dbm"])
def test_the_baselines_share_the_read_out(model):
    options = [each for each in TINY_ORTHORF if "width" not in each or model != "dbm"]
    options += [
        f"model={model}",
        "dataset.limit=4",
        "model.split_pieces=false,true",
        "model.views=1,2",
    ]
    assert main(["-m", *options]) == 0
    assert len(run_folders()) == 1 and len({row["settings"] for row in csv_rows("results")}) == 4


def test_the_same_data_at_two_paths_is_one_run_and_one_row():
    export.main({"name": "two_shapes", "limit": 20}, Path("a.npz"))
    shutil.copy("a.npz", "b.npz")
    options = [*TINY_ORTHORF, "dataset=npz"]
    assert main(["-m", *options, "dataset.path=a.npz,b.npz"]) == 0
    assert len(run_folders()) == 1
    assert main([*options, "dataset.path=b.npz", "dataset.num_objects=2", "seed=1"]) == 0
    assert [row["seeds"] for row in csv_rows("results")] == ["2"]


def test_a_new_option_in_a_new_release_keeps_the_run_and_the_row(plug_in, capsys):
    assert main(plug_in("version = 1")) == 0
    assert main(["-m", *plug_in("version = 1", ", new: int = 3"), "seed=0,1"]) == 0
    assert "1 finished, 1 skipped" in capsys.readouterr().out
    assert [row["seeds"] for row in csv_rows("results")] == ["2"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"body": "edited = True"}),
        ({}, {"scale": 2}),
        ({"body": "version = 1"}, {"body": "version = 2"}),
    ],
)
def test_unlike_versions_are_neither_pooled_nor_taken_as_finished(plug_in, capsys, before, after):
    assert main(plug_in(**before)) == main(plug_in(**before)) == 0
    assert "Skipped" in capsys.readouterr().out
    first = only_run()
    assert main(["-m", *plug_in(**after), "seed=0,1"]) == 0
    assert "version differs" in capsys.readouterr().out
    rows = csv_rows("results")
    assert sorted(row["seeds"] for row in rows) == ["1", "2"]
    assert all("version=" in row["settings"] for row in rows)
    # Old weights under new code are neither.
    trust = ["model_class=mine.Mine", "dataset._target_=quick_plugins.Bars"]
    assert run_command(evaluate.main, [f"run={first}", *trust]) == 0
    assert sorted(row["seeds"] for row in csv_rows("results")) == ["1", "1", "2"]


def test_an_option_changed_for_scoring_does_not_pass_for_a_training():
    options = [*TINY_ORTHORF, "model=slot_attention", "dataset.limit=4"]
    assert main(options) == 0
    assert run_command(evaluate.main, [f"run={only_run()}", "model.slots=5"]) == 0
    assert main([*options, "model.slots=5"]) == 0
    rows = [row["settings"] for row in csv_rows("results")]
    assert len(rows) == 3 and sum("scoring.slots=5" in each for each in rows) == 1


def test_a_lone_row_names_what_was_changed_in_the_recipe():
    assert main([*TINY_ORTHORF, "model.gram_weight=0"]) == 0
    assert "gram_weight=0" in csv_rows("results")[0]["settings"]
