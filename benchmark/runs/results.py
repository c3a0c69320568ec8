"""`result.json`: one scoring of one run. The leaderboard is made from these files alone."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError, model_validator

from benchmark.runs.upgrade import upgrade_result
from ocl_orthorf.errors import UserError
from ocl_orthorf.files import atomic_write
from ocl_orthorf.formats import FORMAT_VERSION, format_of
from ocl_orthorf.options import Section, explain

RESULT_FILE, EXAMPLES_FILE = "result.json", "examples.npz"
CONFIG_SECTIONS = ("model", "dataset", "backbone", "train")
STUDIES = ("probe", "shifts")


class Result(BaseModel):
    """Scores, and all that decides which other results they may be averaged with.

    dataset, dataset_fingerprint, dataset_options, split: what was scored, `test_images` of it.
    trained_on, training_fingerprint: the training dataset. Left out, it is the scored one.
    recipe, seed, steps, num_objects: None for masks that other code made.
    protocols_agree: whether the other protocol would give the same scores.
    readout, readout_options: how masks were read, in a word and by the options in use.
    adjusted: training options that were changed to score the trained model.
    metrics: None where a metric is undefined on every image. `BARE` ones only beside extras.
    undefined: for each metric, the number of images on which it is undefined.
    objects_found: the effective number of segments in an image, measured without labels.
    diagnosis: the other measures, also without labels, that the flags rest on.
    probe, shifts: what `benchmark.evaluate` measured with those options, if it did.
    flags: what went wrong, such as "collapsed".
    restarts: the attempts that were given up, as in the checkpoint. `train_seconds` includes them.
    timing: `train_seconds` (with compilation), `ms_per_step` (steady state) and `eval_seconds`.
    environment: versions and hardware. The leaderboard shows its `device` beside times.
    config: how the run was trained: those of `CONFIG_SECTIONS` that are set, with no read-out.
    defaults, changed: by dotted key, each option's default, and which ones the user set.
        Scenes that the user named are among those, as `scenes=kinds`.
    """

    model_config = ConfigDict(protected_namespaces=())

    model: str
    model_version: str = "1"
    dataset: str
    dataset_fingerprint: str
    dataset_options: Section = Field(default_factory=dict)
    trained_on: str = ""
    training_fingerprint: str = ""
    split: str = "test"
    recipe: str | None = None
    seed: int | None = None
    steps: int | None = None
    num_objects: int | None = None
    protocol: str = "fair"
    protocols_agree: bool = False
    readout: str = "custom"
    readout_options: Section = Field(default_factory=dict)
    adjusted: Section = Field(default_factory=dict)
    test_images: int
    metrics: dict[str, FiniteFloat | None]
    undefined: dict[str, int] = Field(default_factory=dict)
    objects_found: FiniteFloat | None = None
    diagnosis: dict[str, FiniteFloat | None] = Field(default_factory=dict)
    probe: dict[str, FiniteFloat] = Field(default_factory=dict)
    shifts: dict[str, list[dict[str, FiniteFloat]]] = Field(default_factory=dict)
    flags: list[str] = Field(default_factory=list)
    restarts: list[dict[str, Any]] = Field(default_factory=list)
    timing: dict[str, FiniteFloat | None] = Field(default_factory=dict)
    environment: dict[str, Any] = Field(default_factory=dict)
    config: dict[str, Section] = Field(default_factory=dict)
    defaults: dict[str, Any] = Field(default_factory=dict)
    changed: list[str] = Field(default_factory=list)

    @model_validator(mode="after")
    def _trained_on_what_was_scored(self) -> Self:
        self.trained_on = self.trained_on or self.dataset
        self.training_fingerprint = self.training_fingerprint or self.dataset_fingerprint
        return self


@dataclass
class Outcome:
    """Either `result`, whose files are in `folder`, or `error`."""

    result: Result | None = None
    folder: Path | None = None
    skipped: bool = False
    error: Exception | None = None

    @property
    def status(self) -> str:
        return "failed" if self.error else "skipped" if self.skipped else "finished"


def write_result(path: Path | str, result: Result) -> None:
    text = json.dumps({"format_version": FORMAT_VERSION, **dict(result)}, indent=2, default=str)
    with atomic_write(Path(path)) as scratch:
        scratch.write_text(text + "\n", encoding="utf-8")


def read_result(path: Path | str) -> Result:
    """In any released format. Raises UserError, naming the file, if it is damaged or newer."""
    try:
        stored = json.loads(Path(path).read_bytes())
        stored = upgrade_result(stored, Path(path)) if format_of(stored) == 1 else stored
        return Result.model_validate(stored, strict=True)
    except (OSError, ValueError, OverflowError, RecursionError) as error:
        cause = explain(error, Result) if isinstance(error, ValidationError) else error
        raise UserError(f"Cannot read {path}: {getattr(error, 'strerror', cause)}") from error
