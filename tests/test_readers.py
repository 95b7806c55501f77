import json
import os
import shutil

import miniatures
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pad_ensemble as pad
from pad_ensemble.data.readers import read_source
from pad_ensemble.data.readers._downloads import sidecar_numbers
from pad_ensemble.imaging.images import read_image
from pad_ensemble.metrics import auc

KNOWN = {
    "celeba_spoof": ("celeba-spoof", "TPR@FPR=0.005", "attack", {"train": 60, "val": 16, "test": 32}),
    "casia_surf": ("casia-surf", "TPR@FPR=0.0001", "live", {"train": 64, "val": 24, "test": 24}),
    "casia_surf_re_release": ("casia-surf", "TPR@FPR=0.0001", "live", {"train": 36, "val": 18, "test": 18}),
    "wfas": ("wfas", "ACER", "attack", {"train": 64, "val": 24, "test": 16}),
    "oulu_npu": ("oulu-npu", "ACER-worst", "attack", {"train": 24, "val": 24, "test": 24}),
}


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return {name: getattr(miniatures, name)(tmp_path_factory.mktemp(name)) for name in KNOWN}


@pytest.fixture
def copy_of(downloads, tmp_path):
    return lambda name: shutil.copytree(downloads[name], tmp_path / downloads[name].name)


def read(source, **options):
    return read_source(source, pad.ReadOptions(**options))[1]


def by_id(source, **options):
    return read(source, **options).samples.set_index("id")


@pytest.mark.parametrize("name", KNOWN)
def test_a_download_is_recognised_through_its_wrapping_folder(downloads, tmp_path, name):
    workspace = pad.Workspace(tmp_path)
    dataset = pad.prepare(
        workspace, downloads[name].parent, options=pad.PrepareOptions(pad.ReadOptions(frames_per_video=2))
    )
    sizes = {split.name: split.samples for split in dataset.splits.values()}
    assert (dataset.layout, str(dataset.metric), dataset.metric.positive, sizes) == KNOWN[name]
    assert not any(split.unreadable for split in dataset.splits.values())


@pytest.mark.parametrize("name", ["casia_surf", "casia_surf_re_release"])
def test_both_casia_surf_releases_call_the_same_faces_live(downloads, name):
    samples = read(downloads[name]).samples
    darkness = [-read_image(path).mean() for path in samples["ir"]]
    assert auc(darkness, (samples["label"] == "attack").to_numpy()) == 1
    assert samples.iloc[-1]["depth"] == samples.iloc[-1]["path"].replace("color", "depth")
    train = samples[samples["split"] == "train"]
    assert (set(train["attack_type"]), train["subject"].iloc[0]) == ({"", "04_en_b", "05_enm_s"}, "CLKJ_AS0000")


def test_casia_surf_without_private_lists_goes_from_download_to_submission(tmp_path):
    root, workspace = miniatures.casia_surf(tmp_path, private=False), pad.Workspace(tmp_path / "work")
    assert list(pad.prepare(workspace, root).splits) == ["train", "val", "public-val", "test"]
    assert pad.prepare(workspace, root / "test_public_list.txt", "again").splits["again"].modalities == (
        "rgb",
        "depth",
        "ir",
    )
    for split in ("val", "public-val"):
        ids = workspace.splits.rows(workspace.splits[split])["id"]
        miniatures.save_lines(tmp_path / "net.txt", (f"{id_} {0.9 if 'real' in id_ else 0.1}" for id_ in ids))
        pad.import_scores(workspace, tmp_path / "net.txt", split, pad.ImportOptions("live"))
    pad.fuse(workspace, "mean")
    done = pad.submit(workspace, tmp_path / "out.txt", pad.SubmitOptions("casia-surf", ["public-val"]))
    written, listed = (file.read_text().splitlines() for file in (done.file, root / "val_public_list.txt"))
    assert ([line.split()[:-1] for line in written], done.notes) == ([line.split() for line in listed], [])
    assert "made from train" in pad.submit(workspace, done.file, pad.SubmitOptions(splits=["val"])).notes[0]


def test_celeba_spoof_takes_labels_from_its_metas(downloads):
    manifest = read(downloads["celeba_spoof"])
    samples, columns = manifest.samples.set_index("id"), ["label", "subject", "attack_type", "illumination", "device"]
    assert samples.loc["Data/train/1/live/000001.jpg", columns].tolist() == ["attack", "1", "photo", "strong", ""]
    assert samples.loc["Data/train/2/spoof/000015.jpg", columns].tolist() == ["attack", "2", "pad", "back", "pad"]
    assert samples.loc["Data/train/1/live/000000.jpg", columns].tolist() == ["live", "1", "", "", ""]
    assert samples["attributes"].iloc[:2].tolist() == ["010" * 13 + "0", ""]
    assert "1 images under live/ are labelled spoof" in manifest.notes[0]


def test_celeba_spoof_crops_are_the_official_ones_and_bad_boxes_are_left_out_of_train(downloads, tmp_path, caplog):
    workspace = pad.Workspace(tmp_path)
    split = pad.prepare(workspace, downloads["celeba_spoof"], "train").splits["train"]
    store, paths = workspace.splits.store(split), workspace.splits.rows(split)["path"]
    # Sound, sound and negative. Those that are empty, tiny, garbled or missing are gone.
    crops = [np.s_[28:92, 28:92]] * 2 + [np.s_[:92, 28:92]]
    for row, crop in enumerate(crops):
        assert np.array_equal(store.faces(row, ["rgb"])["rgb"].pixels, read_image(paths[row])[crop])
    assert (split.samples, split.margin) == (76, 0)
    assert "4 images of train have no usable box" in caplog.text


@pytest.mark.parametrize(
    ("protocol", "held_out"),
    [
        ("1", {"a4", "face-mask", "pc"}),
        ("protocol1", {"a4", "face-mask", "pc"}),
        ("2-high", {"photo", "poster"}),
        ("protocol2/test_on_low_quality_device", {"pad", "phone"}),
    ],
)
def test_celeba_spoof_protocols(downloads, protocol, held_out):
    samples = read(downloads["celeba_spoof"], protocol=protocol).samples
    assert set(samples["attack_type"][samples["split"] == "test"]) == held_out | {""}


def test_celeba_spoof_from_txt_metas_and_without_the_leftover_folder(downloads, copy_of):
    metas = copy_of("celeba_spoof") / "metas/intra_test"
    (metas / "train_label.json").unlink()
    with (metas / "train_label.txt").open("a") as file:
        file.write("Data/train_2/1/live/999999.jpg 0\n")
    columns = ["label", "subject", "box", "split"]
    assert by_id(metas.parent.parent)[columns].equals(by_id(downloads["celeba_spoof"])[columns])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps({"a.jpg": [0] * 43}), "44 small whole numbers.*a.jpg"),
        (json.dumps({"a.jpg": [2] * 44}), "the last 0 or 1"),
        (json.dumps({"a.jpg": 44, "b.jpg": ["0"] * 44}), "a.jpg, b.jpg"),
        ('{"a.jpg": [0, ', "not valid JSON"),
        ("[]", "one JSON object"),
    ],
)
def test_damaged_celeba_spoof_metas_are_named(tmp_path, text, message):
    miniatures.save(tmp_path / "metas/intra_test/train_label.json", text)
    with pytest.raises(pad.PadError, match=f"train_label.json.*{message}"):
        read(tmp_path)


def test_the_celeba_spoof_challenge_list_is_taken_as_cropped(tmp_path):
    file = miniatures.celeba_spoof_challenge(tmp_path / "crops", 2)
    layout, manifest = read_source(file.parent, pad.ReadOptions())
    assert (layout, manifest.samples["id"].tolist()) == ("celeba-spoof", ["494405.png", "494406.png"])
    miniatures.save(file.with_name(f"{file.stem}_label.json"), '{"494406.png": 1, "494405.png": 0}')
    assert read(file).samples["label"].tolist() == ["live", "attack"]
    assert pad.prepare(pad.Workspace(tmp_path / "work"), file, "hidden").splits["hidden"].samples == 2


def test_wfas_labels_boxes_and_unlabelled_dev(copy_of):
    root = copy_of("wfas")
    samples, columns = by_id(root), ["split", "label", "attack_type", "box"]
    replay = "train/spoof/2D-Display-Phone/000001/000001.jpg"
    assert samples.loc[replay, columns].tolist() == ["train", "attack", "2D-Display-Phone", "28 28 64 64"]
    assert samples.loc["train/living/000001/000001.jpg", "label"] == "live"
    assert samples.loc[["dev/000001.jpg", "dev/000002.jpg", "test/000001.jpg"], "label"].tolist() == [
        "live",
        "attack",
        "",
    ]
    for file in root.glob("*.txt"):
        file.unlink()
    without_lists = by_id(root)
    assert without_lists.index.equals(samples.index)
    assert without_lists.loc["dev/000001.jpg", "split"] == "public-val"


def test_oulu_npu_takes_evenly_spaced_frames_with_boxes_from_the_eyes(downloads):
    samples = by_id(downloads["oulu_npu"], protocol="Protocol_3_2", frames_per_video=2)
    test = samples[samples["split"] == "test"]
    assert test.index[:3].tolist() == ["2_1_36_1#2", "2_1_36_1#6", "2_1_36_2#2"]
    columns = ["video", "frame", "label", "subject", "attack_type", "box"]
    assert test.loc["2_1_36_4#6", columns].tolist() == ["2_1_36_4", "6", "attack", "36", "replay", "38 34 44 54"]
    every_frame = by_id(downloads["oulu_npu"], frames_per_video=100)
    assert (len(every_frame), every_frame.loc["1_1_01_1#0", "box"]) == (36 * 8, "38 34 44 54")


def test_a_missing_video_is_reported_by_name(copy_of, tmp_path):
    root = copy_of("oulu_npu")
    (root / "Train_files/1_1_01_2.avi").unlink()
    with pytest.raises(pad.PadError, match=r"1_1_01_2.avi: is missing"):
        pad.prepare(
            pad.Workspace(tmp_path / "work"), root, "train", pad.PrepareOptions(pad.ReadOptions(frames_per_video=1))
        )


@pytest.mark.parametrize(
    ("name", "protocol", "message"),
    [
        ("oulu_npu", "3", "Choices: 1, 2, 3-1"),
        ("celeba_spoof", "2-hi", "Did you mean '2-high'"),
        ("wfas", "1", "no prot"),
    ],
)
def test_an_unknown_protocol_lists_the_choices(downloads, name, protocol, message):
    with pytest.raises(pad.PadError, match=message):
        read(downloads[name], protocol=protocol)


def tree(folder, *paths):
    for path in paths:
        miniatures.save(folder / path, "")
    return folder


def test_a_folder_tree_gives_labels_splits_and_subjects(tmp_path):
    files = ["Train/Real/anna/1.JPG", "Train/fake/print/anna/1.jpg", "dev/genuine/bo/1.png"]
    tree(tmp_path, *files, "Train/Real/._1.jpg", "Train/Real/Thumbs.db", "__MACOSX/a.jpg")
    miniatures.save(tmp_path / "train_list.txt", "Train/Real/anna/1.JPG 1\n")  # No CASIA-SURF list, whatever its name.
    assert read(tmp_path).samples[["id", "label", "split", "subject"]].to_numpy().tolist() == [
        [files[0], "live", "train", "anna"],
        [files[1], "attack", "train", "anna"],
        [files[2], "live", "val", "bo"],
    ]


def test_kinds_of_attack_are_not_taken_for_subjects(tmp_path):
    assert "subject" not in read(tree(tmp_path, "live/1.jpg", "spoof/print/1.jpg", "spoof/replay/1.jpg")).samples


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        (["notes.txt"], "no images"),
        (["live/fake/1.jpg"], "both a live and an attack folder"),
        (["train/live/1.jpg", "live/2.jpg"], "in none: live/2.jpg"),
    ],
)
def test_an_unclear_tree_is_refused(tmp_path, paths, message):
    with pytest.raises(pad.PadError, match=message):
        read(tree(tmp_path, *paths))


def test_a_file_name_that_is_not_text_is_refused(tmp_path):
    try:
        tree(tmp_path, os.fsdecode(b"live/caf\xe9.jpg"))
    except OSError, UnicodeError:
        pytest.skip("this file system allows no such name")
    with pytest.raises(pad.PadError, match=r"not UTF-8.*caf"):
        read(tmp_path)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.floats(-1e4, 1e4), max_size=14), st.sampled_from([" ", "\n", "\r\n", "\t"]))
def test_sidecar_numbers_are_truncated_towards_zero(tmp_path_factory, values, separator):
    folder = tmp_path_factory.getbasetemp()
    (folder / "a.b_BB.txt").write_bytes(separator.join(map(repr, values)).encode())
    assert sidecar_numbers(str(folder / "a.b.png"), "_BB.txt") == np.trunc(values).tolist()
