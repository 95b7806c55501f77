"""`prepare`: from a data set to splits in the workspace, each with its pixel store."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.files import file_name, write_bytes
from pad_ensemble.core.progress import log
from pad_ensemble.core.roles import FITTING_ROLES, MAIN_SOURCE, TRAIN, VAL, split_of
from pad_ensemble.core.wording import command, option, switch
from pad_ensemble.data.boxes import are_whole_frames, read_boxes
from pad_ensemble.data.clips import with_clips_as_frames
from pad_ensemble.data.ids import forward_slashes, places
from pad_ensemble.data.manifest import Manifest, ReadOptions, column, has
from pad_ensemble.data.readers import read_source
from pad_ensemble.data.splitting import choose_val
from pad_ensemble.data.tables import require_unique
from pad_ensemble.data.words import PUBLIC_VAL, split_name
from pad_ensemble.imaging.detection import Detector, load_detector
from pad_ensemble.members.leaks import warn_of_leaks
from pad_ensemble.members.roster import Roster
from pad_ensemble.members.succession import carry_scores_over, mind_the_members, training_overlap
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.building import Built, Decoding, build_split
from pad_ensemble.workspace.records import Dataset, Split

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
    # Without a detector, YuNet searches the splits whose images have no boxes and look like whole frames.
    detect_in_frames: bool = False
    # Refuse a change that would put trained members out of date.
    protect_members: bool = False
    # The images that have no box are face crops.
    cropped: bool = False
    # Keep this source beside the others, under this name.
    add: str | None = None


def prepare(
    workspace: Workspace, source: str | Path, split: str | None = None, options: PrepareOptions | None = None
) -> Dataset:
    """Index and decode a data set. With `split`, add or replace that split alone. On an error nothing changes."""
    options, path = options or PrepareOptions(), Path(source)
    source, role = options.add or MAIN_SOURCE, split and split_name(split)
    file_name("source", source)
    layout, manifest = _read(path, replace(options, reading=replace(options.reading, split=role or "")))
    if role == VAL and set(column(manifest.samples, "split").unique()) == {PUBLIC_VAL}:
        role = PUBLIC_VAL
    parts = {role: _rows_of(manifest.samples, role, path)} if role else _splits(manifest.samples)
    origins = dict.fromkeys(parts, "alone" if role else "source")
    for name, samples in parts.items():
        _check(name, samples, path, manifest.how_to_label)
    is_cropped = options.cropped or manifest.cropped
    detectors = {
        name: options.detector
        or (_detector_for(name, samples) if options.detect_in_frames and not is_cropped else None)
        for name, samples in parts.items()
    }
    if _must_cut_val_from_train(workspace.splits.dataset(), source, parts, alone=bool(role)):
        detectors[VAL] = detectors[TRAIN]
        parts, origins[VAL] = _with_made_val(workspace.splits.dataset(), source, parts, options.seed), "made"
    decoding = Decoding(
        margin=next(margin for margin in (options.margin, manifest.margin, DEFAULT_MARGIN) if margin is not None),
        store=options.store,
        cropped=is_cropped,
        detector=options.detector,
    )

    workspace.create()
    with workspace.splits.editing():
        before, built = workspace.splits.dataset(), {}
        for each, samples in parts.items():
            name, rows = split_of(source, each), with_clips_as_frames(samples, options.reading.frames_per_video)
            built[name] = build_split(
                workspace.splits,
                name,
                origins[each],
                rows,
                decoding if detectors[each] is options.detector else replace(decoding, detector=detectors[each]),
            )
        made = _readable_splits(workspace, built, options.skip_unreadable)
        dataset = before.model_copy(update={"splits": before.splits | made})
        # The main train says what data set this is. A test list or another source that comes later does not.
        if TRAIN in made or not before.layout:
            dataset = Dataset(
                layout=layout,
                metric=manifest.metric or Dataset().metric,
                splits=dataset.splits,
                class_of_one=manifest.class_of_one,
            )
        if not role:
            dataset = _as_a_whole_source(workspace, source, before, dataset, made, has(manifest.samples, "split"))
        mind_the_members(workspace, before, dataset, made.values(), options.protect_members)
        carry_scores_over(workspace, before, dataset)
        for each_made in made.values():
            workspace.splits.inherit_features(each_made, before.splits.values())
        workspace.outputs.note_inputs([path, options.boxes])
        workspace.splits.save(dataset)
        warn_of_leaks(workspace)
    return dataset


def _read(source: Path, options: PrepareOptions) -> tuple[str, Manifest]:
    if options.cropped and options.detector:
        raise PadError(
            f"Images without a box are either crops or frames to search. Leave out {switch('cropped')} or "
            f"{switch('detect')}."
        )
    layout, manifest = read_source(source, options.reading)
    for note in manifest.notes:
        log.warning(note)
    if not options.boxes:
        return layout, manifest
    ids, boxes = manifest.samples["id"], read_boxes(options.boxes)
    rows = places(forward_slashes(ids), pd.Series(list(boxes)))
    if (rows < 0).all():
        raise PadError(f"No path in {options.boxes} is a sample's. They should read like '{ids.iloc[0]}'.")
    cells = pd.Series([*boxes.values(), ""], dtype=str).iloc[rows].set_axis(ids.index)
    return layout, replace(manifest, samples=manifest.samples.assign(box=cells))


def _detector_for(split: str, samples: pd.DataFrame) -> str | None:
    boxless = samples[column(samples, "box") == ""]
    if boxless.empty or "path" not in boxless:
        return None
    try:
        detector = load_detector("yunet")
    except PadError as problem:
        raise PadError(f"{problem} If the images are face crops, add {switch('cropped')}.") from None
    if has(samples, "box") or are_whole_frames(with_clips_as_frames(boxless, 1), detector):
        log.info(f"The images of {split} are whole frames, so the {len(boxless):,} without a box are searched.")
        return "yunet"
    log.info(f"The images of {split} are taken for face crops. If they are whole frames, add {switch('detect')}.")
    return None


def _rows_of(samples: pd.DataFrame, split: str, source: Path) -> pd.DataFrame:
    names = column(samples, "split").unique()
    if split in names:
        return samples[samples["split"] == split]
    if len(names) > 1:
        raise PadError(f"{source} holds the splits {first_few(names)}, and none is named {split}. Choose one of them.")
    return samples


def _splits(samples: pd.DataFrame) -> dict[str, pd.DataFrame]:
    parts = dict(list(samples.groupby("split", sort=False))) if has(samples, "split") else {TRAIN: samples}
    return {name: parts[name] for name in sorted(parts, key=lambda name: (name != TRAIN, name != VAL))}


def _check(name: str, samples: pd.DataFrame, source: Path, how_to_label: str) -> None:
    file_name("split", name)
    require_unique(samples["id"], f"The {name} split of {source}")
    unlabelled = samples["id"][column(samples, "label") == ""]
    if name in FITTING_ROLES and len(unlabelled):
        fix = (
            how_to_label
            or f"Label them live or attack in a column named label, or in that of {option('column', 'label=NAME')}."
        )
        raise PadError(
            f"{source}: {len(unlabelled):,} samples of {name} have no label ({first_few(unlabelled, 3)}). {fix} To add "
            f"an unlabelled list, use {option('split', 'NAME')}."
        )


def _must_cut_val_from_train(before: Dataset, source: str, parts: dict[str, pd.DataFrame], alone: bool) -> bool:
    """A val that was cut from train is cut again with each new train. One that the user added alone is theirs."""
    old_val = before.splits.get(split_of(source, VAL))
    origin = old_val.origin if old_val else None
    if VAL in parts and TRAIN not in parts and origin == "made":
        log.warning("The val that this replaces was cut from train. To train on its samples, prepare train again.")
    if VAL in parts or TRAIN not in parts:
        return False
    return origin == "made" if alone else origin != "alone"


def _with_made_val(before: Dataset, source: str, parts: dict[str, pd.DataFrame], seed: int) -> dict[str, pd.DataFrame]:
    train = parts[TRAIN]
    try:
        in_val = choose_val(train, seed)
    except PadError:
        if source == MAIN_SOURCE or split_of(source, VAL) in before.splits:
            raise
        log.warning(f"{source} has too few people of each class for a val of its own, so all of it is train.")
        return parts
    log.info(f"There is no val split, so {in_val.sum():,} samples of train became one (seed {seed}).")
    if nameless := int((column(train, "subject") == "").sum()):
        log.warning(
            f"{nameless:,} of the {len(train):,} samples have no subject, so frames of one person may leak from train "
            "into val and flatter its figures. A full 'subject' column prevents that."
        )
    return {TRAIN: train[~in_val], VAL: train[in_val]} | {name: parts[name] for name in parts if name != TRAIN}


def _readable_splits(workspace: Workspace, built: dict[str, Built], skip_unreadable: bool) -> dict[str, Split]:
    """The splits, once every image that cannot be read has been reported, and that is no reason to stop."""
    made = {name: each.split for name, each in built.items() if each.split}
    lines = [f"{name}: {problem}" for name, each in built.items() for problem in each.problems]
    if not lines:
        workspace.unreadable_list.unlink(missing_ok=True)
        return made
    write_bytes(workspace.unreadable_list, "".join(f"{line}\n" for line in lines).encode())
    listing = "\n  ".join(
        [f"{len(lines):,} images cannot be read (all are in {workspace.unreadable_list}):", *lines[:PROBLEMS_SHOWN]]
    )
    if empty := [name for name in built if name not in made]:
        raise PadError(
            f"{listing}\nThat is all of {first_few(empty)}. Paths start from the list's folder, or from "
            f"{command('prepare', option('root'))}."
        )
    if any(split.skipped for split in made.values()) and not skip_unreadable:
        raise PadError(f"{listing}\nFix them, or leave out those of train and val with {switch('skip-unreadable')}.")
    log.warning(
        f"{listing}\nThose of train and val are left out. For the others, submit will need "
        f"{option('unreadable-score')}."
    )
    return made


def _as_a_whole_source(
    workspace: Workspace, source: str, before: Dataset, after: Dataset, made: dict[str, Split], names_its_splits: bool
) -> Dataset:
    """The splits that the source does not hold are kept, unless it turns out to be another data set."""
    overlap = training_overlap(workspace, source, before, after)
    trained = [name for name, member in Roster(workspace).all().items() if split_of(source, TRAIN) in member.data]
    if overlap.drops_most and trained and not names_its_splits:
        raise PadError(
            f"This source names no split, so it would replace the train split that {first_few(trained)} learnt from. "
            f"To keep it beside that, give {option('add', 'NAME')}, or as a test split, {option('split', 'NAME')}. To "
            f"replace train, give {option('split', 'train')}."
        )
    kept = [name for name, split in after.splits.items() if split.source == source and name not in made]
    if not (kept and overlap.is_other_data):
        if kept:
            log.info(f"Kept from before: {first_few(kept)}.")
        return after
    log.warning(f"This is another data set, so these are not used until they are prepared again: {first_few(kept)}.")
    left_over = {name: after.splits[name].model_copy(update={"left_over": True}) for name in kept}
    return after.model_copy(update={"splits": after.splits | left_over})
