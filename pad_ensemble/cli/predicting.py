"""`predict`."""

import logging
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from shutil import get_terminal_size
from typing import Annotated

import typer
from typer import Argument, Option

import pad_ensemble as pad
from pad_ensemble.cli import options as o
from pad_ensemble.cli.predictors import BundleFolder, Cascade, Frames, Source
from pad_ensemble.cli.printing import as_json_text, show, table
from pad_ensemble.core.progress import log

# Back to the start of the line, and clear it.
REWRITE_LINE = "\r\x1b[K"


def predict(
    images: Annotated[list[str] | None, Argument(help="Images, clips, folders of them, or manifest CSVs.")] = None,
    ready: o.Ready = False,
    non_commercial: o.NonCommercial = False,
    bundle: BundleFolder = None,
    camera: Annotated[
        str | None, Option(metavar="N", help="Print a running decision on this camera, or on a clip that stands in.")
    ] = None,
    cropped: Annotated[bool, Option("--cropped", help="Each image is a face crop.")] = False,
    boxes: Annotated[Path | None, Option(metavar="FILE", help="Whole frames, with a table of path,x,y,w,h.")] = None,
    detect: o.Detect = False,
    detector: o.DetectorName = None,
    frames: Frames = None,
    per_frame: Annotated[bool, Option("--per-frame", help="Also show each sampled frame of a clip.")] = False,
    annotate: Annotated[Path | None, Option(metavar="DIR", help="Draw the boxes and decisions into here.")] = None,
    operating_point: o.OperatingPoint = None,
    refit: Annotated[
        Path | None, Option(metavar="DIR", help="Fit the threshold on the folders live and attack in here, not on val.")
    ] = None,
    save_bundle: Annotated[
        Path | None, Option(metavar="DIR", help="Write the bundle here, with the threshold that is now in use.")
    ] = None,
    cascade: Cascade = None,
    fusion: o.Fusion = None,
    device: o.Device = None,
    trust_code: o.TrustCode = False,
    workspace: o.WorkspaceFolder = None,
    as_json: o.Json = False,
) -> None:
    """Decide for each image or clip: live, attack, uncertain, poor quality, no face or unreadable."""
    if camera is not None and (images or boxes or annotate or per_frame):
        raise pad.PadError("--camera takes no files, and none of --boxes, --annotate and --per-frame.")
    if not (images or refit or save_bundle or camera is not None):
        raise pad.PadError("Give the images or clips to decide on, or --camera 0.")
    predictor = Source(ready, non_commercial, bundle, workspace, trust_code).predictor(
        frames,
        operating_point=None if refit else operating_point,
        cascade=cascade,
        detector=detector,
        fusion=fusion,
        device=device,
    )
    detect = o.chosen_detector(detect, detector) is not None or (camera is not None and not cropped)
    if refit:
        predictor.refit(refit, cropped=cropped, boxes=boxes, detect=detect, operating_point=operating_point)
    if save_bundle:
        predictor.save(save_bundle)
        log.info(f"Wrote {save_bundle}, with a threshold of {predictor.threshold:.6g}.")
    if camera is not None:
        _follow(predictor.stream(cropped=cropped), int(camera) if camera.isdecimal() else camera, as_json)
    elif images:
        results = predictor.predict_files(images, cropped=cropped, boxes=boxes, detect=detect)
        results = results if per_frame else [replace(each, frames=[]) for each in results]
        show(results, as_json, lambda _: _lines(results, predictor.doubtful))
        if annotate:
            log.info(f"Drew {len(pad.annotate(results, annotate)):,} pictures into {annotate}.")
    elif as_json:
        typer.echo(as_json_text(predictor.refitted, indent=2))


def _follow(stream: pad.Stream, camera: int | str, as_json: bool) -> None:
    """A terminal shows one line that changes. A pipe gets a line for each frame."""
    in_place = sys.stdout.isatty() and not as_json
    log.setLevel(logging.WARNING)  # A bar for each frame would overwrite that line.
    with suppress(KeyboardInterrupt):
        for frame in pad.camera_frames(camera):
            result = stream.update(frame)
            words = f"{result.frame:>6}  {result.decision:<12}  {_score(result.p_attack):<11}  {result.problem or ''}"
            line = as_json_text(result) if as_json else words.rstrip()
            typer.echo(REWRITE_LINE + line[: get_terminal_size().columns - 1] if in_place else line, nl=not in_place)
    if in_place:
        typer.echo()


def _lines(results: list[pad.Prediction], doubtful: tuple[float, float] | None) -> Iterator[str]:
    rows = []
    for each in results:
        rows.append([_name(each), each.decision, _score(each.p_attack)])
        for face in each.faces if len(each.faces) > 1 else ():
            where = f"  face at {','.join(map(str, face.box or ()))}" + ("" if face.counts else " (too small to count)")
            rows.append([where, face.decision, _score(face.p_attack)])
        rows += [
            [f"  frame {one.frame} at {one.seconds:.2f} s", one.decision, _score(one.p_attack)] for one in each.frames
        ]
    yield from table(["image", "decision", "p_attack"], rows)
    if doubtful:
        yield "\nLive is a p_attack under {:g}, and an attack one of {:g} or more.".format(*doubtful)
    else:
        yield f"\nAn attack is a p_attack of {results[0].threshold:.6g} or more."
    for each in results:
        if each.problem:
            # The problem of an unreadable image names its file already.
            yield each.problem if each.decision == "unreadable" else f"{_name(each)}: {each.problem}"


def _name(result: pad.Prediction) -> str:
    is_one_frame = result.frame is not None and result.seconds is None
    return f"{result.path}#{result.frame}" if is_one_frame else f"{result.path}"


def _score(p_attack: float | None) -> str:
    return "-" if p_attack is None else f"{p_attack:.6g}"
