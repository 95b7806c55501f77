"""Steps that many tests take, through the public API."""

import numpy as np
import pandas as pd
from PIL import Image

import pad_ensemble as pad

BRIEF = {
    "network.width": 0.25,
    "schedule.steps": 8,
    "schedule.batch_size": 8,
    "schedule.validations": 2,
    "views.grid": 1,
}
FLAGS = [part for key, value in BRIEF.items() for part in ("--set", f"{key}={value}")] + ["--device", "cpu"]


def train(workspace, recipe="light32", name=None, changes=None, **options):
    """A member in a second or so, which learns next to nothing."""
    options = pad.TrainOptions(changes=BRIEF | (changes or {}), device="cpu", **options)
    return pad.train_member(workspace, recipe, name, options)


def submitted(workspace, **options):
    file = pad.submit(workspace, workspace.root / "out.csv", pad.SubmitOptions(**options)).file
    return pd.read_csv(file, index_col="id")["p_attack"]


def saved(table, file):
    table.to_csv(file, index=False)
    return file


def pixels_of(path):
    return np.asarray(Image.open(path).convert("RGB"))


def score_table(rows=40, seed=0):
    """Ids, labels of which every second is an attack, and a member `good` that is mostly right."""
    is_attack = np.arange(rows) % 2 == 1
    scores = 1 / (1 + np.exp(-np.random.default_rng(seed).normal(np.where(is_attack, 1.5, -1.5))))
    labels = np.where(is_attack, "attack", "live")
    return pd.DataFrame({"id": [f"s{row}" for row in range(rows)], "label": labels, "good": scores})


def imported(workspace, table, split="val", **options):
    file = saved(table, workspace.root.with_name(f"{split}.csv"))
    return pad.import_scores(workspace, file, split, pad.ImportOptions(**{"higher": "attack"} | options))
