"""A config as its two specs, and the folder that its run has or will get."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from benchmark.configuration.compose import override_stored
from benchmark.configuration.settings import RunConfig
from benchmark.datasets import Dataset
from benchmark.datasets.building import build_dataset, dataset_factory
from benchmark.runs.folder import RunFolder, file_name
from benchmark.runs.results import Result
from benchmark.runs.upgrade import read_config
from benchmark.specs import ScoringSpec, TrainingSpec, spelt_out
from benchmark.survey import settled
from ocl_orthorf.building import model_factory
from ocl_orthorf.checkpoint import read_checkpoint
from ocl_orthorf.errors import UserError
from ocl_orthorf.options import parse
from ocl_orthorf.versions import continued_version


@dataclass(frozen=True)
class Experiment:
    config: RunConfig
    training: TrainingSpec
    scoring: ScoringSpec
    folder: RunFolder

    @classmethod
    def of(cls, config: RunConfig, data: Dataset | None = None) -> Self:
        """data: takes the place of what `config.dataset` would build."""
        if data is None:
            config = config.model_copy(update={"dataset": spelt_out(config)["dataset"]})
            data = build_dataset(config.dataset)
            config = config.model_copy(update={"dataset": config.dataset | data.chosen})
        config = settled(config, data)
        training = TrainingSpec.of(config, data)
        return cls(config, training, _own_scoring(config, training), _locate(config, training))

    @classmethod
    def stored(cls, path: Path, overrides: Sequence[str]) -> Self:
        """That of a run folder. The overrides may move it or score it otherwise, but no more."""
        folder, stored = RunFolder(path), read_config(path) or {}
        saved = read_checkpoint(path) if folder.checkpoint.exists() or not stored else None
        stored |= saved.config if saved else {}
        typed = {each.partition("=")[0].lstrip("+") for each in overrides}
        config = parse(RunConfig, override_stored(stored, overrides))
        # A saved run names no code: only a class that the user types is imported.
        if "model._target_" not in typed:
            model_factory(config.model, None)
        dataset_factory(config.dataset, saved="dataset._target_" not in typed)

        training = TrainingSpec.of(config)
        if saved is not None:
            version = continued_version(saved.model_version, training.model_class)
            training = training.model_copy(update={"model_version": version})
            if saved.dataset_fingerprint != training.data.fingerprint:
                raise UserError(f"The data of {config.dataset['name']} is not what {path} began on")
        if not training.trains_like(stored, saved.num_objects if saved else None):
            raise UserError(f"resume= keeps the training of {path}, and these options change it")
        return cls(config, training, _own_scoring(config, training), folder)

    @property
    def planned(self) -> Result:
        spec = self.training
        return self.scoring.planned(spec.config, spec.model_class, spec.model_version)


def _own_scoring(config: RunConfig, training: TrainingSpec) -> ScoringSpec:
    readout = getattr(training.model_class, "readout_options", ())
    return ScoringSpec(
        dataset=training.dataset,
        data=training.data,
        split=config.split,
        protocol=config.protocol,
        model={key: training.model[key] for key in readout if key in training.model},
    )


def _locate(config: RunConfig, spec: TrainingSpec) -> RunFolder:
    """A run of an earlier release, or on the same data under another name, has another name too."""
    root, data = config.results_dir.expanduser(), spec.data.fingerprint
    data = hashlib.sha256(data.encode()).hexdigest()[:6]
    named = root / f"{file_name(config.label)}-{spec.digest}-{data}"
    if named.exists():
        return RunFolder(named)
    notes = []
    for path in sorted(root.glob(f"{file_name(spec.model['name'])}-*-seed{spec.seed}-*")):
        with suppress(UserError):
            if (stored := read_config(path)) is None or not spec.trains_like(stored):
                continue
            if not path.name.endswith(data):
                if stored["dataset"] == spec.dataset:
                    notes.append(f"The data has changed since {path}")
            elif stored.get("model_version") != spec.model_version:
                notes.append(f"The model's version differs from that of {path}")
            else:
                return RunFolder(path)
    if notes:
        print(f"{notes[0]}, so this is a new run.")
    return RunFolder(named)
