"""Models whose answers are known, for testing what scores them."""

import numpy as np
import torch

from benchmark.datasets import Split
from ocl_orthorf import ObjectCentricModel, Segmentation, TrainingOutput
from ocl_orthorf.clustering import kmeans


def two_squares(count, size=16):
    """Squares of grey 0.25 and 0.5 that add up where they overlap."""
    corners = np.random.default_rng(0).integers(0, size // 2, (2, count, 2, 1, 1))
    corners[1, :, 1] += corners[1, :, 1] == corners[1, :, 0]
    offsets = np.mgrid[:size, :size][:, None, None] - corners
    amodal = ((offsets >= 0) & (offsets < size // 2)).all(0)
    code = amodal[:, 0] + 2 * amodal[:, 1]
    return Split((code[:, None] / 4).astype(np.float32), np.where(code == 3, -1, code), amodal)


class Oracle(ObjectCentricModel):
    """Reads `two_squares` perfectly, with the objects' ids swapped."""

    knows_background = True

    def __init__(self, image_shape=(1, 16, 16), num_objects=2):
        super().__init__(image_shape, num_objects)

    def forward(self, images):
        return TrainingOutput({})

    def find_objects(self, images):
        code = (images[:, 0] * 4).round().long()
        amodal = torch.stack([code >= 2, code % 2 == 1], 1)
        return Segmentation(
            torch.tensor([0, 2, 1, 1, 1])[code],
            amodal,
            objects=torch.eye(2).expand(len(images), 2, 2),
            reconstruction=images + 0.125,
            features=amodal.float(),
        )


class MisledByOverlaps(Oracle):
    """Its overlap pixels lie so far out that k-means spends a cluster on them."""

    def find_objects(self, images):
        features = torch.tensor([0.0, 10, 11, 100])[(images * 4).round().long()]
        labels = kmeans(features.flatten(2).mT, 3).view_as(images[:, 0])
        return Segmentation(labels, features=features, clusters=3)


class Slots(Oracle):
    """Its background is one segment among others, with an amodal mask of its own."""

    knows_background = False

    def find_objects(self, images):
        found = super().find_objects(images)
        masks = torch.cat([found.amodal, found.labels[:, None] == 0], 1)
        return Segmentation((found.labels + 2) % 3, masks)


class Collapsed(Oracle):
    def find_objects(self, images):
        return Segmentation((images[:, 0] > 0).long())


class Islands(Oracle):
    """Each connected piece of one grey is an object."""

    def find_objects(self, images):
        from skimage.measure import label

        greys = (images[:, 0] * 255).round().long().numpy()
        labels = torch.stack([torch.from_numpy(label(each)) for each in greys]).long()
        return Segmentation(labels, reconstruction=images)
