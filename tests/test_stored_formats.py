"""Each folder in fixtures/ was written by a release, from synthetic faces. Never regenerate one: add another."""

import itertools
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pad_ensemble as pad

FIXTURES = Path(__file__).with_name("fixtures")


@pytest.fixture(params=sorted(FIXTURES.glob("format-*")), ids=lambda folder: folder.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


@pytest.mark.parametrize("rescore", [False, True])
def test_an_old_workspace_gives_the_same_submissions(stored, rescore):
    workspace, expected = pad.Workspace(stored / "workspace"), pd.read_csv(stored / "expected.csv", index_col="id")
    for file in workspace.root.glob("members/light32/scores-*") if rescore else ():
        file.unlink()
    assert set(workspace.fusions()) == set(expected)
    for fusion in expected:
        file = pad.submit(workspace, stored / "out.csv", pad.SubmitOptions(fusion=fusion, device="cpu")).file
        submitted = pd.read_csv(file, index_col="id")["p_attack"]
        pd.testing.assert_series_equal(submitted, expected[fusion], check_names=False, atol=1e-4)


def test_an_old_workspace_can_be_worked_on(stored):
    workspace = pad.Workspace(stored / "workspace")
    assert {"light32", "teammate"} <= set(pad.fuse(workspace).members)
    assert {"light32", "teammate", "auto"} < {result.name for result in pad.evaluate(workspace).results}


def test_an_old_bundle_gives_the_same_scores(stored):
    splits, expected = pad.Workspace(stored / "workspace").splits, pd.read_csv(stored / "expected.csv")
    store = splits.store(splits["test"])
    crops = [store.faces(row, ["rgb"])["rgb"].tight() for row in range(len(store))]
    results = pad.Predictor(stored / "bundle").predict(crops, cropped=True)
    np.testing.assert_allclose([result.p_attack for result in results], expected["deployed"], atol=1e-4)


def assert_whole(stored):
    workspace, expected = pad.Workspace(stored / "workspace"), pd.read_csv(stored / "expected.csv")
    assert not any(each.out_of_date for each in [*pad.status(workspace).members, *pad.status(workspace).fusions])
    file = pad.submit(workspace, stored / "out.csv", pad.SubmitOptions(fusion="auto", device="cpu")).file
    np.testing.assert_allclose(pd.read_csv(file)["p_attack"], expected["auto"], atol=1e-12)


def test_a_migration_that_is_killed_at_any_write_loses_nothing(tmp_path, monkeypatch):
    for good_writes in itertools.count():
        stored, writes = shutil.copytree(FIXTURES / "format-1", tmp_path / str(good_writes)), itertools.count()

        def fsync(_, writes=writes, good_writes=good_writes):
            if next(writes) == good_writes:
                raise SystemExit

        try:
            with monkeypatch.context() as patch:
                patch.setattr(os, "fsync", fsync)
                pad.Workspace(stored / "workspace")
            break
        except SystemExit:
            assert_whole(stored)
    assert good_writes > 3


def test_an_old_workspace_that_cannot_be_written_to_opens_unchanged(stored, monkeypatch):
    def contents():
        return {
            file: file.read_bytes() for file in (stored / "workspace").rglob("*.json") if file.parent.name != "ledger"
        }

    before = contents()
    # Permissions would not stop root, which is who runs many containers.
    monkeypatch.setattr(os, "access", lambda *_: False)
    assert_whole(stored)
    assert contents() == before


def test_a_stored_submission_is_made_again(tmp_path):
    workspace = pad.Workspace(
        shutil.copytree(Path(__file__).with_name("fixtures") / "format-2/workspace", tmp_path / "w")
    )
    (record,) = workspace.submissions.all()
    pad.remove(workspace, record.fusion.name)
    assert pad.submit(workspace, tmp_path / "again.csv", pad.SubmitOptions(**record.options)).rows == record.rows
