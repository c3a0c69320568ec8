"""Slot Attention (Locatello et al. 2020), and DINOSAUR's form of it (Seitzer et al. 2023)."""

import copy
import math
from typing import Self

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from baselines.noise import fixed_noise
from baselines.slot_decoders import DECODERS, SoftPosition
from ocl_orthorf.errors import UserError, check_at_least, check_choice
from ocl_orthorf.interface import ObjectCentricModel, Segmentation, TrainingOutput
from ocl_orthorf.levelling import fit_ground
from ocl_orthorf.readout import Readout
from ocl_orthorf.readout.ground import foreground

# How far a decoded colour must lie from the ground's to count as part of an object.
_CONTRAST = 0.1


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.LayerNorm(inputs), nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs)
    )


class ConvEncoder(nn.Module):
    """Images [B, C, H, W] to features [B, H·W, width] that know their position."""

    def __init__(self, image_shape: tuple[int, int, int], width: int, kernel: int) -> None:
        super().__init__()
        self.convs = nn.ModuleList(
            nn.Conv2d(inputs, width, kernel, padding=kernel // 2)
            for inputs in (image_shape[0], *[width] * 3)
        )
        self.position = SoftPosition(*image_shape[1:], width)

    def forward(self, images: Tensor) -> Tensor:
        maps = images.contiguous(memory_format=torch.channels_last)
        for conv in self.convs:
            maps = conv(maps).relu_()
        return rearrange(maps, "b c h w -> b (h w) c") + self.position()


class GatedUpdate(nn.Module):
    """`nn.GRUCell` in plain operations, which the compiler can fuse on any device."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.from_update = nn.Linear(size, 3 * size)
        self.from_state = nn.Linear(size, 3 * size)

    def forward(self, update: Tensor, state: Tensor) -> Tensor:
        new = self.from_update(update).to(state.dtype).chunk(3, -1)
        old = self.from_state(state).to(state.dtype).chunk(3, -1)
        reset, keep = (new[0] + old[0]).sigmoid(), (new[1] + old[1]).sigmoid()
        return torch.lerp((new[2] + reset * old[2]).tanh(), state, keep)


class SlotCompetition(nn.Module):
    """Slots drawn from a learned Gaussian compete for the features, and update in turns."""

    def __init__(self, feature_size: int, size: int, iterations: int, mlp_factor: int = 2) -> None:
        super().__init__()
        self.iterations = iterations
        self.mean = nn.Parameter(nn.init.xavier_uniform_(torch.empty(1, size)))
        self.log_spread = nn.Parameter(nn.init.xavier_uniform_(torch.empty(1, size)))
        self.feature_norm = nn.LayerNorm(feature_size)
        # A shift would move all queries alike, which the softmax over slots ignores.
        self.slot_norm = nn.LayerNorm(size, bias=False)
        self.query = nn.Linear(size, size, bias=False)
        self.key = nn.Linear(feature_size, size, bias=False)
        self.value = nn.Linear(feature_size, size, bias=False)
        self.update = GatedUpdate(size)
        self.mlp = _mlp(size, mlp_factor * size, size)

    def forward(self, features: Tensor, noise: Tensor) -> Tensor:
        """Features [B, P, F] and standard normal noise [B, K, D] to slots [B, K, D]."""
        features = self.feature_norm(features.to(noise.dtype))
        slots = self.mean + self.log_spread.exp() * noise
        # Keys and values are linear, so their maps act on the few slots, not on every pixel.
        query_to_features = self.key.weight.T @ self.query.weight / slots.shape[-1] ** 0.5
        for _ in range(self.iterations):
            logits = F.linear(self.slot_norm(slots), query_to_features) @ features.mT
            attention = logits.to(slots.dtype).softmax(1) + 1e-8
            gathered = attention / attention.sum(2, keepdim=True) @ features
            slots = self.update(self.value(gathered), slots)
            slots = slots + self.mlp(slots)
        return slots


class SlotAttention(ObjectCentricModel):
    """An autoencoder with one slot per object and one for the background.

    Options left at None take the published values: Slot Attention's for small images, or
    DINOSAUR's with `feature_input`. mlp_factor: the slots' MLP is this many times their size.
    soft_masks: over a backbone, the alpha masks are enlarged, and not their winners.
    patch: the networks read and draw squares of this many pixels a side, in place of pixels.
    kernel: the side of their convolutions.
    foreground_margin: the shared read-out's rule, which takes a plain ground out of the slots.
    """

    version = 1
    readout = "alpha masks"
    readout_options = ("foreground_margin",)
    adjustable_options = ("num_objects", "slots", "iterations")
    scoring_noise: Tensor

    def __init__(
        self,
        image_shape: tuple[int, int, int],
        num_objects: int,
        slots: int | None = None,
        slot_size: int | None = None,
        iterations: int = 3,
        width: int = 32,
        decoder: str | None = None,
        decoder_width: int | None = None,
        feature_input: bool = False,
        mlp_factor: int = 2,
        soft_masks: bool = False,
        patch: int = 1,
        kernel: int = 5,
        foreground_margin: float | None = None,
    ) -> None:
        super().__init__(image_shape, num_objects)
        slots = num_objects + 1 if slots is None else slots
        published = (256, "mlp", 1024) if feature_input else (64, "conv", 32)
        slot_size = published[0] if slot_size is None else slot_size
        decoder = published[1] if decoder is None else decoder
        decoder_width = published[2] if decoder_width is None else decoder_width
        check_at_least(2, slots=slots, slot_size=slot_size, width=width)
        check_at_least(1, iterations=iterations, decoder_width=decoder_width, mlp_factor=mlp_factor)
        check_at_least(1, patch=patch, kernel=kernel)
        check_choice("decoder", decoder, DECODERS)
        if kernel % 2 == 0:
            raise UserError(f"kernel must be odd, not {kernel}")
        if patch > min(self.image_shape[1:]):
            raise UserError(f"patch={patch} is larger than the images")
        self.feature_input, self.soft_masks = feature_input, soft_masks
        self.patch = patch
        self._ground = Readout().updated(foreground_margin=foreground_margin)
        self.knows_background = foreground_margin is not None and not feature_input
        channels = self.image_shape[0] * patch**2
        rows, columns = (math.ceil(side / patch) for side in self.image_shape[1:])
        feature_size = slot_size if feature_input else width
        if feature_input:
            self.project = _mlp(channels, channels, feature_size)
        else:
            self.encoder = ConvEncoder((channels, rows, columns), width, kernel)
            self.project = _mlp(width, width, feature_size)
        self.competition = SlotCompetition(feature_size, slot_size, iterations, mlp_factor)
        # A decoder adds one alpha logit, and a patch needs one for each pixel.
        drawn = channels + patch**2 - 1, rows, columns
        self.decoder = DECODERS[decoder](drawn, slot_size, decoder_width, kernel)
        self.register_buffer("scoring_noise", fixed_noise(slots, slot_size), persistent=False)
        # Keras's start, which the published model has. PyTorch's lets the signal fade with depth.
        for layer in self.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d | nn.ConvTranspose2d):
                nn.init.xavier_uniform_(layer.weight)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)

    def forward(self, images: Tensor) -> TrainingOutput:
        noise = torch.randn_like(self.scoring_noise.expand(len(images), -1, -1).contiguous())
        _, contents, logits = self._decompose(images, noise)
        reconstruction = _blend(contents, logits)
        # The published loss is taken on images in [-1, 1].
        weight = 1 if self.feature_input else 4
        loss = weight * F.mse_loss(reconstruction, images)
        return TrainingOutput({"reconstruction": loss}, reconstruction)

    def find_objects(self, images: Tensor) -> Segmentation:
        noise = self.scoring_noise.expand(len(images), -1, -1)
        slots, contents, logits = self._decompose(images, noise)
        labels = logits.max(1).indices
        if self.feature_input:
            shares = logits.softmax(1) if self.soft_masks else None
            return Segmentation(labels, objects=slots, shares=shares)
        amodal = amodal_masks(images, contents, logits)
        if self.knows_background:
            painter = painting_slot(images, contents, logits)
            labels = (painter + 1) * foreground(images, self._ground)
        return Segmentation(labels, amodal, slots, _blend(contents, logits).clamp(0, 1))

    def and_bare(self) -> tuple[Self, Self | None]:
        bare = copy.copy(self)
        bare.knows_background = False
        return self, bare if self.knows_background else None

    def _decompose(self, images: Tensor, noise: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Slots [B, K, D], their contents [B, K, C, H, W] and alpha logits [B, K, H, W]."""
        height, width = images.shape[2:]
        if self.patch > 1:
            padded = F.pad(images, (0, -width % self.patch, 0, -height % self.patch))
            images = F.pixel_unshuffle(padded, self.patch)
        features = images.flatten(2).mT if self.feature_input else self.encoder(2 * images - 1)
        slots = self.competition(self.project(features.to(noise.dtype)), noise)
        decoded = self.decoder(slots.flatten(0, 1))
        if self.patch > 1:
            decoded = F.pixel_shuffle(decoded, self.patch)[..., :height, :width]
        decoded = decoded.unflatten(0, slots.shape[:2]).to(slots.dtype)
        contents = decoded[:, :, :-1]
        return slots, contents if self.feature_input else (contents + 1) / 2, decoded[:, :, -1]


def _blend(contents: Tensor, logits: Tensor) -> Tensor:
    return (contents * logits.softmax(1)[:, :, None]).sum(1)


def painting_slot(images: Tensor, contents: Tensor, logits: Tensor) -> Tensor:
    """[B, H, W]: the slot that supplies most of each pixel's difference from a plain ground.

    On a faint pixel, a slot that only paints the ground may have the largest alpha.
    """
    ground = fit_ground(images)
    paint = (contents - ground.surface[:, None]).abs().amax(2)
    paint = torch.where(ground.is_plain()[:, None, None, None], paint, 1)
    return (logits.softmax(1) * paint).max(1).indices


def amodal_masks(images: Tensor, contents: Tensor, logits: Tensor) -> Tensor:
    """Bool [B, K, H, W]: where each slot would show if only the background slot opposed it.

    The background slot is the one that wins most pixels. Slots often share the ground among
    themselves, so pixels that a slot paints in the image's median colour are left out.
    """
    visible = logits == logits.amax(1, keepdim=True)
    background = visible.sum((2, 3), keepdim=True).argmax(1, keepdim=True)
    in_front = visible | (logits > logits.take_along_dim(background, 1))
    ground = images.flatten(2).median(2).values[:, None, :, None, None]
    return in_front & ((contents.clamp(0, 1) - ground).abs().amax(2) > _CONTRAST)
