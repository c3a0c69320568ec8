"""The one autoencoder behind RF, OrthoRF and the ablations between them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import torch
from pydantic import FiniteFloat, NonNegativeInt
from torch import Tensor, nn

from ocl_orthorf.errors import check_at_least
from ocl_orthorf.options import Options
from ocl_orthorf.rotating.layer import RotatingLayer, at_least_float32
from ocl_orthorf.rotating.normalisation import Normalisation
from ocl_orthorf.rotating.skeleton import plan_layers


@dataclass
class Activations:
    """What one pass leaves for losses and read-outs.

    code: the encoder's packed output, [n + 1, B, 1, 1, D].
    raw: the last layer's f(z), before bias and competition, [n, B, H, W, C].
    output: the last layer's packed output, [n + 1, B, H, W, C].
    reconstruction: [B, C, H, W].
    """

    code: Tensor
    raw: Tensor
    output: Tensor
    reconstruction: Tensor

    @property
    def latent(self) -> Tensor:
        return latent_of(self.code)


class Network(Options):
    """width: d, the channels of the first layers.

    components: n. None is the objects and `spare_components`.
    negative_slope: of the gate's ReLU.
    output_scale, output_shift: where those of the output start.
    feature_input: the input is a backbone's features, of any sign and size.
    """

    width: int = 64
    components: int | None = None
    spare_components: NonNegativeInt = 1
    architecture: str = "standard"
    negative_slope: FiniteFloat = 0.0
    output_scale: FiniteFloat = 1.0
    output_shift: FiniteFloat = 0.0
    feature_input: bool = False


class RotatingAutoencoder(nn.Module):
    def __init__(self, image_shape: tuple[int, int, int], components: int, network: Network):
        super().__init__()
        check_at_least(2, components=components)
        channels = image_shape[0]
        self.components = components
        layers = nn.ModuleList(
            RotatingLayer(plan, components, network.negative_slope)
            for plan in plan_layers(image_shape, network.width, network.architecture)
        )
        self.layers = cast(Sequence[RotatingLayer], layers)
        self.output_scale = nn.Parameter(torch.full((channels,), network.output_scale))
        self.output_shift = nn.Parameter(torch.full((channels,), network.output_shift))
        # A length cannot be negative.
        self.input_norm = Normalisation(channels, per_row=False) if network.feature_input else None

    def forward(self, images: Tensor, competition: Tensor | float) -> Activations:
        return self.decode(self.encode(self.first_map(images), competition), competition)

    def first_map(self, images: Tensor) -> Tensor:
        """Layer 0's map of images [B, C, H, W], which enter in component 0: [n + 1, B, h, w, d]."""
        pixels = images.permute(0, 2, 3, 1)
        if self.input_norm is not None:
            pixels = self.input_norm(pixels.flatten(0, 2)).relu().view(pixels.shape)
        # The other components are zero and the length is the image, so one map serves them all.
        mapped = self.layers[0].map(pixels)[None]
        return torch.cat([mapped, *[torch.zeros_like(mapped)] * (self.components - 1), mapped])

    def encode(self, first_map: Tensor, competition: Tensor | float) -> Tensor:
        """The packed code, [n + 1, B, 1, 1, D]."""
        packed = self.layers[0].gate(first_map, competition)
        for layer in self.layers[1 : len(self.layers) // 2]:
            packed = layer(packed, competition)
        return packed

    def decode(self, code: Tensor, competition: Tensor | float) -> Activations:
        packed = code
        for layer in self.layers[len(self.layers) // 2 : -1]:
            packed = layer(packed, competition)
        mapped = at_least_float32(self.layers[-1].map(packed))
        output = self.layers[-1].gate(mapped, competition)
        pixels = self.output_scale * output[-1] + self.output_shift
        if self.input_norm is None:
            pixels = pixels.sigmoid()
        return Activations(code, mapped[:-1], output, pixels.permute(0, 3, 1, 2))


def latent_of(code: Tensor) -> Tensor:
    """The components of a packed code, [B, n, D]."""
    return at_least_float32(code.flatten(2)[:-1]).transpose(0, 1)
