"""A deep Boltzmann machine, read out by synchrony (Reichert and Serre 2014).

It is trained with real values, a layer at a time. To segment, every unit gets a phase as well,
and the phases of the pixels settle while their magnitudes are held at the image.
"""

import math
from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from baselines.noise import fixed_noise
from baselines.phases import phase_points
from baselines.rbm import RBM, Links, local_fields
from ocl_orthorf.equations import length, unit
from ocl_orthorf.errors import UserError, check_at_least
from ocl_orthorf.interface import TrainingOutput
from ocl_orthorf.readout import CLUSTERS, Readout
from ocl_orthorf.readout.model import ReadoutModel
from ocl_orthorf.readout.stage import Maps
from ocl_orthorf.warmups import WarmingUp

MAX_VALUES = 4 * 128 * 128
# Along a longer side, the first layer's fields grow and spread out instead of multiplying.
_FULL_DETAIL = 32
_FIRST_FIELD, _FIRST_MAPS = 7, 2
_SECOND_FIELD, _SECOND_MAPS = 10, 4


def _plan_fields(image_shape: tuple[int, int, int], top_units: int) -> list[Tensor]:
    def place(side: int, field: int) -> tuple[int, int]:
        """The extent of a field along one side, and how many there are."""
        detail = min(side, _FULL_DETAIL)
        field = min(field, detail)
        return math.ceil(field * side / detail), detail - field + 1

    plans = []
    source = image_shape
    for field, maps in [(_FIRST_FIELD, _FIRST_MAPS), (_SECOND_FIELD, _SECOND_MAPS)]:
        (height, rows), (width, columns) = (place(side, field) for side in source[1:])
        plans.append(local_fields(source, (height, width), (maps, rows, columns)))
        source = (maps, rows, columns)
    return [*plans, local_fields(source, source[1:], (top_units, 1, 1))]


def _size(values: Tensor) -> Tensor:
    return length(values[:, :2].transpose(0, 1))


def synchronise(drive: Tensor, bias: Tensor) -> Tensor:
    """Units' new states from their summed input, both [units, 3, B]: real, imaginary, magnitude.

    The rate rises with the length of the complex input, which rewards agreeing phases, and as much
    with the input of a real-valued net, which keeps inhibition inhibiting.
    """
    size = _size(drive)
    rate = (0.5 * (size + drive[:, 2]) + bias).sigmoid()
    states = drive * (rate / size)[:, None]
    states[:, 2] = rate
    return states


class DBM(WarmingUp, ReadoutModel):
    """Two hidden layers with local receptive fields under a fully connected one."""

    version = 1
    readout_options = (*ReadoutModel.readout_options, "iterations")
    first_phases: Tensor

    def __init__(
        self,
        image_shape: tuple[int, int, int],
        num_objects: int,
        top_units: int = 676,
        steps_per_layer: int = 30000,
        gibbs_steps: int = 1,
        chains: int = 0,
        initial_bias: float = -4.0,
        iterations: int = 100,
        readout: Readout = CLUSTERS,
    ) -> None:
        super().__init__(image_shape, num_objects, readout)
        check_at_least(1, top_units=top_units, gibbs_steps=gibbs_steps, iterations=iterations)
        check_at_least(0, steps_per_layer=steps_per_layer, chains=chains)
        if (values := math.prod(self.image_shape)) > MAX_VALUES:
            raise UserError(
                f"The DBM takes at most {MAX_VALUES} values an image (4×128×128), not {values}"
            )
        self.steps_per_layer = steps_per_layer
        self.gibbs_steps = gibbs_steps
        self.iterations = iterations
        plans = _plan_fields(self.image_shape, top_units)
        layers = nn.ModuleList(
            RBM(visible, fields, chains, initial_bias)
            for visible, fields in zip([values, *map(len, plans[:-1])], plans, strict=True)
        )
        self.layers = cast(Sequence[RBM], layers)
        # A ramp of one step hands learning over to the next layer.
        turns = [layer * steps_per_layer for layer in range(1, len(plans))]
        self.plan_warmups(*[(turn - 1, turn) if turn else None for turn in turns], saved=False)
        # A pixel's channels start at one phase.
        phases = unit(fixed_noise(2, values // image_shape[0])).T.repeat(image_shape[0], 1)
        self.register_buffer("first_phases", phases[:, :, None], persistent=False)

    def forward(self, images: Tensor) -> TrainingOutput:
        self.count_pass()
        begun = [1.0, self.ramp(0), self.ramp(1), 0.0]
        losses = {}
        data = images.flatten(1)
        for index, layer in enumerate(self.layers):
            loss, data = layer(data, self.gibbs_steps)
            learning = begun[index] - begun[index + 1] if self.steps_per_layer else 1.0
            losses[f"layer_{index + 1}"] = learning * loss
        return TrainingOutput(losses)

    def maps(self, images: Tensor) -> Maps:
        links = [Links(layer) for layer in self.layers]
        rates = images.flatten(1).T.contiguous()
        pixels = self._settle(rates, links).unflatten(0, self.image_shape).permute(3, 4, 1, 2, 0)
        return Maps(phase_points(pixels), self._reconstruct(rates, links).T.reshape_as(images))

    def no_weight_decay(self) -> set[str]:
        return {name for name, _ in self.named_parameters() if name.endswith("bias")}

    def _reconstruct(self, rates: Tensor, links: list[Links]) -> Tensor:
        """Real-valued probabilities [C·H·W, B], up to the top layer and down again."""
        for link in links:
            rates = (link.up(rates) + link.hidden_bias).sigmoid()
        for link in reversed(links):
            rates = (link.down(rates) + link.visible_bias).sigmoid()
        return rates

    def _settle(self, rates: Tensor, links: list[Links]) -> Tensor:
        """The complex pixels [C·H·W, 2, B] after the iterations, for magnitudes [C·H·W, B]."""
        held = rates[:, None]
        phases = self.first_phases
        states: list[Tensor] = []
        for _ in range(self.iterations):
            earlier, states = states, [torch.cat([held * phases, held], 1)]
            for index, link in enumerate(links):
                drive, bias = link.up(states[-1]), link.hidden_bias
                if index + 2 < len(earlier):
                    # Each of the two machines learnt to drive this layer alone: take their mean.
                    drive = drive.lerp_(links[index + 1].down(earlier[index + 2]), 0.5)
                    bias = (bias + links[index + 1].visible_bias) / 2
                states.append(synchronise(drive, bias))
            feedback = links[0].down(states[1][:, :2])
            phases = feedback / _size(feedback)[:, None]
        return held * phases
