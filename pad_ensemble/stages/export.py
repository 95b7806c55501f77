"""`export`: from a fusion and its members to a bundle that runs without torch."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from pad_ensemble.core.arrays import Codes, Floats, Words, evenly_spaced
from pad_ensemble.core.errors import PadError, unknown
from pad_ensemble.core.progress import log
from pad_ensemble.core.roles import TRAIN, source_and_role
from pad_ensemble.core.settings import Options
from pad_ensemble.core.wording import option, switch
from pad_ensemble.data.groups import named_groups
from pad_ensemble.data.manifest import attack_types
from pad_ensemble.exporting.quantising import quantised
from pad_ensemble.exporting.single import require_colour_alone
from pad_ensemble.exporting.single_check import SingleGraph, require_somewhere_to_write, write_single
from pad_ensemble.fusion import ValScores, fit_fusion
from pad_ensemble.imaging.crops import scoring_views
from pad_ensemble.imaging.faces import Face
from pad_ensemble.imaging.views import Views
from pad_ensemble.inference.bundle import write_bundle
from pad_ensemble.inference.decisions import Cutoff
from pad_ensemble.inference.ensemble import Ensemble
from pad_ensemble.inference.operating_point import OperatingPoint
from pad_ensemble.inference.runtime import onnx_scorer
from pad_ensemble.inference.scoring import Scorer, logits_by_copy, score_rows
from pad_ensemble.members.ensembles import ensemble_of, runnable_members, torch_ensemble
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
MOST_FACES_FOR_A_SINGLE_GRAPH = 200


@dataclass(frozen=True)
class ExportOptions(Options):
    # By default, the current one.
    fusion: str | None = None
    operating_point: str = "eer"
    cascade: bool = False
    int8: bool = False
    # Members that `int8` leaves as they are.
    keep_fp32: Sequence[str] = ()
    # Parity is checked on all of val, or on this many evenly spaced samples if it has more.
    parity_samples: int = 1000
    # A file for the whole ensemble as one graph, beside the bundle or without one.
    single: str | Path | None = None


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
    # None where no bundle was asked for.
    folder: Path | None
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
    single: SingleGraph | None = None


def export(workspace: Workspace, out: str | Path | None, options: ExportOptions | None = None) -> Exported:
    """Write a bundle, a single graph or both. What is there is replaced only once the new one is checked."""
    options, folder = options or ExportOptions(), None if out is None else Path(out)
    single = require_somewhere_to_write(folder, options.single)
    if options.cascade and not folder:
        raise PadError(f"A single graph runs every member. Leave out {switch('cascade')}, which is for a bundle.")
    point, fusion = OperatingPoint.parse(options.operating_point), usable_fusion(workspace, options.fusion)
    members, val = runnable_members(workspace, fusion), fitted_on(workspace, fusion)
    in_int8 = _to_quantise(fusion.members, options)
    for path in filter(None, (folder, single)):
        workspace.outputs.require_outside(path)
    if single:
        require_colour_alone([modality for member in members for modality in _views(member).planes])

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

    threshold, size, written = ensemble.threshold_at(point), 0, None
    if single:
        # In int8 no score is submit's any more, so there the graph answers to the bundle.
        reference = ensemble if options.int8 else torch_ensemble(workspace, fusion.name, "cpu")
        faces, what = _faces_to_check(workspace, val, ensemble, options.parity_samples)
        written = write_single(single, reference, graphs, Cutoff(threshold), faces, what, options.int8)
    if folder:
        bundle = write_bundle(folder, ensemble, graphs, in_int8, point, options.cascade)
        size = sum((folder / name).stat().st_size for name in bundle.files)
    leaks = leaks_into(workspace, val, members)
    return Exported(folder, size, fusion.metric, str(point), threshold, len(rows), exported, variants, leaks, written)


def _faces_to_check(workspace: Workspace, val: Selection, ensemble: Ensemble, most: int) -> tuple[Iterator[Face], str]:
    """Those that `submit` would score, if there are any."""
    dataset = workspace.splits.dataset()
    rows = workspace.splits.select(dataset.test_splits[0]) if dataset.test_splits else val
    store = rows.store(margin=ensemble.needs.margin, keep=False)
    readable = np.flatnonzero(store.holds("rgb"))
    chosen = readable[evenly_spaced(len(readable), min(most, MOST_FACES_FOR_A_SINGLE_GRAPH))]
    log.info(f"Checking the single graph on {len(chosen):,} faces of {rows.name}")
    return (store.faces(row, ["rgb"])["rgb"] for row in chosen.tolist()), f"faces of {rows.name}"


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
