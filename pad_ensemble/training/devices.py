"""Choosing a device, and setting it up for speed in training and for exactness in scoring."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from pad_ensemble.errors import PadError, cause_of
from pad_ensemble.progress import log

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


def resolve_device(name: str | None) -> torch.device:
    """The device named, or else a CUDA GPU where there is one."""
    try:
        device = torch.device(name if name not in (None, "auto") else "cuda" if torch.cuda.is_available() else "cpu")
        if device.type == "cuda" and "LOCAL_RANK" in os.environ:
            # torchrun's processes take a GPU each, counting from the one named.
            device = torch.device("cuda", (device.index or 0) + int(os.environ["LOCAL_RANK"]))
        torch.empty(1, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = cause_of(error).partition(". ")[0]
        raise PadError(f"Device '{name}' cannot be used: {cause}. Try --device cpu, cuda or cuda:N.") from None
    if device.type == "cpu":
        _keep_freed_memory()
    return device


def training_precision(wanted: str, device: torch.device) -> str:
    """Half precision only where the hardware has it: emulated, it is slower than fp32."""
    if wanted != "auto":
        return wanted
    if device.type == "cuda":
        return "bf16" if torch.cuda.get_device_capability(device) >= (8, 0) else "fp16"
    return "bf16" if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else "fp32"


@cache
def can_compile(device: torch.device) -> bool:
    """Found by trying, since it takes a recent GPU, Triton and a C compiler."""
    if device.type != "cuda":
        return False
    try:
        torch.compile(lambda x: x.sin() + 1)(torch.zeros(8, device=device))
    except Exception as error:
        log.info(f"torch.compile does not work here ({type(error).__name__}), so training runs without it.")
        return False
    return True


def autocast(precision: str, device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, None if precision == "fp32" else PRECISIONS[precision], precision != "fp32")


def seed_torch(seed: int, device: torch.device) -> None:
    # torch.manual_seed would visit every backend, which is too slow for every step.
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index or 0].manual_seed(seed)


@contextmanager
def tuned(device: torch.device, exact: bool, if_out_of_memory: str) -> Iterator[None]:
    """The caller's random state and cuDNN flags are put back afterwards. `exact` turns TF32 off."""
    gpus = [device] if device.type == "cuda" else []
    try:
        with (
            torch.random.fork_rng(gpus),
            torch.backends.cudnn.flags(enabled=True, benchmark=not exact, allow_tf32=not exact),
        ):
            yield
    except torch.OutOfMemoryError:
        raise PadError(f"{device} ran out of memory. {if_out_of_memory}") from None


@cache
def _keep_freed_memory() -> None:
    """glibc gives every large block back to the system, so each step would fault its activations in afresh."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
