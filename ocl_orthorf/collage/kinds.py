"""Sorts the objects of many scenes into kinds, given that a scene holds one of each."""

import numpy as np
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

_DESCRIBED_SIDE = 32
# Colour only decides between objects of one shape.
_COLOUR_WEIGHT = 0.1
_NEIGHBOUR_SHARE = 0.1
_STARTS, _ROUNDS = 8, 12


def sort_into_kinds(objects: np.ndarray) -> tuple[np.ndarray, float]:
    """For objects [S, K, C, H, W] on black: the kind [S, K] of each, and how well that fits.

    The fit is the share of each object's likest others that are of its kind: 1 / K by chance.
    """
    scenes, count = objects.shape[:2]
    described = np.stack([_described(each) for each in objects.reshape(-1, *objects.shape[2:])])
    distances = cdist(described, described, "sqeuclidean")
    scene = np.arange(scenes).repeat(count)
    distances[scene[:, None] == scene] = np.inf
    nearest = max(1, round(_NEIGHBOUR_SHARE * scenes))
    # Rigid objects tie, and all that tie count.
    alike = distances <= np.sort(distances, 1)[:, nearest - 1, None] + 1e-9
    alike = alike / alike.sum(1, keepdims=True)
    random = np.random.default_rng(0)
    starts = (random.random((scenes, count)).argsort(1) for _ in range(_STARTS))
    return max((_agreed(alike, kinds) for kinds in starts), key=lambda found: found[1])


def _agreed(alike: np.ndarray, kinds: np.ndarray) -> tuple[np.ndarray, float]:
    """Scene by scene, the objects take the kinds that their likest others have."""
    scenes, count = kinds.shape
    held = np.eye(count)[kinds]
    links = (alike + alike.T).reshape(scenes, count, -1)
    for _ in range(_ROUNDS):
        before = held.copy()
        for scene in range(scenes):
            votes = links[scene] @ held.reshape(-1, count)
            held[scene] = np.eye(count)[linear_sum_assignment(votes, maximize=True)[1]]
        if (held == before).all():
            break
    flat = held.reshape(-1, count)
    return held.argmax(2), float((alike @ flat * flat).sum(1).mean())


def _described(image: np.ndarray) -> np.ndarray:
    """A blurred outline about its centre, and a mean colour, of one object [C, H, W]."""
    mask = image.any(0)
    centre = np.array(ndimage.center_of_mass(mask)).round()
    centred = ndimage.shift(mask.astype(float), np.array(mask.shape) // 2 - centre, order=0)
    stride = -(-max(mask.shape) // _DESCRIBED_SIDE)
    outline = ndimage.gaussian_filter(centred, stride)[::stride, ::stride].ravel()
    colour = _COLOUR_WEIGHT * image[:, mask].mean(1)
    return np.concatenate([outline / max(np.linalg.norm(outline), 1e-9), colour])
