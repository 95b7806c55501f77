import base64
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import cv2
import numpy as np
import pandas as pd
import pytest

import pad_ensemble as pad
from pad_ensemble.imaging.views import Levels, Views
from pad_ensemble.inference.facts import MemberFacts
from pad_ensemble.metrics import eer
from pad_ensemble.report.contents import Part
from pad_ensemble.report.pictures import member_views
from pad_ensemble.report.plots import error_curve


class Page(HTMLParser):
    """The tags of a report, and the text and images of each of its sections."""

    def __init__(self, file):
        super().__init__()
        self.tags, self.links, self.texts, self.images, self.section = set(), [], {}, {}, None
        self.feed(file.read_text(encoding="utf-8"))
        self.texts = {section: " ".join(text.split()) for section, text in self.texts.items()}

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.add(tag)
        self.links += [attributes[key] for key in ("src", "href") if key in attributes]
        if tag == "section":
            self.section = attributes["id"]
        if tag == "img":
            self.images.setdefault(self.section, []).append(attributes["src"])

    def handle_data(self, data):
        if self.section:
            self.texts[self.section] = self.texts.get(self.section, "") + data

    def photos(self, section):
        return [decoded(source) for source in self.images.get(section, []) if source.startswith("data:image/jpeg")]


def decoded(source):
    return cv2.imdecode(np.frombuffer(base64.b64decode(source.split(",")[1]), np.uint8), cv2.IMREAD_COLOR_RGB)


@pytest.fixture
def report(tmp_path):
    def write(workspace, **options):
        return Page(pad.write_report(workspace, tmp_path / "report.html", **options).file)

    return write


@pytest.fixture
def imported(tmp_path):
    """Makes a workspace of synthetic raw scores. `edit` may change the table of test before it is imported."""

    def make(members=("a", "b"), edit=lambda table: table, splits=("val", "test")):
        workspace, rng = pad.Workspace(tmp_path / "imported"), np.random.default_rng(0)
        for split in splits:
            is_attack = np.arange(200) % 2
            table = pd.DataFrame({name: rng.normal(5 * is_attack) for name in members}).assign(
                id=[f"{split}-{row}." for row in range(200)], label=np.where(is_attack, "attack", "live")
            )
            (table if split == "val" else edit(table)).to_csv(tmp_path / "scores.csv", index=False)
            pad.import_scores(workspace, tmp_path / "scores.csv", split, pad.ImportOptions("attack", "raw"))
        return workspace

    return make


def test_the_page_is_whole_offline_and_true_to_evaluate_without_torch(trained, tmp_path):
    program = (
        "import sys, pad_ensemble as p; p.write_report(p.Workspace(sys.argv[1]), sys.argv[2]); print(*sys.modules)"
    )
    file = tmp_path / "report.html"
    modules = subprocess.check_output([sys.executable, "-c", program, trained.root, file], text=True).split()
    assert "torch" not in modules

    page, fused = Page(file), pad.evaluate(trained).results[-1].figures
    assert " ".join(page.texts) == "conclusion figures scores fusion agreement errors members data crops"
    assert all(link.startswith(("data:", "#")) for link in page.links)
    lead = re.match(
        r"On test, the fusion mean lets in (\S+)% of attacks and turns away (\S+)%", page.texts["conclusion"]
    )
    assert [float(share) / 100 for share in lead.groups()] == pytest.approx([fused.apcer, fused.bpcer], abs=1e-4)
    assert "replay" in page.texts["figures"]
    assert {photo.shape[0] for photo in page.photos("members")} == {32, 48}


def test_no_images_leaves_out_every_face(trained, tmp_path, cli):
    file = tmp_path / "report.html"
    assert cli("report", "--workspace", trained.root, "--out", file, "--no-images", "--json").json["leader"] == "mean"
    assert "image/jpeg" not in file.read_text(encoding="utf-8")
    assert "image/svg" in file.read_text(encoding="utf-8")


def test_before_training_it_shows_boxes_and_leaks(manifest, tmp_path, report):
    samples = pd.read_csv(manifest).assign(x=10, y=10, w=30, h=30)
    samples.loc[0, "subject"], samples.loc[5, "w"] = samples["subject"].iloc[-1], 4
    samples.to_csv(tmp_path / "list.csv", index=False)
    workspace = pad.Workspace(tmp_path / "work")
    pad.prepare(workspace, tmp_path / "list.csv", options=pad.PrepareOptions(pad.ReadOptions(root=manifest.parent)))
    page = report(workspace)
    assert list(page.texts) == ["conclusion", "data", "crops"]
    assert "Shared subjects: 8 of the 64 samples of test" in page.texts["conclusion"]
    assert re.search(r"smallest boxes 4 . 30 \w+ " + samples["path"][5], page.texts["crops"])
    red, _, blue = page.photos("crops")[0][10, 12:38].mean(axis=0)
    assert red - blue > 150, "the top of the yellow frame"


def test_files_that_have_gone_leave_a_gap_and_no_error(manifest, tmp_path, report):
    folder, workspace = shutil.copytree(manifest.parent, tmp_path / "faces"), pad.Workspace(tmp_path / "work")
    pad.prepare(workspace, folder / manifest.name, options=pad.PrepareOptions(store=False))
    shutil.rmtree(folder)
    assert "file gone or changed" in report(workspace).texts["crops"]


def test_an_unreadable_test_image_is_in_no_figure(workspace, manifest, tmp_path, report):
    samples = pd.read_csv(manifest).query("split == 'test'").reset_index(drop=True)
    samples.loc[0, "path"] = "missing.png"
    samples.to_csv(tmp_path / "list.csv", index=False)
    pad.prepare(workspace, tmp_path / "list.csv", "test", pad.PrepareOptions(pad.ReadOptions(root=manifest.parent)))
    page = report(workspace, device="cpu")
    assert "1 unreadable" in page.texts["conclusion"]
    assert "missing.png" not in page.texts["errors"]


def test_wrong_labels_are_those_that_all_members_contradict(imported, report):
    def edit(table):
        table[["a", "b"]] = np.where(table[["label"]] == "attack", [5.0, 5.0], [0.0, 0.0])
        table.loc[[0, 1, 2, 4], ["a", "b"]] = [[6, 6], [-1, -1], [9, 0], [3.2, 3.2]]
        return table

    workspace = imported(edit=edit)
    pad.fuse(workspace, "mean")
    page = report(workspace)
    errors, doubts = page.texts["errors"].split("Likely wrong labels")
    assert re.findall(r"test-\d+", doubts) == ["test-0", "test-1"]
    assert re.findall(r"test-\d+", errors) == ["test-1", "test-0", "test-2", "test-4"]
    assert "wrong about 4 samples, and all 2 are wrong about 3" in page.texts["agreement"]
    assert "75%" in page.texts["agreement"]


def test_names_stay_text(imported, report):
    name, kind, file = "<script>$_{$ 顔", "<iframe>$x^$", '"><embed>{{ 7 * 7 }}'

    def edit(table):
        table.loc[1, ["id", name, "b"]] = [file, -9, -9]
        return table.assign(attack_type=np.where(table["label"] == "attack", kind, ""))

    workspace = imported([name, "b"], edit)
    pad.fuse(workspace, "pso-topk", "<object>")
    page = report(workspace)
    assert not page.tags & {"script", "iframe", "embed", "object"}
    assert all(text in page.texts["figures"] for text in (name, kind, "<object>"))
    assert name in page.texts["fusion"]
    assert file in page.texts["errors"]


def test_one_member_without_a_fusion_or_test_labels_is_measured_on_val(imported, report):
    page = report(imported(["only"], lambda table: table.drop(columns="label")), split="test")
    assert page.texts["conclusion"].startswith("On val, only lets in")
    assert "no figures for test" in page.texts["conclusion"]
    assert "200 unlabelled" in page.texts["scores"]
    assert not {"fusion", "agreement", "crops"} & set(page.texts)


def test_without_a_fusion_val_chooses_the_leader_and_not_test(imported, report):
    workspace = imported(splits=["val"])
    on_val = sorted(pad.evaluate(workspace).results, key=lambda each: (-each.figures.metric, -each.figures.auc))
    winner, loser = (each.name for each in on_val)
    imported(splits=["test"], edit=lambda table: table.assign(**{loser: 8.5 * (table.index % 2), winner: 1.0}))
    assert report(workspace).texts["conclusion"].startswith(f"On test, {winner} lets in")


def test_videos_and_a_metric_other_than_tpr(imported, report):
    workspace = imported(edit=lambda table: table.assign(video=table.index % 20))
    pad.fuse(workspace, "main-aux", options=pad.FuseOptions(metric="eer", positive="live"))
    page = report(workspace)
    assert "per video" in page.texts["figures"]
    assert "TPR" not in page.texts["conclusion"] + page.texts["figures"]


def test_views_show_each_modality_at_the_members_levels(manifest, tmp_path):
    cv2.imwrite(str(tmp_path / "depth.png"), np.full((20, 20), 400, np.uint16))
    pd.read_csv(manifest).head(2).assign(depth=tmp_path / "depth.png").to_csv(tmp_path / "list.csv", index=False)
    workspace, options = pad.Workspace(tmp_path / "work"), pad.PrepareOptions(pad.ReadOptions(root=manifest.parent))
    pad.prepare(workspace, tmp_path / "list.csv", "val", options)
    val, levels = (
        workspace.splits.select("val"),
        {"rgb": Levels(bits=8, white=255), "depth": Levels(bits=16, white=800)},
    )
    member = MemberFacts(name="both", views=Views(kind="patch", size=32, planes=("rgb", "depth")), levels=levels)
    view = decoded(member_views(member, Part(val, val.store()))["live"][0])
    assert view.shape == (32, 64, 3)
    assert view[:, 32:].mean() == pytest.approx(127, abs=2)


def test_mistakes_are_named_and_leave_the_old_page(imported, tmp_path, cli):
    workspace = imported(splits=("val", "test", "other"))
    old = (file := pad.write_report(workspace, tmp_path / "report.html", "val").file).read_bytes()
    for arguments, words in [
        (["--workspace", tmp_path / "empty"], "nothing to report"),
        (["--workspace", workspace.root], "Choose one with --split"),
        (["--workspace", workspace.root, "--split", "tset"], "Did you mean 'test'"),
    ]:
        ran = cli("report", "--out", file, *arguments)
        assert (ran.code, words in ran.err, file.read_bytes()) == (1, True, old)


def test_a_curve_of_a_million_samples_is_short_and_keeps_its_eer():
    is_attack = np.arange(1_000_000) % 2 == 0
    scores = np.random.default_rng(0).normal(3.0 * is_attack)
    apcer, bpcer = error_curve(scores, is_attack)
    assert len(apcer) < 2000
    assert (apcer[0], bpcer[0], apcer[-1], bpcer[-1]) == (0, 1, 1, 0)
    assert np.interp(0, apcer - bpcer, apcer) == pytest.approx(eer(scores, is_attack), abs=5e-4)
