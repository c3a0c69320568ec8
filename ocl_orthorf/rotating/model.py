"""What RF and OrthoRF share. Each adds its own loss."""

import torch
from torch import Tensor

from ocl_orthorf.aids import Aids
from ocl_orthorf.kernels import kernels_run_on
from ocl_orthorf.readout import Readout
from ocl_orthorf.readout.axes import Axes, unit_features
from ocl_orthorf.readout.model import ReadoutModel
from ocl_orthorf.readout.stage import Maps
from ocl_orthorf.rotating.autoencoder import Activations, Network, RotatingAutoencoder


class RotatingModel(ReadoutModel):
    has_axes = True

    def __init__(
        self,
        image_shape: tuple[int, int, int],
        num_objects: int,
        network: Network,
        aids: Aids,
        readout: Readout,
    ) -> None:
        super().__init__(image_shape, num_objects, readout, network.feature_input)
        components = num_objects + 1 if network.components is None else network.components
        self.autoencoder = RotatingAutoencoder(self.image_shape, components, network)
        self.aids = aids
        if aids.positive_output:
            # Otherwise some runs learn to draw the background, where there are no objects to bind.
            self.autoencoder.layers[-1].map.weight.detach().abs_()

    @property
    def competition(self) -> Tensor | float:
        return 0.0

    def activations(self, images: Tensor) -> Activations:
        return self.autoencoder(images, self.competition)

    def maps(self, images: Tensor) -> Maps:
        found = self.activations(images)
        axes = Axes(found.raw, self.autoencoder.layers[-1].bias, found.output[-1])
        return Maps(unit_features(found.output[:-1]), found.reconstruction, found.latent, axes)

    def no_weight_decay(self) -> set[str]:
        return {"autoencoder.output_scale", "autoencoder.output_shift"}

    def has_fused_kernels(self, device: torch.device) -> bool:
        return kernels_run_on(device)
