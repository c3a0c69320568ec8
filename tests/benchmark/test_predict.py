import csv
import json

import numpy as np
import pytest
from oracles import two_squares
from PIL import Image
from pycocotools.coco import COCO

from benchmark.cli import run_command
from benchmark.datasets import create_dataset
from benchmark.predict import main
from benchmark.runs.results import read_result
from benchmark.score import main as score
from ocl_orthorf import checkpoint

SPLIT = two_squares(70)
PICTURES = (SPLIT.images[:, 0] * 255).round().astype(np.uint8)
LABELS = np.array([0, 2, 1, 1])[SPLIT.labels]


@pytest.fixture
def predict(tmp_path, monkeypatch):
    """Runs the command in a folder that has `in/`, with a model that reads `PICTURES` perfectly."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(checkpoint, "SHIPPED_WEIGHTS", tmp_path / "shipped")
    (tmp_path / "in").mkdir()

    def call(*options, model="Oracle", **dataset):
        config = {"model": {"name": "mine", "_target_": "Mine"}, "dataset": dataset}
        saved = {"config": config, "image_shape": [1, 16, 16], "num_objects": 2, "weights": {}}
        stored = checkpoint.Checkpoint(**saved, model_version="1")
        checkpoint.write_checkpoint(tmp_path / "shipped/squares.pt", stored)
        trust = [f"model_class=oracles.{model}"] if model else []
        return run_command(main, ["run=squares", "images=in", "out=out", *trust, *options])

    return call


def save(pixels, name, **options):
    Image.fromarray(pixels).save(f"in/{name}", **options)


def read(name):
    return np.array(Image.open(f"out/{name}.png"))


def files(folder):
    return {str(f.relative_to(folder)): f.read_bytes() for f in folder.rglob("*") if f.is_file()}


@pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
@pytest.mark.parametrize("model", ["Oracle", "Slots"])
def test_masks_come_at_each_images_own_size_in_files_and_as_coco(predict, model):
    for index, picture in enumerate(PICTURES):
        save(picture, f"{index:02}.png")
    assert predict(model=model) == 0
    coco = COCO("out/predictions.json")
    assert [image["file_name"] for image in coco.imgs.values()] == [
        f"{i:02}.png" for i in range(70)
    ]
    for index in (0, 69):
        labels = read(f"{index:02}.labels")
        assert np.array_equal(labels, LABELS[index])
        tinted = (read(f"{index:02}.overlay") != PICTURES[index, ..., None]).any(2)
        assert np.array_equal(tinted, labels > 0)
        objects = coco.imgToAnns[index + 1]
        assert [each["label"] for each in objects] == [1, 2]
        for each, whole in zip(objects, SPLIT.amodal[index, ::-1], strict=True):
            assert np.array_equal(read(f"{index:02}.amodal-{each['label']}"), whole * 255)
            assert np.array_equal(coco.annToMask(each), labels == each["label"])
            amodal = each | {"segmentation": each["amodal_segmentation"]}
            assert np.array_equal(coco.annToMask(amodal), whole)
            assert (each["amodal_area"], each["amodal_bbox"][2:]) == (64, [8, 8])


def test_no_background_is_guessed_where_no_segment_holds_the_border(predict):
    save(np.repeat(np.uint8([0, 64, 128]), [5, 5, 6])[None].repeat(16, 0), "stripes.png")
    assert predict(model="Slots") == 0
    assert set(read("stripes.labels").ravel()) == {1, 2, 3}


def test_the_same_picture_in_any_form_gives_the_same_masks(predict, tmp_path):
    picture = PICTURES[0]
    turned = Image.Exif()
    turned[0x0112] = 6
    save(picture.astype(np.uint16) * 257, "deep.tif")
    save(np.dstack([picture] * 3), "Größe 図.BMP")
    save(np.dstack([picture] * 3 + [picture * 0 + 255]), "alpha.png")
    save(np.rot90(picture), "turned.png", exif=turned)
    save(picture, "photo.jpg", quality=98)
    Image.fromarray(picture).convert("P").save("in/palette.png")
    (tmp_path / "in/notes.txt").write_text("no image")
    (tmp_path / "in/._alpha.png").write_text("no image")
    assert predict() == 0
    assert len(list(tmp_path.glob("out/*.labels.png"))) == 6
    for name in ("deep", "Größe 図", "alpha", "turned", "photo", "palette"):
        assert np.array_equal(read(f"{name}.labels"), LABELS[0]), name


def test_images_of_one_stem_keep_their_own_masks(predict, tmp_path):
    (tmp_path / "in/sub").mkdir()
    names = {"a.png": "a.png", "A.bmp": "A.bmp", "a.png.tif": "a.png.tif", "sub/a.png": "sub/a"}
    for picture, name in zip(PICTURES, names, strict=False):
        save(picture, name)
    assert predict() == 0
    for labels, name in zip(LABELS, names.values(), strict=False):
        assert np.array_equal(read(f"{name}.labels"), labels)


def test_the_runs_way_of_fitting_is_honoured(predict, capsys):
    save(np.pad(PICTURES[0], ((0, 0), (8, 8))), "wide.png")
    assert predict(fit="crop") == 0
    cropped = np.pad(LABELS[0], ((0, 0), (8, 8)), constant_values=255)
    assert np.array_equal(read("wide.labels"), cropped)
    assert predict("overwrite=true", crop=[0, 16, 8, 24]) == 0
    assert np.array_equal(read("wide.labels"), cropped)
    assert predict("overwrite=true", "fit=resize", fit="crop") == 0
    stretched = read("wide.labels")
    assert (stretched.shape, stretched.max()) == ((16, 32), 2)
    assert np.array_equal(stretched[:, ::2], stretched[:, 1::2])
    assert predict("overwrite=true", crop=[0, 20, 0, 20]) == 1
    assert "too small for the run's crop" in capsys.readouterr().err


def test_good_files_are_written_beside_bad_ones(predict, tmp_path, capsys):
    (tmp_path / "in/a.png").write_bytes(b"\x89PNG cut off")
    save(PICTURES[0], "b.png")
    save(np.full((4, 4), np.nan, np.float32), "c.tif")
    assert predict() == 1
    first, second = capsys.readouterr().err.splitlines()
    assert "a.png" in first
    assert "c.tif holds NaN" in second
    assert np.array_equal(read("b.labels"), LABELS[0])
    assert len(json.loads((tmp_path / "out/predictions.json").read_text())["images"]) == 1


def test_nothing_is_replaced_unless_asked(predict, tmp_path):
    save(PICTURES[0], "a.png")
    assert predict("out=in") == 0
    (tmp_path / "in/predictions.json").unlink()
    (tmp_path / "in/objects.csv").unlink()
    (tmp_path / "in/b.labels.png").write_text("of another image")
    before = files(tmp_path / "in")
    assert predict("out=in", model="Collapsed") == 1
    assert files(tmp_path / "in") == before
    assert predict("out=in", "overwrite=true", model="Collapsed") == 0
    assert set(files(tmp_path / "in")) == {
        "a.png",
        "a.labels.png",
        "a.overlay.png",
        "b.labels.png",
        "objects.csv",
        "predictions.json",
    }


def test_refusals_write_nothing(predict, tmp_path, capsys):
    assert predict() == 1
    save(PICTURES[0], "a.png")
    assert predict("images=in/a.png", model=None) == 1
    empty, untrusted = capsys.readouterr().err.splitlines()
    assert "no images" in empty
    assert "model_class=" in untrusted
    assert not (tmp_path / "out").exists()


def test_another_read_out_can_be_chosen_but_no_other_training(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    save(create_dataset("four_shapes", limit=1).split("test").images[0, 0], "a.png")
    options = ["run=orthorf-four_shapes", "images=in", "out=out", "overwrite=true"]
    for readout, amodal_masks in [("threshold", 4), ("kmeans", 0)]:
        assert run_command(main, [*options, f"model.readout={readout}"]) == 0
        assert len(list(tmp_path.glob("out/*amodal*"))) == amodal_masks
        assert read("a.labels").max() >= 4
    assert run_command(main, [*options, "model.gram_weight=0"]) == 1
    assert "training option" in capsys.readouterr().err


def test_the_table_has_a_row_for_each_object(predict, tmp_path):
    save(np.kron(PICTURES[3], np.ones((2, 3), np.uint8)), "=a,b.png")
    assert predict() == 0
    with (tmp_path / "out/objects.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [(row.pop("image"), row.pop("label")) for row in rows] == [
        ("'=a,b.png", n) for n in "12"
    ]
    for label, row in enumerate(rows, 1):
        y, x = np.nonzero(read(f"=a,b.amodal-{label}"))
        visible, box = (read("=a,b.labels") == label).sum(), (x.min(), y.min(), 24, 16)
        expected = [visible, len(x), x.mean(), y.mean(), *box, 1 - visible / len(x)]
        assert [*map(float, row.values())] == pytest.approx(expected, abs=6e-3)
    assert float(rows[1]["hidden_share"]) > 0


def field_of_dots(count):
    """Squares 6 wide that alternate between the two kinds, 14 apart, and their true labels."""
    ids = np.arange(1, count**2 + 1).reshape(count, count)
    dot = np.pad(np.ones((6, 6), int), 4)
    greys = 64 * (1 + np.indices(ids.shape).sum(0) % 2)
    return np.kron(greys, dot).astype(np.uint8), np.kron(ids, dot)


def test_a_field_is_tiled_and_its_many_objects_get_sixteen_bits(predict, tmp_path, capsys):
    picture, truth = field_of_dots(17)
    save(picture, "field.png")
    assert predict(model="Islands") == 0
    assert "segmented in tiles" in capsys.readouterr().out
    assert read("field.labels").dtype == np.uint16 and read("field.labels").max() == 289
    assert len((tmp_path / "out/objects.csv").read_text().splitlines()) == 290
    coco = COCO("out/predictions.json")
    last = coco.anns[289]
    assert np.array_equal(coco.annToMask(last), read("field.labels") == last["label"])

    (tmp_path / "truth").mkdir()
    Image.fromarray((truth > 0).astype(np.uint8) * 255).save("truth/field_mask.png")
    assert run_command(score, ["truth=truth", "prediction=out", "name=m"]) == 0
    assert read_result(next(tmp_path.glob("results/*/result.json"))).metrics["miou"] == 1
    Image.fromarray(picture).save("truth/other_mask.png")
    assert run_command(score, ["truth=truth", "prediction=out"]) == 1
    assert "no prediction for truth/other_mask.png" in capsys.readouterr().err


@pytest.mark.parametrize(("options", "dataset"), [(["fit=resize"], {}), ([], {"reading": 1})])
def test_a_field_is_never_shrunk_without_a_word(predict, capsys, options, dataset):
    save(field_of_dots(17)[0], "field.png")
    assert predict(*options, **dataset) == 0
    assert "fit=tile keeps it" in capsys.readouterr().out


def test_any_depth_and_exposure_gives_the_same_masks(predict):
    picture = next(each for each in PICTURES if each.max() == 191)
    copies = {
        "eight.png": picture,
        "dark.png": picture // 3,
        "twelve.tif": picture.astype(np.uint16) * 16,
        "offset.tif": picture.astype(np.uint16) + 30_000,
        "counts.tif": picture.astype(np.float32) * 7,
    }
    for name, pixels in copies.items():
        save(pixels, name)
    assert predict(name="folder", peak=0.75) == 0
    assert read("eight.labels").max() == 2
    for name in copies:
        assert np.array_equal(read(f"{name[:-4]}.labels"), read("eight.labels")), name
