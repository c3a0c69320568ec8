"""`key=value` text, in Hydra's grammar, and errors that name the nearest option."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from benchmark.arguments import split_option
from benchmark.configuration.settings import flatten
from ocl_orthorf.errors import UserError, unknown_name

CHOICE_GROUPS = ("model", "dataset", "recipe", "backbone")
DATA_PATHS = ("path", "masks")
_PATH_KEYS = ("results_dir", "config_dir", *(f"dataset.{key}" for key in DATA_PATHS))


def parse_override(override: str) -> tuple[str, Any]:
    key, text = (override, "null") if override[:1] == "~" else split_option(override)
    return key, _parse_value(key, text)


def set_values(config: DictConfig, values: list[tuple[str, Any]]) -> None:
    for key, value in values:
        path = key.lstrip("+~")
        section, dot, _ = path.partition(".")
        # Their constructors check these, so no YAML file need list them.
        is_open = dot and section in CHOICE_GROUPS and isinstance(config.get(section), DictConfig)
        if key[0] != "+" and not is_open:
            check_option(config, path)
        if key[0] != "~":
            OmegaConf.update(config, path, value)
        elif dot:
            parent, _, leaf = path.rpartition(".")
            OmegaConf.select(config, parent).pop(leaf, None)
        else:
            raise UserError(f"Option {path} cannot be removed")


def _parse(key: str, text: str, loader: ConfigLoader | None = None) -> Override | None:
    """None for a path, or other text that Hydra's grammar refuses unless it is quoted."""
    if key.lstrip("+") in _PATH_KEYS and text != "null" and text[:1] not in ("'", '"'):
        return None
    try:
        return OverridesParser.create(loader).parse_overrides([f"{key}={text}"])[0]
    except HydraException:
        return None


def _parse_value(key: str, text: str) -> Any:
    if not text:
        raise UserError(f"Option {key} has no value")
    parsed = _parse(key, text)
    if parsed is not None and parsed.is_sweep_override():
        raise UserError(f"To sweep over {key}={text}, add -m")
    return text if parsed is None else parsed.value()


def sweep_values(override: str, loader: ConfigLoader) -> list[str]:
    if override[:1] == "~" or override.startswith("config_dir="):
        return [override]
    key, text = split_option(override)
    parsed = _parse(key, text, loader)
    if parsed is None:
        values = text.split(",")
    elif not parsed.is_sweep_override():
        values = [text]
    else:
        values = list(parsed.sweep_string_iterator()) if parsed.is_discrete_sweep() else []
    if not values:
        raise UserError(f"{override} does not list any values")
    return [f"{key}={value}" for value in dict.fromkeys(values)]


def check_option(config: DictConfig, path: str) -> None:
    known = list(flatten(OmegaConf.to_container(config)))
    if path in known:
        return
    if path.startswith("backbone.") and config.get("backbone") is None:
        raise UserError(f"Option {path} needs a backbone. Add backbone=dino")
    if inside := [key for key in known if key.startswith(f"{path}.")]:
        raise UserError(f"{path} is a section. Set one of: {', '.join(inside)}")
    # `steps=5` means `train.steps=5`, though the two are far apart as text.
    same_leaf = [key for key in known if key.rpartition(".")[2] == path.rpartition(".")[2]]
    if same_leaf:
        raise UserError(f"Unknown option {path!r}. Did you mean: {', '.join(same_leaf)}")
    raise unknown_name("option", path, {*known, *CHOICE_GROUPS, "config_dir"})


@contextmanager
def one_line_errors() -> Iterator[None]:
    try:
        yield
    except YAMLError as error:
        raise UserError(f"Cannot read a config file: {' '.join(str(error).split())}") from error
    except (HydraException, OmegaConfBaseException) as error:
        cause = (str(error) or str(error.__cause__)).splitlines()[0]
        raise UserError(f"Cannot compose the config: {cause}") from error
