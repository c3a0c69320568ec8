import pytest
import torch

from benchmark.datasets import create_dataset
from ocl_orthorf import create_model, load_model
from ocl_orthorf.building import restore_model
from ocl_orthorf.checkpoint import read_checkpoint
from ocl_orthorf.levelling import fit_ground, level
from ocl_orthorf.readout import Readout
from ocl_orthorf.readout.ground import foreground

Y, X = torch.meshgrid(*[torch.linspace(-1, 1, 32)] * 2, indexing="ij")
NOISE = torch.randn(32, 1, 32, 32, generator=torch.Generator().manual_seed(0))
EXPOSURES = {
    "dim": lambda images: 0.6 * images,
    "negative": lambda images: 1 - images,
    "faint": lambda images: 0.5 + 0.08 * images,
    "shaded": lambda images: 0.7 + 0.15 * Y - 0.1 * X - 0.3 * images,
    "vignetted": lambda images: 0.9 - 0.15 * (Y**2 + X**2) - 0.4 * images,
    "noisy": lambda images: 0.2 + 0.5 * images + 0.02 * NOISE,
}


def scenes(name="four_shapes"):
    return create_dataset(name, limit=32).split("test").batch(slice(None))


@pytest.mark.parametrize("name", ["four_shapes", "four_shapes_rgb", "mnist_shape"])
def test_white_on_black_is_left_exactly_as_it_is(name):
    images = scenes(name).images
    assert torch.equal(level(images, "ground").images, images)
    rules = (foreground(images, Readout(ground_rule=rule)) for rule in ("fitted", "median"))
    assert torch.equal(*rules)


@pytest.mark.parametrize("exposure", EXPOSURES)
def test_any_ground_becomes_black_and_comes_back(exposure):
    clean = scenes().images
    images = EXPOSURES[exposure](clean)
    levelled = level(images, "ground")
    slack = 0.04 if exposure == "noisy" else 0.002
    assert (levelled.images - clean).abs().mean() < slack
    assert (levelled.restore(levelled.images) - images).abs().mean() < slack
    assert (foreground(images, Readout()) == (clean[:, 0] > 0)).float().mean() > 0.999


@pytest.mark.parametrize("exposure", EXPOSURES)
def test_a_levelled_model_reads_and_trains_alike_at_any_exposure(exposure):
    saved = read_checkpoint("orthorf-four_shapes")
    config = saved.config | {"train": {"levelling": "ground"}}
    model, (clean, truth, _) = restore_model(saved.model_copy(update={"config": config})), scenes()
    images = EXPOSURES[exposure](clean)
    found, wanted = model.segment(images), load_model("orthorf-four_shapes").segment(clean)
    assert (found.labels == wanted.labels)[truth > 0].float().mean() > 0.98
    assert (found.reconstruction - images).square().mean() < 0.002
    assert model(images).losses["reconstruction"] < 0.01


def test_objects_may_cover_most_of_the_image():
    images = torch.zeros(1, 1, 32, 32)
    images[..., 2:30, 2:30] = 0.8
    assert torch.equal(foreground(images, Readout()), images[:, 0] > 0)


@pytest.mark.parametrize("name", ["sem_noisy", "gratings"])
def test_without_a_plain_ground_no_pixel_is_ruled_out(name):
    images = scenes(name).images
    assert foreground(images, Readout()).all()
    assert create_model("orthorf", images.shape[1:], 3, width=2).segment(images).labels.all()


def test_range_removes_the_exposure():
    images = scenes("sem").images
    one, other = level(images, "range"), level(0.3 + 0.2 * images, "range")
    torch.testing.assert_close(one.images, other.images, atol=1e-5, rtol=0)
    torch.testing.assert_close(one.restore(one.images), images, atol=0.01, rtol=0)


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 1, 9), (1, 2, 2), (2, 200, 70)])
@pytest.mark.parametrize("value", [0.0, 0.4, 1.0])
def test_a_blank_image_of_any_size_holds_nothing(shape, value):
    images = torch.full((2, *shape), value)
    assert not level(images, "ground").images.any() and not level(images, "range").images.any()
    assert fit_ground(images).is_plain().all()


def test_noise_alone_is_not_blown_up_into_objects():
    assert level(0.5 + 0.05 * NOISE, "ground").images.mean() < 0.002


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64])
def test_an_image_is_levelled_by_itself_in_any_precision(dtype):
    clean = scenes().images[:4]
    mixed = torch.cat([clean, EXPOSURES["shaded"](clean)]).to(dtype)
    together = level(mixed, "ground").images
    alone = torch.cat([level(each[None], "ground").images for each in mixed])
    assert together.dtype == dtype
    torch.testing.assert_close(together, alone)
