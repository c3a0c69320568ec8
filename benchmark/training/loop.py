"""Advances one or more runs in turn, so that on a GPU their steps overlap."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from benchmark.training.progress import open_progress
from benchmark.training.ranks import on_any_rank
from benchmark.training.signals import HeldSignals
from benchmark.training.trainer import Trainer

# However slow a step is, the loss is read and a checkpoint considered about this often.
_LONGEST_STRETCH_SECONDS = 10.0

OnEnd = Callable[[Trainer, Exception | None], None]


def _raise(_: Trainer, error: Exception | None) -> None:
    if error is not None:
        raise error


def train_together(trainers: Sequence[Trainer], on_end: OnEnd = _raise) -> None:
    """Calls `on_end` as each run finishes or fails. A signal saves all before it takes effect."""
    _Loop(trainers, on_end).run()


class _Loop:
    def __init__(self, trainers: Sequence[Trainer], on_end: OnEnd) -> None:
        self.active = list(trainers)
        self.on_end = on_end
        self.signals = HeldSignals(lambda: any(each.worth_saving for each in self.active))
        self.progress = open_progress(trainers)

    def run(self) -> None:
        with self.signals, self.progress:
            while self.active:
                self._advance_to_next_record()
                stopping = on_any_rank(bool(self.signals.received))
                for trainer in list(self.active):
                    with self._ending_on_failure(trainer):
                        trainer.record(stopping)
                if stopping:
                    for trainer in (each for each in self.active if each.folder.is_kept):
                        print(
                            f"Saved step {trainer.saved_step} in {trainer.folder.path}. "
                            "The same command resumes it.",
                            flush=True,
                        )
                    self.signals.release()
                self.progress.show(self.active)
                for trainer in [each for each in self.active if each.finished]:
                    self._end(trainer, None)

    def _advance_to_next_record(self) -> None:
        """Queues steps without reading anything back, and then waits for them all."""
        sharing, steps = len(self.active), 0
        due = min(trainer.steps_to_next_record for trainer in self.active)
        started = time.perf_counter()
        while steps < due:
            for trainer in list(self.active):
                with self._ending_on_failure(trainer):
                    trainer.step.advance()
            steps += 1
            self.progress.show(self.active)
            too_long = time.perf_counter() - started > _LONGEST_STRETCH_SECONDS
            if on_any_rank(too_long or bool(self.signals.received)):
                break
        for trainer in self.active:
            trainer.step.wait()
        seconds = time.perf_counter() - started
        for trainer in self.active:
            trainer.count_time(steps, seconds, sharing)

    @contextmanager
    def _ending_on_failure(self, trainer: Trainer) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._end(trainer, error)

    def _end(self, trainer: Trainer, error: Exception | None) -> None:
        self.active.remove(trainer)
        self.progress.remove(trainer)
        self.on_end(trainer, error)
