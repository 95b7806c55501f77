"""Whether a member can score a split: the one place that decides it."""

from collections.abc import Iterable, Sequence

from pad_ensemble.core.errors import first_few
from pad_ensemble.core.wording import change, command, option, switch
from pad_ensemble.imaging.views import Views
from pad_ensemble.inference.facts import MemberFacts
from pad_ensemble.members.member import Member
from pad_ensemble.members.roster import Roster
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import Split


def why_unscorable(workspace: Workspace, member: Member, splits: Iterable[Split]) -> str | None:
    """None if its scores of all these splits are cached or can be computed."""
    if member.is_stale(workspace.splits.dataset()):
        return f"{member.name} is out of date, as its train or val has changed. Retrain it with {switch('force')}."
    for split in splits:
        if Roster(workspace).has_scores(member, split):
            continue
        if (facts := member.facts()) is None:
            return (
                f"There are no scores for today's {split.name} split from {member.name}. Add them with "
                f"{command('import-scores', option('split', split.name))}."
            )
        if reason := why_unfit(workspace, facts, split):
            return reason
    return None


def scorable(
    workspace: Workspace, members: Iterable[Member], splits: Sequence[Split], notes: list[str]
) -> list[Member]:
    """Those that can score the splits. The others are named in `notes`."""
    reasons = [(member, why_unscorable(workspace, member, splits)) for member in members]
    if left_out := [(member.name, reason) for member, reason in reasons if reason]:
        notes.append(f"Left out: {first_few(name for name, _ in left_out)}. {left_out[0][1]}")
    return [member for member, reason in reasons if not reason]


def why_unfit(workspace: Workspace, facts: MemberFacts, split: Split) -> str | None:
    """What keeps a split's images from being like those that a member knows."""
    if not split.modalities:
        return f"The {split.name} split has scores but no images for {facts.name}. Add them with prepare."
    if reason := why_misframed(facts, split):
        return reason
    if reason := why_too_tight(workspace, facts.name, facts.views, split):
        return reason
    if reason := why_lacking(workspace, facts.name, facts.views.planes, split):
        return reason
    store = workspace.splits.store(split)
    for modality in facts.views.planes:
        if (bits := store.bit_depth(modality, split.name)) != (known := facts.levels[modality].bits):
            return f"{facts.name} trains on {known}-bit {modality}, and that of {split.name} is {bits}-bit."
    return None


def why_too_tight(workspace: Workspace, member: str, views: Views, split: Split) -> str | None:
    if not views.margin or split.has_context or workspace.splits.store(split).has_whole_frames():
        return None
    return (
        f"{member} needs a margin of {views.margin:g} around the face, which {split.name} lacks. Prepare that split "
        f"from whole frames, with boxes or {switch('detect')}. For tight crops, train a member with "
        f"{change('views.margin', 0)}."
    )


def why_misframed(facts: MemberFacts, split: Split) -> str | None:
    if not (facts.on_boxes and split.framing == "unstated" and split.modalities):
        return None
    return (
        f"{facts.name} knows faces by their boxes, and {split.name} has none. Prepare it with {switch('cropped')} "
        f"if its images are face crops, or with {option('boxes', 'FILE')} or {switch('detect')} if they "
        "are whole frames, which would get wrong scores as they are."
    )


def why_lacking(workspace: Workspace, member: str, modalities: Iterable[str], split: Split) -> str | None:
    store, ids = workspace.splits.store(split), workspace.splits.rows(split)["id"]
    for modality in modalities:
        if modality not in split.modalities:
            return f"{member} needs {modality} images, and {split.name} has none. List them in a column '{modality}'."
        if (lacking := store.holds("rgb") & ~store.holds(modality)).any():
            return f"{member} needs {modality} images, and these of {split.name} have none: {first_few(ids[lacking])}."
    return None
