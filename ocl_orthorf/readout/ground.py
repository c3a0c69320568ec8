"""Where there is no object."""

import torch
from torch import Tensor


def above_ground(maps: Tensor) -> Tensor:
    """Maps [..., H, W] less their median, which on a plain ground is the ground's level."""
    return maps - maps.flatten(-2).median(-1).values[..., None, None]


def foreground(images: Tensor, margin: float | None) -> Tensor:
    """Where [B, C, H, W] stands out from its ground by `margin` in some channel: [B, H, W].

    With no margin, everywhere.
    """
    if margin is None:
        return torch.ones_like(images[:, 0], dtype=torch.bool)
    return above_ground(images).abs().amax(1) > margin


def border_label(labels: Tensor) -> Tensor:
    """The label [B, 1, 1] that holds over half of the border of [B, H, W], or else -1."""
    border = torch.cat([labels[:, [0, -1]].flatten(1), labels[:, :, [0, -1]].flatten(1)], 1)
    commonest = border.mode(1, keepdim=True).values
    held = (border == commonest).float().mean(1, keepdim=True)
    return commonest.masked_fill(held <= 0.5, -1)[..., None]
