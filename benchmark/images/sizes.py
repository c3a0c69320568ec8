"""Bringing images and labels to a model's size, and what that loses."""

import numpy as np
from PIL import Image

from ocl_orthorf.errors import UserError, check_choice

FIT_MODES = ("auto", "resize", "crop", "tile")
MOST_LOST_DETAIL = 0.3
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def fit_box(size: tuple[int, ...], target: tuple[int, ...], mode: str) -> tuple[slice, slice]:
    """The rows and columns of an (H, W) image that are kept when it is fitted to (h, w).

    `resize` keeps all and may stretch. `crop` keeps the largest central part of the right shape.
    """
    check_choice("fit", mode, ["resize", "crop"])
    kept = size
    if mode == "crop":
        scale = min(side / wanted for side, wanted in zip(size, target, strict=True))
        kept = tuple(max(1, round(wanted * scale)) for wanted in target)
    top, left = ((side - part) // 2 for side, part in zip(size, kept, strict=True))
    return slice(top, top + kept[0]), slice(left, left + kept[1])


def fit_image(image: np.ndarray, shape: tuple[int, int, int], mode: str = "resize") -> np.ndarray:
    """Float32 [C, H, W] in [0, 1] brought to `shape`, between grey and colour too."""
    channels, height, width = shape
    if len(image) != channels and {len(image), channels} != {1, 3}:
        raise UserError(f"An image with {len(image)} channels cannot be given {channels}")
    image = image[:, *fit_box(image.shape[1:], (height, width), mode)]
    if image.shape[1:] != (height, width):
        planes = [Image.fromarray(plane) for plane in image]
        image = np.array([one.resize((width, height), Image.Resampling.BILINEAR) for one in planes])
    if len(image) > channels:
        image = (image * _LUMA[:, None, None]).sum(axis=0)
    return np.broadcast_to(image, shape).clip(0, 1)


def fit_labels(labels: np.ndarray, size: tuple[int, int], mode: str = "resize") -> np.ndarray:
    """Label maps or masks [..., H, W] at `size`. Each pixel takes the value at its centre."""
    labels = labels[..., *fit_box(labels.shape[-2:], size, mode)]
    if labels.shape[-2:] == size:
        return labels
    rows, columns = map(sampled_rows, labels.shape[-2:], size)
    return labels.take(rows, axis=-2).take(columns, axis=-1)


def sampled_rows(side: int, wanted: int) -> np.ndarray:
    """Which of `side` rows lies at the centre of each of the `wanted` ones."""
    return (2 * np.arange(wanted) + 1) * side // (2 * wanted)


def scaled_size(size: tuple[int, ...], scale: float) -> tuple[int, int]:
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def lost_detail(image: np.ndarray, size: tuple[int, int]) -> float:
    """The share of an image's [C, H, W] variance that is gone at `size`, noise in pixels aside."""
    height, width = image.shape[1:]
    if height <= 2 * size[0] and width <= 2 * size[1]:
        return 0.0
    halved = fit_image(image, (len(image), *scaled_size((height, width), 0.5)))
    shrunk = fit_image(halved, (len(image), *size))
    before, after = (float(each.var((1, 2)).sum()) for each in (halved, shrunk))
    return max(0.0, 1 - after / before) if before > 1e-8 else 0.0
