import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from benchmark.images.files import find_images
from benchmark.images.masks import read_mask
from benchmark.images.pictures import read_image
from benchmark.images.sizes import fit_image, fit_labels
from ocl_orthorf import UserError

GREY = np.random.default_rng(0).integers(256, size=(6, 9), dtype=np.uint8)
COLOUR = np.stack([GREY, GREY[::-1], 255 - GREY], axis=-1)


def png_file(path, width, height, depth, colour_type, rows):
    """A PNG that Pillow cannot write."""

    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    data = b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(data) + chunk(b"IEND"))
    return path


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        *[(f"ü画.{s}", m) for s in ("png", "TIF", "bmp") for m in ("L", "RGB", "RGBA", "P")],
        *[("a.png", "LA"), ("a.png", "I;16"), ("a.tiff", "I;16"), ("a.pgm", "I;16")],
        *[("a.tiff", "I;16B"), ("a.tiff", "F"), ("a.tiff", "CMYK"), ("a.gif", "L")],
    ],
)
def test_a_grey_picture_reads_the_same_however_it_is_saved(tmp_path, name, mode):
    wide = GREY.astype(np.uint16) * 257
    deep = {"I;16": wide, "I;16B": wide.astype(">u2"), "F": GREY / np.float32(255)}
    image = Image.fromarray(deep[mode]) if mode in deep else Image.fromarray(GREY).convert(mode)
    image.save(tmp_path / name)
    read = read_image(tmp_path / name)
    assert read.dtype == np.float32
    assert np.array_equal(read, GREY[None] / np.float32(255))


def test_a_colour_picture_reads_the_same_however_it_is_saved(tmp_path):
    image = Image.fromarray(COLOUR)
    image.save(tmp_path / "rgb.bmp")
    image.convert("RGBA").save(tmp_path / "rgba.tif")
    indexed = Image.fromarray(np.arange(GREY.size, dtype=np.uint8).reshape(GREY.shape))
    indexed.putpalette(COLOUR.tobytes())
    indexed.save(tmp_path / "palette.png")
    png_file(tmp_path / "deep.png", 9, 6, 16, 2, (COLOUR.astype(int) * 257).astype(">u2"))
    for file in tmp_path.iterdir():
        assert np.array_equal(read_image(file), COLOUR.transpose(2, 0, 1) / np.float32(255)), file


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_once(tmp_path, suffix, orientation):
    image = Image.fromarray(GREY)
    image.getexif()[274] = orientation
    options = {"quality": 100} if suffix == "jpg" else {}
    image.save(tmp_path / f"a.{suffix}", exif=image.getexif(), **options)
    upright = np.asarray(ImageOps.exif_transpose(image))[None] / 255
    np.testing.assert_allclose(read_image(tmp_path / f"a.{suffix}"), upright, atol=0.01)


def test_what_is_transparent_is_black(tmp_path):
    Image.fromarray(np.dstack([COLOUR, (GREY > 99) * np.uint8(255)])).save(tmp_path / "a.png")
    expected = COLOUR.transpose(2, 0, 1) * (GREY > 99) / np.float32(255)
    assert np.array_equal(read_image(tmp_path / "a.png"), expected)


def test_a_preview_is_passed_over_but_a_stack_is_refused(tmp_path):
    image = Image.fromarray(GREY)
    image.save(tmp_path / "a.tif", save_all=True, append_images=[image.resize((3, 2))])
    assert np.array_equal(read_image(tmp_path / "a.tif")[0], GREY / np.float32(255))
    image.save(tmp_path / "a.tif", save_all=True, append_images=[image])
    with pytest.raises(UserError, match="several frames"):
        read_image(tmp_path / "a.tif")


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: path.write_bytes(b""), "Cannot read"),
        (lambda path: png_file(path, 9, 6, 8, 0, []), "Cannot read"),
        (lambda path: png_file(path, 9000, 9000, 8, 0, []), "the limit is"),
        (lambda path: png_file(path, 90_000, 90_000, 8, 0, []), "exceeds limit"),
        (lambda path: Image.new("F", (2, 2), float("nan")).save(path), "NaN"),
    ],
)
def test_a_bad_file_gets_one_line_with_its_name(tmp_path, write, cause):
    write(tmp_path / "bad.tif")
    with pytest.raises(UserError, match=cause) as error:
        read_image(tmp_path / "bad.tif")
    assert "bad.tif" in str(error.value) and "\n" not in str(error.value)


def test_find_images_passes_over_hidden_and_other_files(tmp_path):
    for name in ["b.PNG", "sub/a.jpeg", "._b.PNG", ".trash/c.png", "Thumbs.db", "x.png/notes.txt"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    assert find_images(tmp_path) == [tmp_path / "b.PNG", tmp_path / "sub/a.jpeg"]
    with pytest.raises(UserError, match="Found no images"):
        find_images(tmp_path / "x.png")


def test_masks_give_ids_and_never_colours(tmp_path):
    ids = GREY % 3
    palette = Image.fromarray(ids)
    palette.putpalette([0, 0, 0, 0, 0, 200, 90, 0, 0])
    palette.save(tmp_path / "palette.png")
    palette.convert("RGB").save(tmp_path / "rgb.png")
    palette.convert("L").save(tmp_path / "lossy.jpg")
    assert np.array_equal(read_mask(tmp_path / "palette.png"), ids)
    assert np.array_equal(read_mask(tmp_path / "rgb.png"), np.array([0, 200, 90 << 16])[ids])
    with pytest.raises(UserError, match="JPEG"):
        read_mask(tmp_path / "lossy.jpg")


sizes = st.tuples(st.integers(1, 40), st.integers(1, 40))


@given(size=sizes, target=sizes, mode=st.sampled_from(["resize", "crop"]))
def test_fitted_labels_stay_under_their_pixels(size, target, mode):
    coordinates = np.mgrid[: size[0], : size[1]]
    for axis, ramp in enumerate(coordinates):
        image = fit_image(ramp[None].astype(np.float32) / 40, (3, *target), mode)
        labels = fit_labels(ramp * 10, target, mode)
        assert image.shape == (3, *target) and image.dtype == np.float32
        assert (labels % 10 == 0).all()
        assert abs(image * 40 - labels / 10).max() <= 0.51 + 0.1 * size[axis] / target[axis]


def test_crop_keeps_the_centre_and_colour_becomes_luma():
    image = COLOUR.transpose(2, 0, 1) / np.float32(255)
    assert np.array_equal(fit_image(image, (3, 6, 6), "crop"), image[:, :, 1:7])
    luma = np.asarray(Image.fromarray(COLOUR).convert("L")) / 255
    np.testing.assert_allclose(fit_image(image, (1, 6, 9))[0], luma, atol=0.51 / 255)
