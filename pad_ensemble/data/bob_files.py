"""bob.pad's score files: today's CSV, and the older lines of `claimed_id real_id test_label score`."""

from pathlib import Path

import pandas as pd

from pad_ensemble.core.progress import log
from pad_ensemble.data.headers import is_number
from pad_ensemble.data.ids import MEDIA_SUFFIX
from pad_ensemble.data.labels import read_labels
from pad_ensemble.data.manifest import column
from pad_ensemble.data.tables import first_line, read_list

BOB_NAMES = {"test_label": "id", "claimed_id": "subject", "is_bonafide": "label"}


def four_columns(file: Path) -> pd.DataFrame | None:
    """An older file as one of today's, or None if it is not one. A sample is bona fide where its two ids agree."""
    cells = first_line(file)[1].split()
    if len(cells) != 4 or not is_number(cells[3]) or MEDIA_SUFFIX.search(cells[0]):
        return None
    claimed, real, test_label, score = (cells for _, cells in read_list(file).items())
    is_live = claimed == real
    if not (is_live | real.str.lower().str.startswith("attack")).all():
        return None
    kinds = real.str.replace(r"(?i)^attack[/_-]?", "", regex=True).mask(is_live, "")
    columns = {"claimed_id": claimed, "test_label": test_label, "attack_type": kinds, "score": score}
    return pd.DataFrame(columns | {"is_bonafide": is_live.astype(str)})


def with_our_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Without whatever else bob knows of a sample. The frames of a video share a `test_label`, and are numbered."""
    ours = pd.DataFrame({name: column(table, theirs) for theirs, name in BOB_NAMES.items()})
    ours = ours.assign(**{name: table[name] for name in table if name.casefold() in ("id", "attack_type", "score")})
    ours["label"] = read_labels(table["is_bonafide"], "The column is_bonafide")["label"]
    if ours["id"].is_unique:
        return ours
    log.info("Rows that share a test_label are taken as the frames of one video, in their order.")
    by_id = ours.groupby("id", sort=False)
    is_one_video = (by_id["label"].transform("nunique") == 1).all()
    return ours.assign(id=ours["id"] + "#" + by_id.cumcount().astype(str), video=ours["id"] if is_one_video else "")
