"""Scores every template at every whole-pixel place at once, by FFT."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from scipy.fft import next_fast_len
from torch import Tensor
from torch.fft import irfft2, rfft2

from baselines.sprites.bank import Bank
from baselines.sprites.scene import MOST_OPAQUE, Size


class Places:
    """Layers must cover the image. An object must have its centre in it.

    kernels: two functions of the templates' opacity, which `scores` correlates with two maps.
    """

    def __init__(self, bank: Bank, size: Size, kernels: Callable[[Tensor], Sequence[Tensor]]):
        opacity = MOST_OPAQUE * bank.templates[:, :: bank.fineness, :: bank.fineness].sigmoid()
        sides = list(zip(size, opacity.shape[1:], strict=True))
        self._size = size
        self._reach = [own - side if bank.layered else own // 2 for side, own in sides]
        self._counts = [own - side + 1 if bank.layered else side for side, own in sides]
        self._padded = [
            next_fast_len(max(own, side + reach), real=True)
            for (side, own), reach in zip(sides, self._reach, strict=True)
        ]
        self._spectra = rfft2(torch.stack([*kernels(opacity)]), self._padded).conj().resolve_conj()

    def scores(self, first: Tensor, second: Tensor, among: slice = slice(None)) -> Tensor:
        """[B, T, places], from maps [B, T or 1, P], for the templates `among`."""
        (rows, columns), spectra = self._reach, self._spectra[:, among]
        maps = F.pad(torch.stack([first, second]).unflatten(3, self._size), (columns, 0, rows, 0))
        first, second = rfft2(maps, self._padded)
        summed = irfft2((first * spectra[0]).addcmul_(second, spectra[1]), self._padded)
        return summed[..., : self._counts[0], : self._counts[1]].flatten(2)

    def corner(self, place: Tensor) -> Tensor:
        rows, columns = place // self._counts[1], place % self._counts[1]
        return torch.stack([rows - self._reach[0], columns - self._reach[1]], -1)
