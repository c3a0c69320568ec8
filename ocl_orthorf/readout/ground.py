"""Where there is no object."""

import torch
from torch import Tensor

from ocl_orthorf.levelling import border_of, fit_ground
from ocl_orthorf.readout import Readout


def above_ground(maps: Tensor) -> Tensor:
    """Maps [..., H, W] less their median, which on a plain ground is the ground's level."""
    return maps - maps.flatten(-2).median(-1).values[..., None, None]


def foreground(images: Tensor, readout: Readout) -> Tensor:
    """Where [B, C, H, W] stands out from its ground in some channel: [B, H, W].

    With no margin, or no plain ground, everywhere.
    """
    if (margin := readout.foreground_margin) is None:
        return torch.ones_like(images[:, 0], dtype=torch.bool)
    if readout.ground_rule == "median":
        return above_ground(images).abs().amax(1) > margin
    ground = fit_ground(images)
    return (ground.contrast().amax(1) > margin) | ~ground.is_plain()[:, None, None]


def border_label(labels: Tensor) -> Tensor:
    """The label [B, 1, 1] that holds over half of the border of [B, H, W], or else -1."""
    border = border_of(labels)
    commonest = border.mode(1, keepdim=True).values
    held = (border == commonest).float().mean(1, keepdim=True)
    return commonest.masked_fill(held <= 0.5, -1)[..., None]
