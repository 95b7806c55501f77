"""A fusion's out-of-fold scores, kept beside it so that others can be compared with it sample by sample."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from pad_ensemble.core.arrays import Codes, Floats
from pad_ensemble.core.checksums import arrays_to_bytes, read_arrays
from pad_ensemble.core.errors import DamagedFile, PadError, first_few
from pad_ensemble.core.files import write_bytes
from pad_ensemble.core.fingerprints import fingerprint
from pad_ensemble.fusion import ValScores, out_of_fold
from pad_ensemble.members.fused import fitted_on
from pad_ensemble.members.fusions import why_stale
from pad_ensemble.members.held_out import val_scores
from pad_ensemble.members.roster import Roster
from pad_ensemble.metrics.bootstrap import Resamples, excludes_zero
from pad_ensemble.metrics.steady import steady_draws
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import Fusion

MOST_RIVALS = 6


def out_of_fold_scores(workspace: Workspace, fusion: Fusion) -> Floats | None:
    """repeats x the samples that it was fitted on. One that did not count has NaN. None if they are too few."""
    if (kept := _kept(workspace, fusion)) is not None:
        return kept
    rows = fitted_on(workspace, fusion)
    val = val_scores(workspace, Roster(workspace).named(fusion.members), rows).rows(
        rows.counted(fusion.settings.balance)
    )
    scores = out_of_fold(fusion.settings, val, fusion.metric, fusion.seed)
    return None if scores is None else keep_out_of_fold(workspace, fusion, scores)


def keep_out_of_fold(workspace: Workspace, fusion: Fusion, scores: Floats) -> Floats:
    """`scores` are of the rows that counted in its fit. Gives them as `out_of_fold_scores` does."""
    rows = fitted_on(workspace, fusion)
    table = np.full((len(scores), rows.count), np.nan)
    table[:, rows.counted(fusion.settings.balance)] = scores
    if (stored := workspace.find_fusion(fusion.name)) is None or stored.pinned_name != fusion.pinned_name:
        return table  # It lives on only in a submission's record, and the file is its successor's.
    with suppress(PadError):  # In a read-only workspace, they are worked out each time.
        write_bytes(
            workspace.out_of_fold_file(fusion.name), arrays_to_bytes({"scores": table}, of=_key(workspace, fusion))
        )
    return table


def verdicts_on_rivals(
    workspace: Workspace, fusion: Fusion, val: ValScores, counted: Codes | slice, drawn: Resamples, draws: Floats
) -> Iterator[str]:
    """How a fusion's out-of-fold figure, of which these are the draws, stands to those of the best others."""
    members, dataset, metric = Roster(workspace).all(), workspace.splits.dataset(), fusion.metric
    rivals = [
        each
        for each in workspace.fusions().values()
        if each.name != fusion.name
        and (each.metric, each.fitted_on, each.settings.balance) == (metric, fusion.fitted_on, fusion.settings.balance)
        and not why_stale(each, members, dataset)
    ]
    sign, verdicts = 1 if metric.higher_is_better else -1, dict[str, list[str]]()
    for rival in sorted(rivals, key=lambda each: -sign * (each.figures.out_of_fold or 0))[:MOST_RIVALS]:
        if (scores := _kept(workspace, rival)) is not None:
            gain = sign * (draws - steady_draws(scores[:, counted], drawn, metric, val.attack_types))
            clear = "is better than" if gain.mean() > 0 else "is worse than"
            verdicts.setdefault(clear if excludes_zero(gain) else "cannot be told apart from", []).append(rival.name)
    for verdict, names in verdicts.items():
        yield f"Out of fold, {fusion.name} {verdict} {first_few(names, MOST_RIVALS)}."


def _kept(workspace: Workspace, fusion: Fusion) -> Floats | None:
    with suppress(DamagedFile):
        arrays, metadata = read_arrays(workspace.out_of_fold_file(fusion.name), "")
        return arrays["scores"] if metadata["of"] == _key(workspace, fusion) else None
    return None


def _key(workspace: Workspace, fusion: Fusion) -> str:
    return fingerprint(fusion.pinned_name, [workspace.splits[name].order for name in fusion.fitted_on])
