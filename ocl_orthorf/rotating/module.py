"""The rotating layer for your own networks: in PyTorch's layout, and at any image size."""

import torch.nn.functional as F
from torch import Tensor, nn

from ocl_orthorf.aids import Warmups
from ocl_orthorf.errors import UserError, check_at_least
from ocl_orthorf.rotating.layer import GatedMap, pack
from ocl_orthorf.warmups import Span, WarmingUp


def lift(images: Tensor, components: int) -> Tensor:
    """Values from 0 up, [B, C, ...], as rotating features [B, n, C, ...] in component 0."""
    check_at_least(2, components=components)
    return F.pad(images[:, None], (0, 0) * (images.ndim - 1) + (0, components - 1))


class Rotating(WarmingUp, GatedMap):
    """Makes a rotating layer of a convolution, transposed convolution or linear map without bias.

    Features have their n components after the batch: [B, n, C, H, W], or [B, n, D].
    competition: OrthoRF's softmax over the components. Without it, this is RF's layer.
    warmup: the training passes, (first, last), over which competition sets in.
    """

    def __init__(
        self,
        linear_map: nn.Module,
        components: int,
        competition: bool = True,
        warmup: Span | None = None,
        negative_slope: float = 0.0,
    ) -> None:
        check_at_least(2, components=components)
        if not isinstance(linear_map, nn.Linear | nn.modules.conv._ConvNd):
            raise UserError(f"Rotating takes a convolution or a Linear, not {type(linear_map)}")
        if linear_map.bias is not None:
            raise UserError("Build the map with bias=False: each component gets a bias of its own")
        per_row = isinstance(linear_map, nn.Linear)
        features = getattr(linear_map, "out_features" if per_row else "out_channels")
        super().__init__(linear_map, features, per_row, components, negative_slope)
        self.competes, self._channel_axis = competition, -1 if per_row else 2
        self.plan_warmups(Warmups().updated(competition_warmup=warmup).competition_warmup)

    def forward(self, features: Tensor) -> Tensor:
        self.count_pass()
        mapped = self._shared_map(pack(self._checked(features).transpose(0, 1)))
        competition = self.ramp(0) if self.competes else 0.0
        gated = self.gate(mapped.movedim(self._channel_axis, -1).contiguous(), competition)
        return gated[:-1].movedim(-1, self._channel_axis).transpose(0, 1)

    def raw(self, features: Tensor) -> Tensor:
        """f(z), before bias and competition. In a last layer, it still holds the hidden parts."""
        return self._shared_map(self._checked(features))

    def _shared_map(self, features: Tensor) -> Tensor:
        return self.map(features.flatten(0, 1)).unflatten(0, features.shape[:2])

    def _checked(self, features: Tensor) -> Tensor:
        axes = self.map.weight.ndim + 1
        wrong_axes = features.ndim < axes if self.norm.per_row else features.ndim != axes
        if wrong_axes or features.shape[1] != len(self.bias):
            raise UserError(
                f"Expected features [B, {len(self.bias)}, ...] of {axes} axes, "
                f"not {list(features.shape)}. lift(images, {len(self.bias)}) makes them"
            )
        return features
