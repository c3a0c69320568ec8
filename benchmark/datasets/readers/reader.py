"""What all readers of users' files share: paths, options, splits and the size of images."""

import math
from abc import abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from itertools import islice, product
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch

from benchmark.datasets.base import SPLITS, Split
from benchmark.datasets.cache import CachedDataset
from benchmark.datasets.readers.labels import renumber
from benchmark.datasets.readers.patches import padded, random_patches, side_by_side
from benchmark.images.files import check_size
from benchmark.images.sizes import FIT_MODES, fit_image, fit_labels, scaled_size
from ocl_orthorf.errors import UserError, check_at_least, check_choice

T = TypeVar("T")

Size = int | Sequence[int]
"""A side, or [height, width]."""

OBJECTS_WITHOUT_LABELS = 4
MAX_THREADS = 8
_COUNTED_IMAGES, _MOST_OBJECTS = 2000, 32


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
    scale: with `fit=tile`, images are first scaled by it.
    num_objects: how many objects models look for. None takes about the most that labels show.
    reading: 1 reads as format 1 did.
    """

    size: tuple[int, int] | None

    def __init__(
        self,
        path: Path,
        sources: Iterable[Path],
        size: Size | None,
        fit: str,
        num_objects: int | None,
        limit: int | None,
        scale: float | None = None,
        reading: int = 2,
        **options: object,
    ) -> None:
        check_choice("dataset.fit", fit, FIT_MODES)
        if num_objects is not None:
            check_at_least(1, num_objects=num_objects)
            self.num_objects = num_objects
        self.set_size(size)
        if fit == "tile" and self.size is None:
            raise UserError("dataset.fit=tile needs the size of a tile, such as dataset.size=64")
        if scale is not None and not 0 < scale < math.inf:
            raise UserError(f"dataset.scale must be above 0, not {scale}")
        self.path, self.scale, self.reading = path, scale, reading
        self.fit = "resize" if fit == "auto" else fit
        options |= {"size": self.size, "fit": self.fit, "scale": scale, "reading": reading}
        super().__init__(limit, sources, path=path, **options)

    def set_size(self, size: Size | None) -> None:
        self.size = None
        if size is not None:
            self.size = numbers(
                "size", [size] * 2 if isinstance(size, int) else size, "height,width"
            )
            check_at_least(1, size=min(self.size))
            check_size("dataset.size", *self.size)

    @abstractmethod
    def scenes(self, name: str) -> tuple[int, Iterator[Split]]:
        """How many images the split has, and they in chunks. To be tiled, each has its own size."""

    def generate(self, name: str) -> Iterator[Split]:
        count, chunks = self.scenes(name)
        if self.fit != "tile" or self.size is None:
            yield from chunks
        elif name == "test":
            sizes = [each.images.shape[2:] for each in self.scenes(name)[1]]
            yield from (padded(each, np.max([self.size, *sizes], 0)) for each in chunks)
        else:
            scenes = (each.take(slice(row, row + 1)) for each in chunks for row in range(len(each)))
            for patches in random_patches(scenes, count, self.size, name):
                yield replace(patches, labels=renumbered_split(patches, self.path))

    @cached_property
    def image_shape(self) -> tuple[int, int, int]:  # type: ignore[override]
        shapes = {name: self.split(name).images.shape[1:] for name in SPLITS}
        if len({shape[:1] if self.fit == "tile" else shape for shape in shapes.values()}) > 1:
            raise UserError(f"The splits of {self.path} differ in [C, H, W]: {shapes}")
        return shapes["train"]

    @cached_property
    def num_objects(self) -> int:  # type: ignore[override]
        """One crowded image must not make every model large."""
        most = max(self.stored(name).highest_label for name in SPLITS)
        if not most or self.reading == 1:
            return most or OBJECTS_WITHOUT_LABELS
        counts = np.concatenate([self._object_counts(name) for name in SPLITS])
        most = counts.max() if self.fit == "tile" else most
        bound = min(2 * np.median(counts) + 6, _MOST_OBJECTS)
        return max(
            1, int(most if most <= bound else min(bound, np.percentile(counts, 90, method="lower")))
        )

    def _object_counts(self, name: str) -> np.ndarray:
        """Of some images of the split, or of their tiles."""
        if (labels := self.split(name).labels) is None:
            return np.zeros(0, int)
        boxes = side_by_side(labels.shape[1:], self.image_shape[1:])
        step = len(labels) * len(boxes) // _COUNTED_IMAGES + 1
        places = islice(product(range(len(labels)), boxes), 0, None, step)
        tiles = (np.asarray(labels[row, *box]) for row, box in places)
        tiles = (tile for tile in tiles if self.fit != "tile" or tile.max() >= 0)
        return np.array([len(np.unique(tile[tile > 0])) for tile in tiles])

    def fitting(self, size: tuple[int, ...]) -> tuple[tuple[int, int], str]:
        """The size that an image of `size` gets, and how."""
        if self.fit == "tile":
            scaled = scaled_size(size, self.scale or 1)
            check_size("At this dataset.scale, an image", *scaled)
            return scaled, "resize"
        return self.size or (size[0], size[1]), self.fit

    def scene(
        self,
        image: np.ndarray,
        labels: np.ndarray | None,
        channels: int,
        source: Path,
        classes: np.ndarray | None = None,
    ) -> Split:
        """A split of one float image [C, H, W] and its labels and classes [H, W], fitted."""
        _, height, width = image.shape
        size, mode = self.fitting((height, width))
        fitted = fit_image(image, (channels, *size), mode)[None]
        if labels is None:
            return Split(fitted)
        for each in (labels, classes):
            if each is not None and each.shape != (height, width):
                raise UserError(
                    f"{source} is {width}×{height}, but its mask is {each.shape[1]}×{each.shape[0]}"
                )
        if classes is not None:
            classes = fit_labels(classes, size, mode)[None].astype(np.int16)
        return Split(fitted, renumber(fit_labels(labels, size, mode), source)[None], None, classes)

    def read_each(self, read: Callable[[T], Split], items: Sequence[T]) -> Iterator[Split]:
        """`read` of each item in order, on a few threads and never far ahead."""
        items, threads = items[: self.limit], min(MAX_THREADS, torch.get_num_threads())
        ahead = threads if self.fit == "tile" else 4 * MAX_THREADS
        with ThreadPoolExecutor(threads) as pool:
            for start in range(0, len(items), ahead):
                yield from pool.map(read, items[start : start + ahead])


def as_bytes(split: Split) -> Split:
    """With its float images rounded to uint8, which takes a quarter of the space."""
    return replace(split, images=(split.images * 255).round().astype(np.uint8))


def renumbered_split(split: Split, source: Path) -> np.ndarray | None:
    """Ids that can index the amodal masks stay, so that a hidden object keeps its place."""
    if split.labels is None:
        return None
    masks = 0 if split.amodal is None else split.amodal.shape[1]
    maps = [each if each.max() <= masks else renumber(each, source) for each in split.labels]
    return np.stack(maps).astype(np.int16)
