"""From overrides to a plain config: defaults, then files, the recipe and the command line."""

import copy
import itertools
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, get_args

from hydra.core.config_loader import ConfigLoader
from omegaconf import DictConfig, OmegaConf

from benchmark.configuration.overrides import (
    CHOICE_GROUPS,
    DATA_PATHS,
    one_line_errors,
    parse_override,
    set_values,
    sweep_values,
)
from benchmark.configuration.recipes import Recipes, recipe_settings, shortened
from benchmark.configuration.search import Stored, built_in_model_file, config_loader, load
from benchmark.configuration.settings import Config, Scenes, default_config, flatten
from ocl_orthorf.errors import UserError, check_choice
from ocl_orthorf.options import Section
from ocl_orthorf.registry import DATASETS, MODELS

NO_RECIPE = "none"
RECIPES = ("fast", "emergent", "paper")
_REGISTRIES = {"model": MODELS, "dataset": DATASETS}


def compose_config(overrides: Sequence[str], values: Mapping[str, Any] | None = None) -> Config:
    """The config of one run, such as `compose_config(["model=rf", "train.steps=100"])`.

    values: further overrides as Python values, by dotted key.
    """
    composer = _Composer(overrides)
    composer.values += (values or {}).items()
    return composer.config()


def compose_sweep(overrides: Sequence[str]) -> list[Config]:
    """One config for each combination of the values in overrides such as `seed=0,1,2`."""
    loader = loader_for(overrides)
    with one_line_errors():
        axes = [sweep_values(override, loader) for override in overrides]
    composed: dict[str, DictConfig] = {}
    return [_Composer(each, composed).config() for each in itertools.product(*axes)]


def compose_section(group: str, overrides: Sequence[str]) -> Section:
    """The `model` or `dataset` section alone. If no override chooses one, only the options."""
    if group in (composer := _Composer(overrides)).choices:
        return composer.config()[group]
    return override_stored({group: {}}, overrides)[group]


def override_stored(stored: Config, overrides: Sequence[str]) -> Config:
    """Nothing in `stored` is interpolated, since it may be a stranger's."""
    composer = _Composer(overrides)
    if composer.chosen:
        raise UserError(f"A stored run keeps its choices, so leave out {composer.chosen[0]}")
    with one_line_errors():
        config = OmegaConf.create(stored)
        set_values(config, composer.values)
        return _with_whole_paths(OmegaConf.to_container(config))


def choice_names(group: str, loader: ConfigLoader) -> list[str]:
    """What `model=`, `dataset=`, `recipe=` or `backbone=` may be set to."""
    registered = _REGISTRIES[group].names() if group in _REGISTRIES else []
    return sorted({*loader.get_group_options(group), *registered})


def loader_for(overrides: Sequence[str]) -> ConfigLoader:
    folders = [each.partition("=")[2] for each in overrides if each.startswith("config_dir=")]
    return config_loader(tuple(Path(folder).expanduser().resolve() for folder in folders))


class _Composer:
    """Hydra picks the files. Values are set here, to name the nearest option when one is wrong."""

    def __init__(self, overrides: Sequence[str], composed: dict[str, DictConfig] | None = None):
        self.loader = loader_for(overrides)
        self.composed = {} if composed is None else composed
        self.choices: dict[str, str] = {}
        self.chosen: list[str] = []
        self.values: list[tuple[str, Any]] = []
        self.groups = {*self.loader.list_groups(""), *CHOICE_GROUPS}
        for override in overrides:
            key, _, text = override.partition("=")
            if key.lstrip("+") in self.groups and text:
                if "," in text:
                    raise UserError(f"To sweep over {override}, add -m")
                self.choices[key.lstrip("+")] = text
                self.chosen.append(override)
            elif key != "config_dir":
                self.values.append(parse_override(override))

    def config(self) -> Config:
        with one_line_errors():
            files = self._files({})
            model, recipe, dataset = (files.choices[key] for key in ("model", "recipe", "dataset"))
            recipes = Recipes.of(_plain(files.model))
            if recipes.recipes is None:
                recipes = Recipes.of(built_in_model_file(model))
            if recipe == "emergent" and recipe not in (recipes.recipes or {}):
                recipe = "fast"  # No rough masks guide this model anyway.
            if dict(self.values).get("scenes", files.get("scenes", "auto")) != "auto":
                dataset = ""  # Scenes that the user names go before a dataset's own recipe.
            settings_for = partial(recipe_settings, self.loader, recipes, model, recipe, dataset)
            if files.get("backbone") or any(key.startswith("backbone.") for key, _ in self.values):
                return self._with_recipe(settings_for("features"), recipes)
            others = {scenes: settings_for(scenes) for scenes in get_args(Scenes)}
            config = self._with_recipe(usual := others.pop("kinds"), recipes)
            by_scenes = {
                scenes: _changes(config, self._with_recipe(other, recipes))
                for scenes, other in others.items()
                if other != usual
            }
            return config | ({"by_scenes": by_scenes} if by_scenes else {})

    def _with_recipe(self, settings: Config | None, recipes: Recipes) -> Config:
        files = self._files({})
        if settings is None:
            settings = {"recipe": NO_RECIPE} if files.choices.recipe in RECIPES else {}
        if "warmup_steps" not in files.get("train", {}):
            warmup = {"train": {"warmup_steps": default_config()["train"]["warmup_steps"]}}
            settings = _plain(OmegaConf.merge(warmup, settings))
        steps = self._with_values(settings)["train"].get("steps")
        return self._with_values(shortened(settings, recipes.scaled_with_steps, steps))

    def _with_values(self, settings: Config) -> Config:
        files = self._files(settings)
        config: Any = OmegaConf.merge(dict.fromkeys(CHOICE_GROUPS), default_config(), files)
        choices = config.pop("choices")
        for group in _REGISTRIES:
            config[group] = OmegaConf.merge({"name": choices[group]}, config[group])
        for key in Recipes.model_fields:
            config.model.pop(key, None)
        before = flatten(_plain(config))
        set_values(config, self.values)
        if missing := OmegaConf.missing_keys(config):
            raise UserError(f"Give {', '.join(f'{key}=…' for key in sorted(missing))}")
        changed = [
            key
            for key, value in flatten(_plain(config)).items()
            if key.startswith(("model.", "train.")) and before.get(key, ...) != value
        ]
        plain: Any = OmegaConf.to_container(config, resolve=True)
        changed += [f"scenes={plain['scenes']}"] * (plain["scenes"] != "auto")
        return _with_whole_paths(plain | {"changed": changed})

    def _files(self, settings: Config) -> DictConfig:
        """The chosen files merged, with `settings` in the recipe's place, and their `choices`."""
        if settings and self.choices.keys() <= {*CHOICE_GROUPS}:
            # No file comes after the recipe, which spares Hydra a second pass.
            merged: Any = OmegaConf.merge(self._files({}), settings)
            return self._checked(merged)
        if (key := repr((self.chosen, settings))) not in self.composed:
            for group, name in self.choices.items():
                if "/" not in name:
                    check_choice(group, name, choice_names(group, self.loader))
            stored = {**self._without_yaml(), ("recipe_settings", "chosen"): settings}
            config = load(self.loader, self.chosen, stored)
            config.choices = dict(config.pop("hydra").runtime.choices)
            self.composed[key] = self._checked(config)
        return copy.deepcopy(self.composed[key])

    def _without_yaml(self) -> Stored:
        return {
            (group, name): {"name": name}
            for group, registry in _REGISTRIES.items()
            for name in {*registry.names()} - {*self.loader.get_group_options(group)}
        }

    def _checked(self, config: DictConfig) -> DictConfig:
        choices = config.choices
        if choices["hydra/launcher"] != "basic":
            raise UserError("Choose a launcher on the command line, with hydra/launcher=…")
        defaults: Config = default_config() | {"model": {}, "dataset": {}}
        known = {*defaults, *CHOICE_GROUPS}
        for key in sorted({*map(str, config)} - {"choices"}):
            if key in self.groups and key not in known:
                raise UserError(
                    f"{key}/{choices[key]}.yaml has no effect unless its very first characters "
                    "are `# @package _global_`"
                )
            check_choice("key in a YAML file:", key, known)
            if isinstance(defaults.get(key), dict) and not isinstance(config[key], DictConfig):
                raise UserError(
                    f"A YAML file for {' '.join(self.chosen) or 'this run'} sets {key} "
                    "to something other than `option: value` lines"
                )
        return config


def _changes(old: Config, new: Config) -> Config:
    sections = ("model", "train")
    changes: Config = {
        name: {key: value for key, value in new[name].items() if old[name].get(key, ...) != value}
        for name in sections
    }
    unset = [f"{name}.{key}" for name in sections for key in old[name] if key not in new[name]]
    return changes | {"unset": unset}


def _plain(config: Any) -> Any:
    return OmegaConf.to_container(config)


def _with_whole_paths(config: Any) -> Config:
    """A saved run must find its data from any working directory."""
    for key in DATA_PATHS:
        if isinstance(path := config.get("dataset", {}).get(key), str) and "://" not in path:
            config["dataset"][key] = str(Path(path).expanduser().resolve())
    return config
