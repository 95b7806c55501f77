"""Every recipe in models/ is tested here, so a new recipe needs no new test."""

import numpy as np
import pandas as pd
import pytest
import torch
from modalities import write_modalities
from steps import TINY_TRANSFORMER

import pad_ensemble as pad
from pad_ensemble.exporting.graphs import to_onnx
from pad_ensemble.imaging.views import Levels
from pad_ensemble.inference.runtime import onnx_scorer
from pad_ensemble.members.jobs import plan_job
from pad_ensemble.members.networks import build_trainer
from pad_ensemble.members.runs import Plan
from pad_ensemble.nn.classifier import to_images
from pad_ensemble.recipes.files import built_in
from pad_ensemble.recipes.member import load_member_recipe
from pad_ensemble.training.batch_norm import refit_batch_norms
from pad_ensemble.training.classifiers import build_classifier, scorer_of
from pad_ensemble.training.ranks import Ranks

CPU = torch.device("cpu")
SMALL = {"network.width": 0.25, "views.size": 40, "schedule.batch_size": 6, "schedule.accumulate": 1}
# tests/test_probes.py has the others.
TRAINED = [name for name in built_in("models") if load_member_recipe(name).kind == "trained"]
MULTIMODAL = {"network.width": 0.125, "views.size": 32, "schedule.steps": 120, "schedule.cycles": 1}


@pytest.fixture(scope="module")
def modalities(tmp_path_factory):
    return write_modalities(tmp_path_factory.mktemp("modalities"))


@pytest.fixture(scope="module")
def plain(modalities, tmp_path_factory):
    """Three modalities, with no label but live or attack."""
    return with_manifest(pd.read_csv(modalities).drop(columns="attack_type"), modalities, tmp_path_factory)


@pytest.fixture(scope="module")
def rich(modalities, tmp_path_factory):
    """Every optional label and map, each on some rows only."""
    table = pd.read_csv(modalities)
    some = np.arange(len(table)) % 5 > 0
    extras = {
        "illumination": "dark",
        "device": "phone",
        "attributes": "0110",
        "depth_map": table["ir"],
        "reflection_map": table["path"],
    }
    table = table.assign(**{name: np.where(some, cells, "") for name, cells in extras.items()})
    return with_manifest(table, modalities, tmp_path_factory)


def with_manifest(table, beside, tmp_path_factory):
    workspace = pad.Workspace(tmp_path_factory.mktemp("workspace"))
    table.to_csv(file := beside.with_name(f"{workspace.root.name}.csv"), index=False)
    pad.prepare(workspace, file)
    return workspace


def trainer_for(workspace, name, changes=None):
    small = SMALL | (TINY_TRANSFORMER | {"network.tuned_blocks": 2} if name == "dino-tuned" else {})
    options = pad.TrainOptions(
        changes=small | {"schedule.precision": "fp32"} | (changes or {}), pretrained=False, device="cpu"
    )
    return build_trainer(Plan(workspace, plan_job(workspace, name, None, options)), None, Ranks(CPU))


def at_full_size(name, changes=None):
    recipe = load_member_recipe(name).changed({"network.pretrained": False} | (changes or {}), name)
    levels = dict.fromkeys(recipe.views.planes, Levels(bits=8, white=255))
    with torch.device("meta"):
        return build_classifier(recipe, {"label": 2} | recipe.network.heads, levels).network


def parameters(module):
    return sum(parameter.numel() for parameter in module.parameters())


@pytest.mark.parametrize("name", TRAINED)
def test_a_member_trains_on_plain_labels_and_scores_each_view_on_its_own(name, plain):
    trainer = trainer_for(plain, name)
    member, views = trainer.state.learner.member, trainer.batches.views
    learning = [parameter for parameter in member.parameters() if parameter.requires_grad]
    before = [parameter.clone() for parameter in learning]
    batches = trainer.raw_batches()
    assert all(trainer.step(batches).isfinite() for _ in range(3))
    assert np.mean([not torch.equal(old, new) for old, new in zip(before, learning, strict=True)]) > 0.8

    pixels, scorer = next(batches).pixels, scorer_of(member, views, CPU)
    together = scorer.run(pixels)
    with torch.no_grad():
        np.testing.assert_allclose(together, member.eval()(torch.from_numpy(pixels)), atol=1e-4, rtol=1e-4)
    np.testing.assert_allclose(together[:1], scorer.run(pixels[:1]), atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("name", TRAINED)
def test_its_onnx_graph_gives_the_scores_of_torch(name, plain):
    trainer = trainer_for(plain, name)
    member, batches = trainer.state.learner.member, trainer.batches
    raw = batches.gather(0, 24)
    if name == "dino-tuned":  # Its head and adapters start at zero.
        for _ in range(3):
            trainer.step(trainer.raw_batches())
    refit_batch_norms(member, [to_images(torch.from_numpy(raw.pixels), member.per_white)], "fp32")
    expected = scorer_of(member, batches.views, CPU).run(raw.pixels)
    exported = onnx_scorer(name, to_onnx(name, member.eval(), batches.views), batches.views).run(raw.pixels)
    # Against the spread of the scores, which would hide any error if it were next to none.
    assert np.abs(exported - expected).max() < 0.01 * np.ptp(expected)


@pytest.mark.parametrize("name", TRAINED)
def test_with_every_label_no_loss_is_left_out(name, rich):
    trainer = trainer_for(rich, name, {"schedule.precision": "bf16"})
    assert trainer.state.learner.left_out == []
    assert trainer.step(trainer.raw_batches()).isfinite()


@pytest.mark.parametrize(
    ("name", "count"), [("cdcn", 2_245_016), ("cdcnpp64", 2_257_352), ("cdcnpp96", 2_257_352), ("aenet", 11_224_698)]
)
def test_parameters_match_the_published_networks(name, count):
    assert parameters(at_full_size(name)) == count


@pytest.mark.parametrize(
    ("name", "millions"),
    [("efficientnet-b7", 63.8), ("seresnext26", 14.8), ("seresnet50", 26.0), ("seresnext50-mt", 25.5)],
)
def test_parameters_match_the_published_backbones(name, millions):
    assert round(parameters(at_full_size(name)) / 1e6, 1) == millions


def test_the_noise_extractor_has_the_published_parameters():
    assert parameters(at_full_size("noiseprint").extractor) == 556_097


def test_depth_maps_replace_the_binary_map_and_are_zero_on_attacks(rich, plain):
    def maps(workspace):
        batches = trainer_for(workspace, "cdcn", {"augment.mix": []}).batches
        batch = batches.finish(batches.gather(0, 40), CPU)
        values, known = batch.targets["live_map"]
        is_attack = batch.targets["label"].values[:, 1] == 1
        assert not values[is_attack].any()
        return values[~is_attack & (known > 0)]

    assert (maps(plain) == 1).all()
    assert 0.3 < maps(rich).min() < maps(rich).max() < 0.9


def test_16_bit_depth_keeps_its_range(plain):
    batches = trainer_for(
        plain, "light32", {"views.planes": ["depth"], "augment.cutout_chance": 0, "augment.mix": []}
    ).batches
    raw = batches.gather(0, 16)
    assert 700 < batches.levels["depth"].white < 820
    restored = batches.finish(raw, CPU).images.permute(0, 2, 3, 1) * batches.levels["depth"].white
    assert raw.pixels.max() > 600
    assert np.array_equal(restored.round(), raw.pixels)


@pytest.mark.parametrize(
    ("changes", "branches"),
    [
        ({"network.stacked_branch": False}, 3),
        ({"views.planes": ["ir"]}, 1),
        ({"network.attention": False}, 4),
        ({"losses.centre.weight": 0}, 4),
        ({"network.stacked_branch": False, "network.attention": False, "network.join_after": 3}, 3),
        (
            {
                "network.stacked_branch": False,
                "network.attention": False,
                "network.join_after": 3,
                "network.squeeze_excite": True,
            },
            3,
        ),
    ],
)
def test_the_multimodal_ablations_are_settings(changes, branches, plain):
    whole, ablated = (trainer_for(plain, "multimodal-cbam", each) for each in ({}, changes))
    assert len(ablated.state.learner.member.network.branches) == branches
    assert parameters(ablated.state.learner) != parameters(whole.state.learner)
    assert ablated.step(ablated.raw_batches()).isfinite()


def test_all_modalities_together_beat_each_alone_where_the_cues_are_split(plain):
    for name, modalities in {"all": ["rgb", "depth", "ir"], "rgb": ["rgb"], "depth": ["depth"], "ir": ["ir"]}.items():
        options = pad.TrainOptions(
            changes=MULTIMODAL | {"views.planes": modalities, "schedule.precision": "fp32"}, device="cpu"
        )
        pad.train_member(plain, "multimodal-cbam", name, options)
    auc = {result.name: result.figures.auc for result in pad.evaluate(plain, device="cpu").results}
    assert auc.pop("all") > max(0.9, max(auc.values()) + 0.1)


def test_a_backbone_cut_short_drops_its_later_stages():
    whole, cut = at_full_size("resnet18"), at_full_size("resnet18-p64")
    assert parameters(cut.trunk) == parameters(whole.trunk) - parameters(whole.trunk.layer4)
    with pytest.raises(pad.PadError, match="stages"):
        at_full_size("resnet18-p64", {"network.stages": 9})
