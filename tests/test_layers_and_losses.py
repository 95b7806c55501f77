import math
from itertools import permutations, product

import pytest
import torch
from torch.nn import functional

from pad_ensemble.nn import losses
from pad_ensemble.nn.attention import ChannelAttention
from pad_ensemble.nn.batch import Target
from pad_ensemble.nn.layers import CentralDifferenceConv, folded_for_scoring
from pad_ensemble.nn.winograd import Winograd


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def labels(*attack):
    chance = torch.tensor(attack, dtype=torch.float32)
    return Target(torch.stack([1 - chance, chance], dim=1), torch.ones(len(attack)))


def value(loss, output_tensor, target, name="label", **options):
    outputs = {name: output_tensor}
    return loss(outputs, **options)(outputs, target).item()


@pytest.mark.parametrize(("stride", "theta"), [(1, 0), (1, 0.75), (2, 0.75)])
def test_the_folded_convolution_equals_the_two_convolution_formula(stride, theta):
    layer = CentralDifferenceConv(4, 6, stride, theta).double()
    x = torch.randn(2, 4, 9, 11, dtype=torch.float64, requires_grad=True)
    summed = layer.weight.sum(dim=(2, 3), keepdim=True)
    formula = functional.conv2d(x, layer.weight, None, stride, 1) - theta * functional.conv2d(x, summed, None, stride)
    folded, upstream = layer(x), torch.randn_like(formula)
    torch.testing.assert_close(folded, formula, atol=1e-12, rtol=0)
    gradients = [torch.autograd.grad(output, [x, layer.weight], upstream) for output in (folded, formula)]
    torch.testing.assert_close(*gradients, atol=1e-12, rtol=0)


def test_the_map_loss_equals_mse_plus_the_eight_kernel_contrast_loss():
    predicted, wanted = torch.rand(2, 5, 1, 8, 8)
    kernels = torch.eye(9)[[0, 1, 2, 3, 5, 6, 7, 8]].view(8, 1, 3, 3)
    kernels[:, 0, 1, 1] = -1
    contrast = functional.mse_loss(functional.conv2d(predicted, kernels), functional.conv2d(wanted, kernels))
    outputs = {"live_map": predicted}
    loss = losses.MapError(outputs, target="live_map", contrast=1)(outputs, Target(wanted, torch.ones(5)))
    torch.testing.assert_close(loss, functional.mse_loss(predicted, wanted) + contrast)


def test_cross_entropy_and_focal_loss_by_arithmetic():
    logits = torch.tensor([[0, math.log(3)]])
    assert value(losses.CrossEntropy, logits, labels(1)) == pytest.approx(-math.log(0.75))
    assert value(losses.CrossEntropy, logits, labels(0.5)) == pytest.approx(-math.log(0.75 * 0.25) / 2)
    assert value(losses.CrossEntropy, logits, labels(0), gamma=2) == pytest.approx(-(0.75**2) * math.log(0.25))


def test_a_head_of_many_classes_learns_from_plain_labels():
    assert value(losses.CrossEntropy, torch.zeros(1, 4), labels(1)) == pytest.approx(-math.log(3 / 4))


def test_samples_without_a_label_are_left_out():
    target = labels(1, 1)._replace(known=torch.tensor([1.0, 0]))
    assert value(losses.CrossEntropy, torch.tensor([[0.0, 0], [9, -9]]), target) == pytest.approx(math.log(2))


def test_the_cue_is_regressed_on_live_samples_only():
    cue = torch.tensor([-0.2, 0.4, 0.9]).view(3, 1, 1, 1)
    assert value(losses.CueRegression, cue, labels(0, 0, 1), "cue") == pytest.approx(0.3)
    assert value(losses.CueRegression, cue, labels(1, 1, 1), "cue") == 0


def test_the_size_loss_is_the_cross_entropy_of_the_cues_score():
    cue = torch.full((1, 3, 2, 2), -0.1)
    assert value(losses.CueSize, cue, labels(1), "cue") == pytest.approx(-math.log(16 / 17), abs=1e-5)


def test_the_triplet_loss_equals_a_loop_over_all_triplets():
    features = torch.randn(7, 3)
    unit = functional.normalize(features)
    excess = [
        (unit[anchor] - unit[positive]).norm() - (unit[anchor] - unit[negative]).norm() + 0.5
        for (anchor, positive), negative in product(permutations(range(4), 2), range(4, 7))
    ]
    expected = torch.stack([each for each in excess if each > 0]).mean().item()
    target = labels(0, 0, 0, 0, 1, 1, 1)
    assert value(losses.Triplet, features, target, "f", outputs=["f"]) == pytest.approx(expected, abs=1e-5)


def test_arcface_adds_its_margin_to_the_true_class_alone():
    outputs = {"f": torch.tensor([[1.0, 1]])}
    loss = losses.ArcFace(outputs, outputs=["f"], margin=0.5, scale=2)
    loss.directions[0].data = torch.eye(2)
    gap = 2 * (math.cos(math.pi / 4) - math.cos(math.pi / 4 + 0.5))
    assert loss(outputs, labels(1)).item() == pytest.approx(math.log1p(math.exp(gap)))


def test_the_centre_loss_is_the_mean_squared_distance_and_has_its_own_learning_rate():
    outputs = {"features": torch.tensor([[3.0, 4], [1, 1]])}
    loss = losses.Centre(outputs)
    loss.centres.data = torch.tensor([[0.0, 0], [1, 0]])
    assert loss(outputs, labels(0, 1)).item() == pytest.approx((25 + 1) / 2)
    assert loss.optimiser_group(weight=0.25, adaptive=False)["lr"] == 2


def test_channel_attention_equals_the_published_formula():
    layer, x = ChannelAttention(), torch.randn(2, 4, 3, 3)
    layer.gain.data.fill_(0.5)
    energy = x.flatten(2) @ x.flatten(2).mT
    attention = (energy.amax(dim=-1, keepdim=True) - energy).softmax(dim=-1)
    torch.testing.assert_close(layer(x), x + 0.5 * (attention @ x.flatten(2)).view_as(x))


def test_folding_leaves_alone_a_convolution_that_changes_its_own_weight():
    network = torch.nn.Sequential(torch.nn.utils.spectral_norm(torch.nn.Conv2d(3, 4, 3)), torch.nn.BatchNorm2d(4))
    with torch.no_grad():
        network(x := torch.randn(4, 3, 8, 8))
        torch.testing.assert_close(folded_for_scoring(network)(x), network.eval()(x))


@pytest.mark.parametrize(("height", "width"), [(32, 32), (19, 30)])
def test_winograd_gives_the_outputs_and_gradients_of_a_direct_convolution(height, width):
    layer, images = torch.nn.Conv2d(64, 128, 3, padding=1), torch.randn(9, 64, height, width, requires_grad=True)
    with Winograd():
        ours = layer(images)
    direct, gradient = layer(images), torch.randn_like(ours)
    assert not torch.equal(ours, direct)
    pairs = (
        (each, *torch.autograd.grad(each, (images, layer.weight, layer.bias), gradient)) for each in (ours, direct)
    )
    for mine, theirs in zip(*pairs, strict=True):
        assert (mine - theirs).abs().max() < 1e-4 * theirs.std()
