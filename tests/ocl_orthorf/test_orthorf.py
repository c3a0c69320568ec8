import pytest
import torch

from benchmark.configuration import compose_config
from benchmark.datasets import create_dataset
from benchmark.evaluation import evaluate
from benchmark.run import run
from ocl_orthorf import UserError, create_model, load_model
from ocl_orthorf.checkpoint import SHIPPED_WEIGHTS


def test_training_separates_the_digit_from_the_shape(tmp_path):
    options = ["train.steps=4000", "split=val", "log.validate_every=0", f"results_dir={tmp_path}"]
    result = run(compose_config(["model=orthorf", "dataset=mnist_shape", *options]))
    assert result.metrics["ari_fg"] > 0.95
    assert result.metrics["mbo_amodal"] > 0.85
    assert result.metrics["overlap_recall"] > 0.6
    assert not result.flags


def test_the_default_recipe_separates_dark_outlines_on_a_shaded_ground(tmp_path):
    options = ["dataset=shaded_outlines", "dataset.limit=2000", "train.steps=900", "split=val"]
    result = run(compose_config([*options, "log.validate_every=0", f"results_dir={tmp_path}"]))
    assert result.metrics["ari_fg"] > 0.9 and result.metrics["mbo_amodal"] > 0.8
    assert not result.flags


@pytest.mark.parametrize(
    ("dataset", "least"),
    [
        ("mnist_shape", {"ari_fg": 0.996, "mbo": 0.99, "mbo_amodal": 0.94}),
        ("four_shapes", {"ari_fg": 0.999, "mbo": 0.995, "mbo_amodal": 0.985}),
        ("four_shapes_rgb", {"ari_fg": 0.99, "mbo": 0.99, "mbo_amodal": 0.87}),
        ("generated_tetrominoes", {"ari_fg": 0.95, "mbo": 0.96, "mbo_amodal": 0.92}),
        ("shapes", {"ari_fg": 0.86, "mbo": 0.88, "mbo_amodal": 0.86}),
    ],
)
def test_shipped_weights_hold_their_scores(dataset, least):
    scenes = create_dataset(dataset, limit=500).split("test")
    metrics = evaluate(load_model(f"orthorf-{dataset}"), scenes).metrics
    assert all(metrics[name] >= value for name, value in least.items()), metrics


def test_shifted_views_are_brought_back_before_they_vote():
    model = load_model("orthorf-four_shapes").with_readout(split_pieces=True, views=8)
    scenes = create_dataset("four_shapes", limit=16).split("test")
    metrics = evaluate(model, scenes).metrics
    assert metrics["ari_fg"] > 0.95 and metrics["mbo_amodal"] > 0.9


def test_shipped_weights_stay_small():
    assert max(path.stat().st_size for path in SHIPPED_WEIGHTS.iterdir()) <= 3e6


def test_with_neither_competition_nor_gram_loss_it_is_rf():
    size = {"width": 4, "components": 3, "architecture": "standard"}
    rf = create_model("rf", **size)
    cell = create_model("orthorf", competition=False, gram_weight=0, **size)
    whole = create_model("orthorf", **size)
    for model in cell, whole:
        model.autoencoder.load_state_dict(rf.autoencoder.state_dict())
    images = torch.rand(3, 1, 32, 32)
    assert cell(images).losses == rf(images).losses
    assert whole(images).losses["reconstruction"] != rf(images).losses["reconstruction"]


@pytest.mark.parametrize(
    ("step", "blend", "fade"), [(0, 0, 0), (15, 0.5, 0), (30, 1, 0.125), (99, 1, 1)]
)
def test_warmups_follow_the_step(step, blend, fade):
    model = create_model("orthorf", width=4, competition_warmup=[10, 20], gram_warmup=[20, 40])
    unfaded = create_model("orthorf", width=4, competition_warmup=[10, 20])
    unfaded.load_state_dict(model.state_dict())
    images = torch.rand(2, 1, 32, 32)
    for each in model, unfaded:
        each.set_progress(torch.tensor(step))
    expected = model.autoencoder(images, torch.tensor(blend)).reconstruction
    torch.testing.assert_close(model(images).reconstruction, expected)
    torch.testing.assert_close(model(images).losses["gram"], fade * unfaded(images).losses["gram"])


@pytest.mark.parametrize(
    "options",
    [
        {"components": 1},
        {"width": 0},
        {"readout": "kmean"},
        {"gram_warmup": [5, 5]},
        {"views": 0},
        {"view_agreement": 1.5},
        {"layer_threshold": 0},
        {"purity_weight": -1},
    ],
    ids=str,
)
def test_a_bad_option_is_named(options):
    with pytest.raises(UserError, match=next(iter(options))):
        create_model("orthorf", **options)


@pytest.mark.parametrize(
    ("images", "cause"),
    [
        (torch.zeros(1, 3, 32, 32), "shape"),
        (torch.zeros(0, 1, 32, 32), "shape"),
        (torch.zeros(32), "shape"),
        (torch.zeros(1, 1, 32, 32, dtype=torch.int32), "float"),
        (torch.ones(1, 1, 32, 32, dtype=torch.uint8), "only 0 and 1"),
        ([torch.zeros(2, 2), torch.zeros(3, 3)], "one size"),
        (torch.full((1, 1, 32, 32), 255.0), "255"),
        (torch.full((1, 1, 32, 32), torch.nan), "nan"),
    ],
)
def test_segment_refuses_what_is_not_a_batch_of_unit_images(images, cause):
    with pytest.raises(UserError, match=cause):
        create_model("orthorf", width=2).segment(images)
