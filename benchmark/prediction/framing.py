"""How a run's dataset brought files to the model, done again for new files."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from benchmark.figures.colours import paint_image
from benchmark.images.files import check_size
from benchmark.images.pictures import Reading, read_image
from benchmark.images.sizes import MOST_LOST_DETAIL, fit_box, fit_image, lost_detail, scaled_size
from ocl_orthorf.errors import UserError
from ocl_orthorf.options import Section
from ocl_orthorf.regions import Box


class Framed(NamedTuple):
    """picture: the whole image. box: its part that `fitted` [C, h, w] shows to the model."""

    picture: Image.Image
    box: Box
    fitted: np.ndarray


@dataclass
class Framing:
    """`crop` comes first, then `fit`.

    may_tile: an image is tiled, at `scale`, if shrinking it would lose its detail.
    shrunk: the files that lost it all the same, and how much.
    """

    reading: Reading
    fit: str
    crop: list[int] | None
    scale: float
    may_tile: bool
    shrunk: dict[Path, float] = field(default_factory=dict)

    @classmethod
    def of(
        cls, trained_on: Section, fit: str | None, scale: float | None, changes: Section
    ) -> Self:
        """trained_on: the run's dataset options. The rest is what the user gave in their place."""
        is_folder = trained_on.get("name") == "folder"
        keys = Reading.model_fields.keys() if is_folder else {"reading"}
        reading = Reading().updated(**{key: trained_on[key] for key in keys & trained_on.keys()})
        if changes:
            reading = reading.updated(**{"reading": 2} | changes)
        if scale is not None and not 0 < scale < np.inf:
            raise UserError(f"scale must be above 0, not {scale}")
        fit = fit or ("tile" if scale else None)
        own = trained_on.get("fit", "resize") if fit in (None, "auto") else fit
        crop = None if fit else trained_on.get("crop")
        # Photographs are meant to be shrunk, and so was whatever a run of format 1 read.
        by_itself = not fit and own != "crop" and not crop and reading.reading > 1
        own = "resize" if own == "auto" else own
        return cls(
            reading, own, crop, scale or trained_on.get("scale") or 1, by_itself or fit == "auto"
        )

    def load(self, file: Path, shape: tuple[int, int, int]) -> Framed:
        image = read_image(file, self.reading, is_new=True)
        picture, (channels, height, width) = Image.fromarray(paint_image(image)), image.shape
        if channels != shape[0] and {channels, shape[0]} != {1, 3}:
            raise UserError(f"{file} has {channels} channels, and the model takes {shape[0]}")
        top, bottom, left, right = self.crop or (0, height, 0, width)
        if bottom > height or right > width:
            raise UserError(
                f"{file} is {width}×{height}, too small for the run's crop {self.crop}. "
                "Say fit=resize or fit=crop to do without it"
            )
        image, fit = image[:, top:bottom, left:right], self.fit
        scaled = scaled_size(image.shape[1:], self.scale)
        # An image no larger than those of training loses no more than they did.
        is_larger = any(a > 2 * b for a, b in zip(scaled, shape[1:], strict=True))
        if (
            fit != "tile"
            and is_larger
            and (lost := lost_detail(image, shape[1:])) > MOST_LOST_DETAIL
        ):
            if self.may_tile:
                fit = "tile"
            else:
                self.shrunk[file] = lost
        size = scaled if fit == "tile" else shape[1:]
        check_size(f"At this scale, {file}", *size)
        rows, columns = fit_box(image.shape[1:], size, "resize" if fit == "tile" else fit)
        box = (
            slice(top + rows.start, top + rows.stop),
            slice(left + columns.start, left + columns.stop),
        )
        return Framed(picture, box, fit_image(image[:, rows, columns], (shape[0], *size)))
