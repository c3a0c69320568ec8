"""Splits that are made once, kept on disk as raw arrays, and memory-mapped from then on."""

import hashlib
import json
import os
import sys
import time
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from platformdirs import user_cache_path

from benchmark.datasets.base import SPLITS, ContentHash, Dataset, Split
from ocl_orthorf.errors import UserError, check_at_least, check_choice
from ocl_orthorf.files import atomic_write, locked

FORMAT_VERSION = 1
CACHE_VARIABLE = "OCL_ORTHORF_CACHE"
REPORT_SECONDS = 15

# The files whose content this process has checked, so that a sweep reads them once.
_verified: set[object] = set()


class StoredSplit(NamedTuple):
    split: Split
    digest: str
    highest_label: int


def cache_folder() -> Path:
    return Path(os.environ.get(CACHE_VARIABLE) or user_cache_path("ocl-orthorf")).expanduser()


def cached_split(
    name: str, key: object, stamp: str, build: Callable[[], Iterable[Split]]
) -> StoredSplit:
    """The split whose chunks `build` yields, from the cache if a whole and current copy is there.

    Each `name` and `key` has a folder of its own. A new `stamp` replaces what the folder holds.
    """
    folder = cache_folder() / f"{name}-{_hash([FORMAT_VERSION, key])}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with locked(folder / "lock", wait=True):
            try:
                return _open(folder, stamp)
            except (FileNotFoundError, ValueError, KeyError, TypeError):
                pass  # Missing, stale or damaged.
            _write(folder, stamp, build())
            return _open(folder, stamp)
    except OSError as error:
        raise UserError(
            f"Cannot cache data in {folder.parent}: {error}. Set {CACHE_VARIABLE} to another folder"
        ) from error


def _open(folder: Path, stamp: str) -> StoredSplit:
    manifest = json.loads((folder / "manifest.json").read_bytes())
    if (manifest["format_version"], manifest["stamp"]) != (FORMAT_VERSION, stamp):
        raise ValueError("stale")
    # A file that is shorter than its shape raises ValueError.
    arrays: dict[str, np.ndarray] = {
        name: np.memmap(folder / f"{name}.bin", layout["dtype"], "r", shape=tuple(layout["shape"]))
        for name, layout in manifest["arrays"].items()
    }
    files = tuple(_file_stamp(folder / f"{name}.bin") for name in arrays)
    if manifest.pop("check") != _hash(manifest):
        raise ValueError("damaged")
    if (files, manifest["whole_digest"]) not in _verified:
        if _digest_of_files(folder, arrays) != manifest["whole_digest"]:
            raise ValueError("damaged")
        _verified.add((files, manifest["whole_digest"]))
    return StoredSplit(Split(**arrays), manifest["digest"], manifest["highest_label"])


def _digest_of_files(folder: Path, arrays: dict[str, np.ndarray]) -> str:
    """Reads the files, since reading the maps would keep them all in this process's memory."""

    def read(name: str, into: Any) -> None:
        with (folder / f"{name}.bin").open("rb") as file:
            hashlib.file_digest(file, lambda: into)

    content = ContentHash()
    with ThreadPoolExecutor() as pool:
        list(pool.map(read, arrays, [content.of_array(*each) for each in arrays.items()]))
    return content.hexdigest(with_classes=True)


def _write(folder: Path, stamp: str, chunks: Iterable[Split]) -> None:
    """The manifest goes first and comes back last, so it never describes other arrays."""
    for leftover in [folder / "manifest.json", *folder.glob("*.bin"), *folder.glob(".partial-*")]:
        leftover.unlink(missing_ok=True)
    content, highest_label = ContentHash(), 0
    layouts: dict[str, dict[str, Any]] = {}
    files: dict[str, BinaryIO] = {}
    with ExitStack() as stack:
        for chunk in chunks:
            content.update(chunk)
            if chunk.labels is not None:
                highest_label = max(highest_label, int(chunk.labels.max()))
            for name, array in chunk.arrays().items():
                if name not in files:
                    scratch = stack.enter_context(atomic_write(folder / f"{name}.bin"))
                    files[name] = stack.enter_context(scratch.open("wb"))
                    layouts[name] = {"dtype": array.dtype.str, "shape": [0, *array.shape[1:]]}
                dtype, shape = layouts[name].values()
                if (array.dtype.str, list(array.shape[1:])) != (dtype, shape[1:]):
                    raise ValueError(f"The chunks of {name} differ in type or shape")
                files[name].write(np.ascontiguousarray(array).data)
                shape[0] += len(array)
    manifest = {
        "format_version": FORMAT_VERSION,
        "stamp": stamp,
        "digest": content.hexdigest(),
        "whole_digest": content.hexdigest(with_classes=True),
        "highest_label": highest_label,
        "arrays": layouts,
    }
    with atomic_write(folder / "manifest.json") as scratch:
        scratch.write_text(json.dumps(manifest | {"check": _hash(manifest)}))


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]


@cache
def _code_stamp() -> str:
    """Changes with the code that makes splits, so that no version number has to be remembered."""
    package = Path(__file__).parent
    files = sorted([*package.rglob("*.py"), *package.parent.glob("images/*.py")])
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def _file_stamp(path: Path) -> tuple[str, int, int, int]:
    # The change time also moves when a copy keeps the old size and modification time.
    try:
        status = path.stat()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}") from error
    return str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns


class CachedDataset(Dataset):
    """A dataset that yields each split in chunks, once.

    limit: keep only the first images of each split.
    sources: the files that the content comes from.
    options: everything else that the content depends on.
    """

    def __init__(self, limit: int | None, sources: Iterable[Path] = (), **options: object) -> None:
        if limit is not None:
            check_at_least(1, limit=limit)
        self.limit = limit
        self._key = [type(self).__module__, limit, options]
        self._stamp = _hash([_code_stamp(), [_file_stamp(path) for path in sources]])
        self._stored: dict[str, StoredSplit] = {}

    @abstractmethod
    def generate(self, name: str) -> Iterator[Split]:
        """The split in order, in chunks that are small enough for memory."""

    def split(self, name: str) -> Split:
        return self.stored(name).split

    def split_digest(self, name: str) -> str:
        return self.stored(name).digest

    def stored(self, name: str) -> StoredSplit:
        check_choice("split", name, SPLITS)
        if name not in self._stored:
            self._stored[name] = cached_split(
                f"{type(self).__name__}-{name}", self._key, self._stamp, lambda: self._limited(name)
            )
        return self._stored[name]

    def _limited(self, name: str) -> Iterator[Split]:
        count, last_report = 0, time.monotonic()
        for chunk in self.generate(name):
            count += len(chunk)
            if time.monotonic() > last_report + REPORT_SECONDS:
                print(f"Caching the {name} split: {count:,} images so far", file=sys.stderr)
                last_report = time.monotonic()
            if self.limit is not None and count >= self.limit:
                yield chunk.take(slice(len(chunk) - (count - self.limit)))
                return
            yield chunk
        if count == 0:
            raise UserError(f"The {name} split has no images")
