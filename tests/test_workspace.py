import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from steps import submitted

import pad_ensemble as pad
from pad_ensemble.inference import scoring
from pad_ensemble.members.roster import Roster

BRIEF = pad.TrainOptions(
    changes={"network.width": 0.25, "schedule.steps": 2, "views.grid": 1}, device="cpu", force=True
)


@pytest.fixture
def scored_rows(monkeypatch):
    """The number of faces that each forward pass has scored since the test began."""
    counts, real = [], scoring.Scorer.outputs
    monkeypatch.setattr(scoring.Scorer, "outputs", lambda *given: counts.append(len(result := real(*given))) or result)
    return counts


def edited(manifest, row, **cells):
    table = pd.read_csv(manifest, dtype=str)
    table.loc[row, list(cells)] = list(cells.values())
    table.to_csv(manifest, index=False)
    return manifest


def test_a_new_unlabelled_list_is_submitted_with_nothing_retrained_or_refitted(workspace, faces):
    before, stored = submitted(workspace), (Roster(workspace).all(), workspace.fusions())
    names = list(before.index[::-3])
    (hidden := faces.with_name("hidden.txt")).write_text("\n".join(names))
    pad.prepare(workspace, hidden, "hidden")
    after = submitted(workspace, splits=["hidden"])
    assert list(after.index) == names
    np.testing.assert_allclose(after, before[names], atol=1e-5)
    assert (Roster(workspace).all(), workspace.fusions()) == stored
    assert "hidden" in pad.prepare(workspace, faces).splits


def test_another_row_order_or_folder_changes_nothing(workspace, faces, scored_rows):
    before = submitted(workspace)
    pd.read_csv(faces, dtype=str).sample(frac=1, random_state=0).to_csv(faces, index=False)
    pad.prepare(workspace, faces)
    after = submitted(workspace)
    assert list(after.index) != list(before.index)
    assert after[before.index].equals(before)
    assert scored_rows == []


def test_a_changed_test_image_is_scored_again_and_a_changed_test_label_is_not(workspace, faces, scored_rows):
    before = submitted(workspace)
    pad.prepare(workspace, edited(faces, 255, label="live"))
    assert submitted(workspace).equals(before)
    assert scored_rows == []
    Image.new("RGB", (60, 60), "grey").save(faces.with_name(before.index[0]))
    pad.prepare(workspace, faces)
    assert list(before.index[(submitted(workspace) - before).abs() > 1e-5]) == [before.index[0]]
    assert sum(scored_rows) == 3 * 64


@pytest.mark.parametrize(
    ("row", "cells"), [(0, {"label": "attack"}), (130, {"label": "attack"}), (0, {"split": "val"})]
)
def test_a_change_to_train_or_val_puts_members_and_fusions_out_of_date_until_undone(
    workspace, faces, manifest, row, cells
):
    before = submitted(workspace)
    pad.prepare(workspace, edited(faces, row, **cells))
    for stage in (pad.score, pad.fuse, submitted):
        with pytest.raises(pad.PadError, match=r"(?i)out of date"):
            stage(workspace)
    assert pad.status(workspace).next.startswith("train_member")
    pad.prepare(workspace, manifest)
    assert submitted(workspace).equals(before)


def test_a_changed_subject_outdates_fusions_but_not_members(workspace, faces):
    pad.prepare(workspace, edited(faces, 130, subject="someone else"))
    status = pad.status(workspace)
    assert not any(member.out_of_date for member in status.members)
    assert status.next == "fuse()"


def test_a_fusion_is_never_applied_to_a_newer_member(workspace):
    pad.train_member(workspace, "light32", options=BRIEF)
    with pytest.raises(pad.PadError, match="light32 changed since it was fitted"):
        submitted(workspace)
    assert pad.status(workspace).next == "fuse()"
    assert [result.kind for result in pad.evaluate(workspace).results] == ["member"] * 3


def test_a_locked_member_names_its_holder_while_another_trains(prepared):
    with pad.Workspace(prepared.root).member_folders.lock("light32"):
        with pytest.raises(pad.PadError, match=r"light32 is in use by process \d+"):
            pad.train_member(prepared, "light32", options=BRIEF)
        pad.train_member(prepared, "light48", options=BRIEF)
    assert list(Roster(prepared).all()) == ["light48"]


@pytest.mark.parametrize("name", ["../out", "/out", "..", "a\\b", "a,b", "a\nb", "x" * 300])
def test_a_name_cannot_leave_the_workspace(prepared, manifest, name):
    for attempt in (
        lambda: pad.train_member(prepared, "light32", name, BRIEF),
        lambda: pad.fuse(prepared, "mean", name),
        lambda: pad.prepare(prepared, manifest.parent, name),
    ):
        with pytest.raises(pad.PadError, match="name"):
            attempt()


def test_a_moved_workspace_still_works(workspace, tmp_path):
    before = submitted(workspace)
    moved = pad.Workspace(workspace.root.rename(tmp_path / "anderswo ü"))
    for file in moved.root.rglob("scores-*"):
        file.unlink()
    np.testing.assert_allclose(submitted(moved), before, atol=1e-5)


def test_a_workspace_from_a_newer_release_is_refused(workspace, cli):
    (workspace.root / "workspace.json").write_text(json.dumps({"format": 99, "something": "new"}))
    ran = cli("status", "--workspace", workspace.root)
    assert ran.code == 1
    assert "format 99" in ran.err


@pytest.mark.parametrize(
    "pattern", ["dataset.json", "members/cdcn/member.json", "members/cdcn/scores-*", "fusions/mean.json"]
)
def test_a_damaged_file_is_named(workspace, pattern):
    for file in workspace.root.glob(pattern):
        file.write_bytes(file.read_bytes()[:50])
    with pytest.raises(pad.PadError, match="is damaged"):
        submitted(workspace)


def test_a_recipe_past_the_limit_is_refused(prepared, tmp_path):
    with (huge := tmp_path / "huge.toml").open("wb") as file:
        file.truncate(1 << 33)
    with pytest.raises(pad.PadError, match="1 MiB"):
        pad.train_member(prepared, huge)
