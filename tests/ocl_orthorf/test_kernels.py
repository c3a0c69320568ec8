"""The Triton kernels against the plain layer in float64: on a GPU, or else interpreted."""

import os

import numpy as np
import pytest
import torch

from baselines.cae import complex_gate
from benchmark.configuration.settings import TrainSettings
from benchmark.speed.timing import without_kernels
from benchmark.training import optimiser
from ocl_orthorf import create_model, kernels
from ocl_orthorf.devices import true_float32
from ocl_orthorf.kernels.proof import gate_pairs, prove
from ocl_orthorf.kernels.proof import relative_error as error
from ocl_orthorf.rotating.layer import RotatingLayer, rotating_gate
from ocl_orthorf.rotating.skeleton import LayerPlan, map_pairs, thin_convolutions

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
if DEVICE == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"
pytest.importorskip("triton")

from ocl_orthorf.kernels import gate  # noqa: E402

PROOFS = [rotating_gate, complex_gate, thin_convolutions, optimiser.adamw_step]


def rotating_layer(kind, n, columns, slope):
    torch.manual_seed(0)
    return RotatingLayer(LayerPlan(kind, (1, 1, 4), (1, 1, columns)), n, slope)


def compare(kind, n, rows, columns, slope, competition, dtype=torch.float32, tolerance=2e-5):
    layer = rotating_layer(kind, n, columns, slope)
    competition = torch.tensor(0.4, device=DEVICE) if competition == "blend" else competition
    mapped = torch.randn(n + 1, rows, columns).to(DEVICE, dtype)
    mapped[:, 0] = 0
    errors = [error(*pair) for pair in gate_pairs(layer, mapped, competition)]
    assert all(each < tolerance for each in errors), errors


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
    layer = rotating_layer(kind, 2, 4, 0.0).to(DEVICE)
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
    assert prove(lambda device: map_pairs(plan, device), torch.device(DEVICE)) > 0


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
        monkeypatch.setattr(optimiser, "kernels_run_on", lambda *_, fuse=fuse: fuse)
        torch.manual_seed(0)
        adamw = optimiser.FlatOptimiser(create_model("rf", (1, 8, 8), width=3).to(DEVICE), settings)
        for row in optimiser.step_coefficients(settings, np.arange(3)):
            gradients = [torch.randn_like(each) for each in adamw.parameters]
            adamw.update(gradients, torch.tensor(row, device=DEVICE))
        weights.append([adamw.weights, *adamw.moments])
    assert all(error(*pair) < 1e-5 for pair in zip(*weights, strict=True))


@pytest.mark.parametrize("proof", PROOFS)
def test_each_proof_passes_and_leaves_no_trace(proof):
    before = torch.get_rng_state()
    with torch.inference_mode(), torch.autocast(DEVICE):
        assert 0 < prove(proof, torch.device(DEVICE)) < 1.5e-2
    assert torch.equal(torch.get_rng_state(), before)


@pytest.fixture
def first_use(monkeypatch):
    for name, value in [("_DEVICE_TYPE", DEVICE), ("_proven", set()), ("_failed", set())]:
        monkeypatch.setattr(kernels, name, value)


def gradient_of(name):
    torch.manual_seed(2)  # At 0, a phase lies so near the origin that float32 itself is 1% off.
    model = create_model(name, (1, 8, 8), width=4).to(DEVICE)
    with true_float32():
        sum(model(torch.rand(4, 1, 8, 8).to(DEVICE)).losses.values()).backward()
    return torch.cat([each.grad.flatten() for each in model.parameters()])


def plain_gradient_of(name):
    with without_kernels():
        return gradient_of(name)


@pytest.mark.parametrize("name", ["orthorf", "cae"])
def test_a_whole_model_takes_the_proven_kernels_and_agrees(name, first_use, capsys):
    assert 0 < error(gradient_of(name), plain_gradient_of(name)) < 1e-3
    assert len(kernels._proven) == 2
    assert not capsys.readouterr().err


def no_compiler(*arguments):
    raise RuntimeError("Failed to find C compiler.\nA long report")


def wrong_gradient(*arguments, op=gate.gate_backward_op):
    mapped_grad, parameter_grad = op(*arguments)
    return mapped_grad, 1.05 * parameter_grad


@pytest.mark.parametrize(
    ("broken", "cause"), [(no_compiler, "C compiler."), (wrong_gradient, "differs from the plain")]
)
def test_kernels_that_fail_give_way_to_the_plain_layer_in_one_line(
    broken, cause, first_use, monkeypatch, capsys
):
    monkeypatch.setattr(gate, "gate_backward_op", broken)
    torch.testing.assert_close(gradient_of("orthorf"), plain_gradient_of("orthorf"))
    (line,) = capsys.readouterr().err.splitlines()
    assert "kernels are off" in line and cause in line


def test_a_compiled_step_traces_through_the_choice_of_kernels(first_use):
    layer = rotating_layer("conv", 2, 4, 0.0).to(DEVICE)
    mapped = torch.randn(3, 5, 4, device=DEVICE)
    expected = layer.gate(mapped, 1.0)
    found = torch.compile(layer.gate, backend="eager", fullgraph=True)(mapped, 1.0)
    assert torch.equal(found, expected)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
@pytest.mark.parametrize("proof", PROOFS)
def test_kernels_run_on_a_gpu_that_is_not_the_current_one(proof):
    assert prove(proof, torch.device("cuda:1")) < 1.5e-2
