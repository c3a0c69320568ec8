"""What the benchmark asks of a dataset."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

SPLITS = ("train", "val", "test")
CHUNK_BYTES = 2**23


class Batch(NamedTuple):
    """Float32 images [B, C, H, W] in [0, 1], int64 labels [B, H, W], bool amodal [B, M, H, W]."""

    images: Tensor
    labels: Tensor | None
    amodal: Tensor | None


def to_unit_range(images: Tensor) -> Tensor:
    """Stored images, uint8 or float, as float32 in [0, 1]."""
    return images / 255 if images.dtype == torch.uint8 else images.float()


@dataclass(frozen=True)
class Split:
    """One split, in memory or memory-mapped.

    images: [N, C, H, W], uint8 or float in [0, 1].
    labels: integers [N, H, W]; 0 is background, -1 ignored or overlap, and objects count from 1.
    amodal: bool [N, M, H, W], the whole extent of each object. Unused masks are empty.
    classes: integers [N, H, W], the class from 1 of the object at each pixel, or else its label.
    """

    images: np.ndarray
    labels: np.ndarray | None = None
    amodal: np.ndarray | None = None
    classes: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.images)

    def arrays(self) -> dict[str, np.ndarray]:
        """The arrays that this split has, by name."""
        return {name: array for name, array in vars(self).items() if array is not None}

    def take(self, rows: slice | np.ndarray) -> "Split":
        return Split(**{name: array[rows] for name, array in self.arrays().items()})

    def chunks(self) -> Iterator["Split"]:
        """The split in order, a few megabytes at a time."""
        rows = max(1, CHUNK_BYTES // max(1, self.images[:1].nbytes))
        for start in range(0, len(self), rows):
            yield self.take(slice(start, start + rows))

    def batch(self, rows: slice | np.ndarray, device: torch.device | str = "cpu") -> Batch:
        def take(array: np.ndarray) -> Tensor:
            return torch.from_numpy(np.array(array[rows])).to(device)

        return Batch(
            to_unit_range(take(self.images)),
            None if self.labels is None else take(self.labels).long(),
            None if self.amodal is None else take(self.amodal),
        )


class ContentHash:
    """A hash of a split that does not depend on how it is cut into chunks."""

    def __init__(self) -> None:
        self._hashes: dict[str, Any] = {}

    def update(self, chunk: Split) -> None:
        for name, array in chunk.arrays().items():
            self.of_array(name, array).update(np.ascontiguousarray(array).data)

    def of_array(self, name: str, like: np.ndarray) -> Any:
        """The hash that the bytes of one array go into."""
        start = f"{name}{like.dtype}{like.shape[1:]}".encode()
        return self._hashes.setdefault(name, hashlib.sha256(start))

    def hexdigest(self, with_classes: bool = False) -> str:
        """Classes only add scores, so data is the same data with them and without."""
        parts = [each for name, each in self._hashes.items() if with_classes or name != "classes"]
        return hashlib.sha256(b"".join(each.digest() for each in parts)).hexdigest()


class Dataset(ABC):
    """Train, val and test splits that do not depend on the training seed."""

    image_shape: tuple[int, int, int]
    """(C, H, W)."""
    num_objects: int
    """The most objects in one image, background aside."""
    notes: Sequence[str] = ()
    """What it made of its files, for a run to say before it trains."""

    @property
    def chosen(self) -> dict[str, Any]:
        """The options that it settled from its files. A run stores them."""
        return {}

    @abstractmethod
    def split(self, name: str) -> Split:
        """The split "train", "val" or "test"."""

    def split_digest(self, name: str) -> str:
        """A hash of the content of one split."""
        content = ContentHash()
        for chunk in self.split(name).chunks():
            content.update(chunk)
        return content.hexdigest()

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the content of all splits."""
        digests = "".join(self.split_digest(name) for name in SPLITS)
        return hashlib.sha256(digests.encode()).hexdigest()[:16]
