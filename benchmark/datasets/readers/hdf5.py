"""HDF5 files in the layout of object-centric-library, or that of EMORL and SynCx."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py

from benchmark.datasets.readers.reader import plan_splits
from benchmark.datasets.readers.stacks import StackReader, Stacks
from benchmark.images.files import reading
from benchmark.images.pairing import split_named
from ocl_orthorf.errors import UserError


class Hdf5(StackReader):
    """`image` and `mask` (ids), or `<split>/imgs` and `<split>/masks` (one per entity)."""

    def find_files(self, path: Path) -> dict[str, Path]:
        if path.is_dir():
            raise UserError(f"{path} is a folder. Give the HDF5 file as dataset.path")
        return {"all": path}

    @contextmanager
    def open(self, name: str) -> Iterator[Stacks]:
        with reading(self.path), h5py.File(self.path, "r") as file:
            groups = {"all": file} if "image" in file else self._split_groups(file)
            share = plan_splits(groups, self.path)[name]
            group = groups[share.source]
            images = group["image" if "image" in file else "imgs"]
            rows = self.rows(name, share, images, self.path)
            yield Stacks(self.path, rows, images, group.get("mask"), entities=group.get("masks"))

    def _split_groups(self, file: h5py.File) -> dict[str, h5py.Group]:
        keys = {split: key for key in file if (split := split_named(key)) and f"{key}/imgs" in file}
        if not keys:
            raise UserError(f"{self.path} has no image or train/imgs, only: {', '.join(file)}")
        return {split: file[key] for split, key in keys.items()}
