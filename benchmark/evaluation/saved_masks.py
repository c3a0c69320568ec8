"""Scores masks in an npz file against the truth, a few megabytes at a time."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping
from math import prod
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from benchmark.datasets import Split
from benchmark.datasets.readers.labels import binary_masks, label_maps, mark_ignored
from benchmark.datasets.readers.stacks import Stack
from benchmark.evaluation.diagnosis import Diagnosis, Examination
from benchmark.evaluation.splits import average
from benchmark.images import check_size
from benchmark.metrics.scores import all_scores
from ocl_orthorf.errors import UserError
from ocl_orthorf.interface import Segmentation

_CHUNK_VALUES = 2**22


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


def score_saved(truth: SavedMasks, prediction: SavedMasks, scenes: Split | None = None) -> Scores:
    """scenes: the split that `truth` is of, where its images are known."""
    scores: dict[str, list[Tensor]] = defaultdict(list)
    examination = None
    label_hash, amodal_hash = hashlib.sha256(str(truth.size).encode()), hashlib.sha256()
    for rows in truth.chunks_with(prediction):
        labels, amodal = truth.labels(rows), truth.amodal(rows)
        label_hash.update(labels.tobytes())
        amodal_hash.update(b"" if amodal is None else amodal.tobytes())
        true, own = (
            m if m is None else torch.from_numpy(m) for m in (amodal, prediction.amodal(rows))
        )
        true_labels, own_labels = map(torch.from_numpy, (labels, prediction.labels(rows)))
        chunk = all_scores(true_labels, own_labels, true, own)
        # No run states an object count here, and without images the truth's outline stands in.
        examination = examination or Examination(_most_objects(true_labels))
        outline = (true_labels[:, None] != 0).float()
        images = outline if scenes is None else Split(scenes.images).batch(rows).images
        examination.add(Segmentation(own_labels), images)
        for name, values in chunk.items():
            scores[name].append(values)
    fingerprint = hashlib.sha256(label_hash.digest() + amodal_hash.digest()).hexdigest()[:16]
    assert examination is not None
    return Scores(*average(scores, truth.count), examination.diagnosis(), fingerprint)


def _most_objects(labels: Tensor) -> int:
    return max(1, *(len(each[each > 0].unique()) for each in labels))


def check_same_labels(given: SavedMasks, known: SavedMasks) -> None:
    for rows in given.chunks_with(known):
        if len(other := np.flatnonzero((given.labels(rows) != known.labels(rows)).any((1, 2)))):
            image = rows.start + other[0]
            raise UserError(f"{given.source} is not {known.source}: image {image} has other labels")
