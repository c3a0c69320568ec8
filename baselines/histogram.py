"""Each pixel joins the nearest prominent peak of its image's intensity histogram."""

import numpy as np
import torch
from torch import Tensor

from ocl_orthorf.errors import check_at_least
from ocl_orthorf.interface import ObjectCentricModel, Segmentation, TrainingOutput

_BINS = 256


class Histogram(ObjectCentricModel):
    """At most one peak per object and one for the background, numbered from dark to bright."""

    version = 1
    readout = "nearest peak"
    readout_options = ("smoothing", "prominence")

    def __init__(
        self,
        image_shape: tuple[int, int, int],
        num_objects: int,
        smoothing: float = 3.0,
        prominence: float = 0.01,
    ) -> None:
        super().__init__(image_shape, num_objects)
        check_at_least(0, smoothing=smoothing, prominence=prominence)
        self.smoothing = smoothing
        self.prominence = prominence

    def forward(self, images: Tensor) -> TrainingOutput:
        return TrainingOutput({})

    def find_objects(self, images: Tensor) -> Segmentation:
        from scipy.ndimage import gaussian_filter

        levels = (images.float().mean(1).flatten(1) * (_BINS - 1)).round().long()
        counts = levels.new_zeros(len(images), _BINS).scatter_add_(
            1, levels, torch.ones_like(levels)
        )
        smooth = gaussian_filter(counts.cpu().numpy().astype(float), (0, self.smoothing))
        label_of_level = torch.from_numpy(np.stack([self._nearest_peak(row) for row in smooth]))
        labels = label_of_level.to(images.device).gather(1, levels)
        return Segmentation(labels.unflatten(1, images.shape[2:]))

    def _nearest_peak(self, counts: np.ndarray) -> np.ndarray:
        from scipy.signal import find_peaks

        # The empty bin at each end lets black and white be peaks.
        peaks, found = find_peaks(np.pad(counts, 1), prominence=self.prominence * counts.max())
        strongest = np.argsort(-found["prominences"], kind="stable")[: self.num_objects + 1]
        kept = np.sort(peaks[strongest]) - 1
        return np.searchsorted((kept[:-1] + kept[1:]) / 2, np.arange(_BINS))
