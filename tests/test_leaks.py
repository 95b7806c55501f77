import shutil

import cv2
import numpy as np
import pandas as pd
import pytest

import pad_ensemble as pad
from pad_ensemble.data.leaks import find_leaks
from pad_ensemble.members.leaks import check_leaks


def split(name, subjects=20, frames=10, seed=0):
    """A manifest with nothing to find: sizes and file types are random, and nothing is shared."""
    rng, count = np.random.default_rng([seed, *name.encode()]), subjects * frames
    ids = [f"{name}/{row}" for row in range(count)]
    return pd.DataFrame(
        {
            "id": ids,
            "path": np.char.add(ids, rng.choice([".png", ".bmp"], count)),
            "label": np.resize(["live", "attack"], count),
            "subject": np.repeat([f"{name}-{subject}" for subject in range(subjects)], frames),
            "height": rng.integers(80, 300, count),
            "width": rng.integers(80, 300, count),
            "digest": rng.integers(2**62, size=count),
        }
    )


def checks(**splits):
    return {check.name: check for check in find_leaks(splits, ("train", "val"))}


def leaks(**splits):
    return {name: check.finding for name, check in checks(**splits).items() if check.verdict == "leak"}


def test_clean_data_is_clear_and_what_is_not_known_is_not_called_clear():
    verdicts = {name: check.verdict for name, check in checks(train=split("train"), val=split("val")).items()}
    assert [name for name, verdict in verdicts.items() if verdict != "clear"] == ["JPEG quality"]
    assert "leak" not in verdicts.values()


def test_shared_subjects_videos_and_images_are_counted_and_named():
    train, test = split("train").assign(video="a"), split("test").assign(video="")
    test.loc[:9, "subject"] = "train-3"
    test.loc[:3, "video"] = "a"
    test.loc[7, "digest"] = train["digest"][0]
    found = leaks(train=train, test=test)
    assert found["Shared subjects"].startswith("10 of the 200 samples of test")
    assert "train-3" in found["Shared subjects"]
    assert found["Shared videos"].startswith("4 of the 200")
    assert "test/7." in found["Shared images"]


def test_unknown_subjects_and_overlapping_test_protocols_are_no_leak():
    train, test = split("train"), split("test")
    train.loc[:9, "subject"] = test.loc[:9, "subject"] = ""
    assert leaks(train=train, one=test, other=test) == {}


@pytest.mark.parametrize(
    "resize",
    [
        lambda rows: {"height": rows.height * 3, "width": rows.width * 3},
        lambda rows: {"height": 190, "width": 190},
        lambda rows: {"height": rows.height * 2, "width": rows.height // 2},
    ],
    ids=["larger", "one size amid the others", "another shape"],
)
def test_size_that_predicts_the_label_is_found(resize):
    train = split("train")
    attacks = train["label"] == "attack"
    train[attacks] = train[attacks].assign(**resize(train[attacks]))
    assert list(leaks(train=train)) == ["Image size"]


def test_a_shortcut_in_train_is_found_though_test_reverses_it_and_subjects_are_few():
    train, test = split("train", subjects=4), split("test")
    train["path"] = np.where(train["label"] == "live", "a.png", "a.JPG")
    test["path"] = np.where(test["label"] == "live", "a.jpeg", "a.png")
    assert "File type alone predicts the label in train, test" in leaks(train=train, test=test)["File type"]


def test_neither_imbalance_nor_a_size_for_each_recording_is_a_shortcut():
    train = split("train", subjects=12, frames=40)
    train["label"] = np.resize(["live", *["attack"] * 9], len(train))
    train[["height", "width"]] = train.groupby(["subject", "label"])[["height", "width"]].transform("first")
    assert leaks(train=train) == {}


def test_small_random_data_raises_no_alarm():
    shapes = [(1, 2), (1, 40), (2, 10), (5, 4), (6, 10), (20, 2)]
    assert not [seed for seed in range(10) for shape in shapes if leaks(train=split("train", *shape, seed))]


def test_prepare_warns_of_a_copy_under_another_name(manifest, tmp_path, cli):
    clean = cli("prepare", manifest, "--workspace", tmp_path / "work")
    assert (clean.code, "Leak check" in clean.err) == (0, False)

    shutil.copy(manifest.parent / pd.read_csv(manifest)["path"][0], tmp_path / "copy.png")
    (tmp_path / "list.csv").write_text("path\ncopy.png\nmissing.png\n")
    ran = cli("prepare", tmp_path / "list.csv", "--split", "extra", "--workspace", tmp_path / "work")
    assert ran.code == 0
    assert "Leak check: 1 of the 1 samples of extra have the very pixels of one in train: copy.png" in ran.err


def test_jpeg_quality_that_predicts_the_label_is_found(manifest, tmp_path):
    samples = pd.read_csv(manifest).query("split == 'val'")
    for path, label in zip(samples["path"], samples["label"], strict=True):
        quality = [cv2.IMWRITE_JPEG_QUALITY, 95 if label == "live" else 75]
        cv2.imwrite(str(tmp_path / f"{path}.jpg"), cv2.imread(str(manifest.parent / path)), quality)
    samples.assign(path=samples["path"] + ".jpg").to_csv(tmp_path / "list.csv", index=False)
    workspace = pad.Workspace(tmp_path / "work")
    pad.prepare(workspace, tmp_path / "list.csv")
    assert [check.name for check in check_leaks(workspace) if check.verdict == "leak"] == ["JPEG quality", "File size"]
