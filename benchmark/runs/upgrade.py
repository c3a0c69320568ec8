"""Configs and results of format 1, as today's. The files themselves are never changed."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from benchmark.configuration.settings import Config
from ocl_orthorf.errors import UserError
from ocl_orthorf.formats import SHARED_READOUT_IN_FORMAT_1, format_of, upgrade_config
from ocl_orthorf.options import Section
from ocl_orthorf.readout import CLUSTERS, READOUT_OPTIONS, Readout

CONFIG_FILE = "config.yaml"
_YAML_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_OWN_READOUT_OPTIONS = {
    "akorn": ("tiles",),
    "itrsa": ("tiles",),
    "dbm": ("iterations",),
    "histogram": ("smoothing", "prominence"),
}


def read_config(folder: Path) -> Config | None:
    """A run's `config.yaml`, with its `model_version`. None if there is none, or it is no run's."""
    try:
        stored = yaml.load((folder / CONFIG_FILE).read_bytes(), _YAML_LOADER)
        if not isinstance(stored, dict) or "format_version" not in stored:
            return None
        if format_of(stored) == 1:
            config, version = upgrade_config(stored)
            return config | {"model_version": version}
        return stored
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise UserError(
            f"Cannot read {folder / CONFIG_FILE}: {str(error).splitlines()[0]}"
        ) from error


def upgrade_result(stored: dict[str, Any], path: Path) -> dict[str, Any]:
    """Format 1 mixed the read-out, and whatever `evaluate` changed, into the training config."""
    config, version = upgrade_config(stored.get("config"))
    if not isinstance(config, dict) or not isinstance(config.get("model"), dict):
        return stored
    on_features = config.get("backbone") is not None
    model, readout = _parted(config["model"], str(stored.get("protocol")), on_features)
    adjusted = {}
    if (further := path.absolute().parents[1]).name == "evaluations":
        with suppress(UserError):
            run = read_config(further.parent) or {}
            if isinstance(run.get("model"), dict) and run["model"].get("name") == model.get("name"):
                trained, version = (
                    _parted(run["model"], "fair", on_features)[0],
                    run["model_version"],
                )
                # An option that the run predates was filled in, not changed.
                known = {"num_objects": None} | trained
                adjusted = {k: v for k, v in model.items() if known.get(k, v) != v}
                model = {k: v for k, v in model.items() if k not in adjusted} | trained
    own_data = stored.get("training_fingerprint") in (None, "", stored.get("dataset_fingerprint"))
    return stored | {
        "model_version": version,
        "config": config | {"model": model},
        "readout_options": readout,
        "adjusted": adjusted,
        "dataset_options": config.get("dataset", {}) if own_data else {},
    }


def _parted(model: Section, protocol: str, on_features: bool) -> tuple[Section, Section]:
    """The training options, and the read-out's that are in use."""
    name = str(model.get("name"))
    own = _OWN_READOUT_OPTIONS.get(name, ())
    shared = READOUT_OPTIONS if name in SHARED_READOUT_IN_FORMAT_1 else ()
    readout = {key: model[key] for key in own if key in model}
    if given := {key: model[key] for key in shared if key in model}:
        default = Readout() if name == "orthorf" else CLUSTERS
        readout |= default.updated(**given).in_use(protocol, on_features, name in ("orthorf", "rf"))
    return {key: value for key, value in model.items() if key not in (*own, *shared)}, readout
