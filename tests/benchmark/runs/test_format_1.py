"""What release 0.1.0 stored, from the folders that it wrote."""

import json
import shutil
from pathlib import Path

import pytest
import torch
import yaml
from leaderboard_runs import csv_rows
from run_files import only_run, run_folders

from benchmark import evaluate
from benchmark.run import main
from benchmark.runs.results import read_result
from ocl_orthorf import UserError, load_model
from ocl_orthorf.options import option_defaults
from ocl_orthorf.registry import DATASETS, MODELS

pytestmark = pytest.mark.usefixtures("no_figures", "workspace")

TESTS = Path(__file__).parents[2]
STORED = TESTS / "support/format_1"
COMMON = "dataset=two_shapes dataset.limit=12 device=cpu train.steps=40 train.batch_size=4"
COMMON += " train.warmup_steps=5 train.precision=float32"
ORTHORF = "model.width=2 model.competition_warmup=[5,20] model.gram_warmup=[20,38]"
# The changelog's upgrade step.
AS_RELEASED = " recipe=emergent train.levelling=none train.restarts=0 model.ground_rule=median"
ORTHORF += AS_RELEASED
CAE = "model=cae model.width=2" + AS_RELEASED
COMMANDS = {"orthorf": ORTHORF, "cae": CAE, "kmeans": "model=kmeans"}


@pytest.fixture(autouse=True)
def example_plug_in(monkeypatch):
    monkeypatch.syspath_prepend(TESTS.parent / "examples/flat_layers")
    from flat_layers.dataset import Discs
    from flat_layers.model import FlatLayers

    monkeypatch.setitem(MODELS._registered, "flat_layers", FlatLayers)
    monkeypatch.setitem(DATASETS._registered, "discs", Discs)


def copied(name, state="finished"):
    return only_run(shutil.copytree(STORED / state / name, Path("results")))


def released_metrics(path):
    later = {"mbo_class", "ari_fg_bare", "mbo_bare"}
    return {key: value for key, value in read_result(path).metrics.items() if key not in later}


def stored_metrics(name):
    text = (only_run(STORED / "finished" / name) / "result.json").read_text()
    # On another CPU, rounding may tip a few pixels.
    return pytest.approx(json.loads(text)["metrics"], abs=5e-3)


@pytest.mark.parametrize("name", sorted(path.name for path in (STORED / "finished").iterdir()))
def test_a_run_scores_as_it_did_and_stays_one_row(name):
    folder = copied(name)
    before = {path: path.read_bytes() for path in folder.rglob("*.*")}
    rows = len(csv_rows("results"))
    evaluate.main(folder, protocol=read_result(folder / "result.json").protocol)
    (new,) = {*folder.rglob("result.json")} - {*before}
    assert released_metrics(new) == stored_metrics(name)
    assert len(csv_rows("results")) == rows
    assert all(path.read_bytes() == content for path, content in before.items())


@pytest.mark.parametrize("name", COMMANDS)
def test_its_command_finds_it_and_new_seeds_join_its_row(name, capsys):
    copied(name)
    assert main(["-m", *COMMON.split(), *COMMANDS[name].split(), "seed=0,1"]) == 0
    assert "1 finished, 1 skipped" in capsys.readouterr().out
    assert sorted(row["seeds"] for row in csv_rows("results"))[-1] == "2"


def test_a_run_with_a_retired_option_is_not_taken_for_one_without():
    copied("orthorf_gate_shift")
    assert main([*COMMON.split(), *ORTHORF.split(), "recipe=fast", "scenes=other"]) == 0
    assert len(run_folders()) == 2
    assert sum("gate_shift=2" in row["settings"] for row in csv_rows("results")) == 1


def test_a_training_that_evaluate_only_claimed_does_not_displace_the_real_one():
    copied("orthorf")
    assert main([*COMMON.split(), *ORTHORF.split(), "model.gram_weight=0"]) == 0
    rows = [row["settings"].split(", ") for row in csv_rows("results")]
    assert len(rows) == 4
    assert sum("scoring.gram_weight=0" in row for row in rows) == 1


@pytest.mark.parametrize("name", ["orthorf", "rf_pieces", "flat_layers"])
def test_resume_finishes_an_interrupted_run(name):
    folder = copied(name, "interrupted")
    assert main([f"resume={folder}"]) == 0
    weights = [
        load_model(run).state_dict() for run in (folder, only_run(STORED / "finished" / name))
    ]
    torch.testing.assert_close(*weights, rtol=0, atol=1e-3)
    assert released_metrics(folder / "result.json") == stored_metrics(name)
    shutil.copytree(only_run(STORED / "finished" / name), "results/old")
    shutil.rmtree("results/old/evaluations", ignore_errors=True)
    assert len(csv_rows("results")) == 1


def test_the_same_command_resumes_it_too(capsys):
    copied("orthorf", "interrupted")
    assert main([*COMMON.split(), *ORTHORF.split()]) == 0
    assert "Resuming from step 33" in capsys.readouterr().out and only_run()


def test_a_changed_byte_in_its_weights_is_noticed():
    path = copied("cae") / "checkpoint.pt"
    weight = load_model(path).layers[5].map.weight.detach().numpy().tobytes()
    assert weight in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(weight, weight[::-1]))
    with pytest.raises(UserError, match="damaged"):
        load_model(path)


def test_the_defaults_of_version_1_stay():
    """A neutral value is left out of a run's identity, so a new default needs a new version."""
    stored = yaml.safe_load((only_run(STORED / "finished/orthorf") / "config.yaml").read_text())
    set_by_the_run = {"width", "competition_warmup", "gram_warmup", "positive_output"}
    model = MODELS.get("orthorf")
    defaults = option_defaults(model)
    shared = defaults.keys() & stored["model"].keys() - set_by_the_run
    assert model.version != 1 or all(defaults[key] == stored["model"][key] for key in shared)


def test_a_run_on_a_users_files_still_reads_them_as_it_did(capsys):
    folder = only_run(shutil.copytree(STORED / "own_files/results", Path("results")))
    stored, moved = read_result(folder / "result.json"), {"path": str(STORED / "own_files/images")}
    evaluate.main(folder, dataset=moved, out=Path("same"))
    evaluate.main(folder, dataset=moved | {"reading": 2}, out=Path("new"))
    same, new = (read_result(Path(name, "result.json")) for name in ("same", "new"))
    assert same.dataset_fingerprint == stored.dataset_fingerprint != new.dataset_fingerprint
    assert same.metrics["mse"] == pytest.approx(stored.metrics["mse"], rel=1e-3)
    assert new.metrics["mse"] > 10 * stored.metrics["mse"]
