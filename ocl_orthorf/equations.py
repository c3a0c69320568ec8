"""The equations of OrthoRF (Touska et al., ICLR 2026), and of RF, on which it builds.

A feature z is a vector of n components, along the first axis here. Its length says that it is
present, and its direction which object it belongs to. With a linear map f and a bias b, a layer is

    raw   = f(z_in)
    m     = ReLU(Norm(½‖raw‖ + ½ f(‖z_in‖)))      `magnitude`
    z_out = m · direction(raw + b)                 `direction`

and the loss is MSE(x, sigmoid(scale · ‖z_final‖ + shift)) + λ · `gram_loss`.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

# Keeps the root's gradient finite at zero, and is too small to move any other result.
TINY = 1e-30


def length(vectors: Tensor) -> Tensor:
    """[n, ...] to [...]. `vector_norm` over an outer axis is many times slower on a CPU."""
    return (vectors.square().sum(0) + TINY).sqrt()


def unit(vectors: Tensor) -> Tensor:
    return vectors * length(vectors).reciprocal()


def magnitude(
    raw: Tensor, mapped_length: Tensor, norm: Callable[[Tensor], Tensor], negative_slope: float
) -> Tensor:
    """RF's binding: inputs that agree in direction count for more. [n, ...] and [...] to [...]."""
    return F.leaky_relu(norm(0.5 * (length(raw) + mapped_length)), negative_slope)


def direction(psi: Tensor, competition: Tensor | float) -> Tensor:
    """Unit vectors [n, ...]: RF's ψ at `competition` 0, and OrthoRF's softmax of ψ at 1.

    A scalar tensor blends the two, for a warm-up.
    """
    if not isinstance(competition, Tensor) and competition == 0:
        return unit(psi)
    # The softmax's denominator cancels when the result is normalised.
    winners = unit((psi - psi.detach().amax(0)).exp())
    if not isinstance(competition, Tensor):
        return winners
    return unit((1 - competition) * unit(psi) + competition * winners)


def gram_loss(latent: Tensor) -> Tensor:
    """The mean squared inner product between different centred components of [B, n, D]."""
    batch, n, _ = latent.shape
    centred = latent - latent.mean(1, keepdim=True)
    with torch.autocast(latent.device.type, enabled=False):
        gram = centred @ centred.mT
    # The matrix is symmetric, so one triangle holds half of the sum.
    return gram.triu(1).square().sum() * (2 / (batch * n * (n - 1)))
