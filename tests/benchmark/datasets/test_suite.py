import numpy as np
import pytest

from benchmark.configuration import compose_config
from benchmark.datasets import create_dataset
from benchmark.datasets.conformance import check_dataset
from benchmark.datasets.generated.suite import HELD_OUT

SUITE = ["outlines", "shaded_outlines", "colour_shapes", "gratings", *HELD_OUT]


@pytest.mark.parametrize("name", SUITE)
def test_labels_lie_within_their_whole_objects_and_no_recipe_names_the_family(name):
    assert check_dataset(lambda: create_dataset(name, limit=20)) == []
    data = create_dataset(name, limit=20)
    test = data.split("test")
    assert np.array_equal(test.labels != 0, test.amodal.any(1))
    for label in range(1, data.num_objects + 1):
        assert test.amodal[:, label - 1][test.labels == label].all()
    assert not np.array_equal(test.images, data.split("val").images)
    assert compose_config([f"dataset={name}"])["by_scenes"]
