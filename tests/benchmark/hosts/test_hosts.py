"""What each host asks of an adapter and of its data, without the host."""

import gzip
import io
import tarfile
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
import torch
from hydra.utils import instantiate
from omegaconf import OmegaConf

from benchmark.configuration import compose_config
from benchmark.configuration.settings import TrainSettings
from benchmark.datasets.building import build_dataset
from benchmark.hosts.__main__ import main as export
from benchmark.training.optimiser import learning_rates
from ocl_orthorf import UserError
from ocl_orthorf.adapters import library, oclf
from ocl_orthorf.adapters.hosted import make_scheduler, one_hot_masks
from ocl_orthorf.adapters.launch import main as launch

OPTIONS = ["model=orthorf", "model.width=4", "dataset=mnist_shape", "dataset.limit=6"]


@pytest.fixture(scope="module")
def dataset():
    return build_dataset(compose_config(OPTIONS)["dataset"])


def exported(host, folder):
    assert export([f"host={host}", f"out={folder}", *OPTIONS]) == 0
    config = OmegaConf.merge(*map(OmegaConf.load, folder.rglob("*.yaml")))
    assert "???" not in OmegaConf.to_yaml(config)
    return config


def oclf_inputs(images, step):
    host = SimpleNamespace(global_step=step, vis_log_frequency=100, training_metrics={})
    return {"input": {"image": images}, "model": host}


def test_oclf_shards_hold_the_split(tmp_path, dataset):
    config, split = exported("oclf", tmp_path), dataset.split("val")
    assert config.dataset.val_size == 6
    with tarfile.open(config.dataset.val_shards.replace("{000000..000000}", "000000")) as tar:
        files = {member.name: tar.extractfile(member).read() for member in tar}
    assert len(files) == 18 and (split.labels < 0).any()
    for index, labels in enumerate(split.labels):
        image = np.load(io.BytesIO(files[f"{index:08}.image.npy"]))
        mask, ignore = (
            np.load(io.BytesIO(gzip.decompress(files[f"{index:08}.{name}.npy.gz"])))[..., 0]
            for name in ("mask", "ignore")
        )
        assert np.array_equal(image.transpose(2, 0, 1), split.images[index])
        assert np.array_equal(np.concatenate([ignore, mask]).argmax(0) - 1, labels)
        assert (mask.sum(0) + ignore == 1).all()


def test_the_oclf_model_follows_the_hosts_step_and_keeps_it(tmp_path, dataset):
    config = exported("oclf", tmp_path)
    model = instantiate(config.models.ours, _convert_="all")
    images, steps = dataset.split("val").batch(slice(3)).images, []
    set_progress = model.model.set_progress
    model.model.set_progress = lambda step: (steps.append(int(step)), set_progress(step))
    outputs = model(inputs=oclf_inputs(images, 4321))
    loss = instantiate(config.losses.total)(inputs={"ours": outputs})
    assert loss.requires_grad and loss == sum(outputs["losses"].values())
    assert "masks" not in outputs and "masks" in model(inputs=oclf_inputs(images, 4400))
    # OCLF's evaluation script starts again from step 0.
    masks = model.eval()(inputs=oclf_inputs(images, 0))["masks"]
    assert steps == [4321, 4400, 4400] and model.state_dict()["steps_done"] == 4400
    assert masks.shape == (3, 3, 32, 32)
    assert torch.equal(masks.argmax(1), model.model.segment(images).labels)
    spared = {id(model.model.get_parameter(name)) for name in model.model.no_weight_decay()}
    assert spared and {*map(id, model.undecayed)} == spared
    assert {*map(id, model.decayed)} == {*map(id, model.parameters())} - spared


def test_the_oclf_model_undoes_normalisation():
    model = oclf.Model({"name": "ae", "width": 4}, [3, 8, 8], 2, mean=[0.4, 0.5, 0.6], std=0.5)
    images = torch.rand(2, 3, 8, 8)
    normalised = (images - torch.tensor([0.4, 0.5, 0.6])[:, None, None]) / 0.5
    loss = model.eval()(inputs=oclf_inputs(normalised, 0))["loss"]
    torch.testing.assert_close(loss, sum(model.model(images).losses.values()))


@pytest.mark.parametrize("schedule", ["cosine", "constant", "exponential"])
def test_a_host_trains_at_our_learning_rates(schedule):
    overrides = ["steps=20", "warmup_steps=5", "halving_steps=7", f"schedule={schedule}"]
    train = TrainSettings(**compose_config([f"train.{each}" for each in overrides])["train"])
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], train.learning_rate)
    scheduler, rates = make_scheduler(optimizer, 20, 5, schedule, 7), []
    for _ in range(20):
        rates += scheduler.get_last_lr()
        optimizer.step()
        scheduler.step()
    assert rates == pytest.approx(learning_rates(train, np.arange(20)))


def test_the_library_file_holds_the_splits_in_a_row(tmp_path, dataset):
    config, test = exported("library", tmp_path), dataset.split("test").batch(slice(6))
    assert config.data_sizes == [6, 6, 6]
    with h5py.File(tmp_path / config.dataset.dataset_path) as file:
        image, mask, visibility = (file[key][12:] for key in ("image", "mask", "visibility"))
    assert image.dtype == np.uint8
    assert np.abs(image.transpose(0, 3, 1, 2) / 255 - test.images.numpy()).max() < 0.51 / 255
    assert np.array_equal(mask[..., 0], test.labels.clamp(min=0))
    assert np.array_equal(visibility, np.ones((6, 3, 1)))
    assert (tmp_path / config.dataset.dataset_path.replace("full.hdf5", "metadata.npy")).is_file()
    assert instantiate(config.model).num_slots == 3


@pytest.mark.parametrize("name", ["orthorf", "rf", "cae", "slot_attention", "ae"])
def test_the_library_model_has_the_shapes_that_the_host_checks(name):
    model = library.Model(name, {"name": name, "width": 4}, 1, 16, 12, 3, 1)
    images, slots = torch.rand(2, 1, 16, 12), model.num_slots
    for training, model.masks_wanted in [(True, False), (True, True), (False, False)]:
        output = model.train(training)(images)
        assert {key: value.shape for key, value in output.items()} == {
            "loss": (),
            "mask": (2, slots, 1, 16, 12),
            "slot": (2, slots, 1, 16, 12),
            "representation": (2, model.num_representation_slots, model.slot_size),
        }
    painted = (output["slot"] * output["mask"]).sum(1)
    torch.testing.assert_close(painted, model.model.segment(images).reconstruction)


@pytest.mark.parametrize("first_label", [0, 1])
def test_the_librarys_mask_k_is_that_of_vector_k(first_label):
    objects = torch.tensor([[[0, 0, 1, 2]]])
    amodal = one_hot_masks(objects, 3)[:, :2].bool()
    masks = one_hot_masks((objects + first_label) % 3, 3)
    assert torch.equal(library._objects_first(masks, amodal).argmax(1), objects)


def test_the_library_refuses_a_model_without_a_reconstruction():
    with pytest.raises(UserError, match="needs a reconstruction"):
        library.Model("itrsa", {"name": "itrsa"}, 1, 16, 16, 3, 1)


def test_an_edited_config_is_replaced_only_when_asked(tmp_path, capsys):
    exported("oclf", tmp_path)
    exported("oclf", tmp_path)
    (path,) = tmp_path.rglob("*.yaml")
    path.write_text("edited")
    arguments = ["host=oclf", f"out={tmp_path}", *OPTIONS]
    assert export(arguments) == 1 and path.read_text() == "edited"
    assert "overwrite=true" in capsys.readouterr().err
    assert export([*arguments, "overwrite=true"]) == 0 and path.read_text() != "edited"


def test_a_model_without_parameters_is_refused(tmp_path, capsys):
    assert export(["host=oclf", f"out={tmp_path}", "model=kmeans"]) == 1
    assert "nothing to train" in capsys.readouterr().err


def test_the_launcher_names_a_wrong_path(tmp_path):
    assert "has no config folder" in launch([str(tmp_path), __file__])
    (tmp_path / "config").mkdir()
    assert "not a script in a checkout" in launch([str(tmp_path), __file__])


@pytest.mark.parametrize("host", ["oclf", "library"])
def test_a_muon_recipe_is_not_passed_off_under_adamw(host, tmp_path, capsys):
    options = [f"host={host}", f"out={tmp_path}", "dataset=sem", "dataset.limit=2"]
    assert export(options) == 1 and not any(tmp_path.iterdir())
    assert "train.optimiser=adamw" in capsys.readouterr().err
    assert export([*options, "train.optimiser=adamw"]) == 0


@pytest.mark.parametrize("name", ["orthorf", "rf"])
def test_what_a_host_stored_under_format_1_still_loads(name):
    model = oclf.Model({"name": name, "width": 2, "gate_shift": 0.0}, [1, 8, 8], 2)
    loaded = model.load_state_dict(model.state_dict() | {"model.ramps": torch.ones(2)})
    assert not loaded.missing_keys and not loaded.unexpected_keys
