"""Telling the user how work goes, on stderr, and the wording of times and rates."""

import logging
from typing import TYPE_CHECKING, NoReturn, TextIO

if TYPE_CHECKING:
    from tqdm import tqdm

log = logging.getLogger("pad_ensemble")


def progress_bar(what: str, total: int, unit: str, done: int = 0) -> tqdm[NoReturn]:
    """A bar with the time left. It shows only on a terminal, and only where progress is being logged."""
    from tqdm import tqdm

    hidden = None if log.isEnabledFor(logging.INFO) and total > 1 else True
    return tqdm(desc=what, total=total, initial=done, unit=unit, leave=False, dynamic_ncols=True, disable=hidden)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def percent(rate: float | None) -> str:
    """With a further digit where the first two would hide the difference from 0% or 100%."""
    return "-" if rate is None else format(rate, ".3%" if 0 < min(rate, 1 - rate) < 0.01 else ".2%")


class _AboveTheBars(logging.StreamHandler[TextIO]):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        with tqdm.external_write_mode(self.stream, nolock=True):
            super().emit(record)


def show_progress(once: bool = False) -> None:
    """Log to stderr as the command does. Without this call, Python's own logging settings apply.

    With `once`, a warning is never repeated.
    """
    handler, warned = _AboveTheBars(), set[str]()

    def is_new(record: logging.LogRecord) -> bool:
        """Several steps of one command may have the same warning to give."""
        was_given = record.getMessage() in warned
        warned.update([record.getMessage()] if record.levelno == logging.WARNING and once else [])
        return not was_given

    handler.addFilter(is_new)
    log.handlers = [handler]
    log.setLevel(logging.INFO)
    log.propagate = False
