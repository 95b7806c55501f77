"""Every kind of member passes this one suite, and so does the kind that docs/extending.md shows."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import LEARNING
from steps import imported, probe, ready_made_recipe, saved, score_table, submitted, train

import pad_ensemble as pad
from pad_ensemble.core.plugins import plugin_names
from pad_ensemble.members import kinds
from pad_ensemble.members.roster import Roster


def import_both_splits(workspace):
    for split in ("val", "test"):
        ids = workspace.splits.select(split).samples["id"]
        imported(workspace, score_table(len(ids))[["good"]].assign(id=ids), split, names=["it"])


TEXTURE_FEATURES = {"views.size": 64}
MAKERS = {
    "trained": lambda workspace: train(workspace, name="it", changes=LEARNING),
    "folds": lambda workspace: train(workspace, name="it", changes=LEARNING, folds=2),
    "probe": lambda workspace: probe(workspace, "it", TEXTURE_FEATURES),
    "ready-made": lambda workspace: pad.add_member(
        workspace,
        ready_made_recipe(
            workspace.root.parent, [[0, 1]] * 3, {"of_steps": True}, views='{ kind = "patch", size = 16, grid = 3 }'
        ),
        "it",
    ),
    "imported": import_both_splits,
    "fine-texture": lambda workspace: pad.add_member(workspace, "fine-texture", "it"),
}


@pytest.fixture(scope="module", autouse=True)
def _the_documented_kind(tmp_path_factory):
    page = (Path(__file__).parents[1] / "docs/extending.md").read_text(encoding="utf-8")
    code = re.search(r"kinds/fine_texture.py`:\s+```python\n(.+?)```", page, re.DOTALL)[1]
    ((folder := tmp_path_factory.mktemp("kinds")) / "fine_texture.py").write_text(code)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kinds, "__path__", [*kinds.__path__, str(folder)])
        yield


@pytest.fixture(scope="module", params=MAKERS)
def made(request, manifest, tmp_path_factory, _the_documented_kind):
    pad.prepare(workspace := pad.Workspace(tmp_path_factory.mktemp("kind") / "work"), manifest)
    MAKERS[request.param](workspace)
    pad.fuse(workspace, "mean")
    submitted(workspace)
    return workspace


@pytest.fixture
def workspace(made, tmp_path):
    return pad.Workspace(shutil.copytree(made.root, tmp_path / "work"))


def test_no_kind_is_missing_here():
    assert set(plugin_names(kinds.__name__)) == set(MAKERS)


def test_it_is_stored_as_its_kind(workspace):
    member = Roster(workspace)["it"]
    assert type(member).model_validate_json(member.model_dump_json()) == member
    assert member.describe()


def test_its_held_out_scores_are_better_than_chance(workspace):
    assert pad.evaluate(workspace, "held-out").results[0].figures.auc > 0.55


def test_it_has_not_seen_what_it_holds_out(workspace):
    assert pad.evaluate(workspace, "held-out").leaks == []


def test_the_order_of_rows_changes_nothing(workspace, listing, tmp_path):
    before = pad.score(workspace, ["it"], "val")["it"]
    pad.prepare(workspace, saved(listing[::-1], tmp_path / "reversed.csv"))
    assert pad.score(workspace, ["it"], "val")["it"].tolist() == before[::-1].tolist()


def test_it_scores_again_as_before_or_says_that_it_cannot(workspace):
    before = {split: pad.score(workspace, ["it"], split)["it"] for split in ("val", "test")}
    for file in workspace.root.rglob("scores-*"):
        file.unlink()
    for split, scores in before.items():
        if Roster(workspace)["it"].facts():
            np.testing.assert_allclose(pad.score(workspace, ["it"], split)["it"], scores, atol=1e-5)
        else:
            with pytest.raises(pad.PadError, match="no scores"):
                pad.score(workspace, ["it"], split)


def test_predict_gives_the_scores_of_submit_or_says_that_it_cannot(workspace, listing):
    if Roster(workspace)["it"].facts():
        results = pad.Predictor(workspace).predict(listing["path"][-64:], cropped=True)
        np.testing.assert_allclose([result.p_attack for result in results], submitted(workspace), atol=1e-4)
    else:
        with pytest.raises(pad.PadError, match="no network"):
            pad.Predictor(workspace)


def test_it_is_out_of_date_exactly_if_it_learnt_from_a_label_that_changes(workspace, listing, tmp_path):
    listing.loc[0, "label"] = "attack"
    pad.prepare(workspace, saved(listing, tmp_path / "corrected.csv"))
    assert pad.status(workspace).members[0].out_of_date == bool(Roster(workspace)["it"].trainings)


def test_it_outlasts_another_source(workspace, listing, tmp_path):
    before = submitted(workspace)
    pad.prepare(workspace, saved(listing[:32], tmp_path / "more.csv"), options=pad.PrepareOptions(add="more"))
    assert submitted(workspace).equals(before)


def test_the_report_shows_it(workspace, tmp_path):
    page = pad.write_report(workspace, tmp_path / "report.html").file.read_text(encoding="utf-8")
    assert Roster(workspace)["it"].origin.capitalize() in page


def test_a_recipe_gives_a_kind_its_settings(prepared, tmp_path, cli):
    (recipe := tmp_path / "coarser.toml").write_text('kind = "fine-texture"\npatch = 32')
    assert cli("add-member", recipe, "--workspace", prepared.root, "--json").json["patch"] == 32


def test_a_kind_that_another_command_makes_names_that_command(prepared):
    with pytest.raises(pad.PadError, match="comes from train-member"):
        pad.add_member(prepared, "folds")
