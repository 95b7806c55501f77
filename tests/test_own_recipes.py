"""Recipes that extend others, and that name the user's own losses and augmentations."""

import sys

import numpy as np
import pytest
import torch
from steps import BRIEF, FLAGS, train

import pad_ensemble as pad
from pad_ensemble.members.jobs import plan_job
from pad_ensemble.members.networks import build_trainer
from pad_ensemble.members.runs import Plan
from pad_ensemble.recipes.member import load_member_recipe
from pad_ensemble.recipes.pipeline import load_pipeline_recipe
from pad_ensemble.training.ranks import Ranks

MINE = """
import numpy as np, torch

class Hinge(torch.nn.Module):
    def __init__(self, margin):
        super().__init__()
        self.margin = margin

    def forward(self, logits, wanted):
        return (self.margin - (logits * (2 * wanted - 1)).sum(dim=1)).relu().mean()

def filled(view, value):
    return np.full_like(view, value)

def halved(view):
    return view[::2]
"""


@pytest.fixture
def recipe(tmp_path, monkeypatch):
    """Writes a recipe beside a module `mine`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delitem(sys.modules, "mine", raising=False)
    (tmp_path / "mine.py").write_text(MINE)

    def write(text, name="own"):
        (file := tmp_path / f"{name}.toml").parent.mkdir(exist_ok=True)
        file.write_text(text)
        return file

    return write


def first_views(workspace, *transforms):
    changes = BRIEF | {"augment.transforms": list(transforms), "augment.degrade_chance": 0, "augment.junk_chance": 0}
    job = plan_job(workspace, "light32", None, pad.TrainOptions(changes=changes))
    return build_trainer(Plan(workspace, job), None, Ranks(torch.device("cpu"))).batches.gather(0, 8).pixels


def test_a_recipe_holds_only_what_differs(recipe):
    own = load_member_recipe(recipe('extends = "cdcn"\nviews.size = 80'), "short")
    assert own == load_member_recipe("cdcn", "short").changed({"views.size": 80}, "cdcn")


def test_a_file_is_found_beside_the_recipe_that_extends_it(recipe):
    recipe('extends = "cdcn"\nviews.size = 80', "team/base")
    assert load_member_recipe(recipe('extends = "base.toml"', "team/own")).views.size == 80


def test_what_a_recipe_says_holds_on_the_short_schedule_too(recipe):
    schedule = load_member_recipe(
        recipe('extends = "cdcn"\nschedule = { epochs = 3, learning_rate = 0.5 }'), "short"
    ).schedule
    assert (schedule.epochs, schedule.steps, schedule.learning_rate, schedule.batch_size) == (3, None, 0.5, 8)


def test_another_network_does_not_inherit_the_options_of_the_first(recipe):
    assert load_member_recipe(recipe('extends = "light32"\nnetwork.name = "timm:resnet18"')).network.options == {}


def test_a_timm_model_gets_the_size_that_it_wants(recipe):
    assert (
        load_member_recipe(recipe('extends = "resnet18"\nnetwork.name = "timm:vit_tiny_patch16_384"')).views.size == 384
    )


def test_a_recipe_that_extends_itself_is_refused(recipe):
    recipe('extends = "own.toml"', "other")
    with pytest.raises(pad.PadError, match="extends itself"):
        load_member_recipe(recipe('extends = "other.toml"'))


def test_a_pipeline_extends_another(recipe):
    own = load_pipeline_recipe(recipe('extends = "quick"\nfusions = ["stack"]'))
    assert (own.members, own.fusions) == (load_pipeline_recipe("quick").members, ("stack",))


def test_a_member_learns_from_the_users_own_loss(prepared, recipe):
    file = recipe('extends = "light32"\nlosses.label = { kind = "mine:Hinge", margin = 1 }')
    trusting = pad.Workspace(prepared.root, trust_code=True)
    assert train(trusting, file, changes={"schedule.steps": 80, "schedule.batch_size": 32}).held_out_auc > 0.7


@pytest.mark.parametrize(
    "line", ['losses.label.kind = "mine:Hinge"', 'augment.transforms = [{ name = "mine:halved" }]']
)
def test_code_in_a_recipe_file_needs_trust(prepared, recipe, cli, line):
    ran = cli("train-member", recipe(f'extends = "light32"\n{line}'), *FLAGS, "--workspace", prepared.root)
    assert "--trust-code" in ran.err
    assert "mine" not in sys.modules


def test_the_users_own_augmentation_gets_its_options(prepared, recipe):
    assert (first_views(prepared, {"name": "mine:filled", "value": 7}) == 7).all()


def test_an_augmentation_that_changes_the_shape_is_named(prepared, recipe):
    with pytest.raises(pad.PadError, match="mine:halved must keep"):
        first_views(prepared, {"name": "mine:halved"})


@pytest.mark.parametrize(
    "name",
    ["torchvision.transforms:RandomInvert", "torchvision.transforms.v2:RandomInvert", "albumentations:InvertImg"],
)
def test_a_librarys_transform_is_applied_and_seeded(prepared, name):
    plain, first, again = (first_views(prepared, *each) for each in ([], *[[{"name": name, "p": 0.5}]] * 2))
    inverted = [np.array_equal(changed, 255 - view) for changed, view in zip(first, plain, strict=True)]
    assert 0 < sum(inverted) < 8
    assert np.array_equal(first, again)


def test_a_librarys_transform_in_a_recipe_file_needs_no_trust(prepared, recipe):
    file = recipe('extends = "light32"\naugment.transforms = [{ name = "torchvision.transforms.v2:RandomInvert" }]')
    assert train(prepared, file).name == "own"
