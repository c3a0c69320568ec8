"""Made-up run folders, and the leaderboard command run on them."""

import contextlib
import csv
import io
import uuid

import numpy as np

from benchmark.cli import run_command
from benchmark.leaderboard.__main__ import main
from benchmark.runs.per_image import write_scores
from benchmark.runs.results import Result, write_result

AWKWARD_NAMES = [
    "<script>document.title='run'</script>",
    "a|b *c* _d_ [e](f) `g` &amp; $h$",
    r"\input{x} 50% #1 ~^ --",
    "[bold]é ü 模型 🙂",
    "=1+1",
    "two\nlines\x1b[31m",
]


def make_config(model="orthorf", dataset="mnist_shape", steps=100, **options):
    return {
        "model": {"name": model, **options},
        "dataset": {"name": dataset},
        "train": {"steps": steps},
    }


def make_result(model="orthorf", dataset="mnist_shape", ari=0.5, seconds=30, **fields):
    defaults = {
        "dataset_fingerprint": "abc",
        "recipe": "fast",
        "seed": 0,
        "steps": 100,
        "test_images": 1000,
        "metrics": {"ari_fg": ari, "mse": None},
        "timing": {"train_seconds": seconds},
        "config": make_config(model, dataset),
    }
    return Result(model=model, dataset=dataset, **defaults | fields)


def add_run(root, *arguments, **fields):
    folder = root / uuid.uuid4().hex
    write_result(folder / "result.json", make_result(*arguments, **fields))
    return folder


def add_examples(folder, relabel=(0, 1, 2), brightness=100):
    """Two scenes of two bars, predicted perfectly under the ids in `relabel`."""
    labels = np.zeros((2, 8, 8), dtype=np.int64)
    labels[:, :2], labels[:, 5:] = 1, 2
    images = (labels[:, None] * brightness).astype(np.uint8)
    pred = np.array(relabel)[labels]
    np.savez(folder / "examples.npz", format_version=1, images=images, labels=labels, pred=pred)


def leaderboard(root, *options, status=0):
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed):
        assert run_command(main, [f"results_dir={root}", *options]) == status
    return printed.getvalue()


def csv_rows(root, *options, source="yours"):
    text = leaderboard(root, "format=csv", f"source={source}", *options)
    return list(csv.DictReader(io.StringIO(text)))


def add_scored(root, model, scores, **fields):
    """A run that kept each image's `ari_fg`."""
    folder = add_run(root, model, ari=float(np.nanmean(scores)), test_images=len(scores), **fields)
    write_scores(folder, {"ari_fg": np.array(scores)})
    return folder
