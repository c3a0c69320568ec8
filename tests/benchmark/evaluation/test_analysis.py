import numpy as np
import pytest
import torch
from oracles import Collapsed, Oracle, two_squares

from benchmark.datasets import Split
from benchmark.evaluation.analysis import OcclusionBin, analyse, phase_angles
from benchmark.evaluation.splits import Scenes, evaluate
from benchmark.figures.phase_space import principal_plane
from ocl_orthorf import Segmentation

SPLIT = two_squares(60)


def directions(*degrees):
    radians = torch.tensor(degrees, dtype=torch.float64).deg2rad()
    return torch.stack([radians.cos(), radians.sin()], 1)


def test_known_angles():
    # Two objects, then a background pixel, an overlap pixel, and an object's pixel with no vector.
    labels = torch.tensor([[[5, 5, 90, 90, 0, -1, 5]]])
    pixels = directions(-10, 10, 40, 80, 170, 200, 0) * torch.tensor([1, 3, 1, 1, 1, 1, 0])[:, None]
    latent = directions(0, 30, 90, 0) * torch.tensor([1, 5, 2, 0])[:, None]
    found = Segmentation(labels, objects=latent[None], features=pixels.T[None, :, None])
    angles = phase_angles(Scenes(torch.zeros(1, 1, 1, 7), labels, None, found, labels))
    assert {name: degrees.item() for name, degrees in angles.items()} == pytest.approx(
        {"latent": 60, "between_objects": 60, "within_objects": 15}
    )


@pytest.mark.parametrize("degrees", [(0, 20, 90, 130), (0, 70)])
def test_the_principal_plane_keeps_the_angles_of_vectors_in_a_plane(degrees):
    basis = torch.linalg.qr(torch.randn(6, 2, generator=torch.Generator().manual_seed(0))).Q
    vectors = directions(*degrees)
    points, origin = principal_plane(vectors @ basis.T.double())
    np.testing.assert_allclose(
        (points - origin) @ (points - origin).T, vectors @ vectors.T, atol=1e-6
    )


def test_a_perfect_model_is_orthogonal_and_completes_every_object():
    analysis = analyse(Oracle(), SPLIT)
    means = {name: each["mean"] for name, each in analysis.angle_summary().items()}
    assert means == pytest.approx({"latent": 90, "between_objects": 90, "within_objects": 0})
    hidden = (SPLIT.labels < 0).sum((1, 2)) / 64
    counts = np.histogram(hidden, [-1, 1e-9, 0.251, 0.501, 0.751, 1])[0]
    assert [each.objects for each in analysis.occlusion] == (2 * counts).tolist()
    assert analysis.occlusion[0] == OcclusionBin("0%", 0, None, None, None)
    assert analysis.occlusion[2] == OcclusionBin("25-50%", 2 * counts[2], 1, 1, 1)


def test_the_bins_add_up_to_the_scores():
    bins = [each for each in analyse(Collapsed(), SPLIT).occlusion if each.objects]
    metrics = evaluate(Collapsed(), SPLIT).metrics
    assert sum(b.objects * b.visible_iou for b in bins) / 120 == pytest.approx(metrics["mbo"])
    assert sum(b.objects * b.amodal_iou for b in bins) / 120 == pytest.approx(metrics["mbo_amodal"])


def test_an_object_in_front_is_not_hidden_whatever_the_order_of_the_masks():
    images = np.array([[[[0.25, 0.25, 0.75, 0.25, 0]]]], np.float32)
    labels = np.array([[[7, 7, 40, 7, 0]]])
    amodal = np.array(
        [[[[0, 0, 1, 0, 0]], [[0, 0, 0, 0, 0]], [[1, 1, 1, 1, 0]], [[0, 0, 1, 1, 0]]]]
    )
    bins = analyse(Oracle((1, 1, 5)), Split(images, labels, amodal.astype(bool))).occlusion
    assert bins[0] == OcclusionBin("0%", 1, 1, 1, None)
    assert bins[1] == OcclusionBin("0-25%", 1, 1, 1, 1)
    assert (bins[4].objects, bins[4].visible_iou) == (1, None)


def test_without_labels_only_the_latent_is_measured():
    analysis = analyse(Oracle(), Split(SPLIT.images))
    assert (list(analysis.angles), analysis.occlusion) == (["latent"], [])
