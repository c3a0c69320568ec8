"""Linear maps arranged for a CUDA graph, with the weights' work on a side branch.

Nothing in the backward pass waits for a weight's gradient, so it runs beside the chain of input
gradients. Going forward, each weight is rounded long before its layer needs it.
"""

from typing import Any

import torch
from torch import Tensor

from ocl_orthorf.kernels import thin
from ocl_orthorf.kernels.branches import branch_stream, rejoin
from ocl_orthorf.kernels.plain import Geometry, plain_map


def _is_thin(stack: Tensor, weight: Tensor, geometry: Geometry) -> bool:
    wide_channels, thin_channels = weight.shape[:2]
    fits = thin_channels <= 4 and wide_channels <= 128
    return fits and geometry[0] == [2, 2] and stack.dtype.itemsize == 2


class _ThinConvolution(torch.autograd.Function):
    """Differentiable in `stack` alone. With a `size` to restore, it is the transposed one."""

    @staticmethod
    def forward(ctx: Any, stack: Tensor, weight: Tensor, size: tuple[int, ...] | None) -> Tensor:
        ctx.save_for_backward(weight)
        ctx.size = None if size else stack.shape[2:]
        return thin.narrow(stack, weight, size) if size else thin.widen(stack, weight)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None, None]:
        return _ThinConvolution.apply(grads[0], *ctx.saved_tensors, ctx.size), None, None


class _WeightGradient(torch.autograd.Function):
    """Computes nothing going forward. Its output only receives the convolution's gradient."""

    @staticmethod
    def forward(
        ctx: Any, weight: Tensor, used: Tensor, stack: Tensor, mapped: Tensor, geometry: Geometry
    ) -> Tensor:
        ctx.save_for_backward(stack, used)
        ctx.geometry = geometry
        return mapped.view_as(mapped)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (grad,), (stack, weight), geometry = grads, ctx.saved_tensors, ctx.geometry
        if grad.is_cuda:
            for tensor in (grad, stack):
                tensor.record_stream(torch.cuda.current_stream())
        if weight.ndim == 2:
            weight_grad = grad.T @ stack
        elif _is_thin(stack, weight, geometry):
            image, features = (grad, stack) if geometry[3] else (stack, grad)
            weight_grad = thin.weight_gradient(image, features, weight)
        else:
            weight_grad = torch.ops.aten.convolution_backward(
                grad, stack, weight, None, *geometry, [False, True, False]
            )[1]
        return weight_grad, None, None, None, None


class _Fork(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, mapped: Tensor, branch: Tensor) -> Tensor:
        return mapped.view_as(mapped)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor]:
        return grads[0], grads[0]


def branched_map(
    stack: Tensor, weight: Tensor, geometry: Geometry, size: tuple[int, ...]
) -> Tensor:
    """`plain_map` in the type of `stack`. A convolution's output has `size`."""
    side = branch_stream(stack, "weights")
    used = weight.detach()
    if _is_thin(stack, weight, geometry):
        mapped = _ThinConvolution.apply(stack, used, size if geometry[3] else None)
    else:
        with torch.cuda.stream(side):
            used = used.to(stack.dtype)
        mapped = plain_map(stack, rejoin(side, used), geometry)
    with torch.cuda.stream(side):
        branch = _WeightGradient.apply(weight, used, stack.detach(), mapped.detach(), geometry)
    return _Fork.apply(mapped, branch)
