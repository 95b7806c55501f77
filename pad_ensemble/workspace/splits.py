"""The data set of a workspace: `dataset.json`, and one folder per split that it points at."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from pad_ensemble.errors import PadError, unknown
from pad_ensemble.workspace.files import locked, read_record, remove, replacing, write_record
from pad_ensemble.workspace.records import Dataset, Split

if TYPE_CHECKING:
    import pandas as pd

    from pad_ensemble.datasets.store import PixelStore


class Splits:
    def __init__(self, root: Path) -> None:
        self.root, self.file, self.folder = root, root / "dataset.json", root / "splits"
        # A split's folder never changes once it is written, so what was read from it stays true.
        self._samples: dict[str, pd.DataFrame] = {}

    def dataset(self) -> Dataset:
        return read_record(self.file, Dataset) if self.file.exists() else Dataset()

    def __getitem__(self, name: str) -> Split:
        splits = self.dataset().splits
        if not splits:
            raise PadError(f"The workspace {self.root} holds no data. Start with prepare or import-scores.")
        if name not in splits:
            raise PadError(f"{unknown('split', name, splits)} Add one with: prepare LIST --split {name}")
        return splits[name]

    def samples(self, split: Split) -> "pd.DataFrame":
        import pandas as pd

        if split.folder not in self._samples:
            file = self.folder / split.folder / "samples.csv"
            self._samples[split.folder] = pd.read_csv(file, dtype=str, na_filter=False)
        return self._samples[split.folder]

    def store(self, split: Split) -> "PixelStore":
        from pad_ensemble.datasets.store import PixelStore

        if not split.planes:
            raise PadError(
                f"The {split.name} split has scores but no images. Add them: prepare LIST --split {split.name}"
            )
        return PixelStore(self.folder / split.folder, self.samples(split), split.margin)

    @contextmanager
    def editing(self) -> Iterator[None]:
        """Holds the lock. Before and after, it clears away the folders that `dataset.json` does not point at."""
        with locked(self.root / "locks" / "dataset.lock", f"The data set of {self.root}"):
            self._prune()
            try:
                yield
            finally:
                self._prune()

    def new_folder(self) -> Path:
        folder = self.folder / uuid.uuid4().hex[-16:]
        folder.mkdir(parents=True)
        return folder

    def write_samples(self, folder: Path, samples: "pd.DataFrame") -> None:
        with replacing(folder / "samples.csv") as draft:
            samples.to_csv(draft, index=False)

    def save(self, dataset: Dataset) -> None:
        """The one write that makes new splits count."""
        write_record(self.file, dataset)

    def _prune(self) -> None:
        in_use = {split.folder for split in self.dataset().splits.values()}
        remove(folder for folder in self.folder.glob("*") if folder.name not in in_use)
