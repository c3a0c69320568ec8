from dataclasses import replace

import pytest
import torch
from oracles import Collapsed, Oracle, two_squares

from benchmark.evaluation.probe import probe
from ocl_orthorf import UserError

SPLIT = replace(two_squares(200), classes=two_squares(200).labels)


class KnowsPlaces(Oracle):
    def find_objects(self, images):
        found = super().find_objects(images)
        masks = found.amodal.flatten(2).float()
        return replace(found, objects=masks @ torch.cartesian_prod(*[torch.arange(16.0)] * 2))


def test_the_probe_finds_what_a_vector_holds_and_no_more():
    kinds, places = (
        probe(model, SPLIT.take(slice(100)), SPLIT.take(slice(100, 200)))
        for model in (Oracle(), KnowsPlaces())
    )
    assert kinds["class"] == 1 and kinds["colour"] > 0.99 and kinds["position"] < 0.05
    assert places["class"] < 0.65 and places["position"] > 0.8
    assert kinds["class_control"] == 0.5 and abs(kinds["position_control"]) < 0.05


def test_a_model_without_vectors_is_refused():
    with pytest.raises(UserError, match="`objects` or `features`"):
        probe(Collapsed(), SPLIT, SPLIT)
