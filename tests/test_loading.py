"""Training on images that are not stored, and beside other programs."""

import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view

import pad_ensemble as pad
from pad_ensemble.members.jobs import plan_job
from pad_ensemble.members.networks import build_trainer
from pad_ensemble.members.runs import Plan
from pad_ensemble.training import sharing
from pad_ensemble.training.ranks import Ranks


@pytest.fixture
def batches_for(manifest, tmp_path):
    pad.prepare(workspace := pad.Workspace(tmp_path), manifest, options=pad.PrepareOptions(store=False))

    def batches(epochs):
        options = pad.TrainOptions(epochs, {"augment.degrade_chance": 0, "augment.junk_chance": 0}, device="cpu")
        return build_trainer(
            Plan(workspace, plan_job(workspace, "light32", None, options)), None, Ranks.join("cpu")
        ).batches

    return batches


def test_each_patch_is_of_its_own_row_and_classes_take_turns(batches_for):
    batches = batches_for(epochs=8)
    raw, flipped = batches.gather(3, 16), []
    for row, patch in zip(raw.rows.tolist(), raw.pixels, strict=True):
        windows = sliding_window_view(batches.store.faces(row, ["rgb"])["rgb"].pixels, patch.shape)
        plain, mirrored = ((windows == each).all(axis=(3, 4, 5)).any() for each in (patch, patch[:, ::-1]))
        assert plain or mirrored
        flipped.append(mirrored)
    assert 0 < sum(flipped) < 16
    assert batches.labels.is_attack[raw.rows].tolist() == [False, True] * 8


def test_a_batch_depends_only_on_its_number(batches_for):
    from_the_start, resumed = batches_for(epochs=8), batches_for(epochs=8)
    from_the_start.gather(0, 300)
    # This one straddles two fillings of the buffer.
    np.testing.assert_array_equal(from_the_start.gather(13, 300).pixels, resumed.gather(13, 300).pixels)


@pytest.mark.parametrize(("epochs", "decodes"), [(1, 2048), (4, 1024)])
def test_only_a_run_of_several_epochs_takes_several_patches_from_a_decode(epochs, decodes, batches_for, monkeypatch):
    batches, rows = batches_for(epochs), []
    faces = batches.store.faces
    monkeypatch.setattr(batches.store, "faces", lambda row, modalities: rows.append(row) or faces(row, modalities))
    batches.gather(0, 2048)
    assert len(rows) == decodes


def test_threads_stop_spinning_only_while_they_wait_for_a_core(tmp_path, monkeypatch):
    monkeypatch.setattr(sharing, "SCHEDULING", file := tmp_path / "schedstat")
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    cores, is_yielding = sharing.CoreSharing(), []
    for second, waited in enumerate([0, 0.5, 0.6, 0.6], start=1):
        file.write_text(f"0 {int(waited * 1e9)} 0")
        monkeypatch.setattr(sharing, "time", type("Clock", (), {"monotonic": lambda second=second: second}))
        cores.adapt()
        is_yielding.append(cores._idle_team is not None)
    assert is_yielding == [False, True, True, False]
