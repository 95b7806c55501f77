"""No command loses a user's files, rows or trained members, and damage is named and can be repaired."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from steps import FLAGS, saved, score_table, submitted, train

import pad_ensemble as pad
from pad_ensemble.members.roster import Roster
from pad_ensemble.training.loop import Trainer


def labelled_folder(listing, folder):
    for path, label in zip(listing["path"], listing["label"], strict=True):
        (folder / label).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder / label)
    return folder


def zero_the_middle(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 4096] = bytes(4096)
    file.write_bytes(content)


def cut_short(file):
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])


def forget_scores(workspace):
    for file in workspace.root.rglob("scores-*"):
        file.unlink()


def test_two_stray_quotes_do_not_swallow_rows(listing, tmp_path):
    notes = {2: '"odd', 7: 'screen of 13"'}
    lines = [f"{path},{notes.get(row, 'fine')}" for row, path in enumerate(listing["path"][:12])]
    (file := tmp_path / "list.csv").write_text("\n".join(["path,note", *lines]))
    with pytest.raises(pad.PadError, match="line 4: a quote"):
        pad.prepare(pad.Workspace(tmp_path / "work"), file, "test")


@pytest.mark.parametrize("command", ["submit", "export-scores", "report", "fuse"])
@pytest.mark.parametrize("victim", ["manifest", "scores", "dataset"])
def test_out_replaces_no_input(workspace, faces, cli, tmp_path, command, victim):
    scores = saved(score_table(), tmp_path / "scores.csv")
    out = {"manifest": faces, "scores": scores, "dataset": workspace.root / "dataset.json"}[victim]
    before = out.read_bytes()
    assert cli(command, "--out", out, "--workspace", workspace.root).code == 1
    assert out.read_bytes() == before


def test_out_replaces_an_earlier_result(workspace):
    before = submitted(workspace)
    pad.fuse(workspace, "stack")
    assert not submitted(workspace).equals(before)


def test_prepare_leaves_other_things_in_a_linked_folder_of_splits(prepared, manifest, tmp_path):
    disk = (prepared.root / "splits").rename(tmp_path / "disk")
    (prepared.root / "splits").symlink_to(disk)
    theirs = [disk / "thesis" / "draft.txt", disk / ("0" * 16) / "samples.csv"]
    for file in theirs:
        file.parent.mkdir()
        file.write_text("mine")
    pad.prepare(prepared, manifest, "test", pad.PrepareOptions(store=False))
    assert all(file.exists() for file in theirs)


def test_a_labelled_folder_does_not_take_the_place_of_train_unasked(workspace, listing, tmp_path):
    with pytest.raises(pad.PadError, match="split"):
        pad.prepare(workspace, labelled_folder(listing[-64:], tmp_path / "camera"))


def test_weights_from_other_data_are_replaced_only_by_force(prepared, listing, tmp_path):
    before = train(prepared)
    pad.prepare(prepared, saved(listing[8:], tmp_path / "fewer.csv"))
    with pytest.raises(pad.PadError, match="force=True"):
        train(prepared)
    assert Roster(prepared)["light32"] == before


def test_a_fusion_of_some_members_leaves_that_of_all(workspace):
    pad.fuse(workspace)
    pad.fuse(workspace, options=pad.FuseOptions(members=["light32"]))
    assert sorted(len(each.members) for each in pad.status(workspace).fusions if "auto" in each.name) == [1, 3]


def test_each_of_two_fuse_commands_writes_its_own_fusion(workspace, cli, tmp_path, monkeypatch):
    expected, make_current = submitted(workspace), pad.Workspace.make_current
    pad.fuse(workspace, "stack")
    # As when the other command finishes just after this one has fitted.
    monkeypatch.setattr(pad.Workspace, "make_current", lambda self, _: make_current(self, "stack"))
    cli("fuse", "--strategy", "mean", "--out", tmp_path / "a.csv", "--workspace", workspace.root)
    assert pd.read_csv(tmp_path / "a.csv", index_col="id")["p_attack"].equals(expected)


def test_a_backup_of_a_member_does_not_hide_that_it_was_retrained(workspace):
    shutil.copytree(workspace.root / "members/light32", workspace.root / "members/light32-backup")
    train(workspace, force=True)
    with pytest.raises(pad.PadError, match="out of date"):
        submitted(workspace)


def test_another_data_set_does_not_submit_the_old_ones_test_split(prepared, listing, tmp_path):
    other = listing[-64:].assign(split=["train"] * 48 + ["val"] * 16)
    pad.prepare(prepared, saved(other, tmp_path / "other.csv"))
    train(prepared, changes={"schedule.steps": 40, "schedule.batch_size": 32})
    pad.fuse(prepared, "mean")
    with pytest.raises(pad.PadError, match="left over"):
        submitted(prepared)


@pytest.mark.parametrize("respelt", [str, lambda path: path.replace("/", "\\")], ids=["moved", "backslashes"])
def test_members_outlast_new_paths_to_the_same_images(workspace, listing, tmp_path, respelt):
    before = submitted(workspace)
    pad.prepare(workspace, saved(listing.assign(path=listing["path"].map(respelt)), tmp_path / "absolute.csv"))
    assert submitted(workspace).tolist() == before.tolist()


def test_sorted_samples_are_named(workspace):
    for file in workspace.root.rglob("samples.csv"):
        saved(pd.read_csv(file, dtype=str)[::-1], file)
    with pytest.raises(pad.PadError, match=r"samples\.csv is damaged"):
        submitted(workspace)


@pytest.mark.parametrize("pattern", ["weights-*", "pixels.bin"])
def test_zeroed_bytes_are_named(workspace, pattern):
    forget_scores(workspace)
    for file in workspace.root.rglob(pattern):
        zero_the_middle(file)
    with pytest.raises(pad.PadError, match=f"{pattern[:6]}.* is damaged"):
        submitted(workspace)


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [("pixels.bin", cut_short), ("samples.csv", cut_short), ("index.*", cut_short), ("splits", shutil.rmtree)],
)
def test_prepare_repairs_a_damaged_split_with_nothing_retrained(workspace, manifest, pattern, damage):
    before = submitted(workspace)
    forget_scores(workspace)
    for file in list(workspace.root.rglob(pattern)):
        damage(file)
    with pytest.raises(pad.PadError, match="prepare again"):
        submitted(pad.Workspace(workspace.root))
    pad.prepare(reopened := pad.Workspace(workspace.root), manifest)
    np.testing.assert_allclose(submitted(reopened), before, atol=1e-5)


def test_a_checkpoint_that_is_cut_short_is_started_afresh(prepared, monkeypatch):
    step = Trainer.step
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(
            Trainer, "step", lambda self, raw: sys.exit() if self.state.progress.step == 6 else step(self, raw)
        )
        train(prepared)
    cut_short(next(prepared.root.rglob("checkpoint-*")))
    assert train(prepared).fingerprint == train(prepared, name="undisturbed").fingerprint


def test_a_recipe_runs_the_code_that_it_names_only_when_trusted(prepared, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "their_net.py").write_text(
        "from torch import nn\n"
        "def build():\n"
        "    return nn.Sequential(nn.Conv2d(3, 2, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten())\n"
    )
    (tmp_path / "theirs.toml").write_text(
        'network.name = "their_net:build"\nviews = {kind = "patch", size = 16}\nlosses.label.kind = "cross-entropy"\n'
        "schedule = {steps = 2, batch_size = 4, learning_rate = 0.1}"
    )
    command = ["train-member", "theirs.toml", *FLAGS, "--workspace", prepared.root]
    assert "--trust-code" in cli(*command).err
    assert "their_net" not in sys.modules
    assert cli(*command, "--trust-code").code == 0


def test_threads_may_share_a_predictor(trained, listing):
    predictor, paths = pad.Predictor(trained), listing["path"][:16].tolist()
    alone = [predictor.predict(path, cropped=True) for path in paths]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda path: predictor.predict(path, cropped=True), paths)) == alone
