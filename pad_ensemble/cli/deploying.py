"""`predict` and `export`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import pad_ensemble as pad
from pad_ensemble.cli import options as o
from pad_ensemble.cli.printing import show, table
from pad_ensemble.core.progress import percent

if TYPE_CHECKING:
    from pad_ensemble.inference.decisions import Prediction
    from pad_ensemble.stages.export import Exported

Fusion = Annotated[str | None, Option(metavar="NAME", help="By default, the current fusion.")]
Detect = Annotated[bool, Option("--detect", help="Find the faces in whole frames.")]
DetectorName = Annotated[
    str | None, Option("--detector", help="Detect with yunet (the default), lbp, YuNet's file or a module:callable.")
]
POINTS = "eer, apcer=RATE or bpcer=RATE on val, or threshold=VALUE."
CASCADE = "Run cheap members first, and stop where the decision is clear."


def predict(
    images: Annotated[list[str], Argument(help="Images, folders of images, or manifest CSVs.")],
    cropped: Annotated[bool, Option("--cropped", help="Each image is a face crop.")] = False,
    boxes: Annotated[Path | None, Option(metavar="FILE", help="Whole frames, with a table of path,x,y,w,h.")] = None,
    detect: Detect = False,
    detector: DetectorName = None,
    bundle: Annotated[Path | None, Option(metavar="DIR", help="Run this export, in place of the workspace.")] = None,
    operating_point: Annotated[str | None, Option(help=f"{POINTS} By default, the bundle's, or eer.")] = None,
    refit: Annotated[
        Path | None, Option(metavar="DIR", help="Fit the threshold on the folders live and attack in here, not on val.")
    ] = None,
    cascade: Annotated[bool | None, Option(help=f"{CASCADE} By default, as the bundle was exported.")] = None,
    fusion: Fusion = None,
    device: o.Device = None,
    trust_code: o.TrustCode = False,
    workspace: o.WorkspaceFolder = None,
    as_json: o.Json = False,
) -> None:
    """Decide for each image: live, attack, uncertain, poor quality, no face or unreadable."""
    finder = chosen_detector(detect, detector)
    predictor = pad.Predictor(
        bundle or pad.Workspace(workspace, trust_code),
        operating_point=operating_point,
        cascade=cascade,
        detector=finder,
        fusion=fusion,
        device=device,
    )
    detect = finder is not None
    if refit:
        predictor.refit(refit, cropped=cropped, boxes=boxes, detect=detect)
    show(predictor.predict_files(images, cropped=cropped, boxes=boxes, detect=detect), as_json, _prediction_lines)


def export(
    out: Annotated[Path, Option(metavar="DIR", help="A new or empty folder, or a bundle to replace.")],
    int8: Annotated[bool, Option("--int8", help="Quantise, then fit the fusion and the threshold again.")] = False,
    keep_fp32: Annotated[str | None, Option(metavar="A,B", help="Members that --int8 leaves as they are.")] = None,
    cascade: Annotated[bool, Option("--cascade", help=CASCADE)] = False,
    operating_point: Annotated[str, Option(help=POINTS)] = "eer",
    parity_samples: Annotated[int, Option(min=1, help="Check parity on at most this many samples of val.")] = 1000,
    fusion: Fusion = None,
    trust_code: o.TrustCode = False,
    workspace: o.WorkspaceFolder = None,
    as_json: o.Json = False,
) -> None:
    """Write an ONNX bundle that predicts without torch."""
    options = pad.ExportOptions(
        fusion=fusion,
        operating_point=operating_point,
        cascade=cascade,
        int8=int8,
        keep_fp32=o.comma_separated(keep_fp32),
        parity_samples=parity_samples,
    )
    show(pad.export(pad.Workspace(workspace, trust_code), out, options), as_json, _exported_lines)


def chosen_detector(detect: bool, name: str | None) -> str | None:
    """Naming a detector implies --detect."""
    return name or ("yunet" if detect else None)


def _prediction_lines(results: list[Prediction]) -> Iterator[str]:
    rows = []
    for each in results:
        rows.append([_name(each), each.decision, "-" if each.p_attack is None else f"{each.p_attack:.6g}"])
        for face in each.faces if len(each.faces) > 1 else ():
            where = f"  face at {','.join(map(str, face.box or ()))}" + ("" if face.counts else " (too small to count)")
            rows.append([where, face.decision, f"{face.p_attack:.6g}"])
    yield from table(["image", "decision", "p_attack"], rows)
    yield f"\nAn attack is a p_attack of {results[0].threshold:.6g} or more."
    for each in results:
        if each.problem:
            # The problem of an unreadable image names its file already.
            yield each.problem if each.decision == "unreadable" else f"{_name(each)}: {each.problem}"


def _name(result: Prediction) -> str:
    return f"{result.path}" + ("" if result.frame is None else f"#{result.frame}")


def _exported_lines(exported: Exported) -> Iterator[str]:
    shares = exported.variants[-1].share_by_member
    members = [
        [
            member.name,
            f"{member.parity:.1e}",
            *("-" if ms is None else f"{ms:.1f}" for ms in (member.fp32_ms, member.int8_ms)),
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
    yield "The fusion, the threshold and any exits are fitted on these rows, so these figures flatter them."
    yield from exported.leaks
    if slower := [each.name for each in exported.members if (each.int8_ms or 0) > each.fp32_ms]:
        yield f"Some members are slower in int8 on this machine. To leave them alone: --keep-fp32 {','.join(slower)}"
    yield (
        f"Wrote {exported.folder} ({exported.size_bytes / 1e6:.1f} MB), with a threshold of {exported.threshold:.6g} "
        f"({exported.operating_point})."
    )
