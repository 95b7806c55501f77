"""`predict --ready`: the check that needs no training."""

import pickle
import subprocess
import sys

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from conftest import stand_in_for_ready, weights_at_hand
from PIL import Image
from scenes import as_png, scene

import pad_ensemble as pad
from pad_ensemble.core.old_checkpoints import read_state_dict
from pad_ensemble.members import ready

KINDS = ["live", "attack", "uncertain", "poor quality", "no face"]


@pytest.fixture
def stand_ins(monkeypatch, tmp_path):
    stand_in_for_ready(monkeypatch, tmp_path)


@pytest.fixture
def published(monkeypatch, tmp_path, cameras, yunet):
    weights_at_hand("silent-face")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def written(file, frame):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(as_png(frame))
    return file


@pytest.fixture
def own_camera(tmp_path):
    """Its live faces are of the tint that is in doubt."""
    for number in range(8):
        written(tmp_path / f"camera/live/{number}.png", scene("uncertain", number))
        written(tmp_path / f"camera/attack/{number}.png", scene("attack", number))
    return tmp_path / "camera"


def test_it_finds_faces_and_decides_with_no_workspace(stand_ins, cli, tmp_path):
    files = [written(tmp_path / f"{kind}.png", scene(kind)) for kind in KINDS]
    assert [each["decision"] for each in cli("predict", *files, "--ready", "--json").json] == KINDS


def test_it_is_built_once(stand_ins, monkeypatch):
    pad.Predictor.ready()
    monkeypatch.setattr(ready, "published_files", None)
    assert pad.Predictor.ready().predict(scene("live"))[0].decision == "live"


@pytest.mark.parametrize("damaged", ["bundle.json", "theirs.*", "yunet.*"])
def test_a_damaged_cache_is_built_again(stand_ins, damaged):
    next(ready.ready_bundle().glob(damaged)).write_bytes(b"{")
    assert pad.Predictor.ready().predict(scene("attack"))[0].decision == "attack"


def test_non_commercial_members_join_only_when_asked():
    assert [list(ready._recipes(asked)) for asked in (False, True)] == [["silent-face"], ["facenox", "silent-face"]]


def test_a_threshold_of_ones_own_leaves_no_doubt(ready_bundle):
    (result,) = pad.Predictor(ready_bundle, operating_point="threshold=0.9").predict(scene("uncertain"))
    assert result.decision == "live"


def test_an_error_rate_needs_labelled_images(ready_bundle):
    with pytest.raises(pad.PadError, match="refit"):
        pad.Predictor(ready_bundle, operating_point="apcer=0.01")


def test_a_refit_is_saved_into_a_bundle(stand_ins, own_camera, cli, tmp_path):
    ran = cli(
        "predict", "--ready", "--refit", own_camera, "--operating-point=bpcer=0", "--save-bundle", tmp_path / "own"
    )
    assert "0 of 8 live faces are turned away" in ran.err
    frames = [scene("uncertain"), scene("attack")]
    assert [each.decision for each in pad.Predictor(tmp_path / "own").predict(frames)] == ["live", "attack"]
    assert pad.Predictor.ready().predict(frames)[0].decision == "uncertain"


def test_a_bundle_can_be_saved_over_itself(stand_ins, own_camera, tmp_path):
    predictor = pad.Predictor(folder := pad.export_ready(tmp_path / "bundle").folder)
    threshold = predictor.refit(own_camera)
    predictor.save(folder)
    assert pad.Predictor(folder).threshold == threshold != 0.5


def test_a_bundle_is_not_saved_with_a_detector_that_it_was_not_fitted_with(ready_bundle, tmp_path):
    pad.Predictor(ready_bundle, detector=lambda frame: []).save(tmp_path / "bundle")
    with pytest.raises(pad.PadError, match="Say what the images are"):
        pad.Predictor(tmp_path / "bundle").predict(scene("live"))


def test_an_export_names_the_licences(stand_ins, cli, tmp_path):
    assert "theirs: no licence stated" in cli("export", "--ready", "--out", tmp_path / "bundle").out
    assert "theirs: no licence stated" in (tmp_path / "bundle/bundle.json").read_text()


def test_a_workspace_is_exported_and_not_saved(trained, tmp_path):
    with pytest.raises(pad.PadError, match="Export this workspace"):
        pad.Predictor(trained).save(tmp_path / "bundle")


def test_the_single_graph_is_not_usable_in_doubt(stand_ins, tmp_path):
    session = onnxruntime.InferenceSession(pad.export_ready(single=tmp_path / "ready.onnx").single.file)
    feeds = [{"frame": scene(kind), "box": np.array([96, 64, 32, 32])} for kind in KINDS]
    assert [session.run(["usable"], feed)[0].item() for feed in feeds] == [True, True, False, False, False]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--non-commercial"], "adds members to --ready"),
        (["--ready", "--bundle=b"], "one of the three"),
        ([], "--ready"),
    ],
)
def test_the_source_must_be_clear(cli, flags, words, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    assert words in cli("predict", "face.png", *flags).err


def test_annotate_draws_each_box_in_the_colour_of_its_decision(ready_bundle, cli, tmp_path):
    files = [written(tmp_path / kind / "face.png", scene(kind)) for kind in ("live", "attack")]
    assert cli("predict", *files, "--bundle", ready_bundle, "--annotate", tmp_path / "drawn").code == 0
    live, attack = (np.asarray(Image.open(tmp_path / "drawn" / name))[60, 97] for name in ("face.jpg", "face-2.jpg"))
    assert (live.argmax(), attack.argmax()) == (1, 0)


def test_annotate_replaces_only_its_own_pictures(ready_bundle, tmp_path):
    results = pad.Predictor(ready_bundle).predict(written(tmp_path / "face.png", scene("live")))
    assert pad.annotate(results, tmp_path) == pad.annotate(results, tmp_path) == [tmp_path / "face.jpg"]
    Image.fromarray(scene("live")).save(tmp_path / "face.jpg")
    with pytest.raises(pad.PadError, match="would replace"):
        pad.annotate(results, tmp_path)


def test_an_old_checkpoint_may_name_nothing_but_tensors(tmp_path):
    (tmp_path / "weights.pth").write_bytes(pickle.dumps(print, protocol=2))
    with pytest.raises(pickle.UnpicklingError, match="print has no place"):
        read_state_dict(tmp_path / "weights.pth")


def test_the_real_selfies_and_clips_get_their_decisions_without_torch(published, cameras):
    program = """
import sys, pad_ensemble as pad
print(*(each.decision for each in pad.Predictor.ready().predict_files(sys.argv[1:])), "torch" in sys.modules)
"""
    printed = subprocess.check_output(
        [sys.executable, "-c", program, cameras / "selfies", cameras / "videos"], text=True
    )
    assert printed == "attack attack live attack attack live live False\n"


def test_on_the_real_cameras_doubt_halves_the_attacks_that_get_in(published, cameras):
    frames = pd.read_csv(cameras / "cameras.csv")
    is_live = [each.decision == "live" for each in pad.Predictor.ready().predict_files(cameras / "cameras.csv")]
    shares = frames.assign(is_live=is_live).groupby(["label", "domain"])["is_live"].mean().groupby("label").mean()
    assert shares["attack"] <= 0.055
    assert shares["live"] >= 0.75
