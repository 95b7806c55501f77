"""Writing a single graph, once it has given the scores and decisions of its ensemble."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from pad_ensemble.core.errors import PadError
from pad_ensemble.core.files import write_bytes
from pad_ensemble.core.tracing import PRODUCER
from pad_ensemble.core.wording import option
from pad_ensemble.exporting.single import single_graph
from pad_ensemble.imaging.boxes import GivenBox
from pad_ensemble.imaging.faces import Box, Face
from pad_ensemble.inference.bundle import replaceable_files
from pad_ensemble.inference.decisions import Cutoff, decide
from pad_ensemble.inference.ensemble import Ensemble
from pad_ensemble.inference.inputs import load
from pad_ensemble.inference.runtime import onnx_session

# In p_attack. The graph resizes as OpenCV does but for the rounding of a few pixels, and int8 rounds again.
TOLERANCE, TOLERANCE_IF_ROUNDED = 1e-4, 0.02


@dataclass(frozen=True)
class SingleGraph:
    file: Path
    size_bytes: int
    # What it was checked on, and the largest difference in p_attack there. No decision differed.
    checked_on: str
    largest_gap: float


def require_somewhere_to_write(folder: Path | None, single: str | Path | None) -> Path | None:
    """Checks both before any work is done, and gives the file of the single graph."""
    if folder is None and single is None:
        raise PadError(f"Say where to write: {option('out', 'DIR')} for a bundle, or {option('single', 'FILE')}.")
    if folder:
        replaceable_files(folder)
    file = None if single is None else Path(single)
    if file and folder and file.resolve().is_relative_to(folder.resolve()):
        raise PadError(f"{file} would lie in the bundle, which holds only its own files. Put it beside {folder}.")
    if file and file.exists():
        _require_ours(file)
    return file


def _require_ours(file: Path) -> None:
    try:
        is_ours = onnx.load(file, format="protobuf", load_external_data=False).producer_name == PRODUCER
    except Exception:  # Those of protobuf and of the file system have no base class in common.
        is_ours = False
    if not is_ours:
        raise PadError(f"{file} is not a single graph of an earlier export, and is left alone. Give another name.")


def write_single(
    file: Path,
    ensemble: Ensemble,
    graphs: Mapping[str, Sequence[bytes]],
    cutoff: Cutoff,
    faces: Iterable[Face],
    what: str,
    is_quantised: bool = False,
) -> SingleGraph:
    """`faces` are to check on, and `what` says where they are from."""
    graph = single_graph(ensemble, graphs, cutoff)
    session, gaps, changed = onnx_session("the single graph", graph), [], 0
    for frame, box in faces:
        left, top, right, bottom = box or Box(0, 0, frame.shape[1], frame.shape[0])
        given = GivenBox(left, top, right - left, bottom - top)
        (expected,) = decide([load(frame, [given], ensemble.needs)], ensemble, cutoff, cascade=False)
        p_attack, threshold, usable = session.run(
            None, {"frame": np.ascontiguousarray(frame), "box": np.array(given[:4])}
        )
        decision = ("live" if p_attack < threshold else "attack") if usable else None
        changed += decision != (expected.decision if expected.decision in ("live", "attack") else None)
        gaps.append(abs(p_attack - (1 if expected.p_attack is None else expected.p_attack)))
    is_resized = any(member.views.kind != "patch" or member.views.enlarge == "rescale" for member in ensemble.members)
    gap, limit = float(np.max(gaps)), TOLERANCE_IF_ROUNDED if is_resized or is_quantised else TOLERANCE
    if changed or not gap <= limit:
        raise PadError(
            f"On {len(gaps):,} {what}, the single graph changes {changed:,} decisions, and p_attack by up to "
            f"{gap:.2g} where the limit is {limit:g}. Nothing is written. Export a bundle."
        )
    write_bytes(file, graph)
    return SingleGraph(file, len(graph), f"{len(gaps):,} {what}", gap)
