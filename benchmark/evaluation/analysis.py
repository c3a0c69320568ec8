"""Why a model scores as it does: the angles in its phase space, and the cost of occlusion."""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import normalize

from benchmark.datasets import Split
from benchmark.evaluation.splits import Scenes, has_masks, segment_split
from benchmark.metrics.matching import best_matching
from benchmark.metrics.scores import iou, renumbered, shared_pixels
from ocl_orthorf.files import atomic_write
from ocl_orthorf.interface import ObjectCentricModel

ANGLES = {
    "latent": "Between latent components",
    "between_objects": "Between objects' centroids",
    "within_objects": "Within an object",
}
# The upper ends of the bins. The first holds the objects that nothing hides.
_HIDDEN_PERCENT = (0, 25, 50, 75, 100)


@dataclass
class OcclusionBin:
    """Means over the objects of which a similar share is hidden. None where undefined."""

    hidden: str
    objects: int
    visible_iou: float | None
    amodal_iou: float | None
    hidden_recall: float | None


@dataclass
class Analysis:
    """angles: for each of `ANGLES` that is defined, degrees [N], one mean for each image.

    occlusion: empty without true amodal masks.
    first: the first batch, for pictures.
    """

    angles: dict[str, Tensor]
    occlusion: list[OcclusionBin]
    first: Scenes

    def angle_summary(self) -> dict[str, dict[str, float]]:
        return {
            name: {
                "mean": each.mean().item(),
                "std": each.std(correction=0).item(),
                "images": len(each),
            }
            for name, each in self.angles.items()
        }

    def save(self, path: Path) -> None:
        stored = {
            "format_version": 1,
            "angles": self.angle_summary(),
            "occlusion": [asdict(each) for each in self.occlusion],
        }
        with atomic_write(path) as scratch:
            scratch.write_text(json.dumps(stored, indent=2) + "\n", encoding="utf-8")


def analyse(model: ObjectCentricModel, split: Split, protocol: str = "fair") -> Analysis:
    """Whatever the model's outputs and the split's labels allow, over the whole split."""
    angles, objects, first = defaultdict(list), [], None
    for scenes in segment_split(model, split, protocol):
        first = first or scenes
        for name, degrees in phase_angles(scenes).items():
            angles[name].append(degrees[~degrees.isnan()])
        if scenes.labels is not None and scenes.amodal is not None and has_masks(model):
            objects.append(_object_scores(scenes, scenes.labels, scenes.amodal))
    assert first is not None
    joined = {name: torch.cat(parts).cpu() for name, parts in angles.items()}
    defined = {name: degrees for name, degrees in joined.items() if len(degrees)}
    return Analysis(defined, _binned(torch.cat(objects).cpu()) if objects else [], first)


def phase_angles(scenes: Scenes) -> dict[str, Tensor]:
    """Each image's mean angles [B] in degrees, NaN where it has no two directions to compare."""
    found, angles = scenes.segmentation, {}
    if found.objects is not None:
        angles["latent"] = _mean_pairwise_angle(found.objects.double())
    if found.features is None or found.features.shape[1] < 2 or scenes.labels is None:
        return angles

    directions = normalize(found.features.flatten(2).mT.double(), dim=2)
    counted = (scenes.labels.flatten(1) > 0) & directions.any(2)
    owners, count = renumbered(scenes.labels.flatten(1) * counted, reserved=1)
    index = owners[..., None].expand_as(directions)
    sums = directions.new_zeros(len(owners), count, directions.shape[2])
    centroids = normalize(sums.scatter_add_(1, index, directions), dim=2)
    deviations = _degrees((centroids.gather(1, index) * directions).sum(2))
    totals, sizes = (
        deviations.new_zeros(len(owners), count).scatter_add_(1, owners, each)[:, 1:]
        for each in (deviations, counted.double())
    )
    angles["between_objects"] = _mean_pairwise_angle(centroids[:, 1:])
    angles["within_objects"] = (totals / sizes).nanmean(1)
    return angles


def _mean_pairwise_angle(vectors: Tensor) -> Tensor:
    """Over the pairs of non-zero vectors [B, M, D]."""
    directions, present = normalize(vectors, dim=2), vectors.any(2)
    pairs = (present[:, :, None] & present[:, None]).triu(1)
    return (_degrees(directions @ directions.mT) * pairs).sum((1, 2)) / pairs.sum((1, 2))


def _degrees(cosines: Tensor) -> Tensor:
    return cosines.clamp(-1, 1).acos().rad2deg()


def _object_scores(scenes: Scenes, labels: Tensor, whole: Tensor) -> Tensor:
    """A row [4] for each true object: percent hidden, visible IoU, amodal IoU, hidden recall."""
    found = scenes.segmentation
    visible = _visible_parts(labels, whole)
    sizes, visible_sizes = whole.sum((2, 3)).double(), visible.sum((2, 3)).double()

    segment_sizes = shared_pixels((labels >= 0)[:, None], found.labels)[:, 0]
    visible_iou = iou(shared_pixels(visible, found.labels), visible_sizes, segment_sizes).amax(2)

    own = found.amodal if found.amodal is not None and found.amodal.numel() else scenes.fair_labels
    own_sizes = shared_pixels(torch.ones_like(whole[:, :1]), own)[:, 0]
    amodal_iou, best = iou(shared_pixels(whole, own), sizes, own_sizes).max(2)
    recovered = shared_pixels(whole & ~visible, own).gather(2, best[..., None])[..., 0]

    hidden = sizes - visible_sizes
    visible_iou = visible_iou.masked_fill(visible_sizes == 0, torch.nan)
    return torch.stack([100 * hidden / sizes, visible_iou, amodal_iou, recovered / hidden], 2)[
        sizes > 0
    ]


def _visible_parts(labels: Tensor, whole: Tensor) -> Tensor:
    """The labelled part [B, M, H, W] of each amodal mask, whatever order the masks are in."""
    owners, count = renumbered(labels.clamp(min=0).flatten(1), reserved=1)
    segments = owners.view_as(labels)[:, None]
    shared = shared_pixels(whole, segments[:, 0])[:, :, 1:]
    # An object also lies within the masks of those that it hides; its own is the smallest.
    tightness = shared / whole.sum((2, 3))[..., None].clamp(min=1) / (2 * count)
    return whole & (segments == best_matching(shared + tightness)[..., None, None] + 1)


def _binned(objects: Tensor) -> list[OcclusionBin]:
    bins = []
    for low, high in zip((-1, *_HIDDEN_PERCENT), _HIDDEN_PERCENT, strict=False):
        members = objects[(objects[:, 0] > low) & (objects[:, 0] <= high), 1:]
        means = [None if each.isnan() else each.item() for each in members.nanmean(0)]
        bins.append(OcclusionBin(f"{low}-{high}%" if high else "0%", len(members), *means))
    return bins
