"""Where YAML files are found: the user's folders, this package, and installed plug-ins."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from importlib.metadata import entry_points
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_loader import ConfigLoader
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.utils import JobRuntime, setup_globals
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from ocl_orthorf.errors import UserError

PLUGIN_GROUP = "ocl_orthorf.configs"

Stored = Mapping[tuple[str | None, str], Mapping[str, Any]]
"""Configs by group and name."""


@cache
def config_loader(config_dirs: tuple[Path, ...] = ()) -> ConfigLoaderImpl:
    """A loader of our own, since Hydra's global one may belong to the program that calls us."""
    version.setbase("1.3")
    setup_globals()
    JobRuntime().set("name", "ocl-orthorf")
    search_path = create_config_search_path("pkg://ocl_orthorf_configs")
    for folder in config_dirs:
        if not folder.is_dir():
            raise UserError(f"The config folder {folder} does not exist")
        if (folder / "config.yaml").exists():
            raise UserError(f"{folder / 'config.yaml'} would hide the built-in one. Rename it")
        search_path.prepend("user", f"file://{folder}", anchor=SearchPathQuery(provider="main"))
    for folder in _plugin_folders():
        search_path.prepend("plugin", f"file://{folder}", anchor=SearchPathQuery(provider="schema"))
    return ConfigLoaderImpl(search_path)


def load(
    loader: ConfigLoader, overrides: Sequence[str], stored: Stored, name: str = "config"
) -> DictConfig:
    """Composes the file `name`, as if each of `stored` were a file too."""
    store = ConfigStore.instance()
    # Hydra has one store for the whole process, so it is put back as it was.
    before, store.repo = store.repo, {key: copy.copy(each) for key, each in store.repo.items()}
    try:
        for (group, key), node in stored.items():
            store.store(key, node, group=group)
        config = loader.load_configuration(name, list(overrides), RunMode.RUN)
    except UnicodeDecodeError as error:
        raise UserError(f"A YAML file for {' '.join(overrides)} is not UTF-8") from error
    finally:
        store.repo = before
    OmegaConf.set_struct(config, False)
    return config


def load_file(loader: ConfigLoader, group: str, name: str) -> Any:
    """The content of `group/name.yaml` with what it includes, or None if there is no such file."""
    folder, _, stem = f"{group}/{name}".rpartition("/")
    if stem not in loader.get_group_options(folder):
        return None
    alone = {"defaults": [{f"{group}@_global_": name}]}
    config = load(loader, [], {(None, "one_file"): alone}, "one_file")
    del config["hydra"]
    return OmegaConf.to_container(config)


@cache
def built_in_model_file(name: str) -> Any:
    file = files("ocl_orthorf_configs") / "model" / f"{name}.yaml"
    return (
        OmegaConf.to_container(OmegaConf.create(file.read_text("utf-8"))) if file.is_file() else {}
    )


def _plugin_folders() -> Iterator[Path]:
    """Finds each plug-in's config package without running its code, which may be slow or broken."""
    for entry in entry_points(group=PLUGIN_GROUP):
        package, *subpackages = entry.module.split(".")
        spec = find_spec(package)
        for root in (spec and spec.submodule_search_locations) or []:
            if (folder := Path(root, *subpackages)).is_dir():
                yield folder
