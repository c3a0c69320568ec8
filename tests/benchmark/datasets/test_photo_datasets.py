"""The readers of Pascal VOC and COCO."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as rle
from pycocotools.coco import COCO

from benchmark.datasets import create_dataset
from benchmark.datasets.base import SPLITS
from benchmark.evaluation import evaluate
from benchmark.images.sizes import fit_labels
from ocl_orthorf import UserError, create_model

# From inside pycocotools, under NumPy 2.
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")

VOC_MASK = np.kron([[1, 0, 255, 1], [1, 3, 2, 1]], np.ones((4, 4))).astype(np.uint8)


@pytest.fixture
def voc(tmp_path):
    root = tmp_path / "VOCdevkit/VOC2012"
    for folder in ("JPEGImages", "SegmentationObject", "ImageSets/Segmentation"):
        (root / folder).mkdir(parents=True)
    mask = Image.fromarray(VOC_MASK)
    mask.putpalette(np.random.default_rng(0).bytes(768))
    for index, name in enumerate("abcdef"):
        Image.new("L", mask.size, 10 * index).save(root / f"JPEGImages/{name}.jpg")
        if name != "f":
            mask.save(root / f"SegmentationObject/{name}.png")
    for name, ids in {
        "train": "a\nb\nc\n",
        "val": "\ufeffd\r\ne\r\n\r\n",
        "aug": "f\na\nb",
    }.items():
        (root / f"ImageSets/Segmentation/{name}.txt").write_bytes(ids.encode())
    return root


def test_voc_reads_indices_and_ignores_void(voc, tmp_path):
    dataset = create_dataset("pascal_voc", path=tmp_path, size=8)
    greys = [dataset.split(name).images[:, 0, 0, 0].tolist() for name in SPLITS]
    assert greys == [[0, 10], [20], [30, 40]]
    assert dataset.image_shape == (3, 8, 8)
    assert dataset.split("test").labels[0, ::4, ::4].tolist() == [[0, -1], [2, 1]]


def test_voc_needs_masks_except_in_an_augmented_list(voc):
    labels = create_dataset("pascal_voc", path=voc, train_list="aug").split("train").labels
    assert (labels[0] == -1).all() and labels[1].max() == 2
    (voc / "SegmentationObject/a.png").unlink()
    with pytest.raises(UserError, match="no mask of a"):
        create_dataset("pascal_voc", path=voc)


def test_voc_never_trains_on_its_test_images(voc):
    (voc / "ImageSets/Segmentation/trainval.txt").write_text("a\nd\n")
    with pytest.raises(UserError, match="shares images"):
        create_dataset("pascal_voc", path=voc, train_list="trainval")


def write_coco(root, split, count, annotations=(), height=4):
    (root / "annotations").mkdir(exist_ok=True)
    (root / f"{split}2017").mkdir(exist_ok=True)
    images = [
        {"id": i, "file_name": f"{i}.jpg", "height": height, "width": 6} for i in range(count)
    ]
    for image in images:
        Image.new("L", (6, 4), 99).save(root / f"{split}2017" / image["file_name"])
    content = {"images": images, "annotations": [{"image_id": 0, **each} for each in annotations]}
    (root / f"annotations/instances_{split}2017.json").write_text(json.dumps(content))


def test_coco_polygons_rle_crowds_and_empty_images(tmp_path):
    second_row = np.zeros((4, 6), np.uint8, order="F")
    second_row[1, 2:5] = 1
    compressed = rle.encode(second_row)
    annotations = [
        {"segmentation": [[0, 0, 3, 0, 3, 2, 0, 2], [4, 3, 5, 3, 5, 4, 4, 4]], "iscrowd": 0},
        {"segmentation": [[0, 0, 6, 4]], "iscrowd": 0},
        {"segmentation": {**compressed, "counts": compressed["counts"].decode()}},
        {"segmentation": {"size": [4, 6], "counts": [20, 3, 1]}, "iscrowd": 1},
    ]
    write_coco(tmp_path, "train", 5)
    write_coco(tmp_path, "val", 2, annotations)
    dataset = create_dataset("coco", path=tmp_path, size=[4, 6])
    assert [len(dataset.split(name)) for name in SPLITS] == [4, 1, 2]
    first, second = dataset.split("test").labels
    assert first.tolist() == [
        [1, 1, 1, 0, 0, -1],
        [1, 1, -1, 2, 2, -1],
        [0, 0, 0, 0, 0, -1],
        [0, 0, 0, 0, 1, 0],
    ]
    assert not second.any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"height": 5}, r"0\.jpg is 6×4, but its annotations are for 6×5"),
        ({"annotations": [{"segmentation": []}]}, "a box but no mask"),
        ({"annotations": [{"bbox": [0, 0, 1, 1]}]}, "has no 'segmentation'"),
        ({"annotations": [{"segmentation": {"size": [4, 6], "counts": [3, 99]}}]}, "image 0 of"),
    ],
)
def test_bad_coco_is_refused(tmp_path, options, message):
    write_coco(tmp_path, "val", 3, **options)
    with pytest.raises(UserError, match=message):
        create_dataset("coco", path=tmp_path).split("train")


def test_real_coco_agrees_with_pycocotools(shared):
    dataset = create_dataset("coco", path=shared / "data/coco")
    labels = np.concatenate([dataset.split(name).labels for name in SPLITS])
    reference = COCO(shared / "data/coco/annotations/instances_val2017.json")
    assert labels.shape == (6, 224, 224)
    for ours, image_id in zip(labels, sorted(reference.imgs), strict=True):
        covered = np.zeros((224, 224), bool)
        for annotation in reference.imgToAnns[image_id]:
            mask = fit_labels(reference.annToMask(annotation), (224, 224), "crop") > 0
            ids = set(ours[mask].tolist()) - {-1}
            assert len(ids) <= (0 if annotation["iscrowd"] else 1)
            assert all(mask[ours == each].all() for each in ids)
            covered |= mask
        assert np.array_equal(ours != 0, covered)
    assert labels.max() > 1


SQUARE = [4, 4, 16, 4, 16, 16, 4, 16]


def export(root, annotations, images, objects, name="{}.png", **fields):
    """Three pictures of 32×32 that each hold `objects`."""
    content = {"images": [], "annotations": []}
    for index in range(3):
        file = root / images / name.format(index).replace("\\", "/")
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (32, 32)).save(file)
        content["images"].append({"id": index, "file_name": name.format(index)})
        content["annotations"] += [
            {"image_id": index, "category_id": 7, "segmentation": each, **fields}
            for each in objects
        ]
    (root / annotations).parent.mkdir(exist_ok=True)
    (root / annotations).write_text(json.dumps(content))
    return create_dataset("coco", path=root, size=32)


@pytest.mark.parametrize(
    ("layout", "options"),
    [
        (("annotations/instances_default.json", "images"), {"iscrowd": 1}),
        (("annotations/instances_default.json", "images/default"), {"iscrowd": "0"}),
        (("train/_annotations.coco.json", "train"), {"image_id": "0"}),
        (("annotations.json", "."), {"name": "JPEGImages\\{}.png"}),
        (("result.json", "images"), {}),
    ],
)
@pytest.mark.parametrize("outline", [[SQUARE], SQUARE, [[each / 32 for each in SQUARE]]])
def test_coco_is_read_as_other_tools_export_it(tmp_path, layout, options, outline):
    objects = [outline] if "image_id" not in options else []
    dataset = export(tmp_path, *layout, objects, **options)
    if not objects:
        content = json.loads((tmp_path / layout[0]).read_text())
        content["annotations"] = [{"image_id": "0", "segmentation": outline}]
        (tmp_path / layout[0]).write_text(json.dumps(content))
        dataset = create_dataset("coco", path=tmp_path, size=32)
    assert (dataset.split("train").labels[0] == 1).sum() == 144


@pytest.mark.parametrize("value", [float("nan"), 1e8, -1e30])
def test_a_wild_polygon_never_reaches_pycocotools(tmp_path, value, monkeypatch):
    monkeypatch.setattr(rle, "frPyObjects", lambda *_: pytest.fail("it would take all memory"))
    with pytest.raises(UserError, match="NaN, or a point far outside"):
        export(tmp_path, "a.json", ".", [[[*SQUARE, value, 5]]]).split("train")


def test_class_mbo_joins_the_objects_of_a_class(tmp_path):
    split = export(tmp_path, "a.json", ".", [[SQUARE], [[v + 14 for v in SQUARE]]]).split("test")
    assert (split.labels.max(), split.classes.max()) == (2, 1)
    model = create_model("kmeans", (3, 32, 32), 1)
    bright = replace(split, images=np.uint8(255) * (split.labels > 0)[:, None].repeat(3, 1))
    scores = evaluate(model, bright).metrics
    assert (scores["mbo"], scores["mbo_class"]) == (0.5, 1)


def test_voc_is_read_as_other_tools_export_it(tmp_path):
    colours = np.array([[0, 0, 0], [128, 0, 0], [0, 128, 0], [224, 224, 192]], np.uint8)
    ids = np.kron([[0, 1], [2, 3]], np.ones((4, 4), int))
    pictures = {"JPEGImages": ids, "SegmentationObject": ids, "SegmentationClass": ids - (ids == 2)}
    for folder, shown in pictures.items():
        (tmp_path / folder).mkdir()
        for name in ("a b", "c", "d"):
            Image.fromarray(colours[shown]).save(tmp_path / folder / f"{name}.png")
    split = create_dataset("pascal_voc", path=tmp_path, size=8).split("test")
    assert split.labels[0, ::4, ::4].tolist() == [[0, 2], [1, -1]]
    assert split.classes[0, 0, 4] == split.classes[0, 4, 0] > 0
