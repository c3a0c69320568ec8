"""All that the sprite model learns: templates, colours, and how often each template is used."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

# Templates of layers are this many times finer than pixels, since layers shift by fractions.
LAYER_FINENESS = 2
# Colours lie in [0, 1] and logits in about [-6, 6], and one learning rate serves both.
_COLOUR_SCALE = 0.05
_LEAST_NOISE, _LEAST_VARIETY = 0.03, 0.005
_FIRST_NOISE = 0.1


class Start(NamedTuple):
    """templates: logits [T, h, w]. usage: [T], each one's share. variety: of their colours.

    colours: [2, C] of the ground and of any object, or [1 + T, C] where template t is layer t.
    """

    templates: Tensor
    usage: Tensor
    colours: Tensor
    variety: float
    layered: bool


class Bank(nn.Module):
    """Objects are any of the templates, or absent. Layers each have one, and fill the image."""

    def __init__(self, start: Start) -> None:
        super().__init__()
        self.layered = start.layered
        self.templates = nn.Parameter(start.templates.clone())
        # The last is the choice of no object at all.
        self.popularity = nn.Parameter(torch.cat([start.usage, start.usage.new_ones(1)]).log())
        self.repeat_bonus = nn.Parameter(torch.zeros(()))
        self.scaled_colours = nn.Parameter(start.colours / _COLOUR_SCALE)
        self.log_noise = nn.Parameter(torch.full((len(start.colours),), _FIRST_NOISE).log())
        self.log_variety = nn.Parameter(torch.full_like(start.colours, start.variety).log())
        self.register_load_state_dict_pre_hook(_take_stored_shapes)

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self.layered)

    def set_extra_state(self, state: Tensor) -> None:
        self.layered = bool(state)

    @property
    def fineness(self) -> int:
        return LAYER_FINENESS if self.layered else 1

    def palette(self, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """For the ground and `count` objects: the mean colour [1 + M, C], and two variances.

        They are that of a colour between images [1 + M, C], and of pixels around it [1 + M, 1].
        """
        rows = torch.arange(count + 1, device=self.templates.device)
        rows = rows.clamp(max=len(self.log_noise) - 1)
        variety = self.log_variety.exp().square() + _LEAST_VARIETY**2
        noise = self.log_noise.exp().square()[:, None] + _LEAST_NOISE**2
        return _COLOUR_SCALE * self.scaled_colours[rows], variety[rows], noise[rows]

    def log_prior(self, held: Tensor) -> Tensor:
        """Of each choice [..., T + 1], given how many other objects took it [..., T + 1]."""
        is_template = torch.arange(held.shape[-1], device=held.device) < len(self.templates)
        return (self.popularity + self.repeat_bonus * ((held > 0) & is_template)).log_softmax(-1)


def _take_stored_shapes(bank: Bank, stored: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """The training images decide how many templates there are, and how large."""
    for name, parameter in bank.named_parameters():
        if (like := stored.get(prefix + name)) is not None and like.shape != parameter.shape:
            parameter.data, parameter.grad = parameter.new_empty(like.shape), None
