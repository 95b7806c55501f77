"""Steps that many tests take, through the public API."""

import numpy as np
import pandas as pd
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

import pad_ensemble as pad

BRIEF = {
    "network.width": 0.25,
    "schedule.steps": 8,
    "schedule.batch_size": 8,
    "schedule.validations": 2,
    "views.grid": 1,
}
FLAGS = [part for key, value in BRIEF.items() for part in ("--set", f"{key}={value}")] + ["--device", "cpu"]


def train(workspace, recipe="light32", name=None, changes=None, **options):
    """A member in a second or so, which learns next to nothing."""
    options = pad.TrainOptions(changes=BRIEF | (changes or {}), device="cpu", **options)
    return pad.train_member(workspace, recipe, name, options)


def submitted(workspace, **options):
    file = pad.submit(workspace, workspace.root / "out.csv", pad.SubmitOptions(**options)).file
    return pd.read_csv(file, index_col="id")["p_attack"]


def saved(table, file):
    table.to_csv(file, index=False)
    return file


def pixels_of(path):
    return np.asarray(Image.open(path).convert("RGB"))


def score_table(rows=40, seed=0):
    """Ids, labels of which every second is an attack, and a member `good` that is mostly right."""
    is_attack = np.arange(rows) % 2 == 1
    scores = 1 / (1 + np.exp(-np.random.default_rng(seed).normal(np.where(is_attack, 1.5, -1.5))))
    labels = np.where(is_attack, "attack", "live")
    return pd.DataFrame({"id": [f"s{row}" for row in range(rows)], "label": labels, "good": scores})


def imported(workspace, table, split="val", **options):
    file = saved(table, workspace.root.with_name(f"{split}.csv"))
    return pad.import_scores(workspace, file, split, pad.ImportOptions(**{"higher": "attack"} | options))


# The smallest transformer that timm knows, from random weights.
TINY_TRANSFORMER = {
    "network.model": "test_vit",
    "network.blocks": 2,
    "network.width": 1,
    "network.pretrained": False,
    "views.size": 48,
}


def probe(workspace, name=None, changes=None, **options):
    return train(workspace, "dino-probe", name, TINY_TRANSFORMER | (changes or {}), **options)


def onnx_classifier(file, weights, batch="n", size=16, last=None, layout="nchw", of_steps=False):
    """A model from elsewhere: `weights` (3 x columns) times each channel's mean, and then the operator `last`.

    With `of_steps`, the mean is that of the steps between neighbouring pixels.
    """
    shape, axes = ([3, size, size], [2, 3]) if layout == "nchw" else ([size, size, 3], [1, 2])
    nodes = [
        helper.make_node("MaxPool", ["image"], ["highest"], kernel_shape=[3, 3], pads=[1] * 4),
        helper.make_node("Sub", ["highest", "image"], ["steps"]),
        helper.make_node("ReduceMean", ["steps" if of_steps else "image"], ["means"], axes=axes, keepdims=0),
        helper.make_node("MatMul", ["means", "weights"], ["logits"]),
        helper.make_node(last or "Identity", ["logits"], ["out"]),
    ]
    image, out = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [batch, *rest])
        for name, rest in (("image", shape), ("out", [len(weights[0])]))
    )
    graph = helper.make_graph(
        nodes, "theirs", [image], [out], [numpy_helper.from_array(np.array(weights, np.float32), "weights")]
    )
    file.write_bytes(
        helper.make_model(graph, ir_version=7, opset_imports=[helper.make_opsetid("", 11)]).SerializeToString()
    )
    return file


def ready_made_recipe(folder, weights=((0, 1), (0, 2), (0, -3)), model=None, **keys):
    """Each of `keys` replaces a line of the recipe."""
    onnx_classifier(folder / "theirs.onnx", weights, **(model or {}))
    lines = {
        "kind": '"ready-made"',
        "model": '"theirs.onnx"',
        "views": '{ kind = "resize", size = 16 }',
        "input": '{ channels = "rgb", divide_by = 255 }',
        "output": '{ values = "logits", live = 0 }',
    }
    (recipe := folder / "theirs.toml").write_text(
        "\n".join(f"{key} = {value}" for key, value in (lines | keys).items())
    )
    return recipe


def as_frames(listing, folder):
    """Each face in the middle of a noisy frame five times as wide, with its box. There are three cameras."""
    folder.mkdir()
    rng, rows = np.random.default_rng(0), []
    for row in listing.to_dict("records"):
        side = len(face := pixels_of(row["path"]))
        frame = rng.integers(256, size=(5 * side, 5 * side, 3), dtype=np.uint8)
        frame[2 * side : 3 * side, 2 * side : 3 * side] = face
        Image.fromarray(frame).save(file := folder / f"{len(rows)}.bmp")
        rows.append(row | {"path": str(file), "x": 2 * side, "y": 2 * side, "w": side, "h": side})
    return pd.DataFrame(rows).assign(domain=[f"camera {code % 3}" for code in pd.factorize(listing["subject"])[0]])
