"""`prepare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import pad_ensemble as pad
from pad_ensemble.cli import options as o
from pad_ensemble.cli.printing import show, table

if TYPE_CHECKING:
    from pad_ensemble.workspace.records import Dataset


def prepare(
    source: Annotated[Path, Argument(help="A table, a list of images or clips, a folder tree or a known data set.")],
    split: Annotated[str | None, Option(metavar="NAME", help="Add or replace this split alone.")] = None,
    add: Annotated[
        str | None, Option(metavar="NAME", help="Keep it beside the other sources, under this name.")
    ] = None,
    protocol: o.Protocol = None,
    live_label: o.LiveLabel = None,
    columns: o.Columns = None,
    root: Annotated[
        Path | None, Option(metavar="DIR", help="Where relative paths start, if not beside the list.")
    ] = None,
    boxes: Annotated[Path | None, Option(metavar="FILE", help="A table of path,x,y,w,h in pixels.")] = None,
    cropped: o.Cropped = False,
    detect: o.Detect = False,
    detector: o.DetectorName = None,
    margin: Annotated[
        float | None, Option(min=0, max=10, help="Context kept on each side of a box, as a share of it.")
    ] = None,
    frames: Annotated[int, Option(min=1, help="Frames taken from each clip.")] = 8,
    skip_unreadable: o.SkipUnreadable = False,
    no_store: Annotated[bool, Option("--no-store", help="Decode images on the fly, to save disk.")] = False,
    seed: o.Seed = 0,
    workspace: o.WorkspaceFolder = None,
    as_json: o.Json = False,
) -> None:
    """Index a data set and decode its images once."""
    options = pad.PrepareOptions(
        reading=pad.ReadOptions(
            protocol=protocol,
            live_label=live_label,
            root=root,
            frames_per_video=frames,
            columns=o.named_columns(columns),
        ),
        boxes=boxes,
        margin=margin,
        seed=seed,
        skip_unreadable=skip_unreadable,
        store=not no_store,
        detector=o.chosen_detector(detect, detector),
        cropped=cropped,
        add=add,
    )
    show(pad.prepare(pad.Workspace(workspace), source, split, options), as_json, dataset_lines)


def dataset_lines(dataset: Dataset) -> list[str]:
    rows = []
    for split in dataset.splits.values():
        images = (
            f"{'+'.join(split.modalities)}, {'stored' if split.stored else 'decoded on the fly'}"
            if split.modalities
            else "none"
        )
        images += "".join(
            f", {count:,} {what}" for what in ("unreadable", "skipped") if (count := getattr(split, what))
        )
        images += f", {split.rows:,} frames" if split.rows > split.samples else ""
        images += f", {split.faceless:,} without a box" if split.faceless else ""
        images += ", left over from other data" if split.left_over else ""
        rows.append([split.name, split.samples, split.live, split.attack, split.subjects or "-", images])
    return table(["split", "samples", "live", "attack", "subjects", "images"], rows)
