"""What a model's recipe says for one dataset, and for a run of another length."""

from typing import Any, Literal

from hydra.core.config_loader import ConfigLoader
from omegaconf import OmegaConf

from benchmark.configuration.search import built_in_model_file, load_file
from benchmark.configuration.settings import Config, Scenes, TrainSettings
from ocl_orthorf.errors import UserError
from ocl_orthorf.options import Options, Section, parse

Seen = Literal[Scenes, "features"]


class Entry(Options):
    """It applies to its `datasets`, and to data of its `scenes` that nothing names; else to all.

    backbone: if true, it applies only to runs with one.
    like: `model/recipe` to start over from.
    """

    datasets: list[str] | None = None
    scenes: list[Seen] | None = None
    backbone: bool = False
    like: str | None = None
    model: Section | None = None
    dataset: Section | None = None
    train: Section | None = None

    @property
    def is_for_all(self) -> bool:
        return self.datasets is None and self.scenes is None


class Recipes(Options):
    """The part of a model's YAML file that is not options."""

    recipes: dict[str, list[Entry]] | None = None
    scaled_with_steps: tuple[str, ...] = ()

    @classmethod
    def of(cls, model_file: Section) -> "Recipes":
        return parse(cls, {key: model_file[key] for key in cls.model_fields if key in model_file})


def recipe_settings(
    loader: ConfigLoader,
    recipes: Recipes,
    model: str,
    recipe: str,
    dataset: str,
    scenes: Seen,
    general: Config | None = None,
) -> Config | None:
    """None if the model has no such recipe.

    A file in `model_recipe/` replaces the entries for all datasets, one in `pair_recipe/` the rest.
    general: such a file of the recipe that borrows this one.
    """
    entries = (recipes.recipes or {}).get(recipe)
    if general is None:
        general = load_file(loader, "model_recipe", f"{recipe}/{model}")
    special = load_file(loader, "pair_recipe", f"{recipe}/{model}-{dataset}")
    if entries is None and general is None and special is None:
        return None
    layers = [general or {}]
    entries = [each for each in entries or () if scenes == "features" or not each.backbone]
    named = special is not None or any(dataset in (each.datasets or ()) for each in entries)
    for entry in entries:
        by_name = special is None and dataset in (entry.datasets or ())
        by_scenes = not named and scenes in (entry.scenes or ())
        if not by_name and (general is not None or not (by_scenes or entry.is_for_all)):
            continue
        if entry.like is not None:
            lender, _, its_recipe = entry.like.partition("/")
            theirs = Recipes.of(built_in_model_file(lender))
            borrowed = recipe_settings(loader, theirs, lender, its_recipe, dataset, scenes, general)
            if borrowed is None:
                raise UserError(
                    f"like: {entry.like} names no built-in model/recipe, as cae/paper does"
                )
            layers = [borrowed]
        layers.append(entry.model_dump(include={"model", "dataset", "train"}, exclude_none=True))
    merged: Any = OmegaConf.to_container(OmegaConf.merge(*layers, special or {}))
    return merged


def shortened(settings: Config, scaled: tuple[str, ...], steps: object) -> Config:
    """For a run of fewer `steps` than the recipe's, with its warm-ups cut in proportion."""
    train, model = settings.get("train", {}), dict(settings.get("model", {}))
    planned = train.get("steps", TrainSettings().steps)
    if type(steps) is not int or type(planned) is not int or not 0 <= steps < planned:
        return settings

    def scale(value: Any) -> Any:
        match value:
            case int():
                return round(value * steps / planned)
            case [int(first), int(last)]:
                return [min(scale(first), scale(last) - 1), scale(last)] if scale(last) else None
        return value

    model |= {key: scale(model[key]) for key in scaled if key in model}
    if "warmup_steps" in train:
        train = train | {"warmup_steps": scale(train["warmup_steps"])}
    return settings | {"model": model, "train": train}
