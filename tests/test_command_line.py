"""What the command says to someone who has read nothing, and what Python says to its callers."""

import io
import logging

import pytest
from steps import imported, score_table, train

import pad_ensemble as pad
from pad_ensemble.core.progress import log, progress_bar, show_progress
from pad_ensemble.training.loop import Trainer


@pytest.fixture
def scored(tmp_path):
    """Two imported members on val and test, and no images."""
    workspace = pad.Workspace(tmp_path / "work")
    for split in ("val", "test"):
        imported(workspace, score_table().assign(other=score_table(seed=1)["good"]), split)
    return workspace


@pytest.mark.parametrize(
    ("typed", "told"),
    [
        ("train", "Unknown command 'train'. Did you mean 'train-member'?"),
        ("predict --redy", "Unknown option '--redy'. Did you mean '--ready'?"),
        ("submit --out x.csv --values decison", "Did you mean 'decision'?"),
        ("fuse --seed x", "'--seed': should be a whole number\n"),
        ("train-member light32 --folds 1", "should be at least 2"),
        ("train-member light32 --set views.kind=pach", "Did you mean 'patch'?"),
        ("train-member light32 --device gpu", "Unknown device 'gpu'."),
        ("train-member quick", "It goes with run quick."),
        ("run light32", "It goes with train-member light32."),
        ("train-member light32", "has no images to train on"),
        ("fuse --k 3", "It is a key of pso-topk."),
    ],
)
def test_a_slip_is_answered_in_our_own_words(scored, cli, typed, told):
    ran = cli(*typed.split(), "--workspace", scored.root)
    assert ran.code
    assert told in ran.err


def test_run_tells_no_plan_that_it_cannot_follow(cli, tmp_path):
    assert cli("run", "quick", "--workspace", tmp_path / "empty").err.startswith("Error: ")


def test_the_next_step_acts_on_the_workspace_that_was_named(scored, cli):
    assert cli("status", "--workspace", scored.root).out.endswith(f"pad-ensemble fuse --workspace {scored.root}\n")


def test_what_was_submitted_is_not_the_next_step(scored, tmp_path):
    pad.fuse(scored)
    pad.submit(scored, tmp_path / "out.csv")
    assert "submit" not in pad.status(scored).next


def test_python_is_told_of_functions(tmp_path):
    with pytest.raises(pad.PadError, match=r"Start with prepare\(\) or import_scores\(\)"):
        pad.fuse(pad.Workspace(tmp_path))


def test_one_name_may_stand_for_a_list_of_them(scored):
    assert pad.fuse(scored, options=pad.FuseOptions(exclude="other")).members == ["good"]


def test_evaluating_one_name_keeps_the_fusions_of_that_member(scored):
    pad.fuse(scored, "mean", options=pad.FuseOptions(members="good"))
    assert [each.name for each in pad.evaluate(scored, members="good").results] == ["good", "mean"]


@pytest.mark.parametrize("before", [(), ("mean",)])
def test_options_in_the_place_of_a_name_are_pointed_out(scored, before):
    with pytest.raises(pad.PadError, match="Give options by the keyword"):
        pad.fuse(scored, *before, pad.FuseOptions())


def test_a_run_that_was_interrupted_at_once_can_be_removed(prepared, monkeypatch):
    def interrupted(*_):
        prepared.member_folders["light32"].log_folder(None).mkdir(parents=True, exist_ok=True)
        raise KeyboardInterrupt

    monkeypatch.setattr(Trainer, "step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train(prepared)
    pad.remove(prepared, "light32")
    assert not prepared.member_folders["light32"].path.exists()


def test_a_message_clears_the_bar_before_it_is_written(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr("sys.stderr", terminal := Terminal())
    show_progress()
    with progress_bar("training", 10, "step"):
        log.log(logging.INFO, "A message")
    assert "\rA message\n" in terminal.getvalue()
