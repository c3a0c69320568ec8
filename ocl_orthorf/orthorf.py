"""OrthoRF (Touska et al., ICLR 2026): RF with competition between components, and the Gram loss.

`equations.py` has both, and the layer that they act in.
"""

import torch.nn.functional as F
from torch import Tensor

from ocl_orthorf.aids import Aids, Warmups
from ocl_orthorf.equations import gram_loss
from ocl_orthorf.errors import check_at_least
from ocl_orthorf.guides import Guides
from ocl_orthorf.interface import TrainingOutput
from ocl_orthorf.kernels.branches import start_branch
from ocl_orthorf.readout import Readout
from ocl_orthorf.rotating.autoencoder import Network, latent_of
from ocl_orthorf.rotating.model import RotatingModel
from ocl_orthorf.warmups import WarmingUp


class OrthoRF(WarmingUp, RotatingModel):
    """competition: the softmax over components, in every layer. gram_weight: λ."""

    version = 1

    def __init__(
        self,
        image_shape: tuple[int, int, int],
        num_objects: int,
        network: Network = Network(),
        competition: bool = True,
        gram_weight: float = 0.1,
        warmups: Warmups = Warmups(),
        aids: Aids = Aids(),
        guides: Guides = Guides(),
        readout: Readout = Readout(),
    ) -> None:
        super().__init__(image_shape, num_objects, network, aids, guides, readout)
        check_at_least(0, gram_weight=gram_weight)
        self.competes, self.gram_weight = competition, gram_weight
        self.plan_warmups(
            warmups.competition_warmup if competition else None,
            warmups.gram_warmup if gram_weight else None,
        )

    @property
    def competition(self) -> Tensor | float:
        return self.ramp(0) if self.competes else 0.0

    def set_progress(self, step: Tensor) -> None:
        super().set_progress(step)
        self.guide.set_progress(step)

    def forward(self, images: Tensor) -> TrainingOutput:
        self.count_pass()
        lesson = self.guide.lesson(images)
        images = lesson.images
        code = self.autoencoder.encode(self.autoencoder.first_map(images), self.competition)
        gram = start_branch(self._weighted_gram_loss, code) if self.gram_weight else None
        found = self.autoencoder.decode(code, self.competition)
        losses = {"reconstruction": F.mse_loss(found.reconstruction, images)}
        if gram is not None:
            losses["gram"] = gram()
        return TrainingOutput(losses | self.aided(found, lesson), found.reconstruction)

    def _weighted_gram_loss(self, code: Tensor) -> Tensor:
        return self.gram_weight * self.ramp(1) ** 3 * gram_loss(latent_of(code))
