"""Which files in a folder are images, which are masks, and whose."""

import hashlib
import os
import re
import unicodedata
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from benchmark.images.files import COCO_FILE, OUTPUT_NAME, find_images
from ocl_orthorf.errors import UserError

IMAGE_FOLDERS = ("images", "image", "imgs", "img")
_SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
_SEPARATORS = re.compile(r"[-_. /]")
# What Cellpose saves beside its masks.
_BY_PRODUCTS = re.compile(r"(.+?)(_cp)?_(flows|outlines|output|dP)")


class Words(NamedTuple):
    mask_folders: tuple[str, ...]
    mask_endings: tuple[str, ...]
    image_endings: tuple[str, ...] = ()


_FORMAT_1 = Words(
    ("masks", "mask", "labels", "label", "annotations", "gt", "ground_truth"),
    ("_mask", "_masks", "_label", "_labels", "_gt", ".labels"),
)
WORDS = {
    1: _FORMAT_1,
    2: Words(
        (
            *_FORMAT_1.mask_folders,
            *("seg", "segs", "segmaps", "segmentation", "segmentations"),
            *("groundtruth", "truth", "instances"),
        ),
        ("_cp_masks", *_FORMAT_1.mask_endings, "_seg", "-mask", "-masks", "-labels"),
        ("_img", "_image"),
    ),
}


class Pair(NamedTuple):
    """masks: none, a label map, or else a file for each object."""

    position: float
    """In [0, 1), from the name alone, so that other files do not move an image between splits."""
    image: Path
    masks: tuple[Path, ...]


class Name(NamedTuple):
    """What an image and its mask have in common."""

    split: str
    stem: str


def split_named(word: str) -> str | None:
    """Our name for a folder, file or group that is named after a split."""
    return _SPLIT_WORDS.get(word.lower())


def find_pairs(root: Path, mask_folder: Path | None, reading: int = 2) -> dict[str, list[Pair]]:
    """The pairs of each split that the user made, or of "all"."""
    images, masks = _sorted_files(root, mask_folder, WORDS[reading], reading)
    splits = {name.split for name, _ in images}
    owned = masks_by_owner({name for name, _ in images}, masks)
    if masks and not owned:
        raise UserError(f"{images[0][1]} has no mask, though there are masks: {masks[0][1]}")
    pairs = defaultdict(list)
    for name, image in images:
        if name.split == "all" and len(splits) > 1:
            raise UserError(f"{image} is in none of the train, val and test folders beside it")
        position = int.from_bytes(hashlib.sha256(os.fsencode(name.stem)).digest()[:6]) / 2**48
        pairs[name.split].append(Pair(position, image, owned.get(name, ())))
    return {split: sorted(found, key=lambda pair: pair[:2]) for split, found in pairs.items()}


Named = list[tuple[Name, Path]]


def _sorted_files(
    root: Path, mask_folder: Path | None, words: Words, reading: int
) -> tuple[Named, Named]:
    """The images, and the masks."""
    if mask_folder is not None and root.is_relative_to(mask_folder):
        raise UserError(f"dataset.masks must not hold the images of {root}")
    images: Named = []
    masks: Named = []
    for file in find_images(root):
        if not (mask_folder and file.is_relative_to(mask_folder)):
            name, is_mask = parse_name(file.relative_to(root), words)
            if not _is_prediction(file, root, words, reading):
                (masks if is_mask else images).append((name, file))
    for file in find_images(mask_folder) if mask_folder else ():
        masks.append((parse_name(file.relative_to(mask_folder or root), words)[0], file))
    if not images:
        raise UserError(f"Found only masks or predictions in {root}")
    if reading == 1:
        return images, masks
    names = {name for name, _ in images}

    def is_by_product(name: Name, file: Path) -> bool:
        match = _BY_PRODUCTS.fullmatch(name.stem)
        if match and (base := parse_name(Path(f"{match[1]}.png"), words)[0].stem):
            return Name(name.split, base) in names
        return file.name.endswith(".overlay.png")

    images, masks = (
        [each for each in some if not is_by_product(*each)] for some in (images, masks)
    )
    if not masks:
        _check_no_stray_masks(images)
    return images, masks


def _is_prediction(file: Path, root: Path, words: Words, reading: int) -> bool:
    """What `benchmark.predict` wrote is neither image nor truth, unless moved among the masks."""
    if not OUTPUT_NAME.fullmatch(file.name):
        return False
    folders = file.relative_to(root).parents
    if reading > 1 and any((root / each / COCO_FILE).exists() for each in folders):
        return True
    return not any(each.name.lower() in words.mask_folders for each in folders)


def _check_no_stray_masks(images: Named) -> None:
    """A folder beside `images/` with the same names in it is hardly more images."""
    stems: dict[Path, set[str]] = defaultdict(set)
    for _, file in images:
        stems[file.parent].add(file.stem)
    main = {each.parent: each for each in stems if each.name.lower() in IMAGE_FOLDERS}
    for folder, own in stems.items():
        if (beside := main.get(folder.parent, folder)) != folder and own <= stems[beside]:
            raise UserError(
                f"{folder} has the names of {beside}. If it holds masks, say "
                f"dataset.masks={folder}. If not, say dataset.path={beside}"
            )


def parse_name(relative: Path, words: Words = WORDS[2]) -> tuple[Name, bool]:
    """A file's name without the folders and endings that only sort it, and whether it is a mask."""
    split, is_mask, kept = "all", False, []
    for folder in relative.parts[:-1]:
        if split == "all" and (named := split_named(folder)):
            split = named
        elif folder.lower() in words.mask_folders:
            is_mask = True
        elif folder.lower() not in IMAGE_FOLDERS:
            kept.append(folder)
    stem = relative.stem
    for ending in (*words.mask_endings, *words.image_endings):
        if stem.lower().endswith(ending):
            stem, is_mask = stem[: -len(ending)], is_mask or ending in words.mask_endings
    # macOS spells accents in two code points.
    return Name(split, unicodedata.normalize("NFC", "/".join([*kept, stem]))), is_mask


def masks_by_owner(names: set[Name], masks: Named) -> dict[Name, tuple[Path, ...]]:
    """A mask has its image's name, or that and an ending, or shares a folder with it alone."""
    by_folder = defaultdict(list)
    for name in names:
        by_folder[name.split, name.stem.rpartition("/")[0]].append(name)
    exact: dict[Name, Path] = {}
    others = defaultdict(list)
    for name, file in masks:
        if name in names:
            if exact.setdefault(name, file) != file:
                raise UserError(f"{exact[name]} and {file} are masks of the same image")
            continue
        cuts = [each.start() for each in _SEPARATORS.finditer(name.stem)]
        starts = (Name(name.split, name.stem[:cut]) for cut in reversed(cuts))
        folder = name.stem.rpartition("/")[0]
        alone = by_folder[name.split, folder] if folder else []
        if owner := next((each for each in starts if each in names), len(alone) == 1 and alone[0]):
            others[owner].append(file)
    return {name: tuple(files) for name, files in others.items()} | {
        name: (file,) for name, file in exact.items()
    }
