import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from ocl_orthorf import UserError
from ocl_orthorf.clustering import kmeans


def rotating_features(count, noise, dimensions=8, points=300, seed=0):
    """Unit vectors around four orthogonal directions, and 70% zeros."""
    generator = torch.Generator().manual_seed(seed)
    directions = torch.eye(dimensions)[torch.randint(4, (count, points), generator=generator)]
    vectors = directions + noise * torch.randn(directions.shape, generator=generator)
    present = torch.rand(count, points, 1, generator=generator) < 0.3
    return torch.nn.functional.normalize(vectors, dim=2) * present


def inertia(points, labels):
    return sum(points[labels == each].var(0).sum() * (labels == each).sum() for each in set(labels))


def reference(points, k):
    return KMeans(k, n_init=10, random_state=0).fit(points)


def test_separate_clusters_are_those_of_scikit_learn():
    points = rotating_features(10, noise=0.1)
    for each, labels in zip(points.numpy(), kmeans(points, 5).numpy(), strict=True):
        assert adjusted_rand_score(reference(each, 5).labels_, labels) == 1


@pytest.mark.parametrize(
    "points",
    [
        rotating_features(25, noise=0.6),
        torch.randint(40, (25, 300, 1), generator=torch.Generator().manual_seed(0)) ** 2 / 1600,
        torch.randn(25, 100, 40, generator=torch.Generator().manual_seed(0)),
    ],
    ids=["overlapping", "repeated", "structureless"],
)
def test_hard_problems_reach_the_inertia_of_scikit_learn(points):
    pairs = zip(points.double().numpy(), kmeans(points, 5).numpy(), strict=True)
    ratios = [inertia(each, labels) / reference(each, 5).inertia_ for each, labels in pairs]
    assert np.mean(ratios) < 1.005
    assert max(ratios) < 1.08


@given(st.integers(0, 999), st.integers(1, 7), st.integers(1, 60))
def test_labels_depend_on_nothing_but_an_images_kept_points(seed, k, count):
    points = rotating_features(6, noise=0.5, points=count, seed=seed)
    keep = torch.rand(6, count, generator=torch.Generator().manual_seed(seed + 1)) < 0.8
    rng = torch.get_rng_state()
    labels = kmeans(points, k, keep)
    assert torch.equal(rng, torch.get_rng_state())
    assert torch.equal(labels == k, ~keep)
    alone = [kmeans(each[None], k, kept[None]) for each, kept in zip(points, keep, strict=True)]
    assert torch.equal(torch.cat(alone), labels)
    assert torch.equal(kmeans(points.where(keep[..., None], 1e6), k, keep), labels)


def test_many_images_get_the_labels_they_get_in_few():
    points = rotating_features(400, noise=0.5)
    assert torch.equal(kmeans(points, 5)[-30:], kmeans(points[-30:], 5))


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_scale_offset_and_type_do_not_matter(scale):
    points = rotating_features(4, noise=0.1)
    with torch.autocast("cpu"):
        moved = kmeans((points.double() + 1e9) * scale, 5)
    assert torch.equal(moved, kmeans(points, 5))


def test_fewer_distinct_points_than_clusters():
    points = torch.tensor([[0.0, -0.0, 1, 1, 0], [3, 3, 3, 3, 3]])[..., None]
    two, one = kmeans(points, 4).tolist()
    assert adjusted_rand_score(two, [0, 0, 1, 1, 0]) == 1
    assert len(set(one)) == 1
    assert kmeans(points, 4, torch.zeros(2, 5, dtype=torch.bool)).unique().tolist() == [4]


def test_nan_is_an_error():
    with pytest.raises(UserError, match="NaN"):
        kmeans(torch.tensor([[[0.0], [torch.nan], [1.0]]]), 2)
