"""A model and a dataset that are not registered, and take no time. Configs name them by path."""

import os
import signal
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from benchmark.datasets import Dataset, Split
from ocl_orthorf import ObjectCentricModel, Segmentation, TrainingOutput


class Denoiser(ObjectCentricModel):
    """Uses random numbers and running statistics, so an inexact resume shows in its weights.

    signal_once: [step, signal name, marker file]; the process signals itself there, once.
    """

    def __init__(
        self,
        image_shape,
        num_objects,
        width: int = 4,
        one_mask: bool = False,
        nan_from: int | None = None,
        crash_at: int | None = None,
        signal_once=None,
    ):
        super().__init__(image_shape, num_objects)
        self.layers = nn.Sequential(
            nn.Conv2d(1, width, 3, padding=1), nn.BatchNorm2d(width), nn.Conv2d(width, 1, 1)
        )
        self.one_mask, self.nan_from, self.crash_at = one_mask, nan_from, crash_at
        self.signal_once = signal_once

    def set_progress(self, step):
        self.step = int(step) + 1
        if self.step == self.crash_at:
            raise RuntimeError("a bug in the model")
        if self.signal_once and self.step == self.signal_once[0]:
            _, name, marker = self.signal_once
            if not Path(marker).exists():
                Path(marker).touch()
                os.kill(os.getpid(), getattr(signal, name))

    def forward(self, images):
        loss = F.mse_loss(self.layers(images + 0.1 * torch.randn_like(images)), images)
        broken = self.nan_from is not None and self.step >= self.nan_from
        return TrainingOutput({"reconstruction": loss * torch.nan if broken else loss})

    def find_objects(self, images):
        labels = (images[:, 0] * 2).round().long()
        reconstruction = self.layers(images).clamp(0, 1)
        return Segmentation(labels * (not self.one_mask), reconstruction=reconstruction)


class Adjustable(Denoiser):
    readout_options = ("one_mask",)


class Bars(Dataset):
    """A dim and a bright bar. A number in the file at `path` changes the images."""

    image_shape = (1, 8, 8)
    num_objects = 2

    def __init__(self, path: str | None = None):
        self.variant = int(Path(path).read_text()) if path else 0

    def split(self, name):
        size = {"train": 50, "val": 9, "test": 11}[name]
        random = np.random.default_rng([size, self.variant])
        labels = np.zeros((size, 8, 8), np.int64)
        for scene in labels:
            dim, bright = random.permutation(4)[:2] * 2
            scene[dim, :], scene[bright, :4] = 1, 2
        return Split((labels[:, None] / 2).astype(np.float32), labels)
