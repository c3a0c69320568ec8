"""The normalisation of magnitudes: over the batch after a convolution, else over the features."""

import torch
from torch import Tensor, nn

from ocl_orthorf.distributed import mean_over_ranks, world_size
from ocl_orthorf.kernels.plain import EPSILON, MOMENTUM


class Normalisation(nn.Module):
    """PyTorch's BatchNorm, or LayerNorm if `per_row`, on [rows, features].

    It is written out so that statistics span the ranks of a run on a CPU too, and so that the
    compiler can fuse them with the arithmetic around them.
    """

    running: Tensor

    def __init__(self, features: int, per_row: bool) -> None:
        super().__init__()
        self.per_row = per_row
        self.gain = nn.Parameter(torch.ones(features))
        self.shift = nn.Parameter(torch.zeros(features))
        if not per_row:
            mean_and_variance = torch.stack([torch.zeros(features), torch.ones(features)])
            self.register_buffer("running", mean_and_variance)

    def forward(self, values: Tensor) -> Tensor:
        if self.per_row:
            return nn.functional.layer_norm(values, self.gain.shape, self.gain, self.shift, EPSILON)
        mean, variance = self._batch_statistics(values) if self.training else self.running
        return (values - mean) * (self.gain * (variance + EPSILON).rsqrt()) + self.shift

    def can_fuse(self) -> bool:
        """The kernels hold float32 weights, and have no gradient for frozen statistics."""
        return self.gain.dtype == torch.float32 and (self.training or not torch.is_grad_enabled())

    def _batch_statistics(self, values: Tensor) -> tuple[Tensor, Tensor]:
        mean = mean_over_ranks(values.mean(0))
        variance = mean_over_ranks((values - mean).square().mean(0))
        count = len(values) * world_size()
        unbiased = variance * (count / max(count - 1, 1))
        self.running.lerp_(torch.stack([mean, unbiased]).detach(), MOMENTUM)
        return mean, variance
