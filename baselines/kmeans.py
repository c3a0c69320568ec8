"""k-means on pixel values: what colour alone gives, without training."""

from torch import Tensor

from ocl_orthorf.interface import ObjectCentricModel, Segmentation, TrainingOutput
from ocl_orthorf.readout.stage import cluster_pixels


class IntensityKMeans(ObjectCentricModel):
    """One cluster per object and one for the background."""

    version = 1
    readout = "kmeans"

    def forward(self, images: Tensor) -> TrainingOutput:
        return TrainingOutput({})

    def find_objects(self, images: Tensor) -> Segmentation:
        clusters = self.num_objects + 1
        return Segmentation(cluster_pixels(images, clusters), features=images, clusters=clusters)
