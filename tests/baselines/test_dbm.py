import pytest
import torch

from baselines.dbm import DBM, synchronise
from baselines.rbm import RBM, Links, local_fields


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_fields_are_the_windows_of_a_convolution():
    images = torch.rand(1, 2, 5, 7)
    fields = local_fields((2, 5, 7), (2, 3), (1, 4, 5))
    expected = torch.nn.functional.conv2d(images, torch.ones(1, 2, 2, 3))
    torch.testing.assert_close(images.flatten()[fields].sum(1), expected.flatten())


@pytest.mark.parametrize("shape", [(1, 32, 32), (3, 35, 90), (1, 3, 200)])
def test_every_pixel_is_in_some_field(shape):
    first = DBM(shape, 2, top_units=1).layers[0]
    assert len(first.fields.unique()) == len(first.visible_bias)


def test_gradient_estimates_that_of_the_exact_likelihood():
    machine = RBM(4, torch.arange(4).repeat(3, 1), chains=20000, initial_bias=0)
    machine.weight.data.normal_()
    data = torch.tensor([[1.0, 1, 0, 0], [0, 0, 1, 1]])
    visible, hidden = (torch.cartesian_prod(*[torch.tensor([0.0, 1])] * n) for n in (4, 3))

    def log_weight(states):
        joint = (states @ machine.weight.T + machine.hidden_bias) @ hidden.T
        return joint.logsumexp(1) + states @ machine.visible_bias

    exact = log_weight(visible).logsumexp(0) - log_weight(data).mean()
    # Single steps reach the model's distribution only because the chains persist.
    for _ in range(20):
        estimate, _ = machine(data, gibbs_steps=1)
    found, expected = (
        torch.autograd.grad(x, list(machine.parameters())) for x in (estimate, exact)
    )
    torch.testing.assert_close(found, expected, atol=0.015, rtol=0)


@pytest.mark.parametrize(("step", "learning"), [(0, 0), (9, 0), (10, 1), (20, 2), (999, 2)])
def test_one_layer_learns_at_a_time(step, learning):
    model = DBM((1, 12, 12), 2, top_units=4, steps_per_layer=10, chains=2)
    model.set_progress(torch.tensor(step))
    sum(model(torch.rand(2, 1, 12, 12)).losses.values()).backward()
    assert [i for i, layer in enumerate(model.layers) if layer.weight.grad.any()] == [learning]


def test_agreeing_phases_excite_as_in_a_real_net_and_opposed_ones_less():
    agreeing, opposed, inhibiting = [0.0, 4, 4], [0.0, 0, 4], [0.0, -4, -4]
    states = synchronise(
        torch.tensor([agreeing, opposed, inhibiting])[..., None], torch.tensor(-1.0)
    )[..., 0].T
    torch.testing.assert_close(states[2], torch.tensor([3.0, 1, -1]).sigmoid())
    torch.testing.assert_close(states[:2, 0], torch.tensor([0, states[2, 0]]))


def test_sparse_links_equal_the_trained_matrix():
    for layer in DBM((2, 19, 40), 2, top_units=3).layers:
        links, matrix = Links(layer), layer.matrix()
        hidden, visible = (torch.randn(size, 5) for size in matrix.shape)
        torch.testing.assert_close(links.up(visible), matrix @ visible)
        torch.testing.assert_close(links.down(hidden), matrix.T @ hidden)


def test_persistent_chains_are_part_of_the_saved_state():
    model = DBM((1, 8, 8), 2, top_units=3, chains=4, initial_bias=0)
    model(torch.rand(2, 1, 8, 8))
    assert model.state_dict()["layers.0.chains"].any()
