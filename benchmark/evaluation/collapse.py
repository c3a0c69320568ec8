"""Whether a model puts all the objects of an image into too few masks."""

import math

import torch
from torch import Tensor

from benchmark.metrics.scores import renumbered
from ocl_orthorf.interface import Segmentation

# Of the longest centre: 6° between unit vectors.
_SAME_CLUSTER = 0.1
# Well below what true masks give: 1.3 for two objects, 1.7 for four, 2.5 for ten.
_EXPONENT = 0.4


class Census:
    """The objects that a model finds in each image, beside those that the image holds."""

    def __init__(self, most_objects: float = math.inf) -> None:
        self._most = most_objects
        self._found: list[Tensor] = []
        self._held: list[Tensor] = []

    def add(self, found: Segmentation, images: Tensor | None, truth: Tensor | None) -> None:
        """images [B, C, H, W] and true labels [B, H, W]. One of the two is enough."""
        if images is not None:
            # A pixel counts by its distance from the median, so a plain ground counts for nothing.
            pixels = images.flatten(2)
            weights = (pixels - pixels.median(2, keepdim=True).values).abs_().sum(1)
        else:
            assert truth is not None
            weights = truth.flatten(1) != 0
        self._found.append(effective_segments(found, weights.double()))
        if truth is not None:
            ids, count = renumbered(truth.flatten(1).long().clamp(min=0), reserved=1)
            self._held.append(ids.new_zeros(len(ids), count).scatter_(1, ids, 1)[:, 1:].sum(1))

    def verdict(self) -> tuple[float, bool]:
        """The mean number of objects found, NaN if there is none; and whether it is too few."""
        found = torch.cat(self._found) if self._found else torch.tensor([math.nan])
        mean = found.nanmean().item()
        if self._held:
            held = torch.cat(self._held)[~found.isnan()].double().clamp(1, self._most)
            least = (held**_EXPONENT).mean().item()
            return mean, least > 1 and mean < least
        # Only the fullest image need hold as many objects as the run looks for.
        fullest = found.nan_to_num(0).max().item() < self._most**_EXPONENT
        return mean, self._most > 1 and mean >= 0 and (mean < 2**_EXPONENT or fullest)


def effective_segments(found: Segmentation, weights: Tensor) -> Tensor:
    """1 / Σ share² of each image's segments [B], by its pixels' weights [B, P]. NaN if blank."""
    segments, count = renumbered(found.labels.flatten(1).long())
    mass = weights.new_zeros(len(weights), count).scatter_add_(1, segments, weights)
    together = mass
    if found.clusters is not None and found.features is not None:
        # k-means always gives k segments, of mere noise if need be. Near ones count as one.
        members = segments[:, None] == torch.arange(count, device=segments.device)[:, None]
        members = members.to(found.features.dtype)
        centres = members @ found.features.flatten(2).mT / members.sum(2, keepdim=True).clamp(min=1)
        reach = _SAME_CLUSTER * centres.norm(dim=2).amax(1)[:, None, None]
        near = (centres[:, :, None] - centres[:, None]).norm(dim=3) <= reach
        together = (near * mass[:, None]).sum(2)
    return mass.sum(1).square() / (mass * together).sum(1)
