"""The product, run outside the checkout from each kind of install."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pandas as pd
import pytest
from scenes import as_png, scene
from servers import serving
from videos import write_video

import pad_ensemble as pad

CHECKOUT = Path(__file__).parents[1]


def pip(*arguments):
    """Dependencies come from the current environment."""
    subprocess.run(
        [sys.executable, "-m", "pip", *map(str, arguments), "--quiet", "--no-deps", "--no-build-isolation"], check=True
    )


def source_in(folder):
    leftovers = shutil.ignore_patterns(".*", "build", "dist", "*.egg-info", "pad-work", "pad-demo")
    return shutil.copytree(CHECKOUT, folder / "source", ignore=leftovers)


def built_wheel(folder):
    pip("wheel", source_in(folder), "--wheel-dir", folder)
    return next(folder.glob("*.whl"))


def git_url(_):
    if not (CHECKOUT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{CHECKOUT.as_uri()}"


def installed(source, tmp_path):
    """What runs the command of that install, and gives its JSON."""
    pip("install", source(tmp_path), "--target", site := tmp_path / "site")
    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == {"bin", "pad_ensemble"}

    def command(*arguments):
        environment = os.environ | {"PYTHONPATH": str(site), "HF_HUB_OFFLINE": "1"}
        ran = subprocess.run(
            [site / "bin/pad-ensemble", *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert ran.returncode == 0, ran.stderr
        return json.loads(ran.stdout)

    assert Path(command("list", "--json")["member"]["cdcn"]["file"]).is_relative_to(site)
    return command


def test_an_install_from_git_has_the_recipes(tmp_path):
    assert "robust" in installed(git_url, tmp_path)("list", "--json")["pipeline"]


def test_the_demo_runs_from_a_wheel(tmp_path):
    outcome = installed(built_wheel, tmp_path)("demo", "--json")
    assert [fused["name"] for fused in outcome["fusions"]] == ["weighted", "pso-topk", "main-aux"]
    assert min(result["figures"]["auc"] for result in outcome["evaluation"]["results"]) > 0.8
    assert len(pd.read_csv(tmp_path / outcome["submission"]["file"])) == 192


class TestTheSmallInstall:
    """In a clean environment, with the README's line."""

    @staticmethod
    def install(folder, what):
        pip = [folder / "small/bin/python", "-m", "pip"]
        subprocess.run([*pip, "install", "--quiet", "--no-compile", what], cwd=folder / "source", check=True)

    @pytest.fixture(scope="class")
    @classmethod
    def small(cls, tmp_path_factory):
        source_in(folder := tmp_path_factory.mktemp("small"))
        subprocess.run([sys.executable, "-m", "venv", folder / "small"], check=True)
        cls.install(folder, "./predict")
        return folder

    def run(self, small, *arguments):
        return subprocess.run([small / "small/bin/pad-ensemble", *arguments], cwd=small, capture_output=True, text=True)

    def test_it_has_no_torch_and_no_pandas(self, small):
        names = {each.name for each in small.glob("small/lib/*/site-packages/*")}
        assert names & {"torch", "pandas", "onnxruntime"} == {"onnxruntime"}

    def test_it_decides_on_images_and_clips(self, small, ready_bundle, tmp_path):
        (tmp_path / "a.png").write_bytes(as_png(scene("attack")))
        write_video(tmp_path / "b.mp4", [scene("live")] * 16, 40 * np.arange(16))
        ran = self.run(small, "predict", tmp_path, "--bundle", ready_bundle, "--json")
        assert [each["decision"] for each in json.loads(ran.stdout)] == ["attack", "live"]

    def test_it_runs_a_trained_bundle(self, small, manifest):
        bundle, face = CHECKOUT / "tests/fixtures/format-2/bundle", next(manifest.parent.glob("*.png"))
        (result,) = json.loads(self.run(small, "predict", face, "--cropped", "--bundle", bundle, "--json").stdout)
        assert result["p_attack"] == pytest.approx(
            pad.Predictor(bundle).predict(face, cropped=True)[0].p_attack, abs=1e-4
        )

    def test_training_names_the_full_install(self, small):
        assert "Use the full install" in self.run(small, "train-member", "cdcn").stderr

    def test_it_serves_with_its_extra(self, small, ready_bundle):
        self.install(small, "./predict[serve]")
        with serving(ready_bundle, command=[small / "small/bin/pad-ensemble"]) as address:
            answer = build_opener(ProxyHandler({})).open(f"{address}/predict", as_png(scene("live")))
            assert json.load(answer)["decision"] == "live"
