"""The leak check, on the splits of a workspace."""

import pandas as pd

from pad_ensemble.datasets.leaks import Check, find_leaks
from pad_ensemble.progress import log
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import FITTING_SPLITS, Split


def check_leaks(workspace: Workspace) -> list[Check]:
    splits = workspace.splits.dataset().splits
    # A finding speaks of the later split of two, which is the one whose figures suffer.
    names = sorted(splits, key=lambda name: (name not in FITTING_SPLITS, name))
    return find_leaks({name: _with_image_facts(workspace, splits[name]) for name in names}, FITTING_SPLITS)


def warn_of_leaks(workspace: Workspace) -> None:
    for check in check_leaks(workspace):
        if check.verdict == "leak":
            log.warning(f"Leak check: {check.finding}")


def _with_image_facts(workspace: Workspace, split: Split) -> pd.DataFrame:
    samples = workspace.splits.samples(split)
    if not split.planes:
        return samples
    store = workspace.splits.store(split)
    facts = {name: store.field("rgb", name) for name in ("height", "width", "digest")}
    return samples.assign(**facts)[store.holds("rgb")]
