import io
import shutil
import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import pad_ensemble as pad
from pad_ensemble.core.errors import UnreadableImage
from pad_ensemble.data import decoding
from pad_ensemble.data.splitting import choose_val
from pad_ensemble.imaging.images import read_image

PICTURE = np.random.default_rng(0).integers(256, size=(24, 32, 3), dtype=np.uint8)


@pytest.fixture
def faces(manifest, tmp_path):
    """A copy of the synthetic data set, to damage."""
    return shutil.copytree(manifest.parent, tmp_path / "faces") / "manifest.csv"


def encoded(image, kind, **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def decoded(tmp_path, content, **options):
    (file := tmp_path / "fäce 顔.jpg").write_bytes(content)
    return read_image(file, **options)


def all_faces(workspace, name):
    pixels = workspace.splits.store(workspace.splits[name])
    return [pixels.faces(row, ["rgb"])["rgb"] for row in range(len(pixels))]


def test_grey_rgba_16_bit_and_misnamed_images_read_as_the_clean_one(tmp_path):
    assert np.array_equal(decoded(tmp_path, encoded(Image.fromarray(PICTURE), "PNG")), PICTURE)
    assert np.array_equal(decoded(tmp_path, encoded(Image.fromarray(PICTURE).convert("RGBA"), "PNG")), PICTURE)
    assert np.array_equal(decoded(tmp_path, encoded(Image.fromarray(PICTURE[..., 0]), "PNG")), PICTURE[..., [0, 0, 0]])
    assert np.array_equal(
        decoded(tmp_path, cv2.imencode(".png", PICTURE[..., ::-1] * np.uint16(257))[1].tobytes()), PICTURE
    )
    assert decoded(tmp_path, encoded(Image.new("RGB", (1, 1), (1, 2, 3)), "PNG")).tolist() == [[[1, 2, 3]]]


def test_cmyk_keeps_its_colour(tmp_path):
    content = encoded(Image.new("RGB", (16, 16), (200, 120, 40)).convert("CMYK"), "JPEG", quality=100)
    np.testing.assert_allclose(decoded(tmp_path, content)[8, 8], (200, 120, 40), atol=3)


@pytest.mark.parametrize("keep_16_bits", [False, True])
def test_exif_orientation_is_applied(tmp_path, keep_16_bits):
    exif = Image.Exif()
    exif[0x0112] = 6
    content = encoded(Image.fromarray(np.rot90(PICTURE)), "PNG", exif=exif)
    assert np.array_equal(decoded(tmp_path, content, keep_16_bits=keep_16_bits), PICTURE)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "is empty"),
        (b"<html>", "is not an image"),
        (encoded(Image.fromarray(PICTURE), "JPEG", quality=100)[:-400], "cut short"),
        (encoded(Image.fromarray(PICTURE), "PNG")[:-400], "cut short"),
    ],
    ids=["empty", "html", "half a JPEG", "half a PNG"],
)
def test_a_broken_image_is_named_with_its_reason(tmp_path, content, reason):
    with pytest.raises(UnreadableImage, match=f"fäce 顔.jpg: .*{reason}"):
        decoded(tmp_path, content)


@pytest.mark.skipif(sys.platform != "linux", reason="needs ulimit -d")
@pytest.mark.parametrize("side", [12_000, 30_000])
def test_an_image_past_the_limit_is_refused_under_a_memory_cap(tmp_path, side):
    content = bytearray(encoded(Image.new("RGB", (1, 1)), "PNG"))
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "huge.png").write_bytes(content)
    command = f"ulimit -d 400000; {sys.executable} -m pad_ensemble prepare . --split test"
    ran = subprocess.run(
        ["bash", "-c", command], cwd=tmp_path, capture_output=True, text=True, env={"OMP_NUM_THREADS": "1"}
    )
    assert ran.returncode == 1
    assert "huge.png: has more than 120 megapixels" in ran.stderr


def test_the_store_is_lossless_and_outlives_the_files(faces, tmp_path):
    workspace = pad.Workspace(tmp_path / "w")
    pad.prepare(workspace, faces)
    originals = [np.asarray(Image.open(path)) for path in workspace.splits.rows(workspace.splits["val"])["path"]]
    shutil.rmtree(faces.parent)
    assert all(
        np.array_equal(face.pixels, image) for face, image in zip(all_faces(workspace, "val"), originals, strict=True)
    )


def test_with_too_little_room_the_same_pixels_are_decoded_on_the_fly(faces, tmp_path, monkeypatch, caplog):
    pd.read_csv(faces).assign(x=10, y=-4, w=20, h=30).to_csv(faces, index=False)
    roomy, cramped = pad.Workspace(tmp_path / "roomy"), pad.Workspace(tmp_path / "cramped")
    pad.prepare(roomy, faces)
    monkeypatch.setattr(decoding, "RESERVED_BYTES", 1 << 60)
    pad.prepare(cramped, faces)
    assert "too little room" in caplog.text
    assert not list(cramped.root.rglob("pixels.bin"))
    assert cramped.splits["train"].pixels == roomy.splits["train"].pixels
    for stored, fresh in zip(all_faces(roomy, "val"), all_faces(cramped, "val"), strict=True):
        assert np.array_equal(stored.pixels, fresh.pixels)
        assert stored.box == fresh.box == (8, 0, 28, 26)

    Image.fromarray(PICTURE).save(faces.with_name("synthetic-16-000.png"))
    with pytest.raises(pad.PadError, match=r"synthetic-16-000\.png has changed"):
        all_faces(cramped, "val")


def test_all_bad_files_are_reported_in_one_pass_and_nothing_changes(faces, prepared, cli):
    before = prepared.splits.dataset()
    faces.with_name("synthetic-00-001.png").unlink()
    faces.with_name("synthetic-16-002.png").write_bytes(b"")
    faces.with_name("synthetic-31-003.png").write_bytes(b"text")
    ran = cli("prepare", faces, "--workspace", prepared.root)
    assert ran.code == 1
    for expected in (
        "00-001.png: is missing",
        "16-002.png: is empty",
        "31-003.png: is not an image",
        "--skip-unreadable",
    ):
        assert expected in ran.err
    assert prepared.splits.dataset() == before
    assert len(list(prepared.root.glob("splits/*"))) == 3

    splits = cli("prepare", faces, "--workspace", prepared.root, "--skip-unreadable", "--json").json["splits"]
    counts = {name: (split["samples"], split["skipped"], split["unreadable"]) for name, split in splits.items()}
    assert counts == {"train": (127, 1, 0), "val": (63, 1, 0), "test": (64, 0, 1)}
    assert len(prepared.unreadable_list.read_text().splitlines()) == 3


def test_unchanged_files_are_not_decoded_again(faces, tmp_path):
    workspace = pad.Workspace(tmp_path / "w")
    first = pad.prepare(workspace, faces).splits
    Image.fromarray(PICTURE).save(faces.with_name("synthetic-31-003.png"))
    second = pad.prepare(workspace, faces).splits
    assert [name for name in first if first[name].folder != second[name].folder] == ["test"]


def test_a_made_val_split_is_seeded_subject_disjoint_and_blind_to_row_order():
    train = pd.DataFrame({"subject": [f"s{n // 10}" for n in range(300)], "label": ["live", "attack", "attack"] * 100})
    chosen = set(train["subject"][choose_val(train, seed=0)])
    assert len(chosen) == 6
    assert not chosen & set(train["subject"][~choose_val(train, seed=0)])
    shuffled = train.sample(frac=1, random_state=0)
    assert set(shuffled["subject"][choose_val(shuffled, seed=0)]) == chosen
    assert set(train["subject"][choose_val(train, seed=1)]) != chosen
    with pytest.raises(pad.PadError, match="at least two subjects"):
        choose_val(train[:10], seed=0)


def test_without_subjects_it_says_that_frames_may_leak(faces, tmp_path, cli):
    pd.read_csv(faces)[["path", "label"]].to_csv(faces, index=False)
    ran = cli("prepare", faces, "--workspace", tmp_path / "w", "--json")
    assert "may leak" in ran.err
    assert {name: split["samples"] for name, split in ran.json["splits"].items()} == {"train": 204, "val": 52}


def test_unlabelled_rows_are_refused_for_training(faces, tmp_path, cli):
    pd.read_csv(faces)[["path"]].to_csv(faces, index=False)
    ran = cli("prepare", faces, "--workspace", tmp_path / "w")
    assert ran.code == 1
    assert "--split NAME" in ran.err


def test_a_folder_that_is_not_ours_is_left_alone(manifest, tmp_path):
    (mine := tmp_path / "splits" / "mine.txt").parent.mkdir()
    mine.write_text("keep")
    with pytest.raises(pad.PadError, match="is not a workspace"):
        pad.prepare(pad.Workspace(tmp_path), manifest)
    assert mine.read_text() == "keep"


def test_a_source_with_only_test_rows_leaves_train_and_val(faces, prepared):
    before = prepared.splits.dataset()
    pd.read_csv(faces)[-5:].to_csv(faces, index=False)
    after = pad.prepare(prepared, faces)
    assert (after.playing(["train", "val"]), after.splits["test"].samples) == (before.playing(["train", "val"]), 5)


def test_raw_depth_is_never_flattened_to_8_bits(tmp_path):
    readings = np.arange(400, 900, dtype=np.uint16).reshape(20, 25)
    cv2.imwrite(str(tmp_path / "d.png"), readings)
    workspace, listed = pad.Workspace(tmp_path / "w"), tmp_path / "list.csv"
    listed.write_text("path\nd.png")
    with pytest.raises(pad.PadError, match="no value above 899"):
        pad.prepare(workspace, listed, "test")
    listed.write_text("path,depth\nd.png,d.png")
    split = pad.prepare(workspace, listed, "test").splits["test"]
    assert np.array_equal(workspace.splits.store(split).faces(0, ["depth"])["depth"].pixels[..., 0], readings)


def test_a_users_own_val_is_kept_and_a_made_one_follows_train(faces, tmp_path):
    table, train_only = pd.read_csv(faces), faces.with_name("train.csv")
    table[table["split"] == "train"].drop(columns="split").to_csv(train_only, index=False)
    workspace = pad.Workspace(tmp_path / "w")

    def sizes(*arguments):
        return [split.samples for split in pad.prepare(workspace, *arguments).splits.values()]

    assert sizes(train_only) == sizes(train_only, "train") == [104, 24]
    assert sizes(faces, "val") == [104, 64]
    assert sizes(train_only) == [128, 64]
