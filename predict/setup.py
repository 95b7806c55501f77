"""pad-ensemble-predict: the same code as pad-ensemble, with only the libraries that predicting needs."""

from pathlib import Path

from setuptools import setup
from setuptools.config.setupcfg import read_configuration

NEEDED = [
    *("av", "lazy-loader", "numpy", "onnxruntime", "opencv-python-headless", "pillow", "platformdirs"),
    *("pooch", "pydantic", "safetensors", "tqdm", "typer"),
]
# These would take the install past 500 MB.
EXTRAS = {"heic": ["pillow-heif"], "ready": ["onnx"]}

full = read_configuration(Path(__file__).resolve().parents[1] / "setup.cfg")
options = full["options"]
requirements = {each.partition(">=")[0]: each for each in options["install_requires"]}
setup(
    name="pad-ensemble-predict",
    description="Run pad-ensemble's liveness checks on images and clips, without torch or pandas",
    **{key: full["metadata"][key] for key in ("version", "license")},
    **{key: options[key] for key in ("python_requires", "packages", "package_data", "entry_points")},
    package_dir={package: f"../{folder}" for package, folder in options["package_dir"].items()},
    install_requires=[requirements[name] for name in NEEDED],
    extras_require={
        **{extra: [requirements[name] for name in names] for extra, names in EXTRAS.items()},
        "serve": options["extras_require"]["serve"],
    },
)
