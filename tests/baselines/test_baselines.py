"""What every baseline owes the trainer and the evaluator."""

import copy

import pytest
import torch

from ocl_orthorf import UserError, create_model

SMALL = {
    "cae": {"width": 4},
    "ae": {"width": 4},
    "slot_attention": {"width": 8, "slot_size": 8, "decoder_width": 8, "iterations": 2},
    "akorn": {"width": 16, "heads": 2, "iterations": 2},
    "itrsa": {"width": 16, "heads": 2, "iterations": 2},
    "dbm": {"top_units": 8, "chains": 4, "gibbs_steps": 1, "iterations": 3, "steps_per_layer": 0},
    "kmeans": {},
    "histogram": {},
}
LEARNED = [name for name, options in SMALL.items() if options]


def small_model(name, shape=(3, 13, 18), **options):
    torch.manual_seed(0)
    return create_model(name, shape, 2, **SMALL[name] | options), torch.rand(5, *shape)


def gradients(model, images, forward=None):
    model.set_progress(torch.tensor(0))
    loss = sum((model if forward is None else forward)(images).losses.values())
    names, parameters = zip(*model.named_parameters(), strict=True)
    return dict(zip(names, torch.autograd.grad(loss, parameters), strict=True))


@pytest.mark.parametrize("name", SMALL)
@pytest.mark.parametrize("shape", [(1, 1, 1), (4, 3, 37), (3, 13, 18)])
def test_masks_depend_on_the_image_alone(name, shape):
    model, images = small_model(name, shape)
    model, images = model.double(), images.double()
    model(images)
    random_state = torch.get_rng_state()
    labels = model.segment(images).labels
    assert torch.equal(torch.get_rng_state(), random_state)
    assert labels.shape == (5, *shape[1:])
    assert 0 <= labels.min() <= labels.max() <= 2
    torch.manual_seed(1)
    assert torch.equal(torch.cat([model.segment(part).labels for part in images.split(2)]), labels)


@pytest.mark.parametrize("name", LEARNED)
def test_saved_state_gives_the_same_masks_under_another_seed(name):
    model, images = small_model(name)
    model(images)
    torch.manual_seed(1)
    loaded = create_model(name, model.image_shape, 2, **SMALL[name])
    loaded.load_state_dict(model.state_dict())
    assert torch.equal(loaded.segment(images).labels, model.segment(images).labels)


@pytest.mark.parametrize("name", LEARNED)
def test_no_parameter_is_dead(name):
    model, images = small_model(name)
    idle = {key for key, gradient in gradients(model, images).items() if not gradient.any()}
    # CAE's loss reads only the magnitude of its last layer.
    assert idle == ({"layers.11.phase_bias"} if name == "cae" else set())


@pytest.mark.parametrize("name", LEARNED)
@pytest.mark.parametrize("brightness", [0, 1])
def test_gradients_are_finite_in_bf16(name, brightness):
    model, images = small_model(name)
    found = gradients(model, brightness * images, torch.autocast("cpu", torch.bfloat16)(model))
    assert all(gradient.isfinite().all() for gradient in found.values())


@pytest.mark.parametrize("name", LEARNED)
def test_training_pass_traces_as_one_graph(name):
    model, images = small_model(name, **{"iterations": 1} if "iterations" in SMALL[name] else {})
    twin = copy.deepcopy(model)
    torch.manual_seed(1)
    expected = gradients(model, images)
    torch.manual_seed(1)
    traced = torch.compile(twin, backend="aot_eager", fullgraph=True, dynamic=False)
    torch.testing.assert_close(gradients(twin, images, traced), expected, atol=1e-4, rtol=1e-3)
    torch.testing.assert_close(twin.state_dict(), model.state_dict())


@pytest.mark.parametrize("name", LEARNED)
def test_training_pass_stays_on_the_device(name):
    """A tensor made without naming its device lands on the default one, and will not mix."""
    model, images = small_model(name)
    with torch.device("meta"):
        assert all(loss.is_cpu for loss in model(images).losses.values())


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("cae", {"width": 0}, "width must be at least 1"),
        ("slot_attention", {"decoder": "mpl"}, "mlp"),
        ("slot_attention", {"slots": 1}, "slots must be at least 2"),
        ("akorn", {"components": 3}, "multiple of components"),
        ("akorn", {"tiles": 3}, "must divide patch_size"),
        ("itrsa", {"heads": 5}, "multiple of twice the heads"),
        ("itrsa", {"average_decay": 1}, "average_decay"),
        ("itrsa", {"image_shape": (3, 512, 512)}, "raise model.patch_size"),
        ("dbm", {"image_shape": (3, 512, 512)}, "at most 65536 values"),
        ("histogram", {"smoothing": -1}, "smoothing must be at least 0"),
    ],
)
def test_impossible_options_are_refused_by_name(name, options, cause):
    with pytest.raises(UserError, match=cause):
        create_model(name, **options)
