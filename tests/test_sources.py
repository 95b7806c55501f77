"""Several data sets or cameras in one workspace, and figures for each."""

from collections import Counter

import cv2
import numpy as np
import pandas as pd
import pytest
import torch
from conftest import LEARNING
from steps import saved, submitted, train

import pad_ensemble as pad
from pad_ensemble.data.synthetic import write_synthetic_faces
from pad_ensemble.members.jobs import plan_job
from pad_ensemble.members.networks import build_trainer
from pad_ensemble.members.roster import Roster
from pad_ensemble.members.runs import Plan
from pad_ensemble.training.ranks import Ranks

ADD = pad.PrepareOptions(add="kiosk")


@pytest.fixture(scope="module")
def kiosk(tmp_path_factory):
    """Other faces under the same file names: 64 train, 32 val and 32 test."""
    file = write_synthetic_faces(tmp_path_factory.mktemp("kiosk"), frames=4, seed=1)
    table = pd.read_csv(file, dtype=str)
    return saved(table.assign(subject="k" + table["subject"]), file)


@pytest.fixture
def both(workspace, kiosk):
    pad.prepare(workspace, kiosk, options=ADD)
    return workspace


@pytest.fixture
def decoded(monkeypatch):
    """One entry for each image that has been decoded since the test began."""
    calls, decode = [], cv2.imdecode
    monkeypatch.setattr(cv2, "imdecode", lambda *given: calls.append(1) or decode(*given))
    return calls


def test_adding_a_source_decodes_it_alone(workspace, kiosk, decoded, cli):
    assert "kiosk/val" in cli("prepare", kiosk, "--add", "kiosk", "--workspace", workspace.root).out
    assert len(decoded) == 128


def test_adding_a_source_outdates_nothing(both):
    state = pad.status(both)
    assert not any(each.out_of_date for each in [*state.members, *state.fusions])


def test_a_leaderboards_file_takes_no_rows_of_an_added_source_unasked(both, caplog):
    assert len(submitted(both)) == 64
    assert "kiosk/test" in caplog.text


def test_ids_that_two_sources_share_stay_apart(both):
    together, own = submitted(both, splits=["test"]), submitted(both, splits=["kiosk/test"])
    assert (len(together), together.index.is_unique) == (96, True)
    assert together["kiosk:" + own.index].tolist() == own.tolist()
    assert (together[own.index] != own).all()


def test_scores_of_several_sources_make_a_round_trip(both, tmp_path):
    for split in ("val", "test"):
        file = pad.export_scores(both, split, tmp_path / f"{split}.csv", ["cdcn"]).file
        pad.import_scores(both, file, split, pad.ImportOptions("attack", names=["copy"]))
    scores = pad.score(both, ["cdcn", "copy"], "kiosk/test")
    assert scores["copy"].tolist() == scores["cdcn"].tolist()


@pytest.mark.parametrize(("data", "images"), [([], 192), (["kiosk"], 64), (["main"], 128)])
def test_data_chooses_what_a_member_trains_on(both, data, images):
    assert len(train(both, name="new", data=data).seen(both.member_folders["new"])) == images


def test_an_unknown_source_is_named(both):
    with pytest.raises(pad.PadError, match="Did you mean 'kiosk'"):
        train(both, name="new", data=["kisok"])


def test_a_source_with_nothing_to_train_on_is_not_passed_over(workspace, kiosk):
    pad.prepare(workspace, kiosk, "test", ADD)
    with pytest.raises(pad.PadError, match="kiosk/train"):
        train(workspace, name="new", data=["main", "kiosk"])


def test_a_change_to_a_source_outdates_only_the_members_that_used_it(both, kiosk, tmp_path):
    train(both, name="new", data=["kiosk"])
    fewer = saved(pd.read_csv(kiosk, dtype=str)[4:], tmp_path / "fewer.csv")
    pad.prepare(both, fewer, options=pad.PrepareOptions(pad.ReadOptions(root=kiosk.parent), add="kiosk"))
    assert [each.name for each in pad.status(both).members if each.out_of_date] == ["new"]


def test_a_finished_member_is_reused_and_says_what_it_has_not_seen(prepared, kiosk, caplog):
    before = train(prepared)
    pad.prepare(prepared, kiosk, options=ADD)
    assert train(prepared) == before
    assert "has not trained on kiosk" in caplog.text


def test_a_member_is_fine_tuned_on_the_new_source_and_fused_on_both(both):
    tuned = train(both, name="tuned", changes=LEARNING, data=["kiosk"], init_from="light32")
    assert len(tuned.seen(both.member_folders["tuned"])) == 192
    assert list(pad.fuse(both).fitted_on) == ["val", "kiosk/val"]


def test_no_fusion_is_fitted_on_a_source_that_no_member_has_seen(both):
    assert list(pad.fuse(both).fitted_on) == ["val"]
    assert list(pad.fuse(both, options=pad.FuseOptions(data=["kiosk"])).fitted_on) == ["kiosk/val"]


def test_a_whole_source_that_nothing_has_seen_can_be_measured(both):
    evaluation = pad.evaluate(both, "kiosk")
    assert (evaluation.results[0].figures.lives, evaluation.leaks) == (64, [])


def test_figures_on_rows_that_were_trained_on_say_so(both):
    assert "have trained on 128 of the 128 images of train" in " ".join(pad.evaluate(both, "main").leaks)


def test_a_source_of_one_person_is_all_train(workspace, kiosk, tmp_path):
    one = saved(pd.read_csv(kiosk, dtype=str)[:4].drop(columns="split"), tmp_path / "one.csv")
    pad.prepare(workspace, one, options=pad.PrepareOptions(pad.ReadOptions(root=kiosk.parent), add="kiosk"))
    assert list(train(workspace, name="new", data=["kiosk"]).data) == ["kiosk/train", "val"]


def test_batches_can_be_balanced_by_domain_and_class(both):
    job = plan_job(both, "light32", "new", pad.TrainOptions(changes={"schedule.balance": "domain"}))
    plan = Plan(both, job)
    rows = build_trainer(plan, None, Ranks(torch.device("cpu"))).batches.gather(0, 40).rows
    assert list(Counter(zip(plan.train.domains[rows], plan.train.is_attack[rows], strict=True)).values()) == [10] * 4


def test_a_corrected_label_costs_no_decoding(faces, tmp_path, decoded):
    pad.prepare(workspace := pad.Workspace(tmp_path / "work"), faces)
    table = pd.read_csv(faces, dtype=str)
    table.loc[0, "label"] = "attack"
    assert pad.prepare(workspace, saved(table, faces)).splits["train"].attack == 65
    assert len(decoded) == 256


def test_a_new_val_costs_no_decoding_and_has_the_right_pixels(faces, tmp_path, decoded):
    saved(pd.read_csv(faces, dtype=str).drop(columns="split"), faces)
    pad.prepare(workspace := pad.Workspace(tmp_path / "work"), faces)
    recut = pad.prepare(workspace, faces, options=pad.PrepareOptions(seed=1)).splits["val"]
    assert len(decoded) == 256
    workspace.splits.store(recut).check()
    assert (
        recut.pixels
        == pad.prepare(pad.Workspace(tmp_path / "fresh"), faces, options=pad.PrepareOptions(seed=1))
        .splits["val"]
        .pixels
    )


def test_one_changed_image_is_the_only_one_decoded_again(faces, tmp_path, decoded):
    pad.prepare(workspace := pad.Workspace(tmp_path / "work"), faces)
    cv2.imwrite(str(faces.with_name("synthetic-00-000.png")), np.zeros((9, 9, 3), np.uint8))
    pad.prepare(workspace, faces)
    assert len(decoded) == 257


def test_each_domain_is_measured_at_the_one_threshold(both):
    result = pad.evaluate(both, by="domain", refit=False).results[-1]
    alone = {source: pad.evaluate(both, f"{source}/test", refit=False).results[-1] for source in ("kiosk", "main")}
    acers = [each.figures.acer for each in alone.values()]
    assert {each.threshold for each in alone.values()} == {result.threshold}
    assert [(name, each.acer) for name, each in result.by_domain.domains.items()] == list(
        zip(alone, acers, strict=True)
    )
    assert (result.by_domain.mean["acer"], result.by_domain.worst["acer"]) == (np.mean(acers), max(acers))


def test_a_domain_of_one_class_has_the_one_rate_that_it_can(workspace, listing, tmp_path):
    test = listing[192:].assign(domain=np.where(listing["attack_type"][192:] == "print", "printer", ""))
    pad.prepare(workspace, saved(test, tmp_path / "test.csv"), "test")
    result = pad.evaluate(workspace, by="domain", refit=False).results[-1]
    printer = result.by_domain.domains["printer"]
    assert (printer.apcer, printer.bpcer, printer.acer) == (result.figures.apcer_by_type["print"], None, None)


def test_the_command_and_the_report_have_a_row_for_each_domain(both, cli, tmp_path):
    printed = cli("evaluate", "--by", "domain", "--no-refit", "--workspace", both.root).out
    page = pad.write_report(both, tmp_path / "report.html").file.read_text(encoding="utf-8")
    for word in ("kiosk", "main", "mean", "worst"):
        assert f"\n{word} " in printed.partition("mean, by domain")[2]
        assert f">{word}<" in page.partition('id="domains"')[2]


def test_a_source_of_whole_frames_must_not_join_boxes_unsaid(listing, kiosk, tmp_path):
    pad.prepare(
        workspace := pad.Workspace(tmp_path / "work"), saved(listing.assign(x=4, y=4, w=48, h=48), tmp_path / "m.csv")
    )
    pad.prepare(workspace, kiosk, options=ADD)
    with pytest.raises(pad.PadError, match="by their boxes, and kiosk/train has none"):
        train(workspace)
    assert Roster(workspace).all() == {}
