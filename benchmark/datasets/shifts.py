"""A split's scenes as no training saw them: noisy, blurred, faint, or with other object counts."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from benchmark.datasets.base import Split

Random = np.random.Generator


def shifted(split: Split, kind: str, strength: float) -> Split:
    """The same for every model. The split must have labels, and be small enough for memory."""
    images, labels, _ = split.batch(slice(None))
    assert labels is not None
    scenes, random = Split(images.numpy(), labels.numpy(), split.amodal), np.random.default_rng(0)
    if kind != "objects":
        changed = _OF_PIXELS[kind](scenes.images, strength, random)
        return Split(changed.clip(0, 1).astype(np.float32), scenes.labels)
    for turn in range(abs(int(strength))):
        scenes = (
            _with_one_more(scenes, split, turn, random)
            if strength > 0
            else _with_one_less(scenes, random)
        )
    return Split(scenes.images, scenes.labels)


def _salt_and_pepper(images: np.ndarray, share: float, random: Random) -> np.ndarray:
    draws = random.random(images[:, :1].shape)
    return np.where(draws < share, draws < share / 2, images)


_OF_PIXELS: dict[str, Callable[[np.ndarray, float, Random], np.ndarray]] = {
    "gaussian": lambda images, sigma, random: random.normal(images, sigma),
    "shot": lambda images, sigma, random: random.poisson(images / sigma**2) * sigma**2,
    "salt_and_pepper": _salt_and_pepper,
    "blur": lambda images, sigma, _: ndimage.gaussian_filter(images, sigma, axes=(2, 3)),
    "contrast": lambda images, kept, _: 0.5 + kept * (images - 0.5),
}


def _whole(scene: Split, label: int) -> np.ndarray:
    """The mask [H, W] of an object of one scene, with its hidden parts where they are known."""
    assert scene.labels is not None
    visible = scene.labels == label
    if scene.amodal is None or label > len(scene.amodal):
        return visible
    whole = scene.amodal[label - 1]
    return whole if whole[visible].all() else visible


def _usual_colour(scene: Split, label: int) -> np.ndarray:
    own = scene.images[:, scene.labels == label]
    return np.median(own, 1, keepdims=True) if own.size else scene.images.min((1, 2))[:, None]


def _objects_of(scene: Split) -> np.ndarray:
    return np.setdiff1d(np.asarray(scene.labels), [-1, 0])


def _with_one_less(scenes: Split, random: Random) -> Split:
    """What the object hid is painted in its usual colour. A scene's last object stays."""
    assert scenes.labels is not None
    images, labels = scenes.images.copy(), scenes.labels.copy()
    for row in range(len(scenes)):
        scene = scenes.take(np.array(row))
        if len(objects := _objects_of(scene)) < 2:
            continue
        gone = random.choice(objects)
        bare = _whole(scene, gone) & np.isin(labels[row], [gone, -1])
        beneath = {0: bare} | {each: bare & _whole(scene, each) for each in objects if each != gone}
        crowded = (labels[row] == -1) & (np.sum([*beneath.values()], 0) > 2)
        for label, mask in beneath.items():
            images[row][:, mask], labels[row][mask] = _usual_colour(scene, label), label
        labels[row][crowded] = -1
    return Split(images, labels, scenes.amodal)


def _with_one_more(scenes: Split, donors: Split, turn: int, random: Random) -> Split:
    """An object of a later scene goes on top, at its own place."""
    assert scenes.labels is not None
    images, labels = scenes.images.copy(), scenes.labels.copy()
    ignores_overlaps = donors.amodal is not None and (labels < 0).any()
    for row in range(len(scenes)):
        donor = donors.take(np.array((row + turn + 1) % len(scenes)))
        if not len(objects := _objects_of(donor)):
            continue
        taken = random.choice(objects)
        mask, own = _whole(donor, taken), donor.labels == taken
        white = 255 if donor.images.dtype == np.uint8 else 1
        images[row][:, mask] = _usual_colour(donor, taken) / white
        images[row][:, own] = donor.images[:, own] / white
        shared = ignores_overlaps & (labels[row] != 0)
        labels[row][mask] = np.where(shared, -1, labels[row].max() + 1)[mask]
    return Split(images, labels)
