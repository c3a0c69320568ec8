import random
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from benchmark.check import main
from benchmark.datasets import Dataset, Split
from benchmark.datasets.conformance import check_dataset
from ocl_orthorf import ObjectCentricModel, Segmentation, TrainingOutput, create_model, list_models
from ocl_orthorf.conformance import check_model


class Sound(ObjectCentricModel):
    def __init__(self, image_shape=(1, 12, 12), num_objects=2):
        super().__init__(image_shape, num_objects)
        self.conv = nn.Conv2d(1, 1, 1)
        self.unsaved = torch.rand(())
        self.register_buffer("ramp", torch.zeros(()))

    def loss(self, images):
        return (self.conv(images) - images).square().mean()

    def forward(self, images):
        return TrainingOutput({"mse": self.loss(images)})

    def labels(self, images):
        return (images[:, 0] * 10).long()

    def find_objects(self, images):
        return Segmentation(self.labels(images))


def variant(**methods):
    return type("Variant", (Sound,), methods)


def with_outputs(**outputs):
    def find_objects(self, images):
        return Segmentation(self.labels(images), **{k: make(images) for k, make in outputs.items()})

    return variant(find_objects=find_objects)


def scaled_loss(factor):
    return variant(loss=lambda self, images: Sound.loss(self, images * factor(self, images)))


FAULTS = {
    "must subclass ObjectCentricModel": nn.Identity,
    "must call super().__init__": variant(__init__=nn.Module.__init__),
    "The constructor fails at test_conformance.py": variant(__init__=lambda s: nn.Linear(-1, 1)),
    "must return a TrainingOutput, not a tensor": variant(forward=Sound.loss),
    "must be a scalar tensor": variant(loss=lambda s, x: s.conv(x).mean((1, 2, 3))),
    "'mse' is nan": scaled_loss(lambda s, x: torch.nan),
    "forward changes its input": scaled_loss(lambda s, x: x.mul_(2)),
    "4 images and on 3, fails at test_conformance.py": scaled_loss(
        lambda s, x: x.view(4, 1, 12, 12)
    ),
    "must return a Segmentation": variant(find_objects=Sound.labels),
    "shape [4, 12, 12], not a tensor of shape [4, 1, 12, 12]": variant(
        labels=lambda s, x: x.long()
    ),
    "shape [1, 12, 12]": variant(labels=lambda s, x: x.squeeze().long()),
    "labels must be integers": variant(labels=lambda s, x: x[:, 0]),
    "must count from 0": variant(labels=lambda s, x: x[:, 0].long() - 1),
    "amodal must be bool": with_outputs(amodal=lambda x: x),
    "must lie in [0, 1]": with_outputs(reconstruction=lambda x: 2 * x - 1),
    "needs the features": with_outputs(clusters=lambda x: 3),
    "names conv.bais": variant(no_weight_decay=lambda s: {"conv.bais"}),
    "No loss depends on the parameters": variant(loss=lambda s, x: s.conv(x).mean().detach()),
    "On all-black images, the gradient of conv.weight": variant(
        loss=lambda s, x: (s.conv.weight * x).square().sum().sqrt()
    ),
    "in bfloat16": variant(loss=lambda s, x: torch.lerp(x, s.conv(x), 0.5).mean()),
    "replaces the buffer ramp": variant(set_progress=lambda s, t: setattr(s, "ramp", t / 10)),
    "Python's or NumPy's random numbers": scaled_loss(lambda s, x: random.random()),
    "NumPy's random numbers": scaled_loss(lambda s, x: np.random.rand()),
    "another result on each call": variant(labels=lambda s, x: torch.randint(3, x[:, 0].shape)),
    "depends on the rest of its batch": variant(labels=lambda s, x: (9 * x / x.max())[:, 0].long()),
    "not in its state_dict": variant(labels=lambda s, x: (99 * x * s.unsaved)[:, 0].long()),
    "stays on the CPU": scaled_loss(lambda s, x: torch.ones(12)),
}


def test_a_sound_model_has_no_finding_and_the_callers_seed_is_kept():
    state = torch.get_rng_state()
    assert check_model(Sound) == []
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("words", FAULTS)
def test_each_fault_is_found_alone_and_named(words):
    (finding,) = check_model(FAULTS[words])
    assert finding.is_fault and words in finding.message


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (scaled_loss(lambda s, x: x.max().item()), "on the host at test_conformance.py"),
        (scaled_loss(lambda s, x: x[x >= 0].mean()), "on the host"),
        (variant(loss=lambda s, x: s.conv.bias.sum()), "No gradient reaches conv.weight"),
    ],
)
def test_what_still_runs_is_only_a_note(model, words):
    (finding,) = check_model(model)
    assert not finding.is_fault and words in finding.message


@pytest.mark.parametrize("name", list_models())
def test_every_registered_model_conforms(name):
    assert check_model(lambda: create_model(name, (1, 16, 16))) == []


class Bars(Dataset):
    image_shape, num_objects = (1, 12, 12), 2

    def __init__(self, **changes):
        self.changes = changes

    def split(self, name):
        labels = np.arange(3).repeat(4) + np.zeros((5, 12, 1), dtype=int)
        return replace(Split(labels[:, None] / 2, labels), **self.changes)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (lambda: {"images": np.zeros((5, 12, 12, 1))}, "channels first"),
        (lambda: {"images": np.full((5, 1, 12, 12), 255.0)}, "floats in [0, 1]"),
        (lambda: {"images": torch.zeros(5, 1, 12, 12)}, "NumPy arrays"),
        (lambda: {"images": np.random.rand(5, 1, 12, 12)}, "fixed seed"),
        (lambda: {"labels": np.zeros((4, 12, 12), dtype=int)}, "labels must be integers"),
        (lambda: {"amodal": np.zeros((5, 2, 12, 12))}, "amodal must be bool"),
    ],
)
def test_each_fault_of_a_dataset_is_named(changes, words):
    (finding,) = check_dataset(lambda: Bars(**changes()))
    assert words in finding.message


class Unsaved(FAULTS["not in its state_dict"]):
    pass


def test_the_command_takes_unpackaged_classes(tmp_path, capsys):
    for path, target in {"model/a": "Sound", "model/b": "Unsaved", "dataset/c": "Bars"}.items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / f"{path}.yaml").write_text(f"_target_: {__name__}.{target}")
    common = ["--config-dir", str(tmp_path), "dataset=c"]
    assert main([*common, "model=a"]) == 0
    assert capsys.readouterr().out == "The dataset c conforms.\nThe model a conforms.\n"
    assert main([*common, "model=b"]) == 1
    assert "The model b has faults.\n  Fault: Saved and loaded" in capsys.readouterr().out
