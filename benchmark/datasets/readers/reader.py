"""What all readers of users' files share: paths, options, splits and the size of images."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch

from benchmark.datasets.base import SPLITS, Split
from benchmark.datasets.cache import CachedDataset
from benchmark.datasets.readers.labels import renumber
from benchmark.images import FIT_MODES, check_size, fit_image, fit_labels
from ocl_orthorf.errors import UserError, check_at_least, check_choice

T = TypeVar("T")

Size = int | Sequence[int]
"""A side, or [height, width]."""

OBJECTS_WITHOUT_LABELS = 4
MAX_THREADS = 8

_SPLIT_WORDS = {name: name for name in SPLITS} | {
    "training": "train",
    "valid": "val",
    "validation": "val",
    "testing": "test",
}


class Share(NamedTuple):
    """One of the parts into which the fractions `cuts` divide one of the user's splits."""

    source: str
    cuts: tuple[float, ...] = ()
    part: int = 0

    def rows(self, count: int, path: Path, positions: Sequence[float] | None = None) -> range:
        """Its rows among images that lie at sorted `positions` in [0, 1), or else evenly spread."""
        if count <= len(self.cuts):
            raise UserError(f"{path} has too few images ({count}) to give train, val and test one")
        bounds = [0]
        for index, cut in enumerate(self.cuts):
            row = round(cut * count) if positions is None else bisect_left(positions, cut)
            # No part stays empty.
            bounds.append(min(max(row, bounds[-1] + 1), count - len(self.cuts) + index))
        bounds.append(count)
        return range(bounds[self.part], bounds[self.part + 1])

    def take(self, items: Sequence[T], path: Path) -> list[T]:
        return [items[row] for row in self.rows(len(items), path)]


def plan_splits(found: Collection[str], path: Path) -> dict[str, Share]:
    """Our three splits from those that the user has. No image is in two of them."""
    if len(found) == 1:
        return {name: Share(min(found), (0.8, 0.9), part) for part, name in enumerate(SPLITS)}
    if "train" not in found:
        raise UserError(f"Found no train split in {path}")
    if len(found) == 3:
        return {name: Share(name) for name in SPLITS}
    test = Share("test" if "test" in found else "val")
    return {"train": Share("train", (0.9,), 0), "val": Share("train", (0.9,), 1), "test": test}


def split_named(word: str) -> str | None:
    """Our name for a folder, file or group that is named after a split."""
    return _SPLIT_WORDS.get(word.lower())


def split_sizes(sizes: Sequence[int] | None) -> dict[str, int] | None:
    if sizes is None:
        return None
    counts = numbers("sizes", sizes, "train,val,test")
    check_at_least(1, sizes=min(counts))
    return dict(zip(SPLITS, counts, strict=True))


def existing_path(path: str | Path | None) -> Path:
    if path is None:
        raise UserError("Say where the data is with dataset.path=…")
    found = Path(path).expanduser().resolve()
    if not found.exists():
        raise UserError(f"There is no file or folder {found}")
    return found


def numbers(option: str, value: object, meaning: str, kind: Any = int) -> tuple[Any, ...]:
    """The list option `value`, which must have one number for each word of `meaning`."""
    items = tuple(value) if isinstance(value, Sequence) else ()
    if len(items) != len(meaning.split(",")) or not all(isinstance(i, kind) for i in items):
        raise UserError(f"dataset.{option} must be [{meaning}], not {value!r}")
    return items


class Reader(CachedDataset):
    """A dataset that is converted from the user's files once, then memory-mapped.

    size: images are fitted to it, as `fit` says. None leaves them as they are.
    num_objects: how many objects models look for. None takes the most that the labels show.
    """

    def __init__(
        self,
        path: Path,
        sources: Iterable[Path],
        size: Size | None,
        fit: str,
        num_objects: int | None,
        limit: int | None,
        **options: object,
    ) -> None:
        check_choice("dataset.fit", fit, FIT_MODES)
        if num_objects is not None:
            check_at_least(1, num_objects=num_objects)
            self.num_objects = num_objects
        self.size: tuple[int, int] | None = None
        if size is not None:
            pair = [size, size] if isinstance(size, int) else size
            self.size = numbers("size", pair, "height,width")
            check_at_least(1, size=min(self.size))
            check_size("dataset.size", *self.size)
        self.path, self.fit = path, fit
        super().__init__(limit, sources, path=path, size=self.size, fit=fit, **options)

    @cached_property
    def image_shape(self) -> tuple[int, int, int]:  # type: ignore[override]
        shapes = {name: self.split(name).images.shape[1:] for name in SPLITS}
        if len(set(shapes.values())) > 1:
            raise UserError(f"The splits of {self.path} differ in [C, H, W]: {shapes}")
        return shapes["train"]

    @cached_property
    def num_objects(self) -> int:  # type: ignore[override]
        return max(self.stored(name).highest_label for name in SPLITS) or OBJECTS_WITHOUT_LABELS

    def scene(
        self, image: np.ndarray, labels: np.ndarray | None, channels: int, source: Path
    ) -> Split:
        """A split of one float image [C, H, W] and its labels [H, W], fitted to `size`."""
        _, height, width = image.shape
        size: tuple[int, int] = self.size or (height, width)
        fitted = fit_image(image, (channels, *size), self.fit)[None]
        if labels is None:
            return Split(fitted)
        if labels.shape != (height, width):
            raise UserError(
                f"{source} is {width}×{height}, but its mask is {labels.shape[1]}×{labels.shape[0]}"
            )
        return Split(fitted, renumber(fit_labels(labels, size, self.fit), source)[None])

    def read_each(self, read: Callable[[T], Split], items: Sequence[T]) -> Iterator[Split]:
        """`read` of each item in order, on a few threads and never far ahead."""
        items = items[: self.limit]
        with ThreadPoolExecutor(min(MAX_THREADS, torch.get_num_threads())) as pool:
            for start in range(0, len(items), 4 * MAX_THREADS):
                yield from pool.map(read, items[start : start + 4 * MAX_THREADS])


def as_bytes(split: Split) -> Split:
    """With its float images rounded to uint8, which takes a quarter of the space."""
    return Split((split.images * 255).round().astype(np.uint8), split.labels, split.amodal)
