"""How training is going: bars in a terminal, and plain lines anywhere else."""

import time
from collections.abc import Sequence
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Column

from benchmark.runs.report import format_metric
from benchmark.training.trainer import Trainer


def open_progress(trainers: Sequence[Trainer]) -> "PlainProgress":
    console = Console()
    interactive = console.file.isatty() and console.is_interactive
    return BarProgress(trainers) if interactive else PlainProgress(trainers)


class PlainProgress:
    seconds_apart = 10.0

    def __init__(self, trainers: Sequence[Trainer]) -> None:
        self._started = self._shown_at = time.monotonic()
        self._first_steps = {trainer: trainer.steps_taken for trainer in trainers}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Plain lines leave nothing to tidy."""

    def show(self, trainers: Sequence[Trainer]) -> None:
        """Cheap enough to call after every step."""
        if (now := time.monotonic()) - self._shown_at >= self.seconds_apart:
            self._shown_at = now
            self._draw([trainer for trainer in trainers if not trainer.finished])

    def remove(self, trainer: Trainer) -> None:
        if trainer.finished and trainer.losses:
            print(self._line(trainer), flush=True)

    def _draw(self, trainers: Sequence[Trainer]) -> None:
        for trainer in trainers:
            print(self._line(trainer), flush=True)

    def _line(self, trainer: Trainer) -> str:
        return f"{self._name(trainer)}step {self._status(trainer)}"

    def _name(self, trainer: Trainer) -> str:
        return f"{trainer.config.label}  " if len(self._first_steps) > 1 else ""

    def _status(self, trainer: Trainer) -> str:
        done, total = trainer.step.done, trainer.step.total
        parts = [f"{done}/{total}"]
        if trainer.restarts:
            parts.append(f"attempt {len(trainer.restarts) + 1}")
        if total > done and (taken := trainer.steps_taken - self._first_steps[trainer]):
            pace = (time.monotonic() - self._started) / taken
            parts.append(f"{timedelta(seconds=round(pace * (total - done)))} left")
        if trainer.losses:
            parts.append(f"loss {sum(trainer.losses.values()):.3g}")
        known = {name: value for name, value in trainer.validation.items() if value is not None}
        shown = [name for name in ("ari_fg", "mbo") if name in known] or known.keys() & {"mse"}
        if shown:
            scores = " ".join(f"{name} {format_metric(name, known[name])}" for name in shown)
            parts.append(f"val {scores} at {trainer.validated_step}")
        if trainer.faults is not None:
            parts.append(f"masks {', '.join(trainer.faults) or 'sound'}")
        return "  ".join(parts)


class BarProgress(PlainProgress):
    seconds_apart = 0.25

    def __init__(self, trainers: Sequence[Trainer]) -> None:
        super().__init__(trainers)
        text = TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True))
        self._bars = Progress(BarColumn(30), text, auto_refresh=False, transient=True)
        self._tasks = {each: self._bars.add_task("", total=each.step.total) for each in trainers}

    def __enter__(self) -> Self:
        self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bars.stop()

    def remove(self, trainer: Trainer) -> None:
        self._bars.remove_task(self._tasks[trainer])
        self._bars.refresh()
        if not self._bars.tasks:
            self._bars.stop()
        super().remove(trainer)

    def _draw(self, trainers: Sequence[Trainer]) -> None:
        for trainer in trainers:
            status = self._name(trainer) + self._status(trainer)
            self._bars.update(self._tasks[trainer], completed=trainer.step.done, description=status)
        self._bars.refresh()
