"""The format of stored runs, and the way up from earlier ones. Nothing here imports torch."""

from collections.abc import Mapping
from typing import Any, Literal

from ocl_orthorf.options import Section

FORMAT_VERSION = 2
CHECKPOINT_FILE = "checkpoint.pt"

Levelling = Literal["none", "ground", "range"]

SHARED_READOUT_IN_FORMAT_1 = ("orthorf", "rf", "cae", "dbm")
_READERS_IN_FORMAT_1 = (
    *("folder", "npz", "hdf5", "pascal_voc", "coco"),
    *("tetrominoes", "multi_dsprites", "clevr"),
)


def format_of(stored: Any) -> int:
    """Of a checkpoint's, a config's or a result's content. Raises ValueError for an unknown one."""
    if not isinstance(stored, dict) or "format_version" not in stored:
        raise ValueError("it has no format_version")
    if (found := stored["format_version"]) not in range(1, FORMAT_VERSION + 1):
        raise ValueError(
            f"its format_version is {found!r}, "
            f"and this release of ocl-orthorf reads up to {FORMAT_VERSION}"
        )
    return found


def without_retired_options(model: Mapping[str, Any]) -> Section:
    """`gate_shift` only set first weights, so a stored model is whole without it."""
    retired = ("gate_shift",) if model.get("name") in ("orthorf", "rf") else ()
    return {key: value for key, value in model.items() if key not in retired}


def upgrade_config(config: Any) -> tuple[Any, str]:
    """A config of format 1 as one that builds and reads the same model, and the model's version."""
    dataset = config.get("dataset") if isinstance(config, dict) else None
    if isinstance(dataset, dict) and dataset.get("name") in _READERS_IN_FORMAT_1:
        config = config | {"dataset": dataset | {"reading": 1}}
    stored = config.get("model") if isinstance(config, dict) else None
    if not isinstance(stored, dict) or stored.get("name") not in SHARED_READOUT_IN_FORMAT_1:
        return config, "1"
    model = without_retired_options(stored) | {"ground_rule": "median"}
    if model.get("split_pieces"):
        model["piece_rules"] = 1
    elif "views" in model:
        model["views"] = 1  # They were ignored.
    for key, below_range in [("foreground_margin", None), ("amodal_threshold", 0.0)]:
        # Any number was taken, NaN too, and these have the same effect.
        if isinstance(level := model.get(key), int | float) and not 0 <= level <= 1:
            model[key] = below_range if level < 0 else 1.0
    retired = [f"{key}={stored[key]:g}" for key in stored.keys() - model.keys() if stored[key]]
    return config | {"model": model}, ", ".join(["1", *retired])
