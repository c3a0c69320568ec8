import copy

import numpy as np
import pytest
import torch

from benchmark.configuration.settings import TrainSettings
from benchmark.datasets import Split
from benchmark.training import feed
from benchmark.training.optimiser import learning_rates
from benchmark.training.step import TrainStep
from ocl_orthorf import TrainingOutput, create_model
from ocl_orthorf.aids import Warmups
from ocl_orthorf.orthorf import OrthoRF
from ocl_orthorf.rotating.autoencoder import Network

SETTINGS = TrainSettings(
    steps=50,
    batch_size=4,
    warmup_steps=50,
    weight_decay=0.1,
    clip_norm=0.01,
    precision="float32",
    compile=False,
)
SPLIT = Split(np.random.default_rng(0).integers(0, 256, (22, 1, 8, 8), dtype=np.uint8))
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]


class Noisy(OrthoRF):
    def forward(self, images):
        return super().forward(images * torch.rand_like(images))


class Synchronising(OrthoRF):
    def forward(self, images):
        return super().forward(images / images.max().item())


def trainer(device="cpu", seed=0, kind=Noisy, width=4, **changes):
    torch.manual_seed(seed)
    model = kind((1, 8, 8), 2, Network(width=width), warmups=Warmups(competition_warmup=(5, 30)))
    return TrainStep(model, SPLIT, SETTINGS.updated(**changes), seed, device)


def weights_after(step, count):
    for _ in range(count):
        step.advance()
    step.wait()
    return step.model.state_dict()


@pytest.fixture(autouse=True)
def short_plans_and_repeatable_convolutions(monkeypatch):
    monkeypatch.setattr(feed, "PLANNED_STEPS", 7)
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        yield


def test_steps_equal_those_of_pytorchs_adamw():
    settings = SETTINGS.updated(steps=12, warmup_steps=3)
    torch.manual_seed(0)
    model = create_model("orthorf", (1, 8, 8), width=4).double()
    model.register_forward_pre_hook(lambda _, inputs: inputs[0].double())
    twin = copy.deepcopy(model)
    groups = [
        {"params": [p], "weight_decay": 0 if name in twin.no_weight_decay() else 0.1}
        for name, p in twin.named_parameters()
    ]
    optimiser = torch.optim.AdamW(groups)
    batches = feed.sample_order(0, len(SPLIT), 0, 48).reshape(12, 4)
    for rate, rows in zip(learning_rates(settings, np.arange(12)), batches, strict=True):
        for group in optimiser.param_groups:
            group["lr"] = rate
        optimiser.zero_grad()
        sum(twin(SPLIT.batch(rows).images).losses.values()).backward()
        torch.nn.utils.clip_grad_norm_(twin.parameters(), 0.01)
        optimiser.step()

    found = weights_after(TrainStep(model, SPLIT, settings, 0, "cpu"), 12)

    torch.testing.assert_close(found, twin.state_dict(), atol=1e-5, rtol=0)


class Wide(OrthoRF):
    """A loss whose gradient is given: one tall and one flat matrix, a convolution and a bias."""

    def __init__(self):
        super().__init__((1, 8, 8), 2, Network(width=1))
        del self.autoencoder
        shapes = [(40, 16), (16, 24), (16, 2, 3, 3), (2, 32)]
        self.weights = torch.nn.ParameterList(torch.randn(shape) for shape in shapes)

    def forward(self, images):
        return TrainingOutput({"loss": sum(weight.sin().sum() for weight in self.weights)})


def test_muon_steps_equal_pytorchs_and_thin_weights_keep_adamw():
    settings = SETTINGS.updated(
        optimiser="muon", warmup_steps=0, schedule="constant", precision="bf16"
    )
    torch.manual_seed(0)
    model = Wide()
    start = [weight.detach().flatten(1).clone() for weight in model.weights]
    twins = [weight.clone().requires_grad_() for weight in start]
    optimisers = [
        torch.optim.Muon(twins[:3], 1e-3, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(twins[3:], 1e-3, weight_decay=0.1),
    ]
    for _ in range(5):
        for twin in twins:
            twin.grad = twin.detach().cos()
        torch.nn.utils.clip_grad_norm_(twins, 0.01)
        for optimiser in optimisers:
            optimiser.step()

    weights_after(TrainStep(model, SPLIT, settings, 0, "cpu"), 5)

    for weight, twin, first in zip(model.weights, twins, start, strict=True):
        assert (weight.flatten(1) - twin).norm() < 0.03 * (twin - first).norm()


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("constant", [0.1, 1, 1, 1]),
        ("cosine", [0.1, 1, 0.5, 0]),
        ("exponential", [0.1, 0.5**0.2, 0.5**1.2, 0.5**2.2]),
    ],
)
def test_schedules(schedule, expected):
    settings = SETTINGS.updated(steps=110, warmup_steps=10, halving_steps=50, schedule=schedule)
    rates = learning_rates(settings, np.array([0, 10, 60, 110]))
    assert rates / settings.learning_rate == pytest.approx(expected)


def test_each_epoch_shows_each_image_once():
    order = feed.sample_order(3, 10, 0, 30)
    assert (np.sort(order.reshape(3, 10)) == np.arange(10)).all()
    assert (order[:10] != order[10:20]).any()
    assert (feed.sample_order(3, 10, 7, 16) == order[7:23]).all()


@pytest.mark.parametrize("device", DEVICES)
def test_runs_advanced_in_turn_train_as_they_would_alone(device):
    together = [trainer(device, seed) for seed in range(3)]
    for _ in range(10):
        for step in together:
            step.advance()
    alone = weights_after(trainer(device, 1), 10)
    torch.testing.assert_close(weights_after(together[1], 0), alone, atol=0, rtol=0)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("optimiser", ["adamw", "muon"])
def test_a_step_resumes_exactly(device, optimiser):
    first, second = (trainer(device, width=8, optimiser=optimiser) for _ in range(2))
    second.model.load_state_dict(weights_after(first, 9))
    second.load_state_dict(first.state_dict())
    torch.testing.assert_close(weights_after(second, 8), weights_after(first, 8), atol=0, rtol=0)


@needs_gpu
@pytest.mark.parametrize("resident_bytes", [0, 2**20])
@pytest.mark.parametrize("optimiser", ["adamw", "muon"])
def test_a_captured_step_follows_the_schedules(resident_bytes, optimiser, monkeypatch):
    eager = weights_after(trainer("cuda", width=8, optimiser=optimiser, cuda_graph=False), 50)
    monkeypatch.setattr(feed, "MAX_RESIDENT_BYTES", resident_bytes)
    captured = trainer("cuda", width=8, optimiser=optimiser)
    torch.testing.assert_close(weights_after(captured, 50), eager)
    assert captured.description == "float32, fused kernels, CUDA graph"


@needs_gpu
def test_a_model_that_cannot_be_captured_still_trains():
    step = trainer("cuda", kind=Synchronising)
    weights_after(step, 3)
    assert "no CUDA graph" in step.description
    assert np.isfinite(step.losses()["reconstruction"])


def test_without_a_compiler_the_run_is_the_eager_one_and_says_why(monkeypatch):
    def failing(function, **options):
        def run(images):
            function(images)
            raise RuntimeError("No working C++ compiler\nand a long report")

        return run

    monkeypatch.setattr(torch, "compile", failing)
    step = trainer(compile=True)
    torch.testing.assert_close(weights_after(step, 3), weights_after(trainer(), 3), atol=0, rtol=0)
    assert step.description == "float32, eager (compiling failed: No working C++ compiler)"


def test_a_short_run_is_not_compiled():
    assert "too short" in trainer(compile="auto").description
    assert trainer(compile="auto", steps=10**6).description == "float32, compiled"


def test_a_non_finite_gradient_shows_in_the_losses():
    step = trainer()
    step.advance()
    assert np.isfinite(list(step.losses().values())).all()
    step.model.autoencoder.output_shift.register_hook(lambda grad: grad * np.inf)
    step.advance()
    assert np.isnan(list(step.losses().values())).all()
