"""Rough masks of layers that fill the image, from the one tone that each keeps.

Brighter layers are taken to lie higher, as in electron micrographs.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.fft import irfft2, rfft2

from ocl_orthorf.clustering import kmeans
from ocl_orthorf.levelling import level

_FLAT_SHARE = 0.3
_MOST_POINTS, _MOST_LAYERS = 2**14, 16
# Of the least gap between tones. Evenly spread values have 0.25.
_MOST_SPREAD = 0.2
_WINDOW_WEIGHT = 10.0
_BESIDE_AN_EDGE = 0.1
# Only offsets at which a layer repeats nearly exactly get a vote.
_CORRELATION_POWER = 12


class Tones(nn.Module):
    """tones: [K + 1, C], the substrate's, then each layer's going up.

    repeats: [K, 1, 2H, W + 1], the spectrum of how well each layer repeats at each offset.
    """

    tones: Tensor
    repeats: Tensor

    def __init__(self, images: Tensor, count: int) -> None:
        """From images [B, C, H, W] of `count` layers."""
        super().__init__()
        self.register_buffer("tones", find_tones(images, count)[0], persistent=False)
        self.register_buffer("repeats", _repeats(*self.seen(images)), persistent=False)
        # The compiler has no code for complex numbers. A decorator would load it at import.
        self._convolved = torch.compiler.disable(_convolved)

    def seen(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Where each layer shows [K, B, H, W], and how far that tells whether it is there."""
        topmost = nearest_tones(images, self.tones)
        layers = torch.arange(len(self.tones), device=images.device)[:, None, None, None]
        shows, hidden = (topmost == layers).float(), (topmost > layers[1:]).float()
        sure = (_local_mean(shows) * shows).sum(0).sqrt()
        return shows[1:], sure * (1 - hidden) * (1 - (1 - _BESIDE_AN_EDGE) * _local_max(hidden))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Each whole layer [K, B, H, W] in [0, 1], by a vote of its repeats, and the votes."""
        shows, known = self.seen(images)
        present, votes = (
            self._convolved(torch.stack([known * shows, known]), self.repeats).relu() + 1e-4
        )
        return (present / (votes + 1e-4)).clamp(max=1), votes


def nearest_tones(images: Tensor, tones: Tensor) -> Tensor:
    """Which of the tones [T, C] each pixel of images [B, C, H, W] shows: [B, H, W]."""
    errors = (images[:, None] - tones[..., None, None]).square().sum(2).transpose(0, 1)
    # A tone must also fit a window near the pixel, which the blend along an edge does not.
    windows = -_local_max(-_local_mean(errors))
    return (errors + _WINDOW_WEIGHT * windows).min(0).indices


def _convolved(maps: Tensor, spectrum: Tensor) -> Tensor:
    height, width = maps.shape[-2:]
    padded = 2 * height, 2 * width
    return irfft2(rfft2(maps, padded) * spectrum, padded)[..., :height, :width]


def are_layers(images: Tensor, count: int) -> bool:
    """Whether images [B, C, H, W], at any exposure, keep to `count` + 1 distinct tones."""
    return count <= _MOST_LAYERS and find_tones(level(images, "range").images, count)[1]


def find_tones(images: Tensor, count: int) -> tuple[Tensor, bool]:
    """[count + 1, C] from dark to bright, and whether images [B, C, H, W] really keep to them."""
    means, flat = flat_windows(images)
    points = means.movedim(1, -1)[flat][:: int(flat.sum()) // _MOST_POINTS + 1]
    members = F.one_hot(kmeans(points[None], count + 1)[0], count + 1).T.to(points)
    tones = members @ points / members.sum(1, keepdim=True).clamp(min=1)
    spread = torch.cdist(points, tones).amin(1).median()
    return tones[tones.sum(1).argsort()], bool(spread < _MOST_SPREAD * torch.pdist(tones).min())


def flat_windows(images: Tensor) -> tuple[Tensor, Tensor]:
    """The mean [B, C, H, W] around each pixel, and where [B, H, W] an image varies least."""
    means = _local_mean(images)
    spread = (_local_mean(images.square()) - means.square()).sum(1)
    limit = spread.flatten(1).kthvalue(1 + int(_FLAT_SHARE * spread[0].numel())).values
    return means, spread <= limit[:, None, None] + 1e-6


def _repeats(shows: Tensor, known: Tensor) -> Tensor:
    """From each layer's correlation with itself, over the pairs of pixels where it is known."""
    padded = 2 * shows.shape[2], 2 * shows.shape[3]

    def products(maps: Tensor) -> Tensor:
        return irfft2(rfft2(maps, padded).abs().square().sum(1, keepdim=True), padded)

    mean = (known * shows).sum((1, 2, 3), keepdim=True) / (known.sum((1, 2, 3), keepdim=True) + 1)
    pairs = products(known)
    covariance = products(known * (shows - mean)) / (pairs + 0.01 * pairs[..., :1, :1] + 1e-6)
    # Noise lowers every offset but zero, so the best other one sets the scale.
    best = covariance.flatten(1)[:, 1:].amax(1).clamp(min=1e-6)[:, None, None, None]
    return rfft2((covariance / best).clamp(0, 1) ** _CORRELATION_POWER).real


def _local_mean(maps: Tensor) -> Tensor:
    return F.avg_pool2d(maps, 3, 1, 1, count_include_pad=False)


def _local_max(maps: Tensor) -> Tensor:
    return F.max_pool2d(maps, 3, 1, 1)
