"""`compare`: the difference between two members or fusions on the same samples, and where they disagree."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pad_ensemble.core.arrays import Flags, Floats
from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.roles import HELD_OUT
from pad_ensemble.core.wording import option
from pad_ensemble.data.notebook import Tabular, frame_of
from pad_ensemble.members.fused import fitted_on
from pad_ensemble.members.held_out import held_out, named_held_out
from pad_ensemble.members.leaks import leaks_into
from pad_ensemble.members.measuring import Judged, Scored, scored_as_named
from pad_ensemble.members.member import Member
from pad_ensemble.members.naming import member_or_fusion
from pad_ensemble.members.out_of_fold import out_of_fold_scores
from pad_ensemble.members.roster import Roster
from pad_ensemble.metrics import Metric, eer_threshold, measure
from pad_ensemble.metrics.bootstrap import central_95, excludes_zero
from pad_ensemble.metrics.metric import chosen_metric
from pad_ensemble.metrics.steady import steady_draws, steady_value
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import Fusion
from pad_ensemble.workspace.selections import Selection

FIGURES = ("metric", "auc", "eer", "apcer", "bpcer", "acer")


@dataclass(frozen=True)
class Difference:
    first: float
    second: float
    # The first less the second, and its paired 95% interval.
    difference: float
    low: float
    high: float
    is_clear: bool


@dataclass(frozen=True)
class Comparison(Tabular):
    first: str
    second: str
    split: str
    samples: int
    metric: Metric
    # What the bootstrap draws: "subject", "video" or "sample".
    resampled: str
    figures: dict[str, Difference]
    # By the metric. None where the two cannot be told apart.
    better: str | None
    # A row for each sample that they decide differently, with its label, both scores and who is right.
    disagreements: pd.DataFrame
    # From which score each calls a sample an attack.
    thresholds: tuple[float, float]
    notes: list[str]

    @property
    def verdict(self) -> str:
        if self.better is None:
            return f"{self.first} and {self.second} cannot be told apart by {self.metric} on {self.split}."
        return f"{self.better} is better by {self.metric} on {self.split}."

    def to_frame(self) -> pd.DataFrame:
        return frame_of([{"figure": name, **vars(each)} for name, each in self.figures.items()], "figure")

    def remarks(self) -> list[str]:
        return [f"The first is {self.first}, and the second {self.second}.", self.verdict, *self.notes]


def compare(
    workspace: Workspace,
    first: str,
    second: str,
    split: str | None = None,
    metric: str | None = None,
    positive: str | None = None,
    seed: int = 0,
    device: str | None = None,
) -> Comparison:
    """Compare two members or fusions. By default on the rows that both have held out, with fusions out of fold."""
    named, notes = [member_or_fusion(workspace, name) for name in (first, second)], list[str]()
    if named[0] == named[1]:
        raise PadError(f"{first} and {second} are the same. Name two members or fusions.")
    fusions = [each for each in named if isinstance(each, Fusion)]
    rows = _rows(workspace, named, split).labelled()
    current = workspace.find_fusion(workspace.current_fusion) if workspace.current_fusion else None
    fitted_for = next((each.metric for each in (*fusions, current) if each), None)
    wanted = chosen_metric(workspace.splits.dataset().metric, metric, positive, fitted_for)
    models, readable = scored_as_named(workspace, named, rows, device)
    if not readable.all():
        notes.append(f"{np.sum(~readable):,} unreadable images are in none of these figures.")

    folded = [_out_of_fold(workspace, each, rows, notes) for each in named]
    counts = np.all([~np.isnan(each[0]) for each in folded if each is not None], axis=0)
    judged = models[0].reported if counts.all() else Judged(rows.samples[counts])
    is_held_out = split in (None, HELD_OUT) or any(each is not None for each in folded)
    if is_held_out and wanted.name == "tpr":
        notes.append("TPR is the mean over neighbouring thresholds, as in the out-of-fold figure of a fusion.")
    (values, draws), (other_values, other_draws) = (
        _measured(model, scores, counts, judged, wanted, is_held_out, seed)
        for model, scores in zip(models, folded, strict=True)
    )
    figures = {}
    for name in FIGURES:
        gaps, gap = draws[name] - other_draws[name], values[name] - other_values[name]
        figures[name] = Difference(values[name], other_values[name], gap, *central_95(gaps), excludes_zero(gaps))
    first_is_better = (figures["metric"].low > 0) == wanted.higher_is_better
    members = Roster(workspace).named(name for each in named for name in getattr(each, "members", [each.name]))
    return Comparison(
        first,
        second,
        rows.name,
        len(judged.samples),
        wanted,
        judged.resampled(rows.name, notes),
        figures,
        (first if first_is_better else second) if figures["metric"].is_clear else None,
        _disagreements(models, [first, second]),
        (models[0].threshold, models[1].threshold),
        list(dict.fromkeys(notes + leaks_into(workspace, rows, members, fusions))),
    )


def _rows(workspace: Workspace, named: Sequence[Member | Fusion], split: str | None) -> Selection:
    if split not in (None, HELD_OUT):
        return workspace.splits.select_test(split)
    first, second = (
        (fitted_on(workspace, each) if isinstance(each, Fusion) else held_out(workspace, [each])).splits
        for each in named
    )
    if not (shared := [each for each in first if each in second]):
        raise PadError(
            f"No rows are held out by both {first_few(each.name for each in named)}. Give {option('split')}."
        )
    return named_held_out(workspace, shared)


def _out_of_fold(workspace: Workspace, model: Member | Fusion, rows: Selection, notes: list[str]) -> Floats | None:
    """For a fusion that was fitted on these rows, which its own scores would flatter."""
    if not isinstance(model, Fusion) or model.fitted_on.keys().isdisjoint(split.name for split in rows.splits):
        return None
    if (
        any(split.name not in model.fitted_on for split in rows.splits)
        or (scores := out_of_fold_scores(workspace, model)) is None
    ):
        notes.append(f"{model.name} was fitted on these rows, so these figures flatter it.")
        return None
    notes.append("A fusion's figures are out of fold. Its decisions on single samples are as it was fitted.")
    ends = np.cumsum([workspace.splits[name].samples for name in model.fitted_on])[:-1]
    by_split = dict(zip(model.fitted_on, np.split(scores, ends, axis=1), strict=True))
    return np.hstack([by_split[split.name] for split in rows.splits])


def _measured(
    model: Scored, folded: Floats | None, counts: Flags, judged: Judged, metric: Metric, steadied: bool, seed: int
) -> tuple[dict[str, float], dict[str, Floats]]:
    """Each figure, and its value on each draw of the bootstrap."""
    is_attack, types, drawn = judged.is_attack, judged.attack_types, judged.resamples(seed)
    kept = slice(None) if counts.all() else counts
    repeats = (model.scores[None] if folded is None else folded)[:, kept]
    hard = None if model.hard_cases is None or folded is not None else model.hard_cases[kept]
    values, draws = [], []
    for scores in repeats:
        threshold = model.threshold if folded is None else eer_threshold(scores, is_attack)
        values.append(vars(measure(scores, is_attack, metric, threshold, types, hard)))
        draws.append(drawn.figures(scores, metric, threshold, types, hard))
    mean_values = {name: float(np.mean([each[name] for each in values])) for name in FIGURES}
    mean_draws = {name: np.mean([each[name] for each in draws], axis=0) for name in FIGURES}
    if steadied and metric.name == "tpr":
        mean_values["metric"] = steady_value(repeats, is_attack, metric)
        mean_draws["metric"] = steady_draws(repeats, drawn, metric)
    return mean_values, mean_draws


def _disagreements(models: Sequence[Scored], names: Sequence[str]) -> pd.DataFrame:
    """Those whose scores lie furthest apart come first."""
    first, second = models
    differ, samples = first.is_wrong != second.is_wrong, first.reported.samples
    table = samples.loc[differ, [name for name in ("id", "label", "subject", "attack_type") if name in samples]]
    table = table.assign(
        first=first.scores[differ],
        second=second.scores[differ],
        right=np.where(first.is_wrong[differ], names[1], names[0]),
    )
    gaps = np.abs(pd.Series(first.scores).rank() - pd.Series(second.scores).rank()).to_numpy()[differ]
    return table.iloc[np.argsort(-gaps, kind="stable")].reset_index(drop=True)
