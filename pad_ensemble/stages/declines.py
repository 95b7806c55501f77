"""How many samples `predict` would decline to judge. Error rates take every score, so this stands beside them."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from pad_ensemble.core.errors import PadError
from pad_ensemble.data.manifest import attack_flags
from pad_ensemble.inference.quality import Declined, declined, strictest
from pad_ensemble.stages.trained import quality_limits
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import Split

Key = TypeVar("Key")


def declines(
    workspace: Workspace, split: Split, members_of: Mapping[Key, Sequence[str]], notes: list[str]
) -> dict[Key, Declined]:
    """For each member or fusion that `predict` can run. What keeps them from being counted is added to `notes`."""
    limits = {name: quality_limits(member) for name, member in workspace.members.all().items() if member.training}
    runnable = {key: names for key, names in members_of.items() if limits.keys() >= set(names)}
    if split.faceless and split.origin != "made" and split.name != "train":
        notes.append(
            f"{split.faceless:,} images have no box, and count in these figures by the score of the whole frame."
        )
    if not runnable:
        return {}
    try:
        measures, readable = workspace.splits.measures(split), workspace.splits.store(split).holds("rgb")
    except PadError as problem:
        notes.append(f"Faces of poor quality are not counted: {problem}")
        return {}
    is_attack, counts = attack_flags(workspace.splits.samples(split)), {}
    for key, names in runnable.items():
        poor = readable & declined(measures, strictest(limits[name] for name in names))
        counts[key] = Declined(lives=int((poor & ~is_attack).sum()), attacks=int((poor & is_attack).sum()))
    return counts
