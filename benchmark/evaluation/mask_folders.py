"""A folder of predicted masks, paired by name with a folder of true ones."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmark.datasets.readers.folder import read_labels
from benchmark.datasets.readers.labels import is_binary, label_maps, split_pieces
from benchmark.evaluation.saved_masks import Masks
from benchmark.images.files import OUTPUT_NAME, find_images
from benchmark.images.masks import read_mask
from benchmark.images.pairing import Name, masks_by_owner, parse_name
from ocl_orthorf.errors import UserError


def paired_masks(
    truth: Path, prediction: Path, ignore_label: int | None, pieces: bool | None
) -> Iterator[tuple[Masks, Masks]]:
    """One image at a time. Every true mask must have a prediction."""
    predicted, wholes = _predictions(prediction)
    named = [(parse_name(file.relative_to(truth)), file) for file in find_images(truth)]
    # Where some files are marked as masks, the others are the images.
    marked = any(is_mask for (_, is_mask), _ in named)
    masks = [(name, file) for (name, is_mask), file in named if is_mask == marked]
    masks = [
        each for each in masks if truth == prediction or not each[1].is_relative_to(prediction)
    ]
    owned = masks_by_owner({*predicted}, masks)
    if missing := {file for _, file in masks} - {
        file for files in owned.values() for file in files
    }:
        raise UserError(f"{prediction} has no prediction for {min(missing)}")

    if pieces is None:
        pieces = all(is_binary(read_labels(files, ignore_label)) for files in owned.values())
    for name, files in sorted(owned.items()):
        labels, file = read_labels(files, ignore_label), predicted[name]
        own = label_maps(read_mask(file)[None], file)
        amodal = [read_mask(each) > 0 for each in wholes[name]]
        if any(each.shape != labels.shape for each in (own[0], *amodal)):
            raise UserError(f"{files[0]} and {file} differ in size")
        labels = split_pieces(labels) if pieces else labels
        yield Masks(labels[None], None), Masks(own, np.stack(amodal)[None] if amodal else None)


def _predictions(folder: Path) -> tuple[dict[Name, Path], dict[Name, list[Path]]]:
    """Label maps and amodal masks. Where `benchmark.predict` wrote some, only its files count."""
    files = find_images(folder)
    own = [(file, match) for file in files if (match := OUTPUT_NAME.fullmatch(file.name))]
    kinds = [(file, file.with_name(f"{match[1]}.png"), match[2].lower()) for file, match in own]
    labels: dict[Name, Path] = {}
    wholes = defaultdict(list)
    for file, plain, kind in kinds or [(file, file, "labels") for file in files]:
        name = parse_name(plain.relative_to(folder))[0]
        if kind.startswith("amodal"):
            wholes[name].append(file)
        elif kind == "labels" and labels.setdefault(name, file) != file:
            raise UserError(f"{labels[name]} and {file} are predictions for the same image")
    return labels, wholes
