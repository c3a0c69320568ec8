"""One run's training: its step, with the history, validation and checkpoints around it."""

import math
import random
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch

from benchmark.configuration.compose import NO_RECIPE
from benchmark.configuration.settings import RunConfig
from benchmark.evaluation import evaluate
from benchmark.runs.folder import RunFolder
from benchmark.runs.results import RESULT_FILE
from benchmark.specs import TrainingSpec, own_readout_changes
from benchmark.survey import DESCRIPTIONS
from benchmark.text import duration
from benchmark.training.inputs import training_inputs
from benchmark.training.plan import announce
from benchmark.training.ranks import is_first_rank
from benchmark.training.restarts import attempt_seed, faults
from benchmark.training.step import TrainStep
from benchmark.training.tracking import Tracker
from ocl_orthorf.backbone import backbone_digest
from ocl_orthorf.building import build_model, load_weights, restore_model
from ocl_orthorf.checkpoint import Checkpoint, read_checkpoint, write_checkpoint
from ocl_orthorf.devices import describe_environment, find_device
from ocl_orthorf.distributed import world_size
from ocl_orthorf.errors import UserError
from ocl_orthorf.interface import ObjectCentricModel
from ocl_orthorf.options import option_defaults

_TRAINING_PER_VALIDATION = 50
_MOST_VALIDATIONS = 50
_FIRST_VALIDATION_EXCESS = 3
_TIMED_STEPS, _WORTH_TIMING = 3, 200


class Trainer:
    def __init__(
        self, spec: TrainingSpec, folder: RunFolder, config: RunConfig, tracker: Tracker
    ) -> None:
        self.spec, self.folder, self.config, self.tracker = spec, folder, config, tracker
        self.device = find_device(config.device)
        self.found_finished: Checkpoint | None = None
        self.seconds = 0.0
        self.runs_at_once = 1
        self.losses: dict[str, float] = {}
        self.validation: dict[str, float | None] = {}
        self.faults: list[str] | None = None
        self.restarts: list[dict[str, Any]] = []
        self._step_seconds: list[float] = []

    @contextmanager
    def started(self) -> Iterator[bool]:
        """Holds the folder. Yields False if its run is finished, and else takes the first step."""
        spec, folder = self.spec, self.folder
        if is_first_rank() and not (folder.path / RESULT_FILE).exists():
            announce(spec, self.device)
        self._build_model()
        if folder.is_kept:
            print(f"Run: {folder.path}", flush=True)
        with folder.locked() if is_first_rank() else nullcontext():
            saved = self._saved_checkpoint()
            if saved is not None and saved.finished:
                print("Already trained, so it is only scored.", flush=True)
                self.found_finished = saved
            else:
                self._take_first_step(saved)
            if is_first_rank():
                self.tracker.start(self.config.wandb, spec.config, folder.path)
            yield self.found_finished is None

    def _build_model(self) -> None:
        spec, self._seed = self.spec, attempt_seed(self.spec.seed, len(self.restarts))
        # A plug-in may draw its first weights from any of the three.
        random.seed(self._seed)
        np.random.seed(self._seed)
        torch.manual_seed(self._seed)
        shape, count = spec.data.image_shape, spec.num_objects
        self.model = build_model(
            spec.config, shape, count, spec.model_class, trains_on_levelled=True
        )

    def _build_step(self) -> None:
        self._trained = self.model.to(self.device).trained_part()
        self.step = TrainStep(self._trained, self._inputs, self.spec.train, self._seed, self.device)

    def _saved_checkpoint(self) -> Checkpoint | None:
        if not self.folder.checkpoint.exists():
            return None
        saved, spec = read_checkpoint(self.folder.checkpoint), self.spec
        if not (
            spec.trains_like(saved.config, saved.num_objects)
            and saved.dataset_fingerprint == spec.data.fingerprint
            and {*saved.model_version.split(", ")} <= {*spec.model_version.split(", ")}
        ):
            raise UserError(f"{self.folder.checkpoint} belongs to another config, version or data")
        return saved

    def _take_first_step(self, resumed: Checkpoint | None) -> None:
        spec, folder = self.spec, self.folder
        if resumed is not None:
            print(f"Resuming from step {resumed.step}.", flush=True)
            if resumed.restarts:
                self.restarts = list(resumed.restarts)
                self._build_model()
            load_weights(self.model, resumed)
        self._inputs = training_inputs(self.model.to(self.device), spec)
        started = time.perf_counter()
        self._build_step()
        if spec.recipe == NO_RECIPE and self.step.total:
            print(f"{spec.model['name']} has no recipe here, so it trains with the plain defaults.")
        history_size = 0
        if resumed is not None and (training := resumed.training) is not None:
            self.step.load_state_dict(training["step"])
            self.seconds = resumed.timing["train_seconds"] or 0.0
            self._step_seconds = training["step_seconds"]
            history_size = training["history_size"]
        if is_first_rank():
            folder.rewind_history(history_size)
        self.saved_step = self._recorded_step = self.validated_step = self.step.done
        self._saved_at = time.monotonic()
        self._validate_after_seconds = 0.0
        if not self.finished:
            # It compiles and captures, so it is no part of the steady state.
            self.step.advance()
            self.step.wait()
        expected = self._expected_time()
        self.seconds += time.perf_counter() - started
        self._first_step = self.step.done
        print(self.step.description, flush=True)
        if expected:
            print(
                f"{self.step.total:,} steps, of which the rest take about {expected}.", flush=True
            )
        if (scenes := self.config.scenes) != "auto":
            print(f"scenes={scenes}: {DESCRIPTIONS[scenes]}.", flush=True)
        if self.step.note:
            print(self.step.note, flush=True)
        if is_first_rank():
            version = {"model_version": spec.model_version}
            folder.write_config(self.config.as_options() | spec.config | version)

    def _expected_time(self) -> str | None:
        """From a few more of its steps, if it is long and no record is due among them."""
        if self.steps_to_next_record <= _TIMED_STEPS or self.step.total < _WORTH_TIMING:
            return None
        fastest = math.inf
        for _ in range(_TIMED_STEPS):
            started = time.perf_counter()
            self.step.advance()
            self.step.wait()
            fastest = min(fastest, time.perf_counter() - started)
        return duration(fastest * (self.step.total - self.step.done))

    @property
    def finished(self) -> bool:
        return self.step.done >= self.step.total

    @property
    def steps_taken(self) -> int:
        """In all attempts."""
        return self.step.done + sum(each["step"] for each in self.restarts)

    @property
    def worth_saving(self) -> bool:
        return self.step.done > max(self.saved_step, self._first_step)

    @property
    def steps_to_next_record(self) -> int:
        log, done = self.config.log, self.step.done
        periods = [each for each in (log.every, log.validate_every) if isinstance(each, int)]
        due = [(self._recorded_step // period + 1) * period for period in periods if period]
        judged = [step for step in self._steps_to_judge if step > self._recorded_step]
        return min(self.step.total, *due, *judged) - done

    @property
    def _steps_to_judge(self) -> list[int]:
        """The last attempt runs to its end, whatever becomes of it."""
        train = self.spec.train
        may_restart = len(self.restarts) < train.restarts
        return [step for step in train.judged_at if may_restart and step < self.step.total]

    def count_time(self, steps: int, seconds: float, runs_at_once: int) -> None:
        """Runs that share a device are each charged an equal part of the time."""
        self.seconds += seconds / runs_at_once
        self.runs_at_once = max(self.runs_at_once, runs_at_once)
        if steps:
            self._step_seconds.append(seconds / runs_at_once / steps)

    def record(self, stopping: bool) -> None:
        """Reads the loss, then validates and saves if it is time to."""
        if self.step.done > self._recorded_step:
            self.losses = self.step.losses()
            for name, value in self.losses.items():
                if not math.isfinite(value):
                    raise self._diverged(f"The loss {name!r}, or its gradient, is {value}")
            record = {"step": self.step.done, "seconds": self.seconds, "losses": self.losses}
            record |= {"attempt": len(self.restarts) + 1} if self.restarts else {}
            if is_first_rank():
                if not stopping and self._validation_is_due():
                    record["val"] = self._validate()
                self.folder.append_history(record)
                self.tracker.log(record)
            self._recorded_step = self.step.done
            if self.step.done in self._steps_to_judge:
                self._restart_if_lost()
        overdue = time.monotonic() - self._saved_at >= self.config.log.checkpoint_seconds
        if self.finished or stopping or overdue:
            self._save()

    def _restart_if_lost(self) -> None:
        started, step = time.perf_counter(), self.step.done
        found = faults(self._model_to_judge(), self.spec.data, self.spec.train.leniency)
        self.seconds += time.perf_counter() - started
        if not found:
            return
        self.restarts.append({"step": step, "flags": found, "seconds": self.seconds})
        attempt = f"attempt {len(self.restarts) + 1} of at most {self.spec.train.restarts + 1}"
        print(
            f"{self.config.label}: {', '.join(found)} at step {step}. Starting {attempt}.",
            flush=True,
        )
        started = time.perf_counter()
        self._build_model()
        self._build_step()
        self.seconds += time.perf_counter() - started
        self.losses, self.validation, self.faults = {}, {}, None
        self._first_step = self._recorded_step = self.validated_step = 0
        # Else a resumed run would go back to the attempt that was given up.
        self._save()

    def _model_to_judge(self) -> ObjectCentricModel:
        """With its own read-out options at their defaults: they are no part of a run's name."""
        spec, defaults = self.spec, option_defaults(self.spec.model_class)
        changed = own_readout_changes(spec.model, spec.model_class)
        if not (plain := {key: defaults[key] for key in changed if key in defaults}):
            return self.model
        return restore_model(self.checkpoint(), self.device, spec.model_class, plain)

    def _validation_is_due(self) -> bool:
        every, done = self.config.log.validate_every, self.step.done
        if isinstance(every, int):
            return every > 0 and done % every == 0
        return (
            not self.finished
            and self.seconds >= self._validate_after_seconds
            and done - self.validated_step >= self.step.total / _MOST_VALIDATIONS
        )

    def _validate(self) -> dict[str, float | None]:
        scenes, limit = self.spec.data.split("val"), self.config.log.validation_images
        started = time.perf_counter()
        self.step.wait()
        evaluation = evaluate(self.model, scenes, self.config.protocol, limit)
        found, measures, flags = evaluation.diagnosis
        self.validation = {**evaluation.metrics, "objects_found": found, **measures}
        # Until its warm-ups are over, a model's masks are not meant to be sound.
        forming = bool(flags) and self.step.done < self.model.steps_to_warm_up()
        self.faults = None if found is None else ["still forming"] if forming else flags
        cost = time.perf_counter() - started
        # The first one also pays for imports.
        cost /= 1 if self._validate_after_seconds else _FIRST_VALIDATION_EXCESS
        self._validate_after_seconds = self.seconds + _TRAINING_PER_VALIDATION * cost
        self.validated_step = self.step.done
        return self.validation

    def checkpoint(self) -> Checkpoint:
        self.step.wait()
        steady = 1000 * statistics.median(self._step_seconds) if self._step_seconds else None
        environment = {
            **describe_environment(self.device),
            "step": self.step.description,
            "processes": world_size(),
            "runs_at_once": self.runs_at_once,
        }
        training = None
        if not self.finished:
            training = {
                "step": self.step.state_dict(),
                "step_seconds": self._step_seconds,
                "history_size": self.folder.history_size(),
            }
        return Checkpoint(
            config=self.spec.config,
            model_version=self.spec.model_version,
            image_shape=self.model.image_shape,
            num_objects=self.spec.num_objects,
            dataset_fingerprint=self.spec.data.fingerprint,
            weights={name: tensor.cpu() for name, tensor in self._trained.state_dict().items()},
            backbone_digest=backbone_digest(self.model),
            step=self.step.done,
            finished=self.finished,
            timing={"train_seconds": self.seconds, "ms_per_step": steady},
            environment=environment,
            restarts=self.restarts,
            training=training,
        )

    def _save(self) -> None:
        if is_first_rank():
            checkpoint = self.checkpoint()
            # The last update comes after the last loss, so a finite loss does not vouch for it.
            for name, _ in self._trained.named_parameters():
                if not checkpoint.weights[name].isfinite().all():
                    raise self._diverged(f"The weight {name!r} is not finite")
            write_checkpoint(self.folder.checkpoint, checkpoint)
        self.saved_step, self._saved_at = self.step.done, time.monotonic()

    def _diverged(self, cause: str) -> UserError:
        kept = f"The checkpoint of step {self.saved_step} is kept in {self.folder.path}"
        kept = kept if self.saved_step and self.folder.is_kept else "Nothing was saved"
        return UserError(
            f"{cause} by step {self.step.done}. {kept}."
            " Try a lower train.learning_rate, or train.precision=float32"
        )
