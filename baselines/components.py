"""Classical segmentation, without training: threshold, connected pieces, watershed."""

import numpy as np
import torch
from scipy import ndimage
from skimage.filters import threshold_otsu
from skimage.measure import label
from skimage.morphology import h_maxima
from skimage.segmentation import find_boundaries, watershed
from torch import Tensor

from ocl_orthorf.errors import check_at_least
from ocl_orthorf.interface import ObjectCentricModel, Segmentation, TrainingOutput
from ocl_orthorf.levelling import border_of, fit_ground

_MARGIN = 0.1
_COLOUR_STEPS = 3
_LEAST_AREA = 4


class Components(ObjectCentricModel):
    """neck: a piece is cut where its radius dips by this many pixels. 0 cuts none."""

    version = 1
    readout = "components"
    readout_options = ("neck",)
    knows_background = True

    def __init__(
        self, image_shape: tuple[int, int, int], num_objects: int, neck: float = 1.5
    ) -> None:
        super().__init__(image_shape, num_objects)
        check_at_least(0, neck=neck)
        self.neck = neck

    def forward(self, images: Tensor) -> TrainingOutput:
        return TrainingOutput({})

    def find_objects(self, images: Tensor) -> Segmentation:
        ground = fit_ground(images)
        foreground = (ground.contrast().amax(1) > _MARGIN).cpu().numpy()
        for index in (~ground.is_plain()).nonzero()[:, 0].tolist():
            foreground[index] = _by_otsu(images[index].mean(0).cpu())
        # Shading keeps the direction in which a colour differs from the ground's.
        direction = ground.distance / ground.distance.abs().amax(1, keepdim=True).clamp(min=1e-6)
        steps = (_COLOUR_STEPS * (direction + 1)).round().long()
        digits = (2 * _COLOUR_STEPS + 1) ** torch.arange(images.shape[1], device=images.device)
        colours = 1 + (steps * digits[:, None, None]).sum(1).cpu().numpy()
        labels = np.stack([self._objects(each) for each in colours * foreground])
        return Segmentation(torch.from_numpy(labels).long().to(images.device))

    def _objects(self, colours: np.ndarray) -> np.ndarray:
        """Labels [H, W], from each foreground pixel's colour."""
        pieces = label(colours)
        pieces[np.bincount(pieces.ravel())[pieces] < _LEAST_AREA] = 0
        inner = (pieces > 0) & ~find_boundaries(pieces, mode="inner")
        radius = ndimage.distance_transform_edt(np.pad(inner, 1))[1:-1, 1:-1]
        if 0 < self.neck < radius.max():
            # Two summits of one height would both count, however shallow the dip between them.
            tilt = 1e-3 * np.linspace(0, 1, radius.size).reshape(radius.shape)
            summits = label(h_maxima(radius + tilt * inner, self.neck))
            several = np.bincount(pieces[summits > 0], minlength=pieces.max() + 1) > 1
            pieces = label(np.where(several[pieces], -summits, pieces))
        return watershed(-radius, pieces, connectivity=2, mask=colours > 0)


def _by_otsu(grey: Tensor) -> np.ndarray:
    """Of an image [H, W] without a plain ground, the side that holds less of the border."""
    bright = grey > float(threshold_otsu(grey.numpy()))
    return (bright if border_of(bright).float().mean() <= 0.5 else ~bright).numpy()
