"""What only a CUDA GPU can show. Without one, these are skipped."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from conftest import NARROW

import pad_ensemble as pad
from pad_ensemble.training.loop import Trainer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")


def train(workspace, changes=None, **options):
    changes = NARROW["light32"] | {"views.grid": 2, "schedule.validations": 4} | (changes or {})
    options = pad.TrainOptions(changes=changes, schedule="short", device="cuda", **options)
    return pad.train_member(workspace, "light32", options=options)


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_a_member_learns_in_each_precision(prepared, precision):
    member = train(prepared, {"schedule.precision": precision})
    assert (member.training.device, member.training.precision) == ("cuda:0", precision)
    assert member.held_out_auc > 0.7


def test_a_compiled_member_learns(prepared, caplog):
    assert train(prepared, {"schedule.compile": True}).held_out_auc > 0.7
    assert "torch.compile failed" not in caplog.text


def test_scores_are_those_of_the_cpu(workspace, listing):
    images = listing["path"][::8].tolist()
    on_cpu, on_gpu = (
        [each.p_attack for each in pad.Predictor(workspace, device=device).predict(images, cropped=True)]
        for device in ("cpu", "cuda")
    )
    np.testing.assert_allclose(on_gpu, on_cpu, atol=1e-4)


def test_what_was_trained_and_scored_there_exports(prepared, tmp_path):
    train(prepared)
    pad.fuse(prepared)
    assert pad.export(prepared, tmp_path / "bundle").members[0].parity < 1e-4


def test_an_interrupted_run_goes_on(prepared, monkeypatch, caplog):
    step = Trainer.step

    def interrupted(trainer, batches):
        if trainer.state.progress.step == 50:
            raise KeyboardInterrupt
        return step(trainer, batches)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "step", interrupted)
        train(prepared)
    assert train(prepared).held_out_auc > 0.7
    assert "going on from step 40" in caplog.text


def test_folds_train_beside_the_cpu(prepared):
    member = train(prepared, folds=2, devices=["cuda", "cpu"])
    assert {training.device for training in member.trainings} == {"cuda:0", "cpu"}


def test_torchrun_trains_over_nccl(prepared):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=1"]
    command = ["-m", "pad_ensemble", "train-member", "light32", "--set=schedule.steps=8", "--workspace", prepared.root]
    subprocess.run([*torchrun, *command], check=True)
    assert [member.name for member in pad.status(prepared).members] == ["light32"]


def test_running_out_of_memory_names_the_way_out(prepared):
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(2**28 / torch.cuda.get_device_properties(0).total_memory)
    try:
        with pytest.raises(pad.PadError, match=r"ran out of memory.*schedule\.accumulate"):
            train(prepared, {"schedule.batch_size": 8192})
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
