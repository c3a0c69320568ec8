"""The library without the benchmark: arrays, saving, and people's own loops and networks."""

import numpy as np
import pytest
import torch
from torch import nn

from ocl_orthorf import Rotating, UserError, create_model, devices, lift, load_model
from ocl_orthorf.checkpoint import read_checkpoint
from ocl_orthorf.orthorf import OrthoRF
from ocl_orthorf.rotating.layer import RotatingLayer, pack
from ocl_orthorf.rotating.skeleton import plan_layers
from ocl_orthorf.versions import model_version

PICTURES = np.random.default_rng(0).integers(0, 256, (7, 9, 8, 3), np.uint8)
WARM = {"width": 2, "competition_warmup": [2, 6], "gram_warmup": [6, 8]}


def test_segment_takes_any_layout_and_any_number_of_images(monkeypatch):
    model = create_model("orthorf", (3, 9, 8), width=2).double()
    expected = model.segment(torch.from_numpy(PICTURES).permute(0, 3, 1, 2).double() / 255)
    monkeypatch.setattr(devices, "_CPU_BATCH_PIXELS", 3 * 72)
    first = PICTURES.transpose(0, 3, 1, 2)
    for form in (PICTURES, first, PICTURES / 255, list(PICTURES), PICTURES[::-1].copy()[::-1]):
        torch.testing.assert_close(vars(model.segment(form)), vars(expected))
    for one in (PICTURES[0], first[0]):
        torch.testing.assert_close(model.segment(one).reconstruction, expected.reconstruction[:1])
    grey = create_model("kmeans", (1, 9, 8))
    assert grey.segment(PICTURES[..., 0]).labels.shape == (7, 9, 8)
    assert grey.segment(PICTURES[0, ..., 0]).labels.shape == (1, 9, 8)


def test_a_saved_model_keeps_its_options_and_read_out(tmp_path):
    model = create_model("rf", (3, 9, 8), 3, width=np.int64(2), components=3)
    pieces = model.with_readout("layers", split_pieces=True)
    assert (model.readout, pieces.readout) == ("kmeans", "layers")
    pieces.save(tmp_path / "new/mine.pt")
    loaded = load_model(tmp_path / "new/mine.pt")
    torch.testing.assert_close(vars(loaded.segment(PICTURES)), vars(pieces.segment(PICTURES)))
    with pytest.raises(UserError, match="create_model"):
        OrthoRF((1, 8, 8), 2).save(tmp_path / "unknown.pt")


def test_weights_that_were_trained_further_do_not_pass_for_the_runs(tmp_path):
    model, path = load_model("orthorf-mnist_shape"), tmp_path / "mine.pt"
    model.save(path)
    assert read_checkpoint(path).model_version == "1"
    model.autoencoder.output_shift.data += 1
    model.save(path)
    assert read_checkpoint(path).model_version.startswith("1, weights ")


def test_a_loop_that_never_sets_the_progress_still_warms_up():
    own, told = (create_model("orthorf", (1, 8, 8), **WARM) for _ in range(2))
    told.load_state_dict(own.state_dict())
    images, waiting = torch.rand(2, 1, 8, 8), []
    for step in range(10):
        if step == 4:  # A new process, which has only the weights.
            weights, own = own.state_dict(), create_model("orthorf", (1, 8, 8), **WARM)
            own.load_state_dict(weights)
            own(images)
        own.segment(images)
        told.set_progress(torch.tensor(step))
        waiting.append(own(images).losses)
        torch.testing.assert_close(waiting[-1], told(images).losses)
    assert waiting[0]["gram"] == 0 < waiting[-1]["gram"]
    sum(losses["reconstruction"] for losses in waiting).backward()


def test_the_dbms_layers_take_turns_in_such_a_loop_too():
    model = create_model("dbm", (1, 8, 8), top_units=2, steps_per_layer=2)
    passes = [model(torch.rand(2, 1, 8, 8)).losses for _ in range(7)]
    assert [[name[-1] for name in each if each[name]] for each in passes] == [*map(list, "1122333")]


@pytest.mark.parametrize("competition", [False, True])
@pytest.mark.parametrize("index", [2, 5, 7])
def test_the_public_layer_is_the_autoencoders(index, competition):
    plan = plan_layers((1, 8, 8), 3)[index]
    inner = RotatingLayer(plan, 4).double()
    maps = {
        2: nn.Conv2d(3, 6, 3, 2, 1, bias=False),
        5: nn.Linear(6, 6, bias=False),
        7: nn.ConvTranspose2d(6, 6, 3, 2, 1, 1, bias=False),
    }
    layer = Rotating(maps[index], 4, competition).double()
    assert layer.load_state_dict(inner.state_dict(), strict=False).missing_keys == ["ramps"]
    vectors = torch.randn(4, 5, *plan.source, dtype=torch.float64)

    def usual(values):
        values = values.permute(1, 0, 4, 2, 3)
        return values.flatten(2) if index == 5 else values

    expected = inner(pack(vectors), float(competition))[:-1]
    torch.testing.assert_close(layer(usual(vectors)), usual(expected))
    torch.testing.assert_close(layer.raw(usual(vectors)), usual(inner.map(vectors)))


def test_a_network_of_public_layers_takes_any_size_and_warms_up():
    convolutions = nn.Conv2d(3, 8, 3, padding=1, bias=False), nn.Conv2d(8, 2, 1, bias=False)
    network = nn.Sequential(*(Rotating(each, 3, warmup=(0, 2)) for each in convolutions))
    outputs = [network(lift(torch.rand(2, 3, *size), 3)) for size in [(5, 9), (32, 17), (1, 4)]]
    assert outputs[1].shape == (2, 3, 2, 32, 17)
    assert outputs[0].min() < 0 <= outputs[2].min(), "only the softmax keeps components positive"
    sum(each.sum() for each in outputs).backward()
    assert all(each.grad.isfinite().all() for each in network.parameters())
    with pytest.raises(UserError, match=r"lift\(images, 3\)"):
        network(torch.rand(2, 3, 8, 8))
    with pytest.raises(UserError, match="bias=False"):
        Rotating(nn.Conv2d(1, 1, 1), 3)


def test_a_notebooks_model_has_the_version_of_its_own_code():
    cell = "def helper(x): return x + {}\nclass Mine:\n def forward(self, x): return helper(x)\n{}"

    def version(*edits):
        exec(cell.format(*edits), names := vars(__import__("__main__")))
        found = model_version(names.pop("Mine"))
        del names["helper"]
        return found

    assert version(1, "") == version(1, "# another cell") != version(2, "")
