import os
import socket
import subprocess
import sys
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import timm
import torch
from steps import FLAGS, pixels_of, train

import pad_ensemble as pad
from pad_ensemble.members.jobs import plan_job
from pad_ensemble.members.networks import build_trainer
from pad_ensemble.members.roster import Roster
from pad_ensemble.members.runs import Plan
from pad_ensemble.metrics import Metric
from pad_ensemble.nn.classifier import Classifier
from pad_ensemble.recipes.member import Schedule, load_member_recipe
from pad_ensemble.stages.distill import teacher_probabilities
from pad_ensemble.training.loop import Timetable, Trainer
from pad_ensemble.training.ranks import Ranks
from pad_ensemble.training.sampling import BalancedSampler
from pad_ensemble.training.snapshot import Progress, Validation
from pad_ensemble.training.validation import Validator


def first_weights(workspace, recipe, **options):
    job = plan_job(workspace, recipe, None, pad.TrainOptions(device="cpu", **options))
    return build_trainer(
        Plan(workspace, job), None, Ranks(torch.device("cpu"))
    ).state.learner.member.network.state_dict()


def failing_at(monkeypatch, step, fault):
    real = Trainer.step

    def stepped(self, batches):
        if self.state.progress.step == step:
            fault(self)
        return real(self, batches)

    monkeypatch.setattr(Trainer, "step", stepped)


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


def test_narrow_members_learn_the_synthetic_cues(trained):
    members = Roster(trained).all()
    assert min(members[name].training.val_auc for name in ("light32", "light48")) > 0.7
    assert members["cdcn"].training.history[-1]["loss"] < members["cdcn"].training.history[0]["loss"]


def test_batches_are_balanced_and_use_each_sample_of_a_class_equally_often():
    is_attack = np.arange(40) >= 4
    batches = [BalancedSampler(is_attack, seed=0).rows(number, 6) for number in range(12)]
    assert {is_attack[rows].sum() for rows in batches} == {3}
    assert Counter(np.concatenate(batches).tolist()) == {row: 1 if is_attack[row] else 9 for row in range(40)}


def test_schedules_in_epochs_or_steps():
    by_epochs = Timetable.of(Schedule(epochs=3, batch_size=10, learning_rate=1, warmup=0, cycles=2), samples=100)
    assert (by_epochs.steps, by_epochs.val_steps) == (30, {10, 20, 30})
    assert by_epochs.rate(0) == by_epochs.rate(15) == 1 > 0.02 > by_epochs.rate(14)
    assert Timetable.of(Schedule(epochs=3, steps=8, validations=2, batch_size=10, learning_rate=1), 100).val_steps == {
        4,
        8,
    }
    assert pad.TrainOptions(epochs=2).applied_to(load_member_recipe("cdcn", "short"), "cdcn").schedule.steps is None


def test_the_same_seed_gives_the_same_member_and_leaves_the_callers_random_state(prepared):
    state = torch.get_rng_state()
    first, again, other = (train(prepared, name=name, seed=seed) for name, seed in (("a", 0), ("b", 0), ("c", 1)))
    assert first.fingerprint == again.fingerprint != other.fingerprint
    assert torch.equal(state, torch.get_rng_state())


def test_the_command_tells_its_schedule_time_and_val_figures(prepared, cli):
    ran = cli("train-member", "seresnext50-mt", "--no-pretrained", *FLAGS, "--workspace", prepared.root)
    for expected in ("short schedule, 8 steps", "estimated time", "step 4/8", "val AUC", " left"):
        assert expected in ran.err
    assert ran.err.count("train has no illumination") == 1
    assert "parameters" in ran.out


def test_the_best_checkpoint_on_val_is_the_one_kept(prepared, monkeypatch):
    def spoil(trainer):
        trainer.state.learner.member.network.heads.layers["label"].weight.data *= -1

    failing_at(monkeypatch, 59, spoil)
    training = train(
        prepared, changes={"schedule.steps": 60, "schedule.validations": 4, "schedule.batch_size": 32}
    ).training
    assert training.history[-1]["auc"] < 0.5 < training.val_auc
    assert training.val_auc == pytest.approx(max(validation["auc"] for validation in training.history), abs=0.01)


@pytest.mark.parametrize(("people", "last_is_kept"), [(2, True), (2000, False)])
def test_an_earlier_checkpoint_wins_only_by_more_than_the_luck_of_who_is_in_val(people, last_is_kept):
    rows = np.arange(2000)
    samples = pd.DataFrame({"label": np.where(rows < 1000, "live", "attack"), "subject": (rows % people).astype(str)})
    recipe = load_member_recipe("light32")
    validator = Validator(rows, samples, recipe.views, recipe.schedule, Metric(), None)
    progress = Progress()
    for step, missed in enumerate((1, 8)):
        logits = np.where((rows >= 1000) & (rows < 1000 + missed), -1.0, rows)
        progress.history.append(Validation(step=step, loss=0, **validator.figures(logits)))
    assert [validation.auc for validation in progress.history] == pytest.approx([0.999, 0.992])
    assert progress.best.step == int(last_is_kept)


@pytest.mark.parametrize("optimiser", ["adamw", "sgd"])
def test_after_ctrl_c_the_run_goes_on_to_the_same_result(prepared, monkeypatch, caplog, optimiser):
    changes = {"schedule.checkpoint_seconds": 0, "schedule.optimiser": optimiser, "schedule.accumulate": 2}
    whole = train(prepared, name="whole", changes=changes)
    with monkeypatch.context() as patch:
        failing_at(patch, 5, raising(KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            train(prepared, changes=changes)
    assert pad.status(prepared).unfinished == ["light32"]
    resumed = train(prepared, changes=changes)
    assert "going on from step 5" in caplog.text
    assert (resumed.fingerprint, resumed.training.history) == (whole.fingerprint, whole.training.history)
    assert pad.status(prepared).unfinished == []


def test_a_nan_loss_stops_with_the_last_good_checkpoint_kept(prepared, monkeypatch, caplog):
    changes = {"schedule.checkpoint_seconds": 0}
    with monkeypatch.context() as patch:
        failing_at(patch, 5, lambda trainer: next(trainer.state.learner.parameters()).data.fill_(torch.nan))
        with pytest.raises(pad.PadError, match=r"turned NaN.*learning_rate"):
            train(prepared, changes=changes)
    assert train(prepared, changes=changes).fingerprint == train(prepared, name="whole", changes=changes).fingerprint
    assert "going on from step 5" in caplog.text


def test_a_checkpoint_survives_smaller_passes_and_is_not_given_up_unasked(prepared, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        failing_at(patch, 5, raising(KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            train(prepared)
    with pytest.raises(pad.PadError, match=r"unfinished run.*force=True"):
        train(prepared, changes={"schedule.steps": 2})
    train(prepared, changes={"schedule.accumulate": 2})
    assert "going on from step 4" in caplog.text


def test_a_scoring_pass_that_does_not_fit_is_made_in_parts(workspace, monkeypatch):
    whole, real = pad.score(workspace, ["cdcn"])["cdcn"], Classifier.forward

    def cramped(self, views):
        return real(self, views) if len(views) < 20 else raising(torch.OutOfMemoryError())()

    monkeypatch.setattr(Classifier, "forward", cramped)
    for file in workspace.root.rglob("scores-*"):
        file.unlink()
    np.testing.assert_allclose(pad.score(workspace, ["cdcn"], device="cpu")["cdcn"], whole, atol=1e-5)


def test_running_out_of_memory_names_the_setting_to_change(prepared, monkeypatch):
    failing_at(monkeypatch, 0, raising(torch.OutOfMemoryError()))
    with pytest.raises(pad.PadError, match=r"schedule\.accumulate': 2"):
        train(prepared)


def test_a_finished_member_is_reused_and_is_replaced_only_by_force_and_only_when_done(prepared, monkeypatch, caplog):
    first = train(prepared)
    assert train(prepared) == first
    assert "reused" in caplog.text
    with pytest.raises(pad.PadError, match=r"seed was 0.*force=True"):
        train(prepared, seed=1)
    with monkeypatch.context() as patch:
        failing_at(patch, 6, raising(KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            train(prepared, seed=1, force=True)
    assert Roster(prepared)["light32"] == first
    assert np.isfinite(pad.score(prepared)["light32"]).all()
    assert train(prepared, seed=1, force=True).fingerprint != first.fingerprint


@pytest.mark.parametrize(
    ("recipe", "setting", "message"),
    [
        ("cdcn", "schedule.batchsize=4", "Did you mean 'batch_size'"),
        ("cdcn", "network.thetta=0.5", "Did you mean 'theta'"),
        ("cdcn", "losses.map.contrats=1", "Did you mean 'contrast'"),
        ("cdcn", "score.output=map", "Unknown network output 'map'"),
        ("cdcn", "views.planes=[depth]", "needs depth images"),
        ("lgsc", "augment.mix=[vh-mixup]", "needs hard labels"),
        ("cdcn", "network.head=[]", "cannot be built"),
        ("cdcn", "schedule.accumulate=8", "cannot be split"),
        ("cdnc", "views.grid=1", "Did you mean 'cdcn'"),
        ("timm:resnet1", "views.grid=1", "Did you mean 'resnet1"),
    ],
)
def test_a_mistake_in_a_recipe_is_named_before_any_training(prepared, cli, monkeypatch, recipe, setting, message):
    failing_at(monkeypatch, 0, raising(AssertionError("trained")))
    ran = cli("train-member", recipe, "--no-pretrained", *FLAGS, "--set", setting, "--workspace", prepared.root)
    assert ran.code == 1
    assert message in ran.err


def test_a_failed_download_names_both_ways_out(prepared, monkeypatch):
    monkeypatch.setattr(timm.models._builder, "load_pretrained", raising(OSError("offline")))
    with pytest.raises(pad.PadError, match=r"offline.*weights=FILE.*pretrained=False"):
        pad.train_member(prepared, "seresnext26")
    assert Roster(prepared).all() == {}


def test_weights_from_a_file_reach_the_backbone(prepared, tmp_path):
    given = timm.create_model("resnet18").state_dict()
    safetensors.torch.save_file(given, file := tmp_path / "resnet18.safetensors")
    assert torch.equal(first_weights(prepared, "aenet", weights=file)["trunk.conv1.weight"], given["conv1.weight"])
    with pytest.raises(pad.PadError, match="has no pretrained weights"):
        first_weights(prepared, "cdcn", weights=file)
    cut_short = first_weights(prepared, "resnet18-p64", weights=file)
    assert torch.equal(cut_short["trunk.layer3.1.conv2.weight"], given["layer3.1.conv2.weight"])
    before = plan_job(prepared, "aenet", None, pad.TrainOptions(weights=file)).settings()
    safetensors.torch.save_file(given | {"fc.bias": given["fc.bias"] + 1}, file)
    assert plan_job(prepared, "aenet", None, pad.TrainOptions(weights=file)).settings() != before


def test_init_from_takes_a_member_of_another_workspace(prepared, trained):
    folder = trained.root / "members" / "light32"
    started = first_weights(prepared, "light32", changes={"network.width": 0.5}, init_from=folder)
    torch.testing.assert_close(started, Roster(trained)["light32"].network(trained).network.state_dict())
    with pytest.raises(pad.PadError, match="not those of a cdcn"):
        first_weights(prepared, "cdcn", init_from=folder)


def test_a_users_own_network_trains_but_a_stored_one_runs_only_when_trusted(prepared, tmp_path, monkeypatch, cli):
    (tmp_path / "my_net.py").write_text(
        "from torch import nn\n"
        "def build(channels):\n"
        "    return nn.Sequential(nn.Conv2d(3, channels, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten())\n"
    )
    monkeypatch.chdir(tmp_path)
    train(prepared, "my_net:build", "mine", {"network.channels": 2})
    del sys.modules["my_net"]
    refused = cli("score", "--workspace", prepared.root)
    assert "--trust-code" in refused.err
    assert "my_net" not in sys.modules
    assert cli("score", "--workspace", prepared.root, "--trust-code", "--json").json == {"mine": 64}


def test_a_split_without_the_margin_that_a_member_trained_with_is_refused(manifest, tmp_path):
    pd.read_csv(manifest).assign(x=14, y=14, w=28, h=28).to_csv(boxed := tmp_path / "boxed.csv", index=False)
    workspace, reading = pad.Workspace(tmp_path / "w"), pad.ReadOptions(root=manifest.parent)
    pad.prepare(workspace, boxed, options=pad.PrepareOptions(reading, margin=0.25))
    assert train(workspace, "attack-type", changes={"views.size": 32}, pretrained=False).training.margin == 0.4
    pad.prepare(workspace, manifest, "test", pad.PrepareOptions(cropped=True))
    with pytest.raises(pad.PadError, match=r"margin of 0\.4"):
        pad.score(workspace)
    sides = [len(pixels_of(manifest.with_name(name))) for name in pd.read_csv(manifest)["path"]]
    pd.read_csv(manifest).assign(x=0, y=0, w=sides, h=sides).to_csv(boxed, index=False)
    pad.prepare(workspace, boxed, "test", pad.PrepareOptions(reading))
    with pytest.raises(pad.PadError, match="which test lacks"):
        pad.score(workspace)


def test_a_student_learns_from_soft_labels_and_stays_out_of_a_bare_fusion(workspace, cli):
    probabilities, labels = (
        teacher_probabilities(workspace, workspace.splits.select("train")),
        workspace.splits.rows(workspace.splits["train"])["label"],
    )
    assert 0 < probabilities[labels == "live"].mean() < 0.5 < probabilities[labels == "attack"].mean() < 1
    ran = cli("distill", "--student", "light32", *FLAGS, "--workspace", workspace.root)
    assert "GFLOPs" in ran.out
    assert Roster(workspace)["light32-student"].fingerprint != train(workspace, name="alone").fingerprint
    assert "light32-student" not in pad.fuse(workspace, "mean").members


def test_two_processes_train_and_score_as_one_does(prepared, manifest, tmp_path):
    def torchrun(*arguments):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        launch = ["torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
        command = [sys.executable, "-m", *launch, "-m", "pad_ensemble", *arguments, "--workspace", prepared.root]
        loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
        ran = subprocess.run(command, capture_output=True, text=True, env=os.environ | loopback, timeout=300)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    # An odd number of samples, which two processes cannot share evenly.
    pd.read_csv(manifest)[-63:].to_csv(odd := tmp_path / "odd.csv", index=False)
    pad.prepare(prepared, odd, "test", pad.PrepareOptions(pad.ReadOptions(root=manifest.parent)))
    assert torchrun("train-member", "light32", *FLAGS, "--set", "schedule.accumulate=2").count("val AUC") == 1
    assert torchrun("score", "--device", "cpu").count("light32: 63 scores cached\n") == 1
    shared = {split: pad.score(prepared, split=split)["light32"] for split in ("val", "test")}
    for file in prepared.root.rglob("scores-*"):
        file.unlink()
    for split, scores in shared.items():
        np.testing.assert_allclose(scores, pad.score(prepared, split=split, device="cpu")["light32"], atol=1e-5, rtol=0)
