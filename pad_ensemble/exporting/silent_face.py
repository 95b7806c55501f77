"""Silent-Face's two MiniFASNets as a graph, from the weights that its maker publishes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from pad_ensemble.core.old_checkpoints import read_state_dict
from pad_ensemble.core.tracing import Graph, Value

SIDE, CLASSES, BATCH_NORM_EPSILON = 80, 3, 1e-5
# The first block of a stage halves the size. The widths are those of the weights.
BLOCKS_IN_STAGES = (5, 7, 3)
CHANNEL_BLOCK = 8


def silent_face(narrow_weights: Path, wide_weights: Path) -> onnx.ModelProto:
    """From the narrower and the wider crop, side by side in the channels, to the log of the summed probabilities."""
    graph = Graph()
    crops = graph.input("crops", np.zeros((1, 6, SIDE, SIDE), np.float32), ["count", 6, SIDE, SIDE])
    logits = [
        _MiniFasNet(narrow_weights, gated=False)(crops[:, :3]),
        _MiniFasNet(wide_weights, gated=True)(crops[:, 3:]),
    ]
    summed = graph.op("ReduceLogSumExp", graph.op("LogSoftmax", np.stack(logits), axis=2), [0], keepdims=0)
    return graph.model({"classes": (summed, ["count", CLASSES])})


class _MiniFasNet:
    """Its layers take the weights in the order of the file. With `gated`, a stage ends in squeeze-excitation."""

    def __init__(self, file: Path, gated: bool) -> None:
        self.weights: Iterator[NDArray[Any]] = iter(read_state_dict(file).values())
        self.gated = gated

    def __call__(self, x: Value) -> Value:
        x = self.prelu(self.conv(self.prelu(self.conv(x, stride=2))))
        for count in BLOCKS_IN_STAGES:
            for place in range(count):
                x = self.block(x, stride=1 if place else 2, gated=self.gated and place == count - 1)
        x = self.conv(self.prelu(self.conv(x)), padded=False)
        embedding = x.op("MatMul", x.op("Flatten", x), next(self.weights).T)
        scale, shift = self.batch_norm()
        return x.op("MatMul", x.op("Add", x.op("Mul", embedding, scale), shift), next(self.weights).T)

    def block(self, x: Value, stride: int, gated: bool) -> Value:
        y = self.conv(self.prelu(self.conv(self.prelu(self.conv(x)), stride)))
        if gated:
            y = y * y.op("Sigmoid", self.conv(y.op("Relu", self.conv(y.op("GlobalAveragePool", y)))))
        return x + y if stride == 1 else y

    def conv(self, x: Value, stride: int = 1, padded: bool = True) -> Value:
        """With the BatchNorm that follows folded in."""
        kernel, (scale, shift) = next(self.weights), self.batch_norm()
        is_depthwise, reach = kernel.shape[1] == 1, kernel.shape[-1] // 2 if padded else 0
        kernel = _filled(kernel * scale[:, None, None, None])
        if kernel.shape[-1] == 1:
            kernel = _filled(kernel.swapaxes(0, 1)).swapaxes(0, 1)
        groups = len(kernel) if is_depthwise else 1
        return x.op("Conv", x, kernel, _filled(shift), strides=[stride] * 2, pads=[reach] * 4, group=groups)

    def prelu(self, x: Value) -> Value:
        """As two convolutions. onnxruntime's own PRelu is slow, and leaves the layout that its fast kernels use."""
        slopes = _filled(next(self.weights))[:, None, None, None]
        return x.op("Conv", x, slopes, group=len(slopes)) + x.op("Conv", x.op("Relu", x), 1 - slopes, group=len(slopes))

    def batch_norm(self) -> tuple[NDArray[Any], NDArray[Any]]:
        weight, bias, mean, variance, _steps = (next(self.weights) for _ in range(5))
        scale = weight / np.sqrt(variance + BATCH_NORM_EPSILON)
        return scale, bias - mean * scale


def _filled(weights: NDArray[Any]) -> NDArray[Any]:
    """With channels of zeros added: the fast kernels take whole blocks of them, and pruning left odd widths."""
    return np.pad(weights, [(0, -len(weights) % CHANNEL_BLOCK)] + [(0, 0)] * (weights.ndim - 1))
