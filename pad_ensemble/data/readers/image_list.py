"""A manifest table (`path,label,subject,split,...`), or a bare list of image paths, with or without labels."""

import re
from pathlib import Path

import pandas as pd

from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.data.boxes import CORNER_COLUMNS, EXTENT_COLUMNS, box_cells
from pad_ensemble.data.groups import plain_names
from pad_ensemble.data.ids import PATH_NAMES, forward_slashes
from pad_ensemble.data.manifest import COLUMNS, MODALITY_COLUMNS, Manifest, ReadOptions, column, has, resolved_paths
from pad_ensemble.data.tables import WHOLE_LINE, find_header, read_list, read_table
from pad_ensemble.data.words import label_words, split_name
from pad_ensemble.imaging.folders import IMAGE_SUFFIXES, VIDEO_SUFFIXES

OTHER_NAMES = {**dict.fromkeys(PATH_NAMES, "path"), "subject_id": "subject", "spoof_type": "attack_type"}
ANY_SUFFIX = "|".join(map(re.escape, sorted(IMAGE_SUFFIXES | VIDEO_SUFFIXES)))
BARE_LINE = rf"(?i)^(?P<path>.+(?:{ANY_SUFFIX}))(?:[\s,;]+(?P<label>\w*))?$"


def recognises(source: Path) -> bool:
    return source.is_file()


def read(source: Path, options: ReadOptions) -> Manifest:
    table = _table(source) if find_header(source, PATH_NAMES) else _bare_list(source)
    samples = table[[name for name in COLUMNS if name in table and name not in ("box", "clip")]].copy()
    if not has(samples, "id"):
        samples["id"] = samples["path"] + ("#" + column(samples, "frame")).replace("#", "")
    _require_form(samples, "path", r".+", "a file name", source)
    _require_form(samples, "frame", r"\d*", "a frame number", source)
    _require_form(samples, "attributes", r"[01]*", "a string of 0s and 1s", source)
    if has(samples, "frame"):
        unnamed = (samples["frame"] != "") & (column(samples, "video") == "")
        samples["video"] = column(samples, "video").mask(unnamed, forward_slashes(samples["path"]))
    for name in set(MODALITY_COLUMNS.values()) & set(samples):
        samples[name] = resolved_paths(samples[name], options.root or source.parent)
    samples["label"] = label_words(column(samples, "label"), source, options.live_label)
    if has(samples, "fold"):
        samples["fold"] = plain_names(samples["fold"])
    if has(samples, "split"):
        _require_form(samples, "split", r".+", "the name of a split", source)
        samples["split"] = samples["split"].map(split_name)
    if (boxes := box_cells(table, source)) is not None:
        samples["box"] = boxes
    used = {*samples, *(() if boxes is None else EXTENT_COLUMNS + CORNER_COLUMNS)}
    unused = [name for name in table if name not in used]
    return Manifest(samples, notes=[f"These columns of {source} are not used: {first_few(unused)}."] if unused else [])


def _table(file: Path) -> pd.DataFrame:
    table = read_table(file, PATH_NAMES)
    for name, ours in OTHER_NAMES.items():
        if name in table and ours not in table:
            table = table.rename(columns={name: ours})
    return table


def _bare_list(file: Path) -> pd.DataFrame:
    lines = read_list(file, WHOLE_LINE)[0]
    table = lines.str.extract(BARE_LINE)
    if table["path"].isna().any():
        line = table["path"].isna().idxmax()
        raise PadError(
            f"{file} has no header with a 'path' column, and line {line} ('{lines[line][:80]}') is not just the path "
            "of an image and perhaps its label. Start the file with a header such as path,label,subject,split."
        )
    return table.fillna("")


def _require_form(samples: pd.DataFrame, name: str, pattern: str, meaning: str, file: Path) -> None:
    if name in samples and not (good := samples[name].str.fullmatch(pattern)).all():
        line = samples.index[~good][0]
        raise PadError(f"{file}, line {line}: column {name} should hold {meaning}, not {samples[name][line]!r}.")
