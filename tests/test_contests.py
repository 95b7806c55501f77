"""Each contest from its download to its submission. A stand-in member is right about every sample."""

import zipfile

import contests
import miniatures
import numpy as np
import pandas as pd
import pytest

import pad_ensemble as pad
from pad_ensemble.data.readers import read_source


def samples_of(source, **options):
    return read_source(source, pad.ReadOptions(**options))[1].samples


def entered(source, folder, protocol=None):
    """A workspace with the download, and a fusion of one member that knows every second test sample for an attack."""
    workspace = pad.Workspace(folder)
    dataset = pad.prepare(workspace, source, options=pad.PrepareOptions(pad.ReadOptions(protocol)))
    for name in sorted(dataset.splits.keys() - {"train"}, key="val".__ne__):
        samples = workspace.splits.select(name).samples
        is_attack = samples["label"] == "attack" if name == "val" else np.arange(len(samples)) % 2
        scores = pd.DataFrame({"id": samples["id"], "net": 0.1 + 0.8 * is_attack})
        pad.import_scores(workspace, scores, name, pad.ImportOptions("attack"))
    pad.fuse(workspace, "mean")
    return workspace


def lines_of(workspace, out, **options):
    """Each line's id, and whether its score is high."""
    file = pad.submit(workspace, out, pad.SubmitOptions(**options)).file
    text = zipfile.ZipFile(file).read("predictions.txt").decode() if out.suffix == ".zip" else file.read_text()
    return [(line.split()[0], float(line.split()[1]) > 0.5) for line in text.splitlines()]


def test_wfas_as_released_is_submitted_with_its_folders_in_front(tmp_path):
    workspace = entered(contests.wfas_as_released(tmp_path / "download"), tmp_path / "work")
    assert lines_of(workspace, tmp_path / "out.zip", format="wfas") == [
        ("dev/000002.jpg", True),
        ("dev/000001.jpg", False),
        ("test/000002.jpg", True),
        ("test/000001.jpg", False),
    ]


@pytest.mark.parametrize(
    ("archive", "split", "name"),
    [
        ("*Dev*", "dev", "public-val"),
        ("*Dev*/Dev.txt", None, "public-val"),
        ("*Test*", "test", "test"),
        ("*Test*/data", "hidden", "hidden"),
    ],
)
def test_a_wfas_archive_that_is_added_alone_keeps_its_boxes(archive, split, name, tmp_path):
    download, workspace = contests.wfas_as_released(tmp_path / "download"), pad.Workspace(tmp_path / "work")
    pad.prepare(workspace, next(download.glob("*Release-Data*")))
    dataset = pad.prepare(workspace, next(download.glob(archive)), split)
    assert list(dataset.in_use) == ["train", "val", name]
    assert workspace.splits.rows(dataset.splits[name])["box"].tolist() == ["28 28 64 64"] * 2


def test_casia_surf_is_read_from_the_folders_of_its_phases(tmp_path):
    root = miniatures.casia_surf(tmp_path)
    moves = {
        "phase1/train": ["Training", "train_list.txt"],
        "phase1": ["val_private_list.txt"],
        "phase1/valid": ["Val", "val_public_list.txt"],
        "phase2/test": ["Testing", "test_public_list.txt"],
    }
    for folder, names in moves.items():
        (root / folder).mkdir(parents=True, exist_ok=True)
        for name in names:
            (root / name).move_into(root / folder)
    (root / "test_private_list.txt").unlink()
    splits = pad.prepare(pad.Workspace(tmp_path / "work"), root).splits
    assert {name: (each.samples, each.live, each.unreadable) for name, each in splits.items()} == {
        "train": (64, 32, 0),
        "val": (24, 12, 0),
        "test": (24, 0, 0),
    }


def test_cefas_protocols_are_submitted_in_one_file(tmp_path):
    download = contests.cefa(tmp_path / "download")
    first, second = (entered(download, tmp_path / name, name) for name in ("4@1", "4@2"))
    assert lines_of(first, tmp_path / "out.txt", format="cefa", join=[second.root]) == [
        (f"{split}/{protocol:03}{number:03}", number % 2 == 0)
        for protocol in (1, 2)
        for split in ("dev", "test")
        for number in range(4)
    ]


def test_a_cefa_folder_is_one_sample_with_all_modalities(tmp_path):
    splits = pad.prepare(pad.Workspace(tmp_path / "work"), contests.cefa(tmp_path / "download")).splits
    assert (splits["train"].samples, splits["train"].live, splits["train"].subjects) == (24, 12, 4)
    assert (splits["val"].samples, splits["val"].rows, splits["val"].modalities) == (4, 12, ("rgb", "depth", "ir"))


def test_cefas_labels_are_joined_to_its_list_by_id(tmp_path):
    samples = samples_of(contests.cefa(tmp_path))
    assert samples["label"][samples["split"] == "val"].tolist() == ["live", "attack"] * 2


def test_hifimask_is_submitted_val_then_test_under_the_same_names(tmp_path):
    workspace = entered(contests.hifimask(tmp_path / "download"), tmp_path / "work")
    assert lines_of(workspace, tmp_path / "out.txt", format="hifimask") == [("0001.png", True), ("0002.png", False)] * 2


def test_hifimasks_one_means_live_and_each_split_has_its_own_images(tmp_path):
    samples = samples_of(contests.hifimask(tmp_path))
    assert samples[["label", "subject"]][:2].to_numpy().tolist() == [["live", "2_0"], ["attack", "2_0"]]
    assert samples["path"][samples["id"] == "0001.png"].str[-12:].tolist() == ["val/0001.png", "est/0001.png"]


def test_uniattacks_protocols_are_submitted_in_the_direction_given(tmp_path):
    download = contests.uniattack(tmp_path / "download")
    first, *others = (entered(download, tmp_path / name, name) for name in ("p1", "p2.1", "p2.2"))
    lines = lines_of(
        first, tmp_path / "out.zip", format="uniattack", higher="attack", join=[each.root for each in others]
    )
    assert (
        lines == [(f"{split}/{number:06}.jpg", number % 2 == 1) for split in ("dev", "test") for number in range(4)] * 3
    )


def test_uniattacks_zero_means_live(tmp_path):
    samples = samples_of(contests.uniattack(tmp_path), protocol="p2.2")
    assert samples["label"][:2].tolist() == ["live", "attack"]
    assert samples["path"].str.contains("/p2.2/").all()


def test_uniattacks_direction_is_never_guessed(tmp_path):
    workspace = entered(contests.uniattack(tmp_path / "download"), tmp_path / "work")
    with pytest.raises(pad.PadError, match="Say what a high score means"):
        pad.submit(workspace, tmp_path / "out.zip", pad.SubmitOptions("uniattack"))


def test_uniattack_plus_is_submitted_val_then_test(tmp_path):
    workspace = entered(contests.uniattack_plus(tmp_path / "download"), tmp_path / "work")
    assert lines_of(workspace, tmp_path / "out.txt", format="uniattack-plus") == [
        (f"Data-{split}/{number:05}.png", number % 2 == 1) for split in ("val", "test") for number in range(4)
    ]


def test_uniattack_plus_keeps_its_codes_as_kinds_of_attack(tmp_path):
    assert samples_of(contests.uniattack_plus(tmp_path))["attack_type"][:4].tolist() == ["", "1_0_1", "", "2_1_0"]


def test_a_test_list_whose_images_are_not_out_yet_is_left_out_and_named(tmp_path, caplog):
    dataset = pad.prepare(pad.Workspace(tmp_path / "work"), contests.uniattack_plus(tmp_path / "d", test_images=False))
    assert list(dataset.splits) == ["train", "val"]
    assert "Protocol-test.txt are not there" in caplog.text


@pytest.mark.parametrize("name", ["CASIA_SuHiFiMask", "CASIA_HiFiMask", "CASIA_CeFA", "UniAttackData"])
@pytest.mark.parametrize(("protocol", "samples"), [("p3", 8), ("3-video", 4)])
def test_a_re_release_has_zero_for_live_and_counts_a_repeated_line_once(name, protocol, samples, tmp_path):
    options = pad.PrepareOptions(pad.ReadOptions(protocol))
    test = pad.prepare(pad.Workspace(tmp_path / "work"), contests.re_release(tmp_path, name), options=options).splits[
        "test"
    ]
    assert (test.samples, test.rows, test.live, test.unreadable) == (samples, 8, samples // 2, 0)


def test_suhifimask_is_submitted_like_its_own_list_with_the_repeated_line(tmp_path):
    download = contests.re_release(tmp_path)
    listed = download / "protocol/CASIA_SuHiFiMask@p3_image_test.txt"
    lines = lines_of(entered(download, tmp_path / "work"), tmp_path / "out.txt", like=listed, higher="attack")
    assert [name for name, _ in lines] == listed.read_text().split()[::2]


def test_zalo_is_submitted_with_one_score_for_each_clip(tmp_path):
    workspace = entered(contests.zalo(tmp_path / "download", clips=10), tmp_path / "work")
    table = pd.read_csv(pad.submit(workspace, tmp_path / "out.csv", pad.SubmitOptions("zalo")).file)
    assert table["fname"].tolist() == [f"{number}.mp4" for number in range(6)]
    assert (table["liveness_score"] > 0.5).tolist() == [True, False] * 3


@pytest.mark.parametrize("source", ["train", "train/label.csv"])
def test_zalos_one_means_live(source, tmp_path):
    samples = samples_of(contests.zalo(tmp_path, clips=2) / source)
    assert samples["label"].tolist() == ["live", "attack"]
    assert samples["path"][samples["id"] == "1.mp4"].item().endswith("train/videos/1.mp4")
