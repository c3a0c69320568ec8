"""How format 1 read files. Its runs must find the very data that they began on."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from benchmark.images.files import check_size, reading
from ocl_orthorf.errors import UserError

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM")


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
