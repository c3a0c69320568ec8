"""What RF and OrthoRF share. Each adds its own loss."""

from typing import Any

import torch
from torch import Tensor

from ocl_orthorf.aids import Aids
from ocl_orthorf.errors import UserError
from ocl_orthorf.guides import Guide, Guides, Lesson
from ocl_orthorf.kernels import kernels_run_on
from ocl_orthorf.readout import Readout
from ocl_orthorf.readout.axes import Axes, unit_features
from ocl_orthorf.readout.model import ReadoutModel
from ocl_orthorf.readout.stage import Maps
from ocl_orthorf.rotating.autoencoder import Activations, Network, RotatingAutoencoder
from ocl_orthorf.rotating.layer import rotating_gate


class RotatingModel(ReadoutModel):
    has_axes = True

    def __init__(
        self,
        image_shape: tuple[int, int, int],
        num_objects: int,
        network: Network,
        aids: Aids,
        guides: Guides,
        readout: Readout,
    ) -> None:
        super().__init__(image_shape, num_objects, readout, network.feature_input)
        usual = max(2, num_objects + network.spare_components)
        components = usual if network.components is None else network.components
        if (guides.collage_weight or guides.tone_weight) and components < num_objects:
            raise UserError(
                f"Guides need an axis for each of the {num_objects} objects, not "
                f"components={components}. recipe=emergent has none"
            )
        self.autoencoder = RotatingAutoencoder(self.image_shape, components, network)
        self.aids, self.guide = aids, Guide(guides, num_objects)
        if aids.positive_output:
            # Otherwise some runs learn to draw the background, where there are no objects to bind.
            self.autoencoder.layers[-1].map.weight.detach().abs_()

    @property
    def competition(self) -> Tensor | float:
        return 0.0

    def prepare(self, images: Any) -> str | None:
        return self.guide.prepare(images)

    def set_progress(self, step: Tensor) -> None:
        self.guide.set_progress(step)

    def aided(self, found: Activations, lesson: Lesson) -> dict[str, Tensor]:
        """The losses that are no part of the paper."""
        return self.aids.penalties(found.raw, lesson.images) | self.guide.losses(found.raw, lesson)

    def activations(self, images: Tensor) -> Activations:
        return self.autoencoder(images, self.competition)

    def maps(self, images: Tensor) -> Maps:
        found = self.activations(images)
        # Guided by tones, spare components only help to draw the image.
        held = self.num_objects if self.guide.options.tone_weight else None
        axes = Axes(found.raw[:held], self.autoencoder.layers[-1].bias[:held], found.output[-1])
        return Maps(unit_features(found.output[:-1]), found.reconstruction, found.latent, axes)

    def no_weight_decay(self) -> set[str]:
        return {"autoencoder.output_scale", "autoencoder.output_shift"}

    def has_fused_kernels(self, device: torch.device) -> bool:
        return kernels_run_on(device, rotating_gate)
