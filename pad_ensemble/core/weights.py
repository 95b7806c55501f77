"""Published weights: where each file comes from, its checksum and its licence, and getting a true copy of it."""

import hashlib
import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pad_ensemble.core.errors import PadError, cause_of
from pad_ensemble.core.progress import log
from pad_ensemble.core.wording import command

FOLDER_VARIABLE = "PAD_ENSEMBLE_WEIGHTS"
# The licence of weights that are not listed here.
UNLISTED = "see its makers' terms"
HUB_FILE = "model.safetensors"


class OnHub(NamedTuple):
    """A file on Hugging Face, whose own client knows the user's mirror and cache."""

    repository: str
    revision: str = "main"

    def __str__(self) -> str:
        return f"https://huggingface.co/{self.repository}/resolve/{self.revision}/{HUB_FILE}"


@dataclass(frozen=True)
class WeightsFile:
    # What it is called in the folder of weights.
    name: str
    address: str | OnHub
    # None for a timm model that is not listed here.
    sha256: str | None


@dataclass(frozen=True)
class Published:
    licence: str
    files: tuple[WeightsFile, ...]
    is_commercial: bool = True


def _on_github(name: str, repository: str, commit: str, folder: str, sha256: str, called: str = "") -> WeightsFile:
    return WeightsFile(
        name, f"https://raw.githubusercontent.com/{repository}/{commit}/{folder}/{called or name}", sha256
    )


def _on_hub(name: str, repository: str, revision: str, sha256: str) -> tuple[WeightsFile]:
    return (WeightsFile(f"{name}.safetensors", OnHub(repository, revision), sha256),)


_SILENT_FACE = (
    "minivision-ai/Silent-Face-Anti-Spoofing",
    "b6d5f04ad78778917853b25c778acef6d5626d15",
    "resources/anti_spoof_models",
)
# Backbones go by their names in timm.
PUBLISHED = {
    "silent-face": Published(
        "Apache-2.0",
        (
            _on_github(
                "2.7_80x80_MiniFASNetV2.pth",
                *_SILENT_FACE,
                "a5eb02e1843f19b5386b953cc4c9f011c3f985d0ee2bb9819eea9a142099bec0",
            ),
            _on_github(
                "4_0_0_80x80_MiniFASNetV1SE.pth",
                *_SILENT_FACE,
                "84ee1d37d96894d5e82de5a57df044ef80a58be2b218b5ed7cdfd875ec2f5990",
            ),
        ),
    ),
    "facenox": Published(
        "Apache-2.0, but trained on CelebA-Spoof: non-commercial use only",
        (
            _on_github(
                "facenox-98.20.onnx",
                "johnraivenolazo/face-antispoof-onnx",
                "2b9830bb0eccafddcf0abcedf5c6ad506f0a1142",
                "models/best/98.20",
                "af2381b88f38769222ed93379e12444e2a50814575de1c46170de570c55a42b6",
                called="best_model.onnx",
            ),
        ),
        is_commercial=False,
    ),
    "yunet": Published(
        "MIT",
        (
            _on_github(
                "face_detection_yunet_2023mar.onnx",
                "ShiqiYu/libfacedetection.train",
                "0047ac24afb1a50a0c6105001c89d1b5b805dbf1",
                "onnx",
                "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
                called="yunet_s_640_640.onnx",
            ),
        ),
    ),
    "vit_small_patch14_dinov2": Published(
        "Apache-2.0",
        _on_hub(
            "dinov2-small",
            "facebook/dinov2-small",
            "ed25f3a31f01632728cabb09d1542f84ab7b0056",
            "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
        ),
    ),
    "vit_base_patch16_224.orig_in21k_ft_in1k": Published(
        "Apache-2.0",
        _on_hub(
            "vit-base-patch16-224",
            "google/vit-base-patch16-224",
            "3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3",
            "1cea07110a4a47edc51420b2dda6f3b8b58e7256e8f44b4ea6aa9696162ccb5d",
        ),
    ),
    "resnet18.a1_in1k": Published(
        "Apache-2.0",
        _on_hub(
            "resnet18.a1_in1k",
            "timm/resnet18.a1_in1k",
            "491b427b45c94c7fb0e78b5474cc919aff584bbf",
            "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
        ),
    ),
    "resnet50.a1_in1k": Published(
        "Apache-2.0",
        _on_hub(
            "resnet50.a1_in1k",
            "timm/resnet50.a1_in1k",
            "767268603ca0cb0bfe326fa87277f19c419566ef",
            "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
        ),
    ),
}


def weights_folder() -> Path | None:
    return Path(folder) if (folder := os.environ.get(FOLDER_VARIABLE)) else None


def in_folder(file: WeightsFile) -> Path | None:
    folder = weights_folder()
    return folder / file.name if folder and (folder / file.name).is_file() else None


def published_files(name: str) -> list[Path]:
    return [fetched(file, name) for file in PUBLISHED[name].files]


def fetched(file: WeightsFile, owner: str) -> Path:
    """The user's copy, or else a download. Either has the published checksum."""
    if not (copy := in_folder(file)):
        return downloaded(file, owner)
    if not is_true_copy(copy, file):
        raise PadError(
            f"{copy} is damaged or altered: its SHA-256 is not {file.sha256}. Delete it, or replace it with "
            f"{command('download', owner)}."
        )
    return copy


def downloaded(file: WeightsFile, owner: str) -> Path:
    """From the user's cache, if it has been downloaded before."""
    try:
        return _from_hub(file, file.address) if isinstance(file.address, OnHub) else _from_url(file, file.address)
    except Exception as error:  # The clients raise errors of several libraries.
        raise PadError(
            f"The weights of {owner} could not be downloaded from {file.address} ({cause_of(error)}). On a machine "
            f"that can reach it, run {command('download', owner)}, and bring {file.name} into the folder that "
            f"{FOLDER_VARIABLE} names here."
        ) from None


def is_true_copy(copy: Path, file: WeightsFile) -> bool:
    with copy.open("rb") as stream:
        return file.sha256 in (None, hashlib.file_digest(stream, "sha256").hexdigest())


def _from_hub(file: WeightsFile, address: OnHub) -> Path:
    from huggingface_hub import hf_hub_download

    for afresh in (False, True):  # The copy in the cache may have been damaged since.
        copy = Path(hf_hub_download(address.repository, HUB_FILE, revision=address.revision, force_download=afresh))
        if is_true_copy(copy, file):
            return copy
    raise ValueError("what came does not have the published SHA-256")


def _from_url(file: WeightsFile, address: str) -> Path:
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    cache = pooch.os_cache("pad-ensemble")
    if not (cache / file.name).exists():
        log.info(f"Downloading {address}")
    return Path(pooch.retrieve(address, file.sha256, file.name, cache))
