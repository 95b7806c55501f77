"""What cannot be judged is never called live."""

import io
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from steps import pixels_of, saved, train

import pad_ensemble as pad
from pad_ensemble.inference.measures import measure_face

RNG = np.random.default_rng(0)
RAMP = np.linspace(0, 1, 80)[:, None, None] * np.ones((80, 80, 3))
JUNK = {
    "black": np.zeros((80, 80, 3)),
    "white": np.full((80, 80, 3), 255),
    "skin colour": np.full((80, 80, 3), (224, 172, 140)),
    "gradient": (100, 70, 50) + 120 * RAMP,
    "noise": RNG.integers(0, 256, (80, 80, 3)),
}
# With this threshold every score means live, so only the quality check can say otherwise.
LENIENT = "threshold=1"


def recompressed(face, quality):
    Image.fromarray(face).save(file := io.BytesIO(), "JPEG", quality=quality)
    return pixels_of(file)


@pytest.fixture(scope="module")
def lenient(trained):
    return pad.Predictor(trained, operating_point=LENIENT)


@pytest.fixture
def crops(listing):
    return [pixels_of(path) for path in listing["path"][listing["split"] == "test"]]


@pytest.fixture
def live_and_attack(trained, crops):
    """The crop that is most clearly live, and the clearest attack."""
    judged = zip(pad.Predictor(trained).predict(crops, cropped=True), crops, strict=True)
    ranked = sorted((pair for pair in judged if not pair[0].problem), key=lambda pair: pair[0].p_attack)
    return ranked[0][1], ranked[-1][1]


def side_by_side(*crops):
    """One frame, and a detector that finds each of the crops in it."""
    frame = np.hstack([np.pad(crop, [(0, 120 - len(crop)), (0, 120 - len(crop)), (0, 0)]) for crop in crops])
    return frame, lambda _: [(120 * place, 0, len(crop), len(crop)) for place, crop in enumerate(crops)]


def test_patch_members_decline_a_face_far_larger_than_theirs(lenient, crops):
    assert "too large" in lenient.predict(cv2.resize(crops[0], (1200, 1200)), cropped=True)[0].problem


def test_a_large_face_is_not_taken_for_a_blurred_one(crops):
    small = cv2.resize(crops[0], (200, 200), interpolation=cv2.INTER_CUBIC)
    large = cv2.resize(small, None, fx=6, fy=6, interpolation=cv2.INTER_CUBIC)
    assert measure_face(large).sharpness == pytest.approx(measure_face(small).sharpness, rel=0.2)


@pytest.mark.parametrize("kind", JUNK)
def test_junk_is_of_poor_quality(lenient, kind):
    assert lenient.predict(JUNK[kind].astype(np.uint8), cropped=True)[0].decision == "poor quality"


@pytest.mark.parametrize("kind", JUNK)
def test_a_bundle_of_format_1_declines_junk(kind):
    predictor = pad.Predictor(Path(__file__).with_name("fixtures") / "format-1/bundle", operating_point=LENIENT)
    assert predictor.predict(JUNK[kind].astype(np.uint8), cropped=True)[0].decision == "poor quality"


@pytest.mark.parametrize(
    ("problem", "spoil"),
    [
        ("too dark", lambda face: face // 10),
        ("too bright", lambda face: cv2.convertScaleAbs(face, alpha=6)),
        ("too small", lambda face: cv2.resize(face, (24, 24))),
        ("too blurred", lambda face: cv2.GaussianBlur(face, (0, 0), 1.5)),
        ("too little contrast", lambda face: face // 10 + 110),
        ("heavily compressed", lambda face: recompressed(face, 5)),
    ],
)
def test_a_spoilt_face_is_declined_with_its_reason(lenient, crops, problem, spoil):
    results = lenient.predict([spoil(crop) for crop in crops], cropped=True)
    assert {result.decision for result in results} == {"poor quality"}
    assert np.mean([problem in result.problem for result in results]) > 0.5


def test_ordinary_faces_are_judged(lenient, crops):
    assert np.mean([result.decision == "live" for result in lenient.predict(crops, cropped=True)]) >= 0.95


@pytest.mark.parametrize(("box", "problem"), [((5, 5, 8, 8), "too small"), ((0, 0, 600, 3), "proportions")])
def test_an_implausible_box_gets_no_verdict(lenient, crops, box, problem):
    (result,) = lenient.predict(np.hstack([crops[0]] * 12), boxes=[box])
    assert result.decision == "poor quality"
    assert problem in result.problem


def test_a_member_that_trained_on_dark_faces_judges_them(faces, tmp_path):
    for file in faces.parent.glob("*.png"):
        Image.fromarray(pixels_of(file) // 8).save(file)
    pad.prepare(workspace := pad.Workspace(tmp_path / "dark"), faces)
    train(workspace, changes={"schedule.steps": 60, "schedule.batch_size": 32})
    pad.fuse(workspace, "mean")
    results = pad.Predictor(workspace, operating_point=LENIENT).predict_files(faces, cropped=True)
    assert np.mean([result.decision == "live" for result in results]) >= 0.95


def test_a_bundle_carries_its_members_limits(workspace, crops, tmp_path):
    pad.fuse(workspace, "mean", options=pad.FuseOptions(members=["light32"]))
    predictor = pad.Predictor(pad.export(workspace, tmp_path / "bundle").folder, operating_point=LENIENT)
    # Well above the floors, and well below what light32 has seen.
    (result,) = predictor.predict(crops[0] // 4, cropped=True)
    assert result.decision == "poor quality"


def test_submit_scores_a_declined_face_and_evaluate_counts_it(workspace, faces, cli):
    before = cli("evaluate", "--no-refit", "--workspace", workspace.root, "--json").json["results"][-1]
    Image.new("RGB", (60, 60)).save(faces.with_name("synthetic-31-000.png"))
    pad.prepare(workspace, faces)
    after = cli("evaluate", "--no-refit", "--workspace", workspace.root, "--json").json["results"][-1]
    assert after["declined"]["lives"] == before["declined"]["lives"] + 1
    assert after["figures"]["lives"] == 32


def test_a_live_face_beside_an_attack_is_not_live(trained, live_and_attack):
    frame, detector = side_by_side(*live_and_attack)
    (result,) = pad.Predictor(trained, detector=detector).predict(frame, detect=True)
    assert sorted(face.decision for face in result.faces) == ["attack", "live"]
    assert result.decision == "attack"


def test_a_face_under_half_as_wide_is_reported_but_has_no_say(trained, live_and_attack):
    live, attack = live_and_attack
    frame, detector = side_by_side(live, attack[:20, :20])
    (result,) = pad.Predictor(trained, detector=detector).predict(frame, detect=True)
    assert [face.counts for face in result.faces] == [True, False]
    assert result.decision == "live"


@pytest.mark.parametrize("form", [bytes, bytearray, io.BytesIO, lambda content: Image.open(io.BytesIO(content))])
def test_each_form_of_an_image_gives_one_result(lenient, listing, form):
    (expected,) = lenient.predict(path := Path(listing["path"][0]), cropped=True)
    (result,) = lenient.predict(form(path.read_bytes()), cropped=True)
    assert result.p_attack == expected.p_attack


@pytest.mark.parametrize(
    "nothing", [b"", io.BytesIO(), "", None, np.empty((0, 0, 3), np.uint8)], ids=lambda each: type(each).__name__
)
def test_an_empty_upload_gives_one_result(lenient, nothing):
    assert [result.decision for result in lenient.predict(nothing, cropped=True)] == ["unreadable"]


def test_a_file_that_was_read_already_gives_one_result(lenient, listing):
    with Path(listing["path"][0]).open("rb") as file:
        file.read()
        assert [result.decision for result in lenient.predict(file, cropped=True)] == ["unreadable"]


def camera(listing, labels, folder):
    for path, label in zip(listing["path"], labels, strict=True):
        (folder / label).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder / label)
    return folder


def test_refit_prints_its_error_rates_with_counts(trained, listing, cli, tmp_path):
    folder = camera(listing[-64:], listing["label"][-64:], tmp_path / "camera")
    ran = cli("predict", folder / "attack", "--cropped", "--refit", folder, "--workspace", trained.root, "--json")
    let_in = sum(result["p_attack"] < result["threshold"] for result in ran.json)
    assert f"({let_in} of 32 attacks get in)" in ran.err
    assert "BPCER" in ran.err


def test_refit_refuses_a_camera_on_which_the_model_guesses(trained, listing, tmp_path):
    lives = listing[listing["label"] == "live"][-60:]
    folder = camera(lives, ["live", "attack"] * 30, tmp_path / "camera")
    with pytest.raises(pad.PadError, match="no better than chance"):
        pad.Predictor(trained, operating_point="bpcer=0.05").refit(folder, cropped=True)


def test_evaluate_turns_away_the_hard_cases_of_predict(workspace, listing, tmp_path):
    pad.fuse(workspace, "main-aux", options=pad.FuseOptions(changes={"near": [0.002], "confident": [0.001]}))
    test, predictor = listing[listing["split"] == "test"], pad.Predictor(workspace)
    results = predictor.predict_files(saved(test, tmp_path / "test.csv"), cropped=True)
    let_in = np.array([each.decision != "uncertain" and each.p_attack < each.threshold for each in results])
    (figures,) = (each.figures for each in pad.evaluate(workspace, refit=False).results if each.name == "main-aux")
    assert any(result.decision == "uncertain" for result in results)
    assert figures.apcer == let_in[test["label"] == "attack"].mean()
    assert figures.bpcer == 1 - let_in[test["label"] == "live"].mean()
