"""A folder of a user's images, with or without masks."""

from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from statistics import median

import numpy as np

from benchmark.datasets.base import SPLITS, Split
from benchmark.datasets.readers.labels import is_binary, label_maps, mark_ignored, split_pieces
from benchmark.datasets.readers.reader import Reader, Share, Size, existing_path, plan_splits
from benchmark.images import format_1
from benchmark.images.masks import read_mask, read_object_masks
from benchmark.images.pairing import Pair, find_pairs
from benchmark.images.pictures import Reading, read_image, usual_peak
from benchmark.images.sizes import MOST_LOST_DETAIL, lost_detail
from ocl_orthorf.errors import UserError, check_at_least
from ocl_orthorf.options import Section

_SAMPLED_FILES, _SAMPLED_MASKS = 16, 64


class Folder(Reader):
    """masks: a folder of label maps named as the images are, if it is not `path/masks`.

    channels: None takes the most that an image has.
    pieces: each connected piece of a mask is an object. None: if all masks are black and white.
    """

    def __init__(
        self,
        path: str | Path | None = None,
        masks: str | Path | None = None,
        size: Size | None = 64,
        fit: str = "auto",
        channels: int | None = None,
        ignore_label: int | None = None,
        num_objects: int | None = None,
        limit: int | None = None,
        scale: float | None = None,
        pieces: bool | None = None,
        how: Reading = Reading(),
    ) -> None:
        self.path = path = existing_path(path)
        if not path.is_dir():
            raise UserError(f"{path} is not a folder")
        if channels is not None:
            check_at_least(1, channels=channels)
            self.channels = channels
        self.ignore_label, self._how, self._notes = ignore_label, how, list[str]()
        mask_folder = None if masks is None else existing_path(masks)
        self._pairs = find_pairs(path, mask_folder, how.reading)
        self._all = [pair for pairs in self._pairs.values() for pair in pairs]
        self.set_size(size)
        if how.reading > 1:
            fit, scale = self._choose_from_sample(fit, scale)
            pieces = self._masks_are_binary() if pieces is None else pieces
        self._pieces = bool(pieces)
        self._splits = self._plan(fit)
        files = [file for pair in self._all for file in (pair.image, *pair.masks)]
        options = [mask_folder, channels, ignore_label, self._pieces, self._how.as_options()]
        super().__init__(
            path, files, size, fit, num_objects, limit, scale, how.reading, own=options
        )
        self.notes = [*self._notes, self._describe_reading()]

    @property
    def chosen(self) -> Section:
        return {"fit": self.fit, "scale": self.scale, "peak": self._how.peak}

    def _choose_from_sample(self, fit: str, scale: float | None) -> tuple[str, float | None]:
        files = [pair.image for pair in _spread(self._all, _SAMPLED_FILES)]
        if self._how.peak is None and self._how.value_range is None:
            self._how = self._how.updated(peak=usual_peak(files, self._how))
        fit = "tile" if fit == "auto" and scale is not None else fit
        if self.size is None or fit == "tile":
            return "resize" if fit == "auto" else fit, scale
        images = (read_image(file, self._how) for file in files)
        losses, areas = zip(*((lost_detail(m, self.size), m[0].size) for m in images), strict=True)
        if (lost := median(losses)) > 0:
            loss = f"Shrunk to dataset.size, the images lose {lost:.0%} of their detail"
            if fit == "auto" and lost > MOST_LOST_DETAIL:
                self._notes.append(
                    f"{loss}, so they are tiled. dataset.fit=resize would shrink them."
                )
                return "tile", scale
            self._notes.append(f"{loss}. dataset.fit=tile keeps it.")
        # `predict` tiles a larger field at the scale that these were trained at.
        shrunk = round(float(self.size[0] * self.size[1] / median(areas)) ** 0.5, 4)
        return "resize" if fit == "auto" else fit, shrunk

    def _masks_are_binary(self) -> bool:
        labelled = [pair for pair in self._all if pair.masks]
        one_each = bool(labelled) and all(len(pair.masks) == 1 for pair in labelled)
        return one_each and all(
            is_binary(self._labels(pair)) for pair in _spread(labelled, _SAMPLED_MASKS)
        )

    def _plan(self, fit: str) -> dict[str, list[Pair]]:
        """Only images with masks are scored. The others help to train."""
        labelled = [pair for pair in self._all if pair.masks]
        enough = max(len(SPLITS), len(self._all) / 2)
        if "all" in self._pairs and fit == "tile" and len(self._all) < len(SPLITS):
            self._notes.append("With so few images, all of them are trained on and scored.")
            return {"train": self._all, "val": self._all, "test": labelled or self._all}
        if "all" in self._pairs and 0 < len(labelled) < min(len(self._all), enough):
            self._notes.append(
                f"{len(labelled)} of {len(self._all)} images have masks. "
                "All are trained on, without their masks, and those are scored."
            )
            others = [pair for pair in self._all if not pair.masks]
            return {"train": self._all, "val": others[::10] or labelled, "test": labelled}
        if 0 < len(labelled) < len(self._all):
            self._notes.append(f"{len(labelled)} of {len(self._all)} images have masks.")
        shares = plan_splits(self._pairs, self.path)
        return {name: self._split_of(name, share) for name, share in shares.items()}

    def _split_of(self, name: str, share: Share) -> list[Pair]:
        everything = self._pairs[share.source]
        divided = everything if share.source == "train" else _labelled_or_all(everything)
        rows = share.rows(len(divided), self.path, [pair.position for pair in divided])
        own = divided[rows.start : rows.stop]
        if name != "train":
            return _labelled_or_all(own)
        return own if divided == everything else own + [p for p in everything if not p.masks]

    def _describe_reading(self) -> str:
        how, pieces = self._how, " Each piece of a mask is an object." * self._pieces
        if how.value_range:
            return f"Black is {how.value_range[0]:g} and white {how.value_range[1]:g}.{pieces}"
        scaled = f"Deeper ones are scaled if their peak is far from {how.peak or 1:g}."
        return f"8-bit files are read as they are. {scaled * (how.reading > 1)}{pieces}"

    @cached_property
    def channels(self) -> int:
        most = 1
        for pair in self._all:
            if (most := len(read_image(pair.image, self._how))) > 1:
                break
        return most

    def scenes(self, name: str) -> tuple[int, Iterator[Split]]:
        pairs = self._splits[name]
        if not all(pair.masks for pair in pairs):
            pairs = [pair._replace(masks=()) for pair in pairs]
        scenes = self.read_each(partial(self._read, channels=self.channels), pairs)
        return len(pairs), scenes if self.size else _of_one_size(scenes, pairs)

    def _labels(self, pair: Pair) -> np.ndarray:
        return read_labels(pair.masks, self.ignore_label, self._how.reading)

    def _read(self, pair: Pair, channels: int) -> Split:
        image, labels = read_image(pair.image, self._how), None
        if len(image) != channels and {len(image), channels} != {1, 3}:
            raise UserError(
                f"{pair.image} has {len(image)} channels, and the dataset {channels}. If its last "
                "one is read wrongly, say dataset.alpha=opacity or dataset.alpha=channel"
            )
        if pair.masks:
            labels = split_pieces(self._labels(pair)) if self._pieces else self._labels(pair)
        return self.scene(image, labels, channels, pair.image)


def read_labels(files: tuple[Path, ...], ignore_label: int | None, reading: int = 2) -> np.ndarray:
    """[H, W], from one label map or from a file for each object."""
    if len(files) > 1:
        return read_object_masks(files)
    read = format_1.read_mask if reading == 1 else read_mask
    return mark_ignored(label_maps(read(files[0])[None], files[0])[0], ignore_label, files[0])


def _spread(pairs: list[Pair], most: int) -> list[Pair]:
    return pairs[:: -(-len(pairs) // most)]


def _labelled_or_all(pairs: list[Pair]) -> list[Pair]:
    return [pair for pair in pairs if pair.masks] or pairs


def _of_one_size(scenes: Iterator[Split], pairs: list[Pair]) -> Iterator[Split]:
    shapes = set()
    for scene, pair in zip(scenes, pairs, strict=False):
        shapes.add(scene.images.shape)
        if len(shapes) > 1:
            raise UserError(f"{pair.image} and {pairs[0].image} differ in size. Set dataset.size")
        yield scene
