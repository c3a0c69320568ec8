"""Objects that shifted views of an image agree on.

Where classes repeat, an object's axis depends on its position. Two objects that touch and share an
axis in one view therefore come apart in others, while the pixels of one object stay together.
"""

import math

import torch
from torch import Tensor

from ocl_orthorf.readout.pieces import STRAY_FRACTION

_REACH = 3.5  # Pixels. Further shifts push objects over the border.
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))
_REFINEMENTS = 2


def view_shifts(views: int) -> list[tuple[int, int]]:
    """Rows and columns to shift by, spread evenly over a disc. The first is no shift."""
    radii = [_REACH * math.sqrt(view / views) for view in range(views)]
    return [
        (
            round(radius * math.sin(view * _GOLDEN_ANGLE)),
            round(radius * math.cos(view * _GOLDEN_ANGLE)),
        )
        for view, radius in enumerate(radii)
    ]


def agreed_objects(
    labels: Tensor, masks: Tensor, agreement: float, object_size: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Labels [B, H, W] and masks [B, M, H, W] from those of V aligned views.

    labels: [B, V, H, W], 0 for background, else 1 + the index of the pixel's mask.
    masks: bool [B, V, M, H, W]. agreement: the share of views that must put pixels together.
    object_size: as for `split_into_pieces`.
    """
    batch, _, most, *size = masks.shape
    pieces, whole = labels.flatten(2), masks.flatten(3).float()
    foreground = pieces[:, 0] > 0

    def shares(members: Tensor) -> Tensor:
        """How the members [B, P] divide among each view's pieces: [B, V, M + 1]."""
        weights = members / members.sum(1, keepdim=True).clamp(min=1)
        table = weights.new_zeros(*pieces.shape[:2], most + 1)
        return table.scatter_add_(2, pieces, weights[:, None].expand_as(pieces))

    def affinity(members: Tensor) -> Tensor:
        """How often each pixel shares a piece with a member: [B, P]."""
        return shares(members).gather(2, pieces).mean(1)

    free, groups = foreground, []
    for _ in range(most):
        typical = (affinity(free) * free).argmax(1, keepdim=True)
        members = torch.zeros_like(free).scatter_(1, typical, True) & free
        for _ in range(_REFINEMENTS):
            members = members | (free & (affinity(members) >= agreement))
        groups.append(members)
        free = free & ~members

    sizes = torch.stack(groups, 1).sum(2, keepdim=True)
    usual = sizes.amax(1, keepdim=True) if object_size is None else object_size[:, None, None]
    kept = sizes > STRAY_FRACTION * usual
    closeness = torch.stack([affinity(members) for members in groups], 1).masked_fill(~kept, -1)
    agreed = (closeness.argmax(1) + 1) * foreground

    completed = []
    for index in range(most):
        visible = agreed == index + 1
        votes = torch.einsum("bvm,bvmp->bp", shares(visible)[..., 1:], whole)
        completed.append(visible | (votes >= agreement * pieces.shape[1]))
    return agreed.view(batch, *size), torch.stack(completed, 1).view(batch, most, *size)
