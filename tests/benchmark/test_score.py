import numpy as np
import pytest
from oracles import two_squares

from benchmark.cli import run_command
from benchmark.datasets import create_dataset
from benchmark.evaluation import saved_masks
from benchmark.metrics import all_scores
from benchmark.runs.results import read_result
from benchmark.score import main

SPLIT = two_squares(9)
PRED, OWN = np.roll(SPLIT.labels.clip(min=0), 1, 2), np.roll(SPLIT.amodal, 1, 3)


@pytest.fixture
def score(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(saved_masks, "_CHUNK_VALUES", 4000)

    def call(*options, truth=(), prediction=()):
        np.savez("a.npz", **{"labels": SPLIT.labels, "amodal": SPLIT.amodal, **dict(truth)})
        np.savez_compressed("b.npz", **{"labels": PRED, "amodal": OWN, **dict(prediction)})
        return run_command(main, ["truth=a.npz", "prediction=b.npz", *options])

    return call


def results(folder):
    return [read_result(path) for path in folder.glob("results/*/result.json")]


def test_masks_in_any_form_get_the_same_scores(score, tmp_path):
    assert score() == 0
    assert not (tmp_path / "results").exists()
    assert score("name=plain") == 0
    floats = {"labels": SPLIT.labels[:, None].astype(float), "amodal": SPLIT.amodal.astype("f4")}
    as_bytes = {"labels": PRED[..., None].astype("u1") * 100, "amodal": OWN.astype("u1") * 255}
    assert score("name=../other forms", truth=floats, prediction=as_bytes) == 0
    void = {"labels": np.asfortranarray(SPLIT.labels.astype("u1"))}
    assert score("name=void", "dataset.ignore_label=255", truth=void) == 0

    expected = all_scores(SPLIT.labels, PRED, SPLIT.amodal, OWN)
    expected = {name: values.nanmean().item() for name, values in expected.items()}
    expected |= {"mse": None, "mbo_class": None}
    assert [result.metrics for result in results(tmp_path)] == [pytest.approx(expected)] * 3
    assert len({result.dataset_fingerprint for result in results(tmp_path)}) == 1


def test_a_result_is_replaced_only_when_asked(score, tmp_path):
    assert [score("name=m", f"seed={seed}") for seed in (0, 1, 1)] == [0, 0, 1]
    assert score("name=m", "seed=1", "overwrite=true", prediction={"labels": SPLIT.labels}) == 0
    assert {r.seed: r.metrics["mbo"] == 1 for r in results(tmp_path)} == {0: False, 1: True}


def test_a_row_joins_a_datasets_table_only_with_its_truth(score, tmp_path, capsys):
    dataset = create_dataset("two_shapes", limit=9)
    val = dataset.split("val")
    arrays = {"labels": val.labels, "amodal": val.amodal}
    options = ["dataset=two_shapes", "dataset.limit=9", "name=m"]
    assert score(*options, truth=arrays, prediction=arrays) == 1
    assert "is not the test split of two_shapes" in capsys.readouterr().err
    assert run_command(main, ["prediction=b.npz", "split=val", *options]) == 0
    (result,) = results(tmp_path)
    assert (result.dataset, result.split, result.metrics["mbo_amodal"]) == ("two_shapes", "val", 1)
    assert result.dataset_fingerprint == dataset.fingerprint


@pytest.mark.parametrize(
    ("which", "arrays", "cause"),
    [
        ("prediction", {"labels": PRED * np.nan}, "b.npz hold NaN"),
        ("prediction", {"labels": PRED / 3}, "b.npz are not whole numbers"),
        ("prediction", {"labels": PRED[:8], "amodal": OWN[:8]}, "b.npz 8 of 16×16"),
        ("prediction", {"labels": PRED[0]}, "[N, H, W]"),
        ("prediction", {"labels": PRED.astype(object)}, "array of numbers"),
        ("prediction", {"amodal": OWN.transpose(0, 2, 3, 1)}, "b.npz do not match"),
        ("prediction", {"amodal": OWN * 0.7}, "only 0 and 1"),
        ("truth", {"labels": SPLIT.labels.astype("u1")}, "dataset.ignore_label=255"),
    ],
)
def test_bad_masks_get_one_line(score, capsys, which, arrays, cause):
    assert score(**{which: arrays}) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


@pytest.mark.parametrize("truth", ["truth=a.npz", "dataset=two_shapes dataset.limit=9"])
def test_constant_masks_are_flagged_and_true_ones_are_not(score, tmp_path, truth):
    labels = create_dataset("two_shapes", limit=9).split("test").labels
    np.savez("a.npz", labels=labels)
    for name, masks in {"constant": labels * 0, "true": labels.clip(min=0)}.items():
        np.savez("b.npz", labels=masks)
        assert run_command(main, ["prediction=b.npz", f"name={name}", *truth.split()]) == 0
    assert {r.model: r.flags for r in results(tmp_path)} == {"constant": ["collapsed"], "true": []}


def test_a_black_and_white_truth_is_its_pieces(score, tmp_path):
    dots = np.kron([[[1, 0, 2, 0, 3]]], np.ones((1, 4, 4), int))
    np.savez("truth.npz", labels=255 * (dots > 0))
    for name, labels in {"right": dots, "empty": 0 * dots}.items():
        np.savez("guess.npz", labels=labels)
        assert run_command(main, ["truth=truth.npz", "prediction=guess.npz", f"name={name}"]) == 0
    assert {r.model: r.metrics["ari_fg"] for r in results(tmp_path)} == {"right": 1, "empty": 0}
