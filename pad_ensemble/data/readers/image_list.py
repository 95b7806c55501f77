"""A manifest table (`path,label,subject,split,...`), or a bare list of image paths, with or without labels."""

from pathlib import Path

import pandas as pd

from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.roles import FITTING_ROLES
from pad_ensemble.core.wording import option
from pad_ensemble.data.boxes import CORNER_COLUMNS, EXTENT_COLUMNS, box_cells
from pad_ensemble.data.columns import labels_in, naming_column
from pad_ensemble.data.groups import plain_names
from pad_ensemble.data.headers import Renames, column_key
from pad_ensemble.data.ids import ANY_SUFFIX, ID_NAMES, PATH_NAMES, forward_slashes
from pad_ensemble.data.labels import code_of
from pad_ensemble.data.locating import NAMES_TRIED, located, start_of, with_suffixes
from pad_ensemble.data.manifest import COLUMNS, MODALITY_COLUMNS, Manifest, ReadOptions, column, has, resolved_paths
from pad_ensemble.data.tables import WHOLE_LINE, read_list, read_table
from pad_ensemble.data.words import split_name, split_named_in

OWN_COLUMNS = [name for name in COLUMNS if name not in ("box", "clip")]
BOX_COLUMNS = (*EXTENT_COLUMNS, *CORNER_COLUMNS)
OTHER_NAMES = {
    **dict.fromkeys(["subject_id", "person", "person_id", "user_id", "identity"], "subject"),
    **dict.fromkeys(["kfold", "fold_id"], "fold"),
    "spoof_type": "attack_type",
}
BARE_LINE = rf"(?i)^(?P<path>.+(?:{ANY_SUFFIX}))(?:[\s,;]+(?P<label>[-+]?\w*))?$"
# A list whose names have no suffix can be told from other text only by their having no spaces.
BARE_STEM = r"^(?P<path>[\w/\\@.-]+)(?:[\s,;]+(?P<label>[-+]?\w*))?$"


def recognises(source: Path) -> bool:
    return source.is_file()


def read(source: Path, options: ReadOptions) -> Manifest:
    table = _table(source, options)
    samples = table[[name for name in OWN_COLUMNS if name in table]].copy()
    if not has(samples, "id"):
        samples["id"] = samples["path"] + ("#" + column(samples, "frame")).replace("#", "")
    _require_form(samples, "path", r".+", "a file name", source)
    _require_form(samples, "frame", r"\d*", "a frame number", source)
    _require_form(samples, "attributes", r"[01]*", "a string of 0s and 1s", source)
    if has(samples, "frame"):
        unnamed = (samples["frame"] != "") & (column(samples, "video") == "")
        samples["video"] = column(samples, "video").mask(unnamed, forward_slashes(samples["path"]))
    if has(samples, "fold"):
        samples["fold"] = plain_names(samples["fold"])
    if has(samples, "split"):
        _require_form(samples, "split", r".+", "the name of a split", source)
        samples["split"] = samples["split"].map(split_name)
    boxes = box_cells(table, source)
    unused = [name for name in table if name not in {*samples, *(() if boxes is None else BOX_COLUMNS)}]
    samples = _with_files(samples if boxes is None else samples.assign(box=boxes), source, options)
    labels, label_column, how_to_label = pd.DataFrame(), None, ""
    # What stands in a sample submission is only a placeholder.
    if options.labelled and not (_is_sample_submission(source) and "label" not in options.columns):
        labels, label_column, how_to_label = labels_in(table, unused, source, options.live_label)
    elif options.labelled:
        unused += ["label"] if "label" in table else []
        how_to_label = f"If this is no sample submission, name its labels with {option('column', 'label=NAME')}."
    samples = samples.assign(
        **{"label": ""} | {name: labels[name] for name in labels if name == "label" or name not in table}
    )
    unused = [name for name in unused if name != label_column]
    # Train is refused without labels, and told there how to get them.
    hint = "" if options.split in ("", *FITTING_ROLES) else how_to_label
    notes = [f"These columns of {source} are not used: {first_few(unused)}. {hint}".strip()] if unused else []
    class_of_one = {}
    if label_column and (label := _label_of_one(table[label_column], labels["label"])):
        class_of_one[column_key(options.columns.get("label", label_column))] = label
    return Manifest(samples, notes=notes, how_to_label=how_to_label, class_of_one=class_of_one)


def _label_of_one(cells: pd.Series, labels: pd.Series) -> str | None:
    """Where the codes are just 0 and 1."""
    by_code = {code_of(cell): labels[row] for row, cell in cells.dropna().drop_duplicates().items() if cell != ""}
    return by_code["1"] if by_code.keys() == {"0", "1"} else None


def _table(file: Path, options: ReadOptions) -> pd.DataFrame:
    renames = Renames(options.columns, [*OWN_COLUMNS, *BOX_COLUMNS])
    table = read_table(file, ID_NAMES, renames=renames)
    renames.require_all_met()
    if table is None:
        return _bare_list(file, options)
    for name, ours in OTHER_NAMES.items():
        if name in table and ours not in table:
            table = table.rename(columns={name: ours})
    others = table.drop(columns=[name for name in MODALITY_COLUMNS.values() if name != "path"], errors="ignore")
    files = naming_column(others, "path", [*PATH_NAMES, "image_name"], file, or_else=ID_NAMES)
    return table.assign(path=table["id"]) if files == "id" else table.rename(columns={files: "path"})


def _bare_list(file: Path, options: ReadOptions) -> pd.DataFrame:
    lines = read_list(file, WHOLE_LINE)[0]
    table = lines.str.extract(BARE_LINE)
    if table["path"].isna().all() and (stems := lines.str.extract(BARE_STEM))["path"].notna().all():
        found = located(stems["path"].head(NAMES_TRIED), file, options.root, options.split)
        table = stems if any(Path(path).exists() for path in found) else table
    if table["path"].isna().any():
        line = table["path"].isna().idxmax()
        raise PadError(
            f"{file} has no header with a 'path' column, and line {line} ('{lines[line][:80]}') is not just the path "
            "of an image and perhaps its label. Start the file with a header such as path,label,subject,split."
        )
    return table.fillna("")


def _is_sample_submission(file: Path) -> bool:
    return "submission" in file.stem.casefold()


def _with_files(samples: pd.DataFrame, file: Path, options: ReadOptions) -> pd.DataFrame:
    """Absolute paths. Each split may have a folder of its own."""
    default = "test" if _is_sample_submission(file) else split_named_in(file.stem) or split_named_in(options.split)
    parts = []
    for split, rows in samples.groupby(column(samples, "split"), sort=False):
        start = start_of(rows["path"], file, options.root, split_named_in(split) or default)
        names = [name for name in MODALITY_COLUMNS.values() if name in rows]
        parts.append(rows.assign(**{name: with_suffixes(resolved_paths(rows[name], start)) for name in names}))
    return pd.concat(parts).sort_index()


def _require_form(samples: pd.DataFrame, name: str, pattern: str, meaning: str, file: Path) -> None:
    if name in samples and not (good := samples[name].str.fullmatch(pattern)).all():
        line = samples.index[~good][0]
        raise PadError(f"{file}, line {line}: column {name} should hold {meaning}, not {samples[name][line]!r}.")
