"""Probes, and transformers that are tuned."""

import re
import shutil

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from steps import probe, saved, submitted

import pad_ensemble as pad
from pad_ensemble.nn.networks.transformer import Transformer
from pad_ensemble.nn.task import Task
from pad_ensemble.training.linear_head import equal_shares, fit_head


@pytest.fixture
def folded(prepared):
    probe(prepared, folds=3)
    pad.fuse(prepared, "mean")
    return prepared


@pytest.fixture
def views_encoded(monkeypatch):
    counts, forward = [], Transformer.forward
    monkeypatch.setattr(
        Transformer, "forward", lambda self, images: counts.append(len(images)) or forward(self, images)
    )
    return counts


def test_the_head_is_scikit_learns():
    rng = np.random.default_rng(0)
    features, groups = rng.normal(3, [1, 5, 0.1], (200, 3)), rng.integers(3, size=200)
    is_attack = features[:, 0] + rng.normal(size=200) > 3.5
    shares = equal_shares(is_attack, groups)
    weights, offset = fit_head(features, is_attack.astype(float), shares, penalty=0.1)
    standard = StandardScaler().fit(features, sample_weight=shares).transform(features)
    theirs = LogisticRegression(alpha=0.1, tol=1e-10).fit(standard, is_attack, sample_weight=shares)
    np.testing.assert_allclose(features @ weights + offset, theirs.decision_function(standard), atol=1e-4)


def test_each_domain_of_a_class_counts_equally():
    assert equal_shares(np.array([True, True, True, False]), np.array([0, 0, 1, 0])).tolist() == [
        1 / 8,
        1 / 8,
        1 / 4,
        1 / 2,
    ]


def test_each_face_is_encoded_once_whatever_the_folds(prepared, views_encoded):
    probe(prepared, folds=4)
    assert 192 <= sum(views_encoded) <= 192 + 2


def test_another_head_needs_no_encoding(prepared, views_encoded):
    probe(prepared)
    views_encoded.clear()
    probe(prepared, "stiffer", {"schedule.weight_decay": 1})
    assert sum(views_encoded) <= 2


@pytest.mark.parametrize("change", [{"network.blocks": 1}, {"views.size": 64}])
def test_another_block_or_crop_has_features_of_its_own(prepared, change):
    probe(prepared)
    probe(prepared, "other", change)
    assert len(list(prepared.root.glob(f"splits/{prepared.splits['val'].folder}/features-*"))) == 2


def test_features_follow_their_faces_to_other_splits(prepared, listing, tmp_path, views_encoded):
    probe(prepared)
    moved = listing.assign(split=listing["split"].replace({"val": "test", "test": "val"}))[::-1]
    for each in (prepared, fresh := pad.Workspace(tmp_path / "fresh")):
        pad.prepare(each, saved(moved, tmp_path / "moved.csv"))
    views_encoded.clear()
    probe(prepared, force=True)
    inherited = pad.score(prepared)["dino-probe"]
    assert 64 <= sum(views_encoded) <= 64 + 2
    probe(fresh)
    np.testing.assert_allclose(inherited, pad.score(fresh)["dino-probe"], atol=1e-4)


def test_it_reads_the_frames_and_keeps_no_wider_store(frames, tmp_path):
    pad.prepare(workspace := pad.Workspace(tmp_path / "work"), saved(frames, tmp_path / "frames.csv"))
    probe(workspace)
    pad.fuse(workspace, "mean")
    test = frames[frames["split"] == "test"]
    results = pad.Predictor(workspace).predict(test["path"], boxes=test[["x", "y", "w", "h"]].to_numpy())
    np.testing.assert_allclose([each.p_attack for each in results], submitted(workspace), atol=1e-4)
    assert not list(workspace.root.rglob("margin-*"))


def test_a_frame_that_has_changed_since_it_was_prepared_is_named(frames, tmp_path):
    pad.prepare(workspace := pad.Workspace(tmp_path / "work"), saved(frames, tmp_path / "frames.csv"))
    shutil.copyfile(frames["path"][1], frames["path"][0])
    with pytest.raises(pad.PadError, match=r"gone or changed: \S+0\.bmp"):
        probe(workspace)


def test_damaged_features_are_worked_out_again(folded):
    before = submitted(folded)
    for file in folded.root.glob("splits/*/features-*"):
        file.write_bytes(file.read_bytes()[:-40] + bytes(40))
    for file in folded.root.rglob("scores-*"):
        file.unlink()
    np.testing.assert_allclose(submitted(folded), before, atol=1e-6)


def test_folds_export_as_one_graph_with_the_scores_of_submit(folded, listing, tmp_path):
    bundle = pad.export(folded, tmp_path / "bundle").folder
    results = pad.Predictor(bundle).predict(listing["path"][-64:], cropped=True)
    assert len(list(bundle.glob("*.onnx"))) == 1
    np.testing.assert_allclose([each.p_attack for each in results], submitted(folded), atol=1e-4)


def test_in_int8_a_score_does_not_depend_on_its_batch(folded, listing, tmp_path):
    predictor = pad.Predictor(pad.export(folded, tmp_path / "bundle", pad.ExportOptions(int8=True)).folder)
    together, alone = (predictor.predict(listing["path"][:count], cropped=True)[0].p_attack for count in (9, 1))
    assert together == alone
    assert b"MatMulInteger" in next((tmp_path / "bundle").glob("*.onnx")).read_bytes()


def test_no_augmented_view_of_a_fold_reaches_the_copy_that_holds_it_out(listing, tmp_path):
    """With one label for each image drawn at random, a head that had met those views would know them."""
    shuffled = (
        listing[:96]
        .assign(label=np.random.default_rng(0).permutation(listing["label"][:96]))
        .drop(columns=["video", "attack_type", "split"], errors="ignore")
    )
    pad.prepare(workspace := pad.Workspace(tmp_path / "work"), saved(shuffled, tmp_path / "shuffled.csv"))
    changes = {"augment.brightness": 0.001, "schedule.steps": 40, "schedule.weight_decay": 1e-5}
    assert probe(workspace, changes=changes, folds=3).held_out_auc < 0.7


def test_simulated_attacks_change_the_head(prepared):
    probe(prepared)
    probe(prepared, "simulating", {"augment.simulate.recolour": 0.9})
    assert not np.allclose(*pad.score(prepared).values(), atol=0.01)


def test_a_probe_trains_beside_others_on_several_devices(prepared):
    assert len(probe(prepared, folds=2, devices=["cpu", "cpu"]).trainings) == 2


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"losses.pull.kind": "contrastive"}, "only loss"),
        ({"augment.mix": ["vh-mixup"]}, "augment.mix"),
        ({"network.blocks": 7}, "has 6 blocks"),
        ({"views.scales": [1, 2]}, "one number"),
    ],
)
def test_what_a_probe_cannot_do_is_refused(prepared, change, words):
    with pytest.raises(pad.PadError, match=words):
        probe(prepared, changes=change)


@pytest.mark.parametrize(("rank", "learning"), [(0, {"weight", "bias"}), (2, {"weight"})])
def test_only_the_last_blocks_learn(rank, learning):
    network = Transformer(Task(32), model="test_vit", blocks=3, tuned_blocks=1, rank=rank)
    names = [name for name, each in network.trunk.named_parameters() if each.requires_grad]
    assert all(name.startswith("blocks.2.") and (".up." in name or ".down." in name) == bool(rank) for name in names)
    assert {name.rpartition(".")[2] for name in names} == learning


def test_weights_in_the_form_of_the_transformers_library_are_understood(tmp_path):
    original, theirs = timm.create_model("test_vit", img_size=32, num_classes=0).eval(), {}
    names = {
        "cls_token": "embeddings.cls_token",
        "pos_embed": "embeddings.position_embeddings",
        "patch_embed.proj": "embeddings.patch_embeddings.projection",
        "blocks.": "encoder.layer.",
        "attn.proj": "attention.output.dense",
        "norm1": "layernorm_before",
        "norm2": "layernorm_after",
        "mlp.fc1": "intermediate.dense",
        "mlp.fc2": "output.dense",
    }
    for name, tensor in original.state_dict().items():
        for ours, other in names.items():
            name = name.replace(ours, other)
        parts = zip(("query", "key", "value"), tensor.chunk(3), strict=True) if "qkv" in name else [("", tensor)]
        for part, values in parts:
            theirs["vit." + re.sub("^norm", "layernorm", name).replace("attn.qkv", f"attention.attention.{part}")] = (
                values.clone()
            )
    safetensors.torch.save_file(theirs, file := tmp_path / "model.safetensors")
    loaded = Task(32, pretrained=True, weights=str(file)).backbone("test_vit", img_size=32).eval()
    images = torch.rand(2, 3, 32, 32)
    torch.testing.assert_close(loaded(images), original(images))
