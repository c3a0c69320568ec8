import math

import torch
from reference_step import read_reference_step

from baselines.cae import CAE, ComplexLayer
from baselines.phases import phase_points
from ocl_orthorf.rotating.skeleton import LayerPlan


def reference_key(name):
    for own, theirs in [("layers.", ""), ("map.", ""), ("norm.", ""), ("output_", "output.")]:
        name = name.replace(own, theirs)
    return name


def test_matches_a_step_of_the_authors_code(shared):
    model = CAE((1, 32, 32), 2, width=4).double()
    plans = [layer.map.plan for layer in model.layers]
    reference = read_reference_step(shared / "expected" / "cae_step.npz", plans)
    for name, parameter in model.named_parameters():
        parameter.data.copy_(reference[reference_key(name)])
    result = model(reference["images"])
    result.losses["reconstruction"].backward()

    found = {f"grad.{reference_key(name)}": p.grad for name, p in model.named_parameters()}
    assert set(found) == {key for key in reference if key.startswith("grad.")}
    found["loss"] = result.losses["reconstruction"][None]
    found["reconstruction"] = result.reconstruction
    found["z_final"] = model.output(reference["images"])[:2].permute(1, 0, 4, 2, 3)
    torch.testing.assert_close(found, {key: reference[key] for key in found}, atol=1e-9, rtol=0)


def test_terms_that_cancel_exactly_give_no_spike_in_the_gradient():
    layer = ComplexLayer(LayerPlan("conv", (1, 1, 1), (1, 1, 1))).eval()
    mapped = torch.tensor([0.0, 0.0, 9.0]).view(3, 1, 1, 1, 1).requires_grad_()
    layer.gate(mapped).sum().backward()
    assert 0 < mapped.grad.abs().max() < 10


def test_phase_decides_the_cluster_and_colour_does_not():
    magnitudes = torch.tensor([[1.0, 0, 0], [0, 2, 3], [1, 0, 0], [0.05, 0, 0], [1, 1, 1]])
    phases = torch.tensor([0.0, 0, math.pi / 2, math.pi / 2, 0])[:, None]
    values = torch.stack([magnitudes * phases.cos(), magnitudes * phases.sin()])[:, None, None]
    points = phase_points(values)[0, :, 0].T
    torch.testing.assert_close(points, torch.tensor([[1, 0], [1, 0], [0, 1], [0, 0.5], [1, 0]]))


def test_reconstructs_feature_maps_outside_the_unit_range():
    torch.manual_seed(0)
    model = CAE((6, 4, 4), 2, width=4, output_scale=3, output_shift=-2, feature_input=True)
    features = 5 * torch.randn(4, 6, 4, 4)
    assert model(features).reconstruction.min() < 0 < 1 < model(features).reconstruction.max()
    assert model.find_objects(features).labels.shape == (4, 4, 4)
