"""First templates for layers that fill the image: each tone's pattern, lined up across images."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.fft import irfft2, rfft2

from baselines.sprites.bank import LAYER_FINENESS, Start
from ocl_orthorf.tones import find_tones, nearest_tones

_MOST_LAYERS = 8
# The template is first one image's pattern. It grows as more images are lined up with it.
_IMAGES_BY_ROUND = (8, 24, 64, 64)
_SURE = 0.97


def layer_starts(images: Tensor, count: int) -> Iterator[Start]:
    """One for each tone of the images [B, C, H, W] as the ground, and for tones in order."""
    if count > _MOST_LAYERS:
        return
    tones = find_tones(images, count)[0]
    shown = nearest_tones(images, tones)
    # The ground and the lowest layer fit equally well swapped, so the likelier come first.
    guesses = [(0, True), (count, True), *((each, False) for each in [0, count, *range(1, count)])]
    for ground, in_order in guesses:
        layers = [tone for tone in range(count + 1) if tone != ground]
        # A layer is not there where a lower one shows. Without an order, that is only the ground.
        height = (shown - ground).abs()
        lower = (height < (abs(layer - ground) if in_order else 1) for layer in layers)
        seen = (torch.stack([shown == a, b]).float() for a, b in zip(layers, lower, strict=True))
        patterns = torch.stack([_lined_up(each) for each in seen])
        fine = [LAYER_FINENESS * (side - 1) + 1 for side in patterns.shape[1:]]
        patterns = F.interpolate(patterns[None], fine, mode="bilinear", align_corners=True)[0]
        colours = tones[[ground, *layers]]
        yield Start(patterns.logit(1 - _SURE), torch.ones(count), colours, 0.02, layered=True)


def _lined_up(seen: Tensor) -> Tensor:
    """The pattern [3H/2, 3W/2] in [0, 1], from where it is and is not [2, B, H, W]."""
    height, width = seen.shape[2:]
    rows, columns = height // 4, width // 4
    size = height + 2 * rows, width + 2 * columns
    seen = seen / seen.mean((1, 2, 3), keepdim=True).clamp(min=1e-3)
    spectra = rfft2(seen, size).conj()
    votes = F.pad(seen[:, 0], (columns, columns, rows, rows))
    for count in _IMAGES_BY_ROUND:
        trust = (votes.sum(0) / 2).clamp(max=1)
        maps = torch.stack([trust * votes[0] / (votes.sum(0) + 1e-6), trust])
        sums = irfft2(rfft2(maps)[:, None, None] * spectra[:, :count], size)
        agreeing, compared = sums[..., : 2 * rows + 1, : 2 * columns + 1]
        # By means and with noise: lines could else slide until their gaps meet, and keep them.
        slack = 0.02 * height * width
        there, not_there = ((agreeing + slack / 2) / (compared + slack)).flatten(2)
        places = (there - not_there + 0.05 * torch.rand_like(there)).argmax(1)
        votes = torch.zeros_like(votes)
        for image, place in zip(seen.unbind(1), places.tolist(), strict=False):
            top, left = divmod(place, 2 * columns + 1)
            votes[:, top : top + height, left : left + width] += image
    return (votes[0] + 0.1) / (votes.sum(0) + 0.4)
