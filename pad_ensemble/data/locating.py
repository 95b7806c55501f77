"""Finding the files that a list names, where it leaves out their folder or their suffix."""

import os
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pandas as pd

from pad_ensemble.core.arrays import evenly_spaced
from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.progress import log
from pad_ensemble.core.wording import option
from pad_ensemble.data.ids import MEDIA_SUFFIX, forward_slashes
from pad_ensemble.data.manifest import resolved_paths
from pad_ensemble.data.words import split_named_in

LEVELS = 3
# A folder with more than these holds samples, and is not searched for the parts of a download.
MOST_ENTRIES, MOST_SUBFOLDERS = 1000, 16
NAMES_TRIED = 20
MOST_ZEROS = 12


def subfolders(folder: Path, most_entries: int | None = None) -> list[Path]:
    with os.scandir(folder) as entries:
        some = islice(entries, most_entries)
        return sorted(Path(entry) for entry in some if entry.is_dir() and not entry.name.startswith((".", "__")))


def nearby_folders(top: Path, levels: int = LEVELS) -> Iterator[Path]:
    """`top` and the few folders below it, nearest first: unpacking an archive often adds some."""
    level = [top] if top.is_dir() else []
    for depth in range(levels + 1):
        yield from level
        inner = [subfolders(each, MOST_ENTRIES) for each in level if depth < levels and os.access(each, os.R_OK)]
        level = [folder for folders in inner if len(folders) <= MOST_SUBFOLDERS for folder in folders]


def located(names: pd.Series, list_file: Path, root: Path | None = None, split: str = "") -> pd.Series:
    """An absolute path for each name. That of a folder of frames ends in a slash."""
    return with_suffixes(resolved_paths(names, start_of(names, list_file, root, split)))


def start_of(names: pd.Series, list_file: Path, root: Path | None = None, split: str = "") -> Path:
    """The folder that a list's paths start from: `root` or the list's own, else one above it, else one below.

    Ids often repeat between splits, so a folder that is named for another split than the list is never taken.
    """
    tried, stems = forward_slashes(names.iloc[evenly_spaced(len(names), NAMES_TRIED)]).tolist(), _Stems()
    own = root or list_file.parent

    def share_in(folder: Path) -> float:
        return sum(bool(stems.completed(os.path.join(folder, name))) for name in tried) / len(tried)  # noqa: PTH118

    above = () if root else islice(own.absolute().parents, LEVELS - 1)
    if share_in(own):
        return own
    split = split or split_named_in(list_file.stem)
    holding = {
        folder: split_named_in(str(folder.relative_to(own))) for folder in nearby_folders(own) if share_in(folder) > 0.5
    }
    meant = [each for each in holding if holding[each] == split] or [
        each for each in holding if not (split and holding[each])
    ]
    meant = meant or list(islice((folder for folder in above if share_in(folder) > 0.5), 1))
    if len(meant) > 1:
        raise PadError(
            f"The files that {list_file} names are in each of {first_few(meant)}. Choose with {option('root', 'DIR')}."
        )
    if meant:
        log.info(f"The paths of {list_file} start from {meant[0]}.")
    return meant[0] if meant else own


def with_suffixes(paths: pd.Series) -> pd.Series:
    """A path that matches nothing stays as it is, to be reported with the other unreadable ones."""
    lacking, stems = ~paths.str.contains(MEDIA_SUFFIX.pattern) & (paths != ""), _Stems()
    found = [stems.completed(path) or path for path in paths[lacking].tolist()]
    return paths.mask(lacking, pd.Series(found, index=paths.index[lacking], dtype=str))


class _Stems:
    """Lists each folder once, which is far quicker than trying every suffix on every name."""

    def __init__(self) -> None:
        self._by_folder: dict[str, dict[str, list[str]]] = {}

    def completed(self, path: str) -> str | None:
        if os.path.isfile(path):  # noqa: PTH113
            return path
        if MEDIA_SUFFIX.search(path):
            return None
        folder, stem = os.path.split(path)
        by_stem = self._names_in(folder)
        names = by_stem.get(stem, [])
        if not names and stem.isdigit():  # A program that took the ids for numbers has dropped their leading zeros.
            names = [name for zeros in range(1, MOST_ZEROS) for name in by_stem.get("0" * zeros + stem, [])]
        if len(names) > 1:
            raise PadError(f"{path} may mean any of {first_few(sorted(names))}. Add the suffixes to the list.")
        if names:
            return f"{folder}/{names[0]}"
        return f"{path.rstrip('/')}/" if os.path.isdir(path) else None  # noqa: PTH112

    def _names_in(self, folder: str) -> dict[str, list[str]]:
        if folder not in self._by_folder:
            self._by_folder[folder] = by_stem = defaultdict[str, list[str]](list)
            for name in next(os.walk(folder or "."), (None, None, []))[2]:
                if MEDIA_SUFFIX.search(name):
                    by_stem[name.rpartition(".")[0]].append(name)
        return self._by_folder[folder]
