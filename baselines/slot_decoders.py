"""Spatial broadcast decoders: slots [N, D] to contents and an alpha logit, [N, C + 1, H, W].

At full resolution, the first layer is linear in slot + position. So it maps the slots and
the positions apart and adds the results, and no slot is ever copied to every pixel.
"""

import math

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

Shape = tuple[int, int, int]
_GRID = 8


class SoftPosition(nn.Module):
    """A learned linear map of each pixel's distances to the four borders, [H·W, size]."""

    distances: Tensor

    def __init__(self, height: int, width: int, size: int) -> None:
        super().__init__()
        grid = torch.cartesian_prod(torch.linspace(0, 1, height), torch.linspace(0, 1, width))
        self.register_buffer("distances", torch.cat([grid, 1 - grid], 1), persistent=False)
        self.embed = nn.Linear(4, size)

    def forward(self) -> Tensor:
        # bf16 would round neighbouring pixels of a large image to one position.
        with torch.autocast(self.distances.device.type, enabled=False):
            return self.embed(self.distances)


class ConvDecoder(nn.Module):
    """Three convolutions of `kernel` and a 3×3 one, at full resolution."""

    inside: Tensor

    def __init__(self, image_shape: Shape, slot_size: int, width: int, kernel: int) -> None:
        super().__init__()
        channels, self.rows, columns = image_shape
        self.position = SoftPosition(self.rows, columns, slot_size)
        self.first = nn.Conv2d(slot_size, width, kernel, padding=kernel // 2)
        self.rest = nn.Sequential(
            nn.ReLU(inplace=True),
            nn.Conv2d(width, width, kernel, padding=kernel // 2),
            nn.ReLU(inplace=True),
            nn.Conv2d(width, width, kernel, padding=kernel // 2),
            nn.ReLU(inplace=True),
            nn.Conv2d(width, channels + 1, 3, padding=1),
        )
        # [H·W, taps]: which taps of the first kernel fall on the image, not on its zero padding.
        inside = F.unfold(torch.ones(1, self.rows, columns), kernel, padding=kernel // 2)
        self.register_buffer("inside", inside.T.contiguous(), persistent=False)

    def forward(self, slots: Tensor) -> Tensor:
        taps = torch.einsum("nd,cdt->ntc", slots, self.first.weight.flatten(2))
        from_slots = self.inside.expand(len(slots), -1, -1) @ taps
        position = self._as_maps(self.position()[None])
        return self.rest(self._as_maps(from_slots) + self.first(position))

    def _as_maps(self, pixels: Tensor) -> Tensor:
        return rearrange(pixels, "n (h w) c -> n c h w", h=self.rows)


class UpsamplingDecoder(nn.Module):
    """The published one for CLEVR: a broadcast to 8×8, then transposed convolutions that double."""

    def __init__(self, image_shape: Shape, slot_size: int, width: int, kernel: int) -> None:
        super().__init__()
        channels, *self.size = image_shape
        self.position = SoftPosition(_GRID, _GRID, slot_size)
        doublings = max(0, math.ceil(math.log2(max(self.size) / _GRID)))
        self.layers = nn.Sequential()
        for index, stride in enumerate([2] * doublings + [1]):
            inputs = width if index else slot_size
            self.layers.append(
                nn.ConvTranspose2d(inputs, width, kernel, stride, kernel // 2, stride - 1)
            )
            self.layers.append(nn.ReLU(inplace=True))
        self.layers.append(nn.Conv2d(width, channels + 1, 3, padding=1))

    def forward(self, slots: Tensor) -> Tensor:
        maps = rearrange(slots[:, None] + self.position(), "n (h w) c -> n c h w", h=_GRID)
        return self.layers(maps)[..., : self.size[0], : self.size[1]]


class MlpDecoder(nn.Module):
    """DINOSAUR's decoder: a learned vector per position, and four layers applied to each."""

    def __init__(self, image_shape: Shape, slot_size: int, width: int, _: int) -> None:
        super().__init__()
        channels, self.rows, columns = image_shape
        self.position = nn.Parameter(0.02 * torch.randn(self.rows * columns, slot_size))
        self.first = nn.Linear(slot_size, width)
        self.rest = nn.Sequential(
            nn.ReLU(inplace=True),
            nn.Linear(width, width),
            nn.ReLU(inplace=True),
            nn.Linear(width, width),
            nn.ReLU(inplace=True),
            nn.Linear(width, channels + 1),
        )

    def forward(self, slots: Tensor) -> Tensor:
        hidden = F.linear(slots, self.first.weight)[:, None] + self.first(self.position)
        return rearrange(self.rest(hidden), "n (h w) c -> n c h w", h=self.rows)


DECODERS = {"conv": ConvDecoder, "upsampling": UpsamplingDecoder, "mlp": MlpDecoder}
