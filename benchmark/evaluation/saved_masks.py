"""Scores saved masks against the truth, a few megabytes at a time."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from math import prod
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from benchmark.datasets import Split
from benchmark.datasets.readers.labels import (
    binary_masks,
    is_binary,
    label_maps,
    mark_ignored,
    split_pieces,
)
from benchmark.datasets.readers.stacks import Stack
from benchmark.evaluation.diagnosis import Diagnosis, Examination
from benchmark.evaluation.splits import average, per_image
from benchmark.images.files import check_size
from benchmark.metrics.scores import all_scores
from ocl_orthorf.errors import UserError
from ocl_orthorf.interface import Segmentation

_CHUNK_VALUES = 2**22
_MOST_EXAMINED_PIXELS = 2**18


class Masks(NamedTuple):
    """labels: int64 [N, H, W]. amodal: bool [N, M, H, W]."""

    labels: np.ndarray
    amodal: np.ndarray | None


class SavedMasks:
    """The arrays `labels` and perhaps `amodal` of a file or a split, checked as they are read."""

    def __init__(
        self,
        arrays: Mapping[str, Stack | np.ndarray],
        source: Path | str,
        ignore_label: int | None = -1,
    ) -> None:
        """ignore_label: an id that stands for -1. None refuses a 255 that may be one."""
        self.source, self._ignore_label = source, ignore_label
        self._labels, self._amodal = arrays["labels"], arrays.get("amodal")
        self.count = self._labels.shape[0]
        # No rows, so that the shapes are checked before anything large is read.
        self.size = label_maps(self._labels[0:0], source).shape[1:]
        check_size(f"Each label map in {source}", *self.size)
        self.values_per_image = prod(self.size)
        if self.count == 0:
            raise UserError(f"{source} holds no label maps")
        if self._amodal is not None:
            masks, *size = binary_masks(self._amodal[0:0], source).shape[1:]
            if (self._amodal.shape[0], *size) != (self.count, *self.size):
                shapes = f"{list(self._labels.shape)} and {list(self._amodal.shape)}"
                raise UserError(f"The labels and amodal masks in {source} do not match: {shapes}")
            self.values_per_image *= 1 + masks

    def labels(self, rows: slice) -> np.ndarray:
        labels = label_maps(self._labels[rows], self.source)
        if self._ignore_label == -1:
            return labels
        return np.stack([mark_ignored(each, self._ignore_label, self.source) for each in labels])

    def amodal(self, rows: slice) -> np.ndarray | None:
        return None if self._amodal is None else binary_masks(self._amodal[rows], self.source)

    def chunks_with(self, other: "SavedMasks") -> list[slice]:
        """Slices that cover both, which must be of the same images."""
        if (self.count, self.size) != (other.count, other.size):
            ours, theirs = (f"{m.count} of {m.size[1]}×{m.size[0]}" for m in (self, other))
            raise UserError(
                f"The label maps differ: {self.source} has {ours}, {other.source} {theirs}"
            )
        step = max(1, _CHUNK_VALUES // (self.values_per_image + other.values_per_image))
        return [slice(start, start + step) for start in range(0, self.count, step)]


class Scores(NamedTuple):
    metrics: dict[str, float | None]
    undefined: dict[str, int]
    diagnosis: Diagnosis
    truth_fingerprint: str
    images: int
    per_image: dict[str, np.ndarray]


def paired_chunks(
    truth: SavedMasks, prediction: SavedMasks, pieces: bool | None = False
) -> Iterator[tuple[Masks, Masks]]:
    """pieces: each connected piece of the truth is an object. None: if it is black and white."""
    chunks = truth.chunks_with(prediction)
    if pieces is None:
        pieces = all(truth.amodal(r) is None and is_binary(truth.labels(r)) for r in chunks)
    for rows in chunks:
        true, own = (Masks(each.labels(rows), each.amodal(rows)) for each in (truth, prediction))
        yield (
            Masks(np.stack([*map(split_pieces, true.labels)]), true.amodal) if pieces else true,
            own,
        )


def score_saved(pairs: Iterable[tuple[Masks, Masks]], scenes: Split | None = None) -> Scores:
    """Of true and predicted masks. scenes: the split that they are of, where it is known."""
    scores: dict[str, list[Tensor]] = defaultdict(list)
    examination, done = None, 0
    label_hash, amodal_hash = hashlib.sha256(), hashlib.sha256()
    for truth, prediction in pairs:
        label_hash.update(b"" if done else str(truth.labels.shape[1:]).encode())
        label_hash.update(truth.labels.tobytes())
        amodal_hash.update(b"" if truth.amodal is None else truth.amodal.tobytes())
        labels, own = torch.from_numpy(truth.labels), torch.from_numpy(prediction.labels)
        wholes = (
            m if m is None else torch.from_numpy(m) for m in (truth.amodal, prediction.amodal)
        )
        chunk, rows = all_scores(labels, own, *wholes), slice(done, done := done + len(labels))
        if scenes is not None and scenes.classes is not None:
            chunk["mbo_class"] = all_scores(torch.tensor(scenes.classes[rows]), own)["mbo"]
        for name, values in chunk.items():
            scores[name].append(values)
        # No run states an object count here, and without images the truth's outline stands in.
        examination = examination or Examination(_most_objects(labels))
        if labels[0].numel() <= _MOST_EXAMINED_PIXELS:
            outline = (labels[:, None] != 0).float()
            images = outline if scenes is None else Split(scenes.images).batch(rows).images
            examination.add(Segmentation(own), images)
    fingerprint = hashlib.sha256(label_hash.digest() + amodal_hash.digest()).hexdigest()[:16]
    assert examination is not None
    diagnosis = examination.diagnosis()
    return Scores(*average(scores, done), diagnosis, fingerprint, done, per_image(scores))


def _most_objects(labels: Tensor) -> int:
    return max(1, *(len(each[each > 0].unique()) for each in labels))


def check_same_labels(given: SavedMasks, known: SavedMasks) -> None:
    for rows in given.chunks_with(known):
        if len(other := np.flatnonzero((given.labels(rows) != known.labels(rows)).any((1, 2)))):
            image = rows.start + other[0]
            raise UserError(f"{given.source} is not {known.source}: image {image} has other labels")
