"""Many runs in one process. What is finished is skipped, and a failure ends only its own run."""

import gc
import traceback
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack

import torch

from benchmark.cli import print_error
from benchmark.configuration import Config, RunConfig
from benchmark.experiment import Experiment
from benchmark.pipeline import finished_run, score_into_folder, stored_outcome
from benchmark.runs.report import MASKS_FILE
from benchmark.runs.results import Outcome
from benchmark.training.loop import train_together
from benchmark.training.tracking import Tracker
from benchmark.training.trainer import Trainer
from ocl_orthorf.devices import find_device
from ocl_orthorf.distributed import world_size
from ocl_orthorf.errors import UserError
from ocl_orthorf.options import parse

RUNS_PER_GPU = 8
# Scoring one run, while the others stay on the device, needs room too.
_FREE_MEMORY_SHARE = 0.25


def run_sweep(configs: Sequence[Config]) -> list[Outcome]:
    """Runs all, `sweep.at_once` at a time, and gives their outcomes in the order of `configs`.

    Only runs of one model on one dataset share a device, so that each has a fair share of its time.
    """
    alike = defaultdict(list)
    for index, config in enumerate(configs):
        key = (config["model"]["name"], config["dataset"]["name"], str(config["device"]))
        alike[key].append(index)
    outcomes: dict[int, Outcome] = {}
    for indices in alike.values():
        outcomes.update(zip(indices, run_together([configs[i] for i in indices]), strict=True))
    return [outcomes[index] for index in range(len(configs))]


def run_together(configs: Sequence[Config]) -> list[Outcome]:
    """Trains any runs side by side, as many as `sweep.at_once` and the GPU's memory allow.

    Each gets the result that it would have alone. Each end is printed at once.
    """
    waiting = {index: parse(RunConfig, config) for index, config in enumerate(configs)}
    outcomes: dict[int, Outcome] = {}
    while waiting:
        _Wave(waiting, outcomes).run()
        # A run's graph and buffers sit in reference cycles, and the next wave needs the room.
        gc.collect()
        torch.cuda.empty_cache()
    return [outcomes[index] for index in range(len(configs))]


class _Wave:
    """The runs that train at one time. It moves them from `waiting` to `outcomes`."""

    def __init__(self, waiting: dict[int, RunConfig], outcomes: dict[int, Outcome]) -> None:
        self.waiting, self.outcomes = waiting, outcomes
        self.training: dict[Trainer, tuple[int, Experiment, ExitStack]] = {}
        self.held = ExitStack()

    def run(self) -> None:
        with self.held:
            for index, config in list(self.waiting.items()):
                try:
                    if not self._has_room_for(config):
                        break
                    self._admit(index, config)
                except Exception as error:
                    if self.training and isinstance(error, torch.OutOfMemoryError):
                        break
                    self._fail(index, error)
            train_together(list(self.training), self._on_trained)

    def _has_room_for(self, config: RunConfig) -> bool:
        if not self.training:
            return True
        device = find_device(config.device)
        at_once = config.sweep.at_once
        if isinstance(at_once, str):
            at_once = RUNS_PER_GPU if device.type == "cuda" else 1
        if len(self.training) >= at_once or world_size() > 1:
            return False
        if device.type != "cuda":
            return True
        free, total = torch.cuda.mem_get_info(device)
        one_run = torch.cuda.memory_reserved(device) / len(self.training)
        return free - one_run > _FREE_MEMORY_SHARE * total

    def _admit(self, index: int, config: RunConfig) -> None:
        experiment = Experiment.of(config)
        if any(experiment.folder.path == other.folder.path for other in self.training):
            return  # Another scoring of a run that is training. It waits for the next wave.
        if (outcome := stored_outcome(experiment)) is not None:
            self._end(index, outcome)
            return
        with ExitStack() as held:
            tracker = held.enter_context(Tracker())
            trainer = Trainer(experiment.training, experiment.folder, config, tracker)
            if held.enter_context(trainer.started()):
                self.training[trainer] = index, experiment, self.held.enter_context(held.pop_all())
            else:
                self._end(index, score_into_folder(finished_run(trainer), experiment, tracker))

    def _on_trained(self, trainer: Trainer, error: Exception | None) -> None:
        index, experiment, held = self.training[trainer]
        try:
            with held:
                if error is not None:
                    raise error
                run = finished_run(trainer)
                self._end(index, score_into_folder(run, experiment, trainer.tracker))
        except Exception as failure:
            self._fail(index, failure)

    def _fail(self, index: int, error: Exception) -> None:
        if world_size() > 1:
            raise error  # The ranks may no longer be in step, so none can go on.
        if not isinstance(error, UserError | OSError):
            traceback.print_exception(error)
        print_error(f"{self.waiting[index].label}: {error}")
        # Its frames would keep the failed run's memory for the rest of the sweep.
        error.__traceback__ = error.__cause__ = error.__context__ = None
        self._end(index, Outcome(error=error))

    def _end(self, index: int, outcome: Outcome) -> None:
        del self.waiting[index]
        self.outcomes[index] = outcome
        if outcome.folder is not None:
            print(f"{outcome.status.capitalize()}: {outcome.folder / MASKS_FILE}", flush=True)
