"""The in-place forms that score on a CPU, against the plain layer."""

import pytest
import torch

from benchmark.speed.timing import without_kernels
from ocl_orthorf import create_model
from ocl_orthorf.kernels.proof import relative_error


@pytest.mark.parametrize("shape", [(1, 8, 8), (3, 11, 14), (6, 9, 9)])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"competition": False},
        {"competition_warmup": [0, 4], "negative_slope": 0.1, "architecture": "large_kernels"},
    ],
)
@pytest.mark.parametrize("step", [2, 9])
def test_they_give_the_plain_layers_output(shape, options, step):
    torch.manual_seed(0)
    model = create_model("orthorf", shape, width=4, **options).double()
    images = torch.rand(5, *shape).double() * (torch.rand(5, *shape) > 0.5)
    model.set_progress(torch.tensor(step))
    with torch.no_grad():
        for layer in model.autoencoder.layers:
            layer.norm.shift.uniform_(-0.1, 0.5)
        model.autoencoder.layers[-1].norm.shift.fill_(0.5)
        found = model.eval().activations(images)
        with without_kernels():
            expected = model.activations(images)
    for name, value in vars(found).items():
        assert relative_error(value, getattr(expected, name)) < 1e-10
