"""Objects cut from the training images in which all of them happen to lie apart."""

import numpy as np
from scipy import ndimage

_MARGIN = 0.1
# Of the average object. A smaller island is noise, or a broken stroke.
_LEAST_AREA = 0.25
_MOST_SCENES, _MOST_OBJECTS, _MOST_VALUES = 256, 1024, 2**25
_MOST_SEARCHED = 50_000


def room_for_scenes(images: np.ndarray, count: int) -> int:
    return min(_MOST_SCENES, _MOST_OBJECTS // count, _MOST_VALUES // (count * images[0].size))


def lone_objects(images: np.ndarray, count: int) -> list[np.ndarray]:
    """From images [N, C, H, W] on black, scenes of `count` objects [count, C, H, W].

    Each object lies in the top left corner of a frame of its own.
    """
    scenes: list[np.ndarray] = []
    white, touching = 255 if images.dtype == np.uint8 else 1, np.ones((3, 3))
    # In no order, since files may be sorted by what they show.
    for row in np.random.default_rng(0).permutation(len(images))[:_MOST_SEARCHED]:
        image = images[row]
        islands, found = ndimage.label(image.max(0) > _MARGIN * white, touching)
        if found < count:
            continue
        areas = np.bincount(islands.ravel())[1:]
        large = np.flatnonzero(areas >= _LEAST_AREA * areas.sum() / count)
        if len(large) != count:
            continue
        boxes, scene = ndimage.find_objects(islands), np.zeros((count, *image.shape), np.float32)
        for frame, index in zip(scene, large, strict=True):
            cut = image[:, *boxes[index]] * (islands[boxes[index]] == index + 1)
            frame[:, : cut.shape[1], : cut.shape[2]] = cut / white
        scenes.append(scene)
        if len(scenes) >= room_for_scenes(images, count):
            break
    return scenes
