"""The Triton kernels against the plain layer in float64: on a GPU, or else interpreted."""

import copy
import os

import numpy as np
import pytest
import torch

from benchmark.configuration.settings import TrainSettings
from benchmark.training import optimiser
from ocl_orthorf import create_model
from ocl_orthorf.rotating.layer import RotatingLayer
from ocl_orthorf.rotating.skeleton import LayerPlan, LinearMap

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
if DEVICE == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"
pytest.importorskip("triton")

from ocl_orthorf.kernels import gate  # noqa: E402
from ocl_orthorf.kernels.maps import branched_map  # noqa: E402


def error(found, expected):
    return ((found.double() - expected).norm() / expected.norm()).item()


def layer_and_twin(kind, n, columns, slope):
    torch.manual_seed(0)
    layer = RotatingLayer(LayerPlan(kind, (1, 1, 4), (1, 1, columns)), n, slope).to(DEVICE)
    layer.norm.gain.data.uniform_(0.5, 1.5)
    layer.norm.shift.data.uniform_(-0.5, 0.5)
    return layer, copy.deepcopy(layer).double()


def fused(layer, rows, competition):
    return gate.fused_gate(rows, layer.bias, layer.norm, competition, layer.negative_slope)


def parameter_grads(layer):
    return torch.vstack([layer.bias.grad, layer.norm.gain.grad, layer.norm.shift.grad])


def compare(kind, n, rows, columns, slope, competition, dtype=torch.float32, tolerance=2e-5):
    layer, twin = layer_and_twin(kind, n, columns, slope)
    competition = torch.tensor(0.4, device=DEVICE) if competition == "blend" else competition
    mapped, weights = torch.randn(2, n + 1, rows, columns, device=DEVICE).to(dtype)
    mapped[:, 0] = 0
    exact = mapped.double().requires_grad_()
    mapped.requires_grad_()

    found, expected = fused(layer, mapped, competition), twin.plain_gate(exact, competition)
    found.backward(weights)
    expected.backward(weights.double())

    pairs = [(found, expected), (mapped.grad, exact.grad)]
    pairs += zip(layer.buffers(), twin.buffers(), strict=True)
    pairs.append((parameter_grads(layer), parameter_grads(twin)))
    with torch.no_grad():
        frozen = twin.eval().plain_gate(exact, competition)
        pairs.append((fused(layer.eval(), mapped, competition), frozen))
    assert all(error(*pair) < tolerance for pair in pairs), [error(*pair) for pair in pairs]


@pytest.mark.parametrize("competition", [0.0, 1.0, "blend"])
@pytest.mark.parametrize(
    ("kind", "n", "rows", "columns", "slope"),
    [("conv", 5, 70, 40, 0.0), ("conv", 2, 300, 1, 0.01), ("linear", 3, 19, 45, 0.01)],
)
def test_kernels_match_the_plain_layer(kind, n, rows, columns, slope, competition):
    compare(kind, n, rows, columns, slope, competition)


def test_kernels_take_many_components():
    compare("conv", 20, 33, 3, 0.0, 1.0)


@pytest.mark.parametrize("kind", ["conv", "linear"])
def test_partial_sums_are_added_up_first_when_there_are_many(kind, monkeypatch):
    monkeypatch.setattr(gate, "MAX_PARTS", 1)
    compare(kind, 2, 70, 40, 0.0, 1.0)


@pytest.mark.skipif(DEVICE == "cpu", reason="too large for the interpreter, which lacks bf16 too")
@pytest.mark.parametrize(
    ("kind", "n", "rows", "columns"),
    [("conv", 5, 6400, 64), ("conv", 8, 100_001, 37), ("linear", 5, 16, 20_000)],
)
def test_large_inputs_in_bf16(kind, n, rows, columns):
    compare(kind, n, rows, columns, 0.0, 1.0, torch.bfloat16, tolerance=5e-3)


@pytest.mark.parametrize("kind", ["conv", "linear"])
def test_the_custom_ops_declare_what_they_do(kind):
    layer, _ = layer_and_twin(kind, 2, 4, 0.0)
    mapped = torch.randn(3, 5, 4, device=DEVICE)
    tensors = [t.detach() for t in (mapped, layer.bias, layer.norm.gain, layer.norm.shift)]
    running = getattr(layer.norm, "running", None)
    forward = (*tensors, None, running, 1, 0.0, False)
    backward = (*tensors, None, gate.gate_op(*forward)[1], mapped, 1, 0.0, running is None)
    checks = ("test_schema", "test_faketensor")
    for op, arguments in (gate.gate_op, forward), (gate.gate_backward_op, backward):
        assert set(torch.library.opcheck(op, arguments, test_utils=checks).values()) == {"SUCCESS"}


@pytest.mark.parametrize("kind", ["conv", "transposed"])
@pytest.mark.parametrize(
    ("image", "channels", "kernel"),
    [((8, 8, 1), 32, 3), ((11, 14, 3), 20, 5), ((6, 5, 4), 7, 3), ((6, 5, 8), 8, 3)],
)
def test_convolutions_match_pytorchs(kind, image, channels, kernel):
    torch.manual_seed(0)
    features = (image[0] + 1) // 2, (image[1] + 1) // 2, channels
    shapes = (image, features) if kind == "conv" else (features, image)
    plan = LayerPlan(kind, *shapes, kernel, stride=2)
    weight = LinearMap(plan).to(DEVICE).weight
    stack = torch.randn(3, *plan.source, device=DEVICE).half().permute(0, 3, 1, 2)
    inputs = stack.requires_grad_(), weight
    exact = [each.detach().double().requires_grad_() for each in inputs]

    found = branched_map(*inputs, plan.geometry, plan.target[:2])
    expected = torch.convolution(*exact, None, *plan.geometry)
    grad = torch.randn_like(found)

    ours = found, *torch.autograd.grad(found, inputs, grad)
    theirs = expected, *torch.autograd.grad(expected, exact, grad.double())
    assert all(error(*pair) < 1e-3 for pair in zip(ours, theirs, strict=True))


@pytest.mark.parametrize("clip_norm", [None, 0.1])
def test_the_fused_optimiser_matches_the_plain_one(clip_norm, monkeypatch):
    settings = TrainSettings(
        steps=3,
        learning_rate=1e-2,
        warmup_steps=0,
        schedule="constant",
        weight_decay=0.1,
        clip_norm=clip_norm,
        precision="float32",
    )
    weights = []
    for fuse in (True, False):
        monkeypatch.setattr(optimiser, "kernels_run_on", lambda _, fuse=fuse: fuse)
        torch.manual_seed(0)
        adamw = optimiser.FlatOptimiser(create_model("rf", (1, 8, 8), width=3).to(DEVICE), settings)
        for row in optimiser.step_coefficients(settings, np.arange(3)):
            gradients = [torch.randn_like(each) for each in adamw.parameters]
            adamw.update(gradients, torch.tensor(row, device=DEVICE))
        weights.append([adamw.weights, *adamw.moments])
    assert all(error(*pair) < 1e-5 for pair in zip(*weights, strict=True))
