"""Files that the user asks for by name. Such a file replaces an earlier result, and nothing else."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pad_ensemble.core.errors import PadError
from pad_ensemble.core.files import replacing
from pad_ensemble.core.wording import option


class Outputs:
    """Files are known by their content, so that a link or another name makes no difference."""

    def __init__(self, root: Path, own_entries: Iterable[str]) -> None:
        # An empty file for each table that was read into the workspace, and for each result that was written from it.
        self.ledger = root / "ledger"
        self.own_entries = [root / name for name in own_entries]

    def note_inputs(self, files: Iterable[str | Path | None]) -> None:
        for file in files:
            if file and Path(file).is_file():
                self._note(self._entry("read", Path(file)))

    def require_outside(self, out: Path) -> None:
        if any(out.resolve().is_relative_to(entry.resolve()) for entry in self.own_entries):
            raise PadError(f"{out} belongs to the workspace's own files. Give {option('out')} another name.")

    def require_replaceable(self, out: Path, kind: str, is_of_kind: Callable[[Path], bool]) -> None:
        """`is_of_kind` knows such a result by its form, for those that came from another workspace."""
        self.require_outside(out)
        if out.is_dir():
            raise PadError(f"{out} is a folder. Give {option('out')} the name of a file.")
        if not out.exists():
            return
        if not out.is_file():
            raise PadError(f"{out} is a device or a pipe. Give {option('out')} the name of a file.")
        if not out.stat().st_size or self._entry("wrote", out).exists():
            return
        was_read = self._entry("read", out).exists()
        if was_read or not is_of_kind(out):
            what = "was read into this workspace" if was_read else f"is not an earlier {kind}"
            raise PadError(
                f"{out} {what}, and would be lost. Give {option('out')} another name, or delete the file first."
            )

    @contextmanager
    def writing(self, out: Path) -> Iterator[Path]:
        """As `replacing`, for a file that `require_replaceable` has passed."""
        with replacing(out) as draft:
            yield draft
            self._note(self._entry("wrote", draft))

    def _entry(self, verb: str, file: Path) -> Path:
        with file.open("rb") as stream:
            return self.ledger / f"{verb}-{hashlib.file_digest(stream, 'sha256').hexdigest()[:16]}"

    def _note(self, entry: Path) -> None:
        with suppress(OSError):  # A read-only workspace still gives results.
            self.ledger.mkdir(exist_ok=True)
            entry.touch()
