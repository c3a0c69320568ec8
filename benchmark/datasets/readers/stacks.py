"""Reading stacks of images, whatever their type, range and order of axes, a chunk at a time."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from math import prod
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from benchmark.datasets.base import CHUNK_BYTES, SPLITS, Split
from benchmark.datasets.readers import labels as label_forms
from benchmark.datasets.readers.reader import (
    Reader,
    Share,
    Size,
    as_bytes,
    existing_path,
    numbers,
    renumbered_split,
    split_sizes,
)
from benchmark.images.files import check_size, reading
from benchmark.images.sizes import fit_image, fit_labels
from ocl_orthorf.errors import UserError, check_at_least

MAX_CHANNELS = 4  # Only to tell which axis holds them.
SLACK = 1e-3  # For the rounding of a resize.


class Stack(Protocol):
    """An array in a file, of which rows can be read."""

    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, rows: slice) -> np.ndarray: ...


class Stacks(NamedTuple):
    """The rows of a file that make up one split.

    entities: a mask each, background first. objects: a mask each, with the background or without.
    """

    file: Path
    rows: range
    images: Stack
    labels: Stack | None = None
    entities: Stack | None = None
    amodal: Stack | None = None
    objects: Stack | None = None
    classes: Stack | None = None

    def masks(self) -> list[Stack]:
        return [stack for stack in self[3:] if stack is not None]

    def slices(self) -> Iterator[slice]:
        row_bytes = sum(8 * prod(stack.shape[1:]) for stack in [self.images, *self.masks()])
        step = max(1, CHUNK_BYTES // max(1, row_bytes))
        for start in self.rows[::step]:
            yield slice(start, min(start + step, self.rows.stop))


class StackReader(Reader):
    """sizes: how many images train, val and test take in turn, of a file without splits.

    crop: [top, bottom, left, right], cut out before images are fitted.
    channels_last, value_range: None tells them from the data, or refuses to guess.
    grounds: how many ids, from 0, are background. None is 1, or 4 in a file of Objects Room.
    pieces: each connected piece of an id is an object. None: if all masks are black and white.
    """

    def __init__(
        self,
        path: str | Path | None = None,
        sizes: Sequence[int] | None = None,
        size: Size | None = None,
        fit: str = "resize",
        crop: Sequence[int] | None = None,
        channels_last: bool | None = None,
        value_range: Sequence[float] | None = None,
        ignore_label: int | None = None,
        num_objects: int | None = None,
        limit: int | None = None,
        scale: float | None = None,
        grounds: int | None = None,
        pieces: bool | None = None,
        reading: int = 2,
    ) -> None:
        if value_range is not None:
            value_range = numbers("value_range", value_range, "black,white", int | float)
            if not value_range[0] < value_range[1]:
                raise UserError(f"dataset.value_range must rise, not {list(value_range)}")
        self.sizes, self.crop, self.ignore_label = split_sizes(sizes), crop, ignore_label
        self.channels_last, self.value_range = channels_last, value_range
        path = existing_path(path)
        self.files = self.find_files(path)
        of_rooms = reading > 1 and "objects_room" in path.name.lower()
        self.grounds = (4 if of_rooms else 1) if grounds is None else grounds
        check_at_least(1, grounds=self.grounds)
        if pieces is not None or reading == 1:
            self.pieces = bool(pieces)
        options = [self.sizes, crop, channels_last, value_range, ignore_label, grounds, pieces]
        super().__init__(
            path, self.files.values(), size, fit, num_objects, limit, scale, reading, own=options
        )

    @abstractmethod
    def find_files(self, path: Path) -> dict[str, Path]:
        """The file of each split, or of "all"."""

    def rows(self, name: str, share: Share, images: Stack, file: Path) -> range:
        if len(images.shape) not in (3, 4):
            raise UserError(f"The images in {file} must be [N, C, H, W], not {list(images.shape)}")
        count = images.shape[0]
        if self.sizes is None:
            return share.rows(count, file)
        if share.source != "all":
            raise UserError(f"{self.path} has splits of its own, so dataset.sizes does not apply")
        if sum(self.sizes.values()) > count:
            raise UserError(f"{file} has {count:,} images, too few for dataset.sizes")
        start = sum(self.sizes[earlier] for earlier in SPLITS[: SPLITS.index(name)])
        return range(start, start + self.sizes[name])

    @abstractmethod
    def open(self, name: str) -> AbstractContextManager[Stacks]:
        """The stacks of one split."""

    def scenes(self, name: str) -> tuple[int, Iterator[Split]]:
        with self.open(name) as stacks:
            return len(stacks.rows), self._chunks(name)

    @cached_property
    def pieces(self) -> bool:
        for name in SPLITS:
            with self.open(name) as stacks, reading(stacks.file):
                if stacks.labels is None or stacks.amodal is not None:
                    return False
                for rows in stacks.slices():
                    if not label_forms.is_binary(self._labels(stacks.labels[rows], stacks.file)):
                        return False
        return True

    def _labels(self, values: np.ndarray, file: Path) -> np.ndarray:
        maps = label_forms.label_maps(values, file)
        return np.stack([label_forms.mark_ignored(each, self.ignore_label, file) for each in maps])

    def _chunks(self, name: str) -> Iterator[Split]:
        with self.open(name) as stacks, reading(stacks.file):
            axis = self._channel_axis(stacks)
            black, white, eight_bit = self._scale
            for rows in stacks.slices():
                images = (stacks.images[rows].astype(float) - black) / (white - black)
                images = images[:, None] if axis is None else np.moveaxis(images, axis, 1)
                chunk = Split(images.clip(0, 1).astype(np.float32), *self._masks(stacks, rows))
                chunk = self._fitted(crop_split(chunk, self.crop, stacks.file), stacks.file)
                yield as_bytes(chunk) if eight_bit else chunk

    def _channel_axis(self, stacks: Stacks) -> int | None:
        """Checks the shapes before anything large is read."""
        count, *sides = stacks.images.shape
        layouts: dict[int | None, list[int]] = {1: sides[1:], 3: sides[:2]}
        if len(sides) == 2:
            if sides[1] <= MAX_CHANNELS:
                raise UserError(f"{stacks.file} seems to hold a single image, not a stack of them")
            layouts = {None: sides}
        elif self.channels_last is not None:
            del layouts[1 if self.channels_last else 3]
        for stack in stacks.masks():
            layouts = {
                axis: size
                for axis, size in layouts.items()
                if stack.shape[0] == count and size in (list(stack.shape[-2:]), _before_one(stack))
            }
            if not layouts:
                shapes = f"{list(stacks.images.shape)} and {list(stack.shape)}"
                raise UserError(f"The images and masks in {stacks.file} do not match: {shapes}")
        if len(layouts) > 1:
            layouts = {a: s for a, s in layouts.items() if a and sides[a - 1] <= MAX_CHANNELS}
        if len(layouts) != 1:
            raise UserError(
                f"The images {list(stacks.images.shape)} in {stacks.file} may have their channels "
                "first or last. Say dataset.channels_last=true or false"
            )
        ((axis, size),) = layouts.items()
        check_size(f"Each image in {stacks.file}", *size)
        return axis

    def _masks(self, stacks: Stacks, rows: slice) -> list[np.ndarray | None]:
        """Labels, amodal masks and classes."""
        file, labels, amodal, classes = stacks.file, None, None, None
        if stacks.labels is not None:
            labels = self._labels(stacks.labels[rows], file)
            if self.pieces:
                labels = np.stack([label_forms.split_pieces(each) for each in labels])
        elif stacks.entities is not None:
            masks = label_forms.binary_masks(stacks.entities[rows], file)
            labels = label_forms.entity_labels(masks)
        elif stacks.objects is not None:
            masks = label_forms.binary_masks(stacks.objects[rows], file)
            labels = label_forms.entity_labels(masks, first_is_ground=bool(masks.any(1).all()))
        if labels is not None:
            labels = np.where(labels > 0, (labels - self.grounds + 1).clip(min=0), labels)
            if stacks.classes is not None:
                classes = label_forms.label_maps(stacks.classes[rows], file).astype(np.int16)
        if stacks.amodal is not None:
            amodal = label_forms.binary_masks(stacks.amodal[rows], file)
        return [labels, amodal, classes]

    def _fitted(self, chunk: Split, file: Path) -> Split:
        if self.size is not None:
            size, mode = self.fitting(chunk.images.shape[2:])
            arrays = chunk.arrays()
            images = [fit_image(one, (len(one), *size), mode) for one in arrays.pop("images")]
            masks = {name: fit_labels(each, size, mode) for name, each in arrays.items()}
            chunk = Split(np.stack(images), **masks)
        return replace(chunk, labels=renumbered_split(chunk, file))

    @cached_property
    def _scale(self) -> tuple[float, float, bool]:
        """The values of black and white in all splits, and whether 8 bits lose nothing."""
        dtypes, values = set(), np.empty(0)
        complete = True  # Whether `values` are all that occur, or just the extremes.
        for name in SPLITS:
            with self.open(name) as stacks, reading(stacks.file):
                self._channel_axis(stacks)
                dtypes.add(stacks.images.dtype.name)
                for rows in stacks.slices():
                    chunk = stacks.images[rows]
                    if not np.isfinite(extremes := [chunk.min(), chunk.max()]).all():
                        raise UserError(f"The images in {stacks.file} hold NaN or infinity")
                    if chunk.dtype == np.uint8 and extremes[1] > 1 and self.value_range is None:
                        values = np.union1d(values, [0, 255])
                        break
                    values = np.union1d(values, np.unique(chunk) if complete else extremes)
                    if len(values) > 256:
                        values, complete = values[[0, -1]], False
        if len(dtypes) > 1 and not all(dtype.startswith("float") for dtype in dtypes):
            raise UserError(f"The splits of {self.path} differ in type: {sorted(dtypes)}")
        black, white = self.value_range or _guess_range(values, complete, dtypes.pop(), self.path)
        levels = (values - black) / (white - black) * 255
        if not -255 * SLACK <= levels[0] <= levels[-1] <= 255 * (1 + SLACK):
            raise UserError(
                f"The images in {self.path} run from {values[0]:g} to {values[-1]:g}, "
                f"beyond dataset.value_range=[{black:g},{white:g}]"
            )
        return black, white, complete and bool(abs(levels - levels.round()).max() < SLACK)


def _before_one(stack: Stack) -> list[int] | None:
    """The height and width of masks that end in a channel axis of 1."""
    return list(stack.shape[-3:-1]) if len(stack.shape) > 3 and stack.shape[-1] == 1 else None


def _guess_range(values: np.ndarray, complete: bool, dtype: str, path: Path) -> tuple[int, int]:
    low, high = values[0], values[-1]
    if low >= -SLACK and high <= 1 + SLACK:
        return 0, 1
    # A little below zero is more likely noise on [0, 1] than a bright picture on [-1, 1].
    if -1 - SLACK <= low <= -0.5 and high <= 1 + SLACK:
        return -1, 1
    if dtype == "uint16":
        if high > 255:
            return 0, 65535
    elif low >= 0 and high <= 255 and complete and (values == values.round()).all():
        return 0, 255
    raise UserError(
        f"The {dtype} images in {path} run from {low:g} to {high:g}, so their scale is unclear. "
        "Say dataset.value_range=[black,white]"
    )


def crop_split(split: Split, crop: Sequence[int] | None, file: Path) -> Split:
    """The rows top to bottom and the columns left to right of every array."""
    if crop is None:
        return split
    top, bottom, left, right = numbers("crop", crop, "top,bottom,left,right")
    height, width = split.images.shape[2:]
    if not (0 <= top < bottom <= height and 0 <= left < right <= width):
        raise UserError(f"dataset.crop={list(crop)} is not inside the {width}×{height} of {file}")
    return Split(**{name: a[..., top:bottom, left:right] for name, a in split.arrays().items()})
