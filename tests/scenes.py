"""Synthetic frames for stand-ins: a detector that finds bright cells, and a member to which red is an attack."""

import io

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

TINTS = {"live": (-15, 0, 15), "attack": (15, 0, -15), "uncertain": (0, 0, 0)}
# For `steps.ready_made_recipe`.
RED_IS_AN_ATTACK = ((0, 50), (0, 0), (0, -50))
FEATURES = np.random.default_rng(0).integers(175, 235, (8, 8, 1)).repeat(4, axis=0).repeat(4, axis=1)


def scene(kind, column=3):
    """A frame on which the decision is `kind`. Its face is 32 px wide, and 64 px from the top."""
    frame = np.full((192, 320, 3), 60, np.uint8)
    if kind != "no face":
        frame[64:96, 32 * column :][:, :32] = 200 if kind == "poor quality" else FEATURES + TINTS[kind]
    return frame


def as_png(frame):
    Image.fromarray(frame).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def stand_in_for_yunet(file):
    """A graph with YuNet's inputs and outputs. It finds a face in each white 32 x 32 cell, exactly that large."""
    nodes, weights, outputs = [], [], []
    for stride in (8, 16, 32):
        heads = {"cls": [0], "obj": [1], "bbox": [0.5, 0.5, 0, 0], "kps": [0] * 10}
        for head, bias in heads.items():
            name, gain = f"{head}_{stride}", 1 / (3 * 255 * 32**2) if (head, stride) == ("cls", 32) else 0
            constants = {
                "kernel": np.full((len(bias), 3, stride, stride), gain, np.float32),
                "bias": np.array(bias, np.float32),
                "shape": np.array([1, -1, len(bias)]),
            }
            weights += [numpy_helper.from_array(value, name + key) for key, value in constants.items()]
            inputs, square = ["input", name + "kernel", name + "bias"], [stride] * 2
            nodes += [
                helper.make_node("Conv", inputs, [name + "map"], kernel_shape=square, strides=square),
                helper.make_node("Transpose", [name + "map"], [name + "cells"], perm=[0, 2, 3, 1]),
                helper.make_node("Reshape", [name + "cells", name + "shape"], [name]),
            ]
            outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, None, len(bias)]))
    # Like the real file, it declares a size that it is not run at.
    image = helper.make_tensor_value_info("input", TensorProto.FLOAT, [1, 3, 640, 640])
    graph = helper.make_graph(nodes, "stand-in", [image], outputs, weights)
    file.write_bytes(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)]).SerializeToString())
    return file
