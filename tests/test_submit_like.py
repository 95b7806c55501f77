"""`submit` for contests that we have no format for, and its checks."""

import zipfile

import contests
import numpy as np
import pandas as pd
import pytest
from miniatures import save_lines
from steps import imported, score_table

import pad_ensemble as pad
from pad_ensemble.submissions.values import as_values


@pytest.fixture
def fused(tmp_path):
    """Test has the ids a.jpg to d.jpg, of which b and d are attacks. The threshold is far from 0.5."""
    workspace, val = pad.Workspace(tmp_path / "work"), score_table(200)
    imported(workspace, val)
    imported(
        workspace, pd.DataFrame({"id": [f"{name}.jpg" for name in "abcd"], "good": [0.01, 0.99, 0.2, 0.9]}), "test"
    )
    pad.fuse(workspace, "mean", options=pad.FuseOptions(changes={"normalise": "rank"}))
    return workspace


def written_like(workspace, *lines, **options):
    save_lines(sample := workspace.root.with_name("sample.csv"), lines)
    options = pad.SubmitOptions(**{"like": sample, "higher": "attack", "values": "decision"} | options)
    return pad.submit(workspace, sample.with_name("out.csv"), options).file.read_text().splitlines()


@pytest.mark.parametrize(
    ("sample", "expected"),
    [
        ("id,label d.jpg,0 a.jpg,0", "id,label d.jpg,1 a.jpg,0"),
        ("Score;Name 0.5;d 0.5;a", "Score;Name 1;d 0;a"),
        ("id,file,target 1,d.jpg,0 2,a.jpg,0", "id,file,target 1,d.jpg,1 2,a.jpg,0"),
        (",image,y 0,d.jpg, 1,a.jpg,", ",image,y 0,d.jpg,1 1,a.jpg,0"),
        ("name,y, d.jpg,0, a.jpg,0,", "name,y, d.jpg,1, a.jpg,0,"),
        ("name,y d,NA a,0 b,0", "name,y d,1 a,0 b,1"),
        ("name,live,spoof d,NA,0 a,0,0", "name,live,spoof d,0,1 a,1,0"),
        ("name,y d, a,", "name,y d,1 a,0"),
        ("name;y d;0,5 a;0,5", "name;y d;1 a;0"),
        ("test/d.jpg,0.5 test/a.jpg,0.5", "test/d.jpg,1 test/a.jpg,0"),
    ],
)
def test_the_header_the_ids_and_the_order_are_the_samples(fused, sample, expected):
    assert written_like(fused, *sample.split()) == expected.split()


def test_a_sample_with_spaces_keeps_them(fused):
    assert written_like(fused, "name score", "b.jpg 0.5", "c.jpg 0.5") == ["name score", "b.jpg 1", "c.jpg 0"]


def test_where_higher_means_live_so_does_one(fused):
    assert written_like(fused, "id,y", "a,0", "b,0", higher="live") == ["id,y", "a,1", "b,0"]


def test_of_two_columns_that_could_take_the_scores_one_must_be_named(fused):
    with pytest.raises(pad.PadError, match="cannot be told which column"):
        written_like(fused, "id,x,y", "a,0.5,0.5", "b,0.5,0.5")
    assert written_like(fused, "id,x,y", "b,0.5,0.5", columns={"score": "y"})[1] == "b,0.5,1"


@pytest.mark.parametrize("higher", ["attack", "live"])
def test_a_column_for_each_class_gets_that_classs_score(fused, higher):
    assert written_like(fused, "id,live,spoof", "a,0.5,0.5", "b,0.5,0.5", higher=higher)[1:] == ["a,1,0", "b,0,1"]


def test_scores_that_would_run_against_trains_labels_of_the_same_name_are_refused(tmp_path):
    download, workspace = contests.kaggle(tmp_path, scores="target"), pad.Workspace(tmp_path / "work")
    pad.prepare(workspace, download / "train.csv", options=pad.PrepareOptions(pad.ReadOptions(live_label=0)))
    pad.prepare(workspace, download / "sample_submission.csv", "test")
    for split in ("val", "test"):
        ids = workspace.splits.rows(workspace.splits[split])["id"]
        imported(workspace, pd.DataFrame({"id": ids, "good": 0.1 + 0.8 * (ids.astype(int) % 2)}), split)
    pad.fuse(workspace)
    with pytest.raises(pad.PadError, match="in train a target of 1 is attack"):
        written_like(workspace, "id,target", "0001,0", higher="live")
    assert written_like(workspace, "id,target", "0001,0", higher="live", columns={"score": "target"})[1] == "0001,0"


@pytest.mark.parametrize(
    ("lines", "options", "cause"),
    [
        (["id,y", "a,0"], {"higher": None}, "does not say what a high score means"),
        (["id,liveness_score", "a,0"], {}, "so higher means live"),
        (["id,is_spoof", "a,0"], {"higher": "live"}, "so higher means attack"),
        (["id,label", "a,real"], {}, "holds words such as 'real'"),
        (["id,y", "x,0"], {}, "No column .* holds the ids"),
        (["id,y", "a.jpg,0", "x.jpg,0"], {}, "lacks 1 of the 2 ids"),
        (["id,y", "a,0"], {"format": "wfas"}, "sets the format"),
    ],
)
def test_a_sample_that_cannot_be_followed_is_refused(fused, lines, options, cause):
    with pytest.raises(pad.PadError, match=cause):
        written_like(fused, *lines, **options)
    assert not fused.root.with_name("out.csv").exists()


def test_a_zip_holds_a_file_of_the_samples_name(fused, tmp_path):
    save_lines(sample := tmp_path / "answer.txt", ["a.jpg 0.5"])
    pad.submit(fused, tmp_path / "out.zip", pad.SubmitOptions(like=sample, higher="live"))
    assert zipfile.ZipFile(tmp_path / "out.zip").namelist() == ["answer.txt"]


def test_a_sample_that_is_given_as_the_list_is_pointed_out(fused, tmp_path, caplog):
    save_lines(sample := tmp_path / "sample.csv", ["id,label", "a.jpg,0"])
    pad.submit(fused, tmp_path / "out.csv", pad.SubmitOptions(list_file=sample))
    assert "is headed id,label, and the submission will be headed id,p_attack" in caplog.text


def test_centred_scores_keep_their_order_and_put_the_threshold_at_a_half(fused, tmp_path):
    threshold = pad.fuse(fused, "mean", options=pad.FuseOptions(changes={"normalise": "min-max"})).threshold
    scores, centred = (
        pd.read_csv(pad.submit(fused, tmp_path / "out.csv", pad.SubmitOptions(splits=["val"], values=values)).file)[
            "p_attack"
        ]
        for values in ("score", "centred")
    )
    assert ((scores >= 0.5) != (scores >= threshold)).any()
    assert ((centred > 0.5) == (scores >= threshold)).all()
    assert centred.rank().equals(scores.rank())


def test_an_id_that_val_and_test_share_is_followed_in_turn(fused):
    imported(fused, pd.DataFrame({"id": ["a.jpg"], "good": [0.99]}), "second")
    assert written_like(fused, "a.jpg 0", "b.jpg 0", "a.jpg 0", splits=["test", "second"]) == [
        "a.jpg 0",
        "b.jpg 1",
        "a.jpg 1",
    ]


def test_ids_that_another_split_has_too_do_not_get_tests_scores_twice(fused):
    imported(fused, pd.DataFrame({"id": ["a.jpg"], "good": [0.99]}), "public-val")
    with pytest.raises(pad.PadError, match=r"repeats ids that public-val has too.*public-val,test"):
        written_like(fused, "a.jpg 0", "b.jpg 0", "a.jpg 0", splits=["test"])


def test_an_id_that_is_merely_listed_twice_is_pointed_out(fused, caplog):
    assert written_like(fused, "a.jpg 0", "b.jpg 0", "a.jpg 0") == ["a.jpg 0", "b.jpg 1", "a.jpg 0"]
    assert "repeats 1 ids, which get the same score again: a.jpg" in caplog.text


def test_a_sample_that_has_lost_leading_zeros_is_told_so(fused):
    imported(fused, pd.DataFrame({"id": ["007.jpg", "100.jpg"], "good": [0.1, 0.9]}), "second")
    with pytest.raises(pad.PadError, match="differ in leading zeros"):
        written_like(fused, "id,y", "7,0", "100,0", splits=["second"])


def test_a_hard_case_is_never_centred_onto_the_live_side():
    assert (as_values(np.array([0.1, 0.1]), "centred", 0.3, np.array([True, False])) > 0.5).tolist() == [True, False]


def test_a_submission_whose_test_scores_were_replaced_is_not_offered_again(fused):
    written_like(fused, "id,y", "a,0")
    imported(fused, pd.DataFrame({"id": [f"{name}.jpg" for name in "abcd"], "good": 0.7}), "test", force=True)
    (submission,) = pad.status(fused).submissions
    assert (submission.again, submission.out_of_date) == (
        None,
        "the samples or the imported scores of test have changed",
    )


def test_a_member_that_is_upside_down_on_test_alone_is_named(tmp_path):
    def three(seed):
        return score_table(200, seed).assign(
            second=score_table(200, seed + 1)["good"], third=score_table(200, seed + 2)["good"]
        )

    imported(workspace := pad.Workspace(tmp_path / "work"), three(0))
    imported(workspace, three(3).drop(columns="label").assign(third=1 - three(3)["third"]), "test")
    pad.fuse(workspace, "mean")
    assert "the scores of third run against" in " ".join(pad.submit(workspace, tmp_path / "out.csv").notes)


def notes_on(workspace, scores):
    imported(workspace, pd.DataFrame({"id": np.arange(len(scores)), "good": scores}), "hidden")
    return " ".join(
        pad.submit(workspace, workspace.root.with_name("out.csv"), pad.SubmitOptions(splits=["hidden"])).notes
    )


def test_scores_that_lie_far_from_the_held_out_ones_are_pointed_out(fused):
    assert "lie far from the held-out ones, for the fusion mean, good" in notes_on(fused, np.linspace(0.4, 0.6, 300))


def test_another_mix_of_the_classes_is_not(fused):
    table = score_table(600, seed=1)
    assert not notes_on(fused, table["good"][(table["label"] == "attack") | (table.index < 60)].to_numpy())


def test_a_workspace_is_never_joined_to_itself(fused, tmp_path):
    with pytest.raises(pad.PadError, match="names a workspace twice"):
        pad.submit(fused, tmp_path / "out.csv", pad.SubmitOptions(join=[fused.root]))
