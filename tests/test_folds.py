"""K copies of a member, each of which alone scores the fold that it has left out."""

import shutil
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import LEARNING
from PIL import Image
from steps import FLAGS, saved, submitted, train

import pad_ensemble as pad
from pad_ensemble.members.roster import Roster
from pad_ensemble.metrics import auc, logit
from pad_ensemble.training.loop import Trainer


@pytest.fixture(scope="module")
def with_folds(manifest, tmp_path_factory):
    pad.prepare(workspace := pad.Workspace(tmp_path_factory.mktemp("folds")), manifest)
    train(workspace, changes=LEARNING, folds=3)
    pad.fuse(workspace, "mean")
    return workspace


@pytest.fixture
def folded(with_folds, tmp_path):
    return pad.Workspace(shutil.copytree(with_folds.root, tmp_path / "folded"))


@pytest.fixture
def having(listing, tmp_path):
    """Prepares the synthetic faces with other columns."""

    def prepare(**columns):
        pad.prepare(workspace := pad.Workspace(tmp_path / "work"), saved(listing.assign(**columns), tmp_path / "m.csv"))
        return workspace

    return prepare


def unseen_by_each_copy(workspace, column):
    """For each copy, the values of a column that occur in no row that it has trained on."""
    rows = workspace.splits.joined("pool", workspace.splits.dataset().playing(["train", "val"]))
    seen = [
        rows.store().among(copy.seen(workspace.member_folders[copy.name]))
        for copy in Roster(workspace)["light32"].copies
    ]
    return [set(rows.rows[column]) - set(rows.rows[column][each]) for each in seen]


def scores_by_copy(workspace, paths):
    predictor, member = pad.Predictor(workspace), Roster(workspace)["light32"]
    columns = []
    for scorer in member.scorers(workspace, torch.device("cpu")):
        predictor.ensemble.scorers[0] = scorer
        columns.append([result.members["light32"] for result in predictor.predict(paths, cropped=True)])
    return np.transpose(columns)


def test_each_person_is_left_out_of_exactly_one_copy(with_folds):
    unseen = unseen_by_each_copy(with_folds, "subject")
    assert [len(people) for people in unseen] == [8, 8, 8]
    assert len(set.union(*unseen)) == 24


def test_a_held_out_score_comes_from_the_copy_that_left_that_person_out(with_folds, listing):
    pool, unseen = listing[:192], unseen_by_each_copy(with_folds, "subject")
    own_copy = [[person in people for people in unseen].index(True) for person in pool["subject"]]
    expected = scores_by_copy(with_folds, pool["path"])[np.arange(192), own_copy]
    np.testing.assert_allclose(pad.score(with_folds, split="held-out")["light32"], expected, atol=1e-5)


def test_a_new_sample_gets_the_mean_logit_of_the_copies(with_folds, listing):
    expected = logit(scores_by_copy(with_folds, listing["path"][192:])).mean(axis=1)
    np.testing.assert_allclose(logit(pad.score(with_folds)["light32"]), expected, atol=1e-4)


def test_no_copy_is_chosen_by_what_it_holds_out(with_folds):
    for training in Roster(with_folds)["light32"].trainings:
        assert training.best_step == LEARNING["schedule.steps"]
        assert not any("auc" in point for point in training.history)


def test_with_one_random_label_for_each_person_held_out_scores_are_near_chance(tmp_path):
    rng, rows = np.random.default_rng(0), []
    for person, label in enumerate(rng.permutation(["live", "attack"] * 60)):
        looks = rng.integers(0, 256, (8, 8, 3))
        for frame in range(4):
            pixels = (looks + rng.normal(0, 4, looks.shape)).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(tmp_path / f"{person}-{frame}.png")
            rows.append({"path": f"{person}-{frame}.png", "label": label, "subject": person, "fold": frame % 3})
    pad.prepare(workspace := pad.Workspace(tmp_path / "work"), saved(pd.DataFrame(rows), tmp_path / "people.csv"))
    changes = LEARNING | {
        "views.size": 8,
        "schedule.steps": 250,
        "augment.mix": [],
        "augment.flip": False,
    }
    changes |= {"augment.cutout_chance": 0, "augment.junk_chance": 0, "augment.degrade_chance": 0}
    area = {by: train(workspace, name=by, changes=changes, folds=3, by=by).held_out_auc for by in ("subject", "fold")}
    # Folds that part a person's frames show that this network does recognise people.
    assert area["fold"] > 0.9
    assert 0.3 < area["subject"] < 0.7


def test_the_threshold_comes_from_all_held_out_rows(with_folds):
    (result,) = (each for each in pad.evaluate(with_folds, "held-out").results if each.kind == "fusion")
    assert (result.figures.lives, result.figures.attacks) == (96, 96)
    assert result.figures.apcer == result.figures.bpcer
    assert pad.Predictor(with_folds).threshold == result.threshold


def test_held_out_scores_are_submitted_and_exported(folded, listing, tmp_path):
    table = pd.read_csv(pad.export_scores(folded, "held-out", tmp_path / "oof.csv").file)
    scores = submitted(folded, splits=["held-out"])
    assert len(table) == 192
    assert scores.index.tolist() == table["id"].tolist()
    assert auc(scores, table["label"] == "attack") == auc(table["light32"], table["label"] == "attack")


def test_a_teammates_out_of_fold_scores_fuse_on_all_rows(folded, tmp_path):
    file = pad.export_scores(folded, "held-out", tmp_path / "oof.csv").file
    pad.import_scores(folded, file, "held-out", pad.ImportOptions("attack", names=["theirs"]))
    assert pad.fuse(folded).samples == 192


def test_members_with_and_without_folds_fuse_on_val_and_say_so(folded, cli):
    train(folded, name="plain", changes=LEARNING)
    assert "the 64 samples that all members have held out" in cli("fuse", "--workspace", folded.root).out


def test_a_member_without_folds_has_no_held_out_scores_of_train(folded):
    train(folded, name="plain", changes=LEARNING)
    evaluation = pad.evaluate(folded, "held-out")
    assert [result.name for result in evaluation.results] == ["light32", "mean"]
    assert "plain" in evaluation.notes[0]


def test_a_bundle_gives_the_mean_of_the_copies(with_folds, folded, listing, tmp_path):
    exported = pad.export(folded, tmp_path / "bundle")
    results = pad.Predictor(exported.folder).predict(listing["path"][192:], cropped=True)
    assert len(list(exported.folder.glob("*.onnx"))) == 3
    np.testing.assert_allclose([result.p_attack for result in results], submitted(folded), atol=1e-4)


def test_an_int8_bundle_is_fitted_on_each_copys_own_fold(folded, tmp_path):
    exported = pad.export(folded, tmp_path / "bundle", pad.ExportOptions(int8=True))
    fp32, int8 = (variant.figures for variant in exported.variants)
    assert int8.lives == 96
    assert int8.auc == pytest.approx(fp32.auc, abs=0.05)


def test_folds_go_on_after_a_kill_to_the_same_result(prepared, monkeypatch):
    steps, step = [], Trainer.step

    def counted(self, raw):
        steps.append(self.name)
        return sys.exit() if len(steps) == 8 + 6 else step(self, raw)

    monkeypatch.setattr(Trainer, "step", counted)
    with pytest.raises(SystemExit):
        train(prepared, folds=3)
    resumed = train(prepared, folds=3)
    # The first copy is done, and the second goes on from its checkpoint at step 4.
    assert len(steps) == 14 + 4 + 8
    assert resumed.fingerprint == train(prepared, name="undisturbed", folds=3).fingerprint
    assert pad.status(prepared).unfinished == []


def test_folds_train_side_by_side_as_they_do_in_turn(prepared):
    assert (
        train(prepared, folds=2, devices=["cpu", "cpu"]).fingerprint == train(prepared, name="b", folds=2).fingerprint
    )


def test_other_folds_under_the_same_name_need_force(folded):
    with pytest.raises(pad.PadError, match="it had 3 folds by subject"):
        train(folded, changes=LEARNING, folds=2)


def test_the_manifests_own_folds_are_followed(having, listing):
    workspace = having(fold=listing["subject"].astype(int) // 12)
    train(workspace, folds=2)
    assert unseen_by_each_copy(workspace, "fold") == [{"0"}, {"1"}]


def test_another_number_of_folds_than_the_manifests_is_refused(having, listing):
    with pytest.raises(pad.PadError, match="'fold' has 2 values"):
        train(having(fold=listing["subject"].astype(int) // 12), folds=5)


def test_own_folds_that_part_a_person_are_named_beside_the_figures(having, listing):
    train(workspace := having(fold=listing.index // 2 % 2), changes=LEARNING, folds=2)
    assert "in another fold too" in pad.evaluate(workspace, "held-out").leaks[0]


def test_own_folds_that_part_a_video_are_refused(having, listing):
    with pytest.raises(pad.PadError, match="more than one fold"):
        train(having(fold=listing.index // 2 % 2, video=listing["subject"]), folds=2)


def test_a_val_without_folds_is_held_out_from_every_copy(having, listing):
    workspace = having(fold=np.where(listing["split"] == "train", (listing.index // 64).astype(str), ""))
    train(workspace, folds=2)
    assert [len(people) for people in unseen_by_each_copy(workspace, "subject")] == [16, 16]


def test_an_image_that_is_there_twice_is_not_learnt_by_the_copy_that_scores_it(having, listing, tmp_path):
    paths = listing["path"].where(listing.index != 100, str(shutil.copy(listing["path"][0], tmp_path)))
    workspace = having(path=paths, id=listing.index, fold=listing["subject"].astype(int) // 12)
    train(workspace, folds=2)
    assert all(listing["path"][0] in unseen for unseen in unseen_by_each_copy(workspace, "path"))


def test_folds_by_domain_leave_one_domain_out(having, listing, cli):
    workspace = having(domain=np.array(["a", "b", "c"])[listing["subject"].astype(int) % 3])
    assert cli("train-member", "light32", "--by", "domain", *FLAGS, "--workspace", workspace.root).code == 0
    assert unseen_by_each_copy(workspace, "domain") == [{"a"}, {"b"}, {"c"}]


@pytest.mark.parametrize(
    ("options", "words"), [({"folds": 25}, "there are 24"), ({"folds": 2, "by": "domain"}, "column 'domain'")]
)
def test_more_folds_than_groups_are_refused(prepared, options, words):
    with pytest.raises(pad.PadError, match=words):
        train(prepared, **options)


def test_folds_cannot_start_from_weights_that_have_seen_them(workspace):
    with pytest.raises(pad.PadError, match="has trained on 128 of the 192"):
        train(workspace, name="tuned", changes={"network.width": 0.5}, folds=2, init_from="light32")


def test_run_takes_folds(manifest, tmp_path, cli):
    (pipeline := tmp_path / "one.toml").write_text('members = ["light32"]\nfusions = ["mean"]')
    changes = [f"--set=*.{key}={value}" for key, value in (LEARNING | {"network.width": 0.25, "views.grid": 1}).items()]
    outcome = cli("run", pipeline, manifest, "--folds", 2, *changes, "--workspace", tmp_path / "work", "--json").json
    assert (outcome["fusions"][0]["samples"], outcome["submission"]["rows"]) == (192, 64)


def test_folds_that_all_hold_the_same_images_are_refused(listing, tmp_path):
    two = listing.drop_duplicates("label")[["path", "label"]]
    copies = pd.concat([two.assign(subject=person, id=two["label"] + person) for person in "abcd"])
    copies["path"] = [
        shutil.copy(path, tmp_path / f"{name}.png") for path, name in zip(copies["path"], copies["id"], strict=True)
    ]
    pad.prepare(workspace := pad.Workspace(tmp_path / "work"), saved(copies, tmp_path / "copies.csv"))
    with pytest.raises(pad.PadError, match="Remove the copies"):
        train(workspace, folds=2)
