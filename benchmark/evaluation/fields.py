"""Scenes that are larger than a model's input, as the scorer and the figures take them."""

from dataclasses import is_dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmark.datasets.readers.patches import side_by_side
from ocl_orthorf.interface import ObjectCentricModel, Segmentation
from ocl_orthorf.regions import stacked
from ocl_orthorf.tiling import segment_tiled

# Whole masks are a map each. Beyond this, only the segments are scored.
_MOST_AMODAL_VALUES, _FEW_OBJECTS = 2**26, 8
_MOST_PATCHES = 64


def segment_field(model: ObjectCentricModel, image: np.ndarray) -> Segmentation:
    """Of one image [C, H, W], as a batch on the CPU."""
    labels, regions, drawn = segment_tiled(model, image)
    amodal = None
    if regions and (
        len(regions) <= _FEW_OBJECTS or len(regions) * labels.size <= _MOST_AMODAL_VALUES
    ):
        amodal = torch.from_numpy(stacked(regions, labels.shape))[None]
    reconstruction = None if drawn is None else torch.from_numpy(drawn)[None] / 255
    return Segmentation(torch.from_numpy(labels)[None], amodal, reconstruction=reconstruction)


def patches_of(maps: Tensor, size: tuple[int, ...]) -> Tensor:
    """The first patches [N, ..., h, w] that lie side by side in one scene's maps [1, ..., H, W]."""
    boxes = side_by_side(maps.shape[-2:], size)[:_MOST_PATCHES]
    return torch.cat([maps[..., *box] for box in boxes])


def corner_of(scenes: Any, side: int) -> Any:
    """A dataclass of maps [..., H, W], or of such dataclasses, cut to its top left corner."""
    if isinstance(scenes, Tensor):
        return scenes[..., :side, :side].clone()
    if is_dataclass(scenes) and not isinstance(scenes, type):
        return replace(scenes, **{key: corner_of(each, side) for key, each in vars(scenes).items()})
    return scenes
