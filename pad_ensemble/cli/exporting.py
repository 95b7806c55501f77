"""`export`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import pad_ensemble as pad
from pad_ensemble.cli import options as o
from pad_ensemble.cli.predictors import Source
from pad_ensemble.cli.printing import show, table
from pad_ensemble.core.progress import percent

if TYPE_CHECKING:
    from pad_ensemble.exporting.single_check import SingleGraph
    from pad_ensemble.stages.export import Exported
    from pad_ensemble.stages.export_ready import ExportedReady


def export(
    out: Annotated[Path | None, Option(metavar="DIR", help="A new or empty folder, or a bundle to replace.")] = None,
    single: Annotated[
        Path | None, Option(metavar="FILE", help="The whole ensemble as one ONNX graph, which needs none of our code.")
    ] = None,
    ready: o.Ready = False,
    non_commercial: o.NonCommercial = False,
    int8: Annotated[bool, Option("--int8", help="Quantise, then fit the fusion and the threshold again.")] = False,
    keep_fp32: Annotated[str | None, Option(metavar="A,B", help="Members that --int8 leaves as they are.")] = None,
    cascade: Annotated[bool, Option("--cascade", help=o.CASCADE)] = False,
    operating_point: Annotated[
        str | None, Option(help="eer (the default), apcer=RATE or bpcer=RATE on val, or threshold=VALUE.")
    ] = None,
    parity_samples: Annotated[int, Option(min=1, help="Check parity on at most this many samples of val.")] = 1000,
    fusion: o.Fusion = None,
    trust_code: o.TrustCode = False,
    workspace: o.WorkspaceFolder = None,
    as_json: o.Json = False,
) -> None:
    """Write an ONNX bundle that predicts without torch, or a single graph."""
    if Source(ready, non_commercial, None, workspace).ready:
        if int8 or keep_fp32 or cascade or fusion:
            raise pad.PadError("--int8, --keep-fp32, --cascade and --fusion need a workspace, and --ready has none.")
        exported = pad.export_ready(out, single=single, non_commercial=non_commercial, operating_point=operating_point)
        show(exported, as_json, _ready_lines)
        return
    options = pad.ExportOptions(
        fusion=fusion,
        operating_point=operating_point or "eer",
        cascade=cascade,
        int8=int8,
        keep_fp32=o.comma_separated(keep_fp32),
        parity_samples=parity_samples,
        single=single,
    )
    show(pad.export(pad.Workspace(workspace, trust_code), out, options), as_json, _exported_lines)


def _ready_lines(exported: ExportedReady) -> Iterator[str]:
    yield from exported.members
    if exported.folder:
        yield f"Wrote {exported.folder}, with the face detector."
    yield from _single_lines(exported.single)


def _single_lines(single: SingleGraph | None) -> Iterator[str]:
    if single:
        yield (
            f"Wrote {single.file} ({single.size_bytes / 1e6:.1f} MB). On {single.checked_on} it changes no decision, "
            f"and the largest gap in p_attack is {single.largest_gap:.1e}."
        )


def _exported_lines(exported: Exported) -> Iterator[str]:
    shares = exported.variants[-1].share_by_member
    members = [
        [
            member.name,
            f"{member.parity:.1e}",
            *("" if ms is None else f"{ms:.1f}" for ms in (member.fp32_ms, member.int8_ms)),
            f"{shares[member.name]:.0%}",
        ]
        for member in exported.members
    ]
    yield from table(["member", f"parity on {exported.parity_samples:,}", "fp32 ms", "int8 ms", "runs on"], members)
    variants = [
        [
            each.name,
            *map(percent, (each.figures.metric, each.figures.apcer, each.figures.bpcer, each.figures.acer)),
            f"{each.ms:.1f}",
        ]
        for each in exported.variants
    ]
    yield from ["", *table(["held out", str(exported.metric), "APCER", "BPCER", "ACER", "ms an image"], variants), ""]
    yield "The fusion and its thresholds are fitted on these rows, so these figures flatter them."
    yield from exported.leaks
    if slower := [each.name for each in exported.members if (each.int8_ms or 0) > each.fp32_ms]:
        yield f"Some members are slower in int8 on this machine. To leave them alone: --keep-fp32 {','.join(slower)}"
    if exported.folder:
        yield (
            f"Wrote {exported.folder} ({exported.size_bytes / 1e6:.1f} MB), with a threshold of "
            f"{exported.threshold:.6g} ({exported.operating_point})."
        )
    yield from _single_lines(exported.single)
