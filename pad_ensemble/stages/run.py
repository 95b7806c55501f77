"""`run`: every stage of a pipeline, with each check that can fail made before the first member trains."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from pad_ensemble.core.errors import PadError, first_few, refuse_for
from pad_ensemble.core.progress import log
from pad_ensemble.core.roles import FITTING_ROLES, HELD_OUT, TRAIN
from pad_ensemble.core.settings import Options
from pad_ensemble.core.wording import command, option
from pad_ensemble.data.folds import widest_folds
from pad_ensemble.fusion import check_direction
from pad_ensemble.members.adding import add, member_to_add
from pad_ensemble.members.feeds import Feed
from pad_ensemble.members.held_out import held_out, val_scores
from pad_ensemble.members.jobs import Job, TrainOptions, plan_job, typed_names
from pad_ensemble.members.making import make_members
from pad_ensemble.members.member import Member, stored_recipe
from pad_ensemble.members.needs import why_too_tight, why_unfit, why_unscorable
from pad_ensemble.members.networks import build_trainer
from pad_ensemble.members.probing import frozen_network
from pad_ensemble.members.roster import Roster
from pad_ensemble.members.runs import Plan, as_begun_earlier, finished_member
from pad_ensemble.members.splits_to_submit import chosen_splits
from pad_ensemble.metrics.metric import chosen_metric
from pad_ensemble.recipes.files import is_recipe_file, recipe_name
from pad_ensemble.recipes.fusions import load_fusion_recipe
from pad_ensemble.recipes.pipeline import PipelineRecipe, load_pipeline_recipe
from pad_ensemble.recipes.planning import changes_by_name, members_without, plan_in_words
from pad_ensemble.recipes.ready_made import needs_no_training
from pad_ensemble.stages.evaluate import Evaluation, evaluate
from pad_ensemble.stages.fuse import FuseOptions, fuse
from pad_ensemble.stages.prepare import PrepareOptions, prepare
from pad_ensemble.stages.submit import Submission, checked_format, load_format, submit
from pad_ensemble.submissions.options import SubmitOptions
from pad_ensemble.submissions.rows import joined_samples, settled_rows
from pad_ensemble.training.devices import resolve_device
from pad_ensemble.training.ranks import Ranks
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import Fusion
from pad_ensemble.workspace.selections import Selection


@dataclass(frozen=True)
class RunOptions(Options):
    prepare: PrepareOptions = field(default_factory=PrepareOptions)
    # Here each key of `changes` starts with a member's or a fusion's name, or with * for every member that trains.
    train: TrainOptions = field(default_factory=TrainOptions)
    # With several, members and their folds train side by side, one on each.
    devices: Sequence[str] = ()
    metric: str | None = None
    positive: str | None = None
    split: str | None = None
    # By default, a file named submission in the workspace.
    out: Path | None = None
    unreadable_score: float | None = None
    # Members of the pipeline to leave out.
    without: Sequence[str] = ()


@dataclass(frozen=True)
class Outcome:
    members: list[Member]
    fusions: list[Fusion]
    current: str
    # None where the test split has no labels, or there is none.
    evaluation: Evaluation | None
    submission: Submission | None

    def _repr_html_(self) -> str:
        current = next(fusion for fusion in self.fusions if fusion.name == self.current)
        return "".join(each._repr_html_() for each in (*self.members, current, self.evaluation) if each)


def run(
    workspace: Workspace,
    pipeline: str | Path | PipelineRecipe,
    source: str | Path | None = None,
    options: RunOptions | None = None,
) -> Outcome:
    """Prepare `source` (if given), train the members that are not yet finished, fuse, and submit."""
    options = options or RunOptions()
    recipe = pipeline if isinstance(pipeline, PipelineRecipe) else load_pipeline_recipe(pipeline)
    train = replace(options.train, devices=options.devices or options.train.devices)
    device = train.first_device
    changes = changes_by_name(recipe, train.changes)
    # A pipeline that was made in Python is the user's own words. One from a file may be anyone's.
    typed = typed_names(recipe.members if recipe is pipeline else (), train)
    chosen = members_without(recipe, options.without)
    if not chosen:
        raise PadError(f"No member of this pipeline is left to run. Name fewer in {option('without')}.")
    to_train = [each for each in chosen if not needs_no_training(each)]
    jobs = [
        plan_job(workspace, each, None, replace(train, changes=changes[recipe_name(each)]), typed) for each in to_train
    ]
    ready_made = [
        member_to_add(workspace, each, None, changes[recipe_name(each)]) for each in chosen if each not in to_train
    ]
    for strategy in recipe.fusions:
        load_fusion_recipe(strategy, changes[recipe_name(strategy)])
    chosen_metric(workspace.splits.dataset().metric, options.metric, options.positive)
    out = options.out or workspace.root / f"submission{load_format(recipe.format).suffix}"
    submitting = SubmitOptions(recipe.format, unreadable_score=options.unreadable_score, device=device)
    form = checked_format(workspace, out, submitting)

    if source is None:
        workspace.splits.select(TRAIN)  # With nothing to train on, there is no plan to tell.
    log.info(plan_in_words(source, chosen, train.folds or recipe.folds, recipe.fusions, out))
    if source is not None:
        if out.exists() and Path(source).exists() and out.samefile(source):
            raise PadError(f"{out} is the source, which would be lost. Give {option('out')} another name.")
        prepare(
            workspace,
            source,
            options=replace(options.prepare, protect_members=not train.force, detect_in_frames=recipe.detect),
        )
    test = _test_split(workspace, options)
    splits = [test.name] if test and (options.split or not form.starts_with_val) else []
    if test:
        settled_rows(joined_samples(chosen_splits(workspace, splits, form, [])), form)
    if recipe.folds and not (train.folds or train.by):
        train = _with_folds(workspace, train, recipe.folds)
        jobs = [replace(job, options=replace(job.options, folds=train.folds, by=train.by)) for job in jobs]
    jobs = [
        job if is_recipe_file(each) else _with_settings_of_finished(workspace, job)
        for each, job in zip(to_train, jobs, strict=True)
    ]
    ready_made = _with_enough_context(workspace, ready_made, train.data, test)
    for job in jobs:
        _preflight(Plan(workspace, job), test)
    if not (jobs or ready_made):
        raise PadError("No member of this pipeline is left to run.")
    for member in ready_made:
        Ranks.join(device).on_first(partial(add, workspace, member, train.force, device))
    members = [*ready_made, *(make_members(workspace, jobs) if jobs else ())]

    sound = _better_than_chance(workspace, members, device)
    fusing = FuseOptions(sound, options.metric, options.positive, seed=train.seed, device=device)
    fusions = [
        fuse(workspace, each, None, replace(fusing, changes=changes[recipe_name(each)])) for each in recipe.fusions
    ]
    best = max(fusions, key=_merit)
    workspace.make_current(best.name)
    measuring = partial(evaluate, workspace, members=sound, seed=train.seed, device=device)
    if test is None:
        log.info(
            f"There is no test split to submit. Add one with: {command('prepare', 'LIST', option('split', 'test'))}"
        )
        return Outcome(
            members, fusions, best.name, measuring(HELD_OUT, by="domain") if train.by == "domain" else None, None
        )
    submission = submit(workspace, out, replace(submitting, splits=splits, fusion=best.name))
    return Outcome(members, fusions, best.name, measuring(test.name) if test.is_measurable else None, submission)


def _with_folds(workspace: Workspace, train: TrainOptions, most: int) -> TrainOptions:
    splits = workspace.splits.dataset().playing(FITTING_ROLES, train.data) or workspace.splits.select(TRAIN).splits
    pool = workspace.splits.joined(HELD_OUT, splits).labelled()
    folds = widest_folds(pool.samples.assign(domain=pool.domains), most)
    log.info(f"Members train in {len(folds.names)} folds by {folds.by}.")
    return replace(train, folds=len(folds.names), by=folds.by)


def _with_enough_context(
    workspace: Workspace, members: Sequence[Member], sources: Sequence[str], test: Selection | None
) -> list[Member]:
    """A ready-made member cannot learn to do without the context that it knows."""
    splits, kept = [*workspace.splits.dataset().playing(FITTING_ROLES, sources), *(test.splits if test else ())], []
    for member in members:
        facts = member.facts()
        if tight := [
            split.name for split in splits if facts and why_too_tight(workspace, member.name, facts.views, split)
        ]:
            log.warning(
                f"{member.name} is skipped: it needs more of the frame than the crops of {first_few(tight)} show."
            )
        else:
            kept.append(member)
    return kept


def _with_settings_of_finished(workspace: Workspace, job: Job) -> Job:
    """A finished member that was trained otherwise is reused as it is, unless this run names other settings."""
    member, options = Roster(workspace).find(job.name), job.options
    if member is None:
        return as_begun_earlier(workspace, job)
    if options.force or not member.trainings or member.is_stale(workspace.splits.dataset()):
        return job
    as_stored = replace(job, recipe=options.applied_to(stored_recipe(member), f"The settings of {job.name}"))
    asks_for_another_schedule = options.schedule not in (None, member.trainings[0].schedule)
    is_another_network = as_stored.recipe.network.name != job.recipe.network.name
    if asks_for_another_schedule or is_another_network or as_stored.differences(member):
        return job
    if differences := job.differences(member):
        log.warning(f"{job.name} was not trained as this pipeline would train it: {first_few(differences)}.")
    return as_stored


def _test_split(workspace: Workspace, options: RunOptions) -> Selection | None:
    """That of the first source that has one, unless another is named."""
    dataset = workspace.splits.dataset()
    if not (options.split or dataset.test_splits):
        return None
    test = workspace.splits.select_test(options.split or ("test" if "test" in dataset.test_splits else None))
    if not options.split and len(test.splits) > 1:
        log.warning(
            f"Only the {test.name} split of {test.splits[0].source} is submitted. For all, give "
            f"{option('split', test.name)}."
        )
        test = workspace.splits.select(f"{test.splits[0].source}/{test.name}")
    if (unreadable := sum(split.unreadable for split in test.splits)) and options.unreadable_score is None:
        raise PadError(
            f"{unreadable:,} images of {test.name} cannot be read. Fix them, or add {option('unreadable-score', 'P')}."
        )
    return test


def _preflight(plan: Plan, test: Selection | None) -> None:
    """Build the member, which fetches its pretrained weights and checks its recipe against the data."""
    splits = test.splits if test else []
    if member := finished_member(plan):
        refuse_for(why_unscorable(plan.workspace, member, splits))
        return
    feed = Feed(plan, plan.runs[0])
    if plan.job.recipe.kind == "probe":
        frozen_network(feed)
    else:
        build_trainer(plan, plan.runs[0], Ranks(resolve_device("cpu")), feed)
    for split in splits:
        refuse_for(why_unfit(plan.workspace, feed.facts, split))


def _better_than_chance(workspace: Workspace, members: Sequence[Member], device: str | None) -> list[str]:
    """One member that has learnt nothing must not cost the user the whole run."""
    rows = held_out(workspace, members)
    val, names = val_scores(workspace, members, rows, device), []
    for name, scores in zip(val.members, val.scores.T, strict=True):
        try:
            check_direction(name, scores, val.is_attack, "probability")
            names.append(name)
        except PadError:
            log.warning(
                f"{name} is worse than chance on {rows.name}, so it is left out of the fusion. Train it for longer."
            )
    if not names:
        raise PadError(f"Every member is worse than chance on {rows.name}. Check its labels, or train for longer.")
    return names


def _merit(fused: Fusion) -> tuple[float, float]:
    figures, sign = fused.figures, 1 if fused.metric.higher_is_better else -1
    return sign * (figures.fitted if figures.out_of_fold is None else figures.out_of_fold), sign * figures.fitted
