"""The real hosts, run by their own scripts. docs/hosts.md says how to set them up."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from benchmark.configuration import compose_config
from benchmark.datasets.building import build_dataset
from benchmark.evaluation import evaluate
from benchmark.hosts.__main__ import main as export
from benchmark.metrics import score
from ocl_orthorf.building import build_model

SMALL = ["dataset=mnist_shape", "dataset.limit=48", "train.steps=7", "train.batch_size=4"]
RECONSTRUCTING = ["orthorf", "rf", "cae", "slot_attention", "ae", "dbm"]


def host(variable):
    if variable not in os.environ:
        pytest.skip(f"{variable} names no checkout")

    def run(*arguments):
        command = [sys.executable, "-m", *map(str, arguments)]
        done = subprocess.run(command, cwd=os.environ[variable], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]

    return run


@pytest.fixture
def oclf():
    return host("OCLF_CHECKOUT")


@pytest.fixture
def library():
    return host("OBJECT_CENTRIC_LIBRARY_CHECKOUT")


def our_scores(options, weights, prefix, split):
    """Our evaluation of the weights that a host trained."""
    config = compose_config(["recipe=emergent", *options])
    dataset = build_dataset(config["dataset"])
    model = build_model(config, dataset.image_shape, dataset.num_objects)
    own = {key.removeprefix(prefix): value for key, value in weights.items() if prefix in key}
    model.load_state_dict(own)
    return evaluate(model, dataset.split(split)).metrics


def train_in_oclf(oclf, folder, options, *overrides):
    assert export(["host=oclf", f"out={folder}", *options]) == 0
    (experiment,) = (folder / "configs/experiment/ocl_orthorf").iterdir()
    oclf(
        "ocl.cli.train",
        f"--config-dir={folder}/configs",
        f"+experiment=ocl_orthorf/{experiment.stem}",
        f"hydra.run.dir={folder}/run",
        *overrides,
    )
    (checkpoint,) = folder.glob("run/**/*.ckpt")
    return torch.load(checkpoint, weights_only=True)["state_dict"]


def score_in_oclf(oclf, folder, *overrides):
    config = f"train_config_path={folder}/run/config/config.yaml"
    on_test = 'train_config_overrides=["experiment.split=test"]'
    oclf("ocl.cli.eval", config, on_test, f"hydra.run.dir={folder}/eval", *overrides)
    return json.loads((folder / "run/metrics.json").read_text())["metrics"]["val"]


@pytest.mark.parametrize("model", RECONSTRUCTING)
def test_oclf_trains_and_its_scores_are_ours_on_the_same_masks(oclf, tmp_path, model):
    options = [f"model={model}", *SMALL]
    weights = train_in_oclf(oclf, tmp_path, options)
    assert weights["models.ours.steps_done"] == 6
    theirs = score_in_oclf(oclf, tmp_path, "save_outputs=true", "outputs_to_store=[ours.masks]")
    files = sorted(Path(tmp_path, "run/outputs/val").glob("*.npy"))
    pred = torch.from_numpy(np.stack([np.load(file).argmax(0) for file in files]))
    labels = build_dataset(compose_config(options)["dataset"]).split("test").batch(slice(48)).labels
    ours = score(labels, pred)
    for metric in ("ari_fg", "mbo"):
        assert theirs[metric] == pytest.approx(ours[metric].mean().item(), abs=1e-5)


def test_orthorf_learns_inside_oclf(oclf, tmp_path):
    """The whole recipe, which takes minutes."""
    options = ["model=orthorf", "dataset=mnist_shape"]
    weights = train_in_oclf(oclf, tmp_path, options, "trainer.limit_val_batches=16")
    theirs = score_in_oclf(oclf, tmp_path)
    ours = our_scores(options, weights, "models.ours.model.", "test")
    print("OCLF:", theirs, "ours:", ours)
    assert theirs["ari_fg"] > 0.95
    for metric in ("ari_fg", "mbo"):
        assert theirs[metric] == pytest.approx(ours[metric], abs=1e-3)


@pytest.mark.parametrize("model", RECONSTRUCTING)
def test_library_trains_resumes_and_scores(library, tmp_path, model):
    options = [f"model={model}", *SMALL]
    assert export(["host=library", f"out={tmp_path}", *options]) == 0
    launch, run = ("ocl_orthorf.adapters.launch", tmp_path), tmp_path / "run"
    train = [*launch, "train_object_discovery.py", f"model={model}-mnist_shape", "device=cpu"]
    train += ["dataset=exported_mnist_shape", f"hydra.run.dir={run}", "trainer.logvalid_steps=3"]
    train += [f"trainer.log{kind}_steps=3" for kind in ("images", "loss", "weights")]
    library(*train, "trainer.steps=4")
    library(*train, "allow_resume=true")
    weights = torch.load(run / "model.pt", weights_only=True)
    assert weights["steps_done"] == 6
    library(*launch, "eval_metrics.py", f"checkpoint_path={run}", "device=cpu")
    report = json.loads((run / "evaluation/metrics/original/results.json").read_text())
    theirs = {each["results"]["metric_name"]: each["results"]["metric_value"] for each in report}
    ours = our_scores(options, weights, "model.", "test")
    # The host sees the images rounded to 8 bits.
    assert theirs["mse"] == pytest.approx(ours["mse"], rel=0.02)
    assert theirs["ari"] == pytest.approx(ours["ari_fg"] or 0, abs=0.02)
