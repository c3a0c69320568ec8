"""A split, batch by batch: the model's masks under a protocol, and their mean scores."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from benchmark.datasets import Batch, Split
from benchmark.datasets.readers.patches import unpadded
from benchmark.evaluation.diagnosis import Diagnosis, Examination
from benchmark.evaluation.fields import corner_of, patches_of, segment_field
from benchmark.metric_names import AMODAL_METRICS, BARE, METRICS, PROTOCOLS
from benchmark.metrics.scores import all_scores
from ocl_orthorf.arrays import joined
from ocl_orthorf.clustering import kmeans
from ocl_orthorf.devices import batch_size, reuse_freed_memory, true_float32
from ocl_orthorf.errors import UserError, check_at_least, check_choice
from ocl_orthorf.interface import ObjectCentricModel, Segmentation
from ocl_orthorf.levelling import level
from ocl_orthorf.readout.model import ReadoutModel
from ocl_orthorf.readout.stage import read_out

_FEWEST_EXAMPLES, _MOST_EXAMPLES, _EXAMPLE_PIXELS = 12, 64, 2**16
_EXAMPLE_TILES = 2


@dataclass
class Scenes:
    """Images [B, C, H, W], their truth where it is known, and what the model made of them.

    fair_labels: [B, H, W], the model's own labels. The `paper` protocol may replace those of
        `segmentation`, but not these.
    classes: [B, H, W], the class of the true object at each pixel.
    """

    images: Tensor
    labels: Tensor | None
    amodal: Tensor | None
    segmentation: Segmentation
    fair_labels: Tensor
    classes: Tensor | None = None


@dataclass
class Evaluation:
    """The means over a split.

    metrics: None where a metric is undefined on every image.
    undefined: for each metric, the number of images that its mean leaves out.
    diagnosis: what the masks and images alone tell.
    examples: the first scenes, on the CPU, with the very segmentation that was scored.
    per_image: [N] for each metric that was measured, NaN where it is undefined.
    protocols_agree: no pixel is ignored, or the masks do not come from clustering.
    """

    metrics: dict[str, float | None]
    undefined: dict[str, int]
    images: int
    diagnosis: Diagnosis
    examples: Scenes
    per_image: dict[str, np.ndarray]
    protocols_agree: bool


def evaluate(
    model: ObjectCentricModel,
    split: Split,
    protocol: str = "fair",
    limit: int | None = None,
    bare: bool = False,
    leniency: float = 1.0,
) -> Evaluation:
    """Scores the whole split, or its first `limit` images, on the model's device.

    bare: where the read-out has extras, the `BARE` scores too, unless the images need tiles.
    leniency: multiplies the limits of the diagnosis.
    """
    scores: dict[str, list[Tensor]] = defaultdict(list)
    examination, first = Examination(model.num_objects), []
    images, size = 0, model.image_shape[1:]
    tiled, protocols_agree = is_large(split, model), True
    kept = min(
        max(_EXAMPLE_PIXELS // math.prod(split.images.shape[2:]), _FEWEST_EXAMPLES), _MOST_EXAMPLES
    )
    model, without_extras = model.and_bare() if bare and not tiled else (model, None)
    for scenes in segment_split(model, split, protocol, limit):
        measured = _scores(scenes, has_masks(model))
        if without_extras is not None and scenes.labels is not None:
            measured |= _bare_scores(without_extras, scenes, protocol)
        for name, values in measured.items():
            scores[name].append(values)
        if not tiled and scenes.labels is not None and _clusters(model, scenes.segmentation):
            protocols_agree &= bool((scenes.labels >= 0).all())
        if has_masks(model):
            found = replace(scenes.segmentation, labels=scenes.fair_labels)
            if tiled:
                patches = (patches_of(each, size) for each in (found.labels, scenes.images))
                examination.add(Segmentation(next(patches)), next(patches))
            else:
                examination.add(found, scenes.images)
        if images < kept:
            first.append(corner_of(scenes, _EXAMPLE_TILES * max(size)) if tiled else scenes)
        images += len(scenes.images)

    if "mse" in scores and not torch.cat(scores["mse"]).isfinite().all():
        raise UserError("The model's reconstruction holds NaN or infinity")
    examples = joined(first, torch.device("cpu"), kept)
    diagnosis, each = examination.diagnosis(leniency), per_image(scores)
    return Evaluation(*average(scores, images), images, diagnosis, examples, each, protocols_agree)


def _bare_scores(bare: ObjectCentricModel, scenes: Scenes, protocol: str) -> dict[str, Tensor]:
    found = scored = bare.segment(scenes.images)
    if protocol == "paper" and scenes.labels is not None:
        scored = _without_overlaps(bare, scenes.images, found, scenes.labels)
    scores = _scores(
        Scenes(scenes.images, scenes.labels, scenes.amodal, scored, found.labels), True
    )
    return {key: scores[name] for key, name in BARE.items() if name in scores}


def per_image(scores: Mapping[str, list[Tensor]]) -> dict[str, np.ndarray]:
    return {name: torch.cat(parts).cpu().numpy() for name, parts in scores.items()}


def average(
    scores: Mapping[str, list[Tensor]], images: int
) -> tuple[dict[str, float | None], dict[str, int]]:
    """Each metric's mean over the images where it is defined, and the count of the others."""
    means: dict[str, float | None] = dict.fromkeys(METRICS)
    undefined = dict.fromkeys(METRICS, images)
    for name, parts in scores.items():
        values = torch.cat(parts).cpu()
        defined = values[~values.isnan()].tolist()
        undefined[name] = images - len(defined)
        means[name] = math.fsum(defined) / len(defined) if defined else None
    return means, undefined


def segment_split(
    model: ObjectCentricModel, split: Split, protocol: str = "fair", limit: int | None = None
) -> Iterator[Scenes]:
    """Every image of the split in order, in batches that suit the model's device."""
    check_choice("protocol", protocol, PROTOCOLS)
    if limit is not None:
        check_at_least(1, limit=limit)
        split = split.take(slice(limit))
    if len(split) == 0:
        raise UserError("The split to score has no images")
    done = 0
    for (images, labels, amodal), found in segment_batches(model, split):
        scored, classes = found, None
        if split.classes is not None:
            count, _, height, width = images.shape
            own = split.classes[done : done + count, :height, :width]
            classes = torch.tensor(own, device=images.device)
        done += len(images)
        if protocol == "paper" and labels is not None and not is_large(split, model):
            scored = _without_overlaps(model, images, found, labels)
        yield Scenes(images, labels, amodal, scored, found.labels, classes)


def segment_batches(
    model: ObjectCentricModel, split: Split
) -> Iterator[tuple[Batch, Segmentation]]:
    """A batch that does not fit on the GPU is halved. Larger images are tiled, one at a time."""
    if is_large(split, model):
        for row in range(len(split)):
            scene = split.take(slice(row, row + 1))
            scene = unpadded(scene, _EXAMPLE_TILES * max(model.image_shape[1:]))
            yield scene.batch(slice(1)), segment_field(model, scene.images[0])
        return
    reuse_freed_memory()
    device = device_of(model)
    size = batch_size(model.image_shape, device)
    done = 0
    while done < len(split):
        batch = split.batch(slice(done, done + size), device)
        try:
            found = model.segment(batch.images)
        except torch.OutOfMemoryError:
            if size == 1:
                raise
            size //= 2
            continue
        done += len(batch.images)
        yield batch, found


def is_large(split: Split, model: ObjectCentricModel) -> bool:
    return split.images.shape[2:] != model.image_shape[1:]


def has_masks(model: ObjectCentricModel) -> bool:
    return model.readout != "none"


def device_of(model: ObjectCentricModel) -> torch.device:
    return next(model.buffers()).device


def _clusters(model: ObjectCentricModel, found: Segmentation) -> bool:
    reclusters = isinstance(model, ReadoutModel) and model.reading.reclusters
    return reclusters or (found.clusters is not None and found.features is not None)


def _without_overlaps(
    model: ObjectCentricModel, images: Tensor, found: Segmentation, labels: Tensor
) -> Segmentation:
    """The published protocol: k-means once more, on the pixels that the truth does not ignore."""
    keep = labels >= 0
    changed = ~keep.flatten(1).all(1)
    if not (changed.any() and _clusters(model, found)):
        return found
    clustered = found.labels.to(torch.int64, copy=True)
    if found.clusters is not None and found.features is not None:
        points, kept = found.features.flatten(2).mT[changed], keep[changed]
        clustered[changed] = kmeans(points, found.clusters, kept.flatten(1)).view_as(kept)
    else:
        assert isinstance(model, ReadoutModel)
        images, kept = (each[changed].to(device_of(model)) for each in (images, keep))
        images, was_training = level(images, model._levelling).images, model.training
        with torch.no_grad(), true_float32():
            again = read_out(model.eval().maps, images, model.reading, model.num_objects, kept)
        model.train(was_training)
        assert again.amodal is not None
        clustered[changed] = again.labels.masked_fill(~kept, again.amodal.shape[1] + 1).to(
            keep.device
        )
    return replace(found, labels=clustered)


def _scores(scenes: Scenes, with_masks: bool) -> dict[str, Tensor]:
    found, scores = scenes.segmentation, {}
    if found.reconstruction is not None:
        if found.reconstruction.shape != scenes.images.shape:
            raise UserError(
                f"The model's reconstruction has shape {list(found.reconstruction.shape)}, "
                f"its input {list(scenes.images.shape)}"
            )
        errors = (found.reconstruction - scenes.images).square_().flatten(1)
        scores["mse"] = errors.mean(1, dtype=torch.float64)
    if scenes.labels is None or not with_masks:
        return scores
    scores |= all_scores(scenes.labels, scenes.fair_labels, scenes.amodal, found.amodal)
    if found.labels is not scenes.fair_labels:
        aided = all_scores(scenes.labels, found.labels)
        scores |= {name: values for name, values in aided.items() if name not in AMODAL_METRICS}
    if scenes.classes is not None:
        scores["mbo_class"] = all_scores(scenes.classes, found.labels)["mbo"]
    return scores
