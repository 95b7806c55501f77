"""Each kind of image and video that people have gives its own pixels, upright."""

import subprocess
import sys

import av
import cv2
import numpy as np
import pandas as pd
import pillow_heif
import pytest
from PIL import Image
from steps import pixels_of, saved
from videos import number_of, numbered, write_video

import pad_ensemble as pad

FORMATS = {"jpg": "JPEG", "HEIC": "HEIF", "avif": "AVIF", "jfif": "JPEG", "mpo": "MPO", "gif": "GIF"}
ORIENTATION, TURN_CLOCKWISE = 0x0112, 6
# Taller than wide, and bright at the top left alone.
UPRIGHT = np.pad(np.full((32, 32, 3), 250, np.uint8), [(0, 64), (0, 32), (0, 0)])


def save(pixels, file, kind, **options):
    if kind == "HEIF":
        pillow_heif.encode("RGB", pixels.shape[1::-1], pixels.tobytes(), file, **options)
    else:
        Image.fromarray(pixels).save(file, kind, **options)
    return file


def stored(source, tmp_path):
    """The pixels that `prepare` keeps of each row."""
    workspace = pad.Workspace(tmp_path / "work")
    pad.prepare(workspace, source, "test")
    store = workspace.splits.store(workspace.splits["test"])
    return [store.faces(row, ["rgb"])["rgb"].pixels for row in range(len(store))]


def frames_of(file, numbers):
    return saved(pd.DataFrame({"path": file.name, "frame": numbers}), file.with_name("frames.csv"))


@pytest.fixture
def phone_folder(listing, tmp_path):
    (folder := tmp_path / "phone").mkdir()
    for suffix, kind in FORMATS.items():
        save(pixels_of(listing["path"][0]), folder / f"face.{suffix}", kind)
    return folder


def test_prepare_takes_the_images_that_phones_and_browsers_save(phone_folder, listing, tmp_path):
    errors = [
        np.abs(each - pixels_of(listing["path"][0]).astype(int)).mean() for each in stored(phone_folder, tmp_path)
    ]
    assert len(errors) == len(FORMATS)
    assert max(errors) < 8


def test_predict_takes_the_images_that_phones_and_browsers_save(trained, phone_folder):
    results = pad.Predictor(trained).predict_files(phone_folder, cropped=True)
    assert sum(result.p_attack is not None for result in results) == len(FORMATS)


def test_other_files_in_a_folder_are_named(phone_folder, tmp_path, caplog):
    (phone_folder / "face.dng").write_bytes(b"raw")
    stored(phone_folder, tmp_path)
    assert "face.dng" in caplog.text


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_an_image_is_turned_upright(kind, tmp_path):
    (exif := Image.Exif())[ORIENTATION] = TURN_CLOCKWISE
    file = save(np.rot90(UPRIGHT), tmp_path / f"turned.{kind.lower()}", kind, exif=exif.tobytes())
    (tmp_path / "list.txt").write_text(file.name)
    (pixels,) = stored(tmp_path / "list.txt", tmp_path)
    assert np.array_equal(pixels > 127, UPRIGHT > 127)


def test_a_colour_tiff_of_16_bits_keeps_its_pixels(tmp_path):
    rgb = np.random.default_rng(0).integers(0, 65536, (20, 30, 3), dtype=np.uint16)
    (folder := tmp_path / "scans").mkdir()
    cv2.imwrite(str(folder / "scan.tiff"), rgb[..., ::-1])
    assert np.array_equal(stored(folder, tmp_path)[0], rgb >> 8)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "mov", "ts"])
def test_frames_are_exact_at_a_variable_frame_rate(suffix, tmp_path):
    ticks = np.cumsum(np.where(np.arange(160) < 80, 10, 100))
    video, wanted = write_video(tmp_path / f"clip.{suffix}", numbered(160), ticks), [0, 37, 99, 159]
    assert [number_of(frame) for frame in stored(frames_of(video, wanted), tmp_path)] == wanted


def test_a_video_is_turned_upright(tmp_path):
    if not hasattr(av.VideoStream, "set_display_rotation"):
        pytest.skip("this PyAV can read a rotation, but not write one")
    video = write_video(tmp_path / "clip.mp4", [np.rot90(UPRIGHT)] * 2, [0, 40], rotation=-90)
    assert np.array_equal(stored(frames_of(video, [1]), tmp_path)[0] > 127, UPRIGHT > 127)


def test_predict_takes_the_frames_of_a_manifest(trained, listing, tmp_path):
    faces = [pixels_of(path)[:56, :56] for path in listing["path"][:6]]
    listed = frames_of(write_video(tmp_path / "clip.mp4", faces, range(0, 240, 40)), [1, 4])
    predictor = pad.Predictor(trained)
    expected = predictor.predict(stored(listed, tmp_path), cropped=True)
    results = predictor.predict_files(listed, cropped=True)
    assert [each.p_attack for each in results] == [each.p_attack for each in expected]


def test_the_library_leaves_pillows_warning_of_bombs_on():
    program = "import warnings, pad_ensemble as pad; pad.prepare, pad.Predictor; print(warnings.filters)"
    assert "DecompressionBomb" not in subprocess.check_output([sys.executable, "-c", program], text=True)
