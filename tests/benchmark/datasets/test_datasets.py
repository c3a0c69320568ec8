"""The built-in datasets and their export."""

import gzip
import hashlib
import random
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
import torch
from torch.nn.functional import interpolate

from benchmark import export
from benchmark.cli import run_command
from benchmark.datasets import create_dataset
from benchmark.datasets.base import SPLITS, Dataset
from benchmark.datasets.generated import mnist_shape, sprites
from benchmark.evaluation import evaluate
from ocl_orthorf import UserError, create_model

# Of the first 64 images of each split. A change here parts new results from all stored ones.
FINGERPRINTS = {
    "mnist_shape": "59ba23a4e31d5a8f",
    "two_shapes": "ff1450e36fd11012",
    "three_shapes": "d79fe28916517da5",
    "four_shapes": "4223381af5e29dd2",
    "four_shapes_rgb": "9f9d215741a8dd30",
    "four_shapes_rgbd": "e897e7d2784cb80a",
    "shapes": "9e3aeb8bf8ddf718",
    "sem": "90ca19df4b2ec172",
    "sem_noisy": "9587171e831406eb",
}


@pytest.mark.parametrize("name", FINGERPRINTS)
def test_content_is_fixed_whatever_the_training_seed(name, tmp_path, monkeypatch):
    for seed in (0, 1):
        monkeypatch.setenv("OCL_ORTHORF_CACHE", str(tmp_path / str(seed)))
        torch.manual_seed(seed), np.random.seed(seed), random.seed(seed)
        assert create_dataset(name, limit=64).fingerprint == FINGERPRINTS[name]


@pytest.mark.parametrize("name", FINGERPRINTS)
def test_labels_agree_with_amodal_masks(name):
    dataset = create_dataset(name, limit=64)
    images, labels, amodal = dataset.split("val").batch(slice(None))
    assert images.shape == (64, *dataset.image_shape)
    assert images.min() >= 0 and images.max() <= 1
    assert amodal.shape[1] == labels.max() == dataset.num_objects
    assert torch.equal(labels == 0, ~amodal.any(1))
    for index in range(dataset.num_objects):
        assert amodal[:, index][labels == index + 1].all()
    if not name.startswith("sem"):
        assert torch.equal(labels == -1, amodal.sum(1) > 1)
    assert dataset.split_digest("val") == Dataset.split_digest(dataset, "val")


def test_sprites_have_the_published_pixel_counts():
    shapes = (sprites.SQUARE, sprites.DOWN_TRIANGLE, sprites.UP_TRIANGLE, sprites.CIRCLE)
    assert [shape.sum() for shape in shapes] == [120, 72, 72, 84]


def test_four_shapes_equals_the_released_test_file(shared):
    released = np.load(shared / "data/four_shapes/4Shapes_test.npz")
    images, labels, _ = create_dataset("four_shapes").split("test").batch(slice(None))
    assert np.array_equal(images, released["images"])
    assert np.array_equal(labels, released["labels"])


@pytest.mark.parametrize(
    ("name", "colours", "file"),
    [("four_shapes_rgb", 3, "RGBD_3_eval"), ("four_shapes_rgbd", 5, "RGBD_depth_5_eval")],
)
def test_coloured_shapes_equal_the_released_files(shared, name, colours, file):
    released = np.load(shared / f"data/four_shapes/4Shapes_{file}.npz")
    ours = create_dataset(name, colours=colours).draw(np.random.RandomState(4), 64)
    assert np.array_equal(ours.images, released["images"])
    assert np.array_equal(ours.labels, released["labels"])


def test_mnist_shape_shares_no_digit_between_splits():
    dataset = create_dataset("mnist_shape")
    digits = [{digit.tobytes() for digit in dataset.digits(name)} for name in SPLITS]
    assert [len(each) for each in digits] == [4000, 500, 500]
    assert len(set().union(*digits)) == 5000


def test_mnist_shape_full_follows_the_recipe(shared):
    content = gzip.decompress((shared / "data/mnist/train-images-idx3-ubyte.gz").read_bytes())
    digits = torch.tensor(np.frombuffer(content, np.uint8, offset=16).reshape(-1, 1, 28, 28)[:600])
    expected = interpolate(digits / 255, 32, mode="bilinear", align_corners=False).numpy()
    stream = np.random.RandomState(3)
    for (image,) in expected:
        sprite = (sprites.SQUARE, sprites.DOWN_TRIANGLE)[stream.randint(2)]
        row, column = (stream.randint(33 - side) for side in sprite.shape)
        image[row : row + sprite.shape[0], column : column + sprite.shape[1]][sprite] = 1
    dataset = create_dataset("mnist_shape_full", path=str(shared / "data/mnist"), limit=600)
    np.testing.assert_allclose(dataset.split("test").images, expected, atol=3e-7, rtol=0)


@pytest.fixture
def mnist_server(tmp_path, monkeypatch):
    """Serves a small file in MNIST's place on loopback, and yields its path."""
    content = bytes(16) + np.random.default_rng(0).bytes(10 * 28 * 28)
    file = tmp_path / "train-images-idx3-ubyte.gz"
    file.write_bytes(gzip.compress(content))
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("OCL_ORTHORF_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(mnist_shape, "MNIST_URL", f"http://127.0.0.1:{server.server_port}/")
    monkeypatch.setattr(mnist_shape, "MNIST_MD5", hashlib.md5(content).hexdigest())
    monkeypatch.setattr(mnist_shape, "MNIST_GZIP_MD5", hashlib.md5(file.read_bytes()).hexdigest())
    yield file
    server.shutdown()
    server.server_close()


def test_a_cut_off_download_is_fetched_again(mnist_server, tmp_path):
    digits = create_dataset("mnist_shape_full").digits("train")
    downloaded = tmp_path / "cache" / mnist_server.name
    downloaded.write_bytes(downloaded.read_bytes()[:100])
    assert np.array_equal(create_dataset("mnist_shape_full").digits("train"), digits)
    assert downloaded.read_bytes() == mnist_server.read_bytes()


def test_bad_mnist_is_refused_by_name(mnist_server):
    mnist_server.write_bytes(mnist_server.read_bytes()[:100])
    with pytest.raises(UserError, match=r"wrong checksum.*dataset\.path"):
        create_dataset("mnist_shape_full").split("val")
    with pytest.raises(UserError, match=f"Cannot read .*{mnist_server.name}"):
        create_dataset("mnist_shape_full", path=str(mnist_server)).split("val")
    mnist_server.write_bytes(gzip.compress(bytes(800)))
    with pytest.raises(UserError, match="is not MNIST's"):
        create_dataset("mnist_shape_full", path=str(mnist_server)).split("val")
    mnist_server.unlink()
    with pytest.raises(UserError, match="Cannot download"):
        create_dataset("mnist_shape_full").split("val")


def test_sem_variants_show_the_same_scenes_with_every_layer_visible():
    clean, noisy = (create_dataset(name, limit=1000).split("test") for name in ("sem", "sem_noisy"))
    assert np.array_equal(clean.labels, noisy.labels)
    assert np.array_equal(clean.amodal, noisy.amodal)
    assert not np.array_equal(clean.images, noisy.images)
    for layer in range(1, 5):
        visible = clean.labels == layer
        assert visible.mean(axis=(1, 2)).min() > 0.03
        assert not clean.amodal[:, layer:].any(axis=1)[visible].any()


@pytest.mark.parametrize(("name", "published"), [("sem", 0.843), ("sem_noisy", 0.338)])
def test_sem_is_as_hard_for_intensity_kmeans_as_the_papers(name, published):
    dataset = create_dataset(name, limit=64)
    model = create_model("kmeans", dataset.image_shape, dataset.num_objects)
    scores = evaluate(model, dataset.split("val")).metrics
    assert scores["ari_fg"] == pytest.approx(published, abs=0.025)


def test_export_writes_the_split_and_overwrites_only_when_asked(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("benchmark.datasets.base.CHUNK_BYTES", 20_000)
    out = tmp_path / "scenes.npz"
    arguments = ["dataset=sem", "dataset.limit=64", "split=val", f"out={out}"]
    assert run_command(export.main, arguments) == 0
    expected = create_dataset("sem", limit=64).split("val").batch(slice(None))
    with np.load(out) as written:
        assert written["images"].dtype == np.float32
        for key, value in expected._asdict().items():
            assert np.array_equal(written[key], value)
    out.write_text("mine")
    assert run_command(export.main, arguments) == 1
    assert "overwrite=true" in capsys.readouterr().err
    assert out.read_text() == "mine"
    assert run_command(export.main, [*arguments, "overwrite=true"]) == 0
    read_back = create_dataset("npz", path=out).split("train").batch(slice(10))
    assert all(torch.equal(a, b[:10]) for a, b in zip(read_back, expected, strict=True))
