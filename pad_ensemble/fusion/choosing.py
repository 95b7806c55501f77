"""Choosing members for the rules that let any one of them decide a sample, and so let the weakest decide."""

from collections.abc import Callable, Sequence

from pad_ensemble.core.arrays import Flags, Floats
from pad_ensemble.fusion.error_counts import clearly_fewer, errors_at_eer, errors_near
from pad_ensemble.fusion.normalisers import Normalised, fit_normalisers
from pad_ensemble.fusion.scores import ValScores
from pad_ensemble.metrics import Metric

# A member is far weaker if it clearly has more errors than a multiple of the best one's, plus a share of all rows.
WEAK_RATIO, WEAK_SHARE = 2, 0.05
FEWEST, MOST = 2, 8
# In standard deviations. The few were picked on the rows that they are compared on, so they must win by more.
EVIDENCE = 2


def chosen_members(
    val: ValScores, metric: Metric, fused_from: Callable[[Sequence[str]], Floats]
) -> tuple[list[str], list[str]]:
    """Those to keep, and sentences on who was left out and why. `fused_from` fits the rule, and applies it to val.

    Many strong members beat a few, so all stay unless one is far weaker, or the few make clearly fewer errors.
    The best is left alone where the rule clearly does better so.
    """
    counted: dict[frozenset[str], float] = {}

    def errors_of(members: Sequence[str]) -> float:
        if (key := frozenset(members)) not in counted:
            counted[key] = errors_near(fused_from(members), val.is_attack, metric)
        return counted[key]

    if len(val.members) == 1:
        return list(val.members), []
    logits = Normalised.of(val.scores, val.members, fit_normalisers("logit", val)).values
    alone = {member: errors_at_eer(column, val.is_attack) for member, column in zip(val.members, logits.T, strict=True)}
    least, count = min(alone.values()), len(logits)
    weak = [
        member for member, errors in alone.items() if clearly_fewer(WEAK_RATIO * least + WEAK_SHARE * count, errors)
    ]
    few = [val.members[column] for column in _best_together(logits, val.is_attack, metric)]
    best = few[:1]
    if not weak and not clearly_fewer(errors_of(few), errors_of(val.members), EVIDENCE):
        few = list(val.members)
    else:  # A weak member can help the mean, which gives it little say, and still spoil the rule.
        few = few[: _shortest([errors_of(few[:size]) for size in range(FEWEST, len(few) + 1)])]
    if clearly_fewer(errors_of(best), errors_of(few), EVIDENCE):
        few = best
    reasons = {
        f"an EER far above the best member's {least / count:.1%}": [
            f"{member} ({alone[member] / count:.1%})" for member in weak if member not in few
        ],
        "not clearly helping those that are kept": [member for member in val.members if member not in (*few, *weak)],
    }
    return few, [f"Left out for {reason}: {', '.join(names)}." for reason, names in reasons.items() if names]


def _best_together(values: Floats, is_attack: Flags, metric: Metric) -> list[int]:
    """Each step adds the column that helps their mean most."""
    order: list[int] = []
    errors = []
    while len(order) < min(values.shape[1], MOST):
        total = values[:, order].sum(axis=1)
        others = [column for column in range(values.shape[1]) if column not in order]
        count, column = min((errors_near(total + values[:, each], is_attack, metric), each) for each in others)
        order.append(column)
        errors.append(count)
    return order[: _shortest(errors[FEWEST - 1 :])]


def _shortest(errors: Sequence[float]) -> int:
    """Given the errors of ever longer lists of members, the length of the first that no other clearly beats."""
    return next(size for size, count in enumerate(errors, start=FEWEST) if not clearly_fewer(min(errors), count))
