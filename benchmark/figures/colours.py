"""Label maps as pictures, with each prediction in the colour of the object that it matches."""

from typing import Any

import numpy as np

INK, FAINT_INK = "#1f2330", "#6b7180"
PLOT_STYLE: Any = {
    "font.size": 9,
    "text.color": INK,
    "axes.edgecolor": FAINT_INK,
    "axes.titlesize": 10,
}
MOST_SHAPES = 8
BACKGROUND = (22, 24, 33)
IGNORED = (236, 238, 243)
# The first hues follow Okabe and Ito's, which colour-blind readers tell apart.
PALETTE = np.array(
    [
        (86, 180, 233),
        (240, 160, 20),
        (20, 190, 140),
        (238, 85, 140),
        (240, 228, 66),
        (160, 125, 240),
        (220, 75, 35),
        (30, 110, 200),
        (160, 205, 80),
        (250, 190, 190),
        (150, 105, 65),
        (130, 235, 225),
    ],
    dtype=np.uint8,
)


def paint(colour_ids: np.ndarray) -> np.ndarray:
    """Ids [...] as uint8 RGB [..., 3]: -1 light, 0 dark, and the palette, repeated, from 1."""
    table = np.array([IGNORED, BACKGROUND, *PALETTE], dtype=np.uint8)
    ids = np.asarray(colour_ids, dtype=np.int64)
    return table[np.where(ids > 0, (ids - 1) % len(PALETTE) + 2, ids.clip(min=-1) + 1)]


def paint_image(image: np.ndarray) -> np.ndarray:
    """An image [C, H, W], uint8 or in [0, 1], as uint8 RGB [H, W, 3]. Depth is left out.

    Two channels are magenta and green.
    """
    planes = list(image[:3]) + list(image[:1]) * (len(image) == 2)
    if image.dtype != np.uint8:
        planes = [(plane.clip(0, 1) * 255 + 0.5).astype(np.uint8) for plane in planes]
    return np.dstack(planes * (3 // len(planes)))


def truth_colours(labels: np.ndarray) -> np.ndarray:
    """Colour ids [H, W] of true labels. Small ids are kept, so an object's colour is stable."""
    if labels.max() <= len(PALETTE):
        return labels.astype(np.int64).clip(min=-1)
    ranks = np.searchsorted(np.unique(labels[labels > 0]), labels) + 1
    return np.where(labels > 0, ranks, labels.astype(np.int64).clip(min=-1))


def prediction_colours(labels: np.ndarray | None, pred: np.ndarray) -> np.ndarray:
    """Colour ids [H, W] of a prediction. Without true labels, segment 0 is the background."""
    if labels is None:
        return truth_colours(pred)
    true_ids, true_masks = segment_masks(truth_colours(labels))
    _, masks = segment_masks(pred)
    # As in the scores, ignored pixels have no say in the matching.
    counted = masks & (labels >= 0)
    ids = match_colours(counted, true_masks, true_ids)
    return np.where(counted.any((1, 2)), ids, -1)[masks.argmax(0)]


def segment_masks(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ids [K] in a label map and their masks [K, H, W]."""
    ids = np.unique(labels)
    return ids, labels == ids[:, None, None]


def match_colours(masks: np.ndarray, known: np.ndarray, known_ids: np.ndarray) -> np.ndarray:
    """For masks [K, H, W], the ids [K] of the `known` masks that they match one to one by IoU.

    A mask without a match gets an id that no known mask has.
    """
    from scipy.optimize import linear_sum_assignment

    pixels = masks.shape[1] * masks.shape[2]
    ours, theirs = (each.reshape(-1, pixels).astype(np.float32) for each in (masks, known))
    shared = ours @ theirs.T
    overlaps = shared / np.maximum(ours.sum(1)[:, None] + theirs.sum(1) - shared, 1)
    rows, columns = linear_sum_assignment(overlaps, maximize=True)
    touching = overlaps[rows, columns] > 0
    ids = np.zeros(len(masks), dtype=np.int64)
    ids[rows[touching]] = known_ids[columns[touching]]
    spare = np.setdiff1d(np.arange(len(masks)), rows[touching])
    ids[spare] = known_ids.max(initial=0) + 1 + np.arange(len(spare))
    return ids


def completed_shapes(
    picture: np.ndarray, masks: np.ndarray, colour_ids: np.ndarray, true_masks: np.ndarray | None
) -> list[np.ndarray]:
    """One picture for each non-empty mask [M, H, W], in the order of the objects they match."""
    ids, known = segment_masks(colour_ids)
    ids, known = ids[ids > 0], known[ids > 0]
    if true_masks is not None:
        true_masks = true_masks[true_masks.any((1, 2))]
        ids, known = match_colours(true_masks, known, ids), true_masks
    masks = masks[masks.any((1, 2))]
    ids = match_colours(masks, known, ids)
    backdrop = np.array(BACKGROUND) + 0.13 * picture.mean(2, keepdims=True)
    shared = (masks.sum(0) > 1)[..., None]
    tiles = []
    for index in ids.argsort()[:MOST_SHAPES]:
        colour = paint(ids[index]).astype(float)
        fill = np.where(shared, 0.45 * colour + 0.55 * 255, colour)
        tiles.append(np.where(masks[index, ..., None], fill, backdrop).astype(np.uint8))
    return tiles
