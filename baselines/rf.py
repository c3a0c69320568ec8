"""Rotating Features (Löwe et al., 2023)."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor

from ocl_orthorf.aids import Aids
from ocl_orthorf.guides import Guides
from ocl_orthorf.interface import TrainingOutput
from ocl_orthorf.readout import CLUSTERS, Readout
from ocl_orthorf.rotating.autoencoder import Network
from ocl_orthorf.rotating.model import RotatingModel


class RF(RotatingModel):
    """The rotating autoencoder, trained on reconstruction alone."""

    version = 1

    def __init__(
        self,
        image_shape: tuple[int, int, int],
        num_objects: int,
        network: Network = Network(width=32, components=8, architecture="wide_decoder"),
        aids: Aids = Aids(),
        guides: Guides = Guides(),
        readout: Readout = CLUSTERS,
    ) -> None:
        super().__init__(image_shape, num_objects, network, aids, guides, readout)
        self.register_load_state_dict_pre_hook(_drop_ramps)

    def forward(self, images: Tensor) -> TrainingOutput:
        lesson = self.guide.lesson(images)
        images = lesson.images
        found = self.activations(images)
        losses = {"reconstruction": F.mse_loss(found.reconstruction, images)}
        return TrainingOutput(losses | self.aided(found, lesson), found.reconstruction)


def _drop_ramps(_: RF, weights: dict[str, Tensor], prefix: str, *__: Any) -> None:
    """Format 1, and the checkpoints that hosts wrote with it, hold OrthoRF's ramps for RF too."""
    weights.pop(f"{prefix}ramps", None)
