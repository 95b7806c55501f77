from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pooch
import pytest
from scenes import stand_in_for_yunet
from skimage import data

import pad_ensemble as pad
from pad_ensemble.imaging import detection
from pad_ensemble.imaging.detection import detected_boxes, load_detector

# Where the nose is in scikit-image's photograph of an astronaut.
NOSE_X, NOSE_Y = 225, 125


def test_yunet_sees_a_shrunk_frame_and_its_box_is_scaled_back(tmp_path, monkeypatch):
    weights = stand_in_for_yunet(tmp_path / "yünet.onnx")
    monkeypatch.setattr(detection, "published_files", lambda name: [weights])
    blank = np.zeros((960, 1920, 3), np.uint8)
    large, small = blank.copy(), blank.copy()
    large[192:384, 576:768] = small[64:128, 640:704] = 255
    for detector in (load_detector("yunet"), load_detector(weights)):
        assert [detected_boxes(detector, frame)[:1] for frame in (large, small, blank)] == [
            [(576, 192, 192, 192, 0)],
            [(640, 64, 64, 64, 0)],
            [],
        ]


def test_threads_may_share_yunet(trained, tmp_path):
    predictor = pad.Predictor(trained, detector=stand_in_for_yunet(tmp_path / "yunet.onnx"))
    frames = [np.zeros((64 + 32 * (number % 5), 320, 3), np.uint8) for number in range(60)]
    for number, frame in enumerate(frames):
        frame[32:64, 32 * (number % 9) :][:, :32] = 255
    with ThreadPoolExecutor(4) as pool:
        boxes = list(pool.map(lambda frame: predictor.predict(frame, detect=True)[0].box, frames))
    assert boxes == [(32 * (number % 9), 32, 32, 32) for number in range(60)]


def test_yunet_prints_nothing(tmp_path, capfd):
    load_detector(stand_in_for_yunet(tmp_path / "yunet.onnx"))(np.zeros((99, 99, 3), np.uint8))
    assert capfd.readouterr() == ("", "")


def test_yunet_finds_a_face_of_45_pixels_in_a_4k_frame(yunet):
    frame = np.full((2160, 3840, 3), 120, np.uint8)
    frame[1000:1240, 2000:2240] = cv2.resize(data.astronaut(), (240, 240), interpolation=cv2.INTER_AREA)
    ((x, y, width, height),) = load_detector(yunet)(frame)
    assert x < 2000 + NOSE_X * 240 / 512 < x + width < x + 60
    assert y < 1000 + NOSE_Y * 240 / 512 < y + height


@pytest.mark.parametrize("shape", [(32, 320), (320, 8), (1, 1)])
def test_yunet_finds_nothing_in_a_thin_blank_frame(yunet, shape):
    assert load_detector(yunet)(np.full((*shape, 3), 128, np.uint8)) == []


def test_detectors_that_cannot_be_had(tmp_path, monkeypatch):
    def offline(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.delenv("PAD_ENSEMBLE_WEIGHTS", raising=False)
    monkeypatch.setattr(pooch, "retrieve", offline)
    (tmp_path / "page.onnx").write_text("<html>")
    causes = {
        "yunet": "could not be downloaded.*detector='lbp'",
        tmp_path / "page.onnx": "cannot be loaded as YuNet",
        "no_such_module:find": "cannot be imported",
    }
    for source, words in causes.items():
        with pytest.raises(pad.PadError, match=words):
            load_detector(source)


def test_a_detector_must_give_boxes():
    with pytest.raises(pad.PadError, match="x, y, width and height"):
        detected_boxes(lambda _: [(1, 2, 3)], np.zeros((9, 9, 3), np.uint8))


def test_prepare_and_predict_find_the_same_face(cli, workspace, tmp_path):
    (frames := tmp_path / "frames").mkdir()
    cv2.imwrite(str(frames / "astronaut.png"), data.astronaut()[:260, 100:360, ::-1])
    cv2.imwrite(str(frames / "wall.png"), np.full((100, 100, 3), 128, np.uint8))
    common = ["--detect", "--detector", "lbp", "--workspace", workspace.root]
    face, wall = cli("predict", frames, *common, "--json").json
    x, y, width, height = face["box"]
    assert x < NOSE_X - 100 < x + width < x + 150
    assert y < NOSE_Y < y + height
    assert wall["decision"] == "no face"

    ran = cli("prepare", frames, "--split", "frames", *common)
    assert "wall.png" in ran.err
    scores = pad.score(workspace, split="frames")
    assert face["members"] == pytest.approx({name: column[0] for name, column in scores.items()}, abs=1e-5)

    (frames / "astronaut.png").unlink()
    assert "finds no face in any image" in cli("prepare", frames, "--split", "frames", *common).err
