"""The rules of docs/extending.md."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import pad_ensemble

PACKAGE = Path(pad_ensemble.__file__).parent
FROM_THE_TOP = [
    *(
        "cli",
        "serve",
        "stages",
        "report",
        "members",
        "exporting",
        "submissions",
        "workspace",
        "training",
        "nn",
        "recipes",
    ),
    *("data", "inference", "imaging", "fusion", "metrics", "core"),
]


def nodes_of(layer):
    return [node for file in (PACKAGE / layer).rglob("*.py") for node in ast.walk(ast.parse(file.read_bytes()))]


def imports_of(layer):
    """Also those inside functions, and those for type checking alone."""
    nodes = nodes_of(layer)
    plain = [name.name for node in nodes if isinstance(node, ast.Import) for name in node.names]
    return {
        *plain,
        *(f"{node.module}.{name.name}" for node in nodes if isinstance(node, ast.ImportFrom) for name in node.names),
    }


def test_every_package_has_its_layer():
    assert {file.parent.name for file in PACKAGE.glob("*/__init__.py")} == set(FROM_THE_TOP)


@pytest.mark.parametrize("layer", FROM_THE_TOP[1:])
def test_a_package_imports_none_above_it(layer):
    above = tuple(f"pad_ensemble.{name}" for name in FROM_THE_TOP[: FROM_THE_TOP.index(layer)])
    assert [name for name in imports_of(layer) if name.startswith(above) or name == "pad_ensemble"] == []


@pytest.mark.parametrize("layer", FROM_THE_TOP[FROM_THE_TOP.index("inference") :])
def test_inference_and_all_below_it_import_neither_torch_nor_pandas(layer):
    assert not {name.partition(".")[0] for name in imports_of(layer)} & {"torch", "timm", "pandas"}


def test_a_service_with_a_bundle_loads_neither_torch_nor_pandas(manifest):
    program = """
import sys, pad_ensemble as pad
(result,) = pad.Predictor(sys.argv[1]).predict(sys.argv[2], cropped=True)
print(result.p_attack is not None, {"torch", "pandas"} & set(sys.modules))
"""
    given = [Path(__file__).with_name("fixtures") / "format-1/bundle", next(manifest.parent.glob("*.png"))]
    assert subprocess.check_output([sys.executable, "-c", program, *given], text=True) == "True set()\n"


@pytest.mark.parametrize("layer", FROM_THE_TOP[1:-1])
def test_the_library_names_a_flag_only_through_its_wording(layer):
    nodes = nodes_of(layer)
    worded = [node.args[0] for node in nodes if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "worded"]
    texts = [node.value for node in nodes if isinstance(node, ast.Constant) and node not in worded]
    assert [text for text in texts if isinstance(text, str) and re.search("--[a-z]", text)] == []


def test_a_message_names_an_option_as_its_reader_would_type_it(trained, cli):
    with pytest.raises(pad_ensemble.PadError, match=r"prepare\(LIST, split='hidden'\)"):
        pad_ensemble.score(trained, split="hidden")
    assert "prepare LIST --split hidden" in cli("score", "--split", "hidden", "--workspace", trained.root).err
