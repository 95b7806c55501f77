"""The data set of a workspace: `dataset.json`, and one folder per split that it points at."""

import io
import math
import os
import re
import tempfile
import uuid
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from pad_ensemble.core.arrays import Codes, Floats
from pad_ensemble.core.errors import DamagedFile, PadError, unknown
from pad_ensemble.core.files import DRAFT, locked, read_record, remove, write_bytes, write_record
from pad_ensemble.core.fingerprints import fingerprint
from pad_ensemble.core.progress import log
from pad_ensemble.core.roles import MAIN_SOURCE, TRAIN, source_and_role
from pad_ensemble.core.wording import command, either, option
from pad_ensemble.imaging.views import SCORING_VERSION
from pad_ensemble.workspace import row_tables
from pad_ensemble.workspace.records import Dataset, Split

if TYPE_CHECKING:
    import pandas as pd

    from pad_ensemble.data.store import PixelStore, Store
    from pad_ensemble.workspace.selections import Selection

SAMPLES_FILE = "samples.csv"
# What the folder of a wider store is called, before its margin.
WIDER = "margin-"
WIDENING_LOCK = "widening.lock"
OWN_FILE = re.compile(
    rf"({DRAFT})?(samples\.csv|pixels\.bin|widening\.(lock|holder)|(index|measures-\d+|features-[0-9a-f]{{16}})\.safetensors)"
)


class Splits:
    def __init__(self, root: Path) -> None:
        self.root, self.file, self.folder = root, root / "dataset.json", root / "splits"
        # An empty file for each folder that may have to go. `splits` can be a link to a disk that others use too, so
        # no other folder is ever removed from it.
        self.marks = root / "locks" / "splits"
        # A split's folder never changes once it is written, so what was read from it stays true.
        self._rows: dict[str, pd.DataFrame] = {}
        self._selections: dict[tuple[object, ...], Selection] = {}

    def dataset(self) -> Dataset:
        if not self.file.exists():
            return Dataset()
        return read_record(
            self.file, Dataset, f"Delete it, then run {either('prepare', 'import-scores')} again, as before."
        )

    def __getitem__(self, name: str) -> Split:
        splits = self.dataset().splits
        if not splits:
            raise PadError(f"The workspace {self.root} holds no data. Start with {either('prepare', 'import-scores')}.")
        if name not in splits and name == TRAIN:
            raise PadError(f"The workspace {self.root} has no images to train on. Add them with: {_how_to_add(name)}")
        if name not in splits:
            raise PadError(f"{unknown('split', name, splits)} Add one with: {_how_to_add(name)}")
        if splits[name].left_over:
            raise PadError(
                f"The {name} split is left over from the data set that was prepared before this one. Add the one that "
                f"you mean, or this one again, with: {_how_to_add(name)}"
            )
        return splits[name]

    def select(self, name: str) -> Selection:
        """A role, in every source that has it; one source's split, as in `kiosk/test`; or a whole source."""
        from pad_ensemble.data.words import full_split_name

        dataset, wanted = self.dataset(), full_split_name(name)
        splits = [] if "/" in name else dataset.playing([wanted])
        if not splits and name in dataset.sources:
            return self.joined(name, [split for split in dataset.in_use.values() if split.source == name])
        # With several sources, the main one's `test` must not be taken for that of all.
        return self.joined(name if "/" in name else wanted, splits or [self[wanted]])

    def select_test(self, name: str | None) -> Selection:
        """The one named, or else the only test split."""
        roles = self.dataset().test_splits
        if name is None and len(roles) > 1:
            raise PadError(f"There are several test splits ({', '.join(roles)}). Choose one with {option('split')}.")
        return self.select(name or next(iter(roles), "test"))

    def joined(self, name: str, splits: Sequence[Split]) -> Selection:
        from pad_ensemble.workspace.selections import Selection

        key = (name, *splits)
        if key not in self._selections:
            self._selections[key] = Selection(name, splits, self)
        return self._selections[key]

    def rows(self, split: Split) -> pd.DataFrame:
        if split.folder not in self._rows:
            self._rows[split.folder] = parse_samples(self._checked_samples(split))
        return self._rows[split.folder]

    def store(self, split: Split) -> PixelStore:
        from pad_ensemble.data.store import PixelStore

        if not split.modalities:
            raise PadError(f"The {split.name} split has scores but no images. Add them: {_how_to_add(split.name)}")
        return PixelStore(self.folder / split.folder, self.rows(split), split.margin, split.stored)

    def store_reaching(self, split: Split, margin: float, keep: bool = True) -> Store:
        """With at least this margin around each box, where the frames have as much. Only `keep` makes a wider store."""
        from pad_ensemble.data.store import INDEX_FILE, REPAIR
        from pad_ensemble.data.widening import WholeFrames, WidenedStore, widen

        prepared, rows, home = self.store(split), self.rows(split), self._home_of_derived(split)
        if not split.stores_less_than(margin):
            return prepared
        if prepared.sizes is None:
            raise PadError(f"A member needs more of each frame than is known of {split.name}. {REPAIR}")
        with locked(home / WIDENING_LOCK, f"The store of {split.name}", wait=True):
            at_hand = [int(file.parent.name.removeprefix(WIDER)) for file in home.glob(f"{WIDER}*/{INDEX_FILE}")]
            # In whole numbers, so that members with much the same needs share one.
            wider = min((each for each in at_hand if each >= margin), default=math.ceil(margin))
            folder = home / f"{WIDER}{wider}"
            if wider not in at_hand:
                if not keep:
                    return WholeFrames(prepared, rows, margin, split.name)
                log.info(f"Widening the store of {split.name} to a margin of {wider}")
                widen(prepared, folder, rows, wider, split.name)
        return WidenedStore(prepared, folder, rows, wider)

    def measures(self, split: Split) -> Floats:
        """The quality of each face, measured once. An unreadable image has NaN."""
        from pad_ensemble.data.measuring import measure_rows

        return self.of_each_row(split, f"measures-{SCORING_VERSION}", partial(measure_rows, self.store(split)))

    def of_each_row(self, split: Split, name: str, work_out: Callable[[Codes], NDArray[Any]]) -> NDArray[Any]:
        """A table that is worked out once, from the readable rows, and kept with the split. Other rows have NaN."""
        return row_tables.completed(self.folder / split.folder / f"{name}.safetensors", self.store(split), work_out)

    def inherit_features(self, new: Split, earlier: Collection[Split]) -> None:
        """So that another val, a corrected label or some more images cost a probe no more than what is new."""
        with_features = [each for each in earlier if any(self.folder.glob(f"{each.folder}/features-*"))]
        if with_features and new.folder not in {each.folder for each in earlier}:
            with suppress(DamagedFile):
                row_tables.inherit(
                    self.folder / new.folder,
                    self.store(new),
                    [(self.folder / each.folder, self.store(each)) for each in with_features],
                )

    @contextmanager
    def editing(self) -> Iterator[None]:
        """Holds the lock. Before and after, it clears away our folders that `dataset.json` does not point at."""
        with locked(self.root / "locks" / "dataset.lock", f"The data set of {self.root}"):
            self._prune()
            try:
                for split in self.dataset().splits.values():
                    self._mark(split.folder)
                yield
            finally:
                self._prune()

    def new_folder(self) -> Path:
        folder = self.folder / uuid.uuid4().hex[-16:]
        self._mark(folder.name)
        folder.mkdir(parents=True)
        return folder

    def write(self, name: str, folder: Path, samples: pd.DataFrame, index: dict[str, Codes], **details: Any) -> Split:
        """Writes the samples and returns their record. `index` is empty where there are no images."""
        from pad_ensemble.data.clips import sample_ids
        from pad_ensemble.data.fingerprinting import split_fingerprints
        from pad_ensemble.data.manifest import COLUMNS, MODALITY_COLUMNS, column, has

        samples = samples[[name for name in COLUMNS if name != "split" and has(samples, name)]]
        labels = (
            column(samples, "label")[~sample_ids(samples).duplicated()]
            if "clip" in samples
            else column(samples, "label")
        )
        counts = labels.value_counts()
        details |= split_fingerprints(samples, index)
        return Split(
            name=name,
            folder=folder.name,
            samples=len(labels),
            rows=len(samples),
            live=int(counts.get("live", 0)),
            attack=int(counts.get("attack", 0)),
            subjects=len(set(column(samples, "subject").unique()) - {""}),
            modalities=tuple(each for each in MODALITY_COLUMNS if each in index and index[each].any()),
            checksum=self.write_samples(folder, samples),
            **details,
        )

    def write_samples(self, folder: Path, samples: pd.DataFrame) -> str:
        """Returns the file's checksum."""
        from pad_ensemble.data.formulas import escaped

        content = samples.apply(escaped).to_csv(index=False).encode()
        write_bytes(folder / SAMPLES_FILE, content)
        return fingerprint(content)

    def save(self, dataset: Dataset) -> None:
        """The one write that makes new splits count."""
        write_record(self.file, dataset)

    def _home_of_derived(self, split: Split) -> Path:
        """The split's folder, or for a read-only workspace one that goes with this process."""
        folder = self.folder / split.folder
        return folder if os.access(folder, os.W_OK) else Path(self._scratch.name) / split.folder

    @cached_property
    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="pad-ensemble-")

    def _checked_samples(self, split: Split) -> bytes:
        file = self.folder / split.folder / SAMPLES_FILE
        if not file.is_file() or fingerprint(content := file.read_bytes()) != split.checksum:
            again = "prepare" if split.modalities else command("import-scores", option("split", split.name))
            raise DamagedFile(f"{file} is damaged, edited or missing. Run {again} again, as before, to repair it.")
        return content

    def _mark(self, folder: str) -> None:
        self.marks.mkdir(parents=True, exist_ok=True)
        (self.marks / folder).touch()

    def _prune(self) -> None:
        in_use = {split.folder for split in self.dataset().splits.values()}
        for mark in list(self.marks.glob("*")):
            if mark.name not in in_use:
                for folder in (*self.folder.glob(f"{mark.name}/{WIDER}*"), self.folder / mark.name):
                    remove(file for file in folder.glob("*") if OWN_FILE.fullmatch(file.name))
                    with suppress(OSError):  # It is gone already, or holds something of the user's.
                        folder.rmdir()
            mark.unlink()


def _how_to_add(split: str) -> str:
    source, role = source_and_role(split)
    return command(
        "prepare", "LIST", option("split", role), *([] if source == MAIN_SOURCE else [option("add", source)])
    )


def parse_samples(content: bytes) -> pd.DataFrame:
    import pandas as pd

    from pad_ensemble.data.formulas import unescaped

    samples = pd.read_csv(io.BytesIO(content), dtype=str, na_filter=False)
    return samples.apply(unescaped) if b"'" in content else samples
