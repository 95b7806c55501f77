import csv
import json
import shutil
import zipfile

import numpy as np
import pytest

import pad_ensemble as pad
from pad_ensemble.members.fused import fused_scores
from pad_ensemble.members.fusions import usable_fusion
from pad_ensemble.recipes.files import built_in
from pad_ensemble.stages.submit import load_format
from pad_ensemble.submissions import table

IDS = [f"Testing/{number}-color.jpg" for number in (3, 1, 2, 0)]


def add_split(workspace, split, ids, scores=None):
    """Live and attack samples in turn; the first and third are one video, and the others a second."""
    file = workspace.root.parent / f"{split}-scores.csv"
    with file.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.writer(stream)
        writer.writerow(["id", "label", "subject", "video", "net"])
        for row, id_ in enumerate(ids):
            score = scores[row] if scores else 0.2 + 0.5 * (row % 2) + row / 70
            writer.writerow([id_, ("live", "attack")[row % 2], "s1", ("vb", "va")[row % 2], score])
    pad.import_scores(workspace, file, split, pad.ImportOptions("attack"))


@pytest.fixture
def fused(tmp_path):
    workspace = pad.Workspace(tmp_path / "work")
    add_split(workspace, "val", [f"Val/{number}-color.jpg" for number in range(6)])
    add_split(workspace, "test", IDS)
    pad.fuse(workspace, "mean")
    return workspace


@pytest.fixture
def out(tmp_path):
    return tmp_path / "submission"


def p_attack(workspace, split="test"):
    return fused_scores(workspace, usable_fusion(workspace), workspace.splits.select(split)).tolist()


def submitted(workspace, out, **options):
    pad.submit(workspace, out, pad.SubmitOptions(**options))
    return out.read_text(encoding="utf-8")


def saved(file, text):
    file.write_text(text, encoding="utf-8")
    return file


def test_csv_has_every_bit_of_every_score_in_list_order(fused, out, cli):
    assert cli("submit", "--out", out, "--workspace", fused.root, "--json").json["rows"] == 4
    rows = [f"{id_},{score!r}" for id_, score in zip(IDS, p_attack(fused), strict=True)]
    assert out.read_bytes() == "\n".join(["id,p_attack", *rows, ""]).encode()


def test_odd_ids_arrive_unchanged_or_are_refused(fused, out):
    ids = ["004046", 'a,"b"', "é ü\\x.jpg", "NA", "two\nlines", "=1+1"]
    add_split(fused, "odd", ids)
    assert list(json.loads(submitted(fused, out, splits=["odd"], format="celeba-spoof"))) == ids
    before = submitted(fused, out, splits=["odd"])
    assert [row["id"] for row in csv.DictReader(before.splitlines(keepends=True))] == ids
    with pytest.raises(pad.PadError, match=r"separates cells by spaces.*é ü"):
        submitted(fused, out, splits=["odd"], format="wfas")
    assert out.read_text(encoding="utf-8") == before


def test_each_leaderboard_gets_its_layout_and_direction(fused, out):
    scores = dict(zip(IDS, p_attack(fused), strict=True))
    first, second = (1 - scores[id_] for id_ in IDS[:2])
    assert json.loads(submitted(fused, out, format="celeba-spoof")) == {id_: {"prob": scores[id_]} for id_ in IDS}
    assert submitted(fused, out, format="casia-surf").startswith(
        f"Testing/3-color.jpg Testing/3-depth.jpg Testing/3-ir.jpg {first}\n"
    )
    assert submitted(fused, out, format="bob").splitlines()[:3] == [
        "claimed_id,test_label,is_bonafide,attack_type,score",
        f"s1,{IDS[0]},True,,{first}",
        f"s1,{IDS[1]},False,attack,{second}",
    ]
    pad.submit(fused, out, pad.SubmitOptions("wfas"))
    with zipfile.ZipFile(out) as archive:
        assert archive.namelist() == ["predictions.txt"]
        assert archive.read("predictions.txt").decode() == "".join(f"{id_} {1 - scores[id_]}\n" for id_ in IDS)


@pytest.mark.parametrize("name", built_in("submissions"))
def test_every_built_in_format_is_described_and_can_be_written(fused, out, name):
    options = pad.SubmitOptions(name, higher="live" if load_format(name).higher == "unconfirmed" else None)
    assert load_format(name).description
    assert pad.submit(fused, out, options).rows == (2 if load_format(name).per == "video" else 4)


def test_turning_around_makes_no_ties(fused, out, monkeypatch):
    monkeypatch.setattr(
        "pad_ensemble.stages.submit.judged_by", lambda *_: (np.array([0, 1e-40, 1e-20, 1e-18]), np.zeros(4, bool))
    )
    scores = [float(line.split()[-1]) for line in submitted(fused, out, format="casia-surf").splitlines()]
    assert 1 == scores[0] > scores[1] > scores[2] > scores[3] > 0.999


def test_a_video_gets_the_mean_of_its_frames(fused, out):
    a, b, c, d = p_attack(fused)
    assert submitted(fused, out, format="csv-video") == f"video,p_attack\nvb,{(a + c) / 2}\nva,{(b + d) / 2}\n"
    listing = saved(out.with_name("Test.txt"), "-1,va\n+1,vb\n")
    assert submitted(fused, out, format="csv-video", list_file=listing).splitlines()[1] == f"va,{(b + d) / 2}"


def test_several_splits_need_choosing_and_join_in_order(fused, out):
    add_split(fused, "hidden", ["h", "i"])
    with pytest.raises(pad.PadError, match="split"):
        submitted(fused, out)
    lines = submitted(fused, out, splits=["hidden", "test"]).splitlines()[1:]
    assert [line.split(",")[0] for line in lines] == ["h", "i", *IDS]
    assert [float(line.split(",")[1]) for line in lines] == p_attack(fused, "hidden") + p_attack(fused)


def test_the_organisers_list_gives_order_and_echoed_columns(fused, out):
    scores = dict(zip(IDS, p_attack(fused), strict=True))
    listing = saved(out.with_name("list.txt"), "".join(f"{id_} d{id_} i{id_} 1 \r\n" for id_ in sorted(IDS)))
    expected = "".join(f"{id_} d{id_} i{id_} {1 - scores[id_]}\n" for id_ in sorted(IDS))
    assert submitted(fused, out, format="casia-surf", list_file=listing) == expected


def test_a_users_own_format_with_a_sample_submission(fused, out):
    form = saved(
        out.with_name("mine.toml"),
        'columns = ["Track", "id", "score"]\nheader = ["Track", "Name", "liveness"]\nseparator = ";"\nhigher = "live"',
    )
    windows_id = IDS[2].replace("/", "\\")
    listing = saved(out.with_name("sample.csv"), f"Track;Name;liveness\n01;{windows_id};0\n")
    result = pad.submit(fused, out, pad.SubmitOptions(form, list_file=listing))
    assert out.read_text() == f"Track;Name;liveness\n01;{windows_id};{1 - p_attack(fused)[2]}\n"
    assert "3 samples are not in" in result.notes[0]
    with pytest.raises(pad.PadError, match=r"'Track'.*list_file"):
        submitted(fused, out, format=form)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('columns = ["id", "score"]\nhiher = "live"', "Did you mean 'higher'"),
        ('columns = ["id", "score"]', "higher"),
        ('columns = ["id"]\nhigher = "live"', "'score' exactly once"),
        ('columns = ["id", "score"]\nhigher = "live"\nheader = ["id"]', "one name for each"),
        ('columns = ["id", "score"]\nhigher = "live"\nwriter = "tabel"', "Did you mean 'table'"),
        ('columns = ["id", "score"]\nhigher = "live"\nmetric = "f1"', "Unknown metric"),
    ],
)
def test_a_wrong_description_is_named(out, text, message):
    with pytest.raises(pad.PadError, match=f"mine.toml.*{message}"):
        load_format(saved(out.with_name("mine.toml"), text))


@pytest.mark.parametrize(
    ("lines", "message"), [([IDS[0], "stray.jpg"], "lacks 1 of the 2 ids .*stray"), (IDS * 2, "more than once")]
)
def test_a_list_that_does_not_fit_is_refused(fused, out, lines, message):
    with pytest.raises(pad.PadError, match=message):
        submitted(fused, out, list_file=saved(out.with_name("list.txt"), "\n".join(lines)))
    assert not out.exists()


def test_a_fusion_for_another_metric_is_pointed_out(fused, out):
    def notes():
        return pad.submit(fused, out, pad.SubmitOptions("casia-surf")).notes

    pad.fuse(fused, "mean", options=pad.FuseOptions(metric="tpr@fpr=1e-4"))
    assert "with attack positive, but this format is judged by TPR@FPR=0.0001 with live positive" in notes()[0]
    pad.fuse(fused, "mean", options=pad.FuseOptions(metric="tpr@fpr=1e-4", positive="live"))
    assert notes() == []


def test_a_file_that_does_not_read_back_never_replaces_the_old_one(fused, out, monkeypatch):
    before, to_text = submitted(fused, out), table.to_text
    monkeypatch.setattr(table, "to_text", lambda rows, form: to_text(rows, form)[:-6])
    with pytest.raises(pad.PadError, match="did not read back"):
        submitted(fused, out)
    assert (out.read_text(), list(out.parent.glob(".*"))) == (before, [])


@pytest.mark.parametrize(("rank", "writes"), [("0", True), ("1", False)])
def test_under_torchrun_only_the_first_process_writes(fused, out, monkeypatch, rank, writes):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "job")
    monkeypatch.setenv("RANK", rank)
    assert (pad.submit(fused, out).rows, out.exists()) == (4, writes)


def test_an_unreadable_test_image_is_named_unless_given_a_score(workspace, manifest, out):
    shutil.copy(next(manifest.parent.glob("*.png")), out.with_name("good.png"))
    saved(out.with_name("bad.png"), "")
    pad.prepare(workspace, saved(out.with_name("list.txt"), "bad.png\ngood.png\n"), "hidden")
    with pytest.raises(pad.PadError, match=r"bad.png.*unreadable_score"):
        submitted(workspace, out, splits=["hidden"], device="cpu")
    with pytest.raises(pad.PadError, match=r"bad.png"):
        pad.export_scores(workspace, "hidden", out)
    lines = submitted(workspace, out, splits=["hidden"], unreadable_score=0.75, format="csv").splitlines()
    assert lines[1:] == ["bad.png,0.75", f"good.png,{p_attack(workspace, 'hidden')[1]}"]
    with pytest.raises(pad.PadError, match="needs labels"):
        submitted(workspace, out, splits=["hidden"], format="bob")


def test_a_split_with_skipped_rows_is_refused(fused, out):
    dataset = fused.splits.dataset()
    val = dataset.splits["val"].model_copy(update={"skipped": 2})
    fused.splits.save(dataset.model_copy(update={"splits": dataset.splits | {"val": val}}))
    with pytest.raises(pad.PadError, match="2 unreadable images were left out of val"):
        submitted(fused, out, splits=["val", "test"])
