"""What an import makes of one member: its record, and whether anything of an older one gives way."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from pad_ensemble.core.arrays import Floats
from pad_ensemble.core.errors import DamagedFile, PadError, first_few
from pad_ensemble.core.fingerprints import fingerprint
from pad_ensemble.core.roles import VAL, source_and_role
from pad_ensemble.core.wording import option
from pad_ensemble.data.headers import column_key
from pad_ensemble.data.score_columns import ScoreColumn
from pad_ensemble.data.score_tables import PLAIN_NAMES
from pad_ensemble.fusion import Scale
from pad_ensemble.members.kinds.imported import Imported
from pad_ensemble.members.member import Member
from pad_ensemble.members.roster import Roster
from pad_ensemble.workspace import Workspace

Higher = Literal["attack", "live"]


@dataclass(frozen=True)
class Change:
    """What an import does to one member. The scores are attack-high, one for each sample of each split."""

    old: Member | None
    new: Imported
    scores: dict[str, Floats]
    replaces: bool


def imported_member(
    name: str, old: Member | None, scale: Scale, digests: Mapping[str, str], out_of_fold: Collection[str]
) -> tuple[Imported, bool]:
    """`digests` are of the new scores of each split, and `out_of_fold` the train splits that they hold out."""
    kept, kept_out_of_fold, replaces = {}, set(), old is not None
    if isinstance(old, Imported) and old.scale == scale:
        changed = [split for split, digest in digests.items() if old.imported.get(split, digest) != digest]
        replaces = bool(changed)
        # Other val scores come from another model, and the older scores of other splits are not that model's.
        if not any(source_and_role(split)[1] == VAL for split in changed):
            kept, kept_out_of_fold = old.imported, set(old.out_of_fold) - set(changed)
    imported = kept | dict(digests)
    return Imported(
        name=name,
        fingerprint=fingerprint(imported.get(VAL), scale),
        scale=scale,
        imported=imported,
        out_of_fold=tuple(sorted({*kept_out_of_fold, *out_of_fold})),
    ), replaces


def with_direction(
    new: Imported, old: Member | None, source: ScoreColumn, splits: Collection[str], higher: Higher
) -> Imported:
    """One model's files all point one way. Without labels, nothing else would show that a split is upside down."""
    keeps_other_splits = bool(new.imported.keys() - set(splits))
    if not (isinstance(old, Imported) and keeps_other_splits and old.higher):
        return new.model_copy(update={"higher": higher})
    # The name of the column, or the very scores that are stored, can vouch for another direction.
    vouched = PLAIN_NAMES.get(column_key(source.name)) or all(
        old.imported.get(each) == new.imported[each] for each in splits
    )
    if higher != old.higher and not vouched:
        raise PadError(
            f"The other scores of {new.name} were imported with {option('higher', old.higher)}, and these with "
            f"{option('higher', higher)}. Use the same for both. If {source.table.file} does differ, head its scores "
            f"p_{higher}."
        )
    return new.model_copy(update={"higher": old.higher})


def save_change(workspace: Workspace, change: Change) -> str:
    """Gives "added", "replaced" or "unchanged"."""
    roster, member = Roster(workspace), change.new
    splits = [workspace.splits[name] for name in change.scores]
    if member == change.old:
        with suppress(DamagedFile):
            for split in splits:
                roster.scores(member, split)
            return "unchanged"
    with workspace.member_folders.lock(member.name):
        require_unchanged(roster.find(member.name), change.old, f"Member {member.name}")
        for split in splits:
            # Each frame of a clip gets the clip's score.
            roster.save_scores(
                member, split, change.scores[split.name][workspace.splits.joined(split.name, [split]).sample_of_row]
            )
        roster.save(member)
    return "replaced" if change.replaces else "added"


def require_unchanged(now: object, when_checked: object, what: str) -> None:
    if now != when_checked:
        raise PadError(f"{what} was changed by another command in the meantime. Run this one again.")


def dropped_scores(changes: Sequence[Change]) -> list[str]:
    losers: dict[str, list[str]] = {}
    for change in changes:
        for split in (
            sorted(change.old.imported.keys() - change.new.imported.keys()) if isinstance(change.old, Imported) else ()
        ):
            losers.setdefault(split, []).append(change.new.name)
    return [
        f"The older {split} scores of {first_few(names)} were dropped with what they belong to. Import new ones."
        for split, names in losers.items()
    ]
