"""What the benchmark asks of a model. No label ever reaches one."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, cast

import torch
from torch import Tensor, nn

from ocl_orthorf.arrays import check_range, image_batch, joined
from ocl_orthorf.checkpoint import Checkpoint, weights_digest, write_checkpoint
from ocl_orthorf.devices import batch_size, true_float32
from ocl_orthorf.errors import UserError, check_at_least
from ocl_orthorf.formats import Levelling
from ocl_orthorf.levelling import level


@dataclass
class TrainingOutput:
    """The result of a training pass.

    losses: named scalars, already weighted. The trainer minimises their sum.
    reconstruction: [B, C, H, W] on the scale of the input, if the model makes one.
    """

    losses: dict[str, Tensor]
    reconstruction: Tensor | None = None


@dataclass
class Segmentation:
    """The objects that a model sees.

    labels: integers from 0, [B, H, W]. A model that knows the background calls it 0.
    amodal: bool [B, M, H, W], one mask per object with its hidden parts. Masks may overlap, and
        unused ones are empty.
    objects: [B, M, D], one vector per object.
    reconstruction: [B, C, H, W] in [0, 1].
    features: [B, D, H, W], the vector of each pixel that the labels were read from.
    clusters: k, where `labels` are a k-means of `features`. The `paper` protocol then clusters
        them again without the true overlap pixels.
    shares: [B, M, H, W], soft masks of which `labels` is the strongest. Over a backbone, they are
        what is enlarged to the image.
    """

    labels: Tensor
    amodal: Tensor | None = None
    objects: Tensor | None = None
    reconstruction: Tensor | None = None
    features: Tensor | None = None
    clusters: int | None = None
    shares: Tensor | None = None


class ObjectCentricModel(nn.Module, ABC):
    """A model that learns, without labels, to split images into objects.

    A subclass implements `forward` and `find_objects`. Its constructor takes `image_shape`,
    `num_objects` and then its own options as keywords.
    """

    version: int | str
    """Raise it when results change: unlike versions never pool. Unset, the source's hash serves."""

    readout_options: Sequence[str] = ()
    """Options that training ignores. Another value scores a run again, and trains nothing."""

    adjustable_options: Sequence[str] = ("num_objects",)
    """Options that shape training, yet may be changed to score a trained model."""

    readout: str = "custom"
    """How labels are read from the model, in a word or two. It is stored in each result."""

    knows_background: bool = False
    """Whether label 0 is the background. If not, it is taken to hold most of the border."""

    _levelling: Levelling = "none"
    """What its training did to each image, and so `segment` does too."""

    _origin: Checkpoint | None = None
    """How it was built, without the weights; and `_origin_weights` is their digest."""
    _origin_weights: str | None = None

    def __init__(self, image_shape: tuple[int, int, int], num_objects: int) -> None:
        """For images of shape (C, H, W) with up to `num_objects` objects, background aside."""
        super().__init__()
        channels, height, width = image_shape
        check_at_least(1, channels=channels, height=height, width=width, num_objects=num_objects)
        self.image_shape = (channels, height, width)
        self.num_objects = num_objects
        # It follows `.to()`, so that even a model without weights knows its device and type.
        self._anchor: Tensor
        self.register_buffer("_anchor", torch.zeros(()), persistent=False)

    @abstractmethod
    def forward(self, images: Tensor) -> TrainingOutput:
        """The training pass on images [B, C, H, W] in [0, 1].

        To be compiled and captured, it must not read a tensor's value on the host.
        """

    @abstractmethod
    def find_objects(self, images: Tensor) -> Segmentation:
        """The model's side of `segment`, called in evaluation mode without gradients.

        An image's result must not depend on the rest of the batch, nor change between calls.
        """

    def prepare(self, images: Any) -> str | None:
        """Called before training starts or resumes, with all the training images, and no labels.

        images: a NumPy array [N, C, H, W] of uint8, or floats in [0, 1], perhaps memory-mapped.
        What it returns is shown to the user.
        """
        return None

    def set_progress(self, step: Tensor) -> None:
        """Called before each training pass with the steps done so far, a scalar on the device.

        Keep schedules in buffers and update them in place, so that a captured step follows them.
        """

    def steps_to_warm_up(self) -> int:
        """How many steps its schedules need. A shorter run is flagged."""
        return 0

    def no_weight_decay(self) -> set[str]:
        """The names of the parameters that weight decay leaves alone."""
        return set()

    def has_fused_kernels(self, device: torch.device) -> bool:
        """Whether the model brings its own kernels for `device`, so that compiling gains little."""
        return False

    def finds_layers(self) -> bool:
        """Whether a label is a layer that fills the image, and the same layer in every image."""
        return False

    def and_bare(self) -> tuple[Self, Self | None]:
        """It, and it without the shared read-out's extras, if it uses any."""
        return self, None

    def trained_part(self) -> "ObjectCentricModel":
        """The part that learns, and that a checkpoint holds."""
        return self

    @torch.no_grad()
    @true_float32()
    def segment(self, images: Any) -> Segmentation:
        """Finds the objects in any number of images: a tensor or array, uint8 or float in [0, 1].

        Channels may be first, last or left out, and one image counts as a batch of one. A tensor's
        result is on the model's device, and an array's on the CPU.
        """
        batch, anchor = image_batch(images, self.image_shape), self._anchor
        check_range(batch)
        was_training, parts = self.training, []
        self.eval()
        try:
            for chunk in batch.split(batch_size(self.image_shape, anchor.device)):
                pixels = chunk.to(anchor.device, anchor.dtype)
                pixels = pixels / 255 if chunk.dtype == torch.uint8 else pixels
                parts.append(self._find_levelled(pixels))
        finally:
            self.train(was_training)
        if isinstance(images, Tensor):
            return parts[0] if len(parts) == 1 else joined(parts, anchor.device)
        return joined(parts, torch.device("cpu"))

    def _find_levelled(self, images: Tensor) -> Segmentation:
        levelled = level(images, self._levelling)
        found = self.find_objects(levelled.images)
        if self._levelling == "none" or getattr(found.reconstruction, "shape", 0) != images.shape:
            return found
        return replace(found, reconstruction=levelled.restore(cast(Tensor, found.reconstruction)))

    def save(self, path: Path | str) -> None:
        """Writes the file that `load_model`, `benchmark.evaluate` and `benchmark.predict` read."""
        if self._origin is None:
            raise UserError("Only a model from create_model, load_model or fit knows its options")
        weights = {name: each.cpu() for name, each in self.trained_part().state_dict().items()}
        version = self._origin.model_version
        if (digest := weights_digest(weights)) != self._origin_weights:
            # They are not the weights that its config trains, so they pool with nothing.
            version += f", weights {digest}"
        changes = {"weights": weights, "model_version": version}
        write_checkpoint(Path(path).expanduser(), self._origin.model_copy(update=changes))
