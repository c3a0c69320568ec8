"""Images as people hold them in memory, and results in parts."""

import math
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ocl_orthorf.errors import UserError

_MOST_CHANNELS = 4
_MOST_SAMPLED_VALUES = 2**23


def image_batch(images: Any, shape: tuple[int, int, int] | None = None) -> Tensor:
    """A tensor, an array or a list of either as [B, C, H, W], uint8 or float.

    With the `shape` (C, H, W) of one image, any layout that fits is taken. Without it, the images
    are [B, H, W], or have one axis of at most four channels.
    """
    try:
        batch = (
            images.detach() if isinstance(images, Tensor) else torch.from_numpy(np.array(images))
        )
    except (TypeError, ValueError) as error:
        raise UserError(f"Expected an array of images of one size: {error}") from error
    if batch.dtype == torch.bool:
        batch = batch.to(torch.uint8) * 255
    if batch.dtype != torch.uint8 and not batch.is_floating_point():
        raise UserError(f"Expected uint8 images, or float ones in [0, 1], not {batch.dtype}")
    layouts = {4: [batch], 3: [batch[:, None] if batch.ndim == 3 else batch]}.get(batch.ndim, [])
    if shape is not None and batch.ndim in (2, 3):
        layouts.append(batch.reshape(*[1] * (4 - batch.ndim), *batch.shape))
    if layouts and (batch.ndim == 4 or shape is not None):
        layouts.append(layouts[-1].movedim(3, 1))
    if shape is None:
        fitting = [each for each in layouts if each.shape[1] <= _MOST_CHANNELS] or layouts[:1]
    else:
        fitting = [each for each in layouts if each.shape[1:] == shape]
    if not fitting or batch.numel() == 0:
        expected = ", ".join(map(str, shape or "CHW"))
        raise UserError(f"Expected images of shape [B, {expected}], not {list(batch.shape)}")
    return fitting[0].contiguous() if fitting[0] is not batch else batch


def check_range(batch: Tensor) -> None:
    low, high = torch.stack(batch.aminmax()).tolist()
    if batch.dtype == torch.uint8:
        if high == 1:
            raise UserError(
                "These uint8 images hold only 0 and 1. Scale them to 255, or use floats"
            )
    # The slack lets through the rounding of a resize.
    elif not -1e-3 <= low <= high <= 1 + 1e-3:
        raise UserError(f"Expected images in [0, 1], but values run from {low:g} to {high:g}")


def joined(parts: list[Any], device: torch.device, most: int | None = None) -> Any:
    """Batches as one on `device`, or their first `most` rows. Dataclasses join field by field."""
    first = parts[0]
    if isinstance(first, Tensor):
        # A model may give each batch only as many masks as it needs.
        rows = [row for part in parts for row in part[:most].to(device)][:most]
        return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
    if is_dataclass(first) and not isinstance(first, type):
        columns = {each.name: [getattr(p, each.name) for p in parts] for each in fields(first)}
        return replace(first, **{name: joined(c, device, most) for name, c in columns.items()})
    return first


def spread_sample(images: Any, most: int) -> Tensor:
    """Floats in [0, 1] from uint8 or float [N, C, H, W]. Evenly spaced, as files may be sorted."""
    count = min(len(images), most, max(8, _MOST_SAMPLED_VALUES // math.prod(images.shape[1:])))
    sample = torch.as_tensor(np.array(images[np.arange(count) * len(images) // count]))
    return sample / 255 if sample.dtype == torch.uint8 else sample.float()
