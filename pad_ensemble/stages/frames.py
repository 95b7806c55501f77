"""Scores and errors as DataFrames, for notebooks and programs."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pad_ensemble.core.errors import PadError
from pad_ensemble.core.progress import log
from pad_ensemble.data.score_tables import FACTS
from pad_ensemble.members.fused import fused_scores, holding_out, select
from pad_ensemble.members.fusions import usable_fusion
from pad_ensemble.members.measuring import scored_as_named
from pad_ensemble.members.member import Member
from pad_ensemble.members.naming import member_or_fusion
from pad_ensemble.members.needs import scorable
from pad_ensemble.members.roster import Roster
from pad_ensemble.members.scores import member_scores
from pad_ensemble.stages.evaluate import measured_split
from pad_ensemble.workspace import Workspace


def score_table(
    workspace: Workspace, split: str | None = None, names: Sequence[str] = (), device: str | None = None
) -> pd.DataFrame:
    """A row for each sample, by id: what is known of it, then the p_attack of each member or fusion named.

    By default that is all members. It is the table that `import_scores` takes. An unreadable image has NaN.
    """
    rows, notes = select(workspace, split), list[str]()
    named = {name: member_or_fusion(workspace, name) for name in names}
    if not named:
        members = holding_out(workspace, Roster(workspace).all().values(), rows, notes)
        named = {member.name: member for member in scorable(workspace, members, rows.splits, notes)}
    if not named:
        raise PadError(" ".join([f"No member has scores on {rows.name}.", *notes]))
    for note in notes:
        log.warning(note)
    by_name = {name: each for name, each in named.items() if isinstance(each, Member)}
    scores = dict(zip(by_name, member_scores(workspace, list(by_name.values()), rows, device).T, strict=True))
    columns = {
        name: scores[name] if isinstance(each, Member) else fused_scores(workspace, each, rows, device)
        for name, each in named.items()
    }
    return pd.concat([_facts(rows.samples), pd.DataFrame(columns)], axis=1).set_index("id")


def error_table(
    workspace: Workspace, name: str | None = None, split: str | None = None, device: str | None = None
) -> pd.DataFrame:
    """The samples that a member or fusion gets wrong at its threshold, the surest mistakes first.

    By default those of the current fusion, on the split that `evaluate` would measure.
    """
    model = member_or_fusion(workspace, name) if name else usable_fusion(workspace)
    rows = measured_split(workspace, split, getattr(model, "members", [model.name]), []).labelled()
    (scored,), _ = scored_as_named(workspace, [model], rows, device)
    samples = scored.reported.samples
    table = _facts(samples).assign(p_attack=scored.scores, threshold=scored.threshold)
    table["error"] = np.where(scored.reported.is_attack, "attack let in", "live turned away")
    table = table.join(samples[["path"]]) if "path" in samples else table
    wrong = table[scored.is_wrong].set_index("id")
    return wrong.sort_values("p_attack", key=lambda scores: -(scores - scored.threshold).abs(), kind="stable")


def _facts(samples: pd.DataFrame) -> pd.DataFrame:
    return samples[[name for name in ("id", *FACTS) if name in samples]]
