import numpy as np
import pytest
from PIL import Image

from benchmark.configuration import compose_sweep
from benchmark.datasets import create_dataset
from benchmark.datasets.base import SPLITS
from benchmark.datasets.building import build_dataset
from benchmark.evaluation.splits import evaluate, segment_split
from ocl_orthorf import UserError, create_model

LABELS = np.kron([[0, 1], [2, 0]], np.ones((4, 6))).astype(np.uint8)


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def write(root, image="{}.png", mask=None, indices=range(10), labels=LABELS):
    """Each image's top left pixel is its index."""
    for index in indices:
        save(root / image.format(index), (LABELS * 50 + index).astype(np.uint8))
        if mask:
            save(root / mask.format(index), labels)
    return root


def members(root):
    dataset = create_dataset("folder", path=root, size=None)
    corners = {name: dataset.split(name).images[:, 0, 0, 0] for name in SPLITS}
    return {name: set((each * 255).round().astype(int).tolist()) for name, each in corners.items()}


def test_images_without_masks(tmp_path):
    dataset = create_dataset("folder", path=write(tmp_path))
    assert (dataset.image_shape, dataset.num_objects) == ((1, 64, 64), 4)
    assert sum(len(dataset.split(name)) for name in SPLITS) == 10
    assert dataset.split("test").labels is None


def test_predictions_among_the_images_are_neither_images_nor_truth(tmp_path):
    before = create_dataset("folder", path=write(tmp_path)).fingerprint
    write(tmp_path, "out/{}.overlay.png", "{}.labels.png")
    assert create_dataset("folder", path=tmp_path).fingerprint == before


def test_one_coloured_image_makes_the_dataset_rgb(tmp_path):
    save(write(tmp_path) / "z.png", np.dstack([LABELS, LABELS, 9 - LABELS]))
    assert create_dataset("folder", path=tmp_path).image_shape == (3, 64, 64)
    assert create_dataset("folder", path=tmp_path, channels=1).image_shape == (1, 64, 64)


@pytest.mark.parametrize(
    ("image", "mask", "labels"),
    [
        ("{}.png", "masks/{}.png", LABELS),
        ("Images/{}.TIF", "labels/{}.png", LABELS * 100),
        ("{}.bmp", "{}_mask.tif", LABELS.astype(np.float32)),
        ("{}.png", "masks/{}.labels.png", LABELS.astype(np.uint16) * 300),
    ],
)
def test_layouts_and_formats_give_one_dataset(tmp_path, image, mask, labels):
    plain = write(tmp_path / "plain", "images/{}.png", "elsewhere/{}.png")
    expected = create_dataset("folder", path=plain, masks=plain / "elsewhere", size=[4, 6])
    other = write(tmp_path / "other", image, mask, labels=labels)
    dataset = create_dataset("folder", path=other, size=[4, 6])
    assert dataset.fingerprint == expected.fingerprint
    assert dataset.num_objects == 2
    assert np.array_equal(dataset.split("test").labels[0], LABELS[::2, ::2])


def test_adding_images_moves_none_between_splits(tmp_path):
    before = members(write(tmp_path, indices=range(50)))
    after = members(write(tmp_path, indices=range(50, 100)))
    assert all(before[name] < after[name] for name in SPLITS)
    assert sorted(index for each in after.values() for index in each) == list(range(100))


@pytest.mark.parametrize("layout", ["{}/images/{{}}.png", "images/{}/{{}}.png"])
def test_the_users_own_splits_are_kept(tmp_path, layout):
    write(tmp_path, layout.format("train"), indices=range(8))
    write(tmp_path, layout.format("test"), "test/masks/{}.png", indices=[8, 9])
    found = members(tmp_path)
    assert found["test"] == {8, 9}
    assert found["val"] and sorted([*found["train"], *found["val"]]) == list(range(8))
    dataset = create_dataset("folder", path=tmp_path)
    assert dataset.split("train").labels is None and dataset.split("test").labels is not None


def test_255_is_an_object_in_a_binary_mask_and_a_question_beside_ids(tmp_path):
    write(tmp_path, mask="masks/{}.png", labels=(LABELS == 1) * np.uint8(255))
    labels = create_dataset("folder", path=tmp_path, size=None).split("val").labels
    assert np.array_equal(labels[0], LABELS == 1)
    write(tmp_path, mask="masks/{}.png", labels=np.uint8([0, 1, 255])[LABELS])
    with pytest.raises(UserError, match=r"dataset\.ignore_label=255"):
        create_dataset("folder", path=tmp_path).split("val")
    for ignore_label, third in [(255, -1), (-1, 2)]:
        dataset = create_dataset("folder", path=tmp_path, size=None, ignore_label=ignore_label)
        assert np.array_equal(dataset.split("val").labels[0], np.array([0, 1, third])[LABELS])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (
            lambda root: [f.rename(f.with_stem(f"x{f.stem}")) for f in root.glob("masks/*")],
            "no mask",
        ),
        (lambda root: (root / "3.png").write_text("text"), r"Cannot read .*3\.png"),
        (
            lambda root: save(root / "masks/3.png", LABELS.T),
            r"3\.png is 12×8, but its mask is 8×12",
        ),
        (lambda root: save(root / "masks/3.tif", LABELS), "masks of the same image"),
        (lambda root: save(root / "train/a.png", LABELS), "in none of the train, val and test"),
        (lambda root: [f.unlink() for f in root.rglob("[2-9].png")], r"too few images \(2\)"),
        (lambda root: [f.unlink() for f in root.glob("*.png")], "only masks"),
        (lambda root: [f.unlink() for f in root.rglob("*.png")], "Found no images"),
    ],
)
def test_faults_are_named_even_after_a_good_run(tmp_path, damage, message):
    write(tmp_path, mask="masks/{}.png")
    assert create_dataset("folder", path=tmp_path).image_shape == (1, 64, 64)
    damage(tmp_path)
    with pytest.raises(UserError, match=message):
        _ = create_dataset("folder", path=tmp_path).image_shape


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 0}, "at least 1"),
        ({"size": [1, 2, 3]}, r"\[height,width\]"),
        ({"size": 10_000}, "the limit is"),
        ({"fit": "corp"}, "crop"),
        ({"channels": 0}, "at least 1"),
        ({"masks": "no-such-folder"}, "no-such-folder"),
    ],
)
def test_bad_options_are_refused(tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        create_dataset("folder", path=write(tmp_path), **options)


def test_relative_paths_start_where_the_user_stands(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, "d/{}.png", "m/{}.png"))
    configs = compose_sweep(["dataset=folder", "dataset.path=./d", "dataset.masks=m", "seed=0,1"])
    monkeypatch.chdir(tmp_path / "d")
    assert [build_dataset(config["dataset"]).num_objects for config in configs] == [2, 2]


@pytest.mark.parametrize("size", [True, [8, True], 8.5, "big"])
def test_a_size_that_is_no_size_is_named(size, tmp_path):
    with pytest.raises(UserError, match="Option size of dataset folder must be"):
        create_dataset("folder", path=tmp_path, size=size)


PER_OBJECT = {f"{{}}/masks/o{n}.png": np.uint8(255) * (n == LABELS) for n in (1, 2)}


@pytest.mark.parametrize(
    ("image", "masks", "option"),
    [
        ("images/{}.png", {"segmaps/{}.png": LABELS}, None),
        ("{}_img.png", {"{}_masks.png": LABELS, "{}_img_flows.tif": 99 * LABELS}, None),
        ("{}.png", {"masks/{}_cp_masks.png": LABELS, "{}_cp_output.png": LABELS}, None),
        ("{}.png", {"mine/{}_m.png": LABELS}, "mine"),
        ("{0}/images/{0}.png", PER_OBJECT, None),
        ("{}.png", {f"masks/{{}}_{n}.png": n == LABELS for n in (1, 2)}, None),
    ],
)
def test_masks_are_paired_as_tools_name_them(tmp_path, image, masks, option):
    for pattern, labels in masks.items():
        write(tmp_path, image, pattern, range(12), labels)
    dataset = create_dataset("folder", path=tmp_path, size=None, masks=option and tmp_path / option)
    labels = np.concatenate([dataset.split(name).labels for name in SPLITS])
    assert len(labels) == 12 and (labels == LABELS).all()


def test_label_maps_in_a_folder_of_another_name_are_never_trained_on(tmp_path):
    with pytest.raises(UserError, match=r"say dataset\.masks="):
        create_dataset("folder", path=write(tmp_path, "images/{}.png", "drawn/{}.png"))


def test_the_products_own_files_are_neither_images_nor_truth(tmp_path):
    write(tmp_path, mask="masks/{}.labels.png")
    save(tmp_path / "results/run/masks.png", LABELS)
    for marker in ("masks/predictions.json", "results/run/examples.npz"):
        (tmp_path / marker).touch()
    assert set.union(*members(tmp_path).values()) == {*range(10)}
    assert create_dataset("folder", path=tmp_path).split("test").labels is None


def test_black_and_white_masks_are_read_as_their_pieces(tmp_path):
    dots = np.uint8(255) * (np.indices(LABELS.shape)[1] % 4 < 2)
    write(tmp_path, mask="masks/{}.png", labels=dots)
    for options, count in [({}, 3), ({"pieces": False}, 1), ({"reading": 1}, 1)]:
        assert create_dataset("folder", path=tmp_path, size=None, **options).num_objects == count


def test_a_few_labelled_images_are_scored_and_all_are_trained_on(tmp_path):
    write(write(tmp_path, indices=range(40)), mask="masks/{}.png", indices=range(4))
    found = members(tmp_path)
    assert (found["train"], found["test"]) == ({*range(40)}, {*range(4)})
    assert not found["val"] & found["test"]
    assert create_dataset("folder", path=tmp_path).split("train").labels is None


def test_an_image_that_lacks_its_mask_only_trains(tmp_path):
    write(write(tmp_path, indices=range(30)), mask="masks/{}.png", indices=range(20))
    found = members(tmp_path)
    assert {*range(20, 30)} < found["train"] and sum(map(len, found.values())) == 30
    assert create_dataset("folder", path=tmp_path).split("test").labels is not None


def test_one_crowded_image_does_not_set_the_object_count(tmp_path):
    write(tmp_path, mask="masks/{}.png", indices=range(20))
    save(tmp_path / "masks/3.png", np.arange(96, dtype=np.uint16).reshape(LABELS.shape))
    assert create_dataset("folder", path=tmp_path, size=None).num_objects == 2


def test_large_fields_of_small_objects_are_tiled_and_large_objects_shrunk(tmp_path):
    for index, count in enumerate((20, 20, 22, 24)):
        ids = np.arange(1, count**2 + 1, dtype=np.uint16).reshape(count, count)
        labels = np.kron(ids, np.pad(np.ones((4, 4), np.uint16), 4))
        save(tmp_path / f"fine/{index}.png", np.uint8(200) * (labels > 0))
        save(tmp_path / f"fine/{index}_mask.png", labels)
        save(tmp_path / f"coarse/{index}.png", np.kron(LABELS * 90, np.ones((32, 32), np.uint8)))
    fine = create_dataset("folder", path=tmp_path / "fine", size=16)
    assert (fine.chosen["fit"], fine.image_shape, fine.num_objects) == ("tile", (1, 16, 16), 4)
    train, test = fine.split("train"), fine.split("test")
    assert len(train) == 8000 and np.array_equal(train.images[:, 0] > 0, train.labels > 0)
    assert test.images.shape[2] >= 240 and test.labels.max() >= 400
    shrunk = create_dataset("folder", path=tmp_path / "fine", size=16, fit="resize")
    assert "dataset.fit=tile keeps it" in " ".join(shrunk.notes)
    assert create_dataset("folder", path=tmp_path / "coarse", size=16).chosen["fit"] == "resize"


def test_a_small_field_beside_a_large_one_is_scored_at_its_own_size(tmp_path):
    for name, side in [("train/a", 40), ("train/b", 40), ("test/a", 48), ("test/b", 120)]:
        labels = np.zeros((side, side), np.uint8)
        labels[3:9, 3:9], labels[-9:-3, -9:-3] = 1, 2
        save(tmp_path / f"{name}.png", labels * 100)
        save(tmp_path / f"{name}_mask.png", labels)
    test = create_dataset("folder", path=tmp_path, size=16, fit="tile").split("test")
    model = create_model("components", (1, 16, 16), 2)
    assert sorted(each.images.shape[2] for each in segment_split(model, test)) == [48, 120]
    assert evaluate(model, test).metrics["miou"] == 1
