"""Each short cut against the plain form in the paper."""

import pytest
import torch
from torch import nn

from baselines.slot_attention import (
    GatedUpdate,
    SlotAttention,
    SlotCompetition,
    amodal_masks,
    painting_slot,
)
from baselines.slot_decoders import ConvDecoder, MlpDecoder
from benchmark.datasets import Split
from benchmark.evaluation import evaluate


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("size", [(7, 10), (2, 3)])
def test_conv_decoder_equals_convolving_the_broadcast_slots(size):
    decoder, slots = ConvDecoder((3, *size), 6, 5, 5), torch.randn(4, 6)
    broadcast = (slots[:, None] + decoder.position()).mT.unflatten(2, size)
    torch.testing.assert_close(decoder(slots), decoder.rest(decoder.first(broadcast)))


def test_mlp_decoder_equals_mapping_the_broadcast_slots():
    decoder, slots = MlpDecoder((3, 4, 5), 6, 7, 5), torch.randn(2, 6)
    expected = decoder.rest(decoder.first(slots[:, None] + decoder.position))
    torch.testing.assert_close(decoder(slots), expected.mT.unflatten(2, (4, 5)))


def test_update_is_a_gru():
    update, cell = GatedUpdate(5), nn.GRUCell(5, 5)
    cell.weight_ih, cell.bias_ih = update.from_update.parameters()
    cell.weight_hh, cell.bias_hh = update.from_state.parameters()
    inputs = torch.randn(2, 3, 5)
    torch.testing.assert_close(update(*inputs), cell(*inputs))


def test_competition_equals_attention_with_a_key_and_value_per_pixel():
    module = SlotCompetition(5, 9, iterations=3)
    features, noise = torch.randn(2, 20, 5), torch.randn(2, 3, 9)
    normed = module.feature_norm(features)
    slots = module.mean + module.log_spread.exp() * noise
    for _ in range(3):
        attention = (module.key(normed) @ module.query(module.slot_norm(slots)).mT / 3).softmax(2)
        weights = (attention + 1e-8) / (attention + 1e-8).sum(1, keepdim=True)
        slots = module.update(weights.mT @ module.value(normed), slots)
        slots = slots + module.mlp(slots)
    torch.testing.assert_close(module(features, noise), slots)


def test_error_is_trained_on_the_published_scale_and_reported_on_the_unit_one():
    images = torch.rand(2, 3, 8, 8)
    result = SlotAttention((3, 8, 8), 2)(images)
    published = ((2 * result.reconstruction - 1) - (2 * images - 1)).square().mean()
    torch.testing.assert_close(result.losses["reconstruction"], published)


def test_amodal_masks_hold_the_hidden_part_and_not_the_ground():
    images = torch.tensor([1.0, 0.5, 0.5, 0, 0, 0, 0, 0]).view(1, 1, 1, 8)
    contents = torch.tensor([[0.0] * 8, [1, 1, 1, 0, 0, 0, 0, 0], [0.5] * 8]).view(1, 3, 1, 1, 8)
    logits = torch.tensor([[0.0] * 8, [2, 2, -1, 2, -1, -1, -1, -1], [-1, 4, 4, *[-1] * 5]])
    masks = amodal_masks(images, contents, logits.view(1, 3, 1, 8))[0, :, 0]
    assert [mask.nonzero().flatten().tolist() for mask in masks] == [[], [0, 1], [1, 2]]


def test_learns_feature_maps_of_any_sign_and_size():
    model = SlotAttention((6, 3, 4), 2, slot_size=16, decoder_width=32, feature_input=True)
    features = 5 * torch.randn(1, 6, 1, 1).expand(4, 6, 3, 4)
    optimiser = torch.optim.Adam(model.parameters(), 1e-2)
    for _ in range(60):
        loss = model(features).losses["reconstruction"]
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    assert loss < 0.05 * features.var()
    assert model.find_objects(features).labels.shape == (4, 3, 4)


@pytest.mark.parametrize("decoder", ["conv", "upsampling", "mlp"])
def test_patches_need_not_divide_the_image(decoder):
    model = SlotAttention((3, 11, 14), 2, patch=3, kernel=3, decoder=decoder)
    images = torch.rand(2, 3, 11, 14)
    assert model(images).reconstruction.shape == images.shape
    assert model.segment(images).amodal.shape == (2, 3, 11, 14)


def test_a_faint_pixel_goes_to_the_slot_that_paints_it():
    images = torch.zeros(2, 1, 8, 8)
    images[0, 0, 4, 4], images[1] = 0.3, torch.rand(8, 8)
    contents = torch.tensor([0.0, 1.0]).view(1, 2, 1, 1, 1).expand(2, 2, 1, 8, 8)
    logits = torch.tensor([0.7, 0.3]).log().view(1, 2, 1, 1).expand(2, 2, 8, 8)
    on_ground, on_noise = painting_slot(images, contents, logits)
    assert on_ground[4, 4] == 1 and not on_noise.any()


def test_the_foreground_rule_frees_the_slots_of_the_ground_and_the_bare_score_does_without():
    plain, model = (SlotAttention((1, 16, 16), 2, foreground_margin=each) for each in (None, 0.1))
    model.load_state_dict(plain.state_dict())
    images = torch.zeros(3, 1, 16, 16)
    images[..., 4:9, 5:10] = 1
    truth = images[:, 0].long()
    assert torch.equal(model.segment(images).labels > 0, truth > 0)
    split = Split(images.numpy(), truth.numpy())
    own, aided = (evaluate(each, split, bare=True).metrics for each in (plain, model))
    assert aided["mbo_bare"] == own["mbo"] < aided["mbo"] and own.get("mbo_bare") is None
