import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pad_ensemble.imaging.crops import mirrored_to, scoring_views, training_view
from pad_ensemble.imaging.faces import Box, Face
from pad_ensemble.imaging.views import Views
from pad_ensemble.nn.batch import Batch, Target
from pad_ensemble.recipes.member import Augment
from pad_ensemble.training.augmentation import mixing
from pad_ensemble.training.augmentation.on_device import augmented


def coordinates(height, width):
    """An image whose pixels say where they are: (row, column, 1)."""
    return np.dstack([*np.mgrid[:height, :width], np.ones((height, width))]).astype(np.uint8)


def corners(views):
    return [tuple(view[0, 0, :2]) for view in views]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(1, 40), st.integers(1, 40), st.integers(8, 100))
def test_mirroring_repeats_as_often_as_needed_and_never_scales(height, width, size):
    image = coordinates(height, width)
    rows, columns = max(size - height, 0), max(size - width, 0)
    padding = [(rows // 2, rows - rows // 2), (columns // 2, columns - columns // 2), (0, 0)]
    expected = np.pad(image, padding, "symmetric")
    assert np.array_equal(mirrored_to(image, size), expected)
    views, faces = Views(kind="patch", size=size), {"rgb": Face(image)}
    top, left = (round((side - size) / 2) for side in expected.shape[:2])
    assert np.array_equal(scoring_views(views, faces)[0], expected[top : top + size, left : left + size])
    assert np.array_equal(training_view(views, faces, ["rgb"], 1, 1), expected[-size:, -size:])


def test_a_spread_grid_covers_the_box_evenly():
    face = Face(coordinates(100, 100), Box(left=10, top=20, right=90, bottom=70))
    views = scoring_views(Views(kind="patch", size=20, grid=3), {"rgb": face})
    assert corners(views) == [(row, column) for row in (25, 35, 45) for column in (20, 40, 60)]


def test_one_patch_is_the_centre_and_its_flip():
    centre, flipped = scoring_views(Views(kind="patch", size=10, flip=True), {"rgb": Face(coordinates(30, 50))})
    assert tuple(centre[0, 0, :2]) == (10, 20)
    assert np.array_equal(flipped, centre[:, ::-1])


@pytest.mark.parametrize(("anchor", "starts"), [("top-left", (0, 30, 60)), ("bottom-right", (14, 44, 74))])
def test_cells_give_their_corner(anchor, starts):
    views = scoring_views(Views(kind="patch", size=16, grid=3, anchor=anchor), {"rgb": Face(coordinates(90, 90))})
    assert corners(views) == [(row, column) for row in starts for column in starts]


@pytest.mark.parametrize("side", [1, 30])
def test_a_small_cell_is_mirrored_and_borrows_nothing_from_its_neighbours(side):
    views = scoring_views(
        Views(kind="patch", size=64, grid=3, anchor="top-left"), {"rgb": Face(coordinates(side, side))}
    )
    assert views.shape == (9, 64, 64, 3)
    assert views[0, :, :, :2].max() == max(side // 3 - 1, 0)


def test_the_hidden_face_is_the_box_where_there_is_context_and_else_the_centre():
    face = Face(coordinates(40, 40), Box(10, 5, 30, 35))
    (framed,) = scoring_views(Views(kind="resize", size=40, margin=1, hide_face=True), {"rgb": face})
    (tight,) = scoring_views(Views(kind="resize", size=40, hide_face=True), {"rgb": Face(face.pixels)})
    assert (framed[5:35, 10:30] == 0).all()
    assert framed[..., 2].sum() == 1600 - 600
    assert (tight[8:32, 8:32] == 0).all()
    assert tight[..., 2].sum() == 1600 - 24 * 24
    assert face.pixels[..., 2].all()


def black_and_white(count=64, size=16):
    """Attacks are white and live faces black, so an image's mean is its true share of attack."""
    attack = (torch.arange(count) % 2).float()
    images = attack.view(-1, 1, 1, 1).repeat(1, 3, size, size)
    known = torch.ones(count)
    label = Target(torch.stack([1 - attack, attack], dim=1), known)
    return Batch(images, {"label": label, "live_map": Target(1 - images[:, :1], known)})


@pytest.mark.parametrize("rule", mixing.RULES)
def test_mixed_labels_are_true_to_area_and_maps_share_the_geometry(rule):
    batch = mixing.mixed(black_and_white(), rule, 1, np.random.default_rng(0))
    share = batch.targets["label"].values[:, 1]
    assert ((share > 0.02) & (share < 0.98)).sum() > 15
    torch.testing.assert_close(share, batch.images.mean(dim=(1, 2, 3)))
    torch.testing.assert_close(batch.targets["live_map"].values, 1 - batch.images[:, :1])


@pytest.mark.parametrize("rule", ["random-square", "random-interval"])
def test_a_pasted_piece_is_one_unbroken_piece_from_elsewhere(rule):
    images = torch.from_numpy(coordinates(16, 16)).permute(2, 0, 1).float().repeat(64, 1, 1, 1)
    moves = mixing.mixed(Batch(images, {}), rule, 1, np.random.default_rng(0)).images - images
    distinct = [len(move.flatten(1).unique(dim=1).T) for move in moves]
    assert max(distinct) == 2
    assert distinct.count(2) > 32


def test_a_target_that_the_partner_lacks_becomes_unknown():
    batch = black_and_white()
    batch.targets["attack_type"] = Target(batch.targets["label"].values, batch.targets["label"].values[:, 0])
    result = mixing.mixed(batch, "vh-mixup", 1, np.random.default_rng(0))
    assert torch.equal(result.targets["attack_type"].known > 0, result.targets["label"].values[:, 1] == 0)


def test_cutout_hides_at_most_a_quarter_and_keeps_the_label():
    before = black_and_white()
    after = mixing.cut_out(before, 1, np.random.default_rng(0))
    hidden = (after.images == 0.5).float().mean(dim=(1, 2, 3))
    assert hidden.min() >= 1 / 16
    assert hidden.max() == 1 / 4
    assert after.targets == before.targets


def test_all_modalities_and_maps_share_one_geometry_and_only_rgb_changes_colour():
    modality = torch.rand(8, 3, 16, 16, generator=torch.Generator().manual_seed(0))
    batch = Batch(modality.repeat(1, 3, 1, 1), {"depth_map": Target(modality[:, :1], torch.ones(8))})
    settings = Augment(rotate_degrees=20, zoom=0.2, shift=0.1, brightness=0.5, gamma=0.3, blur_chance=1, noise=0.02)
    result = augmented(batch, settings, ["rgb", "depth", "ir"], np.random.default_rng(0))
    rgb, depth, ir = result.images.split(3, dim=1)
    assert torch.equal(depth, ir)
    torch.testing.assert_close(result.targets["depth_map"].values, depth[:, :1])
    assert not torch.allclose(depth, modality, atol=0.1)
    assert not torch.allclose(rgb, depth, atol=0.1)
