from pathlib import Path

import pytest
import torch
from quick_plugins import Denoiser
from run_files import TINY_ORTHORF, only_run

from benchmark.configuration import compose_config
from benchmark.datasets.building import build_dataset
from benchmark.evaluation import evaluate
from benchmark.run import run
from ocl_orthorf import UserError, checkpoint, load_model
from ocl_orthorf.checkpoint import export_weights, read_checkpoint

pytestmark = pytest.mark.usefixtures("no_figures", "workspace")


@pytest.fixture
def result(no_figures):
    return run(compose_config([*TINY_ORTHORF, "model.components=7"]))


def test_the_folder_alone_gives_the_model_that_was_scored(result):
    moved = only_run().rename("moved")
    before = torch.get_rng_state()
    model = load_model(moved)
    assert torch.equal(torch.get_rng_state(), before)
    assert not model.training
    assert model.segment(torch.rand(1, 1, 32, 32)).amodal.shape[1] == 7
    scenes = build_dataset(read_checkpoint(moved).config["dataset"], saved=True).split("test")
    assert evaluate(model, scenes, bare=True).metrics == result.metrics


def test_exported_weights_are_smaller_and_load_by_name(result, monkeypatch, tmp_path):
    monkeypatch.setattr(checkpoint, "SHIPPED_WEIGHTS", tmp_path)
    export_weights(only_run(), tmp_path / "orthorf-tiny.pt")
    weights = read_checkpoint("orthorf-tiny").weights.values()
    assert all(each.untyped_storage().nbytes() == each.nbytes for each in weights)
    assert all(each.dtype == torch.float16 for each in weights if each.ndim == 4)
    states = [load_model(each).state_dict() for each in ("orthorf-tiny", only_run())]
    torch.testing.assert_close(*states, rtol=1e-3, atol=1e-6)
    with pytest.raises(UserError, match="Did you mean: orthorf-tiny"):
        load_model("orthorf-tine")


def test_an_unregistered_model_or_dataset_must_be_named_by_the_user(quick):
    run(compose_config(quick))
    with pytest.raises(UserError, match="model_class="):
        load_model(only_run())
    assert isinstance(load_model(only_run(), model_class=Denoiser), Denoiser)
    with pytest.raises(UserError, match="not a registered one"):
        build_dataset(read_checkpoint(only_run()).config["dataset"], saved=True)


class TouchesWhenUnpickled:
    def __reduce__(self):
        return Path.touch, (Path("touched"),)


@pytest.mark.parametrize(
    ("section", "changes", "message"),
    [
        ("model", {"_target_": "touches.Model"}, "not a registered one"),
        ("model", {"name": "touches.Model"}, "Unknown model"),
        ("model", {"width": {"_target_": "touches.Model"}}, "valid int"),
        ("model", {"width": "${oc.decode:'4'}"}, "valid int"),
        ("model", {"width": TouchesWhenUnpickled()}, "more than plain tensors"),
        ("model", {"width": 8}, "do not fit"),
        ("backbone", {"name": "local-dir:."}, "Unknown timm model"),
        ("backbone", {"_target_": "touches.Model"}, "Unknown option"),
    ],
)
def test_a_saved_run_cannot_run_code(section, changes, message, result, monkeypatch, workspace):
    Path("touches.py").write_text("open('touched', 'w').close()")
    monkeypatch.syspath_prepend(workspace)
    saved = torch.load(only_run() / "checkpoint.pt")
    saved["config"][section] = {**(saved["config"][section] or {}), **changes}
    torch.save(saved, only_run() / "checkpoint.pt")
    with pytest.raises(UserError, match=message):
        load_model(only_run())
    assert not Path("touched").exists()


def test_a_bad_checkpoint_is_refused_by_name(result):
    path = only_run() / "checkpoint.pt"
    whole, saved = path.read_bytes(), torch.load(path)
    for size in (0, len(whole) // 2):
        path.write_bytes(whole[:size])
        with pytest.raises(UserError, match=r"checkpoint\.pt is damaged"):
            load_model(only_run())
    for stored, message in [
        ({**saved, "format_version": 3}, "format_version is 3"),
        ({**saved, "weights": None}, "weights should be"),
        (saved["weights"], "not a checkpoint"),
    ]:
        torch.save(stored, path)
        with pytest.raises(UserError, match=message):
            load_model(only_run())
    with pytest.raises(UserError, match="not a run folder"):
        load_model("results")


def test_no_changed_byte_gives_other_weights(result):
    path = only_run() / "checkpoint.pt"
    whole, weights, refused = path.read_bytes(), read_checkpoint(path).weights, 0
    for position in range(0, len(whole), len(whole) // 150):
        damaged = bytearray(whole)
        damaged[position] ^= 0x10
        path.write_bytes(damaged)
        try:
            torch.testing.assert_close(read_checkpoint(path).weights, weights, rtol=0, atol=0)
        except UserError:
            refused += 1
    assert refused > 75, "the rest is padding"
