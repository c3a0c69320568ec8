import json
import shutil
import sys

import pytest
import torch
from leaderboard_runs import csv_rows, leaderboard

from benchmark.cli import run_command
from benchmark.configuration import compose_config
from benchmark.evaluate import main
from benchmark.evaluation import robustness
from benchmark.run import run as train
from benchmark.runs.results import read_result
from ocl_orthorf.checkpoint import export_weights


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    results = tmp_path_factory.mktemp("results")
    options = "model=orthorf model.width=4 model.components=7 dataset=two_shapes dataset.limit=20"
    train(compose_config([*options.split(), "train.steps=120", f"results_dir={results}"]))
    return next(results.glob("*/result.json")).parent


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "run")


def evaluate(run, *options):
    return run_command(main, [f"run={run}", *options])


def results(run):
    return [read_result(path) for path in sorted(run.glob("evaluations/*/result.json"))]


def own_files(run):
    return {file.name: file.read_bytes() for file in run.iterdir() if file.is_file()}


def test_the_checkpoint_alone_gives_the_runs_scores_twice_in_a_row(run):
    (run / "config.yaml").unlink()
    before = own_files(run)
    for _ in range(2):
        assert evaluate(run) == 0
        (again,) = results(run)
        assert again.metrics == read_result(run / "result.json").metrics
    assert again.config["model"]["components"] == 7
    assert own_files(run) == before


def test_each_other_scoring_has_a_result_of_its_own(run):
    for options in (
        "dataset=three_shapes dataset.limit=9",
        "dataset.limit=7 split=val",
        "model.readout=kmeans",
        "model.readout=kmeans protocol=paper",
    ):
        assert evaluate(run, *options.split()) == 0
    assert {
        (r.trained_on, r.dataset, r.split, r.test_images, r.protocol, r.readout)
        for r in results(run)
    } == {
        ("two_shapes", "three_shapes", "test", 9, "fair", "threshold"),
        ("two_shapes", "two_shapes", "val", 7, "fair", "threshold"),
        ("two_shapes", "two_shapes", "test", 20, "fair", "kmeans"),
        ("two_shapes", "two_shapes", "test", 20, "paper", "kmeans"),
    }


def test_exported_weights_are_analysed_into_a_new_folder(run, tmp_path, capsys):
    export_weights(run, tmp_path / "weights.pt")
    out = tmp_path / "out"
    assert evaluate(tmp_path / "weights.pt", "analysis=true", f"out={out}") == 0
    analysis = json.loads((out / "analysis.json").read_text())
    assert sum(each["objects"] for each in analysis["occlusion"]) == 40
    assert f"{analysis['angles']['latent']['mean']:.2f}" in capsys.readouterr().out
    assert (out / "phase_space.png").exists()
    assert evaluate(run, f"out={out}") == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("protocol=papr", "Did you mean: paper"),
        ("split=tset", "Did you mean: test"),
        ("model=rf", "model is fixed"),
        ("model.redout=kmeans", "Did you mean: readout"),
        ("model.width=8", "training option"),
        ("model.gram_weight=0", "training option"),
        ("model.competition=false", "training option"),
        ("model.num_objects=5 model.views=0", "views"),
        ("dataset=shapes dataset.limit=2", "[1, 32, 32], and shapes has [1, 40, 40]"),
    ],
)
def test_a_mistake_gets_one_line(run, capsys, options, cause):
    assert evaluate(run, *options.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not (run / "evaluations").exists()


@pytest.mark.parametrize("section", ["model", "dataset"])
@pytest.mark.parametrize("key", ["_target_", "name"])
@pytest.mark.parametrize("options", [[], ["dataset.limit=3"]])
def test_a_saved_run_cannot_name_code(run, tmp_path, monkeypatch, section, key, options):
    (tmp_path / "unregistered.py").write_text("class Thing: ...")
    monkeypatch.syspath_prepend(tmp_path)
    checkpoint = torch.load(run / "checkpoint.pt")
    checkpoint["config"][section][key] = "unregistered.Thing"
    torch.save(checkpoint, run / "checkpoint.pt")
    assert evaluate(run, *options) == 1
    assert "unregistered" not in sys.modules


def test_a_link_in_a_run_folder_is_not_written_through(run, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (run / "evaluations").symlink_to(elsewhere)
    assert evaluate(run) == 1
    assert not any(elsewhere.iterdir())


def test_the_probe_and_the_shifts_reach_the_leaderboard(run, monkeypatch):
    monkeypatch.setattr(robustness, "IMAGES", 4)
    assert evaluate(run, "probe=true") == evaluate(run, "shifts=true") == 0
    (result,) = results(run)
    assert result.probe["class_control"] == 0.5 and next(run.glob("evaluations/*/shifts.png"))
    (row,) = csv_rows(run)
    assert float(row["probe_position"]) == result.probe["position"]
    blurred = [each["mbo"] for each in result.shifts["blur"][1:]]
    assert (row["seeds"], float(row["shift_blur"])) == ("1", pytest.approx(sum(blurred) / 3))
    assert "A probe that sees no vector" in leaderboard(run, "source=yours")
    leaderboard(run, "format=html", "source=yours")
    assert "Scores under shifts" in (run / "leaderboard.html").read_text()
