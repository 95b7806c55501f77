import json
import shutil
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import onnx
import pandas as pd
import pytest

import pad_ensemble as pad
from pad_ensemble.core.fingerprints import fingerprint
from pad_ensemble.exporting.quantising import quantised
from pad_ensemble.imaging.images import read_image
from pad_ensemble.inference import bundle as bundle_module
from pad_ensemble.members.fused import fused_scores
from pad_ensemble.members.fusions import usable_fusion
from pad_ensemble.metrics import auc
from pad_ensemble.stages import export as export_module

DECISIONS = ("live", "attack")


@pytest.fixture(scope="module", autouse=True)
def _export_each_member_once():
    graphs, convert = {}, export_module._graphs

    def remembered(workspace, record):
        if record.fingerprint not in graphs:
            graphs[record.fingerprint] = convert(workspace, record)
        return graphs[record.fingerprint]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(export_module, "_graphs", remembered)
        yield


@pytest.fixture(scope="module")
def exported(trained, tmp_path_factory, _export_each_member_once):
    return pad.export(trained, tmp_path_factory.mktemp("export") / "bundle")


@pytest.fixture
def bundle(exported, tmp_path):
    return shutil.copytree(exported.folder, tmp_path / "moved bündle")


@pytest.fixture(scope="module")
def predictor(exported):
    return pad.Predictor(exported.folder)


@pytest.fixture(scope="module")
def samples(trained):
    return trained.splits.rows(trained.splits["test"])


@pytest.fixture(scope="module")
def paths(samples):
    return samples["path"].tolist()


def scores_of(results):
    return np.array([result.p_attack for result in results])


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def edit_record(bundle, change):
    record = json.loads((bundle / "bundle.json").read_text())
    change(record)
    (bundle / "bundle.json").write_text(json.dumps(record))


def framed(path):
    """The face in a larger frame, and its box."""
    face = read_image(path)
    return np.pad(face, [(30, 10), (20, 50), (0, 0)], constant_values=90), (20, 30, face.shape[1], face.shape[0])


def test_workspace_and_bundle_give_the_scores_of_submit(trained, predictor, paths, tmp_path):
    pad.submit(trained, tmp_path / "scores.csv")
    submitted = pd.read_csv(tmp_path / "scores.csv")["p_attack"]
    for each, tolerance in [(pad.Predictor(trained.root), 1e-5), (predictor, 1e-4)]:
        results = each.predict(paths, cropped=True)
        np.testing.assert_allclose(scores_of(results), submitted, atol=tolerance, rtol=0)
        assert each.threshold == usable_fusion(trained).threshold
        assert [result.decision for result in results] == [DECISIONS[int(p >= each.threshold)] for p in submitted]
        assert [result.path for result in results] == paths


def test_arrays_of_any_size_and_layout(predictor, paths):
    face = read_image(paths[0])
    rgba, grey = np.dstack([face, face[..., :1]]), face[..., 0]
    results = predictor.predict([face, rgba, grey, np.dstack([grey] * 3), face[:1, :1], paths[0]], cropped=True)
    scores = scores_of(results)
    np.testing.assert_allclose(scores[[0, 1, 2]], scores[[5, 5, 3]], atol=1e-5)
    assert 0 <= scores[4] <= 1
    assert scores_of(predictor.predict(face, cropped=True)) == pytest.approx([scores[0]], abs=1e-5)
    assert predictor.predict([], cropped=True) == []


@pytest.mark.parametrize(
    ("image", "words"),
    [(np.zeros((9, 9, 3)), "float64"), (np.zeros((3, 9, 9), np.uint8), "height x width x 3"), (7, "not int")],
)
def test_arrays_that_would_be_misread_are_refused(predictor, image, words):
    with pytest.raises(pad.PadError, match=words):
        predictor.predict([image], cropped=True)


def test_unreadable_images_keep_their_place(cli, bundle, paths, tmp_path):
    (tmp_path / "empty.jpg").touch()
    images = [tmp_path / "empty.jpg", paths[0], tmp_path / "missing.png"]
    results = cli("predict", *images, "--bundle", bundle, "--cropped", "--json").json
    assert [result["path"] for result in results] == list(map(str, images))
    assert [result["decision"] == "unreadable" for result in results] == [True, False, True]
    assert results[0]["p_attack"] is None
    assert "missing.png: is missing" in cli("predict", *images, "--bundle", bundle, "--cropped").out


@pytest.mark.parametrize("flags", [[], ["--cropped", "--detect"]])
def test_the_caller_must_say_what_the_input_is(cli, bundle, paths, flags):
    ran = cli("predict", paths[0], "--bundle", bundle, *flags)
    assert ran.code == 1
    assert "exactly one of --cropped" in ran.err


def test_a_box_or_a_detector_gives_the_score_of_the_crop(exported, predictor, paths):
    frame, box = framed(paths[0])
    (crop,) = predictor.predict(paths[0], cropped=True)
    boxed, without, outside = predictor.predict([frame] * 3, boxes=[box, None, (900, 900, 50, 50)])
    detecting = pad.Predictor(exported.folder, detector=lambda pixels: [(0, 0, 9, 9), box] if pixels.any() else None)
    detected, blank = detecting.predict([frame, 0 * frame], detect=True)
    assert scores_of([boxed, detected]) == pytest.approx([crop.p_attack] * 2, abs=1e-5)
    assert boxed.box == detected.box == box
    assert {(each.decision, each.p_attack) for each in (without, outside, blank)} == {("no face", None)}


def test_a_table_of_boxes_is_joined_by_path(cli, bundle, predictor, paths, tmp_path):
    (tmp_path / "frames").mkdir()
    rows = []
    for name, path in zip("abc", paths, strict=False):
        frame, box = framed(path)
        cv2.imwrite(str(tmp_path / "frames" / f"{name}.png"), frame[..., ::-1])
        rows.append(",".join([f"{name}.png", *map(str, box)]))
    (tmp_path / "boxes.csv").write_text(f"path,x,y,w,h\n{rows[1]}\nframes/{rows[0]}\n")
    ran = cli("predict", tmp_path / "frames", "--bundle", bundle, "--boxes", tmp_path / "boxes.csv", "--json")
    expected = scores_of(predictor.predict(paths[:2], cropped=True))
    assert [result["p_attack"] for result in ran.json[:2]] == pytest.approx(expected, abs=1e-5)
    assert ran.json[2]["decision"] == "no face"
    assert "c.png" in ran.err
    assert "No path in" in cli("predict", paths[0], "--bundle", bundle, "--boxes", tmp_path / "boxes.csv").err


def test_margin_and_modalities_are_honoured_or_refused(manifest, tmp_path):
    table = pd.read_csv(manifest).iloc[::3].assign(x=14, y=12, w=30, h=32)
    table["path"] = [str(manifest.parent / name) for name in table["path"]]
    table["depth"] = [str(tmp_path / f"depth{row}.png") for row in table.index]
    for rgb, depth in zip(table["path"], table["depth"], strict=True):
        cv2.imwrite(depth, 400 + 2 * read_image(rgb)[::2, ::2, 0].astype(np.uint16))
    table.to_csv(tmp_path / "all.csv", index=False)
    table[table["split"] == "test"].to_csv(listed := tmp_path / "test.csv", index=False)
    workspace = pad.Workspace(tmp_path / "work")
    pad.prepare(workspace, tmp_path / "all.csv")
    changes = {"network.width": 0.0625, "schedule.steps": 2, "views.size": 16, "views.margin": 0.25}
    changes |= {"views.planes": ["rgb", "depth"], "schedule.precision": "fp32"}
    pad.train_member(workspace, "cdcn", options=pad.TrainOptions(changes=changes, device="cpu"))
    pad.fuse(workspace, "mean")
    predictor = pad.Predictor(pad.export(workspace, tmp_path / "bundle").folder)

    results = predictor.predict_files([listed], boxes=listed)
    assert [each.members["cdcn"] for each in results] == pytest.approx(pad.score(workspace)["cdcn"], abs=1e-6)
    with pytest.raises(pad.PadError, match="margin around the face that cdcn"):
        predictor.predict({"rgb": rgb, "depth": depth}, cropped=True)
    with pytest.raises(pad.PadError, match="needs depth images"):
        predictor.predict(rgb, boxes=[(14, 12, 30, 32)])
    with pytest.raises(pad.PadError, match=r"uint8 values.*uint16"):
        predictor.predict({"rgb": rgb, "depth": rgb}, boxes=[(14, 12, 30, 32)])


def test_a_hard_case_is_never_live(workspace, paths):
    pad.fuse(workspace, "main-aux", options=pad.FuseOptions(changes={"near": [0.002], "confident": [0.001]}))
    predictor = pad.Predictor(workspace, operating_point="threshold=0.5")
    results = predictor.predict(paths, cropped=True)
    members = [list(result.members.values()) for result in results]
    hard = [result.path for result in results if result.decision == "uncertain"]
    assert len(hard) == predictor.ensemble.fusion.branch_counts(members)["hard case"] > 0
    predictor.cascade = True
    assert {result.decision for result in predictor.predict(hard, cropped=True)} == {"uncertain"}


def test_refit_meets_the_target_on_the_users_folder(cli, bundle, samples, tmp_path):
    for path, label in zip(samples["path"], samples["label"], strict=True):
        (tmp_path / "camera" / label).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, tmp_path / "camera" / label)
    command = ["predict", tmp_path / "camera" / "live", "--bundle", bundle, "--cropped", "--json"]
    ran = cli(*command, "--refit", tmp_path / "camera", "--operating-point", "bpcer=0")
    assert {result["decision"] for result in ran.json} == {"live"}
    assert ran.json[0]["threshold"] != cli(*command, "--operating-point", "bpcer=0").json[0]["threshold"]
    assert cli(*command, "--operating-point", ran.err.split()[-1]).json == ran.json
    assert "no label" in cli(*command, "--refit", tmp_path / "camera" / "live").err


def test_a_bundle_runs_without_torch(bundle, predictor, paths):
    program = (
        "import sys; sys.modules['torch'] = None; from pad_ensemble.cli import main; "
        "main(['predict', *sys.argv[1:], '--cropped', '--cascade', '--json'])"
    )
    ran = subprocess.run([sys.executable, "-c", program, paths[0], "--bundle", bundle], capture_output=True, check=True)
    assert json.loads(ran.stdout)[0]["decision"] == predictor.predict(paths[0], cropped=True)[0].decision


def test_a_bundle_is_data_alone(exported, trained):
    assert max(member.parity for member in exported.members) <= 1e-4
    assert {file.suffix for file in exported.folder.iterdir()} == {".json", ".onnx", ".safetensors"}
    for content in contents(exported.folder).values():
        assert str(trained.root).encode() not in content
        assert sys.prefix.encode() not in content


def test_int8_refits_and_replaces_the_bundle(cli, trained, bundle, predictor, paths, samples):
    before = contents(bundle)
    (bundle / "notes.txt").write_text("mine")
    flags = ["--int8", "--keep-fp32", "light48", "--cascade", "--operating-point", "apcer=0.1"]
    ran = cli("export", "--workspace", trained.root, "--out", bundle, *flags)
    assert all(words in ran.out for words in ("\nfp32 ", "\nint8 ", "\nint8 cascade ", "apcer=0.1")), ran.err
    after = contents(bundle)
    assert sorted(name.split(".")[0] for name in after) == ["bundle", "cdcn", "light32", "light48", "notes", "val"]
    assert sorted(name.split(".")[0] for name in after if name in before) == ["bundle", "light48"]

    small = pad.Predictor(bundle, cascade=False)
    assert small.ensemble.fusion != predictor.ensemble.fusion
    val = trained.splits.rows(trained.splits["val"])
    attacks = small.predict(val["path"][val["label"] == "attack"], cropped=True)
    assert np.mean([result.decision == "live" for result in attacks]) <= 0.1
    is_attack = samples["label"] == "attack"
    areas = [auc(scores_of(each.predict(paths, cropped=True)), is_attack) for each in (predictor, small)]
    assert areas[1] == pytest.approx(areas[0], abs=0.05)
    assert pad.Predictor(bundle).cascade


def test_int8_leaves_the_first_convolution_alone(exported, paths):
    graph = next(exported.folder.glob("light32.*.onnx")).read_bytes()
    nodes = onnx.load_from_string(quantised("light32", graph, [read_image(paths[0])[None, :32, :32]])).graph.node
    in_int8 = {node.output[0] for node in nodes if node.op_type == "DequantizeLinear"}
    first, *others = [node.input[1] in in_int8 for node in nodes if node.op_type == "Conv"]
    assert (first, set(others)) == (False, {True})


def test_the_cascade_skips_members_and_keeps_most_decisions(exported, predictor, paths):
    full = predictor.predict(paths, cropped=True)
    cascade = pad.Predictor(exported.folder, cascade=True)
    short = cascade.predict(paths, cropped=True)
    assert any(len(result.members) < 3 for result in short)
    assert np.mean([one.decision == other.decision for one, other in zip(full, short, strict=True)]) >= 0.95
    alone = [cascade.predict(path, cropped=True)[0] for path in paths[:8]]
    np.testing.assert_allclose(scores_of(alone), scores_of(short[:8]), atol=1e-5)


def test_a_failed_export_leaves_the_old_bundle(workspace, bundle, monkeypatch):
    before = contents(bundle)
    pad.fuse(workspace, "mean", options=pad.FuseOptions(members=["cdcn"]))

    def full_disk(*_):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(bundle_module, "write_record", full_disk)
        pad.export(workspace, bundle)
    assert contents(bundle) == before

    honest = export_module.onnx_scorer
    drifting = lambda *given: replace(scorer := honest(*given), run=lambda views: scorer.run(views) + 0.01)  # noqa: E731
    monkeypatch.setattr(export_module, "onnx_scorer", drifting)
    with pytest.raises(pad.PadError, match="graph of cdcn differs"):
        pad.export(workspace, bundle)
    assert contents(bundle) == before


@pytest.mark.parametrize("name", ["thesis.txt", "bundle.json"])
def test_export_leaves_other_folders_alone(trained, tmp_path, name):
    (tmp_path / name).write_text('{"format": 1}')
    with pytest.raises(pad.PadError, match="folder"):
        pad.export(trained, tmp_path)
    assert contents(tmp_path) == {name: b'{"format": 1}'}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda record: record.update(format=99, novelty=True), "format 99.*Upgrade"),
        (lambda record: record.update(val="../../val"), "damaged"),
        (lambda record: record["members"][0].update(graph="../other"), "damaged"),
        (lambda record: record["members"].pop(), "not those of the fusion"),
        (lambda record: record["members"][0]["views"].update(size=40), "does not take the views"),
        (lambda record: record.update(json.loads(json.dumps(record).replace("cdcn", "../cdcn"))), "cannot be the name"),
    ],
)
def test_a_newer_or_altered_record_is_refused(bundle, change, words):
    edit_record(bundle, change)
    with pytest.raises(pad.PadError, match=words):
        pad.Predictor(bundle)


def test_a_damaged_or_linked_graph_is_refused(bundle, tmp_path):
    graph = next(bundle.glob("*.onnx"))
    outside = shutil.copy(graph, tmp_path)
    graph.write_bytes(graph.read_bytes()[:-1])
    with pytest.raises(pad.PadError, match="missing or damaged"):
        pad.Predictor(bundle)
    graph.unlink()
    graph.symlink_to(outside)
    with pytest.raises(pad.PadError, match="leads out of the bundle"):
        pad.Predictor(bundle)


def test_a_graph_cannot_read_weights_from_other_files(bundle, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = onnx.load(next(bundle.glob("light32.*.onnx")))
    onnx.save(model, "graph.onnx", save_as_external_data=True, location="weights.bin")
    digest = fingerprint((tmp_path / "graph.onnx").read_bytes())
    shutil.copy("graph.onnx", bundle / f"light32.{digest}.onnx")
    edit_record(bundle, lambda record: record["members"][1].update(graph=digest))
    with pytest.raises(pad.PadError, match="onnxruntime cannot load light32"):
        pad.Predictor(bundle)


def test_imported_members_and_strange_folders_are_refused(workspace, tmp_path):
    with pytest.raises(pad.PadError, match="neither a bundle nor a workspace"):
        pad.Predictor(tmp_path / "nowhere")
    val = workspace.splits.rows(workspace.splits["val"])
    pd.DataFrame({"id": val["id"], "theirs": 0.2 + 0.5 * (val["label"] == "attack")}).to_csv(tmp_path / "theirs.csv")
    pad.import_scores(workspace, tmp_path / "theirs.csv", "val", pad.ImportOptions(higher="attack"))
    pad.fuse(workspace, "mean")
    for attempt in (pad.Predictor, lambda workspace: pad.export(workspace, tmp_path / "bundle")):
        with pytest.raises(pad.PadError, match="theirs, imported as scores"):
            attempt(workspace)


def test_the_kit_reads_p_spoof_from_the_second_column(trained, bundle, paths, monkeypatch):
    monkeypatch.setenv("PAD_ENSEMBLE_BUNDLE", str(bundle))
    ragged = np.array([read_image(path) for path in paths[:6]], dtype=object)
    rows = pad.KitDetector().predict(ragged)
    # With BATCH_SIZE = 1, the kit's local test gives a plain array of one image.
    assert pad.KitDetector().predict(np.array([ragged[0]])) == pytest.approx(rows[:1], abs=1e-6)
    expected = fused_scores(trained, usable_fusion(trained), trained.splits.select("test"))[:6]
    np.testing.assert_allclose(rows, np.column_stack([1 - expected, expected]), atol=1e-4)
