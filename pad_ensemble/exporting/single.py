"""A whole ensemble as one graph of standard operators: from a frame and a box to p_attack, threshold and usable."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx
from onnx import compose, helper, inliner, version_converter

from pad_ensemble.core.errors import PadError, cause_of, first_few
from pad_ensemble.core.tracing import OPSET, Graph, Traced, Value
from pad_ensemble.imaging.crops_traced import Span, scoring_views, tight
from pad_ensemble.imaging.faces import MIN_BOX_SIDE
from pad_ensemble.inference.decisions import Cutoff
from pad_ensemble.inference.ensemble import Ensemble
from pad_ensemble.inference.measures_traced import measure_face
from pad_ensemble.inference.quality import declined
from pad_ensemble.inference.runtime import INPUT, OUTPUT
from pad_ensemble.metrics import probability

STANDARD = ("", "ai.onnx")
# Keeps the sum of a box's start and extent from overflowing.
FARTHEST = 2**40
# Protobuf's limit is 2 GiB.
MOST_BYTES = 2_000_000_000


def require_colour_alone(modalities: Sequence[str]) -> None:
    if others := [modality for modality in modalities if modality != "rgb"]:
        raise PadError(
            f"A single graph takes one colour frame, and these members need {first_few(others)} images. Export a "
            "bundle, or fuse the other members."
        )


def single_graph(ensemble: Ensemble, graphs: Mapping[str, Sequence[bytes]], cutoff: Cutoff) -> bytes:
    """`graphs` has each member's copies."""
    require_colour_alone(list(ensemble.needs.bits_by_modality))
    if sum(len(each) for copies in graphs.values() for each in copies) > MOST_BYTES:
        raise PadError(
            "These members take more than 2 GB, the limit for one ONNX file. Export a bundle, or fuse fewer."
        )
    networks = {name: [onnx.load_from_string(each) for each in copies] for name, copies in graphs.items()}
    opset = max(OPSET, *(_opset_of(model) for copies in networks.values() for model in copies))

    graph = Graph()
    frame = graph.input("frame", np.zeros((64, 64, 3), np.uint8), ["height", "width", 3])
    box, has_face = _within(graph.input("box", np.array([16, 16, 32, 32]), [4]), frame)
    logits = []
    for member in ensemble.members:
        views = scoring_views(member.views, frame, box)
        copies = [_mean_logit(graph, _standard(member.name, each, opset), views) for each in networks[member.name]]
        logits.append(np.stack(copies).mean())
    try:
        samples = ensemble.fusion.normalised(probability(np.stack(logits)[None]))
        fused, is_hard = ensemble.fusion.rule.apply(samples), ensemble.fusion.rule.may_be_hard(samples)
    except (TypeError, AttributeError) as error:
        raise PadError(
            f"The strategy {ensemble.fusion.strategy} cannot be traced into a graph ({cause_of(error)}). Export a "
            "bundle, or fuse with a built-in strategy."
        ) from None
    is_poor = declined(np.stack(measure_face(tight(frame, box)))[None], ensemble.limits)
    # NaN is neither above nor below anything.
    is_scored = has_face & (abs(np.stack(logits)) < np.inf).all()
    usable = is_scored & ~(is_poor | is_hard | cutoff.is_in_doubt(fused))[0]
    outputs = {
        "p_attack": np.where(is_scored, fused[0], 1),
        "threshold": np.float64(cutoff.threshold),
        "usable": usable,
    }
    return graph.model({name: (value, []) for name, value in outputs.items()}, opset).SerializeToString()


def _within(given: Value, frame: Value) -> tuple[list[Span], Value]:
    """The box, clipped to the frame, and whether enough of it is left. If not, it is one pixel wide at least."""
    x, y, width, height = given.clip(-FARTHEST, FARTHEST)
    box, is_enough = [], []
    for axis, wanted in enumerate([Span(y, y + height), Span(x, x + width)]):
        inside = wanted.clipped(frame.length(axis))
        start = np.minimum(inside.start, frame.length(axis) - 1)
        box.append(Span(start, np.maximum(inside.stop, start + 1)))
        is_enough.append(inside.length >= MIN_BOX_SIDE)
    return box, is_enough[0] & is_enough[1]


def _opset_of(model: onnx.ModelProto) -> int:
    return max(each.version for each in model.opset_import if each.domain in STANDARD)


def _standard(name: str, model: onnx.ModelProto, opset: int) -> onnx.ModelProto:
    model = inliner.inline_local_functions(model)
    if own := {node.op_type for node in model.graph.node if node.domain not in STANDARD}:
        raise PadError(f"{name} has operators that are not standard ({first_few(sorted(own))}). Export a bundle.")
    try:
        return model if _opset_of(model) == opset else version_converter.convert_version(model, opset)
    except (RuntimeError, version_converter.ConvertError) as error:
        raise PadError(f"{name} cannot be brought to opset {opset} ({cause_of(error)}). Export a bundle.") from None


def with_prefix(graph: onnx.GraphProto, prefix: str) -> onnx.GraphProto:
    """Left to itself, onnx would not rename the weights where a loop or a branch reads them."""
    return compose.add_prefix_graph(
        graph, prefix, name_map={each.name: prefix + each.name for each in graph.initializer}
    )


def _mean_logit(graph: Graph, model: onnx.ModelProto, views: Value) -> Value:
    """Over all views and heads. A network that takes one view at a time is laid in for each, on the same weights."""
    takes_one_view = model.graph.input[0].type.tensor_type.shape.dim[0].dim_value == 1
    network = with_prefix(model.graph, own := f"member_{len(graph.nodes)}/")
    graph.weights += network.initializer
    weights, logits = {each.name for each in network.initializer}, []
    for number, some in enumerate([view[None] for view in views] if takes_one_view else [views]):
        copy = with_prefix(network, f"{number}/")
        shared = {f"{number}/{name}": name for name in weights} | {f"{number}/{own}{INPUT}": some.name}
        graph.nodes += [helper.make_node("Identity", [source], [name]) for name, source in shared.items()]
        graph.nodes += copy.node
        logits.append(Traced(graph, f"{number}/{own}{OUTPUT}", np.zeros(1, np.float32)).astype(np.float64).mean())
    return np.stack(logits).mean()
