"""Many experiments in one workspace: choosing, comparing, removing, and making a submission again."""

import shlex

import numpy as np
import pandas as pd
import pytest
from steps import train
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import pad_ensemble as pad
from pad_ensemble.metrics import Metric, probability
from pad_ensemble.metrics.bootstrap import Resamples
from pad_ensemble.metrics.steady import steady_draws, steady_value


def scores(seed, rows=600):
    """`twin` is `good` and a little noise, and `poor` is clearly worse."""
    rng, is_attack = np.random.default_rng(seed), np.arange(rows) % 2
    good = rng.normal(3 * is_attack - 1.5)
    logits = {"good": good, "twin": rng.normal(good, 0.05), "poor": rng.normal(is_attack - 0.5)}
    facts = {"label": np.where(is_attack, "attack", "live"), "subject": np.arange(rows) // 20}
    return pd.DataFrame(facts | {name: probability(each) for name, each in logits.items()}).rename_axis("id")


@pytest.fixture
def work(tmp_path):
    workspace = pad.Workspace(tmp_path / "work")
    for seed, split in enumerate(["val", "test"]):
        pad.import_scores(
            workspace, scores(seed).rename(index=f"{split}-{{}}".format), split, pad.ImportOptions("attack")
        )
    return workspace


def fuse(work, strategy="mean", name=None, **options):
    return pad.fuse(work, strategy, name, pad.FuseOptions(metric="eer", **options))


class TestTheFigureToChooseBy:
    def test_it_lies_within_its_interval_by_subject(self, work):
        figures = fuse(work).figures
        assert figures.interval[0] < figures.out_of_fold < figures.interval[1]
        assert figures.resampled == "subject"

    def test_one_stray_negative_moves_it_far_less_than_the_metric(self):
        is_attack, metric = np.arange(4000) % 2 == 1, Metric(fpr=0.0001)
        stray = np.where(np.arange(4000) == 0, 9.0, is_attack)
        assert metric.value(stray, is_attack) == 0
        assert steady_value(stray[None], is_attack, metric) > 0.8

    @pytest.mark.parametrize("text", ["tpr@fpr=0.05", "auc", "eer", "acer"])
    def test_its_draws_centre_on_it(self, text):
        table, metric = scores(0, 4000), Metric.parse(text)
        repeats, is_attack = table[["poor", "good"]].to_numpy().T, (table["label"] == "attack").to_numpy()
        draws = steady_draws(repeats, Resamples(is_attack), metric)
        assert draws.mean() == pytest.approx(steady_value(repeats, is_attack, metric), abs=0.004)

    def test_fuse_says_which_fusions_cannot_be_told_apart(self, work):
        fuse(work, name="alike", members=["twin"])
        fuse(work, name="weak", members=["poor"])
        notes = fuse(work, name="new", members=["good"]).notes
        assert "Out of fold, new cannot be told apart from alike." in notes
        assert "Out of fold, new is better than weak." in notes


class TestExclude:
    def test_it_leaves_members_out_and_keeps_the_fusion_that_has_them(self, work):
        fuse(work)
        fused = fuse(work, exclude=["poor"])
        assert (fused.name, fused.members) == ("mean-without-poor", ["good", "twin"])
        assert len(work.fusions()) == 2

    def test_a_misspelt_name_is_refused(self, work, cli):
        assert "Did you mean 'poor'" in cli("fuse", "--exclude", "por", "--workspace", work.root).err


class TestCompare:
    def test_a_clear_difference_is_named(self, work):
        compared = pad.compare(work, "poor", "good", metric="eer")
        assert compared.better == "good"
        assert 0 < compared.figures["eer"].low < compared.figures["eer"].difference < compared.figures["eer"].high

    def test_pairing_gives_near_twins_a_far_narrower_interval_than_either_has(self, work):
        compared = pad.compare(work, "good", "twin", "test", "auc")
        low, high = pad.evaluate(work, members=["good"]).results[0].intervals["auc"]
        assert compared.better is None
        assert compared.figures["auc"].high - compared.figures["auc"].low < (high - low) / 5

    def test_the_disagreements_are_the_errors_of_just_one(self, work):
        good, poor = (set(pad.error_table(work, name, "test").index) for name in ("good", "poor"))
        differ = pad.compare(work, "good", "poor", "test").disagreements.set_index("id")["right"]
        assert differ.to_dict() == dict.fromkeys(poor - good, "good") | dict.fromkeys(good - poor, "poor")

    def test_a_fusion_is_measured_out_of_fold(self, work):
        fused = fuse(work, "weighted")
        assert fused.figures.out_of_fold != fused.figures.fitted
        assert pad.compare(work, "weighted", "good").figures["metric"].first == pytest.approx(fused.figures.out_of_fold)

    def test_out_of_fold_scores_that_are_gone_are_worked_out_again(self, work):
        fused = fuse(work, "stack")
        work.out_of_fold_file("stack").unlink()
        assert pad.compare(work, "stack", "good").figures["metric"].first == pytest.approx(fused.figures.out_of_fold)

    def test_a_name_that_a_member_and_a_fusion_share_must_say_which(self, work):
        fuse(work, name="good")
        with pytest.raises(pad.PadError, match="Say member:good or fusion:good"):
            pad.compare(work, "good", "poor")
        assert pad.compare(work, "fusion:good", "poor").better == "fusion:good"

    def test_the_command_gives_json(self, work, cli):
        result = cli("compare", "good", "poor", "--workspace", work.root, "--json").json
        assert set(result["disagreements"][0]) == {"id", "label", "subject", "first", "second", "right"}


class TestRemove:
    def test_a_member_that_a_fusion_needs_stays(self, work):
        fuse(work)
        with pytest.raises(pad.PadError, match=r"These fusions need it.*: mean"):
            pad.remove(work, "poor")
        assert len(pad.status(work).members) == 3

    def test_with_force_its_fusions_are_out_of_date(self, work):
        fuse(work)
        assert pad.remove(work, "poor", force=True).fusions == ["mean"]
        assert pad.status(work).fusions[0].out_of_date == "poor was removed"

    def test_a_trained_member_leaves_nothing_behind(self, prepared):
        train(prepared, folds=2)
        pad.remove(prepared, "light32")
        assert list(prepared.member_folders.path.iterdir()) == []

    def test_the_users_own_files_stay(self, work):
        (notes := work.member_folders["poor"].path / "notes.txt").write_text("mine")
        assert "notes.txt" in pad.remove(work, "poor").notes[-1]
        assert list(notes.parent.iterdir()) == [notes]

    def test_the_current_fusion_leaves_none_current(self, work):
        fuse(work)
        pad.remove(work, "mean")
        assert (work.current_fusion, list((work.root / "fusions").iterdir())) == (None, [])


class TestStatus:
    def test_each_member_has_its_held_out_figure(self, work):
        table, val = pad.status(work, "eer").to_frame(), scores(0)
        assert table.loc["poor", "figure"] == Metric.parse("eer").value(val["poor"], val["label"] == "attack")

    def test_the_best_member_comes_first(self, work, cli):
        lines = cli("status", "--metric", "auc", "--workspace", work.root).out.splitlines()
        assert [line.split()[0] for line in lines if "imported" in line][-1] == "poor"

    def test_a_trained_member_shows_how_it_differs_from_its_recipe(self, prepared):
        train(prepared, name="mine", changes={"schedule.learning_rate": 4e-3, "augment.noise": 0.1}, seed=3)
        (member,) = pad.status(prepared).members
        assert (member.recipe, member.changes["augment.noise"], member.changes["seed"]) == ("light32", 0.1, 3)
        assert "schedule.learning_rate" not in member.changes
        assert min(member.seconds, member.flops, member.disk_bytes) > 0

    def test_a_submission_is_made_again_after_its_fusion_was_replaced(self, work, cli, tmp_path):
        fuse(work)
        (sample := tmp_path / "the sample.csv").write_text("id,a,b\ntest-1,0,0\n")
        options = pad.SubmitOptions(like=sample, higher="live", columns={"score": "b"}, values="centred")
        first = pad.submit(work, out := tmp_path / "first.csv", options).file.read_bytes()
        fuse(work, name="mean", members=["poor"])
        out.unlink()
        (submission,) = cli("status", "--json", "--workspace", work.root).json["submissions"]
        assert submission["members"] == ["good", "poor", "twin"]
        assert cli(*shlex.split(submission["again"])[1:]).code == 0
        assert out.read_bytes() == first


class TestNotebooks:
    def test_a_table_of_scores_goes_in_and_out_with_every_bit(self, work):
        np.testing.assert_array_equal(pad.score_table(work, "val")[["good", "poor"]], scores(0)[["good", "poor"]])

    def test_the_errors_are_those_that_evaluate_counts(self, work):
        fuse(work)
        row, errors = pad.evaluate(work).to_frame().loc["mean"], pad.error_table(work)["error"].value_counts()
        assert errors.to_dict() == {"attack let in": row["accepted_attacks"], "live turned away": row["rejected_lives"]}

    def test_names_stay_text_in_every_result(self, work):
        pad.import_scores(
            work, scores(0).rename(index="val-{}".format)[["good"]], "val", pad.ImportOptions("attack", names=["<b>"])
        )
        for result in (fuse(work), pad.status(work), pad.evaluate(work, "val"), pad.compare(work, "<b>", "poor")):
            assert "&lt;b&gt;" in result._repr_html_()
            assert "<b>" not in result._repr_html_()

    def test_training_writes_a_log_that_tensorboard_reads(self, prepared):
        history = train(prepared).training.history
        events = EventAccumulator(str(prepared.member_folders["light32"].log_folder(None))).Reload()
        logged = {each.step: each.value for each in events.Scalars("val/auc")}
        assert logged == pytest.approx({each["step"]: each["auc"] for each in history})
