from dataclasses import replace

import numpy as np
import pytest
import torch
from oracles import Collapsed, MisledByOverlaps, Oracle, two_squares
from PIL import Image

from benchmark.datasets import Split, create_dataset
from benchmark.evaluation import evaluate, splits
from benchmark.figures.colours import paint, prediction_colours
from benchmark.figures.masks import figure_rows, save_examples, save_masks_figure
from benchmark.metrics import score
from ocl_orthorf import Segmentation, UserError, create_model
from ocl_orthorf.clustering import kmeans

SPLIT = two_squares(50)


def test_a_perfect_model():
    scored = evaluate(Oracle(), SPLIT)
    others = {"mse": 1 / 64, "mask_count": 2, "mbo_class": None}
    assert scored.metrics == dict.fromkeys(scored.metrics, 1) | others
    assert scored.images == 50
    assert not scored.diagnosis.flags
    assert evaluate(Oracle(), SPLIT, "paper").metrics == scored.metrics
    assert evaluate(Oracle(), SPLIT, limit=7).images == 7


@pytest.mark.parametrize("protocol", ["fair", "paper"])
def test_the_batch_size_does_not_matter_and_the_last_batch_counts(protocol, monkeypatch):
    whole = evaluate(MisledByOverlaps(), SPLIT, protocol)
    monkeypatch.setattr(splits, "batch_size", lambda *_: 7)
    parts = evaluate(MisledByOverlaps(), SPLIT, protocol)
    assert (parts.images, parts.metrics) == (50, whole.metrics)
    assert torch.equal(parts.examples.segmentation.labels, whole.examples.segmentation.labels)


def test_a_batch_that_does_not_fit_is_halved():
    class Hungry(Oracle):
        def find_objects(self, images):
            if len(images) > 9:
                raise torch.OutOfMemoryError
            return super().find_objects(images)

    assert evaluate(Hungry(), SPLIT).metrics == evaluate(Oracle(), SPLIT).metrics


def test_the_paper_protocol_leaks_into_visible_scores_only():
    fair, paper = (evaluate(MisledByOverlaps(), SPLIT, name) for name in ("fair", "paper"))
    assert fair.metrics["ari_fg"] < 0.2
    assert paper.metrics["ari_fg"] == paper.metrics["mbo"] == 1
    for name in ("mbo_amodal", "miou_amodal", "overlap_recall", "mask_count"):
        assert paper.metrics[name] == fair.metrics[name]
    examples = paper.examples
    assert torch.equal(examples.segmentation.labels == 3, examples.labels < 0)


def test_undefined_scores_are_skipped_and_counted():
    labels = SPLIT.labels.copy()
    labels[:10] = 0
    scored = evaluate(Oracle(), Split(SPLIT.images, labels))
    assert (scored.metrics["ari_fg"], scored.undefined["ari_fg"]) == (1, 10)
    assert (scored.metrics["mbo_amodal"], scored.undefined["mbo_amodal"]) == (None, 50)


def test_without_labels_only_the_mse_is_given_and_a_collapse_is_still_seen():
    unlabelled = Split(SPLIT.images)
    healthy, collapsed = evaluate(Oracle(), unlabelled, "paper"), evaluate(Collapsed(), unlabelled)
    assert {name for name, value in healthy.metrics.items() if value is not None} == {"mse"}
    assert not healthy.diagnosis.flags
    assert (collapsed.diagnosis.flags, collapsed.diagnosis.objects_found) == (["collapsed"], 1)
    assert not evaluate(Collapsed(num_objects=1), unlabelled).diagnosis.flags


@pytest.mark.parametrize(("noise", "collapsed"), [(0.01, True), (1, False)])
def test_clusters_of_noise_do_not_hide_a_collapse(noise, collapsed):
    class OneDirection(Oracle):
        def find_objects(self, images):
            spread = noise * torch.linspace(0, 1, 16).expand_as(images)
            features = torch.cat([torch.ones_like(images), spread], 1) * (images > 0)
            labels = kmeans(features.flatten(2).mT, 3).view_as(images[:, 0])
            return Segmentation(labels, features=features, clusters=3)

    assert ("collapsed" in evaluate(OneDirection(), SPLIT).diagnosis.flags) == collapsed


def test_a_model_without_masks_gets_only_the_mse():
    model = Oracle()
    model.readout = "none"
    scored = evaluate(model, SPLIT)
    assert {name for name, value in scored.metrics.items() if value is not None} == {"mse"}
    assert not scored.diagnosis.flags


def test_bad_input_is_named():
    class Diverged(Oracle):
        def find_objects(self, images):
            return replace(super().find_objects(images), reconstruction=images * torch.nan)

    with pytest.raises(UserError, match="NaN"):
        evaluate(Diverged(), SPLIT)
    with pytest.raises(UserError, match="Did you mean: paper"):
        evaluate(Oracle(), SPLIT, "papr")
    with pytest.raises(UserError, match="no images"):
        evaluate(Oracle(), SPLIT.take(slice(0)))


def test_the_figure_shows_what_was_scored_in_the_truths_colours(tmp_path):
    scored = evaluate(Oracle(), SPLIT, limit=5)
    _, segments, shapes = figure_rows(scored.examples)
    for scene, labels in enumerate(SPLIT.labels[:5]):
        truth, prediction = segments["Truth"][scene], segments["Prediction"][scene]
        assert np.array_equal(truth[labels >= 0], prediction[labels >= 0])
        for index, tiles in enumerate(shapes.values(), 1):
            assert np.array_equal((tiles[scene] == paint(index)).all(2), labels == index)

    scored = evaluate(MisledByOverlaps(), SPLIT, limit=5)
    save_examples(scored.examples, tmp_path / "examples.npz")
    saved = np.load(tmp_path / "examples.npz")
    assert score(saved["labels"], saved["pred"])["mbo"].mean() == pytest.approx(
        scored.metrics["mbo"]
    )


def test_a_split_object_and_a_merged_one_look_wrong():
    labels = np.array([[0, 0, 1, 1, 1, 2, 2, 2, 3]])
    pred = np.array([[7, 7, 4, 4, 9, 5, 5, 5, 5]])
    assert prediction_colours(labels, pred).tolist() == [[0, 0, 1, 1, 4, 2, 2, 2, 2]]


@pytest.mark.parametrize(
    ("model", "split"),
    [(Oracle(), SPLIT), (Oracle(), Split(SPLIT.images * 0)), (Collapsed(), SPLIT.take(slice(1)))],
)
def test_the_figure_is_drawn_with_whatever_is_known(model, split, tmp_path):
    examples = evaluate(model, split).examples
    save_masks_figure(examples, tmp_path / "masks.png")
    drawn = {colour[:3] for _, colour in Image.open(tmp_path / "masks.png").getcolors(2**16)}
    assert {tuple(c) for c in figure_rows(examples)[1]["Prediction"][0].reshape(-1, 3)} <= drawn


@pytest.mark.parametrize("labelled", [True, False])
def test_one_crowded_image_does_not_make_a_perfect_model_collapsed(labelled):
    class ReadsGreys(Oracle):
        def find_objects(self, images):
            return Segmentation((images[:, 0] * 20 - 10).round().long().clamp(min=0))

    labels = np.zeros((30, 16, 16), int)
    labels[:, 0], labels[:, 2] = 1, 2
    labels[0, :9, :9] = np.arange(1, 10)
    images = ((labels > 0) * (labels + 10) / 20)[:, None].astype("f4")
    split = Split(images, labels if labelled else None)
    assert not evaluate(ReadsGreys(num_objects=9), split).diagnosis.flags
    assert evaluate(Collapsed(num_objects=9), split).diagnosis.flags


@pytest.mark.parametrize("protocol", ["fair", "paper"])
@pytest.mark.parametrize(
    ("name", "extras", "bare"),
    [
        ("orthorf", {"views": 2}, {"readout": "paper_threshold", "foreground_margin": None}),
        ("rf", {"foreground_margin": 0.1, "split_pieces": True}, {}),
    ],
)
def test_bare_scores_are_those_without_extras_and_cost_no_pass(name, extras, bare, protocol):
    split, passes = create_dataset("two_shapes", limit=12).split("val"), []
    models = []
    for options in extras, bare:
        torch.manual_seed(0)
        models.append(create_model(name, (1, 32, 32), 2, width=4, **options))
        models[-1](split.batch(slice(12)).images)
    models[0].autoencoder.register_forward_hook(lambda *_: passes.append(1))
    usual = evaluate(models[0], split, protocol).metrics
    alone = len(passes)
    both, expected = (
        evaluate(models[0], split, protocol, bare=True),
        evaluate(models[1], split, protocol),
    )
    assert len(passes) == 2 * alone
    assert both.metrics == usual | {
        f"{key}_bare": expected.metrics[key] for key in ("ari_fg", "mbo")
    }
    assert both.metrics["mbo_bare"] != both.metrics["mbo"]
    assert both.per_image["mbo_bare"].tolist() == expected.per_image["mbo"].tolist()
