"""The first stage: from a data set to splits in the workspace, each with its pixel store."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from pad_ensemble.datasets.boxes import read_boxes
from pad_ensemble.datasets.manifest import PLANE_COLUMNS, Manifest, ReadOptions, column, has
from pad_ensemble.datasets.readers import read_source
from pad_ensemble.datasets.splitting import choose_val, grouping
from pad_ensemble.datasets.store import FIELDS, INDEX_FILE, decode_into
from pad_ensemble.datasets.tables import require_unique
from pad_ensemble.datasets.words import split_name
from pad_ensemble.deploy.detection import Detector, load_detector
from pad_ensemble.deploy.listing import with_detected_boxes
from pad_ensemble.errors import PadError, first_few
from pad_ensemble.fingerprints import fingerprint
from pad_ensemble.pipelines.leaks import warn_of_leaks
from pad_ensemble.pipelines.splits import write_split
from pad_ensemble.progress import log
from pad_ensemble.workspace import Workspace, is_stale
from pad_ensemble.workspace.files import file_name, write_bytes
from pad_ensemble.workspace.records import FITTING_SPLITS, Dataset, Split

DEFAULT_MARGIN = 0.4
PROBLEMS_SHOWN = 20


@dataclass(frozen=True)
class PrepareOptions:
    reading: ReadOptions = field(default_factory=ReadOptions)
    # A table of path,x,y,w,h, for a source that has no boxes of its own.
    boxes: Path | None = None
    # Context kept around each box, as a share of its extent on each side.
    margin: float | None = None
    seed: int = 0
    # Leave out unreadable images of train and val. Those of a test split are always kept, and marked.
    skip_unreadable: bool = False
    # False decodes images whenever they are needed, as also happens when the disk has too little room.
    store: bool = True
    # Finds the box of each sample that has none: a callable, or a name that `load_detector` knows, such as "yunet".
    detector: Detector | str | None = None
    # Refuse a change that would put trained members out of date.
    protect_members: bool = False


def prepare(
    workspace: Workspace, source: str | Path, split: str | None = None, options: PrepareOptions | None = None
) -> Dataset:
    """Index and decode a data set. With `split`, add or replace that split alone. On an error nothing changes."""
    options, source = options or PrepareOptions(), Path(source)
    split = split and split_name(split)
    layout, manifest = read_source(source, options.reading)
    if options.boxes:
        manifest = _with_boxes(manifest, options.boxes)
    for note in manifest.notes:
        log.warning(note)
    parts = {split: _rows_of(manifest.samples, split, source)} if split else _splits(manifest.samples)
    origins = dict.fromkeys(parts, "alone" if split else "source")
    for name, samples in parts.items():
        _check(name, samples, source)
    if _needs_a_made_val(workspace.splits.dataset(), parts, alone=bool(split)):
        parts, origins["val"] = _with_made_val(parts, options.seed), "made"
    if options.detector:
        detector = load_detector(options.detector)
        parts = {name: with_detected_boxes(samples, detector, name) for name, samples in parts.items()}
    margin = next(margin for margin in (options.margin, manifest.margin, DEFAULT_MARGIN) if margin is not None)

    workspace.create()
    with workspace.splits.editing():
        before = workspace.splits.dataset()
        problems: dict[str, list[str]] = {}
        made = {}
        for name, samples in parts.items():
            made[name], problems[name] = _build(workspace, name, samples, margin, options, before.splits.get(name))
        _report(workspace, made, problems, options)
        splits = before.splits | {
            name: record.model_copy(update={"origin": origins[name]}) for name, record in made.items() if record
        }
        if not split and (kept := [name for name in splits if name not in made]):
            log.info(f"Kept from before: {first_few(kept)}.")
        # The source of train says what data set this is. A test list that comes later does not.
        if "train" in made or not before.layout:
            dataset = Dataset(layout=layout, metric=manifest.metric or Dataset().metric, splits=splits)
        else:
            dataset = before.model_copy(update={"splits": splits})
        _mind_the_members(workspace, before, dataset, options.protect_members)
        workspace.splits.save(dataset)
        warn_of_leaks(workspace)
    return dataset


def _with_boxes(manifest: Manifest, file: Path) -> Manifest:
    boxes = manifest.samples["id"].str.replace("\\", "/", regex=False).map(read_boxes(file))
    if boxes.isna().all():
        raise PadError(f"No path in {file} is a sample's. They should read like '{manifest.samples['id'].iloc[0]}'.")
    return replace(manifest, samples=manifest.samples.assign(box=boxes.fillna("")))


def _rows_of(samples: pd.DataFrame, split: str, source: Path) -> pd.DataFrame:
    names = column(samples, "split").unique()
    if split in names:
        return samples[samples["split"] == split]
    if len(names) > 1:
        raise PadError(f"{source} holds the splits {first_few(names)}, and none is named {split}. Choose one of them.")
    return samples


def _splits(samples: pd.DataFrame) -> dict[str, pd.DataFrame]:
    parts = dict(list(samples.groupby("split", sort=False))) if has(samples, "split") else {"train": samples}
    return {name: parts[name] for name in sorted(parts, key=lambda name: (name != "train", name != "val"))}


def _needs_a_made_val(before: Dataset, parts: dict[str, pd.DataFrame], alone: bool) -> bool:
    """A val that was cut from train is cut again with each new train. One that the user added alone is theirs."""
    origin = before.splits["val"].origin if "val" in before.splits else None
    if "val" in parts and "train" not in parts and origin == "made":
        log.warning("The val that this replaces was cut from train. To train on its samples, prepare train again.")
    return "train" in parts and "val" not in parts and (origin == "made" if alone else origin != "alone")


def _with_made_val(parts: dict[str, pd.DataFrame], seed: int) -> dict[str, pd.DataFrame]:
    train = parts["train"]
    in_val = choose_val(train, seed)
    log.info(f"There is no val split, so {in_val.sum():,} samples of train became one (seed {seed}).")
    if grouping(train) != "subject":
        log.warning(
            "There are no subjects, so frames of one person may leak from train into val and flatter its figures. "
            "A 'subject' column prevents that."
        )
    return {"train": train[~in_val], "val": train[in_val]} | {name: parts[name] for name in parts if name != "train"}


def _mind_the_members(workspace: Workspace, before: Dataset, after: Dataset, protect: bool) -> None:
    members = workspace.members.all().values()
    if outdated := [each.name for each in members if is_stale(each, after) and not is_stale(each, before)]:
        problem = f"This changes the train or val split of {first_few(outdated)}"
        if protect:
            raise PadError(f"{problem}. Leave out SOURCE to go on with the data as prepared, or retrain with --force.")
        log.warning(f"{problem}, so they are out of date until they are trained again or the change is undone.")


def _check(name: str, samples: pd.DataFrame, source: Path) -> None:
    file_name("split", name)
    require_unique(samples["id"], f"The {name} split of {source}")
    unlabelled = samples["id"][column(samples, "label") == ""]
    if name in FITTING_SPLITS and len(unlabelled):
        raise PadError(
            f"{source}: {len(unlabelled):,} samples of {name} have no label ({first_few(unlabelled, 3)}). Label them "
            "live or attack, by a 'label' column or by folder. To add an unlabelled list, use --split NAME."
        )


def _build(
    workspace: Workspace, name: str, samples: pd.DataFrame, margin: float, options: PrepareOptions, before: Split | None
) -> tuple[Split | None, list[str]]:
    """The split's record (None if no image can be read), and what is wrong with each image that cannot."""
    margin = margin if has(samples, "box") else 0
    stamp = fingerprint(samples.to_csv(index=False), _file_dates(samples), margin, options.store)
    if before and before.stamp == stamp:
        return before, []

    folder = workspace.splits.new_folder()
    decoded = decode_into(folder, samples, margin, name, options.store)
    problems, readable = list(decoded.problems.values()), ~np.isin(np.arange(len(samples)), list(decoded.problems))
    if not readable.any():
        return None, problems
    if options.store and not decoded.stored:
        log.warning(f"The disk has too little room for the pixels of {name}, so they will be decoded on the fly.")
    boxless = samples["id"][readable & (decoded.index["rgb"][:, FIELDS.index("right")] == 0)]
    if has(samples, "box") and len(boxless):
        log.warning(f"{len(boxless):,} images of {name} have no usable box and are taken whole: {first_few(boxless)}.")
    if name in FITTING_SPLITS:
        samples, decoded = samples[readable], decoded.keeping(readable)
    write_bytes(folder / INDEX_FILE, decoded.index_bytes())
    counts = {"skipped" if name in FITTING_SPLITS else "unreadable": len(problems)}
    # With no stamp, the next run looks at the unreadable files again and reports them again.
    details = {
        "margin": margin,
        "has_context": decoded.has_context(),
        "stored": decoded.stored,
        "stamp": "" if problems else stamp,
        **counts,
    }
    return write_split(workspace, name, folder, samples, decoded.contents(), **details), problems


def _file_dates(samples: pd.DataFrame) -> bytes:
    paths = [path for name in PLANE_COLUMNS.values() if name in samples for path in samples[name].tolist()]
    dates = np.zeros((len(paths), 3), dtype=np.int64)
    for row, path in enumerate(paths):
        try:
            status = os.stat(path)  # noqa: PTH116 (a Path for each of half a million files takes seconds)
        except (OSError, ValueError):
            continue  # Decoding reports it.
        dates[row] = status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return dates.tobytes()


def _report(
    workspace: Workspace, made: dict[str, Split | None], problems: dict[str, list[str]], options: PrepareOptions
) -> None:
    lines = [f"{name}: {problem}" for name in problems for problem in problems[name]]
    if not lines:
        workspace.unreadable_list.unlink(missing_ok=True)
        return
    write_bytes(workspace.unreadable_list, "".join(f"{line}\n" for line in lines).encode())
    listing = "\n  ".join(
        [f"{len(lines):,} images cannot be read (all are in {workspace.unreadable_list}):", *lines[:PROBLEMS_SHOWN]]
    )
    if empty := [name for name, record in made.items() if record is None]:
        raise PadError(
            f"{listing}\nThat is all of {first_few(empty)}. Paths start from the list's folder, or from prepare --root."
        )
    if any(problems.get(name) for name in FITTING_SPLITS) and not options.skip_unreadable:
        raise PadError(f"{listing}\nMend them, or leave out those of train and val with --skip-unreadable.")
    log.warning(f"{listing}\nThose of train and val are left out. For the others, submit will need --unreadable-score.")
