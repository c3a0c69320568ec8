"""OrthoRF, and the interface that every object-discovery model in the benchmark follows."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ocl_orthorf.errors import UserError
from ocl_orthorf.registry import list_models, register_model

if TYPE_CHECKING:
    from ocl_orthorf.building import create_model, load_model
    from ocl_orthorf.equations import gram_loss
    from ocl_orthorf.interface import ObjectCentricModel, Segmentation, TrainingOutput
    from ocl_orthorf.rotating.module import Rotating, lift
    from ocl_orthorf.tiling import segment_tiled

__all__ = [
    "ObjectCentricModel",
    "Rotating",
    "Segmentation",
    "TrainingOutput",
    "UserError",
    "create_model",
    "gram_loss",
    "lift",
    "list_models",
    "load_model",
    "register_model",
    "segment_tiled",
]

# These import torch, which listing models and `--help` should not wait for.
_LAZY_MODULES = {
    "ObjectCentricModel": "interface",
    "Segmentation": "interface",
    "TrainingOutput": "interface",
    "create_model": "building",
    "load_model": "building",
    "Rotating": "rotating.module",
    "lift": "rotating.module",
    "segment_tiled": "tiling",
    "gram_loss": "equations",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY_MODULES[name]}"), name)
