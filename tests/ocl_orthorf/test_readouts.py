import pytest
import torch

from ocl_orthorf.readout import Readout, axes, ground
from ocl_orthorf.readout.pieces import bridged_masks, split_into_pieces
from ocl_orthorf.readout.views import agreed_objects, view_shifts


def picture(*rows):
    return torch.tensor([[[int(c) for c in row.replace(".", "0")] for row in rows]])


LABELS = picture("...2...", "...2...", "1112111", "...2...", "...2...")
BAR = picture(".......", ".......", "1111111", ".......", ".......").bool()
POST = LABELS == 2


def test_a_hidden_part_comes_back_at_any_scale_and_idle_noise_does_not():
    noise = 0.05 * torch.rand(1, 5, 7, generator=torch.Generator().manual_seed(0))
    faint_on_the_ground = torch.zeros(1, 5, 7)
    faint_on_the_ground[0, 0, 0] = 0.5
    raw = torch.stack([BAR + faint_on_the_ground, 2.0 * POST, noise])[..., None]
    for scale, level in [(1, 0), (40, -3)]:
        labels = axes.strongest_component(scale * raw + level, torch.ones(1, 5, 7, 1))
        assert (labels * (LABELS > 0) == LABELS).all()
        found = axes.completed_shapes(scale * raw + level, LABELS, 0.2)
        assert (found == torch.stack([BAR, POST, torch.zeros_like(BAR)], 1)).all()


def test_a_faint_layer_is_not_swallowed_by_a_bright_ones_halo():
    halo = torch.max_pool2d(POST.float(), 3, 1, 1)
    idle = 0.1 * picture("1......", *["......."] * 4)
    raw = torch.stack([BAR.float(), 3.5 * POST + 1.5 * halo, idle])[..., None]
    assert (axes.strongest_component(raw, torch.ones(1, 5, 7, 1))[BAR] != LABELS[BAR]).any()
    for scale, level in [(1, 0), (40, -3)]:
        assert (axes.topmost_layer(scale * raw + level, 0.4, None) == LABELS).all()


def test_foreground_that_no_layer_covers_goes_to_the_weakest_active_one():
    raw = torch.stack([5.0 * POST, torch.zeros(1, 5, 7), 2.0 * BAR])[..., None]
    expected = picture("3..1...", "...1...", "333133.", "...1...", "...1...")
    assert (axes.topmost_layer(raw, 0.2, expected > 0) == expected).all()


def test_the_papers_rule_drops_flat_components_and_cuts_at_a_tenth():
    psi = torch.stack([0.11 * BAR, 0.09 * POST, torch.ones(1, 5, 7)])[..., None]
    assert axes.paper_shapes(psi).sum((0, 2, 3)).tolist() == [7, 0, 0]


def test_objects_stand_out_whether_darker_or_brighter():
    image = (0.5 + 0.3 * (LABELS == 1) - 0.3 * POST)[:, None]
    assert (ground.foreground(image, Readout()) == (LABELS > 0)).all()
    assert ground.foreground(image, Readout(foreground_margin=None)).all()


def test_features_average_only_the_channels_that_have_a_direction():
    vectors = torch.tensor([[3, 0, 0.05], [0, 0.2, 0]]).view(2, 1, 1, 1, 3)
    assert axes.unit_features(vectors).flatten().tolist() == [0.5, 0.5]
    assert not axes.unit_features(vectors / 100).any()


def test_pieces_split_on_the_ground_but_not_behind_another_object():
    labels = picture("...2...1111", "...2...1111", "1112111....", "...2.......", "...2......1")
    labels[0, :2, 7] = 0
    expected = picture("...3....111", "...3....111", "2223222....", "...3.......", "...3......1")
    labels[0, 2, 10] = expected[0, 2, 10] = 1
    blank = torch.zeros_like(labels)
    both = torch.cat([blank, labels])

    found, masks = split_into_pieces(both, bridged_masks(both, 2), most=4)

    assert (found == torch.cat([blank, expected])).all()
    assert masks[1, 1, 2, :7].all()
    assert not masks[0].any()
    assert not masks[1, 3].any()


def views_of(*rows):
    labels = torch.stack([picture(row) for row in rows], 1)
    return labels, labels[:, :, None] == torch.arange(1, 5)[:, None, None]


def test_views_part_what_one_of_them_merges_and_ignore_what_one_splits():
    labels, masks = views_of(
        "111111111111.22222",
        "111111122222.33333",
        "222222211111.33344",
        "333333322221.11111",
        "111111133333.22222",
    )
    masks[0, 1:, :, 0, 7] = masks[0, 1:, :, 0, 0] | masks[0, 1:, :, 0, 7]
    blank = torch.zeros_like(labels), torch.zeros_like(masks)

    found, whole = agreed_objects(torch.cat([blank[0], labels]), torch.cat([blank[1], masks]), 0.7)

    assert not found[0].any() and not whole[0].any()
    ids = found[1, 0, [0, 7, 13]]
    assert len(set(ids.tolist()) - {0}) == 3
    assert (found[1] == torch.cat([ids.new_zeros(1), ids])[picture("111111122222.33333")[0]]).all()
    assert whole[1, ids - 1].sum((1, 2)).tolist() == [8, 5, 5]


def test_the_first_view_is_the_image_itself_and_the_others_differ():
    shifts = view_shifts(12)
    assert shifts[0] == (0, 0) and len(set(shifts)) == 12


@pytest.mark.parametrize("ghost", [-0.5, 0, 1.0])
def test_the_calibrated_cut_ignores_a_ghost_of_another_object(ghost):
    post = torch.where(POST, 4.0, ghost * BAR)
    post[0, 2, 3] = 2.2  # Where they cross, the post is not the stronger.
    raw = torch.stack([2.5 * BAR, post, torch.zeros(1, 5, 7)])[..., None]
    assert (axes.topmost_layer(raw, 0.175, LABELS > 0) == LABELS).all() == (ghost < 1)
    for scale, level in [(1, 0), (40, -3)]:
        assert (axes.topmost_object(scale * raw + level, LABELS > 0) == LABELS).all()


def test_the_calibrated_cut_takes_a_lone_object_and_an_empty_image():
    raw = torch.stack([torch.zeros(1, 5, 7), 3.0 * POST])[..., None]
    assert (axes.topmost_object(raw, POST) == 2 * POST).all()
    assert not axes.topmost_object(raw, torch.zeros_like(POST)).any()
