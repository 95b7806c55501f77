"""The runner: every stage of a pipeline, with each check that can fail made before the first member trains."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from queue import Queue
from typing import Any

from pad_ensemble.core.errors import PadError, first_few, unknown
from pad_ensemble.core.progress import log, show_progress
from pad_ensemble.fusion import check_direction
from pad_ensemble.recipes.files import is_recipe_file, recipe_name
from pad_ensemble.recipes.pipeline import PipelineRecipe, load_pipeline_recipe
from pad_ensemble.stages.evaluate import Evaluation, evaluate
from pad_ensemble.stages.fuse import Fused, FuseOptions, chosen_metric, fit_and_save, load_fusion_recipe, val_scores
from pad_ensemble.stages.jobs import Job, TrainOptions, finished_member, plan_job, typed_networks
from pad_ensemble.stages.prepare import PrepareOptions, prepare
from pad_ensemble.stages.splits import chosen_test_split
from pad_ensemble.stages.submit import (
    Submission,
    SubmitOptions,
    checked_format,
    load_format,
    settled_rows,
    submit_fusion,
)
from pad_ensemble.stages.train import build_trainer, run_job
from pad_ensemble.stages.trained import recipe_of, require_scorable, training_of, views_of
from pad_ensemble.training.devices import resolve_device
from pad_ensemble.training.ranks import Ranks
from pad_ensemble.workspace import Workspace, is_stale
from pad_ensemble.workspace.records import MemberRecord, Split

EVERY_MEMBER = "*"


@dataclass(frozen=True)
class RunOptions:
    prepare: PrepareOptions = field(default_factory=PrepareOptions)
    # Here each key of `changes` starts with a member's or a fusion's name, or with * for every member.
    train: TrainOptions = field(default_factory=TrainOptions)
    # With several, members train side by side, one on each.
    devices: Sequence[str] = ()
    metric: str | None = None
    positive: str | None = None
    split: str | None = None
    # By default, a file named submission in the workspace.
    out: Path | None = None
    unreadable_score: float | None = None


@dataclass(frozen=True)
class Outcome:
    members: list[MemberRecord]
    fusions: list[Fused]
    current: str
    # None where the test split has no labels, or there is none.
    evaluation: Evaluation | None
    submission: Submission | None


def run(
    workspace: Workspace,
    pipeline: str | Path | PipelineRecipe,
    source: str | Path | None = None,
    options: RunOptions | None = None,
) -> Outcome:
    """Prepare `source` (if given), train the members that are not yet finished, fuse, and submit."""
    options = options or RunOptions()
    recipe = pipeline if isinstance(pipeline, PipelineRecipe) else load_pipeline_recipe(pipeline)
    train = replace(options.train, device=options.devices[0]) if options.devices else options.train
    changes = _changes_by_name(recipe, recipe.set | dict(train.changes))
    # A pipeline that was made in Python is the user's own words. One from a file may be anyone's.
    typed = typed_networks(recipe.members if recipe is pipeline else (), train)
    jobs = [
        plan_job(workspace, each, None, replace(train, changes=changes[recipe_name(each)]), typed)
        for each in recipe.members
    ]
    for strategy in recipe.fusions:
        load_fusion_recipe(strategy, changes[recipe_name(strategy)])
    for device in options.devices:
        resolve_device(device)
    chosen_metric(workspace.splits.dataset().metric, options.metric, options.positive)
    out = options.out or workspace.root / f"submission{load_format(recipe.format).suffix}"
    submitting = SubmitOptions(recipe.format, unreadable_score=options.unreadable_score, device=train.device)
    form = checked_format(workspace, out, submitting)

    if source is not None:
        if out.exists() and Path(source).exists() and out.samefile(source):
            raise PadError(f"{out} is the source, which would be lost. Give --out another name.")
        prepare(workspace, source, options=replace(options.prepare, protect_members=not train.force))
    test = _test_split(workspace, options.split)
    if test and test.unreadable and options.unreadable_score is None:
        raise PadError(
            f"{test.unreadable:,} images of {test.name} cannot be read. Fix them, or add --unreadable-score P."
        )
    if test:
        settled_rows(workspace, [test], form)
    jobs = [
        job if is_recipe_file(each) else _as_finished(workspace, job)
        for each, job in zip(recipe.members, jobs, strict=True)
    ]
    for job in jobs:
        _preflight(workspace, job, test)
    members = _train_all(workspace, jobs, options.devices)

    fusing = FuseOptions(
        _sound(workspace, members), options.metric, options.positive, seed=train.seed, device=train.device
    )
    fitted = [
        fit_and_save(workspace, each, None, replace(fusing, changes=changes[recipe_name(each)]))
        for each in recipe.fusions
    ]
    fusions, best = [fused for _, fused in fitted], max(fitted, key=lambda pair: _merit(pair[1]))[0]
    workspace.make_current(best.name)
    if test is None:
        log.info("There is no test split to submit. Add one with: prepare LIST --split test")
        return Outcome(members, fusions, best.name, None, None)
    submission = submit_fusion(workspace, best, out, replace(submitting, splits=[test.name]))
    measurable = test.is_labelled and test.live and test.attack
    evaluation = (
        evaluate(workspace, test.name, members=fusing.members, seed=train.seed, device=train.device)
        if measurable
        else None
    )
    return Outcome(members, fusions, best.name, evaluation, submission)


def _changes_by_name(recipe: PipelineRecipe, changes: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    members = [recipe_name(member) for member in recipe.members]
    by_name: dict[str, dict[str, Any]] = {name: {} for name in [*members, *map(recipe_name, recipe.fusions)]}
    for key, value in changes.items():
        # A name may itself hold dots, as timm's do.
        owner = max((name for name in [EVERY_MEMBER, *by_name] if key.startswith(f"{name}.")), key=len, default=None)
        if owner is None:
            raise PadError(f"--set takes MEMBER.KEY=VALUE here. {unknown('member', key.partition('.')[0], by_name)}")
        for name in members if owner == EVERY_MEMBER else [owner]:
            by_name[name][key.removeprefix(f"{owner}.")] = value
    return by_name


def _as_finished(workspace: Workspace, job: Job) -> Job:
    """A finished member is reused with its own settings, unless this run asks for others by name."""
    member, options = workspace.members.find(job.name), job.options
    if options.force or not (member and member.training) or is_stale(member, workspace.splits.dataset()):
        return job
    kept = replace(job, recipe=options.applied_to(recipe_of(member), f"The settings of {job.name}"))
    other_schedule = options.schedule not in (None, member.training.schedule)
    if other_schedule or kept.recipe.network.name != job.recipe.network.name or kept.differences(member):
        return job
    if differences := job.differences(member):
        log.warning(f"{job.name} was not trained as this pipeline would train it: {first_few(differences)}.")
    return kept


def _test_split(workspace: Workspace, name: str | None) -> Split | None:
    names = workspace.splits.dataset().test_splits
    return chosen_test_split(workspace, name or ("test" if "test" in names else None)) if name or names else None


def _preflight(workspace: Workspace, job: Job, test: Split | None) -> None:
    """Build the member, which fetches its pretrained weights and checks its recipe against the data."""
    if member := finished_member(workspace, job):
        if test and not workspace.members.has_scores(member, test):
            require_scorable(workspace, job.name, views_of(member), training_of(member).levels, test)
    else:
        batches = build_trainer(workspace, job, Ranks(resolve_device("cpu"))).batches
        if test:
            require_scorable(workspace, job.name, batches.views, batches.levels, test)


def _train_all(workspace: Workspace, jobs: Sequence[Job], devices: Sequence[str]) -> list[MemberRecord]:
    if len(devices) < 2:
        return [run_job(workspace, job) for job in jobs]
    from joblib import Parallel, delayed
    from joblib.externals.loky.backend import get_context

    # Unlike "spawn", loky starts a process without running the user's script again.
    with get_context("loky").Manager() as manager:
        free: Queue[str] = manager.Queue()
        for device in devices:
            free.put(device)
        tasks = (
            delayed(_train_on_free_device)(workspace.root.resolve(), job, free, log.isEnabledFor(logging.INFO))
            for job in jobs
        )
        return Parallel(n_jobs=len(devices), batch_size=1)(tasks)


def _train_on_free_device(root: Path, job: Job, free: "Queue[str]", talkative: bool) -> MemberRecord:
    if talkative:
        show_progress()
    device = free.get()
    try:
        return run_job(Workspace(root), replace(job, options=replace(job.options, device=device)))
    finally:
        free.put(device)


def _sound(workspace: Workspace, members: Sequence[MemberRecord]) -> list[str]:
    """One member that has learnt nothing must not cost the user the whole run."""
    val, names = val_scores(workspace, members), []
    for name, scores in zip(val.members, val.scores.T, strict=True):
        try:
            check_direction(name, scores, val.is_attack, "probability")
            names.append(name)
        except PadError:
            log.warning(f"{name} is worse than chance on val, so it is left out of the fusion. Train it for longer.")
    if not names:
        raise PadError("Every member is worse than chance on val. Check val's labels, or train for longer.")
    return names


def _merit(fused: Fused) -> tuple[float, float]:
    figures, sign = fused.figures, 1 if fused.metric.higher_is_better else -1
    return sign * (figures.fitted if figures.out_of_fold is None else figures.out_of_fold), sign * figures.fitted
