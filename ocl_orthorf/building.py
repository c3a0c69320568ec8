"""Models from their options, and from checkpoints. No `_target_` is ever imported here."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, get_args

import torch

from ocl_orthorf.backbone import Backbone, FeatureModel, backbone_digest
from ocl_orthorf.checkpoint import Checkpoint, read_checkpoint, weights_digest
from ocl_orthorf.devices import find_device
from ocl_orthorf.errors import UserError, check_choice
from ocl_orthorf.formats import Levelling
from ocl_orthorf.interface import ObjectCentricModel
from ocl_orthorf.levelling import level
from ocl_orthorf.options import Section, call_with_options, option_defaults, with_defaults
from ocl_orthorf.readout import READOUT_OPTIONS
from ocl_orthorf.registry import MODELS
from ocl_orthorf.versions import model_version

ModelClass = Callable[..., ObjectCentricModel]


def create_model(
    name: str, image_shape: tuple[int, int, int] = (1, 32, 32), num_objects: int = 2, **options: Any
) -> ObjectCentricModel:
    """An untrained model for images of shape (C, H, W) that hold up to `num_objects` objects."""
    factory = MODELS.get(name)
    config = {"model": with_defaults({"name": name, **options}, factory)}
    model = build_model(config, image_shape, num_objects)
    model._origin = Checkpoint(
        config=config,
        model_version=model_version(factory),
        image_shape=model.image_shape,
        num_objects=num_objects,
        weights={},
    )
    return model


def load_model(
    run: Path | str, device: torch.device | str = "cpu", model_class: ModelClass | None = None
) -> ObjectCentricModel:
    """The model of a run folder, a checkpoint file or shipped weights, in evaluation mode.

    Only registered models are built. For any other, pass its class as `model_class`.
    """
    return restore_model(read_checkpoint(run), device, model_class)


def model_factory(section: Mapping[str, Any], model_class: ModelClass | None) -> ModelClass:
    if model_class is None and "_target_" in section:
        raise UserError(
            "This run's model is not a registered one. If you trust the class "
            f"{section['_target_']!r}, name it yourself with model_class=…"
        )
    return model_class or MODELS.get(section["name"])


def build_model(
    config: Mapping[str, Any],
    image_shape: tuple[int, int, int],
    num_objects: int,
    model_class: ModelClass | None = None,
    trains_on_levelled: bool = False,
) -> ObjectCentricModel:
    """The untrained model of a config's `model`, `backbone` and `train.levelling`.

    trains_on_levelled: the caller levels the images of the training pass, once and for all.
    """
    factory = model_factory(config["model"], model_class)
    options = {"num_objects": num_objects, **config["model"], "image_shape": image_shape}
    name, _, backbone = options.pop("name"), options.pop("_target_", None), None
    if config.get("backbone") is not None:
        if "feature_input" not in option_defaults(factory):
            raise UserError(f"The model {name} takes no backbone: it lacks feature_input")
        backbone = call_with_options(Backbone, config["backbone"], "backbone")
        options |= {"image_shape": backbone.feature_shape, "feature_input": True}
    model = call_with_options(factory, options, f"model {name}")
    if not isinstance(model, ObjectCentricModel):
        raise UserError(f"The model {name} must be an ObjectCentricModel, not {type(model)}")
    if (levelling := config.get("train", {}).get("levelling", "none")) != "none":
        check_choice("levelling", levelling, get_args(Levelling))
        if backbone is not None:
            raise UserError(f"A backbone takes images as they are, so not levelling={levelling}")
        model._levelling = levelling
        if not trains_on_levelled:
            model.register_forward_pre_hook(_level_input)
    return model if backbone is None else FeatureModel(image_shape, backbone, model)


def _level_input(model: ObjectCentricModel, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    return level(inputs[0], model._levelling).images, *inputs[1:]


def restore_model(
    checkpoint: Checkpoint,
    device: torch.device | str = "cpu",
    model_class: ModelClass | None = None,
    changes: Section | None = None,
) -> ObjectCentricModel:
    """changes: options to score it with, from `scoring_changes`."""
    target_device = find_device(device)
    config = checkpoint.config | {"model": checkpoint.config["model"] | (changes or {})}
    # Loading a model should not move the caller's random numbers on.
    with torch.random.fork_rng(devices=[]):
        model = build_model(config, checkpoint.image_shape, checkpoint.num_objects, model_class)
    load_weights(model, checkpoint)
    model._origin = checkpoint.model_copy(update={"weights": {}, "training": None})
    model._origin_weights = weights_digest(model.trained_part().state_dict())
    return model.to(target_device).eval()


def scoring_changes(checkpoint: Checkpoint, factory: ModelClass, options: Section) -> Section:
    """Those of `options` that differ from a run's. One that only training reads is refused."""
    stored = {"num_objects": checkpoint.num_objects}
    stored |= with_defaults(checkpoint.config["model"], factory)
    if options.get("name", stored["name"]) != stored["name"] or "_target_" in options:
        raise UserError("A run's model is fixed. Only its read-out can change: model.option=…")
    allowed = [
        *getattr(factory, "readout_options", ()),
        *getattr(factory, "adjustable_options", ObjectCentricModel.adjustable_options),
    ]
    changes = {key: value for key, value in options.items() if stored.get(key, ...) != value}
    for key in changes:
        check_choice("option of the model:", key, {*stored, *allowed})
        if key not in allowed:
            raise UserError(
                f"model.{key} is a training option, so only benchmark.run can change it. "
                f"A trained model takes: {', '.join(allowed)}"
            )
    if stored.get("piece_rules") == 1 and changes.keys() & READOUT_OPTIONS:
        changes["piece_rules"] = options.get("piece_rules", 2)
    return changes


def load_weights(model: ObjectCentricModel, checkpoint: Checkpoint) -> None:
    if checkpoint.backbone_digest != backbone_digest(model):
        raise UserError("The backbone's weights are not those that this run was trained with")
    try:
        model.trained_part().load_state_dict(checkpoint.weights)
    except RuntimeError as error:
        cause = str(error).splitlines()[-1].strip()[:200]
        raise UserError(f"The saved weights do not fit the model's code: {cause}") from error
