"""The manual is true: its walks run, its links lead somewhere and its reference is that of the code."""

import re
import runpy
import shlex
from pathlib import Path

import contests
import numpy as np
import pandas as pd
import pytest
from conftest import LEARNING, stand_in_for_ready
from miniatures import save
from scenes import RED_IS_AN_ATTACK, as_png, scene, stand_in_for_yunet
from steps import TINY_TRANSFORMER, ready_made_recipe
from videos import write_video

import pad_ensemble as pad
from pad_ensemble.cli.help import JOBS, name_of
from pad_ensemble.recipes.member import load_member_recipe
from pad_ensemble.recipes.ready_made import load_member_settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def commands_under(page, heading):
    """Of each block, up to the next heading as high."""
    text = (
        (ROOT / page).read_text(encoding="utf-8").partition(f"{heading}\n")[2].partition(f"\n{heading.split()[0]} ")[0]
    )
    return [block.splitlines() for block in re.findall(r"```sh\n(.*?)```", text, re.DOTALL)]


@pytest.fixture
def follow(cli, tmp_path, monkeypatch):
    """Runs commands in `tmp_path`, with tiny networks and stand-ins for the published ones. Gives their outputs."""

    def tiny(source, schedule):
        recipe = load_member_recipe(source, schedule)
        brief = LEARNING | {"views.size": 24, "views.grid": 2, "schedule.steps": 40, "schedule.batch_size": 16}
        return recipe.changed(TINY_TRANSFORMER if recipe.kind == "probe" else brief, source)

    def run(commands):
        assert commands
        outcomes = [cli(*shlex.split(command, comments=True)[1:]) for command in commands]
        assert [each.err for each in outcomes if each.code] == []
        return [each.out for each in outcomes]

    (stand_ins := tmp_path / "stand-ins").mkdir()
    stand_in_for_ready(monkeypatch, stand_ins)
    settings, detector = (
        load_member_settings(ready_made_recipe(stand_ins, RED_IS_AN_ATTACK)),
        stand_in_for_yunet(stand_ins / "yunet.onnx"),
    )
    monkeypatch.setattr("pad_ensemble.members.jobs.load_member_recipe", tiny)
    monkeypatch.setattr("pad_ensemble.members.adding.load_member_settings", lambda name: settings)
    monkeypatch.setattr("pad_ensemble.imaging.detection.published_files", lambda name: [detector])
    # From random weights, and on so few samples, a member may end worse than chance.
    for stage in ("run", "fuse"):
        monkeypatch.setattr(f"pad_ensemble.stages.{stage}.check_direction", lambda *_: None)
    # The service has its own tests. Here it is built, and does not listen.
    monkeypatch.setattr(pad, "run_service", pad.create_app)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "selfie.jpg").write_bytes(as_png(scene("live")))
    return run


def assert_follows_the_sample(file, higher):
    written, sample = (pd.read_csv(each, dtype=str) for each in (file, "sample_submission.csv"))
    assert list(written) == list(sample)
    assert written.iloc[:, 0].equals(sample.iloc[:, 0])
    # The samples list the last of test first, which is an attack.
    scores = written.iloc[:, 1].astype(float)
    assert (scores[::2].mean() > scores[1::2].mean()) == (higher == "attack")


def test_the_walk_that_checks_a_face(follow, tmp_path):
    write_video(tmp_path / "clip.mp4", [scene("attack")] * 16, 40 * np.arange(16))
    decisions, _ = follow(*commands_under("README.md", "### Check a face with no training"))
    assert [line.split()[:2] for line in decisions.splitlines()[1:3]] == [
        ["selfie.jpg", "live"],
        ["clip.mp4", "attack"],
    ]


def test_the_walk_that_enters_a_contest(follow, tmp_path):
    contests.kaggle(tmp_path, scores="target")
    follow(*commands_under("README.md", "### Enter a contest"))
    assert_follows_the_sample("mine.csv", higher="attack")


def test_the_walk_that_ships(follow, tmp_path):
    for number in range(24):
        label = ("live", "attack")[number % 2]
        frame = scene(label)
        frame[70, 100 + number] += 1  # No two faces are the same.
        save(tmp_path / f"camera/{label}/person {number // 6}/{number}.png", frame)
    outputs = follow(*commands_under("README.md", "### Ship on your own camera"))
    assert outputs[2].splitlines()[1].split()[:2] == ["selfie.jpg", "live"]


@pytest.mark.parametrize("samples", ["clips", "images"])
def test_a_competition_from_download_to_submission(samples, follow, tmp_path):
    of_clips, of_images, *blocks = commands_under("docs/competition.md", "# A competition, from download to submission")
    if samples == "clips":
        (contests.zalo(tmp_path / "zalo") / "sample_submission.csv").move_into(tmp_path)
    else:
        contests.kaggle(tmp_path, live_target=1, scores="target")
    outputs = follow([*(of_clips if samples == "clips" else of_images), *(each for block in blocks for each in block)])
    assert_follows_the_sample("second.csv", higher="live")
    assert "Again: pad-ensemble submit" in outputs[-1]


def test_the_reference_is_up_to_date():
    script = runpy.run_path(str(ROOT / "scripts/reference.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "Run: python scripts/reference.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    def leads_somewhere(link):
        name, _, anchor = link.partition("#")
        if not (file := page.parent / name if name else page).exists() or not anchor:
            return file.exists()
        headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
        return anchor in [re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings]

    links = re.findall(r"\]\((?!http)([^)]+)\)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not leads_somewhere(link)] == []


@pytest.mark.parametrize("name", ["", *(name_of(command) for job in JOBS.values() for command in job)])
def test_help_fits_80_columns_with_nothing_cut_off(name, cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    lines = cli(*name.split(), "--help").out.splitlines()
    assert [
        line for line in lines if len(line) > 80 or (line.endswith("...") and not line.startswith(("Usage", "    ")))
    ] == []
    assert any(line.startswith(f"  pad-ensemble {name}" if name else "Start here") for line in lines)


@pytest.mark.parametrize("command", [["status"], ["evaluate"], ["list"], ["compare", "cdcn", "mean"]])
def test_tables_fit_a_terminal_and_lose_nothing(command, workspace, cli, monkeypatch):
    from pad_ensemble.cli import printing

    tables, table = [], printing.table
    monkeypatch.setenv("COLUMNS", "80")
    for module in ("inspecting", "fusing", "comparing", "data"):
        monkeypatch.setattr(
            f"pad_ensemble.cli.{module}.table", lambda header, rows: tables.append((header, list(rows))) or []
        )
    assert cli(*command, "--workspace", workspace.root).code == 0
    piped = [table(*each) for each in tables]
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    for lines, whole in zip([table(*each) for each in tables], piped, strict=True):
        assert max(map(len, lines)) <= 80
        assert set("".join(lines).replace(" ", "")) == set("".join(whole).replace(" ", ""))


def test_the_version_is_the_installed_one(cli):
    assert re.fullmatch(r"pad-ensemble \d+\.\d+\.\d+\n", cli("--version").out)
