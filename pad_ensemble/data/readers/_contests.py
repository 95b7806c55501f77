"""What the contests share that list their samples in lines of `PATH [LABEL]` and rank by ACER."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import pandas as pd

from pad_ensemble.core.errors import first_few
from pad_ensemble.core.wording import option
from pad_ensemble.data.ids import forward_slashes, places_of_all
from pad_ensemble.data.labels import read_labels
from pad_ensemble.data.locating import NAMES_TRIED, located
from pad_ensemble.data.manifest import Manifest, ReadOptions
from pad_ensemble.data.readers._downloads import with_public_val
from pad_ensemble.data.tables import read_list
from pad_ensemble.metrics import Metric

METRIC = Metric(name="acer")
# CeFA and HiFiMask name each recording by five or six numbers, of which the first two tell the person.
PERSON = r"(?:^|/)(\d+_\d+)(?:_\d+){3,4}(?:/|$)"
# CeFA's folder of colour frames, beside which lie `depth` and `ir`.
COLOUR = "profile"


def read_contest(
    files: Sequence[Path], names: Mapping[str, Sequence[str]], live_label: str, options: ReadOptions
) -> Manifest:
    """`names` are those of each split's lists, among `files`. The first sets the rows, and a second may label them."""
    by_name = {file.name.casefold(): file for file in reversed(files)}
    parts, notes = list[pd.DataFrame](), list[str]()
    for split, wanted in names.items():
        if not (lists := [by_name[name.casefold()] for name in wanted if name.casefold() in by_name]):
            continue
        samples = _samples(lists, split, live_label, options, notes)
        if split == "test" and parts and not any(Path(path).exists() for path in samples["path"].head(NAMES_TRIED)):
            notes.append(f"The images of {lists[0]} are not there, so it is left out. Prepare again once they are.")
        else:
            parts.append(samples.assign(split=split))
    samples, of_val = with_public_val(pd.concat(parts, ignore_index=True).fillna(""))
    return Manifest(samples, METRIC, notes=notes + of_val)


def note_on_protocols(options: ReadOptions, chosen: str, choices: Collection[str]) -> list[str]:
    if options.protocol or len(choices) == 1:
        return []
    return [f"This is protocol {chosen} of {', '.join(choices)}. Each has a workspace and a {option('protocol')}."]


def _samples(
    lists: Sequence[Path], split: str, live_label: str, options: ReadOptions, notes: list[str]
) -> pd.DataFrame:
    lines = read_list(lists[0])
    if len(repeated := lines[0][lines.duplicated()]):
        notes.append(f"{lists[0]} repeats {len(repeated):,} lines, which count once: {first_few(repeated, 2)}.")
        lines = lines.drop_duplicates()
    ids, codes = lines[0], lines.get(1)
    if len(lists) > 1 and (labelled := read_list(lists[1]).drop_duplicates()).shape[1] > 1:
        codes = labelled[1].iloc[places_of_all(ids, labelled[0], lists[0], lists[1])].set_axis(ids.index)
    paths = located(ids, lists[0], options.root, split)
    people = forward_slashes(ids).str.extract(PERSON, expand=False).fillna("")
    samples = pd.DataFrame({"id": ids, "label": "", "subject": people, **_modalities(paths)})
    return samples if codes is None else samples.assign(**read_labels(codes, lists[-1], live_label))


def _modalities(paths: pd.Series) -> dict[str, pd.Series]:
    """The column `path`, and `depth` and `ir` where the download has those."""
    if Path(paths.iloc[0], COLOUR).is_dir():
        paths = paths.str.removesuffix("/") + f"/{COLOUR}/"
    others = {name: paths.str.replace(rf"/{COLOUR}/([^/]*)$", rf"/{name}/\1", regex=True) for name in ("depth", "ir")}
    return {"path": paths} | {
        name: each for name, each in others.items() if each.iloc[0] != paths.iloc[0] and Path(each.iloc[0]).exists()
    }
