"""Scenes pasted together from the training images' own objects, so that their masks are known."""

import numpy as np
import torch
from torch import Tensor, nn

_FEWEST_SCENES = 4
_LEAST_FIT = 0.85
_SOLID, _SAME_COLOUR = 0.5, 0.1


class Collage(nn.Module):
    """objects: [K, S, C, H, W], S of each kind. slack: [K, S, 2], how far each can move."""

    objects: Tensor
    slack: Tensor

    def __init__(self, objects: np.ndarray) -> None:
        super().__init__()
        frames = torch.from_numpy(objects)
        drawn = frames.any(2)
        slack = [drawn.any(axis).flip(-1).int().argmax(-1) for axis in (-1, -2)]
        self.register_buffer("objects", frames, persistent=False)
        self.register_buffer("slack", torch.stack(slack, -1), persistent=False)

    @classmethod
    def of(cls, images: np.ndarray, count: int, by_kind: bool = True) -> "Collage | str":
        """From images [N, C, H, W] on black, with `count` objects. Or else, why there is none."""
        from ocl_orthorf.collage.cutouts import lone_objects, room_for_scenes
        from ocl_orthorf.collage.kinds import sort_into_kinds

        if room_for_scenes(images, count) < _FEWEST_SCENES:
            return f"{count} objects at this image size would take too much memory"
        scenes = lone_objects(np.asarray(images), count)
        if len(scenes) < _FEWEST_SCENES:
            return f"only {len(scenes)} images show {count} objects apart"
        objects = np.stack(scenes)
        if not by_kind:
            return cls(objects.swapaxes(0, 1).copy())
        kinds, fit = sort_into_kinds(objects)
        if fit < _LEAST_FIT:
            return f"the images do not hold one object of each of {count} kinds"
        return cls(objects[np.arange(len(objects)), kinds.argsort(1).T])

    def forward(self, batch: int) -> tuple[Tensor, Tensor]:
        """New images [B, C, H, W], and each kind's share of each pixel [K, B, H, W]."""
        count, choices, _, height, width = self.objects.shape
        draws = torch.rand(count, batch, 4, device=self.objects.device)
        kinds = torch.arange(count, device=draws.device)[:, None]
        chosen = (draws[..., 0] * choices).long().clamp(max=choices - 1)
        moved = (draws[..., 1:3] * (self.slack[kinds, chosen] + 1)).long()
        rows = (torch.arange(height, device=draws.device) - moved[..., :1]) % height
        columns = (torch.arange(width, device=draws.device) - moved[..., 1:]) % width
        at = kinds[..., None, None], chosen[..., None, None], rows[..., None], columns[:, :, None]
        placed = self.objects.movedim(2, -1)[at]

        # The solid part of the uppermost object hides the others. Soft edges hide nothing.
        strength = placed.amax(-1, keepdim=True)
        solid = strength > _SOLID * strength.amax((2, 3), keepdim=True)
        depth = solid * (1 + draws[..., 3, None, None, None])
        images = (placed * (depth == depth.amax(0))).amax(0)
        showing = ((strength > 0) & ((placed - images).abs().amax(-1, True) < _SAME_COLOUR))[..., 0]
        return images.movedim(-1, 1), showing / showing.sum(0).clamp(min=1)
