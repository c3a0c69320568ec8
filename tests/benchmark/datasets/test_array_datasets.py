"""The readers of npz, HDF5 and TFRecord files."""

import gzip
import os
import tracemalloc

import h5py
import numpy as np
import pytest
from tfrecord import TFRecordWriter

from benchmark.datasets import Split, create_dataset
from benchmark.datasets.base import SPLITS
from benchmark.datasets.readers.npz import write_npz
from ocl_orthorf import UserError

RANDOM = np.random.default_rng(0)
IMAGES = RANDOM.integers(256, size=(10, 3, 6, 8), dtype=np.uint8)
LABELS = RANDOM.integers(-1, 4, size=(10, 6, 8))
CHANNELS_LAST = IMAGES.transpose(0, 2, 3, 1)


def joined(dataset, key, order=SPLITS):
    return np.concatenate([getattr(dataset.split(name), key) for name in order])


def npz_dataset(folder, arrays, **options):
    np.savez_compressed(folder / "data.npz", **arrays)
    return create_dataset("npz", path=folder, **options)


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        (IMAGES, LABELS),
        (IMAGES / 255, LABELS.astype(float)),
        ((IMAGES / 127.5 - 1).astype(np.float32), LABELS[:, None]),
        (IMAGES.astype(np.float32), np.where(LABELS > 0, LABELS * 100_000, LABELS)),
        ((IMAGES.astype(int) * 257).astype(">u2"), LABELS),
        (CHANNELS_LAST, LABELS[..., None]),
        (np.asfortranarray(CHANNELS_LAST / 255), np.asfortranarray(LABELS)),
    ],
)
def test_npz_reads_the_same_in_any_type_range_and_layout(tmp_path, images, labels, monkeypatch):
    monkeypatch.setattr("benchmark.datasets.readers.stacks.CHUNK_BYTES", 5000)
    dataset = npz_dataset(tmp_path, {"images": images, "labels": labels})
    assert np.array_equal(joined(dataset, "images"), IMAGES)
    assert np.array_equal(joined(dataset, "labels"), LABELS)
    assert (dataset.image_shape, dataset.num_objects) == ((3, 6, 8), 3)


def test_npz_keeps_fine_floats_and_binary_bytes(tmp_path):
    fine = RANDOM.random((10, 6, 8), np.float32)
    assert np.array_equal(joined(npz_dataset(tmp_path, {"images": fine}), "images")[:, 0], fine)
    binary = npz_dataset(tmp_path, {"images": IMAGES % 2})
    assert np.array_equal(joined(binary, "images"), IMAGES % 2 * 255)


def test_one_range_holds_for_all_splits(tmp_path):
    np.savez(tmp_path / "cae_train.npz", images=IMAGES / 127.5 - 1)
    np.savez(tmp_path / "cae_test.npz", images=(IMAGES | 128) / 127.5 - 1)
    np.savez(tmp_path / "cae_eval.npz", images=IMAGES[:1])
    dataset = create_dataset("npz", path=tmp_path / "cae_test.npz")
    assert np.array_equal(dataset.split("test").images, IMAGES | 128)
    assert np.array_equal(joined(dataset, "images", ["train", "val"]), IMAGES)
    with pytest.raises(UserError, match="splits of its own"):
        create_dataset("npz", path=tmp_path, sizes=[1, 1, 1]).split("val")
    np.savez(tmp_path / "other_train.npz", images=IMAGES)
    with pytest.raises(UserError, match="several datasets"):
        create_dataset("npz", path=tmp_path)


@pytest.mark.parametrize(
    ("images", "option", "expected"),
    [
        (IMAGES / 255 * 4 - 2, {"value_range": [-2, 2]}, IMAGES),
        (IMAGES / 255 * 1.1 - 0.1, {"value_range": [-0.1, 1]}, IMAGES),
        (IMAGES.astype(np.uint16), {"value_range": [0, 255]}, IMAGES),
        (CHANNELS_LAST[:, :3], {"channels_last": True}, IMAGES[:, :, :3]),
    ],
)
def test_what_is_ambiguous_names_the_option_that_settles_it(tmp_path, images, option, expected):
    with pytest.raises(UserError, match=f"dataset.{min(option)}="):
        npz_dataset(tmp_path, {"images": images}).split("val")
    dataset = npz_dataset(tmp_path, {"images": images}, **option)
    assert np.array_equal(joined(dataset, "images"), expected)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": IMAGES}, "no array 'images', only: x"),
        ({"images": np.where(IMAGES == 7, np.nan, 0)}, "NaN"),
        ({"images": IMAGES, "labels": LABELS[:9]}, "do not match"),
        ({"images": IMAGES, "labels": LABELS[:, :5]}, "do not match"),
        ({"images": IMAGES, "labels": LABELS / 2}, "not whole numbers"),
        ({"images": IMAGES, "labels": LABELS - 1}, "only -1 may be negative"),
        ({"images": IMAGES, "labels": LABELS.astype(np.uint8)}, "ignore_label"),
        ({"images": IMAGES, "amodal": IMAGES / 255}, "only 0 and 1"),
        ({"images": IMAGES.reshape(10, -1)}, r"must be \[N, C, H, W\]"),
        ({"images": CHANNELS_LAST[0]}, "a single image"),
        ({"images": IMAGES[:2]}, "too few images"),
    ],
)
def test_bad_arrays_are_refused_by_name(tmp_path, arrays, message):
    with pytest.raises(UserError, match=message) as error:
        _ = npz_dataset(tmp_path, arrays).fingerprint
    assert str(tmp_path) in str(error.value)


def test_nothing_is_unpickled(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (tmp_path / "unpickled",)

    with pytest.raises(UserError, match="array of numbers"):
        npz_dataset(tmp_path, {"images": np.array([Trap()] * 10)}).split("val")
    assert not (tmp_path / "unpickled").exists()


def test_a_damaged_npz_is_refused(tmp_path):
    file = tmp_path / "data.npz"
    np.savez(file, images=IMAGES)
    content = file.read_bytes()
    for damaged in (content[:-100], content[:500] + bytes(8) + content[508:]):
        file.write_bytes(damaged)
        with pytest.raises(UserError, match=r"Cannot read .*data\.npz"):
            _ = create_dataset("npz", path=file).fingerprint


def test_the_released_npz_reads_as_the_built_in_dataset(shared):
    read = create_dataset("npz", path=shared / "data/four_shapes/4Shapes_eval.npz")
    drawn = create_dataset("four_shapes").draw(np.random.RandomState(4), 64)
    assert np.array_equal(joined(read, "images"), drawn.images)
    assert np.array_equal(joined(read, "labels"), drawn.labels)


def test_hdf5_of_object_centric_library(tmp_path):
    path, labels = tmp_path / "set-full.hdf5", LABELS.clip(0)
    with h5py.File(path, "w") as file:
        file["image"], file["mask"] = CHANNELS_LAST, labels[..., None].astype(np.uint8)
    dataset = create_dataset("hdf5", path=path, sizes=[5, 2, 3], crop=[0, 6, 1, 7])
    assert [len(dataset.split(name)) for name in SPLITS] == [5, 2, 3]
    assert np.array_equal(joined(dataset, "images"), IMAGES[..., 1:7])
    assert np.array_equal(joined(dataset, "labels"), labels[..., 1:7])
    assert create_dataset("hdf5", path=path, size=4).split("val").labels.shape == (1, 4, 4)
    with pytest.raises(UserError, match="too few"):
        create_dataset("hdf5", path=path, sizes=[9, 1, 1]).split("train")
    os.truncate(path, 1000)
    with pytest.raises(UserError, match=r"Cannot read .*set-full"):
        create_dataset("hdf5", path=path).split("train")


@pytest.mark.parametrize("full", [1, 255])
def test_hdf5_of_emorl(tmp_path, full):
    labels = LABELS.clip(0)
    masks = (labels[:, None] == np.arange(4)[:, None, None])[..., None] * np.uint8(full)
    with h5py.File(tmp_path / "set.h5", "w") as file:
        for name, rows in [("train", slice(7)), ("test", slice(7, 10))]:
            file[f"{name}/imgs"], file[f"{name}/masks"] = CHANNELS_LAST[rows], masks[rows]
    dataset = create_dataset("hdf5", path=tmp_path / "set.h5")
    assert [len(dataset.split(name)) for name in SPLITS] == [6, 1, 3]
    assert np.array_equal(joined(dataset, "images"), IMAGES)
    assert np.array_equal(joined(dataset, "labels"), labels)


def write_records(path, images, masks):
    """As DeepMind wrote them: gzipped, with each byte as a string of its own."""
    writer = TFRecordWriter(str(path))
    for image, mask in zip(images, masks, strict=True):
        features = {"image": image, "mask": mask * np.uint8(255)}
        record = {k: (v.ravel().view("V1").tolist(), "byte") for k, v in features.items()}
        writer.write(record | {"visibility": (mask.any((1, 2)).astype(float).tolist(), "float")})
    writer.close()
    path.write_bytes(gzip.compress(path.read_bytes(), compresslevel=1))
    return path


def test_real_tetrominoes(shared):
    dataset = create_dataset("tetrominoes", path=shared / "data/tetrominoes")
    images, labels = joined(dataset, "images"), joined(dataset, "labels")
    assert images.shape == (10, 3, 35, 35)
    assert np.array_equal(images.any(axis=1), labels > 0)
    assert all(np.bincount(each.ravel()).tolist() == [925, 100, 100, 100] for each in labels)


@pytest.mark.parametrize(("channels", "entities"), [(1, 4), (3, 6), (3, 5)])
def test_multi_dsprites_has_its_entities_last(tmp_path, channels, entities):
    images = RANDOM.integers(256, size=(4, 64, 64, channels), dtype=np.uint8)
    labels = RANDOM.integers(entities, size=(4, 64, 64))
    path = write_records(tmp_path / "a.tfrecords", images, labels[..., None] == np.arange(entities))
    dataset = create_dataset("multi_dsprites", path=path, sizes=[2, 1, 1])
    assert np.array_equal(joined(dataset, "images", SPLITS[::-1]), images.transpose(0, 3, 1, 2))
    assert np.array_equal(joined(dataset, "labels", SPLITS[::-1]), labels)
    with pytest.raises(UserError, match="as Tetrominoes"):
        create_dataset("tetrominoes", path=path).split("test")
    with pytest.raises(UserError, match="too few"):
        create_dataset("multi_dsprites", path=path, sizes=[3, 1, 1]).split("train")


def test_clevr_is_cropped_and_can_be_filtered(tmp_path):
    images = RANDOM.integers(256, size=(4, 240, 320, 3), dtype=np.uint8)
    labels = np.stack([RANDOM.integers(count + 1, size=(240, 320)) for count in (3, 10, 6, 4)])
    labels[1, 29:221, 64:256] %= 7  # CLEVR6 counts the objects outside the crop too.
    masks = labels[:, None] == np.arange(11)[:, None, None]
    path = write_records(tmp_path / "clevr.tfrecords", images, masks)
    dataset = create_dataset("clevr", path=path)
    assert (dataset.image_shape, dataset.num_objects) == ((3, 128, 128), 6)
    assert len(joined(create_dataset("clevr", path=path, max_objects=6, reading=1), "images")) == 4
    six = create_dataset("clevr", path=path, size=None, max_objects=6)
    kept = np.s_[[0, 2, 3], 29:221, 64:256]
    assert np.array_equal(joined(six, "images", SPLITS[::-1]), images[kept].transpose(0, 3, 1, 2))
    assert np.array_equal(joined(six, "labels", SPLITS[::-1]), labels[kept])


def test_a_large_record_file_takes_the_usual_sizes(tmp_path, monkeypatch):
    monkeypatch.setattr("benchmark.datasets.readers.tfrecords.Tetrominoes.usual_sizes", (5, 2, 1))
    images, masks = np.zeros((10, 35, 35, 3), np.uint8), np.zeros((10, 4, 35, 35), bool)
    dataset = create_dataset("tetrominoes", path=write_records(tmp_path / "a", images, masks))
    assert [len(dataset.split(name)) for name in SPLITS] == [5, 2, 1]


def test_damaged_records_are_refused(tmp_path):
    images, masks = np.zeros((4, 35, 35, 3), np.uint8), np.zeros((4, 4, 35, 35), bool)
    path = write_records(tmp_path / "bad.tfrecords", images, masks)
    zipped, plain = path.read_bytes(), gzip.decompress(path.read_bytes())
    flipped = plain[:99] + b"x" + plain[100:]
    for content in (zipped[:-30], gzip.compress(plain[:-9]), gzip.compress(flipped), b"text"):
        path.write_bytes(content)
        with pytest.raises(UserError, match=r"bad\.tfrecords"):
            _ = create_dataset("tetrominoes", path=path).fingerprint


@pytest.mark.parametrize("name", ["npz", "hdf5", "tetrominoes"])
def test_memory_is_flat_at_ten_times_the_images(tmp_path, monkeypatch, name):
    for module in ("readers.stacks", "base"):
        monkeypatch.setattr(f"benchmark.datasets.{module}.CHUNK_BYTES", 200_000)
    peaks = []
    for count in (100, 100, 1000):  # The first round pays for the imports.
        path = tmp_path / f"{len(peaks)}.npz"
        images = np.full((count, 35, 35, 3), 9, np.uint8)
        labels = np.ones((count, 35, 35), np.uint8)
        if name == "npz":
            write_npz(path, Split(images, labels))
        elif name == "hdf5":
            with h5py.File(path, "w") as file:
                file["image"], file["mask"] = images, labels
        else:
            write_records(path, images[:1], [np.zeros((4, 35, 35), bool)])
            path.write_bytes(path.read_bytes() * count)
        tracemalloc.start()
        write_npz(tmp_path / "out.npz", create_dataset(name, path=path).split("train"))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


def test_objects_room_has_four_grounds(tmp_path):
    mask = np.tile(np.arange(6, dtype=np.uint8)[:, None, None], (3, 1, 6, 1))
    with h5py.File(path := tmp_path / "objects_room_train-full.hdf5", "w") as file:
        file["image"], file["mask"] = 40 * mask.repeat(3, 3), mask
    for options, expected in [({}, [0, 0, 0, 0, 1, 2]), ({"reading": 1}, [*range(6)])]:
        labels = create_dataset("hdf5", path=path, **options).split("test").labels
        assert labels[0, :, 0].tolist() == expected


@pytest.mark.parametrize("ids", [None, [1, 2], [0, 1, 2]])
def test_the_key_masks_serves_as_labels(tmp_path, ids):
    labels = RANDOM.integers(3, size=(5, 6, 7))
    masks = labels if ids is None else labels[:, None] == np.array(ids)[:, None, None]
    np.savez(tmp_path / "a.npz", images=labels / 2, masks=masks)
    assert np.array_equal(joined(create_dataset("npz", path=tmp_path), "labels"), labels)
