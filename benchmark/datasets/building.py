"""Datasets from the `dataset` section of a config."""

from collections.abc import Callable
from typing import Any

from benchmark.datasets.base import Dataset
from ocl_orthorf.errors import UserError
from ocl_orthorf.options import Section, call_with_options
from ocl_orthorf.registry import DATASETS, import_class


def dataset_factory(section: Section, *, saved: bool = False) -> Callable[..., Any]:
    """A section that was `saved` in a run must name a registered dataset."""
    name, target = section.get("name"), section.get("_target_")
    if name is None:
        raise UserError("Give dataset=…")
    if target is not None and saved:
        raise UserError(
            f"This run's dataset is not a registered one. If you trust the class {target!r}, "
            f"name it yourself with dataset._target_={target}"
        )
    return import_class(target) or DATASETS.get(name)


def build_dataset(section: Section, *, saved: bool = False) -> Dataset:
    factory = dataset_factory(section, saved=saved)
    options = {key: value for key, value in section.items() if key not in ("name", "_target_")}
    dataset = call_with_options(factory, options, f"dataset {section['name']}")
    if not isinstance(dataset, Dataset):
        raise UserError(f"The dataset {section['name']} must be a Dataset, not {type(dataset)}")
    return dataset
