"""What the exporters to both hosts are given, and give back."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from benchmark.configuration import Config
from benchmark.datasets import Dataset, Split
from benchmark.datasets.base import SPLITS
from ocl_orthorf.adapters.hosted import HOSTED_LEVELLING
from ocl_orthorf.errors import UserError


@dataclass
class Export:
    config: Config
    dataset: Dataset
    out: Path

    @property
    def pair(self) -> str:
        return f"{self.config['model']['name']}-{self.config['dataset']['name']}"

    @property
    def model_section(self) -> Config:
        """A host has its own training settings, so the levelling travels with the model."""
        levelling = self.config["train"]["levelling"]
        return self.config["model"] | ({} if levelling == "none" else {HOSTED_LEVELLING: levelling})

    @property
    def data_name(self) -> str:
        """Names the content, so that data once written is never replaced or stale."""
        # object-centric-library cuts a file's name at the first hyphen.
        return f"{self.config['dataset']['name']}_{self.dataset.fingerprint[:8]}".replace("-", "_")

    @cached_property
    def splits(self) -> dict[str, Split]:
        splits = {name: self.dataset.split(name) for name in SPLITS}
        for name, split in splits.items():
            if len(split) == 0 or (split.labels is None and name != "train"):
                raise UserError(f"The host needs images with masks, and the {name} split has none")
        return splits

    @cached_property
    def mask_count(self) -> int:
        """The background's mask, and one for each object id."""
        labelled = [split.labels for split in self.splits.values() if split.labels is not None]
        return 1 + max(self.dataset.num_objects, *(int(labels.max()) for labels in labelled))


class Plan(NamedTuple):
    """The text of each config file, what writes the data, and the commands to run next."""

    configs: dict[Path, str]
    write_data: Callable[[], None]
    commands: list[str]


def global_config(content: dict[str, Any]) -> str:
    return "# @package _global_\n" + yaml.safe_dump(content, sort_keys=False, allow_unicode=True)


def schedule_options(config: Config) -> dict[str, Any]:
    return {key: config["train"][key] for key in ("warmup_steps", "schedule", "halving_steps")}
