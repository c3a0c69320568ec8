"""Splits masks into connected pieces, for scenes where one axis can hold two objects."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

# A piece that shows less than this fraction of what the largest does is a stray part of another.
STRAY_FRACTION = 0.15


def bridged_masks(labels: Tensor, count: int) -> Tensor:
    """Masks [B, count, H, W] of labels from 1, grown by a pixel into the objects they touch."""
    ids = torch.arange(1, count + 1, device=labels.device)[:, None, None]
    grown = torch.max_pool2d((labels[:, None] == ids).float(), 3, 1, 1) > 0
    return grown & (labels[:, None] > 0)


def smallest_segment(labels: Tensor, count: int) -> Tensor:
    """How many pixels [B] the smallest of the labels 1 to `count` has in [B, H, W], if any."""
    sizes = F.one_hot(labels.flatten(1), count + 1).sum(1)[:, 1:]
    return sizes.masked_fill(sizes == 0, labels[0].numel()).amin(1)


def split_into_pieces(
    labels: Tensor, masks: Tensor, most: int, object_size: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """New labels [B, H, W] and masks [B, most, H, W], one for each connected piece, largest first.

    labels: 0 for background, else 1 + the index of the pixel's mask. masks: bool [B, M, H, W].
    Masks that include hidden parts stay connected where another object crosses them.
    object_size: [B], what strays are measured against in place of the largest piece.
    """
    from scipy import ndimage

    within_a_mask = np.zeros((3, 3, 3, 3), bool)
    within_a_mask[1, 1] = True
    numbered = torch.from_numpy(ndimage.label(masks.cpu().numpy(), within_a_mask)[0]).long()
    old = labels.cpu()
    showing = numbered.gather(1, (old[:, None] - 1).clamp(min=0))[:, 0] * (old > 0)
    rank = torch.zeros(int(numbered.max()) + 1, dtype=torch.long)
    for index, image in enumerate(showing):
        pieces, sizes = image[image > 0].unique(return_counts=True)
        sizes, order = sizes.sort(descending=True, stable=True)
        size = sizes[:1] if object_size is None else int(object_size[index])
        kept = pieces[order[sizes > STRAY_FRACTION * size][:most]]
        rank[kept] = torch.arange(1, len(kept) + 1)
    ranked, own = rank[numbered], rank[showing]

    # Stray pixels join the nearest piece. The spacing keeps the search inside each image.
    spacing = (2 * sum(own.shape[1:]), 1, 1)
    nearest = ndimage.distance_transform_edt(own.numpy() == 0, spacing, False, True)
    new = own[tuple(torch.from_numpy(nearest).long())] * (old > 0)
    new_masks = [(ranked == piece).any(1) | (new == piece) for piece in range(1, most + 1)]
    return new.to(labels.device), torch.stack(new_masks, 1).to(labels.device)
