"""`export`: from a fusion and its members to a bundle that runs without torch."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from pad_ensemble.core.arrays import Codes, Floats, Words, evenly_spaced
from pad_ensemble.core.errors import PadError, unknown
from pad_ensemble.core.progress import log
from pad_ensemble.core.roles import TRAIN, source_and_role
from pad_ensemble.core.wording import option, switch
from pad_ensemble.data.groups import named_groups
from pad_ensemble.data.manifest import attack_types
from pad_ensemble.exporting.quantising import quantised
from pad_ensemble.fusion import ValScores, fit_fusion
from pad_ensemble.imaging.crops import scoring_views
from pad_ensemble.imaging.views import Views
from pad_ensemble.inference.bundle import replaceable_files, write_bundle
from pad_ensemble.inference.ensemble import Ensemble
from pad_ensemble.inference.operating_point import OperatingPoint
from pad_ensemble.inference.runtime import onnx_scorer
from pad_ensemble.inference.scoring import Scorer, logits_by_copy, score_rows
from pad_ensemble.members.ensembles import ensemble_of, runnable_members
from pad_ensemble.members.fused import fitted_on
from pad_ensemble.members.fusions import usable_fusion
from pad_ensemble.members.leaks import leaks_into
from pad_ensemble.members.member import Member
from pad_ensemble.metrics import Metric, Metrics, measure, probability
from pad_ensemble.training.devices import resolve_device
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import Fusion
from pad_ensemble.workspace.selections import Selection

PARITY_TOLERANCE = 1e-4
CALIBRATION_SAMPLES, SAMPLES_FOR_EACH_COPY = 64, 8


@dataclass(frozen=True)
class ExportOptions:
    # By default, the current one.
    fusion: str | None = None
    operating_point: str = "eer"
    cascade: bool = False
    int8: bool = False
    # Members that `int8` leaves as they are.
    keep_fp32: Sequence[str] = ()
    # Parity is checked on all of val, or on this many evenly spaced samples if it has more.
    parity_samples: int = 1000


@dataclass(frozen=True)
class ExportedMember:
    name: str
    # The largest difference in p_attack between the fp32 graph and the cached val scores.
    parity: float
    # Milliseconds for each image, on this machine.
    fp32_ms: float
    int8_ms: float | None = None


@dataclass(frozen=True)
class Variant:
    """One way to run the ensemble, measured on val at its own threshold."""

    name: str
    figures: Metrics
    # Each member's time for an image, times the share of val that it runs on.
    ms: float
    share_by_member: dict[str, float]


@dataclass(frozen=True)
class Exported:
    folder: Path
    size_bytes: int
    metric: Metric
    operating_point: str
    threshold: float
    parity_samples: int
    members: list[ExportedMember]
    # The last is what the bundle runs.
    variants: list[Variant]
    # What flatters the figures of val further.
    leaks: list[str]


def export(workspace: Workspace, out: str | Path, options: ExportOptions | None = None) -> Exported:
    """Write a bundle. One that is already there is replaced only when the new one is checked and complete."""
    options, folder = options or ExportOptions(), Path(out)
    point, fusion = OperatingPoint.parse(options.operating_point), usable_fusion(workspace, options.fusion)
    members, val = runnable_members(workspace, fusion), fitted_on(workspace, fusion)
    in_int8 = _to_quantise(fusion.members, options)
    workspace.outputs.require_outside(folder)
    replaceable_files(folder)

    graphs = {member.name: _graphs(workspace, member) for member in members}
    ensemble = ensemble_of(workspace, fusion, [_copies(member, graphs) for member in members])
    rows = evenly_spaced(len(val.rows), options.parity_samples)
    exported = [
        _checked(workspace, member, _copies(member, graphs), val, rows, cached[rows])
        for member, cached in zip(members, ensemble.val.T, strict=True)
    ]
    times = [each.fp32_ms for each in exported]
    variant = partial(_variant, metric=fusion.metric, point=point, attack_types=attack_types(val.rows))
    variants = [variant("fp32", ensemble, times)]

    if options.int8:
        scorers, scores = list(ensemble.scorers), ensemble.val.copy()
        for column, member in enumerate(members):
            if member.name in in_int8:
                graphs[member.name] = _in_int8(workspace, member, graphs[member.name], val)
                copies = _copies(member, graphs)
                scorers[column] = Scorer.mean_of(copies)
                scores[:, column], times[column] = _timed(workspace, member, copies, val, np.arange(len(val.rows)))
                exported[column] = replace(exported[column], int8_ms=times[column])
        ensemble = _refitted(fusion, replace(ensemble, scorers=scorers, val=scores), val)
        variants.append(variant("int8", ensemble, times))
    if options.cascade:
        variants.append(variant(f"{variants[-1].name} cascade", ensemble, times, cascade=True))

    bundle = write_bundle(folder, ensemble, graphs, in_int8, point, options.cascade)
    size = sum((folder / name).stat().st_size for name in bundle.files)
    leaks = leaks_into(workspace, val, members)
    return Exported(folder, size, fusion.metric, str(point), bundle.threshold, len(rows), exported, variants, leaks)


def _to_quantise(names: Sequence[str], options: ExportOptions) -> list[str]:
    if options.keep_fp32 and not options.int8:
        raise PadError(
            f"{option('keep-fp32')} names the members that {switch('int8')} leaves alone. Add {switch('int8')}, or "
            "leave it out."
        )
    for name in options.keep_fp32:
        if name not in names:
            raise unknown("member", name, names)
    return [name for name in names if options.int8 and name not in options.keep_fp32]


def _graphs(workspace: Workspace, member: Member) -> list[bytes]:
    log.info(f"{member.name}: exporting to ONNX")
    return member.graphs(workspace)


def _views(member: Member) -> Views:
    facts = member.facts()
    assert facts is not None
    return facts.views


def _copies(member: Member, graphs: Mapping[str, Sequence[bytes]]) -> list[Scorer]:
    return [onnx_scorer(member.name, graph, _views(member)) for graph in graphs[member.name]]


def _in_int8(workspace: Workspace, member: Member, graphs: Sequence[bytes], val: Selection) -> list[bytes]:
    """Ranges come from train where there is one, so that val shows what quantising does to images it has not seen."""
    log.info(f"{member.name}: quantising")
    splits, views = (
        [workspace.splits[name] for name in member.data if source_and_role(name)[1] == TRAIN],
        _views(member),
    )
    store = workspace.splits.joined(TRAIN, splits or val.splits).store(margin=views.margin, keep=False)
    rows = evenly_spaced(len(store), CALIBRATION_SAMPLES).tolist()
    return [
        quantised(member.name, graph, (scoring_views(views, store.faces(row, views.planes)) for row in rows))
        for graph in graphs
    ]


def _timed(
    workspace: Workspace, member: Member, copies: Sequence[Scorer], val: Selection, rows: Codes
) -> tuple[Floats, float]:
    """The held-out p_attack of each row, and the milliseconds that all copies would take for one."""
    log.info(f"{member.name}: scoring {len(rows):,} samples of {val.name}")
    logits, passes, started = [], 0, time.perf_counter()
    for split, chosen in val.by_split(np.isin(np.arange(len(val.rows)), rows)):
        own, assigned = np.flatnonzero(chosen), member.copy_of_rows(workspace, split)
        logits.append(
            logits_by_copy(
                copies,
                assigned,
                workspace.splits.store_reaching(split, _views(member).margin, keep=False),
                own,
                member.name,
            )
        )
        passes += len(own) * (len(copies) if assigned is None else 1)
    return probability(np.concatenate(logits)), 1000 * (time.perf_counter() - started) * len(copies) / passes


def _checked(
    workspace: Workspace, member: Member, copies: Sequence[Scorer], val: Selection, rows: Codes, cached: Floats
) -> ExportedMember:
    scores, milliseconds = _timed(workspace, member, copies, val, rows)
    parity = float(np.abs(scores - cached).max())
    if sum(copy.heads for copy in copies) > 1:
        # The rows that the fusion was fitted on need not reach every fold.
        few, originals = (
            evenly_spaced(len(val.rows), SAMPLES_FOR_EACH_COPY),
            member.scorers(workspace, resolve_device("cpu")),
        )
        exported, original = (
            probability(
                score_rows(
                    [head for copy in each for head in copy.each_head()],
                    val.store(margin=_views(member).margin, keep=False),
                    few,
                    member.name,
                )
            )
            for each in (copies, originals)
        )
        parity = float(np.max([parity, np.abs(exported - original).max()]))
    if not parity <= PARITY_TOLERANCE:
        raise PadError(
            f"The ONNX graph of {member.name} differs from its {val.name} scores by {parity:.2g}, and the limit is "
            f"{PARITY_TOLERANCE:g}. Nothing is written. Fuse without it, then export."
        )
    return ExportedMember(member.name, parity, milliseconds)


def _refitted(fusion: Fusion, ensemble: Ensemble, val: Selection) -> Ensemble:
    """The fusion's recipe, fitted again on the ensemble's own held-out scores."""
    scales = tuple(fusion.fitted.normalisers[name].scale for name in fusion.members)
    scores = ValScores(
        fusion.fitted.members,
        scales,
        ensemble.val,
        ensemble.val_is_attack,
        named_groups(val.rows),
        attack_types(val.rows),
    )
    return replace(
        ensemble, fusion=fit_fusion(fusion.settings, scores.rows(ensemble.counted), fusion.metric, fusion.seed)
    )


def _variant(
    name: str,
    ensemble: Ensemble,
    times: Sequence[float],
    cascade: bool = False,
    *,
    metric: Metric,
    point: OperatingPoint,
    attack_types: Words | None,
) -> Variant:
    threshold, scores = ensemble.threshold_at(point), ensemble.val
    fused, scores = ensemble.cascade.replay(scores, threshold) if cascade else (ensemble.fusion.apply(scores), scores)
    shares = np.mean(~np.isnan(scores), axis=0)
    figures = measure(
        fused, ensemble.val_is_attack, metric, threshold, attack_types, ensemble.fusion.hard_cases(scores)
    )
    return Variant(
        name, figures, float(shares @ times), dict(zip(ensemble.fusion.members, shares.tolist(), strict=True))
    )
