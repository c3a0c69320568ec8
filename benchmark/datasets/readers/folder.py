"""A folder of a user's images, with or without masks."""

import hashlib
import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from benchmark.datasets.base import Split
from benchmark.datasets.readers.labels import label_maps, mark_ignored
from benchmark.datasets.readers.reader import Reader, Size, existing_path, plan_splits, split_named
from benchmark.images import OUTPUT_NAME, find_images, read_image, read_mask
from ocl_orthorf.errors import UserError

IMAGE_FOLDERS = ("images", "image", "imgs", "img")
MASK_FOLDERS = ("masks", "mask", "labels", "label", "annotations", "gt", "ground_truth")
MASK_ENDINGS = ("_mask", "_masks", "_label", "_labels", "_gt", ".labels")


class Pair(NamedTuple):
    position: float
    """In [0, 1), from the name alone, so that other files do not move an image between splits."""
    image: Path
    mask: Path | None


class Folder(Reader):
    """masks: a folder of label maps named as the images are, if it is not `path/masks`.

    channels: 1 or 3. None takes 3 if any image has colour.
    """

    def __init__(
        self,
        path: str | Path | None = None,
        masks: str | Path | None = None,
        size: Size | None = 64,
        fit: str = "resize",
        channels: int | None = None,
        ignore_label: int | None = None,
        num_objects: int | None = None,
        limit: int | None = None,
    ) -> None:
        path = existing_path(path)
        if not path.is_dir():
            raise UserError(f"{path} is not a folder")
        if channels not in (None, 1, 3):
            raise UserError(f"dataset.channels must be 1 or 3, not {channels}")
        if channels is not None:
            self.channels = channels
        self.ignore_label = ignore_label
        mask_folder = None if masks is None else existing_path(masks)
        self._pairs = _find_pairs(path, mask_folder)
        self._plan = plan_splits(self._pairs, path)
        files = [file for pair in self._all_pairs() for file in (pair.image, pair.mask) if file]
        options = {"masks": mask_folder, "channels": channels, "ignore_label": ignore_label}
        super().__init__(path, files, size, fit, num_objects, limit, **options)

    def _all_pairs(self) -> list[Pair]:
        return [pair for pairs in self._pairs.values() for pair in pairs]

    @cached_property
    def channels(self) -> int:
        return 3 if any(len(read_image(pair.image)) == 3 for pair in self._all_pairs()) else 1

    def generate(self, name: str) -> Iterator[Split]:
        share = self._plan[name]
        pairs = self._pairs[share.source]
        rows = share.rows(len(pairs), self.path, [pair.position for pair in pairs])
        pairs = pairs[rows.start : rows.stop]
        scenes = self.read_each(partial(self._read, channels=self.channels), pairs)
        shapes = set()
        for scene, pair in zip(scenes, pairs, strict=False):
            shapes.add(scene.images.shape)
            if len(shapes) > 1:
                raise UserError(
                    f"{pair.image} and {pairs[0].image} differ in size. Set dataset.size"
                )
            yield scene

    def _read(self, pair: Pair, channels: int) -> Split:
        labels = None
        if pair.mask is not None:
            labels = label_maps(read_mask(pair.mask)[None], pair.mask)[0]
            labels = mark_ignored(labels, self.ignore_label, pair.mask)
        return self.scene(read_image(pair.image), labels, channels, pair.image)


class _Name(NamedTuple):
    """What an image and its mask have in common."""

    split: str
    stem: str


def _find_pairs(root: Path, mask_folder: Path | None) -> dict[str, list[Pair]]:
    """The pairs of each split that the user made, or of "all"."""
    if mask_folder is not None and root.is_relative_to(mask_folder):
        raise UserError(f"dataset.masks must not hold the images of {root}")
    images: list[tuple[_Name, Path]] = []
    masks: dict[_Name, Path] = {}
    files = [(file, root) for file in find_images(root) if not _is_prediction(file, root)]
    if mask_folder is not None:
        files = [each for each in files if not each[0].is_relative_to(mask_folder)]
        files += [(file, mask_folder) for file in find_images(mask_folder)]
    for file, folder in files:
        name, is_mask = _parse(file.relative_to(folder))
        if not is_mask and folder == root:
            images.append((name, file))
        elif masks.setdefault(name, file) != file:
            raise UserError(f"{masks[name]} and {file} are masks of the same image")
    if not images:
        raise UserError(f"Found only masks or predictions in {root}")

    splits = {name.split for name, _ in images}
    splits_with_masks = {name.split for name in masks}
    pairs = defaultdict(list)
    for name, image in images:
        if name.split == "all" and len(splits) > 1:
            raise UserError(f"{image} is in none of the train, val and test folders beside it")
        if name not in masks and (name.split in splits_with_masks or splits_with_masks - splits):
            raise UserError(f"{image} has no mask, though there are masks: {min(masks.values())}")
        position = int.from_bytes(hashlib.sha256(os.fsencode(name.stem)).digest()[:6]) / 2**48
        pairs[name.split].append(Pair(position, image, masks.get(name)))
    return {split: sorted(found, key=lambda pair: pair[:2]) for split, found in pairs.items()}


def _is_prediction(file: Path, root: Path) -> bool:
    """What `benchmark.predict` wrote is neither image nor truth, unless moved among the masks."""
    if not OUTPUT_NAME.fullmatch(file.name):
        return False
    return not any(folder.lower() in MASK_FOLDERS for folder in file.relative_to(root).parts)


def _parse(relative: Path) -> tuple[_Name, bool]:
    """A file's name without the folders that only sort it, and whether it is a mask."""
    split, is_mask, kept = "all", False, []
    for folder in relative.parts[:-1]:
        if split == "all" and (named := split_named(folder)):
            split = named
        elif folder.lower() in MASK_FOLDERS:
            is_mask = True
        elif folder.lower() not in IMAGE_FOLDERS:
            kept.append(folder)
    stem = relative.stem
    for ending in MASK_ENDINGS:
        if stem.lower().endswith(ending):
            stem, is_mask = stem[: -len(ending)], True
    # macOS spells accents in two code points.
    return _Name(split, unicodedata.normalize("NFC", "/".join([*kept, stem]))), is_mask
