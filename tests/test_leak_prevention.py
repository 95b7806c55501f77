"""No figure comes from rows that were trained on, unless that stands beside it."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from miniatures import oulu_npu
from steps import saved, train

import pad_ensemble as pad


def column_by_split(source, name, tmp_path):
    workspace = pad.Workspace(tmp_path / "work")
    splits = pad.prepare(workspace, source).splits
    return {split: set(workspace.splits.rows(record)[name]) - {""} for split, record in splits.items()}


@pytest.mark.parametrize(
    "folders", [("SET_training", "SET_development", "SET_evaluation"), ("trainSet", "devSet", "testSet")]
)
def test_folders_whose_names_hold_a_split_are_splits(listing, tmp_path, folders):
    names = dict(zip(("train", "val", "test"), folders, strict=True))
    for path, label, split in zip(listing["path"], listing["label"], listing["split"], strict=True):
        folder = tmp_path / "SET" / names[split] / {"live": "real", "attack": "spoof"}[label]
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder)
    counts = {split: len(ids) for split, ids in column_by_split(tmp_path / "SET", "id", tmp_path).items()}
    assert counts == {"train": 128, "val": 64, "test": 64}


def test_a_subject_in_some_rows_holds_for_the_rest_of_its_video(listing, tmp_path):
    table = listing.drop(columns="split").assign(video=listing["subject"])
    table.loc[np.arange(len(table)) % 8 > 0, "subject"] = ""
    videos = column_by_split(saved(table, tmp_path / "partly.csv"), "video", tmp_path)
    assert not videos["train"] & videos["val"]


def test_rows_without_a_subject_are_warned_of(listing, tmp_path, caplog):
    table = listing.drop(columns="split")
    table.loc[8:, "subject"] = ""
    pad.prepare(pad.Workspace(tmp_path / "work"), saved(table, tmp_path / "partly.csv"))
    assert "248 of the 256 samples have no subject" in caplog.text


def test_the_frames_of_one_file_stay_on_one_side(tmp_path):
    clips = sorted(oulu_npu(tmp_path).rglob("*.avi"))
    rows = [(clip, frame, "live" if clip.stem.endswith("1") else "attack") for clip in clips for frame in range(4)]
    listed = saved(pd.DataFrame(rows, columns=["path", "frame", "label"]), tmp_path / "frames.csv")
    files = column_by_split(listed, "path", tmp_path)
    assert not files["train"] & files["val"]


@pytest.mark.parametrize("spelling", ["1", "1.0", "001"])
def test_a_respelt_subject_is_a_shared_one(listing, tmp_path, caplog, spelling):
    listing.loc[listing["subject"] == "31", "subject"] = spelling
    pad.prepare(pad.Workspace(tmp_path / "work"), saved(listing, tmp_path / "respelt.csv"))
    assert f"{spelling} (spelt 01 there)" in caplog.text


@pytest.fixture
def val_from_old_train(listing, tmp_path):
    swapped = listing.assign(split=listing["split"].replace({"train": "val", "val": "train"}))
    pad.prepare(workspace := pad.Workspace(tmp_path / "swapped"), saved(swapped, tmp_path / "swapped.csv"))
    return workspace


@pytest.mark.parametrize("pattern", ["members/light32", "members/light32/weights-*"])
def test_weights_that_trained_on_todays_val_are_no_start(trained, val_from_old_train, pattern):
    with pytest.raises(pad.PadError, match="trained on 128 of the 128 samples of val"):
        train(val_from_old_train, changes={"network.width": 0.5}, init_from=next(trained.root.glob(pattern)))


def test_what_weights_have_seen_is_handed_down(trained, listing, val_from_old_train, tmp_path):
    between = listing[128:].assign(split=["train"] * 64 + ["val"] * 64)
    pad.prepare(workspace := pad.Workspace(tmp_path / "between"), saved(between, tmp_path / "between.csv"))
    train(workspace, changes={"network.width": 0.5}, init_from=trained.root / "members/light32")
    with pytest.raises(pad.PadError, match="samples of val"):
        train(val_from_old_train, changes={"network.width": 0.5}, init_from=workspace.root / "members/light32")


def test_a_test_split_that_copies_val_is_named_in_every_form_of_its_figures(workspace, listing, cli, tmp_path):
    pad.prepare(workspace, saved(listing[listing["split"] == "val"].drop(columns="split"), tmp_path / "a.csv"), "test")
    command = ["evaluate", "--no-refit", "--workspace", workspace.root]
    for text in (cli(*command).out, cli(*command, "--json").out):
        assert "64 of the 64 samples of test have the very pixels of one in val" in text


def test_the_report_does_not_call_checks_that_could_not_run_clear(listing, tmp_path):
    workspace, table = pad.Workspace(tmp_path / "work"), listing[["path", "label"]][:12]
    pad.prepare(workspace, saved(table, tmp_path / "few.csv"), "test")
    page = Path(pad.write_report(workspace, tmp_path / "report.html").file).read_text()
    assert "finds no leak" not in page
    assert "could not" in page
