import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from reference_step import read_reference_step
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from ocl_orthorf import create_model
from ocl_orthorf.equations import direction
from ocl_orthorf.rotating.layer import RotatingLayer, pack
from ocl_orthorf.rotating.normalisation import Normalisation
from ocl_orthorf.rotating.skeleton import ARCHITECTURES, LinearMap, plan_layers

seeds = st.integers(0, 2**16)
competitions = st.sampled_from([0.0, 1.0, torch.tensor(0.3, dtype=torch.float64)])
permutations = st.integers(2, 6).flatmap(lambda n: st.permutations(range(n)))
plans = st.sampled_from(plan_layers((2, 9, 12), width=3))


def random_layer(plan, components, seed, negative_slope=0.0):
    torch.manual_seed(seed)
    layer = RotatingLayer(plan, components, negative_slope).double()
    return layer, torch.randn(components, 3, *plan.source, dtype=torch.float64)


def test_rf_takes_the_same_step_as_the_authors_code(shared):
    expected = read_reference_step(shared / "expected/rf_step.npz", plan_layers((1, 32, 32), 4))
    model = create_model("rf", width=4, components=3).double()
    network = model.autoencoder
    parameters = {"output.scale": network.output_scale, "output.shift": network.output_shift}
    for i, layer in enumerate(network.layers):
        parameters[f"{i}.weight"], parameters[f"{i}.bias"] = layer.map.weight, layer.bias
        parameters[f"{i}.gain"], parameters[f"{i}.shift"] = layer.norm.gain, layer.norm.shift
    assert len(parameters) == len(list(model.parameters()))
    for name, parameter in parameters.items():
        parameter.detach().copy_(expected[name])

    found = model.activations(expected["images"])
    (loss,) = model(expected["images"]).losses.values()
    loss.backward()

    ours = {f"grad.{name}": parameter.grad for name, parameter in parameters.items()}
    ours |= {"latent": found.latent, "reconstruction": found.reconstruction, "loss": loss[None]}
    ours["z_final"] = found.output[:-1].permute(1, 0, 4, 2, 3)
    torch.testing.assert_close(ours, {key: expected[key] for key in ours}, atol=1e-9, rtol=0)


@given(plans, permutations, competitions, seeds)
def test_a_layer_is_equivariant_only_if_its_bias_is_permuted_too(plan, order, competition, seed):
    layer, vectors = random_layer(plan, len(order), seed)
    expected = layer(pack(vectors), competition)[order]

    with_fixed_bias = layer(pack(vectors[order]), competition)[:-1]
    layer.bias.data = layer.bias.data[order]

    torch.testing.assert_close(layer(pack(vectors[order]), competition)[:-1], expected)
    assert torch.allclose(with_fixed_bias, expected) == (order == sorted(order))


@given(plans, permutations, competitions, seeds)
def test_a_layer_with_one_bias_for_all_components_is_equivariant(plan, order, competition, seed):
    layer, vectors = random_layer(plan, len(order), seed)
    layer.bias.data[:] = layer.bias.data[0].clone()
    expected = layer(pack(vectors), competition)[order]
    torch.testing.assert_close(layer(pack(vectors[order]), competition)[:-1], expected)


@given(permutations, competitions, seeds)
def test_the_network_is_equivariant_with_biases_and_lifted_input_permuted(order, competition, seed):
    torch.manual_seed(seed)
    network = create_model(
        "orthorf", (1, 9, 8), width=3, components=len(order)
    ).autoencoder.double()
    images = torch.rand(3, 1, 9, 8, dtype=torch.float64)
    lifted = images.new_zeros(len(order), 3, 9, 8, 1)
    lifted[0] = images.permute(0, 2, 3, 1)
    expected = network(images, competition)

    def permuted_pass():
        code = network.encode(network.layers[0].map(pack(lifted[order])), competition)
        return network.decode(code, competition)

    with_fixed_bias = permuted_pass()
    for layer in network.layers:
        layer.bias.data = layer.bias.data[order]
    found = permuted_pass()

    torch.testing.assert_close(found.output[:-1], expected.output[order])
    torch.testing.assert_close(found.latent, expected.latent[:, order])
    torch.testing.assert_close(found.reconstruction, expected.reconstruction)
    assert torch.allclose(with_fixed_bias.raw, expected.raw[order]) == (order == sorted(order))


@given(plans, st.integers(2, 6), competitions, st.sampled_from([0.0, 0.01]), seeds)
def test_an_output_is_as_long_as_its_gated_magnitude(plan, n, competition, slope, seed):
    layer, vectors = random_layer(plan, n, seed, slope)
    bound = (layer.map(vectors).norm(dim=0) + layer.map(vectors.norm(dim=0))) / 2
    gated = nn.functional.leaky_relu(layer.norm(bound.reshape(-1, plan.features)), slope)

    output = layer(pack(vectors), competition)

    torch.testing.assert_close(output[:-1].norm(dim=0), gated.abs().view(output.shape[1:]))
    torch.testing.assert_close(output[-1], output[:-1].norm(dim=0))


def test_competition_is_the_normalised_softmax():
    psi = torch.randn(4, 50, generator=torch.Generator().manual_seed(0)) * 40
    expected = nn.functional.normalize((psi - psi.mean(0)).softmax(0), dim=0)
    torch.testing.assert_close(direction(psi, 1.0), expected)
    torch.testing.assert_close(direction(psi, torch.tensor(1.0)), expected)
    torch.testing.assert_close(direction(psi, torch.tensor(0.0)), direction(psi, 0.0))


def test_batch_normalisation_is_pytorchs():
    torch.manual_seed(0)
    ours, theirs = Normalisation(5, per_row=False), nn.BatchNorm1d(5)
    for training in (True, True, False):
        values = torch.randn(7, 5) * 3 + 1
        torch.testing.assert_close(ours.train(training)(values), theirs.train(training)(values))


@given(st.sampled_from(["orthorf", "rf"]), st.integers(2, 6), st.booleans(), seeds)
def test_gradients_are_finite_on_black_images(name, n, bf16, seed):
    torch.manual_seed(seed)
    aids = {"balance_weight": 0.02, "competition_warmup": [0, 9]} if name == "orthorf" else {}
    model = create_model(name, (1, 8, 8), width=4, components=n, **aids)
    model.set_progress(torch.tensor(seed % 12))
    with torch.autocast("cpu", enabled=bf16):
        sum(model(torch.zeros(2, 1, 8, 8)).losses.values()).backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@given(st.integers(1, 4), st.integers(1, 21), st.integers(1, 21), st.integers(2, 7))
def test_any_image_size_and_channel_count(architecture, channels, height, width, n):
    shape = (channels, height, width)
    model = create_model("orthorf", shape, width=2, components=n, architecture=architecture)
    images = torch.rand(2, *shape)
    found = model.segment(images)
    assert model(images).reconstruction.shape == images.shape
    assert found.labels.shape == (2, height, width)
    assert found.amodal.shape == (2, n, height, width)


def test_a_plan_counts_its_products_as_pytorch_does():
    for plan in plan_layers((3, 13, 10), 4):
        with FlopCounterMode(display=False) as counter:
            LinearMap(plan)(torch.rand(1, *plan.source))
        assert 2 * plan.products == counter.get_total_flops()
