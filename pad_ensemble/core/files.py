"""Writing files so that a crash leaves the old one or the new one, and keeping two commands out of each other's way."""

import os
import socket
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from pydantic import ValidationError

from pad_ensemble.core.errors import DamagedFile, PadError
from pad_ensemble.core.settings import Settings

MAX_FILE_NAME = 180
# What the name of a file starts with while it is being written.
DRAFT = r"\.[0-9a-f]{8}\."


@contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """A temporary path that takes the place of `file` once the block has ended well."""
    if file.is_dir():
        raise PadError(f"{file} is a folder. Give the name of a file.")
    draft = file.with_name(f".{uuid.uuid4().hex[:8]}.{file.name}")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(file)
    except OSError as error:
        raise PadError(
            f"{file} could not be written: {error.strerror or error}. What was there is unchanged."
        ) from None
    finally:
        with suppress(OSError):  # It has taken the file's place, or could not be made.
            draft.unlink()


def write_bytes(file: Path, content: bytes) -> None:
    with replacing(file) as draft:
        draft.write_bytes(content)


def write_record(file: Path, record: Settings, without: set[str] | dict[str, set[str]] | None = None) -> None:
    write_bytes(file, record.model_dump_json(indent=2, exclude=without).encode() + b"\n")


def read_record[Record: Settings](file: Path, kind: type[Record], fix: str) -> Record:
    try:
        return kind.model_validate_json(file.read_bytes())
    except ValidationError as error:
        problem = error.errors()[0]
        cause = f"{'.'.join(map(str, problem['loc']))} {problem['msg']}".strip()
        raise DamagedFile(f"{file} is damaged ({cause}). {fix}") from None


def remove(files: Iterable[Path]) -> None:
    for file in list(files):
        file.unlink(missing_ok=True)


def file_name(kind: str, name: str) -> str:
    """The name of a member, split or fusion as it stands on disk, where it can never lead out of its folder."""
    if not isinstance(name, str):
        raise PadError(
            f"The name of a {kind} is text, not {type(name).__name__}. Give options by the keyword `options`."
        )
    if not name or name.startswith(".") or not name.isprintable() or set(name) & set("/\\,"):
        raise PadError(
            f"'{name}' cannot be the name of a {kind}: it must not start with a dot or hold / \\ or a comma."
        )
    if len(quoted := quote(name, safe=" +@=()")) > MAX_FILE_NAME:
        raise PadError(f"The {kind} name '{name[:40]}...' is too long. Choose a shorter one.")
    return quoted


@contextmanager
def locked(file: Path, what: str, wait: bool = False) -> Iterator[None]:
    """The system drops the lock when its holder dies, so none is ever left behind."""
    from filelock import FileLock, Timeout

    file.parent.mkdir(parents=True, exist_ok=True)
    holder, lock = file.with_suffix(".holder"), FileLock(file, blocking=wait)
    try:
        lock.acquire()
    except Timeout:
        who = holder.read_text(encoding="utf-8") if holder.exists() else "another command"
        raise PadError(f"{what} is in use by {who}. Wait for it to end, or stop it.") from None
    try:
        command = " ".join([Path(sys.argv[0]).name, *sys.argv[1:]])
        holder.write_text(f"process {os.getpid()} on {socket.gethostname()} ({command})", encoding="utf-8")
        yield
    finally:
        holder.unlink(missing_ok=True)
        lock.release()
