"""Files as microscopes and drawing tools save them."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from benchmark.images.masks import read_mask
from benchmark.images.pictures import Reading, read_image
from ocl_orthorf import UserError

PLANES = np.random.default_rng(0).integers(256, size=(4, 12, 16)).astype(np.uint8)
PLANES[:, 0, :2] = 0, 255
Y, X = np.mgrid[:48, :48]
DISCS = sum(n * (np.hypot(Y - at, X - at) < 7) for n, at in enumerate((10, 24, 38), 1))
COLOURS = np.array([[0, 0, 0], [200, 30, 30], [30, 200, 30], [30, 30, 200]], np.uint8)


@pytest.mark.parametrize(
    ("dtype", "gain", "offset"),
    [
        *[("u2", 257, 0), (">u2", 16, 0), ("u2", 1, 0), ("u2", 1, 40_000), ("i2", 9, -700)],
        *[("i4", 3, 0), ("u4", 1, 2**30), ("i8", 1, 0), ("f4", 16, 0), ("f8", 1 / 255, 0)],
    ],
)
@pytest.mark.parametrize(
    ("channels", "options"),
    [
        (1, {"compression": "lzw"}),
        (1, {"photometric": "miniswhite", "bigtiff": True}),
        (3, {"photometric": "rgb", "planarconfig": "separate"}),
        (2, {"metadata": {"axes": "CYX"}}),
        (4, {"photometric": "minisblack", "planarconfig": "separate", "tile": (16, 16)}),
    ],
)
def test_a_tiff_of_any_type_reads_as_its_8_bit_copy(
    tmp_path, dtype, gain, offset, channels, options
):
    values = (PLANES[:channels] * float(gain) + offset).astype(dtype)
    tifffile.imwrite(tmp_path / "a.tif", values.squeeze(), **options)
    np.testing.assert_allclose(read_image(tmp_path / "a.tif"), PLANES[:channels] / 255, atol=1e-6)


def test_twelve_bits_of_colour_keep_their_levels_in_a_png(tmp_path):
    ramp = np.arange(4096, dtype=np.uint16).reshape(64, 64)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(np.dstack([ramp, ramp.T, ramp])))
    assert len(np.unique(read_image(tmp_path / "a.png"))) == 4096
    assert len(np.unique(read_image(tmp_path / "a.png", Reading(reading=1)))) == 16


def test_a_stated_range_holds_for_every_file(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", PLANES[0].astype("u2"))
    read = read_image(tmp_path / "a.tif", Reading(value_range=(0, 510)))
    np.testing.assert_allclose(read, PLANES[:1] / 510, atol=1e-6)


def test_hot_pixels_do_not_dim_a_picture(tmp_path):
    picture = np.kron(PLANES[0], np.ones((32, 32), "u2"))
    picture[5, 5:8] = 65535
    tifffile.imwrite(tmp_path / "a.tif", picture)
    assert read_image(tmp_path / "a.tif")[0, 0, 40] == 1


def test_unnamed_pages_and_a_fourth_stain_are_kept(tmp_path):
    tifffile.imwrite(tmp_path / "pages.tif", PLANES[:2])
    with pytest.raises(UserError, match=r"dataset\.pages=channels"):
        read_image(tmp_path / "pages.tif")
    assert len(read_image(tmp_path / "pages.tif", Reading(pages="channels"))) == 2
    tifffile.imwrite(tmp_path / "stains.tif", PLANES.transpose(1, 2, 0))
    np.testing.assert_allclose(read_image(tmp_path / "stains.tif"), PLANES / 255, atol=1e-6)
    assert len(read_image(tmp_path / "stains.tif", Reading(alpha="opacity"))) == 3


def test_a_black_drawing_on_a_clear_ground_shows(tmp_path):
    Image.fromarray(np.dstack([0 * DISCS, 255 * (DISCS > 0)]).astype("u1")).save(tmp_path / "a.png")
    assert np.array_equal(read_image(tmp_path / "a.png")[0], DISCS == 0)


def shuffled_palette(ground):
    image = Image.fromarray(((DISCS + 2) % 4).astype("u1"))
    image.putpalette(np.roll([ground, *COLOURS[1:]], 2, 0).astype("u1").tobytes())
    return image


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.gif", lambda path: shuffled_palette([0, 0, 0]).save(path)),
        ("a.png", lambda path: shuffled_palette([0, 0, 0]).save(path)),
        ("a.png", lambda path: shuffled_palette([90] * 3).convert("RGB").save(path)),
        ("a.png", lambda path: Image.fromarray((64 + 40 * DISCS).astype("u1")).save(path)),
        (
            "a.png",
            lambda path: Image.fromarray(np.dstack([0 * DISCS, DISCS]).astype("u1")).save(path),
        ),
        (
            "a.png",
            lambda path: path.write_bytes(imagecodecs.png_encode(COLOURS[DISCS].astype("u2"))),
        ),
        ("a.tif", lambda path: tifffile.imwrite(path, DISCS.astype("i8"))),
        (
            "a.tif",
            lambda path: tifffile.imwrite(path, DISCS.astype("u1"), photometric="miniswhite"),
        ),
    ],
)
def test_a_mask_gives_its_three_objects_on_a_ground_of_zero(tmp_path, name, write):
    write(tmp_path / name)
    ids = read_mask(tmp_path / name)
    assert np.array_equal(ids == 0, DISCS == 0)
    assert len(np.unique(ids)) == len({*zip(ids.ravel(), DISCS.ravel(), strict=True)}) == 4


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_a_smoothed_or_lossy_mask_is_refused(tmp_path, mode):
    image = Image.fromarray(COLOURS[DISCS]).convert(mode)
    image.resize((100, 100), Image.Resampling.BILINEAR).save(tmp_path / "smooth.png")
    image.save(tmp_path / "lossy.webp", quality=80)
    for name in ("smooth.png", "lossy.webp"):
        with pytest.raises(UserError, match="anti-aliased, resized or saved lossily"):
            read_mask(tmp_path / name)


def test_a_full_extra_sample_of_no_stated_kind_is_padding(tmp_path):
    padded = np.dstack([*PLANES[:3], np.full_like(PLANES[0], 255)])
    tifffile.imwrite(tmp_path / "a.tif", padded, photometric="rgb", extrasamples=[0])
    assert np.allclose(read_image(tmp_path / "a.tif") * 255, PLANES[:3])


def test_each_file_of_an_ome_series_is_an_image_of_its_own(tmp_path):
    planes = "".join(
        f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="1">'
        f'<UUID FileName="{z}.ome.tif">urn:uuid:{z}</UUID></TiffData>'
        for z in range(2)
    )
    for z in range(2):
        description = (
            f'<?xml version="1.0"?><OME UUID="urn:uuid:{z}"><Image ID="Image:0">'
            '<Pixels DimensionOrder="XYZCT" Type="uint8" SizeX="16" SizeY="12" SizeZ="2" '
            f'SizeC="1" SizeT="1"><Channel/>{planes}</Pixels></Image></OME>'
        )
        path = tmp_path / f"{z}.ome.tif"
        tifffile.imwrite(path, PLANES[z], description=description, metadata=None)
    assert tifffile.imread(tmp_path / "0.ome.tif").shape == (2, 12, 16)
    for z in range(2):
        assert np.allclose(read_image(tmp_path / f"{z}.ome.tif") * 255, PLANES[z])
