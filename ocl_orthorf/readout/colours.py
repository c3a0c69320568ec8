"""Settles doubtful pixels by their colour. A bottleneck keeps where objects are, not each edge."""

from torch import Tensor

_ROUNDS = 3


def by_colour(
    logits: Tensor, images: Tensor, foreground: Tensor, least_spread: float = 0.03
) -> Tensor:
    """The likeliest class [B, H, W], from a prior [M, B, H, W] and images [B, C, H, W].

    Each class is a Gaussian of colours, fitted to the `foreground` [B, H, W] of each image by EM.
    Where all are of one colour, the prior decides.
    """
    posterior = logits
    for _ in range(_ROUNDS):
        weights = (posterior.softmax(0) * foreground)[:, :, None]
        weights = weights / (weights.sum((3, 4), keepdim=True) + 1e-6)
        errors = (images - (weights * images).sum((3, 4), keepdim=True)).square().sum(2, True)
        variance = (weights * errors).sum((3, 4), keepdim=True) + least_spread**2
        posterior = logits - 0.5 * (errors / variance + variance.log())[:, :, 0]
    return posterior.max(0).indices
