"""Drives a user's checkouts of the published code, so that it can be timed beside ours.

Each is built from its own YAML. Images are already on the device, so no data loader counts.
"""

import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from omegaconf import OmegaConf
from torch import Tensor, nn

from ocl_orthorf.errors import UserError

Step = Callable[[], None]


def _imported(checkout: Path, module: str) -> Any:
    sys.path.insert(0, str(checkout))
    try:
        return import_module(module)
    except ImportError as error:
        raise UserError(f"The code in {checkout} cannot be imported: {error}") from error
    finally:
        sys.path.remove(str(checkout))


def _options(checkout: Path, experiment: str, **changes: Any) -> Any:
    configs = checkout / "codebase/config"
    files = configs / "config.yaml", configs / f"experiment/{experiment}.yaml"
    return OmegaConf.merge(*map(OmegaConf.load, files), changes)


def _adam_step(model: nn.Module, loss: Callable[[], Tensor], clip: float | None = None) -> Step:
    optimiser = torch.optim.Adam(model.parameters(), 4e-4)

    def step() -> None:
        optimiser.zero_grad()
        loss().backward()
        if clip:
            nn.utils.clip_grad_norm_(model.parameters(), clip)
        optimiser.step()

    return step


def _rf_options(checkout: Path, batch: int) -> Any:
    size = {"hidden_dim": 64, "linear_dim": 128, "rotation_dimensions": 5}
    return _options(checkout, "4Shapes", model=size, input={"batch_size": batch})


def rf_step(checkout: Path, images: Tensor) -> Step:
    """At d=64 and n=5."""
    options = _rf_options(checkout, len(images))
    network = _imported(checkout, "codebase.model.RotatingAutoEncoder").RotatingAutoEncoder
    model = network(options).to(images.device)
    return _adam_step(model, lambda: model(images, {})[0], options.training.gradient_clip)


def rf_scoring(checkout: Path, features: Tensor, labels: Tensor) -> Step:
    """Its k-means and metrics on features [B, n, H, W]."""
    score = _imported(checkout, "codebase.utils.rotation_utils").run_evaluation
    options, truth = _rf_options(checkout, len(labels)), {"pixelwise_instance_labels": labels.cpu()}
    return lambda: score(options, features[:, :, None], truth)


def cae_step(checkout: Path, images: Tensor) -> Step:
    options = _options(checkout, "CAE_3Shapes", input={"batch_size": len(images)})
    # Its modules import each other, and only this order works.
    _imported(checkout, "codebase.model.model_utils")
    network = _imported(checkout, "codebase.model.ComplexAutoEncoder").ComplexAutoEncoder
    model = network(options).to(images.device)
    return _adam_step(model, lambda: model(images, None, step=1)["loss"])


def slot_attention_step(checkout: Path, images: Tensor) -> Step:
    """object-centric-library's, with five slots. It takes only colour."""
    height, width = images.shape[2:]
    dataset = {"dataset": {"height": height, "width": width, "max_num_objects": 5}}
    config = OmegaConf.merge(OmegaConf.load(checkout / "config/model/slot-attention.yaml"), dataset)
    options: Any = OmegaConf.to_container(config.model, resolve=True)
    module, _, name = options.pop("_target_").rpartition(".")
    network = getattr(_imported(checkout, module), name)
    model = network(height=height, width=width, **options).to(images.device)
    return _adam_step(model, lambda: model(images)["loss"])
