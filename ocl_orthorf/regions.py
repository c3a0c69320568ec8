"""Objects as small masks in boxes, so that many in a large image take little room."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

Box = tuple[slice, slice]
# Pixels to compare. Below this, importing SciPy costs more than it saves on a thousand images.
_WORTH_SCIPY = 2**17


class Region(NamedTuple):
    """mask: bool [h, w], whose corner lies at `top`, `left` in the image."""

    top: int
    left: int
    mask: np.ndarray

    @property
    def box(self) -> Box:
        height, width = self.mask.shape
        return slice(self.top, self.top + height), slice(self.left, self.left + width)

    def whole_image(self, size: tuple[int, ...]) -> np.ndarray:
        image = np.zeros(size, bool)
        image[self.box] = self.mask
        return image


def region_of(mask: np.ndarray, top: int = 0, left: int = 0) -> Region | None:
    """In the tightest box. None if the mask [h, w] is empty."""
    rows, columns = (np.flatnonzero(mask.any(axis)) for axis in (1, 0))
    if not len(rows):
        return None
    tight = mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    return Region(top + int(rows[0]), left + int(columns[0]), tight)


def regions_of(labels: np.ndarray) -> dict[int, Region]:
    """Those of the ids above 0 in labels [H, W]."""
    if (most := int(labels.max(initial=0))) * labels.size <= _WORTH_SCIPY:
        found = {label: region_of(labels == label) for label in range(1, most + 1)}
        return {label: region for label, region in found.items() if region is not None}
    from scipy.ndimage import find_objects

    return {
        label: Region(box[0].start, box[1].start, labels[box] == label)
        for label, box in enumerate(find_objects(labels), 1)
        if box is not None
    }


def united(regions: list[Region]) -> Region:
    top, left = min(each.top for each in regions), min(each.left for each in regions)
    bottom, right = (max(each.box[axis].stop for each in regions) for axis in (0, 1))
    mask = np.zeros((bottom - top, right - left), bool)
    for each in regions:
        mask[Region(each.top - top, each.left - left, each.mask).box] |= each.mask
    return Region(top, left, mask)


def stacked(regions: Mapping[int, Region], size: tuple[int, ...]) -> np.ndarray:
    """Bool [M, H, W], in which mask m is that of id m + 1."""
    masks = np.zeros((max(regions, default=1), *size), bool)
    for label, region in regions.items():
        masks[label - 1][region.box] = region.mask
    return masks
