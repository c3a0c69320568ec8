"""Natural images: a model finds objects in the frozen features of a timm backbone."""

import hashlib
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ocl_orthorf.errors import UserError, unknown_name
from ocl_orthorf.interface import ObjectCentricModel, Segmentation, TrainingOutput
from ocl_orthorf.readout.model import ReadoutModel


class Backbone(nn.Module):
    """Grey or RGB images [B, C, H, W] in [0, 1], of any size, to features [B, D, h, w].

    feature_shape: (D, h, w).
    digest: tells one set of weights from another.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, layer: int = -1, pretrained: bool = True) -> None:
        super().__init__()
        import timm

        # This also refuses `hf-hub:…` and `local-dir:…`, which a stranger's run could name.
        if ":" in name or not timm.is_model(name):
            raise unknown_name("timm model", name, timm.list_pretrained())
        # Random weights must be the same whenever a run is loaded.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            try:
                network = timm.create_model(
                    name, pretrained=pretrained, features_only=True, out_indices=(layer,)
                )
            except Exception as error:
                cause = str(error).partition("\n")[0] or repr(error)
                raise UserError(f"Cannot load layer {layer} of {name}: {cause}") from error
        data = timm.data.resolve_model_data_config(network)
        self.network = network.requires_grad_(False).eval()
        self.input_size = tuple(data["input_size"][1:])
        self.channels_last = getattr(network, "output_fmt", None) == "NHWC"
        self.register_buffer("mean", torch.tensor(data["mean"])[:, None, None], persistent=False)
        self.register_buffer("std", torch.tensor(data["std"])[:, None, None], persistent=False)
        depth, height, width = self(torch.zeros(1, 3, *self.input_size)).shape[1:]
        self.feature_shape = (depth, height, width)
        samples = [weight.flatten()[:256] for weight in network.parameters()]
        self.digest = hashlib.sha256(torch.cat(samples).numpy().tobytes()).hexdigest()[:16]

    def train(self, mode: bool = True) -> Self:
        """Frozen statistics and no dropout, whatever the mode of the model around it."""
        return super().train(False)

    @torch.no_grad()
    def forward(self, images: Tensor) -> Tensor:
        if images.shape[2:] != self.input_size:
            images = F.interpolate(images, self.input_size, mode="bilinear", antialias=True)
        (features,) = self.network((images - self.mean) / self.std)
        return features.permute(0, 3, 1, 2) if self.channels_last else features


class FeatureModel(ObjectCentricModel):
    """Takes plain images, and gives the masks of `head` at their size. Only `head` is trained."""

    def __init__(
        self, image_shape: tuple[int, int, int], backbone: Backbone, head: ObjectCentricModel
    ) -> None:
        super().__init__(image_shape, head.num_objects)
        if image_shape[0] not in (1, 3):
            raise UserError(f"A backbone takes grey or RGB images, not {image_shape[0]} channels")
        self.backbone, self.head = backbone, head
        self.readout, self.knows_background = head.readout, head.knows_background

    def forward(self, images: Tensor) -> TrainingOutput:
        return TrainingOutput(self.head(self.backbone(images)).losses)

    def set_progress(self, step: Tensor) -> None:
        self.head.set_progress(step)

    def trained_part(self) -> ObjectCentricModel:
        return self.head

    def steps_to_warm_up(self) -> int:
        return self.head.steps_to_warm_up()

    def no_weight_decay(self) -> set[str]:
        return {f"head.{name}" for name in self.head.no_weight_decay()}

    def has_fused_kernels(self, device: torch.device) -> bool:
        return self.head.has_fused_kernels(device)

    def find_objects(self, images: Tensor) -> Segmentation:
        """Gives no reconstruction and no amodal masks, and patches are clustered only once.

        Completed shapes are read against a plain ground. On features they cover everything.
        """
        found = self.head.find_objects(self.backbone(images))

        def enlarge(maps: Tensor) -> Tensor:
            return F.interpolate(maps.float(), images.shape[2:], mode="bilinear")

        if isinstance(self.head, ReadoutModel) and self.head.reading.mode_filter:
            labels = _mode_filtered(found.labels, images.shape[2:])
        else:
            # Each label's own mask is interpolated, never the ids.
            hard = F.one_hot(found.labels.long()).permute(0, 3, 1, 2)
            labels = enlarge(hard if found.shares is None else found.shares).max(1).indices
        return Segmentation(
            labels,
            objects=found.objects,
            features=None if found.features is None else enlarge(found.features),
        )


def _mode_filtered(labels: Tensor, size: torch.Size) -> Tensor:
    """Labels [B, h, w] as blocks at `size`. A pixel takes the commonest within a block's side."""
    from skimage.filters.rank import modal
    from skimage.morphology import disk

    blocks = F.interpolate(labels[:, None].float(), size)[:, 0].cpu().numpy()
    around, ids = disk(size[0] // labels.shape[1]), "uint8" if labels.max() < 256 else "uint16"
    return torch.stack([torch.from_numpy(modal(m.astype(ids), around)) for m in blocks]).to(labels)


def backbone_digest(model: ObjectCentricModel) -> str | None:
    return model.backbone.digest if isinstance(model, FeatureModel) else None
