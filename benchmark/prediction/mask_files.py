"""The files that `benchmark.predict` writes for an image, and their names."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from benchmark.figures.colours import PALETTE, paint
from benchmark.images.files import COCO_FILE, OUTPUT_NAME
from benchmark.images.sizes import fit_labels, sampled_rows
from benchmark.prediction.tables import OBJECTS_FILE, Described, describe
from ocl_orthorf.errors import UserError
from ocl_orthorf.regions import Box, Region, region_of, regions_of

UNSEEN = 255
"""The label of pixels that a crop kept from the model, as Pascal VOC marks those it leaves out.

With more objects than lie below it, labels have 16 bits and this is their highest value.
"""
_MOST_AMODAL_FILES = 32

_PALETTE = paint(np.array([*range(UNSEEN), -1])).tobytes()
_OPACITY = np.array([0] + [150] * (UNSEEN - 1) + [170], np.uint8)
_TINTS = paint(np.array([*range(UNSEEN), 0])).tobytes()


@dataclass
class Prediction:
    """An image's masks at the size at which the model saw it.

    picture: the whole image at its own size. box: the rows and columns that the model saw.
    labels: [h, w] with background 0. amodal: the whole extent of each id that has one.
    """

    picture: Image.Image
    box: Box
    labels: np.ndarray
    amodal: dict[int, Region]
    tiled: bool = False

    @property
    def size(self) -> tuple[int, int]:
        return self.picture.height, self.picture.width

    @property
    def _seen(self) -> tuple[int, int]:
        return self.box[0].stop - self.box[0].start, self.box[1].stop - self.box[1].start

    def own_labels(self) -> np.ndarray:
        """[H, W], in the smallest type that holds them."""
        if (most := max([int(self.labels.max()), *self.amodal])) >= 2**16 - 1:
            raise UserError(f"{most:,} objects in one image are more than a PNG can hold")
        dtype = np.uint8 if most < UNSEEN else np.uint16
        full = np.full(self.size, np.iinfo(dtype).max, dtype)
        full[self.box] = fit_labels(self.labels.astype(dtype), self._seen)
        return full

    def own_region(self, region: Region) -> Region | None:
        """At the image's own size."""
        if self._seen == self.size == self.labels.shape:
            return region
        starts, mask = [], region.mask
        for axis, (span, box) in enumerate(zip(region.box, self.box, strict=True)):
            sources = sampled_rows(self.labels.shape[axis], self._seen[axis])
            first, last = sources.searchsorted([span.start, span.stop])
            starts.append(box.start + int(first))
            mask = mask.take(sources[first:last] - span.start, axis)
        return region_of(mask, *starts)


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
    found = [out / name for name in (COCO_FILE, OBJECTS_FILE) if (out / name).exists()]
    for folder in sorted({each.parent for each in wanted}):
        for file in sorted(folder.glob("*.png")):
            if (match := OUTPUT_NAME.fullmatch(file.name)) and folder / match[1] in wanted:
                found.append(file)
    return found


def write_masks(prediction: Prediction, name: Path) -> list[Described]:
    """Writes `<name>.labels.png` and the rest. Returns the objects."""

    def save(image: Image.Image, kind: str) -> None:
        with name.with_name(f"{name.name}.{kind}.png").open("xb") as file:
            image.save(file, "PNG", compress_level=1)

    name.parent.mkdir(parents=True, exist_ok=True)
    labels = colours = prediction.own_labels()
    unseen = labels == np.iinfo(labels.dtype).max
    if labels.dtype == np.uint8:
        save(_with_palette(labels, _PALETTE), "labels")
    else:
        save(Image.fromarray(labels), "labels")
        colours = ((labels - 1) % len(PALETTE) + 1).astype(np.uint8) * (labels > 0)
        colours[unseen] = UNSEEN
    opacity = Image.fromarray(_OPACITY[colours])
    tints = _with_palette(colours, _TINTS).convert("RGB")
    save(Image.composite(tints, prediction.picture.convert("RGB"), opacity), "overlay")

    visible = regions_of(labels * ~unseen)
    wholes = {
        label: own
        for label, region in prediction.amodal.items()
        if (own := prediction.own_region(region)) is not None
    }
    # A picture of the whole field for each of many objects would dwarf all else.
    if len(wholes) <= _MOST_AMODAL_FILES or not prediction.tiled:
        for label, region in wholes.items():
            save(
                Image.fromarray(region.whole_image(labels.shape) * np.uint8(255)), f"amodal-{label}"
            )
    return [
        describe(label, visible.get(label), wholes.get(label), prediction.size)
        for label in sorted({*visible, *wholes} - {0})
    ]


def _with_palette(labels: np.ndarray, palette: bytes) -> Image.Image:
    image = Image.fromarray(labels)
    image.putpalette(palette)
    return image
