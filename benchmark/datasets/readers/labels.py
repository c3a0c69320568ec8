"""Labels and masks from users' files, checked and brought to one form."""

from pathlib import Path

import numpy as np

from ocl_orthorf.errors import UserError

MAX_OBJECTS = np.iinfo(np.int16).max


def label_maps(values: np.ndarray, source: Path | str) -> np.ndarray:
    """Int64 [N, H, W] from whole numbers of any type, with or without a channel axis of 1."""
    if values.ndim == 4 and 1 in (values.shape[1], values.shape[3]):
        values = values[:, 0] if values.shape[1] == 1 else values[..., 0]
    if values.ndim != 3:
        raise UserError(f"The labels in {source} must be [N, H, W], not [N, {_sizes(values)}]")
    if values.dtype.kind == "f":
        if not np.isfinite(values).all():
            raise UserError(f"The labels in {source} hold NaN or infinity")
        if (values != values.round()).any():
            raise UserError(f"The labels in {source} are not whole numbers. Were they resized?")
    labels = values.astype(np.int64)
    if labels.min(initial=0) < -1:
        raise UserError(f"The labels in {source} hold {labels.min()}, but only -1 may be negative")
    return labels


def binary_masks(values: np.ndarray, source: Path | str) -> np.ndarray:
    """Bool [N, M, H, W] from masks of 0 and 1, or 0 and 255, with or without a last axis of 1."""
    if values.ndim == 5 and values.shape[4] == 1:
        values = values[..., 0]
    if values.ndim != 4:
        raise UserError(f"The masks in {source} must be [N, M, H, W], not [N, {_sizes(values)}]")
    masks = values != 0
    if not any(np.array_equal(masks, values == full) for full in (1, 255)):
        raise UserError(f"The masks in {source} must hold only 0 and 1, or 0 and 255")
    return masks


def _sizes(values: np.ndarray) -> str:
    return ", ".join(map(str, values.shape[1:]))


def is_binary(labels: np.ndarray) -> bool:
    """Whether it only tells foreground from background."""
    ids = labels[labels > 0]
    return not len(ids) or ids.min() == ids.max()


def split_pieces(labels: np.ndarray) -> np.ndarray:
    """Labels [H, W] in which each connected piece of an id has its own."""
    from skimage.measure import label

    return np.where(labels > 0, label(labels.clip(min=0)), labels)


def entity_labels(masks: np.ndarray, first_is_ground: bool = True) -> np.ndarray:
    """Labels [N, H, W] from one mask per entity [N, E, H, W]."""
    ids = np.arange(masks.shape[1], dtype=np.int16)[:, None, None] + (not first_is_ground)
    return np.where(masks.sum(axis=1, dtype=np.int16) > 1, -1, (masks * ids).max(axis=1))


def mark_ignored(labels: np.ndarray, ignore_label: int | None, source: Path | str) -> np.ndarray:
    """Labels [H, W] with -1 for `ignore_label`. Without one, a 255 that may be void is refused."""
    if ignore_label is not None:
        return np.where(labels == ignore_label, -1, labels)
    # Masks of 0 and 255, evenly spread greys and real counts up to 255 are not in doubt.
    if labels.max() == 255 and (labels == 1).any() and not (labels == 254).any():
        raise UserError(
            f"255 in {source} may be an object or pixels to ignore. "
            "Say dataset.ignore_label=255 to ignore them, or dataset.ignore_label=-1 to keep them"
        )
    return labels


def renumber(labels: np.ndarray, source: Path | str) -> np.ndarray:
    """Int16 labels [H, W] whose objects count 1, 2, … in the order of their ids."""
    ids = np.unique(labels[labels > 0])
    if len(ids) > MAX_OBJECTS:
        raise UserError(f"An image in {source} has {len(ids)} objects; the limit is {MAX_OBJECTS}")
    return np.where(labels > 0, ids.searchsorted(labels) + 1, labels).astype(np.int16)
