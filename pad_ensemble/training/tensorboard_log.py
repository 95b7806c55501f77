"""A run's curves for TensorBoard, where that is installed."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

# Takes the step and the figures at it.
Record = Callable[[int, Mapping[str, float]], None]


@contextmanager
def tensorboard_log(folder: Path | None, steps_done: int) -> Iterator[Record]:
    """What an earlier run logged past `steps_done` is no longer shown. Without a folder, nothing is written."""
    if folder is None or not find_spec("tensorboard"):
        yield lambda step, figures: None
        return
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(str(folder), purge_step=steps_done + 1, flush_secs=10) as writer:

        def record(step: int, figures: Mapping[str, float]) -> None:
            for name, value in figures.items():
                writer.add_scalar(name, value, step)

        yield record
