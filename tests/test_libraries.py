"""What we count on in torch and timm, and what their own docs warn of."""

import numpy as np
import pytest
import torch
from steps import saved, train

import pad_ensemble as pad
from pad_ensemble.nn.batch import Batch
from pad_ensemble.training.devices import resolve_device

TWO_STEPS = {"schedule.steps": 2, "schedule.batch_size": 4, "schedule.validations": 1, "views.flip": False}


@pytest.fixture
def few(listing, tmp_path):
    pad.prepare(
        workspace := pad.Workspace(tmp_path / "few"), saved(listing[:4].assign(split="val"), tmp_path / "v.csv")
    )
    pad.prepare(workspace, saved(listing[8:80], tmp_path / "train.csv"), "train")
    return workspace


def spread_of_logits(workspace, name):
    scores = pad.score(workspace, split="val")[name]
    return np.ptp(np.log(scores / (1 - scores)))


def test_two_epochs_on_few_images_give_scores_that_differ(few):
    pad.train_member(few, "light32", options=pad.TrainOptions(epochs=2, device="cpu"))
    assert spread_of_logits(few, "light32") > 1e-2


@pytest.mark.parametrize(
    ("model", "changes"),
    [
        ("cait_xxs24_224", {}),
        ("pit_ti_224", {}),
        ("mobilenetv4_conv_small", {}),
        ("vit_tiny_patch16_224", {}),
        ("efficientnet_b0", {"views.size": 64}),
    ],
)
def test_a_timm_model_trains_and_is_saved(few, model, changes):
    options = pad.TrainOptions(changes=TWO_STEPS | changes, device="cpu", pretrained=False)
    assert pad.train_member(few, f"timm:{model}", "net", options).training.flops_per_view > 0
    assert spread_of_logits(few, "net") > 1e-4


def test_the_device_check_launches_a_kernel(monkeypatch):
    def no_kernel(*_):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.Tensor, "add", no_kernel)
    with pytest.raises(pad.PadError, match="no kernel image"):
        resolve_device("cpu")


def test_only_cuda_gets_a_copy_that_does_not_block(monkeypatch):
    calls, to = [], torch.Tensor.to
    monkeypatch.setattr(torch.Tensor, "to", lambda *given, **named: calls.append(named) or to(*given, **named))
    Batch(torch.zeros(1, device="meta"), {}).tensor(np.ones(2))
    assert calls
    assert not any(call.get("non_blocking") for call in calls)


@pytest.fixture
def tf32():
    torch.backends.cuda.matmul.fp32_precision = "tf32"
    yield
    torch.backends.cuda.matmul.fp32_precision = "none"


def test_scoring_is_in_full_precision_whatever_the_program_has_set(trained, listing, tf32):
    predictor, seen = pad.Predictor(trained), set()
    with torch.nn.modules.module.register_module_forward_pre_hook(
        lambda *_: seen.add(torch.backends.cuda.matmul.fp32_precision)
    ):
        predictor.predict(listing["path"][0], cropped=True)
    assert (seen, torch.backends.cuda.matmul.fp32_precision) == ({"ieee"}, "tf32")


@pytest.fixture
def ieee():
    holders = (torch.backends, torch.backends.cudnn.conv, torch.backends.cudnn.rnn)
    before = [each.fp32_precision for each in holders]
    for each in holders:
        each.fp32_precision = "ieee"
    yield
    for each, precision in zip(holders, before, strict=True):
        each.fp32_precision = precision


def test_training_and_export_work_under_torchs_newer_precision_setting(prepared, ieee, tmp_path):
    train(prepared, changes={"schedule.steps": 40, "schedule.batch_size": 32})
    pad.fuse(prepared, "mean")
    assert pad.export(prepared, tmp_path / "bundle").members[0].parity < 1e-4


@pytest.fixture
def compiling_with(monkeypatch):
    """Runs torch.compile with another backend, since its own takes a minute and a C++ compiler."""
    real = torch.compile
    return lambda backend: monkeypatch.setattr(
        torch, "compile", lambda net, **named: real(net, backend=backend, **named)
    )


def test_a_compiled_member_learns_what_an_eager_one_does(prepared, compiling_with):
    compiling_with("aot_eager")
    for name, wanted in {"compiled": True, "eager": False}.items():
        train(prepared, name=name, changes={"schedule.compile": wanted, "schedule.precision": "fp32"})
    scores = pad.score(prepared, split="val")
    np.testing.assert_allclose(scores["compiled"], scores["eager"], atol=1e-2)


def test_training_goes_on_where_compiling_fails(prepared, compiling_with, caplog):
    def broken(*_):
        raise RuntimeError("no code for this operator")

    compiling_with(broken)
    assert train(prepared, changes={"schedule.compile": True}).fingerprint == train(prepared, name="eager").fingerprint
    assert "runs without it" in caplog.text
