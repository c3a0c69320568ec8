"""A model's scores under each shift of its scenes."""

from collections.abc import Callable
from contextlib import suppress

from benchmark.datasets import Split
from benchmark.datasets.shifts import shifted
from benchmark.evaluation.splits import average, segment_split
from benchmark.metric_names import SHIFT_METRICS, SHIFTS, ShiftScores
from benchmark.metrics import score
from ocl_orthorf.errors import UserError
from ocl_orthorf.interface import ObjectCentricModel

IMAGES = 256


def under_shifts(
    model: ObjectCentricModel, split: Split, for_count: Callable[[int], ObjectCentricModel]
) -> ShiftScores:
    """for_count: the model told another object count. It raises UserError if it cannot be."""
    if split.labels is None:
        raise UserError("Scores under shifts need true masks")
    split = split.take(slice(IMAGES))
    unchanged, scores = _scores(model, split), {}
    for kind, shift in SHIFTS.items():
        scores[kind] = [{"strength": shift.neutral, **unchanged}]
        for strength in shift.strengths:
            told = model
            if kind == "objects":
                with suppress(UserError):
                    told = for_count(max(1, model.num_objects + int(strength)))
            found = _scores(told, shifted(split, kind, strength))
            scores[kind].append({"strength": strength, **found})
    return scores


def _scores(model: ObjectCentricModel, split: Split) -> dict[str, float]:
    batches = [
        score(scenes.labels, scenes.fair_labels)
        for scenes in segment_split(model, split)
        if scenes.labels is not None
    ]
    means = average({key: [each[key] for each in batches] for key in SHIFT_METRICS}, len(split))[0]
    return {key: mean for key, mean in means.items() if mean is not None}
