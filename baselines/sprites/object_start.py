"""First templates, cut from the training images, for objects on a plain ground."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

from baselines.sprites.bank import Bank, Start
from baselines.sprites.search import find_scene

_MARGIN = 0.1
_MOST_ISLANDS, _MOST_VALUES = 3000, 2**24
_SPARE_BORDER = 2
_LEAST_AREA = 4
# Islands that overlap less than this are different shapes.
_LEAST_OVERLAP = 0.7
_LEAST_SHARE = 0.005
_COMMON, _SAME_SHAPE, _MOST_PARTS = 0.25, 0.03, 4
_INSIDE, _OUTSIDE = 3.0, -6.0


def blank_start(image_shape: tuple[int, int, int]) -> Start:
    """One bright square on black."""
    channels, height, width = image_shape
    square = torch.ones(1, height // 4 + 1, width // 4 + 1)
    return _of_objects(square, torch.ones(1), torch.arange(2.0)[:, None].repeat(1, channels))


def object_start(images: Tensor, count: int, most_templates: int) -> Start:
    """The commonest shapes among the islands that stand out in images [B, C, H, W]."""
    ground = images.transpose(0, 1).flatten(1).median(1).values
    foreground = (images - ground[:, None, None]).abs().amax(1) > _MARGIN
    if not (islands := _islands(foreground.numpy())):
        return blank_start((images.shape[1], images.shape[2], images.shape[3]))
    chosen, usage = _commonest(_centred(islands).flatten(1), count, most_templates)
    colours = torch.stack([ground, images.movedim(1, -1)[foreground].mean(0)])
    masks = _centred([islands[index] for index in chosen])
    kept = ~_is_clump(masks, usage, count)
    chosen = [index for index, keep in zip(chosen, kept, strict=True) if keep]
    return _of_objects(_centred([islands[index] for index in chosen]), usage[kept], colours)


def _is_clump(masks: Tensor, usage: Tensor, count: int) -> Tensor:
    """Whether each of the masks [T, h, w] is a rare one that several common ones make up."""
    common = usage >= _COMMON * usage.max()
    parts = Bank(_of_objects(masks[common], usage[common], torch.arange(2.0)[:, None]))
    covered = find_scene(parts, masks[:, None], min(count, _MOST_PARTS), rounds=3)[1].amax(1) > 0.5
    wrong = (covered != masks.flatten(1)).sum(1) / masks.sum((1, 2))
    return ~common & (wrong < _SAME_SHAPE)


def _of_objects(masks: Tensor, usage: Tensor, colours: Tensor) -> Start:
    masks = F.pad(masks, [_SPARE_BORDER] * 4)
    return Start(_OUTSIDE + (_INSIDE - _OUTSIDE) * masks, usage, colours, 0.3, layered=False)


def _islands(foreground: np.ndarray) -> list[np.ndarray]:
    islands: list[np.ndarray] = []
    most = min(_MOST_ISLANDS, _MOST_VALUES // foreground[0].size + 1)
    for mask in foreground:
        ids = ndimage.label(mask, np.ones((3, 3)))[0]
        cut = (ids[box] == each for each, box in enumerate(ndimage.find_objects(ids), 1))
        islands += [island for island in cut if island.sum() >= _LEAST_AREA]
        if len(islands) >= most:
            break
    return islands[:most]


def _centred(islands: list[np.ndarray]) -> Tensor:
    """[N, h, w], in frames that hold the largest."""
    frames = np.zeros((len(islands), *np.max([each.shape for each in islands], 0)), np.float32)
    for frame, island in zip(frames, islands, strict=True):
        top, left = np.array(frame.shape) // 2 - np.array(island.shape) // 2
        frame[top : top + island.shape[0], left : left + island.shape[1]] = island
    return torch.from_numpy(frames)


def _commonest(masks: Tensor, fewest: int, most: int) -> tuple[list[int], Tensor]:
    """Greedily, those of the masks [N, P] that stand for most others, and the share of each."""
    shared, areas = masks @ masks.T, masks.sum(1)
    overlap = shared / (areas[:, None] + areas - shared)
    alike = ((overlap - _LEAST_OVERLAP) / (1 - _LEAST_OVERLAP)).relu() ** 2
    served, chosen, shares = torch.zeros(len(masks)), list[int](), []
    while len(chosen) < most:
        share, best = (alike - served).relu_().mean(1).max(0)
        if share == 0 or (share < _LEAST_SHARE and len(chosen) >= fewest):
            break
        served = torch.maximum(served, alike[best])
        chosen.append(int(best))
        shares.append(share)
    return chosen, torch.stack(shares) / sum(shares)
