"""Train, then score: the two steps behind every command and sweep."""

import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmark.configuration.settings import RunConfig
from benchmark.evaluation import evaluate
from benchmark.evaluation.probe import probe
from benchmark.evaluation.robustness import under_shifts
from benchmark.evaluation.splits import device_of, has_masks, is_large
from benchmark.experiment import Experiment
from benchmark.figures.masks import save_examples, save_figure, save_masks_figure
from benchmark.figures.shifts import shifts_figure
from benchmark.runs.folder import RunFolder
from benchmark.runs.identity import scoring_digest
from benchmark.runs.per_image import write_scores
from benchmark.runs.report import MASKS_FILE, SHIFTS_FILE
from benchmark.runs.results import (
    EXAMPLES_FILE,
    RESULT_FILE,
    STUDIES,
    Outcome,
    Result,
    read_result,
    write_result,
)
from benchmark.specs import ScoringSpec, TrainingSpec
from benchmark.training.loop import train_together
from benchmark.training.ranks import is_first_rank, on_any_rank
from benchmark.training.tracking import Tracker
from benchmark.training.trainer import Trainer
from ocl_orthorf.building import ModelClass, restore_model
from ocl_orthorf.checkpoint import Checkpoint
from ocl_orthorf.errors import UserError
from ocl_orthorf.interface import ObjectCentricModel
from ocl_orthorf.versions import continued_version


def train_and_score(experiment: Experiment) -> Outcome:
    """Does only what the experiment's folder lacks."""
    if (outcome := stored_outcome(experiment)) is not None:
        return outcome
    with Tracker() as tracker:
        run = train(experiment.training, experiment.folder, experiment.config, tracker)
        return score_into_folder(run, experiment, tracker)


@dataclass(frozen=True)
class Run:
    """Weights, and how they came about. model: the trained one, where it is still in memory."""

    checkpoint: Checkpoint
    model_class: ModelClass
    model: ObjectCentricModel | None = None

    def planned(self, spec: ScoringSpec) -> Result:
        """Its result under `spec`, before anything is measured."""
        saved = self.checkpoint
        version = continued_version(saved.model_version, self.model_class)
        facts = {
            "training_fingerprint": saved.dataset_fingerprint or "unknown",
            "num_objects": saved.num_objects,
            "steps": saved.step,
            "flags": [] if saved.finished else ["unfinished"],
            "restarts": saved.restarts,
            "environment": saved.environment,
        }
        return spec.planned(saved.config, self.model_class, version).model_copy(update=facts)

    def reads_its_own_way(self, spec: ScoringSpec) -> bool:
        own = spec.model_copy(update={"model": {}})
        return scoring_digest(self.planned(spec)) == scoring_digest(self.planned(own))

    def model_for(self, spec: ScoringSpec, device: str) -> ObjectCentricModel:
        if self.model is not None and self.reads_its_own_way(spec):
            return self.model
        return restore_model(self.checkpoint, device, self.model_class, spec.model)


def train(spec: TrainingSpec, folder: RunFolder, config: RunConfig, tracker: Tracker) -> Run:
    """Starts or resumes the run in `folder`. `config` says on which device, and what to log."""
    trainer = Trainer(spec, folder, config, tracker)
    with trainer.started() as has_steps_left:
        train_together([trainer] * has_steps_left)
    return finished_run(trainer)


def finished_run(trainer: Trainer) -> Run:
    if trainer.found_finished is not None:
        return Run(trainer.found_finished, trainer.spec.model_class)
    return Run(trainer.checkpoint(), trainer.spec.model_class, trainer.model)


def score(
    run: Run,
    spec: ScoringSpec,
    device: str = "auto",
    out: Path | None = None,
    studies: Collection[str] = (),
) -> Result:
    """Reads the run's masks and scores them. With `out`, the result and pictures go there.

    studies: of `STUDIES`, those to measure too. Any that `out` holds already are kept.
    """
    model, scenes = run.model_for(spec, device), spec.data.split(spec.split)
    if out is not None:
        out.mkdir(parents=True, exist_ok=True)  # Fails before the work is done, not after.
    studied = _earlier_studies(out) | {each: _study(each, run, spec, model) for each in studies}
    started = time.perf_counter()
    evaluation = evaluate(model, scenes, spec.protocol, bare=True)
    result = run.planned(spec).model_copy(update=studied)
    result.timing = {**run.checkpoint.timing, "eval_seconds": time.perf_counter() - started}
    result.readout, result.test_images = model.readout, evaluation.images
    result.metrics, result.undefined = evaluation.metrics, evaluation.undefined
    result.protocols_agree = evaluation.protocols_agree
    result.objects_found, result.diagnosis, faults = evaluation.diagnosis
    warming_up = run.checkpoint.finished and 0 < run.checkpoint.step < model.steps_to_warm_up()
    result.flags = faults + ["warming_up"] * warming_up + result.flags
    if out is not None:
        save_masks_figure(evaluation.examples, out / MASKS_FILE)
        save_examples(evaluation.examples, out / EXAMPLES_FILE)
        write_scores(out, evaluation.per_image)
        if result.shifts:
            save_figure(shifts_figure({result.model: result.shifts}), out / SHIFTS_FILE)
        # Last, because a result file is what marks the scoring as done.
        write_result(out / RESULT_FILE, result)
    return result


def _earlier_studies(out: Path | None) -> dict[str, Any]:
    with suppress(UserError):
        if out is not None:
            return read_result(out / RESULT_FILE).model_dump(include={*STUDIES})
    return {}


def _study(name: str, run: Run, spec: ScoringSpec, model: ObjectCentricModel) -> Any:
    if not has_masks(model):
        raise UserError(f"{name}=true needs a model that makes masks")
    # Of tiled data, only val and train are patches, which the model sees as one scene.
    split = "val" if is_large(spec.data.split(spec.split), model) else spec.split
    if name == "probe":
        other = "train" if split == "val" else "val"
        return probe(model, spec.data.split(other), spec.data.split(split))

    def for_count(count: int) -> ObjectCentricModel:
        changes = spec.model | {"num_objects": count}
        return restore_model(run.checkpoint, device_of(model), run.model_class, changes)

    return under_shifts(model, spec.data.split(split), for_count)


def stored_outcome(experiment: Experiment) -> Outcome | None:
    found = experiment.folder.find_scoring(experiment.planned)
    if not on_any_rank(found is not None) or found is None:
        return None
    return Outcome(read_result(found / RESULT_FILE), found, skipped=True)


def score_into_folder(run: Run, experiment: Experiment, tracker: Tracker) -> Outcome:
    """The first test scoring with the run's own read-out is the run's result. Others go beside."""
    spec, folder = experiment.scoring, experiment.folder
    first = spec.split == "test" and not (folder.path / RESULT_FILE).exists()
    own = first and run.reads_its_own_way(spec)
    out = folder.path if own else folder.further_scoring(run.planned(spec))
    on_any_rank(True)  # Every rank has chosen the place before the first one writes to it.
    if is_first_rank():
        tracker.log_result(score(run, spec, experiment.config.device, out), out / MASKS_FILE)
    on_any_rank(True)
    return Outcome(read_result(out / RESULT_FILE), out)
