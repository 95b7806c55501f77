"""The demo, run outside the checkout from each kind of install. Dependencies come from the current environment."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

CHECKOUT = Path(__file__).parents[1]


def pip(*arguments):
    subprocess.run(
        [sys.executable, "-m", "pip", *map(str, arguments), "--quiet", "--no-deps", "--no-build-isolation"], check=True
    )


def built_wheel(folder):
    leftovers = shutil.ignore_patterns(".*", "build", "dist", "*.egg-info", "pad-work", "pad-demo")
    pip("wheel", shutil.copytree(CHECKOUT, folder / "source", ignore=leftovers), "--wheel-dir", folder)
    return next(folder.glob("*.whl"))


def git_url(_):
    if not (CHECKOUT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.parametrize("source", [built_wheel, git_url])
def test_the_demo_runs_from_an_install(source, tmp_path):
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
    outcome = command("demo", "--json")
    assert [fused["name"] for fused in outcome["fusions"]] == ["weighted", "pso-topk", "main-aux"]
    assert min(result["figures"]["auc"] for result in outcome["evaluation"]["results"]) > 0.8
    assert len(pd.read_csv(tmp_path / outcome["submission"]["file"])) == 192
