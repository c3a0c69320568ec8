"""What the `fast` recipes add to the paper's training. None of it sees a label."""

import torch
from pydantic import FiniteFloat, NonNegativeFloat
from torch import Tensor

from ocl_orthorf.distributed import mean_over_ranks
from ocl_orthorf.options import Options
from ocl_orthorf.warmups import Span

_SHARPNESS = 6.0


class Warmups(Options):
    """The steps over which RF's direction turns into OrthoRF's, and λ fades in as a cube."""

    competition_warmup: Span | None = None
    gram_warmup: Span | None = None


class Aids(Options):
    """positive_output: the last layer's weights start positive.

    balance_weight, balance_slack: of the penalty on `imbalance`, and how much goes unpunished.
    purity_weight: of the penalty on `impurity`.
    """

    positive_output: bool = False
    balance_weight: NonNegativeFloat = 0.0
    balance_slack: FiniteFloat = 0.15
    purity_weight: NonNegativeFloat = 0.0

    def penalties(self, raw: Tensor, images: Tensor) -> dict[str, Tensor]:
        """Weighted losses, from the last layer's map [n, B, H, W, C] and images [B, C, H, W]."""
        pixels, losses = images.permute(0, 2, 3, 1), {}
        if self.purity_weight:
            losses["purity"] = self.purity_weight * impurity(raw, pixels)
        if self.balance_weight:
            excess = imbalance(raw, pixels.abs()) - self.balance_slack
            losses["balance"] = self.balance_weight * excess.relu()
        return losses


def imbalance(raw: Tensor, intensity: Tensor) -> Tensor:
    """0 when the n components explain equal shares of the batch, n − 1 when one explains it all.

    raw: the last layer's map, [n, B, H, W, C]. intensity: each pixel's weight, [B, H, W, C].
    """
    explained = mean_over_ranks((raw.softmax(0) * intensity).flatten(1).sum(1))
    share = explained / (explained.sum() + 1e-6)
    return len(raw) * share.square().sum() - 1


def impurity(raw: Tensor, pixels: Tensor) -> Tensor:
    """The variance of the batch's pixel values within the components that they point to.

    raw: the last layer's map, [n, B, H, W, C]. pixels: [B, H, W, C].
    """
    # Directions alone count, so that faint pixels are assigned as firmly as bright ones.
    assigned = (_SHARPNESS * raw * (raw.square().sum(0) + 1e-4).rsqrt()).softmax(0)
    totals = torch.stack([assigned * pixels, assigned]).detach().sum((2, 3, 4), keepdim=True)
    summed, counted = mean_over_ranks(totals)
    return (assigned * (pixels - summed / (counted + 1e-6)).square()).sum(0).mean()
