"""Masks from the last rotating layer, in which each object has an axis. Nothing is clustered."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ocl_orthorf.equations import length, unit
from ocl_orthorf.readout import Readout
from ocl_orthorf.readout.colours import by_colour
from ocl_orthorf.readout.ground import above_ground

MIN_MAGNITUDE = 0.1
PAPER_THRESHOLD = 0.1
# A component whose peak is below this fraction of the image's strongest holds no object.
IDLE_FRACTION = 0.25
# The lowest layers of a stack are faint and still objects.
_IDLE_LAYER_FRACTION = 0.15
# The logit of an axis at its peak, against which a pixel's colour is weighed.
_SURENESS = 12.0
# A blurred edge between two layers has the colour of a third, so there colour counts for less.
_LAYER_SURENESS, _LAYER_SPREAD = 20.0, 0.1
# Of the way from an axis's level on other objects to that on its own.
_CALIBRATED_CUT = 0.3


class Axes(NamedTuple):
    """The last layer's map [n, B, H, W, C], bias [n, C] and magnitude [B, H, W, C]."""

    raw: Tensor
    bias: Tensor
    magnitude: Tensor


def read_axes(
    axes: Axes, readout: Readout, foreground: Tensor, images: Tensor
) -> tuple[Tensor, Tensor]:
    """Visible labels [B, H, W] and amodal masks [B, n, H, W]."""
    known = None if readout.foreground_margin is None else foreground
    if readout.method == "layers" and readout.by_colour:
        logits = layer_logits(axes.raw, readout.layer_threshold)
        # Class 0 is the substrate, unless the foreground is known.
        first = int(known is not None)
        labels = (by_colour(logits[first:], images, foreground, _LAYER_SPREAD) + first) * foreground
    elif readout.method == "layers":
        labels = topmost_layer(axes.raw, readout.layer_threshold, known)
    elif readout.method == "calibrated":
        labels = topmost_object(axes.raw, foreground)
    elif readout.method == "threshold" and readout.by_colour:
        strength = axes.raw.sum(-1)
        logits = _SURENESS * strength / strength.abs().amax((0, 2, 3), keepdim=True).clamp(min=1e-6)
        labels = (by_colour(logits, images, foreground) + 1) * foreground
    else:
        labels = strongest_component(axes.raw, axes.magnitude) * foreground
    if readout.method == "paper_threshold":
        present = axes.magnitude.amax(-1) > MIN_MAGNITUDE
        return labels * present, paper_shapes(axes.raw + axes.bias[:, None, None, None])
    return labels, completed_shapes(axes.raw, labels, readout.amodal_threshold)


def unit_features(vectors: Tensor) -> Tensor:
    """Each pixel's direction, averaged over the channels where it is long enough to have one.

    [n, B, H, W, C] to [B, n, H, W]; zero where no channel is.
    """
    present = length(vectors) > MIN_MAGNITUDE
    mean = (unit(vectors) * present).sum(-1) / present.sum(-1).clamp(min=1)
    return mean.transpose(0, 1)


def strongest_component(raw: Tensor, magnitude: Tensor) -> Tensor:
    """The winner at each pixel, from 1: [n, B, H, W, C] and [B, H, W, C] to [B, H, W].

    Channels vote by their magnitude. The bias is left out, since the loss never trains it.
    """
    votes = (raw.softmax(0) * (magnitude + 1e-6)).sum(-1)
    return votes.max(0).indices + 1


def topmost_layer(raw: Tensor, threshold: float, foreground: Tensor | None) -> Tensor:
    """Labels [B, H, W] from raw [n, B, H, W, C], with stronger components laid over weaker ones.

    A component covers the pixels where it exceeds `threshold` of its own peak, so a bright
    object's halo does not swallow a faint neighbour. What none covers is background, unless
    `foreground` [B, H, W] says otherwise: it is then too faint for any but the weakest.
    """
    response, peak = _layer_responses(raw)
    active = peak >= _IDLE_LAYER_FRACTION * peak.amax(1, keepdim=True)
    height, top = (peak * ((response > threshold * peak) & active)).max(1)
    weakest = peak.masked_fill(~active, torch.inf).argmin(1)
    labels = torch.where(height > 0, top + 1, 0 if foreground is None else weakest + 1)
    labels = labels.view(raw.shape[1:4])
    return labels if foreground is None else labels * foreground


def topmost_object(raw: Tensor, foreground: Tensor) -> Tensor:
    """`topmost_layer` for objects in the `foreground`, with a cut that each image calibrates.

    An axis may hold a ghost of the other objects. So it is measured from its level where they
    are the strongest, up to its level where it is.
    """
    response, among = raw.mean(-1).flatten(2).transpose(0, 1), foreground.flatten(1)[:, None]
    strongest = response.max(1, keepdim=True).indices
    wins = strongest == torch.arange(len(raw), device=raw.device)[:, None]
    ghost, own = (
        response.masked_fill(~(among & where), torch.nan).nanmedian(2, keepdim=True).values
        for where in (~wins, wins)
    )
    # Without other objects there is no ghost. An axis that wins nowhere covers nothing.
    covers = (response > ghost + _CALIBRATED_CUT * (own - ghost)) | ghost.isnan()
    height = (own - ghost).nan_to_num(0).clamp(min=1e-6).masked_fill(own.isnan(), torch.inf)
    covering, top = torch.where(covers & own.isfinite(), height, 0).max(1)
    labels = torch.where(covering > 0, top, height.argmin(1)) + 1
    return labels.view_as(foreground) * foreground


def layer_logits(raw: Tensor, threshold: float) -> Tensor:
    """`topmost_layer` made soft: [n + 1, B, H, W] for the substrate and each component."""
    response, peak = _layer_responses(raw)
    # Noise raises a layer's peak, but not the mean of its upper half.
    upper = response >= peak / 2
    plateau = (response * upper).sum(2, keepdim=True) / upper.sum(2, keepdim=True)
    margin = _LAYER_SURENESS * (response / plateau.clamp(min=1e-6) - threshold)
    absent, above = F.logsigmoid(-margin), (peak.mT > peak).to(raw.dtype)
    logits = torch.cat([absent.sum(1, keepdim=True), F.logsigmoid(margin) + above @ absent], 1)
    return logits.transpose(0, 1).unflatten(2, raw.shape[2:4])


def _layer_responses(raw: Tensor) -> tuple[Tensor, Tensor]:
    """Each component above its own ground [B, n, P], and its peak [B, n, 1]."""
    maps = raw.permute(1, 0, 4, 2, 3).flatten(3)
    # A layer may cover half of the image, so its median is not its ground.
    ground = maps.kthvalue(1 + maps.shape[3] // 10, keepdim=True).values
    response = (maps - ground).amax(2)
    peak = response.amax(2, keepdim=True)
    return response, peak


def completed_shapes(raw: Tensor, labels: Tensor, threshold: float) -> Tensor:
    """Each component's visible pixels and those it holds behind others: [B, n, H, W].

    raw: [n, B, H, W, C], before the competition removes hidden parts. labels: [B, H, W].
    """
    response = above_ground(raw.permute(1, 0, 4, 2, 3)).amax(2)
    peak = response.amax((2, 3), keepdim=True)
    ids = torch.arange(1, len(raw) + 1, device=raw.device)[:, None, None]
    visible = labels[:, None] == ids
    active = peak > IDLE_FRACTION * peak.amax(1, keepdim=True)
    # Only another object can hide a part, so none lies on the background.
    hidden = (response > threshold * peak) & (labels[:, None] > 0) & active
    return visible | hidden


def paper_shapes(psi: Tensor) -> Tensor:
    """The paper's rule: ψ [n, B, H, W, C] above 0.1, without components of very low variance."""
    response = psi.amax(-1).transpose(0, 1)
    spread = response.std((2, 3), keepdim=True, correction=0)
    return (response > PAPER_THRESHOLD) & (spread > IDLE_FRACTION * spread.amax(1, keepdim=True))
