import pytest
import torch
from sklearn.metrics import adjusted_rand_score

from ocl_orthorf import create_model


@pytest.mark.parametrize("name", ["kmeans", "histogram"])
@pytest.mark.parametrize("noise", [0, 0.02])
def test_separates_grey_levels_from_black_to_white(name, noise):
    torch.manual_seed(0)
    truth = torch.randint(3, (2, 1, 40, 40))
    images = (torch.tensor([0, 0.4, 1])[truth] + noise * torch.randn(truth.shape)).clamp(0, 1)
    found = create_model(name, (1, 40, 40)).segment(images).labels
    for expected, labels in zip(truth, found, strict=True):
        assert adjusted_rand_score(expected.flatten(), labels.flatten()) == 1


def test_histogram_keeps_the_most_prominent_peaks():
    images = torch.tensor([0.0] * 5 + [0.3] + [0.6] + [0.8] * 4).view(1, 1, 1, -1)
    labels = create_model("histogram", (1, 1, 11), 1).segment(images).labels
    assert labels.flatten().tolist() == [0] * 6 + [1] * 5


@pytest.mark.parametrize("name", ["kmeans", "histogram"])
def test_a_blank_image_is_one_segment(name):
    assert not create_model(name).segment(torch.full((1, 1, 32, 32), 0.5)).labels.any()
