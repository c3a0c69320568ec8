"""What a linear probe can tell of each object from the model's vector for it."""

from collections import defaultdict

import numpy as np
import torch
from torch import Tensor

from benchmark.datasets import Split
from benchmark.evaluation.splits import Scenes, segment_split
from benchmark.metrics.matching import best_matching, matched
from benchmark.metrics.scores import iou, segment_masks, shared_pixels
from ocl_orthorf.errors import UserError
from ocl_orthorf.interface import ObjectCentricModel, Segmentation

IMAGES = 2000
_LEAST_SPREAD = 0.01

Objects = dict[str, np.ndarray]


def probe(model: ObjectCentricModel, fitted_on: Split, scored_on: Split) -> dict[str, float]:
    """Accuracy for `class`, R² for `position` and `colour`, and the same of a blind control.

    A property that is unknown, or the same for all objects, is left out.
    """
    from sklearn.dummy import DummyClassifier, DummyRegressor
    from sklearn.linear_model import LogisticRegression, RidgeCV
    from sklearn.metrics import accuracy_score, r2_score
    from sklearn.preprocessing import StandardScaler

    train, test = _objects(model, fitted_on), _objects(model, scored_on)
    scaler = StandardScaler().fit(train["vector"])
    seen, unseen = scaler.transform(train.pop("vector")), scaler.transform(test["vector"])
    scores = {}
    for name, target in train.items():
        if target.std(0).max() < _LEAST_SPREAD:
            continue
        linear, blind = (
            (LogisticRegression(max_iter=2000), DummyClassifier())
            if name == "class"
            else (RidgeCV(np.logspace(-3, 4, 8)), DummyRegressor())
        )
        for key, predictor in [(name, linear), (f"{name}_control", blind)]:
            guess = predictor.fit(seen, target).predict(unseen)
            scores[key] = float(
                accuracy_score(test[name], guess)
                if name == "class"
                else r2_score(test[name], guess, multioutput="variance_weighted")
            )
    return scores


def _objects(model: ObjectCentricModel, split: Split) -> Objects:
    """A row for each true object that shows. One that the model missed has a vector of zeros."""
    if split.labels is None:
        raise UserError("The probe needs true masks, in the scored split and in the one before it")
    rows = defaultdict(list)
    for scenes in segment_split(model, split, limit=IMAGES):
        assert scenes.labels is not None
        truth = segment_masks(scenes.labels.clamp(min=0))[:, 1:]
        masks, vectors = _vectors(scenes.segmentation, model.knows_background)
        overlaps = iou(shared_pixels(truth, masks), truth.sum((2, 3)), masks.sum((2, 3)))
        match = best_matching(overlaps)
        own = vectors.take_along_dim(match.clamp(0, vectors.shape[1] - 1)[..., None], 1)
        found = own * (matched(overlaps, match) > 0)[..., None]
        for name, values in ({"vector": found} | _properties(scenes, truth)).items():
            rows[name].append(values[truth.any((2, 3))].cpu())
    if not any(map(len, rows["vector"])):
        raise UserError("The probe finds no object in the true masks")
    return {name: torch.cat(parts).numpy() for name, parts in rows.items()}


def _vectors(found: Segmentation, knows_background: bool) -> tuple[Tensor, Tensor]:
    """The model's masks [B, M, H, W], and its vector [B, M, D] for each."""
    objects, features = found.objects, found.features
    if objects is not None and found.clusters is None:
        ids = torch.arange(objects.shape[1], device=objects.device) + knows_background
        return found.labels[:, None] == ids[:, None, None], objects
    if features is None:
        raise UserError("The probe needs a model that gives `objects` or `features`")
    masks = segment_masks(found.labels)
    means = _means(masks, features)
    # A cluster is a direction among the components, and its vector the code along it.
    rotates = objects is not None and objects.shape[1] == features.shape[1]
    return masks, means @ objects if rotates and objects is not None else means


def _properties(scenes: Scenes, truth: Tensor) -> dict[str, Tensor]:
    sides = [torch.arange(side).to(scenes.images) / side for side in truth.shape[2:]]
    places = torch.stack(torch.meshgrid(*sides, indexing="ij"))[None]
    known = {"position": _means(truth, places), "colour": _means(truth, scenes.images)}
    if scenes.classes is not None:
        known["class"] = (truth * scenes.classes[:, None]).amax((2, 3))
    return known


def _means(masks: Tensor, maps: Tensor) -> Tensor:
    """[B, M, D], of maps [B, D, H, W] in masks [B, M, H, W]."""
    weights = masks.flatten(2).to(maps)
    return weights @ maps.flatten(2).mT / weights.sum(2, keepdim=True).clamp(min=1)
