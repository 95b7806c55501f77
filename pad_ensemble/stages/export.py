"""The export stage: from a fusion and its members to a bundle that runs without torch."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from pad_ensemble.core.arrays import Codes, Floats, Words, evenly_spaced
from pad_ensemble.core.errors import PadError, unknown
from pad_ensemble.core.progress import log
from pad_ensemble.data.store import PixelStore
from pad_ensemble.export.graphs import to_onnx
from pad_ensemble.export.quantising import quantised
from pad_ensemble.fusion import FusionRecipe, fit_fusion
from pad_ensemble.imaging.crops import scoring_views
from pad_ensemble.inference.bundle import replaceable_files, write_bundle
from pad_ensemble.inference.ensemble import Ensemble
from pad_ensemble.inference.operating_point import OperatingPoint
from pad_ensemble.inference.runtime import onnx_scorer
from pad_ensemble.inference.scoring import Scorer, score_rows
from pad_ensemble.metrics import Metric, Metrics, measure, probability
from pad_ensemble.stages.ensembles import ensemble_of, runnable_members
from pad_ensemble.stages.fuse import val_scores
from pad_ensemble.stages.leaks import leaks_into
from pad_ensemble.stages.trained import load_member, views_of
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import FusionRecord, MemberRecord

PARITY_TOLERANCE = 1e-4
CALIBRATION_SAMPLES = 64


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
    point, fusion = OperatingPoint.parse(options.operating_point), workspace.fusion(options.fusion)
    records = runnable_members(workspace, fusion)
    in_int8 = _to_quantise([record.name for record in records], options)
    workspace.outputs.require_outside(folder)
    replaceable_files(folder)

    graphs = {record.name: _graph(workspace, record) for record in records}
    ensemble = ensemble_of(workspace, fusion, _scorers(records, graphs))
    val = workspace.splits.store(workspace.splits["val"])
    rows = evenly_spaced(len(val), options.parity_samples)
    members = [_checked(ensemble, column, val, rows) for column in range(len(records))]
    times = [member.fp32_ms for member in members]
    variant = partial(
        _variant, metric=fusion.metric, point=point, attack_types=val_scores(workspace, records).attack_types
    )
    variants = [variant("fp32", ensemble, times)]

    if options.int8:
        graphs |= {
            each.name: _int8_graph(workspace, each, graphs[each.name]) for each in records if each.name in in_int8
        }
        scorers, scores = _scorers(records, graphs), ensemble.val.copy()
        for column, member in enumerate(members):
            if member.name in in_int8:
                scores[:, column], times[column] = _timed(member.name, scorers[column], val, np.arange(len(val)))
                members[column] = replace(member, int8_ms=times[column])
        ensemble = _refitted(workspace, fusion, replace(ensemble, scorers=scorers, val=scores))
        variants.append(variant("int8", ensemble, times))
    if options.cascade:
        variants.append(variant(f"{variants[-1].name} cascade", ensemble, times, cascade=True))

    bundle = write_bundle(folder, ensemble, graphs, in_int8, point, options.cascade)
    size = sum((folder / name).stat().st_size for name in bundle.files)
    leaks = leaks_into(workspace, workspace.splits["val"], records)
    return Exported(folder, size, fusion.metric, str(point), bundle.threshold, len(rows), members, variants, leaks)


def _to_quantise(names: Sequence[str], options: ExportOptions) -> list[str]:
    if options.keep_fp32 and not options.int8:
        raise PadError("--keep-fp32 names the members that --int8 leaves alone. Add --int8, or leave it out.")
    for name in options.keep_fp32:
        if name not in names:
            raise unknown("member", name, names)
    return [name for name in names if options.int8 and name not in options.keep_fp32]


def _graph(workspace: Workspace, record: MemberRecord) -> bytes:
    log.info(f"{record.name}: exporting to ONNX")
    return to_onnx(record.name, load_member(workspace, record), views_of(record))


def _int8_graph(workspace: Workspace, record: MemberRecord, graph: bytes) -> bytes:
    """Ranges come from train, so that val shows what quantising does to images it has not seen."""
    log.info(f"{record.name}: quantising")
    train, views = workspace.splits.store(workspace.splits["train"]), views_of(record)
    rows = evenly_spaced(len(train), CALIBRATION_SAMPLES).tolist()
    return quantised(graph, (scoring_views(views, train.faces(row, views.planes)) for row in rows))


def _scorers(records: Sequence[MemberRecord], graphs: dict[str, bytes]) -> list[Scorer]:
    return [onnx_scorer(record.name, graphs[record.name], views_of(record)) for record in records]


def _timed(name: str, scorer: Scorer, store: PixelStore, rows: Codes) -> tuple[Floats, float]:
    """p_attack for each row, and the milliseconds that one took."""
    log.info(f"{name}: scoring {len(rows):,} samples of val")
    started = time.perf_counter()
    scores = probability(score_rows([scorer], store, rows, name)[:, 0])
    return scores, 1000 * (time.perf_counter() - started) / len(rows)


def _checked(ensemble: Ensemble, column: int, val: PixelStore, rows: Codes) -> ExportedMember:
    name = ensemble.members[column].name
    scores, milliseconds = _timed(name, ensemble.scorers[column], val, rows)
    parity = float(np.abs(scores - ensemble.val[rows, column]).max())
    if not parity <= PARITY_TOLERANCE:
        raise PadError(
            f"The ONNX graph of {name} differs from its val scores by {parity:.2g}, and the limit is "
            f"{PARITY_TOLERANCE:g}. Nothing is written. Fuse without it, then export."
        )
    return ExportedMember(name, parity, milliseconds)


def _refitted(workspace: Workspace, fusion: FusionRecord, ensemble: Ensemble) -> Ensemble:
    """The fusion's recipe, fitted again on the ensemble's own val scores."""
    val = replace(val_scores(workspace, runnable_members(workspace, fusion)), scores=ensemble.val)
    recipe = FusionRecipe.checked(fusion.recipe, f"Fusion {fusion.name}")
    return replace(ensemble, fusion=fit_fusion(recipe, val, fusion.metric, fusion.seed))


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
