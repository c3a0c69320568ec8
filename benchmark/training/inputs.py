"""What a model trains on: the images, levelled images or a backbone's features, made only once."""

from collections.abc import Iterator

from benchmark.datasets import Split
from benchmark.datasets.cache import cached_split
from benchmark.datasets.levelled import levelled_images
from benchmark.specs import TrainingSpec
from ocl_orthorf.backbone import Backbone, FeatureModel
from ocl_orthorf.errors import UserError
from ocl_orthorf.interface import ObjectCentricModel

_BATCH_SIZE = 32


def training_inputs(model: ObjectCentricModel, spec: TrainingSpec) -> Split:
    """The train split without labels. Features are float16 and memory-mapped."""
    if not isinstance(model, FeatureModel):
        return levelled_images(spec.data, spec.train.levelling)
    images, key = Split(spec.data.split("train").images), [spec.dataset, spec.backbone]
    stamp = f"{spec.data.split_digest('train')}-{model.backbone.digest}"
    return cached_split("features", key, stamp, lambda: _features(model.backbone, images)).split


def _features(backbone: Backbone, split: Split) -> Iterator[Split]:
    print(f"Computing the features of {len(split)} images, for the cache.", flush=True)
    for start in range(0, len(split), _BATCH_SIZE):
        images = split.batch(slice(start, start + _BATCH_SIZE), backbone.mean.device).images
        features = backbone(images).half()
        if not features.isfinite().all():
            raise UserError("These features do not fit float16. Choose another backbone.layer")
        yield Split(features.cpu().numpy())
