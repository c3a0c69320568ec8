"""What a run will work on and need, said before it trains. What cannot fit is refused."""

import warnings
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import psutil
import torch
from torch import Tensor
from torch._subclasses import FakeTensorMode
from torch.autograd.graph import saved_tensors_hooks

from benchmark.datasets.base import SPLITS
from benchmark.specs import TrainingSpec
from ocl_orthorf.building import build_model
from ocl_orthorf.errors import UserError

# Weights, their gradients twice over, two moments, the decay, and a copy to save.
_BYTES_PER_PARAMETER = 7 * 4
_BYTES_OF_TORCH = 0.7e9
# Of what an eager float32 pass keeps for its gradients. A compiled bf16 one keeps this little.
_LEAST_SHARE_KEPT = 0.25


class Size(NamedTuple):
    parameters: int
    activation_bytes: int


def announce(spec: TrainingSpec, device: torch.device) -> None:
    data, (channels, height, width) = spec.data, spec.data.image_shape
    counts = ", ".join(f"{len(data.split(name)):,} {name}" for name in SPLITS)
    tiled = data.split("test").images.shape[2:] != (height, width)
    print(
        f"Data: {width}×{height}{' tiles' * tiled}, {channels} channel{'s' * (channels > 1)}; "
        f"{counts}; num_objects={spec.num_objects}.",
        *data.notes,
        flush=True,
    )
    if (size := _size(spec)) is None:
        return
    fixed = _BYTES_OF_TORCH + _BYTES_PER_PARAMETER * size.parameters
    most, least = (fixed + share * size.activation_bytes for share in (1, _LEAST_SHARE_KEPT))
    if least > (memory := _memory(device)):
        raise UserError(
            f"This run needs {least / 1e9:,.0f} to {most / 1e9:,.0f} GB for "
            f"{size.parameters:,} parameters, and {device} has {memory / 1e9:.0f} GB. Lower "
            f"dataset.size (with dataset.fit=tile, nothing is lost), the {spec.num_objects} of "
            "model.num_objects, model.width or train.batch_size"
        )
    print(f"Model: {size.parameters:,} parameters, in up to about {most / 1e9:.1f} GB.", flush=True)


def _size(spec: TrainingSpec) -> Size | None:
    """From tensors without data. None for a model that cannot do without."""
    if spec.backbone is not None:
        return None
    shape, parameters = spec.data.image_shape, 0
    build = partial(build_model, spec.config, shape, spec.num_objects, spec.model_class, True)
    kept: dict[int, Tensor] = {}

    def keep(tensor: Tensor) -> Tensor:
        base = tensor if tensor._base is None else tensor._base
        kept[id(base)] = base
        return tensor

    with suppress(Exception), warnings.catch_warnings(), torch.random.fork_rng([]):
        warnings.simplefilter("ignore")
        with torch.device("meta"):
            parameters = sum(each.numel() for each in build().parameters() if each.requires_grad)
        if parameters:
            # Unlike those on `meta`, these seem to lie on the CPU, which autocast needs.
            with FakeTensorMode(allow_non_fake_inputs=True), saved_tensors_hooks(keep, keep):
                build()(torch.empty(spec.train.batch_size, *shape))
    return Size(parameters, sum(each.nbytes for each in kept.values())) if parameters else None


def _memory(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return psutil.virtual_memory().total
