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
        x = self.conv_and_prelu(self.conv_and_prelu(x, stride=2))
        for count in BLOCKS_IN_STAGES:
            for place in range(count):
                x = self.block(x, stride=1 if place else 2, gated=self.gated and place == count - 1)
        x = self.conv(self.conv_and_prelu(x))
        embedding = x.op("MatMul", x.op("Flatten", x), next(self.weights).T)
        scale, shift = self.batch_norm()
        return x.op("MatMul", x.op("Add", x.op("Mul", embedding, scale), shift), next(self.weights).T)

    def block(self, x: Value, stride: int, gated: bool) -> Value:
        y = self.conv(self.conv_and_prelu(self.conv_and_prelu(x), stride))
        if gated:
            y = y * y.op("Sigmoid", self.conv(y.op("Relu", self.conv(y.op("GlobalAveragePool", y)))))
        return x + y if stride == 1 else y

    def conv(self, x: Value) -> Value:
        kernel, (scale, shift) = next(self.weights), self.batch_norm()
        return _convolved(x, kernel, scale, shift)

    def conv_and_prelu(self, x: Value, stride: int = 1) -> Value:
        """onnxruntime's own PRelu takes longer than all the convolutions, so it is made of a Relu and one of those.

        With z = (1 - slope) y, PReLU(y) is ReLU(z) + z slope / (1 - slope). Every published slope is below 0.6.
        """
        kernel, (scale, shift), slopes = next(self.weights), self.batch_norm(), next(self.weights)
        z = _convolved(x, kernel, scale * (1 - slopes), shift * (1 - slopes), stride)
        leaks = _filled(slopes / (1 - slopes))[:, None, None, None]
        return z.op("Conv", z, leaks, group=len(leaks)) + z.op("Relu", z)

    def batch_norm(self) -> tuple[NDArray[Any], NDArray[Any]]:
        weight, bias, mean, variance, _steps = (next(self.weights) for _ in range(5))
        scale = weight / np.sqrt(variance + BATCH_NORM_EPSILON)
        return scale, bias - mean * scale


def _convolved(x: Value, kernel: NDArray[Any], scale: NDArray[Any], shift: NDArray[Any], stride: int = 1) -> Value:
    """With each channel's scale and shift folded in. Only 3 x 3 kernels are padded."""
    is_depthwise, size = kernel.shape[1] == 1, kernel.shape[-1]
    kernel = _filled(kernel * scale[:, None, None, None])
    if size == 1:
        kernel = _filled(kernel.swapaxes(0, 1)).swapaxes(0, 1)
    groups = len(kernel) if is_depthwise else 1
    return x.op("Conv", x, kernel, _filled(shift), strides=[stride] * 2, pads=[int(size == 3)] * 4, group=groups)


def _filled(weights: NDArray[Any]) -> NDArray[Any]:
    """With channels of zeros added: the fast kernels take whole blocks of them, and pruning left odd widths."""
    return np.pad(weights, [(0, -len(weights) % CHANNEL_BLOCK)] + [(0, 0)] * (weights.ndim - 1))
