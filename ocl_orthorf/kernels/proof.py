"""Holds a kernel to its plain form in float64, forward and backward, on a small input."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

Pairs = Iterable[tuple[Tensor, Tensor]]
Proof = Callable[[torch.device], Pairs]
"""Gives what a kernel found, and what it should have."""

_TOLERANCE = {torch.float32: 1e-4, torch.float16: 2e-3, torch.bfloat16: 1.5e-2}


def prove(proof: Proof, device: torch.device) -> float:
    """The worst relative error. It raises beyond rounding, and leaves no trace on the caller."""
    with (
        torch.random.fork_rng([]),
        torch.device("cpu"),
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(device.type, enabled=False),
    ):
        torch.default_generator.manual_seed(0)
        errors = [(relative_error(*pair), _TOLERANCE[pair[0].dtype]) for pair in proof(device)]
    for error, tolerance in errors:
        if not error < tolerance:
            raise ArithmeticError(f"{proof.__name__} differs from the plain form by {error:.1e}")
    return max(error for error, _ in errors)


def relative_error(found: Tensor, expected: Tensor) -> float:
    return ((found.double() - expected).norm() / expected.norm()).item()


def half_type(device: torch.device) -> torch.dtype:
    """Triton's interpreter, which stands in for a GPU, has no bf16."""
    return torch.bfloat16 if device.type == "cuda" else torch.float16


def with_gradients(output: Tensor, inputs: Sequence[Tensor], weights: Tensor) -> list[Tensor]:
    return [output, *torch.autograd.grad(output, inputs, weights.to(output))]


def gate_pairs(layer: Any, rows: Tensor, *options: Any) -> Iterator[tuple[Tensor, Tensor]]:
    """A layer's `fused_gate` against its `plain_gate`, on packed rows [n + 1, rows, features]."""
    for parameter in layer.norm.parameters():
        parameter.detach().add_(torch.rand(parameter.shape) - 0.5)
    weights = torch.randn(rows.shape).to(rows)
    layer = layer.to(rows.device)
    twin = copy.deepcopy(layer).double()

    def trained(module: Any, gate: Callable[..., Tensor], inputs: Tensor) -> list[Tensor]:
        own = [each for name, each in module.named_parameters() if not name.startswith("map.")]
        inputs = inputs.detach().requires_grad_()
        output, rows_grad, *grads = with_gradients(gate(inputs, *options), [inputs, *own], weights)
        # One of them may rightly be zero, so they are measured together.
        return [output, rows_grad, torch.vstack(grads).to(inputs.dtype), *module.buffers()]

    found = trained(layer, layer.fused_gate, rows)
    yield from zip(found, trained(twin, twin.plain_gate, rows.double()), strict=True)
    if not layer.norm.per_row:
        with torch.no_grad():
            frozen = layer.eval().fused_gate(rows, *options)
            expected = twin.eval().plain_gate(rows.double(), *options)
        yield frozen, expected
