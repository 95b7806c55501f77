"""The part of the leak check that asks whether one plain number gives the label away within a camera.

Nothing is fitted, so it needs no held-out people. Even if it is luck, a member can learn it in place of the attack.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.data.leaks import FEWEST_PER_LABEL, Check, balanced
from pad_ensemble.data.manifest import attack_flags, column
from pad_ensemble.metrics import auc
from pad_ensemble.metrics.roc import chance_auc_error

if TYPE_CHECKING:
    from pad_ensemble.data.store import Store

ROWS_PER_LABEL = 60
# A number must part the classes this well, and lie this many standard errors from chance.
AUC_THAT_MATTERS, ERRORS_FROM_CHANCE = 0.85, 3.3
FIXES = {
    "Face size": "Capture both classes at the same distances.",
    "Brightness": "Capture both classes in the same light.",
    "File size": "Capture and compress both classes alike.",
}


def find_shortcuts(splits: Mapping[str, tuple[pd.DataFrame, Store]]) -> list[Check]:
    """Each table's index holds the rows of its store."""
    areas: dict[str, dict[str, float]] = {name: {} for name in FIXES}
    telling: dict[str, list[str]] = {name: [] for name in FIXES}
    for part, rows, store in _parts(splits):
        is_attack = attack_flags(rows)
        for name, values in _numbers(rows, store).items():
            areas[name][part] = area = 0.5 + abs(auc(values, is_attack) - 0.5)
            if area >= max(AUC_THAT_MATTERS, 0.5 + ERRORS_FROM_CHANCE * chance_auc_error(is_attack)):
                telling[name].append(f"{part} (AUC {area:.2f})")
    return [_check(name, areas[name], telling[name]) for name in FIXES if areas[name]]


def _parts(splits: Mapping[str, tuple[pd.DataFrame, Store]]) -> Iterator[tuple[str, pd.DataFrame, Store]]:
    """Each domain alone, since a shortcut that points another way in each of them cancels out over all."""
    for split, (samples, store) in splits.items():
        for domain, own in samples.groupby(column(samples, "domain")):
            if len(rows := balanced(own, ROWS_PER_LABEL)) >= 2 * FEWEST_PER_LABEL:
                yield f"{domain} of {split}" if domain else split, rows, store


def _numbers(rows: pd.DataFrame, store: Store) -> dict[str, list[float]]:
    numbers: dict[str, list[float]] = {}
    with suppress(PadError, OSError):  # The files may have gone since they were prepared.
        faces = [store.faces(row, ["rgb"])["rgb"] for row in rows.index]
        if any(face.box for face in faces):
            numbers["Face size"] = [face.tight().shape[1] for face in faces]
        numbers["Brightness"] = [face.tight()[::2, ::2].mean() for face in faces]
        numbers["File size"] = [Path(path).stat().st_size for path in rows["path"]]
    return numbers


def _check(name: str, areas: Mapping[str, float], telling: list[str]) -> Check:
    if not telling:
        return Check(
            name, "clear", f"Its AUC is at most {max(areas.values()):.2f}, in {first_few(areas)}. Chance is 0.5."
        )
    return Check(
        name,
        "leak",
        f"{name} alone tells live from attack in {first_few(telling, 8)}. "
        f"Members may learn it in place of the attack. {FIXES[name]}",
    )
