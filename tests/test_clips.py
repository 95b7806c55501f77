"""A clip is one sample, however many of its frames are looked at."""

import shutil

import numpy as np
import pandas as pd
import pytest
from miniatures import face
from steps import imported, saved, submitted, train
from videos import number_of, numbered, write_video

import pad_ensemble as pad
from pad_ensemble.data.image_files import ImageFiles
from pad_ensemble.imaging.videos import Clip
from pad_ensemble.members.roster import Roster
from pad_ensemble.members.scores import row_scores
from pad_ensemble.metrics.videos import pool_by_clip

FOUR_FRAMES = pad.PrepareOptions(pad.ReadOptions(frames_per_video=4))


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    """24 train, 12 val and 12 test, in folders and in a manifest."""
    root, rng, rows = tmp_path_factory.mktemp("clips") / "tree", np.random.default_rng(0), []
    for number, split in enumerate(["train"] * 24 + ["val"] * 12 + ["test"] * 12):
        label, kind = ("attack", "replay") if number % 2 else ("live", "")
        (file := root / split / label / f"{number}.mp4").parent.mkdir(parents=True, exist_ok=True)
        write_video(file, [face(kind, rng) for _ in range(8)], range(0, 320, 40))
        rows.append({"path": str(file), "label": label, "split": split})
    return saved(pd.DataFrame(rows), root.with_name("clips.csv"))


@pytest.fixture(scope="module")
def on_clips(clips, tmp_path_factory):
    pad.prepare(workspace := pad.Workspace(tmp_path_factory.mktemp("on-clips")), clips, options=FOUR_FRAMES)
    train(workspace, changes={"schedule.steps": 80, "schedule.batch_size": 32, "network.width": 0.5})
    pad.fuse(workspace, "mean")
    return workspace


@pytest.fixture
def copy(on_clips, tmp_path):
    return pad.Workspace(shutil.copytree(on_clips.root, tmp_path / "copy"))


def test_a_clip_gives_evenly_spaced_frames_at_a_variable_rate(tmp_path, cli):
    write_video(tmp_path / "clip.mp4", numbered(100), np.cumsum(np.where(np.arange(100) < 50, 10, 100)))
    (tmp_path / "list.txt").write_text("clip.mp4")
    cli("prepare", tmp_path / "list.txt", "--split", "test", "--frames", 5, "--workspace", tmp_path / "work")
    store = pad.Workspace(tmp_path / "work").splits.select("test").store()
    assert [number_of(store.faces(row, ["rgb"])["rgb"].pixels) for row in range(len(store))] == [10, 30, 50, 70, 90]


def frames_of_one_video(folder, numbers):
    file = write_video(folder / "clip.mp4", numbered(40), range(0, 1600, 40))
    return ImageFiles(pd.DataFrame({"path": str(file), "frame": list(map(str, numbers))}), margin=0)


def test_frames_that_follow_each_other_are_decoded_in_one_pass(tmp_path, monkeypatch):
    files, passes, frames = frames_of_one_video(tmp_path, [3, 9, 30]), [], Clip.frames
    monkeypatch.setattr(Clip, "frames", lambda clip, numbers: passes.append(numbers) or frames(clip, numbers))
    assert [number_of(files.whole_images(row)["rgb"]) for row in range(3)] == [3, 9, 30]
    assert passes == [[3, 9, 30]]


def test_each_row_gets_its_own_frame_in_any_order(tmp_path):
    numbers, rows = [5, 20, 20, 7, 8, 39], [0, 1, 2, 3, 5, 4, 4, 0, 2, 1]
    files = frames_of_one_video(tmp_path, numbers)
    assert [number_of(files.whole_images(row)["rgb"]) for row in rows] == [numbers[row] for row in rows]


def test_a_frame_past_the_end_costs_no_other_row(tmp_path):
    files = frames_of_one_video(tmp_path, [5, 99, 100, 6])
    assert number_of(files.whole_images(0)["rgb"]) == 5
    for row, number in [(1, 99), (2, 100)]:
        with pytest.raises(pad.PadError, match=f"no readable frame {number}"):
            files.whole_images(row)
    assert number_of(files.whole_images(3)["rgb"]) == 6


def test_clips_in_a_folder_tree_are_samples(clips, tmp_path):
    splits = pad.prepare(pad.Workspace(tmp_path), clips.with_name("tree"), options=FOUR_FRAMES).splits
    assert [(each.samples, each.live, each.rows) for each in splits.values()] == [
        (24, 12, 96),
        (12, 6, 48),
        (12, 6, 48),
    ]


def test_a_made_val_takes_whole_clips(clips, tmp_path):
    pad.prepare(workspace := pad.Workspace(tmp_path), clips.with_name("tree") / "train", options=FOUR_FRAMES)
    train_files, val_files = (set(workspace.splits.select(name).rows["path"]) for name in ("train", "val"))
    assert (len(train_files | val_files), train_files & val_files) == (24, set())


def test_a_fold_takes_whole_clips(copy):
    member, split = train(copy, name="folded", folds=3), copy.splits["train"]
    assert set(np.ptp(member.copy_of_rows(copy, split).reshape(24, 4), axis=1)) == {0}


def test_metrics_and_the_fusion_count_clips(on_clips):
    assert pad.status(on_clips).fusions[0].samples == 12
    assert {(each.figures.lives, each.figures.attacks) for each in pad.evaluate(on_clips).results} == {(6, 6)}


def test_a_submission_has_one_row_for_each_clip(copy, clips):
    assert submitted(copy).index.tolist() == pd.read_csv(clips)["path"][36:].tolist()


def test_a_clips_score_pools_those_of_its_frames(on_clips):
    member = Roster(on_clips)["light32"]
    frames = row_scores(on_clips, [member], on_clips.splits.select("test"))[:, 0]
    assert pad.score(on_clips)["light32"].tolist() == pool_by_clip(frames, np.arange(48) // 4, member.pooling).tolist()


@pytest.mark.parametrize(
    ("pooling", "expected"),
    [("mean", 0.4), ("median", 0.2), ("max", 0.9), ("mean-logit", 0.25 ** (1 / 3) / (1 + 0.25 ** (1 / 3)))],
)
def test_each_pooling(pooling, expected):
    scores = np.array([0.1, 0.3, 0.9, np.nan, 0.2, np.nan])
    pooled = pool_by_clip(scores, np.array([0, 1, 0, 0, 0, 2]), pooling)
    np.testing.assert_allclose(pooled, [expected, 0.3, np.nan])
    assert pooled[1] == 0.3


def test_the_pooling_is_the_one_that_does_best_on_held_out_clips(copy, monkeypatch):
    # Each attack shows in one frame alone, and is otherwise more live than any live clip.
    is_attack = copy.splits.select("val").is_attack[:, None]
    frames = np.where(is_attack, [0.01, 0.01, 0.01, 0.7], 0.4).reshape(-1, 1)
    monkeypatch.setattr("pad_ensemble.members.making.row_scores", lambda *_: frames)
    assert train(copy, name="new").pooling == "max"


def test_single_frames_beside_clips_give_one_score_each(copy, clips, tmp_path):
    file = pd.read_csv(clips)["path"].iloc[-1]
    pad.prepare(copy, saved(pd.DataFrame({"path": file, "frame": ["", "1", "3"]}), tmp_path / "mixed.csv"), "mixed")
    assert submitted(copy, splits=["mixed"]).index.tolist() == [file, f"{file}#1", f"{file}#3"]


def test_a_damaged_clip_keeps_its_row_and_is_named(copy, clips, tmp_path):
    shutil.copytree(clips.with_name("tree") / "test/live", folder := tmp_path / "hidden")
    (folder / "broken.mp4").write_bytes(b"not a video")
    pad.prepare(copy, folder, "hidden")
    with pytest.raises(pad.PadError, match=r"broken\.mp4"):
        submitted(copy, splits=["hidden"])
    assert submitted(copy, splits=["hidden"], unreadable_score=1)["broken.mp4"] == 1


def test_frames_without_a_face_do_not_count_towards_their_clip(tmp_path):
    write_video(tmp_path / "clip.mp4", numbered(8), range(0, 320, 40))
    (tmp_path / "list.txt").write_text("clip.mp4")
    options = pad.PrepareOptions(detector=lambda frame: [(0, 0, 64, 64)] if number_of(frame) < 3 else [])
    split = pad.prepare(pad.Workspace(tmp_path / "work"), tmp_path / "list.txt", "test", options).splits["test"]
    assert (split.samples, split.rows, split.faceless) == (1, 3, 5)


def test_imported_scores_are_one_for_each_clip(copy, clips):
    table = pd.read_csv(clips)[24:36].assign(theirs=np.tile([0.1, 0.7], 6) + np.arange(12) / 100)
    imported(copy, table[["path", "theirs"]])
    assert pad.score(copy, ["theirs"], "val")["theirs"].tolist() == table["theirs"].tolist()


def test_the_threshold_for_single_frames_comes_from_single_frames(on_clips):
    store = on_clips.splits.select("val").store()
    results = pad.Predictor(on_clips).predict(
        [store.faces(row, ["rgb"])["rgb"].pixels for row in range(48)], cropped=True
    )
    turned_away = np.array([result.p_attack >= result.threshold for result in results])
    is_attack = on_clips.splits.select("val").is_attack.repeat(4)
    assert np.sum(turned_away & ~is_attack) == np.sum(~turned_away & is_attack)


def test_the_report_takes_clips(on_clips, tmp_path):
    assert "of 6 attacks let in" in pad.write_report(on_clips, tmp_path / "report.html").file.read_text(
        encoding="utf-8"
    )
