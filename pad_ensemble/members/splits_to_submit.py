"""Which splits go into a leaderboard's file."""

from collections.abc import Sequence

from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.roles import HELD_OUT, MAIN_SOURCE, VAL
from pad_ensemble.core.wording import command, option
from pad_ensemble.data.readers import OPEN
from pad_ensemble.data.words import PUBLIC_VAL
from pad_ensemble.members.fused import select
from pad_ensemble.submissions import Format
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import Fusion
from pad_ensemble.workspace.selections import Selection


def chosen_splits(
    workspace: Workspace, names: Sequence[str], form: Format, notes: list[str], fusion: Fusion | None = None
) -> list[Selection]:
    """Unless it is asked for, the test split of an added source stays out of a leaderboard's file."""
    names = names or (_val_then_test(workspace, notes) if form.starts_with_val else ())
    chosen = list(dict.fromkeys(select(workspace, name, fusion=fusion) for name in names)) or [select(workspace, None)]
    first, *others = chosen[0].splits
    if others and not names:
        chosen = [workspace.splits.select(f"{first.source}/{first.role}")]
        notes.append(
            f"This is the {first.role} split of {first.source} alone. To add "
            f"{first_few(each.name for each in others)}, give {option('split', first.role)}."
        )
    if HELD_OUT not in names and (short := [split for each in chosen for split in each.splits if split.skipped]):
        raise PadError(
            f"{short[0].skipped:,} unreadable images were left out of {short[0].name}, so its rows would be "
            "incomplete. Fix them, or add its list as a test split "
            f"({command('prepare', 'LIST', option('split', 'NAME'))}) and use {option('unreadable-score')}."
        )
    return chosen


def _val_then_test(workspace: Workspace, notes: list[str]) -> list[str]:
    """Those that there are, as in a contest's first phase. Only a download's own val is known to be the organisers'."""
    dataset = workspace.splits.dataset()
    splits, is_download = dataset.in_use, dataset.layout not in ("", *OPEN)
    has_theirs = PUBLIC_VAL in splits or (is_download and VAL in splits and splits[VAL].origin == "source")
    if not has_theirs or set(dataset.test_splits) - {PUBLIC_VAL, "test"}:
        notes.append(
            f"This format holds the organisers' val and then test. Name the two with {option('split', 'A,B')}."
        )
        return []
    names = [name for name in (PUBLIC_VAL if PUBLIC_VAL in splits else VAL, "test") if name in splits]
    return [f"{MAIN_SOURCE}/{name}" if len(dataset.sources) > 1 else name for name in names]
