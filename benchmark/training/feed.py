"""What each step consumes: a batch of images and the optimiser's coefficients."""

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from benchmark.configuration.settings import TrainSettings
from benchmark.datasets.base import Split, to_unit_range
from benchmark.training.optimiser import step_coefficients
from ocl_orthorf.distributed import world_size
from ocl_orthorf.errors import UserError

PLANNED_STEPS = 1024
MAX_RESIDENT_BYTES = 2**31


def sample_order(seed: int, images: int, first: int, count: int) -> np.ndarray:
    """Entries `first` to `first + count` of an endless run of shuffled epochs.

    It depends on nothing but its arguments, so a resumed run sees the same batches.
    """
    epochs = range(first // images, (first + count - 1) // images + 1)
    order = np.concatenate([np.random.default_rng([seed, e]).permutation(images) for e in epochs])
    return order[first % images :][:count]


class Feed:
    """The host plans a block of steps ahead; the device then looks up each step by its counter."""

    def __init__(self, split: Split, settings: TrainSettings, seed: int, device: torch.device):
        if settings.batch_size % world_size():
            raise UserError(
                f"train.batch_size={settings.batch_size} does not divide among {world_size()} ranks"
            )
        self.split, self.settings, self.seed, self.device = split, settings, seed, device
        self.step = torch.zeros((), dtype=torch.int64, device=device)
        share = settings.batch_size // world_size()
        self._rows = self.step.new_zeros(PLANNED_STEPS, share)
        self._coefficients = torch.zeros(PLANNED_STEPS, 3, device=device)
        self._planned_block: int | None = None
        # A CPU reads a memory-mapped split in place, so only a GPU gains from a copy.
        self._resident = device.type != "cpu" and split.images.nbytes <= MAX_RESIDENT_BYTES
        stored = split.images if self._resident else split.images[np.zeros(share, int)]
        self._images = torch.from_numpy(np.array(stored)).to(device)

    def prepare(self, step: int) -> None:
        """The host's part of a step, which stays outside a captured graph."""
        block, position = divmod(step, PLANNED_STEPS)
        if block != self._planned_block:
            self._plan(block)
        if not self._resident:
            self._upload(self._images, self.split.images[self._host_rows[position]])

    def take(self) -> tuple[Tensor, Tensor]:
        """The images [B, C, H, W] and coefficients [3] of the step that `self.step` counts."""
        position = (self.step % PLANNED_STEPS)[None]
        images = self._images
        if self._resident:
            images = images[self._rows.index_select(0, position)[0]]
        return to_unit_range(images), self._coefficients.index_select(0, position)[0]

    def _plan(self, block: int) -> None:
        count = PLANNED_STEPS * self.settings.batch_size
        order = sample_order(self.seed, len(self.split), block * count, count)
        rank = dist.get_rank() if world_size() > 1 else 0
        self._host_rows = order.reshape(PLANNED_STEPS, world_size(), -1)[:, rank].copy()
        self._upload(self._rows, self._host_rows)
        steps = np.arange(PLANNED_STEPS) + block * PLANNED_STEPS
        self._upload(self._coefficients, step_coefficients(self.settings, steps))
        self._planned_block = block

    def _upload(self, target: Tensor, values: np.ndarray) -> None:
        source = torch.from_numpy(values)
        # From pinned memory the copy is queued, and other runs on the GPU are not held up.
        target.copy_(source.pin_memory() if target.is_cuda else source, non_blocking=target.is_cuda)
