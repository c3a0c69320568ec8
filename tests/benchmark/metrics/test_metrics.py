import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score

from benchmark.metric_names import METRICS
from benchmark.metrics import all_scores, score
from ocl_orthorf import UserError


@st.composite
def scenes(draw):
    """Three small images: labels, prediction, true masks, predicted masks or None."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = (3, draw(st.integers(1, 7)), draw(st.integers(1, 7)))
    objects, segments = draw(st.integers(0, 8)), draw(st.integers(1, 9))

    def masks(count):
        return rng.random((3, count, *shape[1:])) < rng.choice([0, 0.3, 0.6], (3, count, 1, 1))

    own = masks(segments) if draw(st.booleans()) else None
    return (
        rng.integers(-1, objects + 1, shape),
        rng.integers(0, segments, shape),
        masks(objects),
        own,
    )


def best_and_matched(true, own):
    true = [mask for mask in true if mask.any()]
    if not true:
        return np.nan, np.nan
    overlaps = np.array([[(t & p).sum() / (t | p).sum() for p in own] for t in true])
    return overlaps.max(1).mean(), overlaps[linear_sum_assignment(-overlaps)].sum() / len(true)


def plain_scores(labels, pred, true, own):
    segments = [pred == each for each in np.unique(pred)]
    own = segments if own is None else own
    objects = [labels == each for each in np.unique(labels[labels > 0])]
    scores = {
        name: adjusted_rand_score(labels[kept], pred[kept]) if kept.any() else np.nan
        for name, kept in (("ari_fg", labels > 0), ("ari_all", labels >= 0))
    }
    scores["mbo"], scores["miou"] = best_and_matched(objects, [s & (labels >= 0) for s in segments])
    scores["mbo_amodal"], scores["miou_amodal"] = best_and_matched(true, own)
    return scores | {"mask_count": sum(mask.any() for mask in own)}


def assert_same(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=1e-9, equal_nan=True)


def test_reference_cases(shared):
    for case in json.loads((shared / "expected/metrics.json").read_text()):
        keys = ("labels", "pred", "amodal_true", "amodal_pred")
        scores = score(*(torch.tensor([case[key]]) for key in keys))
        assert scores.keys() == case["expected"].keys()
        for name, expected in case["expected"].items():
            expected = np.nan if expected is None else expected
            assert scores[name].item() == pytest.approx(expected, abs=1e-9, nan_ok=True), case[
                "name"
            ]


@given(scenes())
def test_agrees_with_scikit_learn_and_scipy(scene):
    scores = all_scores(*scene)
    assert list(scores) == list(METRICS)[1:-1]
    assert {(each.dtype, each.shape) for each in scores.values()} == {(torch.float64, (3,))}
    for row in range(3):
        expected = plain_scores(*(None if each is None else each[row] for each in scene))
        for name, value in expected.items():
            assert scores[name][row].item() == pytest.approx(value, abs=1e-9, nan_ok=True), name


@given(scenes(), st.sampled_from([1, 10, 2**40]), st.integers(0, 99))
def test_ids_and_the_order_of_masks_do_not_matter(scene, stride, seed):
    labels, pred, true, own = scene
    rng = np.random.default_rng(seed)
    renamed = (
        np.where(labels > 0, (rng.permutation(9)[labels] + 1) * stride, labels),
        (rng.permutation(9)[pred] - 2) * stride,
        true[:, rng.permutation(true.shape[1])],
        None if own is None else own[:, rng.permutation(own.shape[1])],
    )
    assert_same(all_scores(*renamed), all_scores(*scene))


@given(scenes())
def test_types_and_padding_do_not_matter_and_inputs_are_left_alone(scene):
    labels, pred, *masks = (None if each is None else torch.from_numpy(each) for each in scene)
    padded = [None if m is None else torch.nn.functional.pad(m, (0, 0, 0, 0, 2, 1)) for m in masks]
    before = labels.clone(), pred.clone()
    expected = all_scores(labels, pred, *masks)
    assert_same(all_scores(labels.double(), (pred * 28).to(torch.uint8), *padded), expected)
    assert_same((labels, pred), before)


def test_ari_does_not_overflow_on_large_images():
    y, x = np.mgrid[:512, :512]
    labels = torch.from_numpy(x // 128)[None]
    scores = score(labels, torch.where(torch.from_numpy(y % 5 == 0), (labels + 1) % 4, labels))
    assert scores["ari_all"].item() == pytest.approx(0.571457091, abs=1e-9)
    assert scores["ari_fg"].item() == pytest.approx(0.587184501, abs=1e-9)
    assert scores["mbo_amodal"].isnan().all()


def test_a_large_batch_scores_as_its_images_do_alone():
    labels, pred = torch.randint(4, (2, 70, 96, 96), generator=torch.Generator().manual_seed(0))
    true = torch.stack([labels > 0, labels > 1, pred == 2], 1)
    with torch.autocast("cpu"):
        together = all_scores(labels, pred, true, ~true)
    alone = all_scores(labels[-1:], pred[-1:], true[-1:], ~true[-1:])
    assert_same({name: values[-1:] for name, values in together.items()}, alone)


def test_amodal_scores_tell_completion_from_guessing():
    labels, pred = torch.tensor([[[1, 1, -1, -1, 2, 2]]]), torch.tensor([[[0, 0, 0, 0, 1, 1]]])
    true = torch.stack([labels != 2, labels != 1], 1)

    def amodal(own):
        scores = all_scores(labels, pred, true, own)
        return [scores[name].item() for name in list(METRICS)[5:-1]]

    assert amodal(true) == [1, 1, 1, 2]
    assert amodal(None) == [0.75, 0.75, 0.5, 2]
    assert amodal(torch.ones_like(true[:, :1])) == pytest.approx([2 / 3, 1 / 3, 0.5, 1])
    assert amodal(torch.cat([true, ~true], 1)) == [1, 1, 1, 4]
    apart = torch.stack([labels == 1, labels == 2], 1)
    assert all_scores(labels, pred, apart)["overlap_recall"].isnan().all()


LABELS = torch.ones(2, 3, 3)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((LABELS, LABELS * torch.nan), "predicted labels.*NaN"),
        ((LABELS, LABELS * torch.inf), "predicted labels.*infinity"),
        ((LABELS / 2, LABELS), "true labels.*fractions"),
        ((LABELS, LABELS[:, :2]), r"\[2, 3, 3\].*\[2, 2, 3\]"),
        ((LABELS[0], LABELS[0]), r"\[B, H, W\]"),
        ((LABELS, LABELS, LABELS), r"true amodal masks \[2, M, 3, 3\]"),
        ((LABELS, LABELS, LABELS[:, None], LABELS[:, None] * torch.nan), "predicted amodal.*NaN"),
        ((LABELS, LABELS, LABELS[:, None], LABELS[:, None] / 2), "0 or 1"),
        ((torch.arange(10_000).view(1, 100, 100),) * 2, "at most"),
    ],
)
def test_bad_input_is_named(arguments, cause):
    with pytest.raises(UserError, match=cause):
        score(*arguments)
