import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest
from scenes import RED_IS_AN_ATTACK, stand_in_for_yunet
from steps import as_frames, ready_made_recipe

import pad_ensemble as pad
from pad_ensemble.cli import main
from pad_ensemble.core.weights import PUBLISHED, in_folder
from pad_ensemble.data.synthetic import write_synthetic_faces
from pad_ensemble.recipes.ready_made import load_member_settings

# The networks here are tiny. Threads gain them nothing, and on a busy machine they wait for each other for minutes.
os.environ["OMP_NUM_THREADS"] = "1"

# Enough for `steps.train` to learn something.
LEARNING = {"network.width": 0.5, "schedule.steps": 60, "schedule.batch_size": 32, "schedule.precision": "fp32"}
NARROW = {
    "light32": {"network.width": 0.5, "schedule.steps": 80, "schedule.batch_size": 32},
    "light48": {"network.width": 0.25, "schedule.steps": 60, "schedule.batch_size": 32},
    "cdcn": {
        "network.width": 0.0625,
        "schedule.steps": 80,
        "schedule.learning_rate": 0.01,
        "views.size": 32,
    },
}


@pytest.fixture(scope="session")
def manifest(tmp_path_factory):
    """Synthetic faces: 128 train, 64 val and 64 test."""
    return write_synthetic_faces(tmp_path_factory.mktemp("faces"), frames=8)


@pytest.fixture(scope="session")
def trained(manifest, tmp_path_factory):
    """Three narrow members, scored on val and test, and a fusion. Read it only; `workspace` is a copy to change."""
    workspace = pad.Workspace(tmp_path_factory.mktemp("trained"))
    pad.prepare(workspace, manifest)
    for name, changes in NARROW.items():
        changes = changes | {"views.grid": 2, "schedule.validations": 2, "schedule.precision": "fp32"}
        pad.train_member(workspace, name, options=pad.TrainOptions(changes=changes, device="cpu"))
    pad.score(workspace, device="cpu")
    pad.fuse(workspace, "mean")
    return workspace


@pytest.fixture
def workspace(trained, tmp_path):
    return pad.Workspace(shutil.copytree(trained.root, tmp_path / "workspace"))


@pytest.fixture
def prepared(manifest, tmp_path):
    workspace = pad.Workspace(tmp_path / "prepared")
    pad.prepare(workspace, manifest)
    return workspace


@pytest.fixture
def faces(manifest, tmp_path):
    """A copy of the synthetic faces to change. This is its manifest."""
    return shutil.copytree(manifest.parent, tmp_path / "faces") / "manifest.csv"


@pytest.fixture
def listing(manifest):
    """The synthetic manifest as a table with absolute paths, to change and save anywhere."""
    table = pd.read_csv(manifest, dtype=str, na_filter=False)
    return table.assign(path=[str(manifest.parent / name) for name in table["path"]])


@pytest.fixture
def frames(listing, tmp_path):
    """A third of the synthetic faces as whole frames with boxes: a table, as `listing` is."""
    return as_frames(listing[::3], tmp_path / "frames")


def stand_in_for_ready(patch, folder):
    """The ready-made check is built from the stand-ins of `scenes`, in a cache of its own."""
    from pad_ensemble.members import ready

    settings = load_member_settings(ready_made_recipe(folder, RED_IS_AN_ATTACK))
    detector = stand_in_for_yunet(folder / "yunet.onnx")
    patch.setattr(ready, "_recipes", lambda non_commercial: {"theirs": settings})
    patch.setattr(ready, "published_files", lambda name: [detector])
    patch.setattr(ready, "user_cache_path", lambda name: folder / "cache")


@pytest.fixture(scope="session")
def ready_bundle(tmp_path_factory):
    """As `export --ready` writes it, from the stand-ins. Read it only."""
    with pytest.MonkeyPatch.context() as patch:
        stand_in_for_ready(patch, folder := tmp_path_factory.mktemp("ready"))
        return pad.export_ready(folder / "bundle").folder


def weights_at_hand(name):
    """Their files. Without them the test is skipped, since tests download nothing."""
    files = [in_folder(file) for file in PUBLISHED[name].files]
    if not all(files):
        pytest.skip(f"PAD_ENSEMBLE_WEIGHTS does not name a folder with the weights of {name}")
    return files


@pytest.fixture
def yunet():
    return weights_at_hand("yunet")[0]


@pytest.fixture
def cameras():
    if not os.environ.get("PAD_ENSEMBLE_CAMERAS"):
        pytest.skip("PAD_ENSEMBLE_CAMERAS does not name the folder of real frames")
    return Path(os.environ["PAD_ENSEMBLE_CAMERAS"])


@pytest.fixture
def real_data():
    if not os.environ.get("PAD_ENSEMBLE_DATA"):
        pytest.skip("PAD_ENSEMBLE_DATA does not name the folder of real data")
    return Path(os.environ["PAD_ENSEMBLE_DATA"])


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Runs `pad-ensemble` in this process: cli("status", "--workspace", folder) has .code, .out, .err and .json."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Ran(stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture(autouse=True)
def _log_to_pytest():
    """The command takes over our logger. Each test starts with it handed back, so that `caplog` sees it."""
    from pad_ensemble.core.progress import log

    log.handlers, log.propagate = [], True
    log.setLevel("INFO")
