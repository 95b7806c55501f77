import subprocess
import sys

import miniatures
import pandas as pd
import pytest

import pad_ensemble as pad
from pad_ensemble.members.roster import Roster
from pad_ensemble.recipes.files import built_in, parse_changes
from pad_ensemble.recipes.pipeline import load_pipeline_recipe
from pad_ensemble.recipes.planning import changes_by_name
from pad_ensemble.recipes.ready_made import needs_no_training
from pad_ensemble.stages import run as runner

TINY = {
    "network.width": 0.25,
    "views.size": 40,
    "views.grid": 1,
    "schedule.steps": 3,
    "schedule.batch_size": 4,
    "schedule.validations": 1,
    "schedule.precision": "fp32",
}
FLAGS = ["--no-pretrained", "--device=cpu", *(f"--set=*.{key}={value}" for key, value in TINY.items())]
LEARNING = ["--set=*.network.width=0.5", "--set=*.schedule.steps=40", "--set=*.schedule.batch_size=16"]


@pytest.fixture
def two_lights(tmp_path):
    (file := tmp_path / "two.toml").write_text('members = ["light32", "light48"]\nfusions = ["weighted", "main-aux"]')
    return file


@pytest.mark.parametrize("name", built_in("pipelines"))
def test_every_pipeline_runs_from_a_download_to_a_submission(name, tmp_path, cli, monkeypatch):
    # After three steps a member is as likely as not to be worse than chance.
    monkeypatch.setattr("pad_ensemble.stages.run.check_direction", lambda *_: None)
    monkeypatch.setattr("pad_ensemble.stages.fuse.check_direction", lambda *_: None)
    source = (miniatures.casia_surf if name == "multimodal" else miniatures.celeba_spoof)(tmp_path / "download")
    recipe = load_pipeline_recipe(name)
    # Nothing is downloaded: no ready-made member, and no detector.
    members = [each for each in recipe.members if not needs_no_training(each)]
    offline = ["--cropped", f"--without={','.join(set(recipe.members) - set(members))}"] if recipe.detect else []
    outcome = cli("run", name, source, *FLAGS, *offline, "--workspace", tmp_path / "w", "--json").json
    workspace = pad.Workspace(tmp_path / "w")
    assert [fused["members"] for fused in outcome["fusions"]] == [members] * len(recipe.fusions)
    submission = pd.read_csv(outcome["submission"]["file"])
    assert submission["id"].tolist() == workspace.splits.rows(workspace.splits["test"])["id"].tolist()
    assert submission["p_attack"].between(0, 1).all()


def test_a_second_run_reuses_members_and_leaves_the_best_fusion_current(two_lights, manifest, tmp_path, cli):
    command = ["run", two_lights, manifest, *FLAGS, *LEARNING, "--workspace", tmp_path / "w", "--json"]
    first, second = cli(*command), cli(*command)
    assert second.err.count("so it is reused") == 2
    # The notes of the second run also compare its first fusion with the other, which is there by then.
    without_notes = [
        each.json | {"fusions": [one | {"notes": []} for one in each.json["fusions"]]} for each in (first, second)
    ]
    assert without_notes[0] == without_notes[1]
    figures = {fused["name"]: fused["figures"]["out_of_fold"] for fused in first.json["fusions"]}
    assert figures[pad.Workspace(tmp_path / "w").current_fusion] == max(figures.values())
    assert "--force" in cli(*command, "--set=light48.schedule.steps=41").err
    assert "reused" not in cli(*command, "--force").err


def test_a_changed_default_does_not_stop_a_member_being_reused(workspace, two_lights, cli):
    before = Roster(workspace).all()
    ran = cli("run", two_lights, "--workspace", workspace.root)
    assert ran.code == 0
    assert "network.width was 0.5" in ran.err
    assert Roster(workspace).all() == before


def test_a_source_that_would_undo_finished_members_needs_force(workspace, two_lights, tmp_path, cli):
    before = workspace.splits.dataset()
    ran = cli("run", two_lights, miniatures.celeba_spoof(tmp_path / "download"), "--workspace", workspace.root)
    assert "--force" in ran.err
    assert workspace.splits.dataset() == before


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("light48.network.stemm=3", "Did you mean 'stem'"),
        ("light84.views.grid=1", "Did you mean 'light48'"),
        ("main-aux.exakt=true", "Did you mean 'exact'"),
        ("light48.views.planes=[ir]", "needs ir images"),
    ],
)
def test_a_mistake_in_a_later_stage_is_found_before_the_first_member_trains(
    two_lights, prepared, cli, setting, message
):
    ran = cli("run", two_lights, *FLAGS, f"--set={setting}", "--workspace", prepared.root)
    assert message in ran.err
    assert Roster(prepared).all() == {}


def test_a_format_that_the_test_split_cannot_fill_is_found_before_the_first_member_trains(two_lights, prepared):
    two_lights.write_text(two_lights.read_text() + '\nformat = "csv-video"')
    with pytest.raises(pad.PadError, match="Add a column 'video'"):
        pad.run(prepared, two_lights)
    assert Roster(prepared).all() == {}


def test_weights_that_cannot_be_had_are_found_before_the_first_member_trains(prepared, monkeypatch):
    def offline(*_, **__):
        raise OSError("offline")

    monkeypatch.setattr("timm.models._builder.load_pretrained", offline)
    monkeypatch.setattr(runner, "make_members", lambda *_: pytest.fail("trained"))
    with pytest.raises(pad.PadError, match=r"seresnext26d.*pretrained=False"):
        pad.run(prepared, "third-place")


def test_a_script_with_no_main_guard_runs_once_on_several_devices(two_lights, prepared, tmp_path):
    changes = parse_changes(flag.removeprefix("--set=") for flag in FLAGS + LEARNING if flag.startswith("--set="))
    (script := tmp_path / "script.py").write_text(
        f"import pad_ensemble as pad\nprint('started')\n"
        f"options = pad.RunOptions(train=pad.TrainOptions(changes={changes!r}), devices=['cpu', 'cpu'])\n"
        f"pad.run(pad.Workspace({str(prepared.root)!r}), {str(two_lights)!r}, options=options)"
    )
    assert subprocess.check_output([sys.executable, script], text=True, timeout=300) == "started\n"
    assert list(Roster(prepared).all()) == ["light32", "light48"]


def test_members_train_side_by_side(two_lights, prepared, cli):
    outcome = cli(
        "run", two_lights, *FLAGS, *LEARNING, "--devices=cpu,cpu", "--workspace", prepared.root, "--json"
    ).json
    assert list(Roster(prepared).all()) == ["light32", "light48"]
    assert outcome["submission"]["rows"] == 64


def test_evaluate_reports_types_videos_intervals_and_each_members_part(workspace, manifest, tmp_path, cli):
    table = pd.read_csv(manifest, dtype=str, keep_default_na=False)
    table.assign(video=table["subject"] + table["attack_type"]).to_csv(videos := tmp_path / "videos.csv", index=False)
    pad.prepare(workspace, videos, "test", pad.PrepareOptions(pad.ReadOptions(root=manifest.parent)))
    evaluation = pad.evaluate(workspace)
    test = table[table["split"] == "test"].assign(score=pad.score(workspace, ["cdcn"])["cdcn"])
    val = table[table["split"] == "val"].assign(score=pad.score(workspace, ["cdcn"], "val")["cdcn"])

    cdcn = evaluation.results[0]
    wrong_on_val = ((val["score"] >= cdcn.threshold) != (val["label"] == "attack")).groupby(val["label"]).mean()
    assert wrong_on_val["live"] == wrong_on_val["attack"]
    attacks = test[test["label"] == "attack"]
    assert (
        cdcn.figures.apcer_by_type
        == (attacks["score"] < cdcn.threshold).groupby(attacks["attack_type"]).mean().to_dict()
    )
    assert cdcn.intervals["acer"][0] <= cdcn.figures.acer <= cdcn.intervals["acer"][1]
    assert evaluation.resampled == "subject"
    pooled = test[test["label"] == "live"].groupby("subject")["score"].mean()
    assert evaluation.per_video[0].figures.bpcer == (pooled >= cdcn.threshold).mean()

    pad.fuse(workspace, "mean", "two", pad.FuseOptions(members=["light32", "light48"]))
    assert evaluation.without["cdcn"] == pad.evaluate(workspace, "val").results[-1].figures.metric
    printed = cli("evaluate", "--workspace", workspace.root).out
    assert all(
        part in printed for part in ("per video", "APCER by attack type", "refitted without", "needs at least 200")
    )


def test_fuse_prints_its_figures_and_can_submit(workspace, tmp_path, cli):
    ran = cli("fuse", "--strategy", "main-aux", "--exact", "--out", tmp_path / "s.csv", "--workspace", workspace.root)
    assert all(
        part in ran.out for part in ("out of fold", "best member", "plain mean", "by branch", "needs at least 200")
    )
    assert pd.read_csv(tmp_path / "s.csv")["p_attack"].isin([0, 0.1, 1]).any()
    assert workspace.current_fusion == "main-aux"


def test_the_demo_does_not_replace_a_users_data(tmp_path, cli):
    pad.prepare(workspace := pad.Workspace(tmp_path / "w"), miniatures.celeba_spoof(tmp_path / "download"))
    assert "holds your own data" in cli("demo", "--workspace", workspace.root).err


@pytest.mark.parametrize(
    ("command", "heavy"),
    [
        (["--help"], ["numpy", "pandas", "torch"]),
        (["list"], ["numpy", "pandas", "torch"]),
        (["status"], ["torch"]),
        (["fuse", "--strategy", "pso-topk", "--out", "s.csv"], ["torch"]),
        (["evaluate"], ["torch"]),
    ],
)
def test_commands_import_only_what_they_need(workspace, tmp_path, monkeypatch, command, heavy):
    monkeypatch.setenv("PAD_ENSEMBLE_WORKSPACE", str(workspace.root))
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "pad_ensemble", *command],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & set(heavy)
    assert not (tmp_path / "report.log").exists()


def test_a_setting_for_every_member_overrules_the_pipelines_own_for_one():
    changes = changes_by_name(load_pipeline_recipe("demo"), {"*.schedule.steps": 3})
    assert changes["cdcn"]["schedule.steps"] == 3
