"""Finding, reading and fitting a user's image files."""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from ocl_orthorf.errors import UserError, check_choice

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".pgm", ".ppm")
MAX_PIXELS = 8192 * 8192
FIT_MODES = ("resize", "crop")
# Of the files that `benchmark.predict` writes.
OUTPUT_NAME = re.compile(r"(.+)\.(labels|overlay|amodal-\d+)\.png", re.DOTALL | re.IGNORECASE)

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM")
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)

# `check_size` refuses, in one line, every image that Pillow would warn of.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Decoders fail on a damaged file in many ways. Each becomes one line that names the file."""
    try:
        yield
    except UserError:
        raise
    except UnidentifiedImageError as error:
        raise UserError(f"Cannot read {path}: it is damaged, or not a supported image") from error
    except KeyError as error:
        raise UserError(f"Cannot read {path}: it has no {error}") from error
    except Exception as error:
        raise UserError(f"Cannot read {path}: {str(error) or type(error).__name__}") from error


def check_size(source: Path | str, height: int, width: int) -> None:
    if not 0 < height * width <= MAX_PIXELS:
        raise UserError(f"{source} is {width}×{height}; the limit is 1 to {MAX_PIXELS:,} pixels")


def find_images(path: Path | str) -> list[Path]:
    """The file itself, or the sorted images below a folder. Hidden names are passed over."""
    path = Path(path).expanduser()
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise UserError(f"There is no file or folder {path}")
    found = sorted(_walk(path, ancestors=()))
    if not found:
        raise UserError(f"Found no images ({', '.join(IMAGE_SUFFIXES)}) in {path}")
    return found


def _walk(folder: Path, ancestors: tuple[Path, ...]) -> Iterator[Path]:
    if (real := folder.resolve()) in ancestors:
        return  # A link back up the tree.
    with reading(folder), os.scandir(folder) as entries:
        visible = [entry for entry in entries if not entry.name.startswith(".")]
    for entry in visible:
        if entry.is_dir():
            yield from _walk(Path(entry), (*ancestors, real))
        elif entry.name.lower().endswith(IMAGE_SUFFIXES):
            yield Path(entry)


@contextmanager
def _upright(path: Path | str) -> Iterator[Image.Image]:
    """The file's one picture, turned as its EXIF data says."""
    # Given a file name, Pillow maps a raw TIFF into memory, and scrambles one that is rotated.
    with reading(path), Path(path).open("rb") as file, Image.open(file, formats=_FORMATS) as image:
        width, height = image.size
        check_size(path, height, width)
        # Cameras and microscopes add previews, which are no reason to refuse a file.
        if image.format != "MPO" and getattr(image, "n_frames", 1) > 1:
            image.seek(1)
            if image.size == (width, height):
                raise UserError(f"{path} holds several frames. Save each as a file of its own")
            image.seek(0)
        ImageOps.exif_transpose(image, in_place=True)
        yield image


def read_image(path: Path | str) -> np.ndarray:
    """Float32 [C, H, W] in [0, 1]. C is 1 for a picture without colour, however saved, else 3.

    What is transparent becomes black.
    """
    with _upright(path) as image:
        if image.mode.startswith(("I", "F")):
            return _deep_grey(image, path)[None]
        if image.has_transparency_data:
            black = Image.new("RGBA", image.size, "black")
            image = Image.alpha_composite(black, image.convert("RGBA"))
        pixels = np.asarray(image if image.mode in ("L", "RGB") else image.convert("RGB"))
    planes = np.ascontiguousarray(np.atleast_3d(pixels).transpose(2, 0, 1))
    return (planes[:1] if (planes[1:] == planes[0]).all() else planes) / np.float32(255)


def _deep_grey(image: Image.Image, path: Path | str) -> np.ndarray:
    pixels = np.asarray(image, np.float32)
    tags = getattr(image, "tag_v2", {})
    if image.mode == "F":
        if not ((pixels >= 0) & (pixels <= 1)).all():
            raise UserError(f"{path} holds NaN or floats outside [0, 1]. Save it as 8 or 16 bits")
    elif image.mode == "I" and image.format != "PPM":
        raise UserError(f"{path} holds signed or 32-bit integers. Save it as 8 or 16 bits")
    else:
        pixels /= 2 ** tags.get(ExifTags.Base.BitsPerSample, (16,))[0] - 1
    # Pillow inverts a TIFF whose zero is white only up to 8 bits.
    return 1 - pixels if tags.get(ExifTags.Base.PhotometricInterpretation) == 0 else pixels


def read_mask(path: Path | str) -> np.ndarray:
    """Ids [H, W]: a palette's indices, the grey values, or one id per colour with black as 0."""
    with _upright(path) as image:
        if image.format in ("JPEG", "MPO"):
            raise UserError(f"The mask {path} is a JPEG, which blurs ids. Save masks as PNG")
        if len(image.getbands()) == 1:
            return np.asarray(image)
        red, green, blue, alpha = np.asarray(image.convert("RGBA")).transpose(2, 0, 1)
    if (red == green).all() and (red == blue).all():
        return red * (alpha > 0)
    return (red.astype(np.int32) << 16 | green.astype(np.int32) << 8 | blue) * (alpha > 0)


def fit_box(size: tuple[int, ...], target: tuple[int, ...], mode: str) -> tuple[slice, slice]:
    """The rows and columns of an (H, W) image that are kept when it is fitted to (h, w).

    `resize` keeps all and may stretch. `crop` keeps the largest central part of the right shape.
    """
    check_choice("fit", mode, FIT_MODES)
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
    rows, columns = (
        (2 * np.arange(wanted) + 1) * side // (2 * wanted)
        for side, wanted in zip(labels.shape[-2:], size, strict=True)
    )
    return labels.take(rows, axis=-2).take(columns, axis=-1)
