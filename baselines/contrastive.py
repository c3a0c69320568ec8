"""What AKOrN and ItrSA share: patches, SimCLR training, averaged weights and clustered masks."""

from collections.abc import Callable

import numpy as np
import torch
import torch.distributed as dist
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from baselines.augmentation import random_view
from ocl_orthorf.distributed import mean_over_ranks, world_size
from ocl_orthorf.errors import UserError, check_at_least
from ocl_orthorf.interface import ObjectCentricModel, Segmentation, TrainingOutput

# Attention and average linkage both grow with the square of this count.
MAX_PATCHES = 4096


class ContrastiveModel(ObjectCentricModel):
    """Trains a patch encoder to tell images apart, and clusters its features into objects."""

    readout = "average linkage"
    readout_options = ("tiles",)
    adjustable_options = ("num_objects", "iterations")
    average: Tensor
    averaged_steps: Tensor

    def __init__(
        self,
        image_shape: tuple[int, int, int],
        num_objects: int,
        make_encoder: Callable[[tuple[int, int]], nn.Module],
        width: int,
        patch_size: int,
        temperature: float,
        average_decay: float,
        tiles: int,
    ) -> None:
        """`make_encoder(grid)` gives a module from and to features [B, rows·columns, width]."""
        super().__init__(image_shape, num_objects)
        check_at_least(1, width=width, patch_size=patch_size, tiles=tiles)
        check_at_least(1e-3, temperature=temperature)
        if not 0 <= average_decay < 1:
            raise UserError(f"average_decay must be in [0, 1), not {average_decay}")
        if patch_size % tiles:
            raise UserError(f"tiles ({tiles}) must divide patch_size ({patch_size})")
        channels, *sides = self.image_shape
        rows, columns = (-(-side // patch_size) for side in sides)
        if (patches := rows * columns * tiles**2) > MAX_PATCHES:
            raise UserError(
                f"Images of {sides[0]}×{sides[1]} give {patches} patches, and the limit is "
                f"{MAX_PATCHES}: raise model.patch_size or lower model.tiles"
            )
        self.grid = (rows, columns)
        self.patch_size = patch_size
        self.tiles = tiles
        self.temperature = temperature
        self.average_decay = average_decay
        embed = nn.Linear(channels * patch_size**2, width)
        self.encoder = nn.Sequential(embed, make_encoder(self.grid))
        self.head = nn.Sequential(
            nn.Linear(width, 4 * width), nn.ReLU(), nn.Linear(4 * width, width)
        )
        self.register_buffer("average", self._flat_weights())
        self.register_buffer("averaged_steps", torch.zeros((), dtype=torch.int64))

    def forward(self, images: Tensor) -> TrainingOutput:
        if self.training:
            self._update_average()
        views = random_view(images.repeat_interleave(2, 0, output_size=2 * len(images)))
        pooled = self.encoder(self._patches(views)).max(1).values
        codes = self.head(pooled).to(images.dtype)
        return TrainingOutput({"contrastive": simclr_loss(codes, self.temperature)})

    def find_objects(self, images: Tensor) -> Segmentation:
        features = F.normalize(self._feature_map(images), dim=3)
        cells = average_linkage(features.flatten(1, 2), self.num_objects + 1)
        cell_size = self.patch_size // self.tiles
        labels = cells.view(features.shape[:3])
        labels = labels.repeat_interleave(cell_size, 1).repeat_interleave(cell_size, 2)
        return Segmentation(labels[:, : images.shape[2], : images.shape[3]])

    def _flat_weights(self) -> Tensor:
        return torch.cat([weight.detach().flatten() for weight in self.encoder.parameters()])

    def _update_average(self) -> None:
        # The decay starts low, so that a short run's average forgets the untrained weights.
        steps = self.averaged_steps.to(self.average.dtype)
        decay = ((1 + steps) / (10 + steps)).clamp(max=self.average_decay)
        self.average.lerp_(self._flat_weights(), 1 - decay)
        self.averaged_steps.add_(1)

    def _patches(self, images: Tensor, down: int = 0, right: int = 0) -> Tensor:
        """[B, P, C·p²] in [-1, 1], from a grid moved by some pixels. The border is repeated."""
        size = self.patch_size
        height, width = (count * size for count in self.grid)
        padded = F.pad(images, (size, 2 * size, size, 2 * size), mode="replicate")
        window = padded.narrow(2, size + down, height).narrow(3, size + right, width)
        return rearrange(2 * window - 1, "b c (h y) (w x) -> b (h w) (c y x)", y=size, x=size)

    def _feature_map(self, images: Tensor) -> Tensor:
        """The averaged encoder's features, [B, rows·tiles, columns·tiles, width].

        Each tile is one pass with the patches centred on another part of the original ones.
        """
        trained = dict(self.encoder.named_parameters())
        parts = self.average.split([weight.numel() for weight in trained.values()])
        averaged = {
            name: part.view_as(trained[name]) for name, part in zip(trained, parts, strict=True)
        }
        cell_size = self.patch_size // self.tiles
        first = (cell_size - self.patch_size) // 2
        shifts = range(first, first + self.patch_size, cell_size)
        passes = [
            torch.func.functional_call(self.encoder, averaged, self._patches(images, down, right))
            for down in shifts
            for right in shifts
        ]
        return rearrange(passes, "(y x) b (h w) d -> b (h y) (w x) d", y=self.tiles, h=self.grid[0])


def _from_all_ranks(codes: Tensor) -> Tensor:
    """Every process's codes in rank order, so that the negatives do not depend on the sharding."""
    if world_size() == 1:
        return codes
    before = dist.get_rank() * len(codes)
    after = (world_size() - 1) * len(codes) - before
    return world_size() * mean_over_ranks(F.pad(codes, (0, 0, before, after)))


def simclr_loss(codes: Tensor, temperature: float) -> Tensor:
    """Each of the codes [2B, D] must pick its partner among the others: rows 2i and 2i+1 pair."""
    with torch.autocast(codes.device.type, enabled=False):
        codes = _from_all_ranks(F.normalize(codes, dim=1))
        rows = torch.arange(len(codes), device=codes.device)
        logits = (codes @ codes.T / temperature).masked_fill(rows[:, None] == rows, -torch.inf)
        return F.cross_entropy(logits, rows ^ 1)


def average_linkage(points: Tensor, clusters: int) -> Tensor:
    """Labels [B, P] from 0 for points [B, P, D], in at most `clusters` groups an image."""
    from scipy.cluster.hierarchy import fcluster, linkage

    if points.shape[1] == 1:
        return torch.zeros_like(points[..., 0], dtype=torch.int64)
    if not points.isfinite().all():
        raise UserError("The model's features are not finite: its training has diverged")
    labels = [
        fcluster(linkage(torch.pdist(image).numpy(), "average"), clusters, "maxclust")
        for image in points.float().cpu()
    ]
    return torch.from_numpy(np.stack(labels) - 1).to(points.device, torch.int64)
