"""A real-valued autoencoder on CAE's skeleton: the control for reconstruction."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ocl_orthorf.interface import ObjectCentricModel, Segmentation, TrainingOutput
from ocl_orthorf.rotating.layer import at_least_float32
from ocl_orthorf.rotating.normalisation import Normalisation
from ocl_orthorf.rotating.skeleton import LayerPlan, LinearMap, plan_layers


class PlainLayer(nn.Module):
    """A linear map, normalisation and ReLU on channels-last features."""

    def __init__(self, plan: LayerPlan) -> None:
        super().__init__()
        self.map = LinearMap(plan)
        self.norm = Normalisation(plan.features, per_row=plan.kind == "linear")

    def forward(self, features: Tensor) -> Tensor:
        mapped = self.map(features)
        rows = at_least_float32(mapped.reshape(-1, self.map.plan.features))
        return self.norm(rows).relu().to(mapped.dtype).view_as(mapped)


class AE(ObjectCentricModel):
    """It has no notion of objects, so it puts every pixel in one segment."""

    version = 1
    readout = "none"

    def __init__(
        self, image_shape: tuple[int, int, int], num_objects: int, width: int = 32
    ) -> None:
        super().__init__(image_shape, num_objects)
        *hidden, last = plan_layers(self.image_shape, width)
        self.layers = nn.Sequential(*map(PlainLayer, hidden), LinearMap(last))
        self.output_shift = nn.Parameter(torch.zeros(last.features))

    def forward(self, images: Tensor) -> TrainingOutput:
        logits = self.layers(images.permute(0, 2, 3, 1)) + self.output_shift
        reconstruction = logits.sigmoid().permute(0, 3, 1, 2)
        loss = F.mse_loss(reconstruction, images)
        return TrainingOutput({"reconstruction": loss}, reconstruction)

    def find_objects(self, images: Tensor) -> Segmentation:
        labels = torch.zeros_like(images[:, 0], dtype=torch.int64)
        return Segmentation(labels, reconstruction=self(images).reconstruction)

    def no_weight_decay(self) -> set[str]:
        return {"output_shift"}
