"""The values that an image file stores, turned upright."""

import logging
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image

from benchmark.images.files import MAX_PIXELS, check_size, reading
from ocl_orthorf.errors import UserError

_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP", "PPM")
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_MOST_CHANNELS = 64
_LOSSY_TIFF = ("JPEG", "OJPEG", "ALT_JPEG", "JPEG_LOSSY")

# What it cannot read, it raises. The rest is about metadata that is not used.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)


class Stored(NamedTuple):
    """values: [C, H, W] of any type. white: the most that the type is meant to hold.

    palette: [N, C], if the values are indices into one.
    alpha: "yes" if the last channel is opacity, "maybe" if a TIFF's tag says so, or "no".
    """

    values: np.ndarray
    white: float
    palette: np.ndarray | None = None
    alpha: str = "no"
    lossy: bool = False


def decode(path: Path | str, pages_are_channels: bool = False) -> Stored:
    with reading(path):
        with Path(path).open("rb") as file:
            is_tiff = file.read(4) in _TIFF_STARTS
        stored, orientation = _tiff(path, pages_are_channels) if is_tiff else _picture(path)
        if stored.values.dtype.kind not in "biuf":
            raise UserError(f"{path} holds {stored.values.dtype} values, which are no brightness")
        if stored.values.dtype.kind == "f" and not np.isfinite(stored.values).all():
            raise UserError(f"{path} holds NaN or infinity")
        return stored._replace(values=_upright(stored.values, orientation))


def _upright(values: np.ndarray, orientation: Any) -> np.ndarray:
    """By the orientation tag of TIFF and EXIF."""
    values = values.swapaxes(1, 2) if orientation in (5, 6, 7, 8) else values
    rows, columns = (-1 if orientation in each else 1 for each in [(3, 4, 7, 8), (2, 3, 6, 7)])
    return values[:, ::rows, ::columns]


def _picture(path: Path | str) -> tuple[Stored, Any]:
    with Image.open(path, formats=_FORMATS) as image:
        check_size(path, image.height, image.width)
        # A camera's MPO adds previews, which are no reason to refuse a file.
        if image.format != "MPO" and getattr(image, "n_frames", 1) > 1:
            raise UserError(f"{path} holds several frames. Save each as a file of its own")
        palette, alpha = None, image.has_transparency_data
        if image.format == "PNG" and str(image.tile[0].args).endswith(("RGB;16B", "A;16B")):
            import imagecodecs  # Pillow keeps only the upper byte of these.

            pixels = imagecodecs.png_decode(Path(path).read_bytes())
        elif image.mode == "P":
            image.apply_transparency()
            colours = np.array(image.getpalette("RGBA" if alpha else "RGB"), np.uint8)
            colours = colours.reshape(-1, 3 + alpha)
            pixels, palette = np.asarray(image), np.pad(colours, ((0, 256 - len(colours)), (0, 0)))
        elif image.mode.startswith(("I", "F")):
            pixels, alpha = np.asarray(image), False
        else:
            mode = "RGBA" if alpha else image.mode if image.mode in ("1", "L") else "RGB"
            pixels = np.asarray(image if image.mode == mode else image.convert(mode))
        white = {"b": 1, "f": 1}.get(pixels.dtype.kind, 255 if pixels.itemsize == 1 else 65535)
        values, lossy = np.atleast_3d(pixels).transpose(2, 0, 1), image.format in ("JPEG", "MPO")
        stored = Stored(values, white, palette, "yes" if alpha else "no", lossy)
        return stored, image.getexif().get(ExifTags.Base.Orientation)


def _tiff(path: Path | str, pages_are_channels: bool, **formats: Any) -> tuple[Stored, Any]:
    import tifffile

    with tifffile.TiffFile(path, **formats) as tiff:
        # Microscopes add previews, before the picture or after it.
        series = max(tiff.series, key=lambda each: each.keyframe.size)
        if series.is_multifile and not formats:  # Its metadata draws in the files beside it.
            return _tiff(path, pages_are_channels, is_ome=False, is_mmstack=False, is_ndtiff=False)
        page: Any = series.keyframe
        height, width = page.imagelength, page.imagewidth
        check_size(path, height, width)
        alike = [each for each in tiff.series if each.shape == series.shape]
        planes = len(alike) * series.size // (height * width)
        frames = len(alike) > 1 or any(
            axis not in "YXSC" and count > 1
            for axis, count in zip(series.axes, series.shape, strict=True)
        )
        if frames and not pages_are_channels:
            raise UserError(
                f"{path} holds several frames. If they are channels, say dataset.pages=channels. "
                "If not, save each as a file of its own"
            )
        if planes > _MOST_CHANNELS or planes * height * width > 4 * MAX_PIXELS:
            raise UserError(
                f"{path} has {planes} channels of {width}×{height}; the limits are "
                f"{_MOST_CHANNELS} channels and {4 * MAX_PIXELS:,} values"
            )
        values = np.stack([each.asarray() for each in alike])
        axes = [1 + series.axes.index(axis) for axis in "YX"]
        values = np.moveaxis(values, axes, [-2, -1]).reshape(-1, height, width)

        bits = np.max(page.bitspersample) - (values.dtype.kind == "i")
        white, palette = 1.0 if values.dtype.kind == "f" else 2.0**bits - 1, None
        kind = getattr(page.photometric, "name", None)
        if kind == "PALETTE" and len(values) == 1 and page.colormap is not None:
            palette, white = (page.colormap.T >> 8 * (page.colormap.max() > 255)), 255
        elif kind == "SEPARATED" and len(values) == 4 and values.dtype == np.uint8:
            inks = Image.merge("CMYK", [Image.fromarray(each) for each in values])
            values = np.asarray(inks.convert("RGB")).transpose(2, 0, 1)
        is_padded = len(page.extrasamples) == 1 and values[-1].min() == white
        has_alpha = len(values) in (2, 4) and (is_padded or [*page.extrasamples] in [[1], [2]])
        lossy = getattr(page.compression, "name", None) in _LOSSY_TIFF
        stored = Stored(values, white, palette, "maybe" if has_alpha else "no", lossy)
        return stored, page.tags.valueof("Orientation")
