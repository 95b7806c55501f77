"""From jobs to finished members: training their networks, on one device or several, and putting them together."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from queue import Queue
from typing import get_args

from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.files import write_bytes
from pad_ensemble.core.fingerprints import fingerprint
from pad_ensemble.core.progress import log, show_progress
from pad_ensemble.core.wording import option, speaking_as_command, speaks_as_command, switch, worded
from pad_ensemble.data.manifest import attack_types, column
from pad_ensemble.members.jobs import Job
from pad_ensemble.members.kinds.folds import Folds
from pad_ensemble.members.kinds.trained import Trained
from pad_ensemble.members.member import Member
from pad_ensemble.members.networks import train_network
from pad_ensemble.members.probing import fit_probes
from pad_ensemble.members.roster import Roster
from pad_ensemble.members.runs import Plan, finished_member
from pad_ensemble.members.scores import row_scores
from pad_ensemble.metrics import auc
from pad_ensemble.metrics.videos import Pooling, pool_by_clip
from pad_ensemble.training.ranks import Ranks
from pad_ensemble.workspace import Workspace


@contextmanager
def _telling_how_to_go_on() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        log.warning(
            f"Interrupted. The same {worded('command', 'call')} goes on from the last checkpoint, if there is one."
        )
        raise


@_telling_how_to_go_on()
def make_members(workspace: Workspace, jobs: Sequence[Job]) -> list[Member]:
    """A member that is finished already is reused."""
    plans, devices = [Plan(workspace, job) for job in jobs], jobs[0].options.devices
    ranks = Ranks.join(jobs[0].options.first_device)
    if len(devices) > 1:
        if ranks.count > 1:
            raise PadError(f"Under torchrun, all devices work on one network. Leave out {option('devices')}.")
        return _side_by_side(plans, devices, ranks)
    members = []
    for plan in plans:
        with ExitStack() as locks:
            finished = ranks.on_first(partial(_claimed, plan, locks))
            members.append(finished or _assembled(plan, _networks(plan, ranks), ranks))
    return members


def _networks(plan: Plan, ranks: Ranks) -> list[Trained]:
    if plan.job.recipe.kind == "probe":
        return ranks.on_first(partial(fit_probes, plan, ranks.device))
    return [train_network(plan, fold, ranks) for fold in plan.runs]


def _claimed(plan: Plan, locks: ExitStack) -> Member | None:
    """Takes the member's lock, and gives the member if it is finished."""
    locks.enter_context(plan.workspace.member_folders.lock(plan.job.name))
    if member := finished_member(plan):
        log.info(
            f"{member.name} is already trained with these settings, so it is reused ({switch('force')} retrains it)."
        )
        if unused := sorted({split.source for split in plan.train.splits} - member.sources):
            log.warning(f"{member.name} has not trained on {first_few(unused)}. For that, add {switch('force')}.")
    elif (
        plan.folds and plan.folds.by == "subject" and (nameless := (column(plan.train.samples, "subject") == "").sum())
    ):
        log.warning(
            f"{nameless:,} samples have no subject, so one person may be in several folds, which flatters figures."
        )
    return member


def _side_by_side(plans: Sequence[Plan], devices: Sequence[str], ranks: Ranks) -> list[Member]:
    from joblib import Parallel, delayed
    from joblib.externals.loky.backend import get_context

    # Unlike "spawn", loky starts a process without running the user's script again.
    with ExitStack() as locks, get_context("loky").Manager() as manager:
        finished = [_claimed(plan, locks) for plan in plans]
        free: Queue[str] = manager.Queue()
        for device in devices:
            free.put(device)
        manner = (plans[0].workspace.root.resolve(), log.isEnabledFor(logging.INFO), speaks_as_command())
        # The folds of a probe share their work, which this process does.
        farmed_out = [
            plan for plan, member in zip(plans, finished, strict=True) if not member and plan.job.recipe.kind != "probe"
        ]
        tasks = [delayed(_on_a_free_device)(plan.job, fold, free, *manner) for plan in farmed_out for fold in plan.runs]
        networks = Parallel(n_jobs=len(devices), batch_size=1, return_as="generator")(tasks)
        members = [
            member
            or _assembled(
                plan, [next(networks) for _ in plan.runs] if plan in farmed_out else _networks(plan, ranks), ranks
            )
            for plan, member in zip(plans, finished, strict=True)
        ]
        list(networks)  # joblib warns of a generator that is not run to its end.
        return members


def _on_a_free_device(
    job: Job, fold: int | None, free: Queue[str], root: Path, talkative: bool, as_command: bool
) -> Trained:
    if talkative:
        show_progress()
    device = free.get()
    try:
        with speaking_as_command(as_command):
            return train_network(Plan(Workspace(root), job), fold, Ranks.join(device))
    finally:
        free.put(device)


def _assembled(plan: Plan, networks: Sequence[Trained], ranks: Ranks) -> Member:
    """Scores what the member holds out, chooses how it pools clips, and makes it count."""
    workspace, held_out = plan.workspace, plan.held_out
    member = _of_copies(plan, networks) if plan.folds else networks[0]
    if plan.job.recipe.views.margin and not networks[0].training.margin:
        log.info(f"{member.name}: train has face crops, so it looks at the face alone, without its margin.")
    if plan.folds:
        ranks.on_first(lambda: write_bytes(plan.folder.file("folds", fingerprint(plan.assignment)), plan.assignment))
    scores = row_scores(
        workspace, [member], held_out, str(ranks.device) if ranks.count == 1 else plan.job.options.device
    )[:, 0]

    poolings = get_args(Pooling) if len(scores) > held_out.count else ("mean",)
    pooled = [pool_by_clip(scores, held_out.sample_of_row, pooling) for pooling in poolings]
    best = workspace.splits.dataset().metric.best_of(pooled, held_out.is_attack, attack_types(held_out.samples))
    if len(poolings) > 1:
        log.info(f"{member.name}: a clip gets the {poolings[best]} of its frames, which does best on {held_out.name}.")

    def measured(network: Trained, fold: int | None) -> Trained:
        own = plan.folds.fold_of_sample == fold if plan.folds else slice(None)
        area = auc(pooled[best][own], held_out.is_attack[own]) if len(set(held_out.is_attack[own])) > 1 else None
        return network.model_copy(update={"training": network.training.model_copy(update={"val_auc": area})})

    copies = list(map(measured, networks, plan.runs, strict=False))
    member = _of_copies(plan, copies, auc(pooled[best], held_out.is_attack)) if plan.folds else copies[0]
    member = member.model_copy(update={"pooling": poolings[best]})
    ranks.on_first(lambda: Roster(workspace).save(member))
    return member


def _of_copies(plan: Plan, copies: Sequence[Member], area: float | None = None) -> Member:
    assert plan.folds is not None
    assignment = fingerprint(plan.assignment)
    return Folds(
        name=plan.job.name,
        fingerprint=fingerprint([copy.fingerprint for copy in copies], assignment),
        data=plan.data,
        copies=tuple(copies),
        by=plan.folds.by,
        fold_names=tuple(plan.folds.names),
        assignment=assignment,
        auc=area,
    )
