"""Whether masks are sound, collapsed, fragmented or split by position, told without labels."""

from collections import defaultdict
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmark.evaluation import symptoms
from benchmark.metrics.scores import renumbered
from ocl_orthorf.interface import Segmentation
from ocl_orthorf.levelling import fit_ground
from ocl_orthorf.tones import are_layers

LIMITS = {
    "joined": 0.15,
    "cut": 0.05,
    "oversized": 0.25,
    "strays": 0.03,
    "specks": 0.2,
    "by_place": 0.25,
    "mixed": 0.08,
}
"""Above these, a measure speaks against the masks."""

# Of the longest centre: 6° between unit vectors.
_SAME_CLUSTER = 0.1
# Well below what true masks give: 1.3 for two objects, 1.7 for four, 2.5 for ten.
_EXPONENT = 0.4
_USUAL_SHARE = 0.8  # Of the objects, that are found in effect when none share a mask.
_CLEAR_CONTRAST = 0.25
_TORN = 0.1  # Of `cut`: lone objects are then in parts, whatever else is right.
_MOST_IMAGES, _MOST_PIXELS = 1024, 2**22
# Of images for the pairs, and of pixels for the rest.
_LEAST_TOTAL = {"joined": 32, "cut": 8, "strays": 1024, "specks": 1024, "mixed": 8}
_FEWEST_IMAGES_FOR_PLACE = 64
_IMAGES_FOR_TONES = 16


class Diagnosis(NamedTuple):
    """objects_found: the effective number of segments in an image. None where nothing tells."""

    objects_found: float | None
    measures: dict[str, float | None]
    flags: list[str]


class Examination:
    """Of a split's masks, batch by batch. Only the first images are looked at closely."""

    def __init__(self, most_objects: int) -> None:
        self._most = most_objects
        self._found: list[Tensor] = []
        self._sums: dict[str, Tensor] = defaultdict(lambda: torch.zeros(2, dtype=torch.float64))
        self._by_place: list[Tensor] = []
        self._areas: list[Tensor] = []
        self._lone_areas: list[Tensor] = []
        self._examined = self._plain = 0
        self._layered: bool | None = None

    def add(self, found: Segmentation, images: Tensor) -> None:
        """images: [B, C, H, W] in [0, 1]."""
        ground = fit_ground(images)
        plain, contrast = ground.is_plain()[:, None, None], ground.contrast()
        # A pixel counts by how far it stands out, so a plain ground counts for nothing.
        from_median = (images - images.flatten(2).median(2).values[..., None, None]).abs()
        weights = torch.where(plain, contrast.sum(1), from_median.sum(1))
        self._found.append(effective_segments(found, weights.flatten(1).double()).cpu())
        if (room := min(_MOST_IMAGES, _MOST_PIXELS // weights[0].numel() + 1) - self._examined) > 0:
            parts = [images, found.labels.long(), contrast.amax(1) > _CLEAR_CONTRAST, plain]
            if found.clusters is not None and found.features is not None:
                parts.append(found.features)
            self._examine(*(each[:room].cpu() for each in parts))

    def _examine(
        self,
        images: Tensor,
        labels: Tensor,
        clear: Tensor,
        plain: Tensor,
        features: Tensor | None = None,
    ) -> None:
        segments = renumbered(labels.flatten(1))[0].view_as(labels)
        islands, seen = symptoms.islands(clear & plain, self._most), clear | ~plain
        sums = symptoms.pairs_by_island(segments, islands, self._most)
        self._areas.append(symptoms.areas(segments, clear & plain).flatten())
        apart = symptoms.areas(islands, islands > 0)[islands.amax((1, 2)) == self._most]
        self._lone_areas.append(apart[apart > 0])
        sums["strays"] = symptoms.strays(segments, islands > 0)
        sums["specks"] = symptoms.specks(segments, seen)
        if self._layered is None:
            self._layered = not plain.all() and are_layers(images[:_IMAGES_FOR_TONES], self._most)
        if self._layered:
            sums["mixed"] = symptoms.mixed_tones(segments, images)
        for name, pair in sums.items():
            self._sums[name] += torch.tensor(pair)
        # A cluster's number means nothing in another image, but its features do.
        vectors = symptoms.one_hot(labels) if features is None else features
        self._by_place.append(symptoms.sums_by_place(vectors, seen))
        self._examined += len(labels)
        self._plain += int(plain.sum())

    def diagnosis(self, leniency: float = 1.0) -> Diagnosis:
        found = torch.cat(self._found) if self._found else torch.zeros(0)
        if found.isnan().all():
            return Diagnosis(None, {}, [])
        mean, measures = found.nanmean().item(), self._measures()
        high = {name for name in measures if (measures[name] or 0) > leniency * LIMITS[name]}
        low = {name for name, value in measures.items() if value is not None} - high
        # Only the fullest image need hold as many objects as the run looks for.
        few = mean < 2**_EXPONENT or found.nan_to_num(0).max().item() < self._most**_EXPONENT
        short = mean < _USUAL_SHARE * self._most
        merges = "mixed" in high or (short and bool({"joined", "oversized"} & high))
        torn = (measures["cut"] or 0) > leniency * _TORN
        flags = {
            "collapsed": self._most > 1 and (merges or (few and "joined" not in low)),
            "fragmented": "specks" in high or torn or ("strays" in high and not few),
            # Slots may keep to regions and still take whole objects.
            "split_by_position": "by_place" in high and not {"cut", "joined"} <= low,
        }
        return Diagnosis(mean, measures, [name for name, raised in flags.items() if raised])

    def _measures(self) -> dict[str, float | None]:
        measures: dict[str, float | None] = dict.fromkeys(LIMITS)
        for name, (count, total) in self._sums.items():
            on_ground = 2 * self._plain > self._examined
            means_something = name == "specks" or on_ground != (name == "mixed")
            if means_something and total >= _LEAST_TOTAL[name]:
                measures[name] = max(0.0, float(count / total))
        if measures["cut"] is not None:
            count, total = symptoms.oversized(torch.cat(self._areas), torch.cat(self._lone_areas))
            measures["oversized"] = count / total
        if self._examined >= _FEWEST_IMAGES_FOR_PLACE:
            rows = max(map(len, self._by_place))
            padded = [F.pad(each, (0, 0, 0, rows - len(each))) for each in self._by_place]
            measures["by_place"] = symptoms.explained_by_place(torch.stack(padded).sum(0))
        return measures


def effective_segments(found: Segmentation, weights: Tensor) -> Tensor:
    """1 / Σ share² of each image's segments [B], by its pixels' weights [B, P]. NaN if blank."""
    segments, count = renumbered(found.labels.flatten(1).long())
    mass = weights.new_zeros(len(weights), count).scatter_add_(1, segments, weights)
    together = mass
    if found.clusters is not None and found.features is not None:
        # k-means always gives k segments, of mere noise if need be. Near ones count as one.
        members = segments[:, None] == torch.arange(count, device=segments.device)[:, None]
        members = members.to(found.features.dtype)
        centres = members @ found.features.flatten(2).mT / members.sum(2, keepdim=True).clamp(min=1)
        reach = _SAME_CLUSTER * centres.norm(dim=2).amax(1)[:, None, None]
        near = (centres[:, :, None] - centres[:, None]).norm(dim=3) <= reach
        together = (near * mass[:, None]).sum(2)
    return mass.sum(1).square() / (mass * together).sum(1)
