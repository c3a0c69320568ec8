"""The files that `benchmark.predict` writes for an image, and their names."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask

from benchmark.figures.colours import paint
from benchmark.images import OUTPUT_NAME, fit_labels

COCO_FILE = "predictions.json"
UNSEEN = 255
"""The label of pixels that a crop kept from the model, as Pascal VOC marks those it leaves out."""


_PALETTE = paint(np.array([*range(UNSEEN), -1])).tobytes()
_OPACITY = bytes([0] + [150] * (UNSEEN - 1) + [170])
_TINTS = paint(np.array([*range(UNSEEN), 0])).tobytes()


@dataclass
class Prediction:
    """An image's masks at the model's size.

    picture: the whole image at its own size. box: the rows and columns that the model saw.
    labels: uint8 [h, w] with background 0. amodal: a mask [h, w] for each id that has one.
    """

    picture: Image.Image
    box: tuple[slice, slice]
    labels: np.ndarray
    amodal: dict[int, np.ndarray]

    def at_own_size(self, small: np.ndarray, outside: int) -> np.ndarray:
        rows, columns = self.box
        full = np.full(self.picture.size[::-1], outside, small.dtype)
        full[self.box] = fit_labels(small, (rows.stop - rows.start, columns.stop - columns.start))
        return full


def output_names(relative_paths: list[Path]) -> list[Path]:
    """Each path without its suffix, or with it where two images would else share a name."""
    uses = Counter(str(n).casefold() for p in relative_paths for n in {p, p.with_suffix("")})
    return [
        path.with_suffix("") if uses[str(path.with_suffix("")).casefold()] == 1 else path
        for path in relative_paths
    ]


def existing_outputs(out: Path, names: list[Path]) -> list[Path]:
    """The files in `out` that a prediction for these names would replace or leave stale."""
    wanted = {out / name for name in names}
    found = [out / COCO_FILE] if (out / COCO_FILE).exists() else []
    for folder in sorted({each.parent for each in wanted}):
        for file in sorted(folder.glob("*.png")):
            if (match := OUTPUT_NAME.fullmatch(file.name)) and folder / match[1] in wanted:
                found.append(file)
    return found


def write_masks(prediction: Prediction, name: Path) -> list[dict[str, Any]]:
    """Writes `<name>.labels.png` and the rest. Returns the objects as COCO annotations."""

    def save(image: Image.Image, kind: str) -> None:
        with name.with_name(f"{name.name}.{kind}.png").open("xb") as file:
            image.save(file, "PNG", compress_level=1)

    name.parent.mkdir(parents=True, exist_ok=True)
    labels = prediction.at_own_size(prediction.labels, UNSEEN)
    save(_with_palette(labels, _PALETTE), "labels")
    opacity = Image.fromarray(labels).point(list(_OPACITY))
    tints = _with_palette(labels, _TINTS).convert("RGB")
    save(Image.composite(tints, prediction.picture.convert("RGB"), opacity), "overlay")

    objects = {}
    for label in sorted({*np.unique(prediction.labels).tolist(), *prediction.amodal} - {0}):
        objects[label] = {"category_id": 1, "iscrowd": 0, "score": 1.0, "label": label}
        objects[label] |= _coco_region(labels == label)
    for label, mask in prediction.amodal.items():
        whole = prediction.at_own_size(mask, False)
        save(Image.fromarray(whole.view(np.uint8) * np.uint8(255)), f"amodal-{label}")
        if label in objects:
            objects[label] |= {f"amodal_{key}": value for key, value in _coco_region(whole).items()}
    return list(objects.values())


def _with_palette(labels: np.ndarray, palette: bytes) -> Image.Image:
    image = Image.fromarray(labels)
    image.putpalette(palette)
    return image


def _coco_region(mask: np.ndarray) -> dict[str, Any]:
    encoded = coco_mask.encode(np.asfortranarray(mask).view(np.uint8))
    return {
        "segmentation": {"size": list(mask.shape), "counts": encoded["counts"].decode("ascii")},
        "area": int(np.count_nonzero(mask)),
        "bbox": coco_mask.toBbox(encoded).tolist(),
    }
