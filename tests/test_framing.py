"""A face is scored as it was framed in training, by every command."""

import cv2
import numpy as np
import pytest
from steps import pixels_of, saved, train

import pad_ensemble as pad


@pytest.fixture
def frames(listing, tmp_path):
    """A manifest of whole frames with boxes."""
    table = listing[np.arange(len(listing)) % 8 < 2].copy()
    for row, path in table["path"].items():
        face = pixels_of(path)
        frame = np.pad(face, [(60, 20), (70, 20), (0, 0)], constant_values=90)
        cv2.imwrite(file := str(tmp_path / f"frame-{row}.png"), frame[..., ::-1])
        table.loc[row, ["path", "x", "y", "w", "h"]] = [file, 70, 60, len(face), len(face)]
    return table


@pytest.fixture
def boxed(frames, tmp_path):
    pad.prepare(workspace := pad.Workspace(tmp_path / "boxed"), saved(frames, tmp_path / "frames.csv"))
    train(workspace, changes={"schedule.steps": 40, "schedule.batch_size": 32})
    pad.fuse(workspace, "mean")
    return workspace


def test_a_bare_list_must_say_how_it_is_framed(boxed, frames, cli, tmp_path):
    (hidden := tmp_path / "hidden.txt").write_text("\n".join(frames["path"][-8:]))
    ran = cli("prepare", hidden, "--split", "hidden", "--workspace", boxed.root)
    assert ran.code == 1
    assert all(flag in ran.err for flag in ("--cropped", "--boxes", "--detect"))


def test_crops_can_be_added_beside_boxes(boxed, listing, frames, cli, tmp_path):
    (hidden := tmp_path / "hidden.txt").write_text("\n".join(listing["path"][frames.index[frames["split"] == "test"]]))
    assert cli("prepare", hidden, "--split", "hidden", "--cropped", "--workspace", boxed.root).code == 0
    np.testing.assert_allclose(*(pad.score(boxed, split=name)["light32"] for name in ("hidden", "test")), atol=1e-6)


def test_predict_takes_the_boxes_of_a_manifest(boxed, frames, cli, tmp_path):
    test = saved(frames[frames["split"] == "test"], tmp_path / "test.csv")
    results = cli("predict", test, "--workspace", boxed.root, "--json").json
    assert [each["members"]["light32"] for each in results] == pytest.approx(pad.score(boxed)["light32"], abs=1e-6)


def test_corners_in_the_columns_of_an_extent_are_refused(frames, tmp_path):
    corners = frames.assign(w=frames["x"] + frames["w"], h=frames["y"] + frames["h"])
    with pytest.raises(pad.PadError, match="x1,y1,x2,y2"):
        pad.prepare(pad.Workspace(tmp_path / "work"), saved(corners, tmp_path / "corners.csv"))


def test_a_frame_that_the_detector_misses_is_left_out_of_train_and_counted(frames, tmp_path, caplog):
    missed = pixels_of(frames["path"].iloc[0])
    options = pad.PrepareOptions(detector=lambda frame: [] if np.array_equal(frame, missed) else [(70, 60, 56, 56)])
    bare = saved(frames.drop(columns=["x", "y", "w", "h"]), tmp_path / "bare.csv")
    assert pad.prepare(pad.Workspace(tmp_path / "work"), bare, options=options).splits["train"].samples == 31
    assert "frame-0.png" in caplog.text


def test_a_member_of_depth_alone_predicts_as_it_scores(listing, tmp_path):
    table = listing.assign(depth=[str(tmp_path / f"{row}.png") for row in listing.index])
    for colour, depth in zip(table["path"], table["depth"], strict=True):
        cv2.imwrite(depth, 400 + 2 * pixels_of(colour)[..., 0].astype(np.uint16))
    table["path"] = table["depth"]
    pad.prepare(workspace := pad.Workspace(tmp_path / "work"), saved(table, tmp_path / "all.csv"))
    train(workspace, changes={"views.planes": ["depth"], "schedule.steps": 40, "schedule.batch_size": 32})
    pad.fuse(workspace, "mean")
    results = pad.Predictor(workspace).predict_files(saved(table[-64:], tmp_path / "test.csv"), cropped=True)
    assert [each.members.get("light32") for each in results] == pytest.approx(pad.score(workspace)["light32"], abs=1e-6)
