"""Static 8-bit quantisation of a graph, with ranges taken from example views."""

import logging
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.quantization import QuantType, quantize_static

from pad_ensemble.imaging.faces import Pixels
from pad_ensemble.inference.runtime import INPUT

# Convolutions and what lies between them. Gates, attention and heads cost little and are sensitive, so they stay fp32.
QUANTISED_OPERATORS = ["Conv", "Relu", "Add", "MaxPool", "AveragePool", "Resize", "Concat"]


class _Examples:
    def __init__(self, batches: Iterable[Pixels]) -> None:
        self.feeds = ({INPUT: batch.astype(np.float32)} for batch in batches)

    def get_next(self) -> dict[str, Pixels] | None:
        return next(self.feeds, None)


def quantised(graph: bytes, examples: Iterable[Pixels]) -> bytes:
    model = onnx.load_from_string(graph)
    with tempfile.TemporaryDirectory() as folder, _root_logger_left_alone():
        file = Path(folder) / "int8.onnx"
        quantize_static(
            model,
            file,
            _Examples(examples),
            op_types_to_quantize=QUANTISED_OPERATORS,
            nodes_to_exclude=_stem(model.graph),
            activation_type=QuantType.QUInt8,
            weight_type=QuantType.QInt8,
            per_channel=True,
            # With the eighth bit of the weights, sums overflow on x86 processors that lack VNNI.
            reduce_range=True,
        )
        return file.read_bytes()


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
