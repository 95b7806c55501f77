"""Naming options and commands as the reader would type them: on the command line, or else in Python."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_AS_COMMAND = ContextVar("as_command", default=False)
# Where Python's name is not just the flag's with underscores.
KEYWORDS = {"as": "name", "list": "list_file", "set": "changes", "column": "columns", "frames": "frames_per_video"}
FUNCTIONS = {"report": "write_report"}
SWITCHES = {"no-pretrained": "pretrained=False", "detect": 'detector="yunet"'}


@contextmanager
def speaking_as_command(wanted: bool = True) -> Iterator[None]:
    token = _AS_COMMAND.set(wanted)
    try:
        yield
    finally:
        _AS_COMMAND.reset(token)


def speaks_as_command() -> bool:
    return _AS_COMMAND.get()


def worded(command: str, python: str) -> str:
    return command if speaks_as_command() else python


def switch(flag: str) -> str:
    """`--force`, or `force=True`."""
    return worded(f"--{flag}", SWITCHES.get(flag, f"{_keyword(flag)}=True"))


def option(flag: str, value: object = None) -> str:
    """`--split test`, or `split='test'`. A value in capitals is a placeholder."""
    if value is None:
        return worded(f"--{flag}", f"`{_keyword(flag)}`")
    ours, _, theirs = str(value).partition("=")
    in_python = {ours: theirs} if flag == "column" else value if str(value).isupper() else repr(value)
    return worded(f"--{flag} {value}", f"{_keyword(flag)}={in_python}")


def change(key: str, value: object) -> str:
    """`--set views.margin=0`, or `changes={'views.margin': 0}`."""
    return worded(f"--set {key}={value}", f"changes={ ({key: value}) }")


def command(name: str, *arguments: str) -> str:
    """`prepare LIST --split test`, or `prepare(LIST, split='test')`."""
    return worded(
        " ".join([name, *arguments]), f"{FUNCTIONS.get(name, name.replace('-', '_'))}({', '.join(arguments)})"
    )


def either(*commands: str) -> str:
    """`prepare or import-scores`, or `prepare() or import_scores()`."""
    return " or ".join(map(command, commands))


def _keyword(flag: str) -> str:
    return KEYWORDS.get(flag, flag.replace("-", "_"))
