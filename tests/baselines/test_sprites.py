import numpy as np
import pytest
import torch

import benchmark
from benchmark.datasets import create_dataset
from benchmark.datasets.generated import sprites
from benchmark.evaluation import evaluate
from benchmark.metrics import score
from ocl_orthorf import create_model, load_model
from ocl_orthorf.conformance import check_model


def fitted(images, count, steps=30):
    return benchmark.fit(images, "sprites", num_objects=count, steps=steps)


@pytest.mark.parametrize("name", ["shapes", "colour_shapes", "generated_tetrominoes", "gratings"])
def test_it_finds_repeated_absent_hidden_and_layered_objects(name, tmp_path):
    data = create_dataset(name, limit=600)
    model = fitted(data.split("train").images, data.num_objects)
    assert model.bank.layered == (name == "gratings")
    model.save(tmp_path / "model.pt")
    scores = evaluate(load_model(tmp_path / "model.pt"), data.split("val"), limit=64).metrics
    assert scores["ari_fg"] > 0.98 and scores["mbo_amodal"] > 0.9


def test_the_ground_of_layers_need_not_be_the_darkest():
    data = create_dataset("gratings", limit=100)
    images, labels, _ = data.split("val").batch(slice(32))
    model = fitted(255 - data.split("train").images, 3)
    assert score(labels, model.segment(1 - images).labels)["mbo"].mean() > 0.95


def test_it_finds_many_objects_and_none_twice():
    random = np.random.default_rng(0)
    amodal = sprites.place(sprites.CIRCLE, *random.integers(53, size=(2, 60, 9)), 64)
    amodal &= (np.arange(9) < random.integers(3, 10, (60, 1)))[..., None, None]
    images = 0.2 + 0.5 * amodal.any(1) + random.normal(0, 0.02, (60, 64, 64))
    found = fitted(images[:50], 12, steps=3).segment(images[50:])
    assert score(sprites.overlap_labels(amodal[50:]), found.labels)["ari_fg"].mean() > 0.99
    assert found.amodal.any((2, 3)).sum(1).tolist() == amodal[50:].any((2, 3)).sum(1).tolist()


@pytest.mark.parametrize("name", ["sprites", "components"])
@pytest.mark.parametrize("shape", [(1, 1, 1), (4, 3, 37), (3, 24, 18)])
def test_it_conforms(name, shape):
    assert check_model(lambda: create_model(name, shape, 2)) == []


def test_a_resumed_model_keeps_its_templates():
    images = create_dataset("two_shapes", limit=100).split("train").images
    model, other = (create_model("sprites", (1, 32, 32), 2) for _ in range(2))
    model.prepare(images)
    other.load_state_dict(model.state_dict())
    other.prepare(255 - images[:, :, ::-1])
    assert torch.equal(other.bank.templates, model.bank.templates)
