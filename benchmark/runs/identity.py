"""When two trainings are the same, and when two scorings are. Folders and tables both ask here."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from benchmark.configuration.settings import flatten
from benchmark.runs.results import Result
from ocl_orthorf.options import Section


def training_options(config: Mapping[str, Section], neutral: Mapping[str, Any]) -> dict[str, Any]:
    """The options that decide the weights, by dotted key, without those at their neutral value.

    The data counts by its content and its object count, so its options are left out.
    """
    options = flatten({key: section for key, section in config.items() if key != "dataset"})
    options.pop("model.num_objects", None)
    if options.get("train.schedule") != "exponential":
        options.pop("train.halving_steps", None)
    if not (options.get("train.restarts") and options.get("train.judged_at")):
        for key in "restarts", "judged_at", "leniency":
            options.pop(f"train.{key}", None)
    if not options.get("train.clip_norm"):
        options.pop("train.clip_norm", None)
    return {key: value for key, value in options.items() if neutral.get(key, ...) != value}


def scoring_digest(result: Result) -> str:
    """Tells apart the scorings of one run."""
    data = [result.dataset, result.dataset_fingerprint, result.split, result.protocol]
    step = result.steps if "unfinished" in result.flags else None
    return digest([data, result.readout_options, result.adjusted, result.model_version, step])


def digest(value: Any) -> str:
    text = json.dumps(canonical(value), sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:10]


def canonical(value: Any) -> Any:
    """`weight_decay=0` and `weight_decay=0.0` are the same."""
    if isinstance(value, dict):
        return {str(key): canonical(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [canonical(each) for each in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
