import shutil

import numpy as np
import pytest
from leaderboard_runs import csv_rows

from benchmark import grid
from benchmark.roster import GRID_DATASETS, GRID_MODELS
from benchmark.runs.per_image import read_scores
from benchmark.runs.results import read_result
from ocl_orthorf import load_model

TINY = ["dataset=two_shapes", "dataset.limit=16", "device=cpu", "train.steps=2", "model.width=4"]


def results(folder):
    return {path.parent: read_result(path) for path in folder.rglob("result.json")}


def test_the_grid_has_three_seeds_of_each_learned_model():
    runs = [(c["model"]["name"], c["dataset"]["name"], c["recipe"]) for c in grid.grid_configs([])]
    counts = [runs.count((model, name, "fast")) for model in GRID_MODELS for name in GRID_DATASETS]
    assert counts == [3] * 30 + [1] * 12
    assert runs.count(("orthorf", "four_shapes", "paper")) == 4
    assert runs.count(("rf", "generated_dsprites", "fast")) == 1


def test_a_plug_in_takes_the_grids_datasets_and_seeds(quick):
    configs = grid.grid_configs(quick[:2])
    cells = [(config["dataset"]["name"], config["seed"]) for config in configs]
    assert cells == [(name, seed) for name in GRID_DATASETS for seed in range(3)]


def test_only_clustering_is_scored_under_both_protocols(workspace, no_figures):
    assert grid.main(["model=orthorf,rf", "seed=0", "recipe=emergent", *TINY]) == 0
    scored = sorted((each.model, each.protocol) for each in results(workspace).values())
    assert scored == [("orthorf", "fair"), ("rf", "fair"), ("rf", "paper")]
    assert len(csv_rows(workspace / "results")) == 4


def test_what_is_published_is_whole_and_not_run_again(workspace, no_figures, capsys):
    options = ["model=cae", "out=shared", *TINY]
    assert grid.main([*options, "seed=0,1"]) == 0
    shared = results(workspace / "shared")
    assert sorted(map(repr, shared.values())) == sorted(
        map(repr, results(workspace / "results").values())
    )
    for folder, result in shared.items():
        assert read_scores(folder, result)["mbo"].shape == (16,)
        assert (folder / "examples.npz").exists() == (result.seed == 0)
    shutil.rmtree(workspace / "results")
    lost = next(f for f, each in shared.items() if (each.seed, each.protocol) == (1, "paper"))
    shutil.rmtree(lost)
    assert grid.main(options) == 0
    assert {each.seed for each in results(workspace / "results").values()} == {1, 2}
    assert grid.main([*options, "model.phase_rate=1", "seed=0"]) == 0
    assert len(results(workspace / "shared")) == 8


def test_published_results_name_no_folder_of_this_machine(workspace, no_figures):
    np.savez("own.npz", images=np.random.default_rng(0).random((40, 1, 8, 8), np.float32))
    options = ["model=kmeans", "dataset=npz", "dataset.path=own.npz", "dataset.num_objects=2"]
    assert grid.main([*options, "out=shared"]) == 0
    (path,) = (workspace / "shared").rglob("result.json")
    assert str(workspace) not in path.read_text() and "own.npz" in path.read_text()


@pytest.mark.parametrize(("flags", "seeds"), [([[], []], [0]), ([["collapsed"], []], [1])])
def test_weights_are_those_of_the_first_sound_seed(
    workspace, no_figures, flags, seeds, monkeypatch
):
    from benchmark.evaluation.diagnosis import Diagnosis, Examination

    verdicts = iter(flags)
    monkeypatch.setattr(Examination, "diagnosis", lambda *_: Diagnosis(2.0, {}, next(verdicts)))
    options = ["model=cae", "seed=0,1", "protocol=paper", "train.restarts=0", "weights=w", *TINY]
    assert grid.main(options) == 0
    assert [load_model(path)._origin.config["seed"] for path in workspace.glob("w/*")] == seeds
