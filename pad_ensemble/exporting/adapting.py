"""From someone else's ONNX classifier to a graph like ours: raw views in, one logit of attack per view out.

The operators added here mean the same in every version of ONNX, so the model keeps its own.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import TensorProto, compose, helper, numpy_helper

from pad_ensemble.core.errors import PadError, cause_of, unknown
from pad_ensemble.imaging.views import Views
from pad_ensemble.inference.runtime import INPUT, OUTPUT, onnx_session
from pad_ensemble.recipes.ready_made import ModelInput, ModelOutput

# Keeps the log of a probability of 0 finite.
TINY = 1e-30


class _Nodes(list[onnx.NodeProto]):
    def add(self, operator: str, *inputs: str, output: str | None = None, **attributes: Any) -> str:
        name = output or f"adapter/{len(self)}"
        self.append(helper.make_node(operator, inputs, [name], name=f"adapter/{len(self)}", **attributes))
        return name

    def constant(self, values: ArrayLike, dtype: DTypeLike = np.float32) -> str:
        return self.add("Constant", value=numpy_helper.from_array(np.array(values, dtype)))

    def columns(self, table: str, places: ArrayLike, axis: int = 1) -> str:
        return self.add("Gather", table, self.constant(places, np.int64), axis=axis)


def read_model(file: Path) -> onnx.ModelProto:
    try:
        return onnx.load(file, format="protobuf")
    except Exception as error:  # Those of protobuf and of onnx have no base class in common.
        raise PadError(f"{file} cannot be read as an ONNX model ({cause_of(error)}).") from None


def adapted(name: str, model: onnx.ModelProto, views: Views, fed: ModelInput, read: ModelOutput) -> bytes:
    session = onnx_session(name, model.SerializeToString())
    theirs_in, batch = _checked_input(name, session, views, fed)
    theirs_out, width = _checked_output(name, session, views, fed, read)

    model = compose.add_prefix(model, "model/")
    graph, nodes = model.graph, _Nodes()
    (entry,) = (each for each in graph.input if each.name == f"model/{theirs_in}")
    nodes.add("Cast", _pixels(nodes, views, fed), to=entry.type.tensor_type.elem_type, output=entry.name)
    nodes.extend(graph.node)
    table = nodes.add("Flatten", nodes.add("Cast", f"model/{theirs_out}", to=TensorProto.FLOAT))
    nodes.add("Identity", _attack_logit(nodes, table, width, read), output=OUTPUT)

    # Old models list their weights among their inputs.
    listed_weights = [each for each in graph.input if each.name != entry.name]
    views_in = helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, [batch, views.size, views.size, views.channels])
    logits_out = helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, [batch])
    whole = helper.make_graph(nodes, "adapted", [views_in, *listed_weights], [logits_out], graph.initializer)
    return helper.make_model(
        whole, ir_version=model.ir_version, opset_imports=model.opset_import, functions=model.functions
    ).SerializeToString()


def _pixels(nodes: _Nodes, views: Views, fed: ModelInput) -> str:
    crops = views.channels // 3
    order = np.arange(views.channels).reshape(crops, 3)[:, :: -1 if fed.channels == "bgr" else 1].ravel()
    mean, std = (np.tile(each, crops) for each in (fed.mean, fed.std))
    scaled = nodes.add("Div", nodes.columns(INPUT, order, axis=3), nodes.constant(fed.divide_by * std))
    pixels = nodes.add("Sub", scaled, nodes.constant(mean / std))
    return nodes.add("Transpose", pixels, perm=[0, 3, 1, 2]) if fed.layout == "nchw" else pixels


def _attack_logit(nodes: _Nodes, table: str, width: int, read: ModelOutput) -> str:
    def as_logits(values: str) -> str:
        return values if read.values == "logits" else nodes.add("Log", nodes.add("Add", values, nodes.constant(TINY)))

    column = read.live or read.attack or 0
    named = nodes.columns(table, column)
    if width > 1:
        others = as_logits(nodes.columns(table, [each for each in range(width) if each != column]))
        # Any logit less its log-softmax is the log of the sum of them all.
        opposite = nodes.columns(nodes.add("Sub", others, nodes.add("LogSoftmax", others, axis=1)), 0)
    else:
        opposite = (
            nodes.constant(0) if read.values == "logits" else as_logits(nodes.add("Sub", nodes.constant(1), named))
        )
    return nodes.add("Sub", *([opposite, as_logits(named)] if read.attack is None else [as_logits(named), opposite]))


def _shape(views: Views, fed: ModelInput) -> list[int]:
    return (
        [views.channels, views.size, views.size] if fed.layout == "nchw" else [views.size, views.size, views.channels]
    )


def _checked_input(name: str, session: Any, views: Views, fed: ModelInput) -> tuple[str, int | str]:
    """Its name, and 1 if it takes one image at a time."""
    inputs = session.get_inputs()
    if len(inputs) != 1 or len(inputs[0].shape) != 4:
        found = ", ".join(f"{each.name} {each.shape}" for each in inputs)
        raise PadError(f"The model of {name} must take one batch of images and nothing else. It takes {found}.")
    (batch, *fixed), wanted = [each if isinstance(each, int) else None for each in inputs[0].shape], _shape(views, fed)
    if batch not in (None, 1):
        raise PadError(
            f"The model of {name} takes only batches of {batch}. Export it for any number of images, or one."
        )
    if any(own not in (None, ours) for own, ours in zip(fixed, wanted, strict=True)):
        raise PadError(
            f"The model of {name} takes images of {inputs[0].shape[1:]}, and its recipe gives {wanted}. Check "
            "views.size and input.layout."
        )
    return inputs[0].name, batch or "count"


def _checked_output(name: str, session: Any, views: Views, fed: ModelInput, read: ModelOutput) -> tuple[str, int]:
    """Its name and its number of columns, which are found by running it on a grey image."""
    names, (entry,) = [each.name for each in session.get_outputs()], session.get_inputs()
    if read.name is None and len(names) > 1:
        raise PadError(f"The model of {name} has the outputs {', '.join(names)}. Choose one with output.name.")
    if (chosen := read.name or names[0]) not in names:
        raise unknown(f"output of {name}", chosen, names)
    dtype = helper.tensor_dtype_to_np_dtype(TensorProto.DataType.Value(entry.type[len("tensor(") : -1].upper()))
    grey = np.full([1, *_shape(views, fed)], (128 / fed.divide_by - fed.mean[0]) / fed.std[0], dtype)
    try:
        row = np.ravel(session.run([chosen], {entry.name: grey})[0]).astype(float)
    except Exception as error:  # onnxruntime's errors have no base class of their own.
        raise PadError(f"The model of {name} fails on an image of {list(grey.shape)}: {cause_of(error)}") from None
    if (column := read.live or read.attack or 0) >= len(row):
        raise PadError(
            f"The model of {name} gives {len(row)} columns, so it has no column {column}. They count from 0."
        )
    if read.values == "probabilities" and not ((row >= 0) & (row <= 1)).all():
        raise PadError(f'The model of {name} gives values outside 0 to 1. Set output.values = "logits".')
    return chosen, len(row)
