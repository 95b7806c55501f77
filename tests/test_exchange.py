import gzip
import subprocess
import sys

import numpy as np
import pytest

import pad_ensemble as pad
from pad_ensemble.data.score_tables import name_after
from pad_ensemble.members.fusions import usable_fusion
from pad_ensemble.members.roster import Roster
from pad_ensemble.members.scores import member_scores

VAL = "id,label,a,b\n004,live,0.1,0.2\n2,attack,0.9,0.6\n3,live,0.3,0.1\n1,attack,0.7,0.8\n"
OTHER_VAL = VAL.replace("0.9", "0.95")
TEST = "id,a,b\nx,0.25,0.5\ny,0.75,0.125\n"


@pytest.fixture
def empty(tmp_path):
    return pad.Workspace(tmp_path / "work")


@pytest.fixture
def bring(empty, tmp_path):
    def bring(text, split="val", name="scores.csv", into=empty, higher="attack", **options):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return pad.import_scores(into, tmp_path / name, split, pad.ImportOptions(higher, **options))

    return bring


def stored(workspace, name, split="val"):
    return member_scores(workspace, [Roster(workspace)[name]], workspace.splits.select(split))[:, 0].tolist()


def samples(workspace, split="val"):
    return workspace.splits.rows(workspace.splits[split]).to_dict("list")


def contents(workspace):
    return {file: file.read_bytes() for file in workspace.root.rglob("*.*")}


def test_a_new_split_has_no_images_and_keeps_its_ids(empty, bring):
    assert bring(VAL).members == {"a": "added", "b": "added"}
    assert samples(empty) == {"id": ["004", "2", "3", "1"], "label": ["live", "attack", "live", "attack"]}
    assert empty.splits["val"].modalities == ()
    assert Roster(empty)["a"].kind == "imported"
    assert stored(empty, "b") == [0.2, 0.6, 0.1, 0.8]


def test_scores_are_joined_by_id_and_turned_around(empty, bring):
    bring(VAL)
    bring("id,c\n1,0.25\n3,0.75\n2,0\n004,1\n", higher="live")
    bring("id,d\n1,-3\n3,7\n2,-1\n004,40\n", higher="live", scale="raw")
    assert stored(empty, "c") == [0, 1, 0.25, 0.75]
    assert stored(empty, "d") == [-40, 1, -7, 3]


def test_tiny_chances_of_live_do_not_tie(empty, bring):
    bring("id,a\nx,1e-30\ny,1e-20\nz,1e-9\n", "test", higher="live")
    x, y, z = stored(empty, "a", "test")
    assert 1 > x > y > z > 0.999


def test_ids_match_across_slashes_and_accents(empty, bring):
    bring("id,a\nd/\u00e9.jpg,0.1\nd/x.jpg,0.2\n", "test")
    bring("id,b\nd\\x.jpg,0.4\nd\\e\u0301.jpg,0.3\n", "test")
    assert stored(empty, "b", "test") == [0.3, 0.4]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,c\n004,0.1\n2,0.9\n3,0.3\n", "lacks 1 of the 4 ids of the val split: 1"),
        ("id,c\n4,0.1\n2,0.9\n3,0.3\n1,0.7\n", "lacks 1 .*: 004"),
        ("id,c\n004,0.1\n2,0.9\n3,0.3\n1,0.7\n9,0.5\n", "1 ids that the val split has not: 9"),
        ("id,c\n004,0.1\n2,0.9\n3,0.3\n1,0.7\n2,0.9\n", "more than once: 2"),
        ("id,label,c\n004,fake,0.1\n2,,0.9\n3,live,0.3\n1,attack,0.7\n", "contradicts 1 labels .*: 004"),
        ("id,good,c\n004,0.2,0.1\n2,1,nan\n3,0,0.3\n1,1,0.7\n", "line 3: column c is empty, NaN or infinite for 2"),
        ("id,good,c\n004,0.2,nan\n2,1,nan\n3,0,nan\n1,1,nan\n", "column c is empty, NaN"),
        ("id,good,c\n004,0.2,0.1\n2,1,\n3,0,-inf\n1,1,0.7\n", "infinite for 2, 3"),
        ("id,good,c\n004,0.2,0.1\n2,1,1.5\n3,0,0.3\n1,1,0.7\n", "column c is outside 0 to 1 for 2.*scale='raw'"),
        ("id,good,c\n004,0.2,0.9\n2,1,0.1\n3,0,0.8\n1,1,0.2\n", "'c' looks inverted"),
        ("id,good,../c\n004,0.2,0.1\n2,1,1\n3,0,0\n1,1,1\n", "cannot be the name of a member"),
        ("id,p_live\n004,0.1\n2,0.9\n3,0.3\n1,0.7\n", "Use higher='live'"),
        ("id,label,c\n004,0,0.1\n2,1,0.9\n3,0,0.3\n1,1,0.7\n", "live_label=0"),
        (OTHER_VAL, "^a would be replaced.*force=True"),
    ],
)
def test_bad_scores_are_refused_by_name_and_nothing_is_written(empty, bring, text, message):
    bring(VAL)
    before = contents(empty)
    with pytest.raises(pad.PadError, match=message):
        bring(text)
    assert contents(empty) == before


def test_val_needs_labels_and_a_refusal_leaves_no_workspace(empty, bring):
    with pytest.raises(pad.PadError, match="labels=FILE"):
        bring(TEST)
    assert not empty.root.exists()


def test_the_same_scores_again_change_nothing_whatever_their_order(empty, bring):
    bring(VAL)
    before, (header, *rows) = contents(empty), VAL.splitlines()
    assert bring("\n".join([header.upper(), *rows[::-1]])).members == {"a": "unchanged", "b": "unchanged"}
    assert contents(empty) == before


def test_the_fingerprint_follows_val_scores_and_scale_alone(empty, bring):
    bring(TEST, "test")
    bring(VAL)
    first = Roster(empty)["a"].fingerprint
    assert stored(empty, "a", "test") == [0.25, 0.75]
    bring(TEST.replace("0.25", "0.3"), "test", force=True)
    assert (Roster(empty)["a"].fingerprint, stored(empty, "a", "test")) == (first, [0.3, 0.75])
    with pytest.raises(pad.PadError, match="force=True"):
        bring(VAL, scale="raw")
    bring(VAL, scale="raw", force=True)
    assert Roster(empty)["a"].fingerprint != first
    bring("id,a\nx,-5\ny,5\n", "test")  # The stored scale holds.
    assert stored(empty, "a", "test") == [-5, 5]


def test_new_val_scores_drop_older_test_scores_and_outdate_the_fusion(empty, bring):
    bring(VAL)
    bring(TEST, "test")
    pad.fuse(empty, "mean")
    result = bring(OTHER_VAL, force=True)
    assert result.members == {"a": "replaced", "b": "unchanged"}
    assert "older test scores of a were dropped" in result.notes[0]
    assert [Roster(empty).has_scores(Roster(empty)[name], empty.splits["test"]) for name in "ab"] == [False, True]
    with pytest.raises(pad.PadError, match="out of date"):
        usable_fusion(empty)


def test_the_old_member_stays_whole_until_the_new_one_is_complete(empty, bring, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    bring(VAL)
    monkeypatch.setattr(Roster, "save", interrupted)
    with pytest.raises(KeyboardInterrupt):
        bring(OTHER_VAL, force=True)
    assert stored(empty, "a") == [0.1, 0.9, 0.3, 0.7]


def test_a_split_without_images_gains_labels_and_subjects(empty, bring):
    bring(TEST, "test")
    bring("id,label,subject,c,Remarks\ny,fake,07,0.9,fine\nx,real,08,0,\n", "test")
    assert samples(empty, "test") == {"id": ["x", "y"], "label": ["live", "attack"], "subject": ["08", "07"]}
    assert list(Roster(empty).all()) == ["a", "b", "c"]
    assert stored(empty, "a", "test") == [0.25, 0.75]


def test_casia_surf_submissions_with_the_private_list_for_labels(empty, tmp_path, cli):
    lines = [f"V/{n}-color.jpg V/{n}-depth.jpg V/{n}-ir.jpg" for n in range(2)]
    (tmp_path / "private.txt").write_text(f"{lines[1]} 0\n{lines[0]} 1\n")
    (tmp_path / "one_val.txt").write_text(f"{lines[0]}  0.75\n{lines[1]}  0.25\n")
    (tmp_path / "two_val.txt.gz").write_bytes(gzip.compress(b"V/1-color.jpg 0.5\r\nV/0-color.jpg 1\r\n"))
    files = [tmp_path / "one_val.txt", tmp_path / "two_val.txt.gz", "--labels", tmp_path / "private.txt"]
    flags = ["--split", "dev", "--higher", "live", "--live-label", 1, "--json", "--workspace", empty.root]
    assert cli("import-scores", *files, *flags).json["members"] == {"one": "added", "two": "added"}
    assert samples(empty)["label"] == ["live", "attack"]
    assert (stored(empty, "one"), stored(empty, "two")) == ([0.25, 0.75], [0, 0.5])


def test_bob_scores_bring_labels_subjects_and_attack_types(empty, bring):
    text = "claimed_id,test_label,is_bonafide,attack_type,score,frame\n7,a,True,,2.5,0\n8,b,False,print,-1,0\n"
    bring(text, higher="live", scale="raw", names=["lbp"])
    assert samples(empty) == {
        "id": ["a", "b"],
        "label": ["live", "attack"],
        "subject": ["7", "8"],
        "attack_type": ["", "print"],
    }
    assert stored(empty, "lbp") == [-2.5, 1]


@pytest.mark.parametrize("name", ["cdcn.csv", "cdcn_val.csv", "Test-cdcn.txt.gz", "cdcn/val.csv", "cdcn.eval.csv"])
def test_val_and_test_files_name_the_same_member(tmp_path, name):
    assert name_after(tmp_path / name, "val") == "cdcn"


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz"])
def test_a_round_trip_keeps_every_bit(empty, bring, tmp_path, name):
    ids = ["004046", 'say "a,b"', "NA", "é;ü", "two\nlines", *map(str, range(200))]
    values = np.random.default_rng(0).normal(size=len(ids)) * 10.0 ** np.linspace(-320, 300, len(ids))
    rows = "".join(
        '"{}",{!r}\n'.format(id_.replace('"', '""'), value) for id_, value in zip(ids, values.tolist(), strict=True)
    )
    bring("id,net;1\n" + rows, "test", scale="raw")
    exported = pad.export_scores(empty, "test", tmp_path / name)
    assert "scale='raw'" in exported.notes[0]
    other = pad.Workspace(tmp_path / "other")
    pad.import_scores(other, exported.file, "test", pad.ImportOptions("attack", "raw"))
    assert (samples(other, "test")["id"], stored(other, "net;1", "test")) == (ids, values.tolist())
    assert Roster(other)["net;1"] == Roster(empty)["net;1"]


def test_imported_and_trained_members_live_together(workspace, tmp_path, cli):
    file, flags = tmp_path / "val.csv", ["--split", "val", "--workspace", workspace.root]
    assert cli("export-scores", "--out", file, "--members", "cdcn", "--json", *flags).json["rows"] == 64
    refused = cli("import-scores", file, "--higher", "attack", *flags)
    assert (refused.code, "cdcn would be replaced" in refused.err) == (1, True)
    split = workspace.splits["val"]
    assert "Added: twin" in cli("import-scores", file, "--higher", "attack", "--as", "twin", *flags).out
    assert stored(workspace, "twin") == stored(workspace, "cdcn")
    assert workspace.splits["val"] == split
    assert "Left out: twin" in pad.export_scores(workspace, "test", file).notes[0]


def test_the_whole_job_on_scores_needs_neither_torch_nor_opencv(tmp_path):
    (tmp_path / "val.csv").write_text(VAL)
    program = """
import sys, pad_ensemble as pad, pad_ensemble.cli
workspace = pad.Workspace("work")
for split in ("val", "test"):
    pad.import_scores(workspace, "val.csv", split, pad.ImportOptions("attack"))
pad.export_scores(workspace, "test", "out.csv")
pad.fuse(workspace, "mean")
print(pad.submit(workspace, "submission.csv").rows, {"torch", "cv2"} & set(sys.modules))
"""
    ran = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert ran.stdout == "4 set()\n", ran.stderr


def test_real_scores_come_in_whole(empty, real_data):
    result = pad.import_scores(empty, real_data / "casia-surf-scores/val.csv.gz", "val", pad.ImportOptions("live"))
    assert (len(result.members), empty.splits["val"].live, empty.splits["val"].attack) == (42, 2994, 6614)
