"""Logging to Weights & Biases. It is off unless asked for, and its failures never end a run."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

from benchmark.configuration.settings import Config, WandbSettings
from benchmark.runs.results import Result
from ocl_orthorf.files import atomic_write


class Tracker:
    def __init__(self) -> None:
        self._run: Any = None
        self._warned = self.succeeded = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._run is not None:
            with self._survive():
                self._run.finish(exit_code=int(not self.succeeded))

    def start(self, settings: WandbSettings, config: Config, folder: Path) -> None:
        if settings.mode == "disabled":
            return
        with self._survive():
            import wandb

            self._run = wandb.init(
                **settings.as_options(),
                id=_run_id(folder),
                resume="allow" if settings.mode == "online" else None,
                name=folder.name,
                dir=folder,
                config=config,
                # Several runs may be open in this process, and they share its console.
                settings=wandb.Settings(reinit="create_new", console="off", quiet=True),
            )
            # wandb's own step cannot go back, as ours does when a killed run resumes.
            self._run.define_metric("*", step_metric="step")

    def log(self, record: dict[str, Any]) -> None:
        if self._run is not None:
            with self._survive():
                curves = {
                    f"{group}/{name}": value
                    for group in ("losses", "val")
                    for name, value in record.get(group, {}).items()
                    if value is not None
                }
                self._run.log({"step": record["step"], **curves})

    def log_result(self, result: Result, masks: Path) -> None:
        self.succeeded = True
        if self._run is not None:
            with self._survive():
                import wandb

                prefix = f"{result.split}_{result.protocol}"
                self._run.log({"step": result.steps, f"{prefix}/masks": wandb.Image(str(masks))})
                scores = {f"{prefix}/{name}": value for name, value in result.metrics.items()}
                self._run.summary.update({**scores, **result.timing, "flags": result.flags})

    @contextmanager
    def _survive(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self._warned:
                cause = " ".join(str(error).split())
                print(f"Warning: wandb failed, and the run goes on: {cause}", file=sys.stderr)
            self._warned = True


def _run_id(folder: Path) -> str:
    """Kept in the run's folder, so that a resumed run is the same wandb run."""
    path = folder / "wandb-id.txt"
    if not path.exists():
        with atomic_write(path) as scratch:
            scratch.write_text(uuid4().hex[:12])
    return path.read_text().strip()
