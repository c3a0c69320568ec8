"""Finding the runs below a folder, finished or not."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmark.runs.results import CONFIG_SECTIONS, RESULT_FILE, Result, read_result
from benchmark.runs.upgrade import CONFIG_FILE, read_config
from benchmark.text import printable
from ocl_orthorf.errors import UserError

REFERENCE_DIR = Path(__file__).parents[1] / "reference"


@dataclass
class Run:
    """An unfinished run has the result that its config promises, without scores or fingerprint."""

    result: Result
    folder: Path
    source: str
    finished: bool = True
    options: dict[str, Any] = field(default_factory=dict)
    """All that it was trained and read with, by dotted key. Pooling fills it in."""


def find_runs(root: Path, source: str) -> list[Run]:
    """A run's own result comes before its further scorings. Damaged files are named and skipped."""
    runs, started, visited = [], [], set()
    for name, subfolders, files in os.walk(root, onerror=warn_skipped, followlinks=True):
        folder = Path(name)
        status = folder.stat()
        if (identity := (status.st_dev, status.st_ino)) in visited:
            subfolders.clear()
            continue
        visited.add(identity)
        subfolders[:] = sorted(each for each in subfolders if not each.startswith("."))
        if RESULT_FILE in files:
            with skipping_damage():
                runs.append(Run(read_result(folder / RESULT_FILE), folder, source))
        elif CONFIG_FILE in files:
            started.append(folder)
    # A run that was scored on val alone has its results in evaluations/<name>.
    scored = {run.folder.parent for run in runs if "unfinished" not in run.result.flags}
    for folder in started:
        if folder / "evaluations" not in scored:
            with skipping_damage():
                if promised := _promised_result(folder):
                    runs.append(Run(promised, folder, source, finished=False))
    return runs


@contextmanager
def skipping_damage() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        warn_skipped(error)


def warn_skipped(cause: object) -> None:
    print("Skipped:", printable(str(cause)), file=sys.stderr)


def _promised_result(folder: Path) -> Result | None:
    """None for a config that is not a run's."""
    config: Any = read_config(folder)
    try:
        return Result(
            model=str(config["model"]["name"]),
            model_version=str(config["model_version"]),
            dataset_options=config["dataset"],
            dataset=str(config["dataset"]["name"]),
            dataset_fingerprint="",
            recipe=str(config["recipe"]),
            seed=int(config["seed"]),
            protocol=str(config["protocol"]),
            split=str(config["split"]),
            test_images=0,
            metrics={},
            config={key: config[key] for key in CONFIG_SECTIONS if config.get(key) is not None},
        )
    except (KeyError, TypeError, ValueError):
        return None
