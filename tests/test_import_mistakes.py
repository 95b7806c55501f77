"""Score tables that would give wrong figures if they were taken as they come."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from steps import imported, saved, score_table, submitted

import pad_ensemble as pad


@pytest.fixture
def empty(tmp_path):
    return pad.Workspace(tmp_path / "work")


def test_a_member_cannot_change_direction_between_splits(empty):
    table = score_table().assign(good=lambda table: 1 - table["good"])
    imported(empty, table, higher="live")
    with pytest.raises(pad.PadError, match="higher='live'"):
        imported(empty, table[["id", "good"]], "test", higher="attack")


@pytest.mark.parametrize(
    ("name", "values"),
    [("Unnamed: 0", np.arange(40)), ("fold", np.arange(40) % 5), ("n", np.arange(40)), ("width", np.arange(40) / 3)],
)
def test_bookkeeping_is_left_out_and_named(empty, name, values):
    done = imported(empty, score_table().assign(**{name: values}), scale="raw")
    assert list(done.members) == ["good"]
    assert name in done.notes[0]


@pytest.mark.parametrize("name", ["target", "anything"])
@pytest.mark.parametrize("attack", [1, 0])
def test_a_column_that_equals_the_labels_is_refused(empty, name, attack):
    table = score_table()
    with pytest.raises(pad.PadError, match=f"{name} equals the labels"):
        imported(empty, table.assign(**{name: np.where(table["label"] == "attack", attack, 1 - attack)}))


def test_lines_of_score_and_label_are_refused(empty, tmp_path):
    (file := tmp_path / "model.txt").write_text("0.91 1\n0.12 0\n0.77 1\n0.05 0\n")
    with pytest.raises(pad.PadError, match="look like scores"):
        pad.import_scores(empty, file, "test", pad.ImportOptions(higher="attack"))


def test_imported_scores_do_not_outlast_their_images(empty, faces):
    pad.prepare(empty, faces)
    table = pd.read_csv(faces).assign(id=lambda table: table["path"], good=score_table(256)["good"])
    for split in ("val", "test"):
        imported(empty, table[table["split"] == split][["id", "good"]], split)
    pad.fuse(empty, "mean")
    Image.new("RGB", (60, 60), "grey").save(faces.with_name(table["path"].iloc[-1]))
    pad.prepare(empty, faces)
    with pytest.raises(pad.PadError, match="no scores for today's test"):
        submitted(empty)


def test_force_corrects_a_label_of_an_imported_val(empty):
    imported(empty, table := score_table())
    table.loc[0, "label"] = "attack"
    imported(empty, table, force=True)
    assert pad.status(empty).dataset.splits["val"].attack == 21


def test_force_corrects_a_subject_of_an_imported_val(empty):
    imported(empty, score_table().assign(subject=np.arange(40) // 10))
    imported(empty, score_table().assign(subject=np.arange(40) // 5), force=True)
    assert pad.status(empty).dataset.splits["val"].subjects == 8


def test_rounding_noise_counts_as_constant(empty):
    noise = 0.4 + 4e-8 * np.random.default_rng(1).random(40)
    imported(empty, score_table().assign(stuck=noise))
    imported(empty, score_table(2).assign(good=0.5, stuck=[noise.min(), noise.max()]), "test")
    pad.fuse(empty, "mean", options=pad.FuseOptions(changes={"normalise": "min-max"}))
    assert np.ptp(submitted(empty).to_numpy()) < 1e-6


def test_ids_that_two_splits_share_are_not_repeated_in_a_csv(empty):
    for split in ("val", "test"):
        imported(empty, score_table(seed=len(split)), split)
    pad.fuse(empty, "mean")
    with pytest.raises(pad.PadError, match="more than one of val, test"):
        submitted(empty, splits=["val", "test"])


def test_acer_of_bobs_scores_goes_by_the_worst_attack_type(empty, tmp_path):
    def bob(split, replays):
        kinds = [""] * 10 + ["print"] * 10 + ["replay"] * 10
        table = {"claimed_id": 1, "test_label": range(30), "is_bonafide": [not kind for kind in kinds]}
        table |= {"attack_type": kinds, "score": [0.9] * 10 + [0.1] * 10 + replays}
        file = saved(pd.DataFrame(table), tmp_path / f"model-{split}.csv")
        pad.import_scores(empty, file, split, pad.ImportOptions(higher="live"))

    bob("val", [0.2] * 10)
    bob("test", [0.95] * 4 + [0.2] * 6)
    assert pad.evaluate(empty, metric="acer").results[0].figures.acer == pytest.approx(0.2)


def test_an_interval_without_errors_allows_for_how_few_people_there_are(empty):
    table = score_table().assign(subject=np.arange(40) // 10)
    imported(empty, table.assign(good=table["good"] / 4 + 0.6 * (table["label"] == "attack")))
    (result,) = pad.evaluate(empty).results
    # No error among four people still leaves room for 60% of all people to have one.
    assert result.intervals["apcer"] == pytest.approx((0, 0.602), abs=1e-3)
    assert (result.figures.accepted_attacks, result.figures.attacks) == (0, 20)


def test_a_test_split_that_copies_val_is_named_beside_its_figures(empty, cli):
    for split in ("val", "test"):
        imported(empty, score_table(), split)
    assert "very scores of one in val" in cli("evaluate", "--workspace", empty.root).out


def test_contributions_come_from_val_alone(empty):
    def contributions(seed):
        imported(empty, score_table(seed=seed).assign(other=score_table(seed=seed + 1)["good"]), "test", force=True)
        return pad.evaluate(empty, metric="auc").without

    imported(empty, score_table().assign(other=score_table(seed=1)["good"]))
    pad.fuse(empty, "mean")
    assert contributions(2) == contributions(4) != {}


def test_a_formula_stays_text_in_our_tables_and_as_it_is_in_a_submission(empty, tmp_path):
    table = score_table()
    table.loc[0, "id"] = "=1+1"
    imported(empty, table)
    pad.fuse(empty, "mean")
    exported = pad.export_scores(empty, "val", tmp_path / "team.csv").file
    for file in (exported, *empty.root.rglob("samples.csv")):
        assert "\n'=1+1," in file.read_text()
    assert pad.import_scores(empty, exported, "val", pad.ImportOptions("attack")).members == {"good": "unchanged"}
    assert submitted(empty, splits=["val"]).index[0] == "=1+1"
