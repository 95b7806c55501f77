"""8-bit quantisation of a graph: of its convolutions, or of a transformer's matrix products."""

import logging
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.quantization import QuantType, quantize_dynamic, quantize_static

from pad_ensemble.core.errors import PadError, cause_of
from pad_ensemble.core.wording import option
from pad_ensemble.imaging.faces import Pixels
from pad_ensemble.inference.runtime import INPUT

# Convolutions and what lies between them. Gates, attention and heads cost little and are sensitive, so they stay fp32.
QUANTISED_OPERATORS = ["Conv", "Relu", "Add", "MaxPool", "AveragePool", "Resize", "Concat"]
# With the eighth bit of the weights, sums overflow on x86 processors that lack VNNI.
WEIGHTS = {"weight_type": QuantType.QInt8, "per_channel": True, "reduce_range": True}


class _Examples:
    def __init__(self, batches: Iterable[Pixels]) -> None:
        self.feeds = ({INPUT: batch.astype(np.float32)} for batch in batches)

    def get_next(self) -> dict[str, Pixels] | None:
        return next(self.feeds, None)


def quantised(name: str, graph: bytes, examples: Iterable[Pixels]) -> bytes:
    model = onnx.load_from_string(graph)
    operators = Counter(node.op_type for node in model.graph.node)
    with tempfile.TemporaryDirectory() as folder, _root_logger_left_alone():
        file = Path(folder) / "int8.onnx"
        try:
            if operators["MatMul"] > operators["Conv"]:
                _quantise_products(model, file)
            else:
                _quantise_convolutions(model, file, examples)
        except Exception as error:  # The quantiser's errors have no base class of their own.
            raise PadError(
                f"{name} cannot be quantised ({cause_of(error)}). Add {option('keep-fp32', name)}."
            ) from None
        return file.read_bytes()


def _quantise_convolutions(model: onnx.ModelProto, file: Path, examples: Iterable[Pixels]) -> None:
    quantize_static(
        model,
        file,
        _Examples(examples),
        op_types_to_quantize=QUANTISED_OPERATORS,
        nodes_to_exclude=_stem(model.graph),
        activation_type=QuantType.QUInt8,
        **WEIGHTS,
    )


def _quantise_products(model: onnx.ModelProto, file: Path) -> None:
    """A few of a transformer's activations are far larger than the rest, so their range is found as it runs."""
    # That range is the batch's. With one view at a time, no face's score depends on another.
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1
    del model.graph.value_info[:]
    products = [node.name for node in model.graph.node if node.op_type == "MatMul"]
    quantize_dynamic(model, file, op_types_to_quantize=["MatMul"], nodes_to_quantize=products, **WEIGHTS)


def _stem(graph: onnx.GraphProto) -> list[str]:
    """The first convolutions and all before them. They find faint texture in bright pixels, which rounding drowns."""
    stem, convolved = [], set[str]()
    for node in graph.node:
        is_in_stem = convolved.isdisjoint(node.input)
        if is_in_stem:
            stem.append(node.name)
        if node.op_type == "Conv" or not is_in_stem:
            convolved.update(node.output)
    return stem


@contextmanager
def _root_logger_left_alone() -> Iterator[None]:
    """The quantiser calls `logging.warning`, which gives the root logger a handler for good unless it has one."""
    handler = logging.NullHandler()
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
