"""Models from elsewhere as members, and the wider store that they may need."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import weights_at_hand
from PIL import Image
from steps import pixels_of, ready_made_recipe, saved, submitted, train

import pad_ensemble as pad
from pad_ensemble.imaging.crops import scoring_views
from pad_ensemble.imaging.detection import YuNet
from pad_ensemble.imaging.faces import Box, Face
from pad_ensemble.imaging.images import read_image
from pad_ensemble.imaging.views import Views
from pad_ensemble.members.roster import Roster

WIDE = '{ kind = "square", size = 16, scales = [4] }'
ORANGE = np.broadcast_to(np.array([200, 100, 50], np.uint8), (1, 16, 16, 3))


@pytest.fixture
def framed(frames, tmp_path):
    pad.prepare(workspace := pad.Workspace(tmp_path / "work"), saved(frames, tmp_path / "frames.csv"))
    return workspace


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, 250 / 255),
        ({"input": '{ channels = "bgr", divide_by = 100 }'}, -3.5),
        ({"input": '{ channels = "rgb", divide_by = 100, mean = [1, 1, 0], std = [2, 1, 1] }'}, -1),
        ({"input": '{ channels = "rgb", divide_by = 100, layout = "nhwc" }', "model": {"layout": "nhwc"}}, 2.5),
        ({"output": '{ values = "logits", live = 1 }'}, -250 / 255),
        ({"output": '{ values = "logits", attack = 1 }'}, 250 / 255),
        ({"output": '{ values = "probabilities", live = 0 }', "model": {"last": "Softmax"}}, 250 / 255),
        (
            {
                "output": '{ values = "probabilities", live = 0 }',
                "model": {"last": "Sigmoid"},
                "weights": [[1], [0], [0]],
            },
            -200 / 255,
        ),
        (
            {"output": '{ values = "logits", live = 1 }', "weights": [[0, 1, 0]] + [[0, 0, 0]] * 2},
            np.log(2) - 200 / 255,
        ),
        ({"model": {"batch": 1}}, 250 / 255),
    ],
)
def test_the_recipe_says_how_a_model_is_fed_and_read(prepared, tmp_path, keys, expected):
    (scorer,) = pad.add_member(prepared, ready_made_recipe(tmp_path, **keys)).scorers(prepared, None)
    assert scorer.run(ORANGE.repeat(2, axis=0)) == pytest.approx([expected] * 2, abs=1e-4)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"views": '{ kind = "resize", size = 32 }'}, "Check views.size"),
        ({"model": {"batch": 4}}, "only batches of 4"),
        ({"output": '{ values = "logits", live = 2 }'}, "no column 2"),
        ({"output": '{ values = "logits" }'}, "either live or attack"),
        ({"output": '{ values = "probabilities", live = 0 }', "weights": [[0, 9]] * 3}, "outside 0 to 1"),
        ({"output": '{ name = "output", values = "logits", live = 0 }'}, "Did you mean 'out'"),
        ({"views": WIDE}, "--cropped|cropped=True"),
    ],
)
def test_a_recipe_that_does_not_fit_is_refused_and_adds_nothing(prepared, tmp_path, keys, words):
    with pytest.raises(pad.PadError, match=words):
        pad.add_member(prepared, ready_made_recipe(tmp_path, **keys))
    assert Roster(prepared).all() == {}


def test_a_file_that_is_no_model_is_named(prepared, tmp_path):
    recipe = ready_made_recipe(tmp_path)
    (tmp_path / "theirs.onnx").write_text("<html>Not found</html>")
    with pytest.raises(pad.PadError, match=r"theirs\.onnx cannot be read"):
        pad.add_member(prepared, recipe)


def test_the_workspace_does_without_the_models_file(prepared, tmp_path):
    pad.add_member(prepared, ready_made_recipe(tmp_path))
    (tmp_path / "theirs.onnx").unlink()
    assert np.isfinite(pad.score(prepared)["theirs"]).all()


def test_another_model_under_the_same_name_needs_force(prepared, tmp_path):
    pad.add_member(prepared, ready_made_recipe(tmp_path))
    with pytest.raises(pad.PadError, match="already another member"):
        pad.add_member(prepared, ready_made_recipe(tmp_path, [[0, 1]] * 3))


def test_training_it_names_the_right_command(prepared):
    with pytest.raises(pad.PadError, match="add_member"):
        pad.train_member(prepared, "silent-face")


def test_it_sees_as_much_of_the_frame_as_predict_gives_it(framed, frames, tmp_path):
    pad.add_member(framed, ready_made_recipe(tmp_path, views=WIDE))
    pad.fuse(framed, "mean")
    predictor = pad.Predictor(pad.export(framed, tmp_path / "bundle", pad.ExportOptions(cascade=True)).folder)
    test = frames[frames["split"] == "test"]
    results = predictor.predict(test["path"], boxes=test[["x", "y", "w", "h"]].to_numpy())
    np.testing.assert_allclose([each.p_attack for each in results], submitted(framed), atol=1e-4)


def test_widening_outdates_nothing(framed, tmp_path):
    train(framed)
    pad.fuse(framed, "mean")
    before, dataset = submitted(framed), framed.splits.dataset()
    pad.add_member(framed, ready_made_recipe(tmp_path, views=WIDE))
    assert framed.splits.dataset() == dataset
    assert submitted(framed).equals(before)


def test_widening_names_the_files_that_are_gone(framed, frames, tmp_path):
    Path(gone := frames["path"][frames["split"] == "val"].iloc[0]).unlink()
    with pytest.raises(pad.PadError, match=f"gone or changed.*{Path(gone).name}"):
        pad.add_member(framed, ready_made_recipe(tmp_path, views=WIDE))


def test_a_change_beyond_the_stored_margin_is_scored_again(framed, frames, tmp_path):
    pad.add_member(framed, ready_made_recipe(tmp_path, views=WIDE))
    before, row = pad.score(framed)["theirs"], frames[frames["split"] == "test"].iloc[0]
    frame = pixels_of(row["path"]).copy()
    frame[: row["h"]] = (255, 255, 0)
    Image.fromarray(frame).save(row["path"])
    pad.prepare(framed, tmp_path / "frames.csv")
    assert (pad.score(framed)["theirs"] != before).tolist() == [True] + [False] * (len(before) - 1)


def test_a_window_slides_to_stay_in_the_frame():
    frame = np.broadcast_to(np.arange(100, dtype=np.uint8)[None, :, None], (100, 100, 3))
    (view,) = scoring_views(Views(kind="window", size=41, scales=[4]), {"rgb": Face(frame, Box(2, 45, 12, 55))})
    assert view[0, :, 0].tolist() == list(range(41))


def test_a_square_is_padded_where_the_frame_ends():
    frame = np.broadcast_to(np.arange(1, 101, dtype=np.uint8)[None, :, None], (100, 100, 3))
    (view,) = scoring_views(
        Views(kind="square", size=20, scales=[2], padding="black"), {"rgb": Face(frame, Box(0, 45, 8, 55))}
    )
    assert view[0, :, 0].tolist() == [0] * 6 + list(range(1, 15))


def test_silent_face_gives_its_makers_scores_of_the_selfies(cameras, yunet, tmp_path):
    weights_at_hand("silent-face")
    paths, detector = sorted((cameras / "selfies").iterdir()), YuNet(yunet, confidence=0.6)
    boxes = pd.DataFrame([detector._search(read_image(path))[0].astype(int) for path in paths], columns=list("xywh"))
    listed = boxes.assign(path=paths, label=["attack", "attack", "live"])
    pad.prepare(workspace := pad.Workspace(tmp_path / "work"), saved(listed, tmp_path / "selfies.csv"), "val")
    pad.add_member(workspace, "silent-face")
    assert pad.score(workspace, split="val")["silent-face"] == pytest.approx([0.771, 0.997, 0], abs=1e-3)


@pytest.mark.parametrize(
    ("name", "columns"), [("silent-face", ["silent-face-2.7", "silent-face-4"]), ("facenox", ["facenox"])]
)
def test_published_models_give_the_known_scores_of_the_cameras(cameras, real_data, tmp_path, name, columns):
    weights_at_hand(name)
    listed = pd.read_csv(cameras / "cameras.csv")[::20]
    # A box that reaches past its frame is clipped here, and not by the makers.
    sizes = np.array([Image.open(cameras / path).size for path in listed["path"]])
    corners = listed[["x", "y"]].to_numpy()
    listed = listed[((corners >= 0) & (corners + listed[["w", "h"]].to_numpy() <= sizes)).all(axis=1)]
    # At a few sizes, rounding makes facenox's own code resize to 127 px and pad the rest.
    sides = (1.5 * listed[["w", "h"]].max(axis=1)).astype(int)
    listed = listed[sides * (128 / sides) >= 128]
    options = pad.PrepareOptions(pad.ReadOptions(root=cameras))
    pad.prepare(workspace := pad.Workspace(tmp_path / "work"), saved(listed, tmp_path / "some.csv"), "val", options)
    pad.add_member(workspace, name)
    known = pd.read_csv(real_data / "public/scores.csv", index_col="id").loc[listed["path"], columns].mean(axis=1)
    np.testing.assert_allclose(pad.score(workspace, split="val")[name], known, atol=1e-4)
