"""The one error that users see, and the wording helpers behind its messages."""

import difflib
from collections.abc import Iterable

PLAIN_WORDS = {
    "Input should": "should",
    "Field required": "is missing",
    "a valid integer": "a whole number",
    "a valid boolean": "true or false",
    "a valid string": "text",
    "a valid tuple": "a list",
    "a valid ": "a ",
    "greater than or equal to": "at least",
    "less than or equal to": "at most",
}


class PadError(Exception):
    """A mistake that the user can fix. The message names the cause, the file and the fix."""


class UnreadableImage(PadError):
    """One picture cannot be decoded. Those around it may be fine."""

    def __init__(self, origin: object, reason: str) -> None:
        super().__init__(f"{origin}: {reason}")


class DamagedFile(PadError):
    """A file that we stored is no longer as we wrote it."""


def refuse_for(reason: str | None) -> None:
    """For checks that give their reason, or None where all is well."""
    if reason:
        raise PadError(reason)


def unknown(kind: str, name: str, known: Iterable[str]) -> PadError:
    """The error for a name that is not among `known`, with the nearest one and all the choices."""
    choices = sorted(known)
    return PadError(f"{not_known(kind, name, choices)} Choices: {', '.join(choices) or 'none'}.")


def not_known(kind: str, name: str, known: Iterable[str]) -> str:
    """The same without the choices, for where there are too many."""
    known = list(known)
    nearest = difflib.get_close_matches(name, known, n=1) or [each for each in known if name and each.startswith(name)]
    return f"Unknown {kind} '{name}'." + (f" Did you mean '{nearest[0]}'?" if nearest else "")


def in_plain_words(problem: str) -> str:
    """What pydantic, or typer through it, says of a value."""
    problem = problem.removeprefix("Value error, ").partition(", unable to parse")[0]
    for theirs, ours in PLAIN_WORDS.items():
        problem = problem.replace(theirs, ours)
    return problem


def first_few(items: Iterable[object], shown: int = 5) -> str:
    """'a, b, c and 12 more': enough to find the problem without flooding the terminal."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + rest


def cause_of(error: BaseException) -> str:
    """Another library's error, short enough to quote in one of ours."""
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__
