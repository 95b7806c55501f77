"""`fuse` and `evaluate`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

import pad_ensemble as pad
from pad_ensemble.cli import options as o
from pad_ensemble.cli.printing import show, table, with_interval
from pad_ensemble.core.errors import first_few
from pad_ensemble.core.progress import log, percent
from pad_ensemble.recipes.files import parse_changes

if TYPE_CHECKING:
    from pad_ensemble.members.measuring import Result
    from pad_ensemble.metrics import Metric
    from pad_ensemble.metrics.domains import ByDomain
    from pad_ensemble.stages.evaluate import Evaluation
    from pad_ensemble.workspace.records import Fusion


def fuse(
    strategy: Annotated[str, Option(help="A built-in strategy (see list) or a TOML recipe.")] = "auto",
    members: Annotated[str | None, Option(metavar="A,B", help="By default, all but distilled students.")] = None,
    exclude: Annotated[str | None, Option(metavar="A,B", help="Members to leave out.")] = None,
    metric: o.MetricText = None,
    positive: o.Positive = None,
    normalise: Annotated[
        Literal["min-max", "rank", "logit", "spread"] | None, Option(help="How members are brought to 0-1.")
    ] = None,
    k: Annotated[int | None, Option("--k", help="For pso-topk: how many of a sample's top scores count.")] = None,
    exact: Annotated[bool, Option("--exact", help="For main-aux: give exactly 0, 0.1 and 1, ties and all.")] = False,
    changes: o.Changes = None,
    name: Annotated[str | None, Option("--as", metavar="NAME", help="The name to keep it under.")] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Also write the submission CSV.")] = None,
    split: o.TestSplit = None,
    data: Annotated[
        str | None, Option(metavar="A,B", help="The sources to fit on. By default, the members' own.")
    ] = None,
    seed: o.Seed = 0,
    device: o.Device = None,
    trust_code: o.TrustCode = False,
    workspace: o.WorkspaceFolder = None,
    as_json: o.Json = False,
) -> None:
    """Fit a fusion on held-out scores, and make it the current one."""
    flags = {
        key: value
        for key, value in {"normalise": normalise, "k": k, "exact": exact or None}.items()
        if value is not None
    }
    options = pad.FuseOptions(
        members=o.comma_separated(members),
        metric=metric,
        positive=positive,
        changes=parse_changes(changes or []) | flags,
        seed=seed,
        device=device,
        data=o.comma_separated(data),
        exclude=o.comma_separated(exclude),
    )
    opened = pad.Workspace(workspace, trust_code)
    if out is None:
        show(pad.fuse(opened, strategy, name, options), as_json, fused_lines)
        return
    from pad_ensemble.stages.submit import checked_format

    submitting = pad.SubmitOptions(splits=o.comma_separated(split), device=device)
    checked_format(opened, out, submitting)
    fusion = pad.fuse(opened, strategy, name, options)
    show(fusion, as_json, fused_lines)
    # By name, since another command may have made its own fusion current by now.
    submission = pad.submit(opened, out, replace(submitting, fusion=fusion.name))
    log.info(f"Wrote {submission.rows:,} scores to {submission.file}")


def evaluate(
    split: Annotated[
        str | None, Option(metavar="NAME", help="By default, the labelled test split, or else held-out.")
    ] = None,
    members: Annotated[str | None, Option(metavar="A,B", help="Only these, and the fusions of them.")] = None,
    metric: o.MetricText = None,
    positive: o.Positive = None,
    by: Annotated[Literal["domain"] | None, Option(help="Add a row for each camera or data set.")] = None,
    refit: Annotated[bool, Option(help="Refit the fusion without each member, to show its contribution.")] = True,
    seed: o.Seed = 0,
    device: o.Device = None,
    trust_code: o.TrustCode = False,
    workspace: o.WorkspaceFolder = None,
    as_json: o.Json = False,
) -> None:
    """Measure members and fusions, at thresholds from held-out rows."""
    opened, names = pad.Workspace(workspace, trust_code), o.comma_separated(members)
    evaluation = pad.evaluate(
        opened, split, metric, positive, members=names, seed=seed, device=device, refit=refit, by=by
    )
    show(evaluation, as_json, evaluation_lines)


def fused_lines(fused: Fusion) -> Iterator[str]:
    figures = fused.figures
    yield f"{fused.name}: fusion of {first_few(fused.members, 12)}"
    yield from fused.notes
    if weights := [f"{name} {weight:.3f}" for name, weight in fused.weights.items() if weight >= 0.0005]:
        yield f"Weights: {', '.join(weights)}"
    if fused.branches:
        yield f"Held-out samples by branch: {', '.join(f'{name} {count:,}' for name, count in fused.branches.items())}"
    yield ""
    names = {
        "fitted": "fitted on all of them",
        "best_member_figure": f"best member ({figures.best_member})",
        "plain_mean": "plain mean",
    }
    is_tpr, out_of_fold = fused.metric.name == "tpr", with_interval(figures.out_of_fold, figures.interval)
    rows = [
        ["out of fold", out_of_fold, "-" if is_tpr else ""],
        *(
            [name, percent(figures.steadied.get(key)), percent(getattr(figures, key)) if is_tpr else ""]
            for key, name in names.items()
        ),
    ]
    title = f"TPR around FPR {fused.metric.fpr:g}" if is_tpr else str(fused.metric)
    yield from table(
        [f"{fused.samples:,} held out", title, f"at that very FPR ({fused.metric.positive} positive)"], rows
    )
    if figures.resampled:
        yield f"Choose by the out-of-fold figure. In brackets: its 95% interval, by {figures.resampled}."
    yield from (f"Leak: {leak}" for leak in fused.leaks)


def evaluation_lines(evaluation: Evaluation) -> Iterator[str]:
    metric = evaluation.metric
    yield f"{evaluation.split}, {metric.positive} positive. Error rates are at each one's held-out EER threshold."
    yield f"In brackets: 95% bootstrap intervals, by {evaluation.resampled}. * marks the current fusion.\n"
    yield from _figures_table(evaluation, "per sample", evaluation.results)
    yield from (f"Leak: {leak}" for leak in evaluation.leaks)
    yield from ["", *_counts_table(_best_first(evaluation.results, metric))]
    for result in evaluation.results:
        if result.by_domain:
            yield from ["", *_domain_table(result.name, result.by_domain)]
    if evaluation.per_video:
        yield from ["", *_figures_table(evaluation, "per video", evaluation.per_video)]
    if types := list(evaluation.results[0].figures.apcer_by_type):
        rows = [[each.name, *map(percent, each.figures.apcer_by_type.values())] for each in evaluation.results]
        yield from ["", *table(["APCER by attack type", *types], rows)]
    if (whole := evaluation.with_all) is not None:
        rows = [[name, percent(value), f"{100 * (value - whole):+.3f}"] for name, value in evaluation.without.items()]
        yield from [
            "",
            *table([f"{evaluation.current}, refitted without", f"{metric}, held out", "change in points"], rows),
        ]
    if evaluation.notes:
        yield from ["", *evaluation.notes]


def _best_first(results: Sequence[Result], metric: Metric) -> list[Result]:
    return sorted(results, key=lambda each: each.figures.metric, reverse=metric.higher_is_better)


def _counts_table(results: Sequence[Result]) -> list[str]:
    def of(count: int, total: int) -> str:
        return f"{count:,} of {total:,}"

    rows = [
        [
            each.name,
            of(each.figures.accepted_attacks, each.figures.attacks),
            of(each.figures.rejected_lives, each.figures.lives),
            each.uncertain or "",
            f"{each.declined.lives:,} live, {each.declined.attacks:,} attacks" if each.declined else "",
        ]
        for each in results
    ]
    return table(["counts", "attacks let in", "live turned away", "uncertain", "of poor quality"], rows)


def _domain_table(name: str, measured: ByDomain) -> list[str]:
    def cells(rates: Mapping[str, float | None]) -> list[str]:
        area = "-" if rates["auc"] is None else f"{rates['auc']:.4f}"
        return [*(percent(rates[rate]) for rate in ("apcer", "bpcer", "acer")), area]

    rows = [[domain, each.lives, each.attacks, *cells(vars(each))] for domain, each in measured.domains.items()]
    rows += [["mean", "", "", *cells(measured.mean)], ["worst", "", "", *cells(measured.worst)]]
    return table([f"{name}, by domain", "live", "attack", "APCER", "BPCER", "ACER", "AUC"], rows)


def _figures_table(evaluation: Evaluation, title: str, results: Sequence[Result]) -> list[str]:
    metric = evaluation.metric
    rows = [
        [
            result.name + (" *" if (result.kind, result.name) == ("fusion", evaluation.current) else ""),
            "" if metric.name == "acer" else with_interval(result.figures.metric, result.intervals["metric"]),
            with_interval(result.figures.acer, result.intervals["acer"]),
            *map(percent, (result.figures.apcer, result.figures.bpcer)),
            "" if metric.name == "auc" else f"{result.figures.auc:.4f}",
            "" if metric.name == "eer" else percent(result.figures.eer),
            percent(result.figures.apcer_worst) if result.figures.apcer_by_type else "",
            result.kind,
        ]
        for result in _best_first(results, metric)
    ]
    acer = "ACER-worst" if metric.worst_type else "ACER"
    return table([title, str(metric), acer, "APCER", "BPCER", "AUC", "EER", "worst type", "kind"], rows)
