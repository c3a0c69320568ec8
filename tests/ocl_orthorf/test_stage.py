"""The read-out as a whole, on maps whose right answer is known."""

import numpy as np
import pytest
import torch

from benchmark.datasets import Split
from benchmark.evaluation import evaluate
from ocl_orthorf import TrainingOutput, UserError, create_model
from ocl_orthorf.readout import CLUSTERS
from ocl_orthorf.readout.axes import Axes
from ocl_orthorf.readout.model import ReadoutModel
from ocl_orthorf.readout.stage import Maps

LABELS = np.zeros((1, 24, 24), int)
LABELS[0, 5:9, 5:9], LABELS[0, 5:9, 10:14] = 1, 2
LABELS[0, 5:9, 9] = -1


class Known(ReadoutModel):
    """Each grey, in quarters, has a row of `table` as its direction."""

    has_axes = True

    def __init__(self, table, **options):
        super().__init__((1, 24, 24), 2, CLUSTERS.updated(**options))
        self.table = torch.tensor(table, dtype=torch.float32)

    def forward(self, images):
        return TrainingOutput({})

    def maps(self, images):
        vectors = self.table[(images[:, 0] * 4).round().long()]
        raw = vectors.movedim(3, 0)[..., None]
        axes = Axes(raw, torch.zeros(len(raw), 1), raw.norm(dim=0))
        return Maps(vectors.movedim(3, 1), images, axes=axes)


def scores(model, labels=LABELS, protocol="fair", greys=None):
    images = (labels % 4 if greys is None else greys)[:, None] / 4
    return evaluate(model, Split(images.astype("f4"), labels), protocol).metrics


@pytest.mark.parametrize("ground", [[0, 0, 0], [0, 0, 1]])
@pytest.mark.parametrize("readout", ["kmeans", "threshold"])
@pytest.mark.parametrize("views", [1, 4])
def test_without_a_margin_the_ground_does_not_crowd_out_the_objects(ground, readout, views):
    table = [ground, [1, 0, 0], [0, 1, 0], [0, 1, 0]]
    found = scores(Known(table, readout=readout, split_pieces=True, views=views))
    assert found["ari_fg"] == found["mbo"] == 1
    assert scores(Known(table, split_pieces=True, piece_rules=1))["ari_fg"] == 0


def test_nor_does_a_ground_in_two_halves():
    greys = np.where((LABELS == 0) & (np.arange(24)[:, None] >= 12), 4, LABELS % 4)
    model = Known([[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    model.num_objects = 3
    assert scores(model.with_readout(split_pieces=True, views=3), greys=greys)["ari_fg"] == 1


@pytest.mark.parametrize("options", [{"split_pieces": True}, {"views": 3}])
def test_the_paper_protocol_applies_to_pieces_and_views(options):
    # The overlap lies so far out that k-means spends a cluster on it, and merges the objects.
    model = Known([[0], [10], [11], [100]], foreground_margin=0.1, **options)
    labels = np.pad(LABELS[:, :, :9], ((0, 0), (0, 0), (0, 15)))
    labels[0, 9:13, 5:9], labels[0, 13, 5:9] = 2, -1
    assert scores(model, labels)["ari_fg"] == 0
    assert scores(model, labels, "paper")["ari_fg"] == 1


def test_views_vote_without_pieces_too():
    class ByPlace(Known):
        def maps(self, images):
            merged = images[:, 0, 5, 5] == 0.25  # Only in the view that is not shifted.
            return super().maps(
                images.clamp(max=0.25) if merged.all() and images[0, 0, 8, 8] else images
            )

    table = [[0, 0], [1, 0], [0, 1], [0, 1]]
    model = ByPlace(table, readout="threshold", foreground_margin=0.1, view_agreement=0.7)
    assert scores(model)["ari_fg"] == 0
    assert scores(model.with_readout(views=8))["ari_fg"] == 1


@pytest.mark.parametrize("name", ["cae", "dbm"])
def test_a_model_without_axes_refuses_to_read_them(name):
    with pytest.raises(UserError, match="takes readout=kmeans"):
        create_model(name, (1, 8, 8), readout="threshold")
