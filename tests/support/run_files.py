"""Reading what the runs of a test have left in its working directory."""

import json
from pathlib import Path

import torch

from ocl_orthorf.checkpoint import read_checkpoint

TINY_ORTHORF = [
    "model=orthorf",
    "model.width=4",
    "dataset=two_shapes",
    "dataset.limit=16",
    "device=cpu",
    "train.steps=3",
    "train.batch_size=4",
    "train.precision=float32",
]


def run_folders(results_dir="results"):
    return sorted(path.parent for path in Path(results_dir).glob("*/config.yaml"))


def only_run(results_dir="results"):
    (folder,) = run_folders(results_dir)
    return folder


def history(folder):
    return [json.loads(line) for line in (folder / "history.jsonl").read_text().splitlines()]


def assert_same_weights(first, second, tolerance=0):
    weights = [read_checkpoint(folder).weights for folder in (first, second)]
    torch.testing.assert_close(*weights, rtol=0, atol=tolerance)
