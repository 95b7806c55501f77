"""Choosing the split that a command means."""

from pad_ensemble.core.errors import PadError
from pad_ensemble.data.words import split_name
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import Split


def chosen_test_split(workspace: Workspace, name: str | None) -> Split:
    """The split named, or else the only test split."""
    names = workspace.splits.dataset().test_splits
    if name is None and len(names) > 1:
        raise PadError(f"There are several test splits ({', '.join(names)}). Choose one with --split.")
    return workspace.splits[split_name(name) if name else next(iter(names), "test")]


def labelled(split: Split) -> Split:
    """The split, once it is sure that error rates can be measured on it."""
    if not split.is_labelled:
        count = split.samples - split.live - split.attack
        raise PadError(
            f"{count:,} of the {split.samples:,} samples of {split.name} have no label, and this needs them all."
        )
    if not (split.live and split.attack):
        raise PadError(
            f"The {split.name} split has no {'attack' if split.live else 'live'} samples, and this needs both classes."
        )
    return split
