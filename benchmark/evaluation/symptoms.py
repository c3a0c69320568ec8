"""What is wrong with masks, as sums over a batch that need no labels. Each is (count, total)."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ocl_orthorf.tones import flat_windows

Sums = tuple[float, float]

_WITHIN_AN_IMAGE = np.pad(np.ones((1, 3, 3), bool), ((1, 1), (0, 0), (0, 0)))
# Of an average object. Smaller islands are noise, or a broken stroke.
_LEAST_ISLAND = 0.25
_BRIDGED_SHARE = 1 / 8  # Of the image's longer side.
_MOST_SEGMENTS = 32
_CELLS = 4
_OVERSIZE = 1.2


def islands(foreground: Tensor, most: int) -> Tensor:
    """Ids [B, H, W] from 1 of a foreground's connected parts. 0 if an image has over `most`."""
    from scipy import ndimage

    found = torch.from_numpy(ndimage.label(foreground.numpy(), _WITHIN_AN_IMAGE)[0]).long()
    area = foreground.sum((1, 2), keepdim=True)
    found *= found.flatten().bincount()[found] >= _LEAST_ISLAND * area / most
    ids = torch.stack([each.unique(return_inverse=True)[1] for each in F.pad(found, (0, 1))])
    return ids[..., :-1] * (ids.amax((1, 2), keepdim=True) <= most)


def pairs_by_island(segments: Tensor, parts: Tensor, most: int) -> dict[str, Sums]:
    """joined: pixels of different islands that share a segment, in images with several.

    cut: pixels of one island that do not, in images where each object must be an island.
    """
    count = int(segments.max()) + 1
    cells = (parts * count + segments).flatten(1)
    table = torch.zeros(len(cells), (int(parts.max()) + 1) * count, dtype=torch.float64)
    table = table.scatter_add_(1, cells, table.new_ones(cells.shape)).unflatten(1, (-1, count))[
        :, 1:
    ]
    shares = table / table.sum(2, keepdim=True).clamp(min=1)
    held = table.any(2).sum(1)
    within = shares.square().sum((1, 2))
    across = shares.sum(1).square().sum(1) - within
    several, apart = held > 1, held == most
    return {
        "joined": (float((across / (held * (held - 1)))[several].sum()), float(several.sum())),
        "cut": (float((1 - within[apart] / most).sum()), float(apart.sum())),
    }


def areas(ids: Tensor, foreground: Tensor) -> Tensor:
    """[B, M], the foreground pixels of each of the ids [B, H, W]."""
    counts = torch.zeros(len(ids), int(ids.max()) + 1)
    return counts.scatter_add_(1, ids.flatten(1), foreground.flatten(1).float())


def oversized(segments: Tensor, lone_objects: Tensor) -> Sums:
    """Pixels in segments that are clearly larger than an object, from the areas of both."""
    largest = _OVERSIZE * lone_objects.quantile(0.95)
    return float(segments[segments > largest].sum()), float(segments.sum())


def strays(segments: Tensor, foreground: Tensor) -> Sums:
    """Pixels outside their segment's largest piece, with gaps under other objects bridged."""
    from scipy import ndimage

    stray, reach = 0, max(2, round(_BRIDGED_SHARE * max(segments.shape[1:]) / 2))
    for segment in segments[foreground].unique()[:_MOST_SEGMENTS].tolist():
        mask = (segments == segment) & foreground
        grown = ndimage.binary_dilation(mask.numpy(), _WITHIN_AN_IMAGE, reach, foreground.numpy())
        pieces = torch.from_numpy(ndimage.label(grown, _WITHIN_AN_IMAGE)[0]).long() * mask
        largest = (pieces.flatten().bincount()[pieces] * mask).amax((1, 2))
        stray += int(mask.sum() - largest.sum())
    return stray, float(foreground.sum())


def specks(segments: Tensor, foreground: Tensor) -> Sums:
    """Pixels of which most foreground neighbours lie in other segments."""
    padded = F.pad(segments.masked_fill(~foreground, -1), (1, 1, 1, 1), value=-1)
    around = padded.unfold(1, 3, 1).unfold(2, 3, 1)
    alike, all_near = (around == segments[..., None, None]).sum((3, 4)), (around >= 0).sum((3, 4))
    return float(((2 * alike <= all_near) & foreground).sum()), float(foreground.sum())


def mixed_tones(segments: Tensor, images: Tensor) -> Sums:
    """The share of the variance of flat places in images [B, C, H, W] that lies within segments."""
    means, flat = flat_windows(images)
    pixels, flat = means.flatten(2).double(), flat.flatten(1)[:, None]

    def variance_within(groups: Tensor) -> Tensor:
        ids = ((groups + 1) * flat).expand_as(pixels)
        empty = pixels.new_zeros(*pixels.shape[:2], int(ids.max()) + 1)
        centres = empty.scatter_reduce(2, ids, pixels, "mean", include_self=False)
        return ((pixels - centres.gather(2, ids)).square() * flat).sum((1, 2))

    ids = segments.flatten(1)[:, None]
    shares = variance_within(ids) / variance_within(torch.zeros_like(ids)).clamp(min=1e-9)
    return float(shares.sum()), float(len(shares))


def one_hot(labels: Tensor) -> Tensor:
    """[B, H, W] to [B, M, H, W]."""
    ids = torch.arange(min(int(labels.max()) + 1, _MOST_SEGMENTS))
    return labels[:, None] == ids[:, None, None]


def sums_by_place(vectors: Tensor, foreground: Tensor) -> Tensor:
    """Of vectors [B, D, H, W], in each cell of a grid: [2 + D, cells] of 1, |v|² and v."""
    vectors = vectors.float()
    terms = [torch.ones_like(vectors[:, :1]), vectors.square().sum(1, keepdim=True), vectors]
    return F.adaptive_avg_pool2d(
        (torch.cat(terms, 1) * foreground[:, None]).sum(0).double(), _CELLS
    ).flatten(1)


def explained_by_place(sums: Tensor) -> float:
    """The share of the vectors' variance that a pixel's cell accounts for, in all images alike."""
    count, squares, totals = sums[0], sums[1].sum(), sums[2:]
    overall = totals.sum(1).square().sum() / count.sum()
    between = (totals.square().sum(0) / count.clamp(min=1e-12)).sum()
    return float((between - overall) / (squares - overall).clamp(min=1e-9 * float(count.sum())))
