"""What is meant to carry over to other cameras: simulated attacks, the contrastive loss, fusion by domain, `robust`."""

from typing import get_args

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from steps import BRIEF, TINY_TRANSFORMER, imported, pixels_of, ready_made_recipe, saved, score_table, submitted

import pad_ensemble as pad
from pad_ensemble.members.jobs import plan_job
from pad_ensemble.members.networks import build_trainer
from pad_ensemble.members.runs import Plan
from pad_ensemble.metrics import logit, probability
from pad_ensemble.nn.batch import Target
from pad_ensemble.nn.losses import Contrastive
from pad_ensemble.recipes.member import SimulatedAttack
from pad_ensemble.training.augmentation.simulating import simulated
from pad_ensemble.training.ranks import Ranks

CPU = torch.device("cpu")


def trainer_with(workspace, changes, recipe="light32"):
    options = pad.TrainOptions(changes=BRIEF | {"augment.mix": []} | changes, device="cpu", pretrained=False)
    return build_trainer(Plan(workspace, plan_job(workspace, recipe, None, options)), None, Ranks(CPU))


@pytest.fixture
def robust(tmp_path):
    """`robust`, with a stand-in for each model that would be downloaded."""
    ready_made_recipe(tmp_path, views='{ kind = "window", size = 16, scales = [2.7] }')
    (recipe := tmp_path / "mine.toml").write_text('extends = "robust"\nmembers = ["theirs.toml", "dino-probe"]')

    def run(listed, **options):
        train = pad.TrainOptions(changes={f"*.{key}": value for key, value in TINY_TRANSFORMER.items()}, device="cpu")
        workspace = pad.Workspace(tmp_path / "work")
        return workspace, pad.run(
            workspace, recipe, saved(listed, tmp_path / "listed.csv"), pad.RunOptions(train=train, **options)
        )

    return run


@pytest.fixture
def middle_detector(monkeypatch):
    """In place of YuNet. A frame has its face in the middle, and a crop is all face."""

    def detect(rgb):
        side = len(rgb) // 5
        return [(2 * side, 2 * side, side, side)] if side > 30 else [(0, 0, len(rgb), len(rgb))]

    monkeypatch.setattr("pad_ensemble.imaging.detection.YuNet", lambda: detect)


@pytest.mark.parametrize("attack", get_args(SimulatedAttack))
def test_a_simulated_attack_changes_a_face_and_leaves_it_one(listing, attack):
    face = pixels_of(listing["path"][0])
    changed = [simulated(attack, face, np.random.default_rng(seed)) for seed in range(8)]
    assert all(each.shape == face.shape and each.dtype == np.uint8 and (each != face).any() for each in changed)
    assert np.median([np.corrcoef(each.sum(axis=2).ravel(), face.sum(axis=2).ravel())[0, 1] for each in changed]) > 0.7


def test_that_share_of_live_views_is_labelled_attack(prepared):
    batches = trainer_with(prepared, {"augment.simulate": {"moire": 0.2, "halftone": 0.3}}).batches
    raw = batches.gather(0, 400)
    was_attack, is_attack = batches.labels.is_attack[raw.rows], batches.finish(raw, CPU).targets["label"].values[:, 1]
    assert is_attack.tolist() == (was_attack | raw.simulated).tolist()
    assert raw.simulated[~was_attack].mean() == pytest.approx(0.5, abs=0.1)


def test_a_simulated_attack_has_the_map_of_an_attack(prepared):
    batches = trainer_with(prepared, {"augment.simulate.moire": 0.5}, "cdcn").batches
    raw = batches.gather(0, 32)
    assert batches.finish(raw, CPU).targets["live_map"].values[raw.simulated].amax() == 0


def test_some_live_views_must_be_left(prepared):
    with pytest.raises(pad.PadError, match="less than 1"):
        trainer_with(prepared, {"augment.simulate": {"moire": 0.5, "recolour": 0.5}})


def test_the_contrastive_loss_is_the_published_one():
    features, groups = torch.randn(7, 4, generator=torch.Generator().manual_seed(0)), [0, 0, 0, 1, 1, 2, 0]
    similar, terms = torch.cosine_similarity(features[:, None], features, dim=2).div(0.1).exp(), []
    for anchor, group in enumerate(groups):
        others = [row for row in range(7) if row != anchor]
        if positives := [row for row in others if groups[row] == group]:
            terms.append(-(similar[anchor, positives] / similar[anchor, others].sum()).log().mean())
    loss = Contrastive({"features": features})({"features": features}, Target(torch.eye(3)[groups], torch.ones(7)))
    assert loss.item() == pytest.approx(np.mean(terms), rel=1e-5)


def test_its_positives_share_domain_and_label(frames, tmp_path):
    pad.prepare(workspace := pad.Workspace(tmp_path / "work"), saved(frames, tmp_path / "frames.csv"))
    batches = trainer_with(workspace, {"losses.pull": {"kind": "contrastive", "weight": 0.1}}).batches
    raw = batches.gather(0, 32)
    groups, rows = (
        batches.finish(raw, CPU).targets["domain_and_label"].values,
        workspace.splits.select("train").rows.iloc[raw.rows],
    )
    names = (rows["domain"] + rows["label"]).to_numpy()
    assert (groups @ groups.T).bool().tolist() == np.equal.outer(names, names).tolist()


def test_by_domain_a_large_camera_has_no_more_say_in_the_threshold(tmp_path):
    small, large = score_table(40).assign(domain="small"), score_table(40, seed=1).assign(domain="large")
    large["good"] **= 4
    thresholds = []
    for copies in (1, 10):
        table = pd.concat([small, *[large] * copies], ignore_index=True)
        imported(
            workspace := pad.Workspace(tmp_path / f"work{copies}"), table.assign(id=[f"s{row}" for row in table.index])
        )
        fusion = pad.fuse(
            workspace, "mean", options=pad.FuseOptions(changes={"balance": "domain", "normalise": "spread"})
        )
        thresholds.append(fusion.threshold)
    assert thresholds[0] == pytest.approx(thresholds[1])


def test_by_spread_a_members_scale_changes_nothing(tmp_path):
    table, fused = score_table().assign(other=score_table(seed=1)["good"]), []
    for gain in (1, 3):
        scaled = table.assign(other=probability(gain * logit(table["other"].to_numpy())))
        imported(workspace := pad.Workspace(tmp_path / f"work{gain}"), scaled)
        fused.append(
            pad.fuse(workspace, "mean", options=pad.FuseOptions(changes={"normalise": "spread"})).fitted.apply(
                scaled[["good", "other"]]
            )
        )
    np.testing.assert_allclose(*fused, atol=1e-6)


def test_robust_holds_out_each_domain(robust, frames):
    assert [member.origin for member in robust(frames)[1].members] == ["ready-made", "3 folds by domain"]


def test_with_one_domain_robust_holds_out_people(robust, frames):
    assert robust(frames.drop(columns="domain"))[1].members[1].origin.endswith("folds by subject")


def test_robusts_threshold_is_the_same_in_evaluate_predict_and_a_bundle(robust, frames, tmp_path):
    workspace, outcome = robust(frames[3:])
    bundle = pad.export(workspace, tmp_path / "bundle").folder
    others = [
        outcome.evaluation.results[-1].threshold,
        pad.Predictor(workspace).threshold,
        pad.Predictor(bundle, operating_point="eer").threshold,
    ]
    assert others == pytest.approx([outcome.fusions[0].threshold] * 3)


def test_robust_finds_the_faces_of_frames_without_boxes(robust, frames, middle_detector):
    workspace, _ = robust(frames.drop(columns=list("xywh")))
    assert workspace.splits.select("test").rows["box"].tolist() == [
        f"{x} {x} {w} {w}" for x, w in frames[frames["split"] == "test"][["x", "w"]].to_numpy()
    ]


def test_on_crops_robust_names_and_skips_what_needs_context(robust, listing, middle_detector, caplog):
    assert robust(listing)[1].fusions[0].members == ["dino-probe"]
    assert "theirs is skipped" in caplog.text


def test_a_run_can_leave_a_member_out(robust, frames):
    assert robust(frames, without=["theirs"])[1].fusions[0].members == ["dino-probe"]


def test_a_second_run_reuses_everything(robust, frames, caplog):
    first = submitted(robust(frames)[0])
    assert submitted(robust(frames)[0]).equals(first)
    assert "dino-probe is already trained" in caplog.text


def test_a_shortcut_is_found_that_points_another_way_in_each_camera(listing, tmp_path, caplog):
    cameras = np.arange(128) // 64
    sides = np.where((listing["label"][:128] == "live") == cameras, 20, 40)
    listed = listing[:128].assign(domain=np.where(cameras, "near", "far"), x=0, y=0, w=sides, h=sides)
    pad.prepare(
        pad.Workspace(tmp_path / "work"),
        saved(pd.concat([listed, listing[128:].assign(x=0, y=0, w=30, h=30)]), tmp_path / "listed.csv"),
    )
    assert "Face size alone tells live from attack in far of train (AUC 1.00), near of train (AUC 1.00)." in caplog.text


@pytest.mark.parametrize(
    ("name", "change"), [("Brightness", lambda face: face // 3), ("File size", lambda face: face // 32 * 32 + 16)]
)
def test_a_shortcut_in_the_pixels_is_found(faces, tmp_path, caplog, name, change):
    listed = pd.read_csv(faces)
    for path in listed["path"][listed["label"] == "attack"]:
        Image.fromarray(change(pixels_of(faces.parent / path))).save(faces.parent / path)
    pad.prepare(pad.Workspace(tmp_path / "work"), faces)
    assert f"{name} alone tells live from attack in train" in caplog.text
