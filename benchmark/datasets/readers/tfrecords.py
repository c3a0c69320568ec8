"""DeepMind's multi-object datasets, read from their TFRecord files without TensorFlow."""

import gzip
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
from tfrecord import TFRecordWriter, example_pb2

from benchmark.datasets.base import SPLITS, Split
from benchmark.datasets.readers.labels import binary_masks, entity_labels
from benchmark.datasets.readers.reader import (
    Reader,
    Size,
    as_bytes,
    existing_path,
    plan_splits,
    split_sizes,
)
from benchmark.datasets.readers.stacks import crop_split
from benchmark.images.files import reading
from ocl_orthorf.errors import UserError, check_at_least

MAX_RECORD_BYTES = 2**26
# The small splits come first, so that reaching a split never means unzipping the large one.
FILE_ORDER = ("test", "val", "train")


def read_records(path: Path) -> Iterator[bytes]:
    """The records of a gzipped TFRecord file.

    `tfrecord`'s own iterator checks no checksum, and unzips the whole file before the first record.
    """
    with reading(path), gzip.open(path) as stream:

        def read_checked(size: int) -> bytes:
            content = stream.read(min(size, MAX_RECORD_BYTES))
            if stream.read(4) != TFRecordWriter.masked_crc(content):
                raise UserError(f"{path} is damaged, or is not a TFRecord file: wrong checksum")
            return content

        while stream.peek(1):
            yield read_checked(int.from_bytes(read_checked(8), "little"))


def _byte_feature(example: example_pb2.Example, key: str) -> np.ndarray:
    # Each one-byte string is serialised as tag, length and value. Slicing beats joining a million.
    serialised = example.features.feature[key].bytes_list.SerializeToString()
    triples = np.frombuffer(serialised, np.uint8).reshape(-1, 3)
    if not len(triples) or (triples[:, 1] != 1).any():
        raise ValueError(f"{key} is not a list of single bytes")
    return triples[:, 2]


class MultiObjectRecords(Reader):
    """sizes: the images in train, val and test. The file is read as test, val, train.

    crop: [top, bottom, left, right], cut out before images are fitted.
    max_objects: scenes that hold more, inside the crop or not, are passed over.
    """

    usual_sizes = (60_000, 10_000, 320)

    def __init__(
        self,
        path: str | Path | None = None,
        sizes: Sequence[int] | None = None,
        size: Size | None = None,
        fit: str = "resize",
        crop: Sequence[int] | None = None,
        max_objects: int | None = None,
        num_objects: int | None = None,
        limit: int | None = None,
        scale: float | None = None,
        reading: int = 2,
    ) -> None:
        path = _find_file(existing_path(path))
        if max_objects is not None:
            check_at_least(1, max_objects=max_objects)
        self._sizes, self.crop, self.max_objects = split_sizes(sizes), crop, max_objects
        options = {"sizes": self._sizes, "crop": crop, "max_objects": max_objects}
        super().__init__(path, [path], size, fit, num_objects, limit, scale, reading, **options)

    @abstractmethod
    def unflatten(self, image: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The image [H, W, C] and the masks [E, H, W] from a record's bytes."""

    def scenes(self, name: str) -> tuple[int, Iterator[Split]]:
        return (self._sizes or self._default_sizes)[name], self._scenes(name)

    def _scenes(self, name: str) -> Iterator[Split]:
        sizes = self._sizes or self._default_sizes
        start = sum(sizes[earlier] for earlier in FILE_ORDER[: FILE_ORDER.index(name)])
        count = 0
        for record in islice(self._records(), start, start + sizes[name]):
            scene = self._decode(record)
            assert scene.labels is not None
            image = scene.images[0] / np.float32(255)
            yield as_bytes(self.scene(image, scene.labels[0], len(image), self.path))
            count += 1
        if self._sizes is not None and count < sizes[name]:
            raise UserError(f"{self.path} has too few images for dataset.sizes")

    @cached_property
    def _default_sizes(self) -> dict[str, int]:
        """The usual sizes, with what there is of train. A small sample is cut in proportion."""
        enough = 2 * sum(self.usual_sizes[1:])
        count = sum(1 for _ in islice(self._records(), enough))
        if count == enough:
            return dict(zip(SPLITS, self.usual_sizes, strict=True))
        plan = plan_splits(["all"], self.path)
        return {name: len(share.rows(count, self.path)) for name, share in plan.items()}

    def _records(self) -> Iterator[bytes]:
        for record in read_records(self.path):
            if self.max_objects is None or self._count_objects(record) <= self.max_objects:
                yield record

    def _count_objects(self, record: bytes) -> int:
        if self.reading == 1:
            return len(np.setdiff1d(np.asarray(self._decode(record).labels), [-1, 0]))
        with reading(f"{self.path} as {type(self).__name__}"):
            features = example_pb2.Example.FromString(record).features.feature
            if "visibility" not in features:
                raise KeyError("visibility")
            # The first entity is the ground.
            return int(np.count_nonzero(features["visibility"].float_list.value[1:]))

    def _decode(self, record: bytes) -> Split:
        with reading(f"{self.path} as {type(self).__name__}"):
            example = example_pb2.Example.FromString(record)
            image, masks = self.unflatten(*(_byte_feature(example, k) for k in ("image", "mask")))
        labels = entity_labels(binary_masks(masks[None], self.path))
        return crop_split(Split(image.transpose(2, 0, 1)[None], labels), self.crop, self.path)


class Tetrominoes(MultiObjectRecords):
    def unflatten(self, image: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return image.reshape(35, 35, 3), mask.reshape(4, 35, 35)


class MultiDSprites(MultiObjectRecords):
    """Any of the three variants, which differ in channels and entities."""

    def unflatten(self, image: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return image.reshape(64, 64, -1), mask.reshape(64, 64, -1).transpose(2, 0, 1)


class Clevr(MultiObjectRecords):
    usual_sizes = (70_000, 10_000, 320)

    def __init__(
        self,
        path: str | Path | None = None,
        sizes: Sequence[int] | None = None,
        size: Size | None = 128,
        fit: str = "resize",
        crop: Sequence[int] | None = (29, 221, 64, 256),
        max_objects: int | None = None,
        num_objects: int | None = None,
        limit: int | None = None,
        scale: float | None = None,
        reading: int = 2,
    ) -> None:
        super().__init__(
            path, sizes, size, fit, crop, max_objects, num_objects, limit, scale, reading
        )

    def unflatten(self, image: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return image.reshape(240, 320, 3), mask.reshape(11, 240, 320)


def _find_file(path: Path) -> Path:
    if path.is_file():
        return path
    files = sorted(path.glob("[!.]*.tfrecord*"))
    if len(files) != 1:
        raise UserError(f"{path} holds {len(files)} .tfrecords files. Give one as dataset.path")
    return files[0]
