"""The files of one run."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml

from benchmark.configuration.settings import Config
from benchmark.runs.identity import scoring_digest
from benchmark.runs.results import RESULT_FILE, Result, read_result
from benchmark.runs.upgrade import CONFIG_FILE
from ocl_orthorf.errors import UserError
from ocl_orthorf.files import atomic_write, locked
from ocl_orthorf.formats import CHECKPOINT_FILE, FORMAT_VERSION


def file_name(text: str) -> str:
    return re.sub(r"[^\w-]", "_", text)[:100]


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoint = path / CHECKPOINT_FILE
        self.history = path / "history.jsonl"
        self.is_kept = True
        """False for a scratch folder, which is not worth telling the user of."""

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Makes this process the only one that trains here."""
        self.path.mkdir(parents=True, exist_ok=True)
        with locked(self.path / ".lock"):
            for killed_write in self.path.glob(".partial-*.pt"):
                killed_write.unlink()
            yield

    def write_config(self, config: Config) -> None:
        """For people, and to find the run again. Models are rebuilt from the checkpoint alone."""
        stored = config | {"format_version": FORMAT_VERSION}
        with atomic_write(self.path / CONFIG_FILE) as scratch:
            text = yaml.safe_dump(stored, sort_keys=False, allow_unicode=True)
            scratch.write_text(text, encoding="utf-8")

    def append_history(self, record: dict[str, Any]) -> None:
        with self.history.open("a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")

    def history_size(self) -> int:
        return self.history.stat().st_size if self.history.exists() else 0

    def rewind_history(self, size: int) -> None:
        """Drops the records of steps that came after the checkpoint, and will be done again."""
        self.history.touch()
        os.truncate(self.history, min(size, self.history_size()))

    def find_scoring(self, planned: Result, own: bool = True) -> Path | None:
        """The folder that holds this scoring already. own: whether the run's own result counts."""
        further = sorted(self.path.glob(f"evaluations/*/{RESULT_FILE}"))
        for path in [self.path / RESULT_FILE] * own + further:
            with suppress(UserError):
                if scoring_digest(read_result(path)) == scoring_digest(planned):
                    return path.parent
        return None

    def further_scoring(self, planned: Result) -> Path:
        """Always the same place for the same scoring, so that none is counted twice."""
        name = f"{planned.dataset}-{planned.split}-{planned.protocol}"
        new = self.path / "evaluations" / f"{file_name(name)}-{scoring_digest(planned)}"
        folder = self.find_scoring(planned, own=False) or new
        if folder.resolve() != self.path.resolve() / "evaluations" / folder.name:
            raise UserError(f"{folder} is a link to another place. Say where to write with out=…")
        return folder
