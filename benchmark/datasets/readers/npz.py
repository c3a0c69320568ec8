"""`.npz` files with `images`, as RF and CAE save, and perhaps `labels`, `amodal` and `classes`."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from math import prod
from pathlib import Path
from typing import IO
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import torch
from numpy.lib import format as npy

from benchmark.datasets.base import Split, to_unit_range
from benchmark.datasets.readers.reader import plan_splits
from benchmark.datasets.readers.stacks import StackReader, Stacks
from benchmark.images.files import reading
from benchmark.images.pairing import split_named
from ocl_orthorf.errors import UserError
from ocl_orthorf.files import atomic_write


class NpzArray:
    """An array of an npz file, read rows at a time. `np.load` would read it whole."""

    def __init__(self, stream: IO[bytes], source: str) -> None:
        self._stream, self._source = stream, source
        version, _ = npy.read_magic(stream)
        read_header = npy.read_array_header_1_0 if version == 1 else npy.read_array_header_2_0
        self.shape, self._column_major, self.dtype = read_header(stream)
        if self.dtype.kind not in "biuf" or not self.shape:
            raise UserError(f"{source} must be an array of numbers, not {self.dtype} {self.shape}")
        self._start = stream.tell()

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> np.ndarray:
        if self._column_major:
            return self._whole[rows]
        start, stop, _ = rows.indices(len(self))
        row_size = prod(self.shape[1:])
        return self._read(start * row_size, (stop - start, *self.shape[1:]))

    @cached_property
    def _whole(self) -> np.ndarray:
        return self._read(0, self.shape[::-1]).T

    def _read(self, offset: int, shape: tuple[int, ...]) -> np.ndarray:
        with reading(self._source):
            position = self._start + offset * self.dtype.itemsize
            if position < self._stream.tell():
                self._stream.seek(0)
            # From Python 3.12 on, a forward `seek` would switch off the zip's checksum.
            while self._stream.read(min(position - self._stream.tell(), 2**18)):
                pass
            content = self._stream.read(prod(shape) * self.dtype.itemsize)
            return np.frombuffer(content, self.dtype).reshape(shape)


@contextmanager
def open_npz(path: Path, required: str, *optional: str) -> Iterator[dict[str, NpzArray]]:
    """The named arrays that the file has. Nothing is unpickled."""
    with ExitStack() as stack:
        with reading(path):
            archive = stack.enter_context(ZipFile(path))
            keys = [member.removesuffix(".npy") for member in archive.namelist()]
            if required not in keys:
                raise UserError(f"{path} has no array {required!r}, only: {', '.join(keys)}")
            arrays = {
                key: NpzArray(stack.enter_context(archive.open(f"{key}.npy")), f"{key} in {path}")
                for key in (required, *optional)
                if key in keys
            }
        yield arrays


def write_npz(path: Path, split: Split) -> None:
    """Writes the split's arrays a chunk at a time, with images as float32 in [0, 1]."""
    with (
        atomic_write(path) as scratch,
        ZipFile(scratch, "w", ZIP_DEFLATED, compresslevel=1) as zip_,
    ):
        for name in split.arrays():
            with zip_.open(f"{name}.npy", "w", force_zip64=True) as member:
                for index, chunk in enumerate(split.chunks()):
                    rows = np.array(chunk.arrays()[name], order="C")
                    if name == "images":
                        rows = to_unit_range(torch.from_numpy(rows)).numpy()
                    if index == 0:
                        header = npy.header_data_from_array_1_0(rows)
                        header["shape"] = (len(split), *rows.shape[1:])
                        npy.write_array_header_1_0(member, header)
                    member.write(rows.tobytes())


class Npz(StackReader):
    """path: a folder of `<split>.npz` or `<name>_<split>.npz`, one of them, or a single file."""

    def find_files(self, path: Path) -> dict[str, Path]:
        splits = _find_splits(path)
        return {"all": min(splits.values())} if len(splits) == 1 else splits

    @contextmanager
    def open(self, name: str) -> Iterator[Stacks]:
        share = plan_splits(self.files, self.path)[name]
        file = self.files[share.source]
        with open_npz(file, "images", "labels", "amodal", "classes", "masks") as arrays:
            masks = arrays.pop("masks", None)
            if masks is not None and "labels" not in arrays and self.reading > 1:
                one_map = len(masks.shape) == 3 or (
                    1 in masks.shape[1::2] and len(masks.shape) == 4
                )
                arrays["labels" if one_map else "objects"] = masks
            yield Stacks(file, self.rows(name, share, arrays["images"], file), **arrays)


def _find_splits(path: Path) -> dict[str, Path]:
    folder = path if path.is_dir() else path.parent
    files = sorted(
        file for file in folder.iterdir() if file.suffix.lower() == ".npz" and file.name[0] != "."
    )
    families: dict[str, dict[str, Path]] = defaultdict(dict)
    for file in files:
        family, _, word = file.stem.rpartition("_")
        if (name := split_named(word)) and families[family].setdefault(name, file) != file:
            raise UserError(f"Both {families[family][name]} and {file.name} are the {name} split")
    candidates = list(families.values()) or [{"all": file} for file in files]
    if path.is_file():
        return next((splits for splits in candidates if path in splits.values()), {"all": path})
    if not candidates:
        raise UserError(f"Found no .npz file in {path}")
    if len(candidates) > 1:
        names = ", ".join(min(splits.values()).name for splits in candidates)
        raise UserError(f"{path} holds several datasets. Give one file as dataset.path: {names}")
    return candidates[0]
