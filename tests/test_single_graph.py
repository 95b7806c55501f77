"""`export --single`, and each rule that is stated again for it beside the one that `predict` runs."""

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image
from steps import pixels_of, probe, ready_made_recipe, saved, submitted, train

import pad_ensemble as pad
from pad_ensemble.core.tracing import Graph
from pad_ensemble.exporting.single import with_prefix
from pad_ensemble.fusion import ValScores, fit_fusion
from pad_ensemble.imaging import crops, crops_traced
from pad_ensemble.imaging.faces import Box, Face
from pad_ensemble.imaging.views import Views
from pad_ensemble.inference import measures, measures_traced
from pad_ensemble.metrics import Metric, probability
from pad_ensemble.recipes.files import built_in
from pad_ensemble.recipes.fusions import load_fusion_recipe


def runnable(graph, **outputs):
    model = graph.model({name: (value, [None] * value.ndim) for name, value in outputs.items()})
    return onnxruntime.InferenceSession(model.SerializeToString()).run


def on_a_frame(function):
    graph = Graph()
    frame = graph.input("frame", np.zeros((64, 64, 3), np.uint8), ["height", "width", 3])
    left, top, right, bottom = graph.input("box", np.array([16, 16, 48, 48]), [4])
    run = runnable(graph, out=function(frame, [crops_traced.Span(top, bottom), crops_traced.Span(left, right)]))
    return lambda face: run(None, {"frame": face.pixels, "box": np.array(face.box)})[0]


def random_faces(count, smallest=3):
    """Of all sizes and shapes, many at an edge of their frame."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        height, width = rng.integers(smallest + 1, rng.choice([40, 400]), 2).tolist()
        left, top = rng.integers(-20, [width - smallest, height - smallest]).clip(min=0).tolist()
        across, down = rng.integers(smallest, rng.choice([30, 300]), 2).tolist()
        frame = rng.integers(256, size=(height, width, 3), dtype=np.uint8)
        yield Face(frame, Box(left, top, left + across, top + down).clipped(height, width))


EXACT = [
    {"kind": "patch", "grid": 3, "flip": True},
    {"kind": "patch", "grid": 2, "margin": 0.3},
    {"kind": "patch", "grid": 3, "anchor": "top-left"},
    {"kind": "patch", "grid": 2, "anchor": "bottom-right", "enlarge": "rescale"},
    {"kind": "patch", "hide_face": True, "margin": 0.25},
    {"kind": "patch", "hide_face": True},
    {"kind": "window", "scales": [2.7, 4]},
    {"kind": "square", "scales": [1.3], "interpolation": "linear", "padding": "black"},
]
ROUNDED = [
    {"kind": "resize", "flip": True},
    {"kind": "resize", "margin": 0.2, "hide_face": True},
    {"kind": "square", "scales": [1.6]},
    {"kind": "square", "scales": [1.6], "margin": 0},
    {"kind": "square", "scales": [0.8, 3], "padding": "mirror", "interpolation": "lanczos"},
]


@pytest.mark.parametrize("settings", EXACT + ROUNDED, ids=str)
def test_the_graph_cuts_the_same_views(settings):
    views = Views(size=32, **settings)
    traced = on_a_frame(lambda frame, box: crops_traced.scoring_views(views, frame, box))
    gaps = np.abs([traced(face) - crops.scoring_views(views, {"rgb": face}) for face in random_faces(150)])
    assert gaps.max() <= (0 if settings in EXACT else 1)
    assert gaps.mean() < 0.03


def test_the_graph_takes_the_same_measures(listing):
    traced = on_a_frame(lambda frame, box: np.stack(measures_traced.measure_face(crops_traced.tight(frame, box))))
    pictures = [np.minimum(pixels_of(path) * 1.5, 255).astype(np.uint8) for path in listing["path"][::16]]
    pictures.append(np.asarray(Image.fromarray(pictures[0]).resize((900, 700))))
    for face in [*random_faces(100, smallest=16), *(Face(each, Box(1, 2, *each.shape[1::-1])) for each in pictures)]:
        np.testing.assert_allclose(traced(face), measures.measure_face(face.tight()), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("normalise", ["logit", "spread", "min-max", "rank"])
@pytest.mark.parametrize("strategy", built_in("fusion"))
def test_every_fusion_is_traced_as_it_runs(strategy, normalise):
    rng, is_attack = np.random.default_rng(0), np.arange(300) % 2 == 1
    scores = probability(rng.normal(np.where(is_attack, 2, -2)[:, None], [2, 3, 4]))
    val = ValScores(("c", "a", "b"), ("probability",) * 3, scores, is_attack)
    fusion = fit_fusion(load_fusion_recipe(strategy, {"normalise": normalise}), val, Metric())
    graph = Graph()
    samples = fusion.normalised(graph.input("scores", scores[:1], [1, 3]))
    run = runnable(graph, fused=fusion.rule.apply(samples), hard=fusion.rule.may_be_hard(samples))
    new = probability(rng.normal(0, rng.choice([0.5, 4, 30], (200, 1)), (200, 3)))
    fused, hard = np.array([run(None, {"scores": row[None]}) for row in new])[..., 0].T
    np.testing.assert_allclose(fused, fusion.apply(new), atol=1e-12)
    assert (hard == fusion.hard_cases(new)).all()


def test_code_that_branches_on_values_cannot_be_traced():
    values = Graph().input("values", np.ones(2), [2])
    with pytest.raises(TypeError, match="needs the values"):
        max(values)


def judge(file):
    session = onnxruntime.InferenceSession(file)

    def run(frame, box=None):
        feed = {"frame": frame, "box": np.array(box or [0, 0, *frame.shape[1::-1]])}
        return [each.item() for each in session.run(["p_attack", "threshold", "usable"], feed)]

    return run


@pytest.fixture(scope="module")
def single(trained, tmp_path_factory):
    file = tmp_path_factory.mktemp("single") / "all.onnx"
    return pad.export(trained, None, pad.ExportOptions(single=file)).single


def test_it_gives_the_scores_of_submit(single, workspace, listing):
    run, expected = judge(single.file), submitted(workspace)
    paths = listing["path"][listing["split"] == "test"]
    np.testing.assert_allclose([run(pixels_of(path))[0] for path in paths], expected, atol=1e-4)
    assert (single.checked_on, single.largest_gap < 1e-4) == ("64 faces of test", True)


def test_it_is_valid_and_has_only_standard_operators(single):
    onnx.checker.check_model(model := onnx.load(single.file), full_check=True)
    assert {node.domain for node in model.graph.node} == {""}


@pytest.mark.parametrize("box", [(900, 0, 50, 50), (-90, 0, 50, 50), (5, 5, 0, 0), (5, 5, -9, 30), (2**63 - 1,) * 4])
def test_a_box_with_no_face_in_it_is_not_usable(single, listing, box):
    p_attack, _, usable = judge(single.file)(pixels_of(listing["path"][0]), box)
    assert (p_attack, usable) == (1, False)


def test_it_is_usable_where_predict_says_live_or_attack(single, trained, listing):
    face = pixels_of(listing["path"][0])
    frames = [face, face // 20, face[:8, :8], face[:1, :1], face[:14], np.full_like(face, 200), face | 250]
    decisions = [each.decision for each in pad.Predictor(trained).predict(frames, cropped=True)]
    run = judge(single.file)
    assert [run(np.ascontiguousarray(frame))[2] for frame in frames] == [True] + [False] * 6
    assert [decision in ("live", "attack") for decision in decisions] == [True] + [False] * 6


@pytest.mark.parametrize("int8", [False, True])
def test_every_kind_of_member_joins_one_graph(frames, tmp_path, int8):
    pad.prepare(workspace := pad.Workspace(tmp_path / "work"), saved(frames, tmp_path / "frames.csv"))
    train(workspace, folds=2)
    probe(workspace, changes={"views.flip": True}, folds=2)
    window = '{ kind = "window", size = 16, scales = [2], flip = true }'
    pad.add_member(
        workspace,
        ready_made_recipe(tmp_path, model={"batch": 1, "of_steps": True}, views=window, weights=((0, 9),) * 3),
    )
    pad.fuse(workspace, "main-aux")
    options = pad.ExportOptions(single=tmp_path / "all.onnx", int8=int8, keep_fp32=["theirs"] * int8)
    assert pad.export(workspace, None, options).single.largest_gap < 0.02


def test_a_graph_that_differs_is_not_written(workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(crops_traced, "spread_places", lambda grid: [0] * grid)
    with pytest.raises(pad.PadError, match=r"p_attack by up to .* limit is 0\.0001"):
        pad.export(workspace, None, pad.ExportOptions(single=tmp_path / "all.onnx"))
    assert not (tmp_path / "all.onnx").exists()


def test_someone_elses_file_is_left_alone(trained, tmp_path, cli):
    Image.new("RGB", (8, 8)).save(file := tmp_path / "mine.onnx", "PNG")
    assert "is left alone" in cli("export", "--single", file, "--workspace", trained.root).err


def test_a_branch_still_finds_its_weights_once_they_are_renamed():
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 18]>
        network (bool choice) => (float[1] out) <float[1] weight = {2.0}> {
            out = If (choice) <
                then_branch = kept () => (float[1] same) { same = Identity (weight) },
                else_branch = turned () => (float[1] negated) { negated = Neg (weight) }
            >
        }
    """)
    model.graph.CopyFrom(with_prefix(model.graph, "member/"))
    (out,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"member/choice": np.array(False)})
    assert out.tolist() == [-2]
