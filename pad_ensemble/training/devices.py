"""Choosing a device, and setting it up for speed in training and for exactness in scoring."""

import ctypes
import os
import platform
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import torch

from pad_ensemble.core.errors import PadError, cause_of, unknown
from pad_ensemble.core.progress import log
from pad_ensemble.core.threads import usable_cores
from pad_ensemble.core.wording import option

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
# The settings that scoring changes are the whole process's, so threads would put back each other's.
_ONE_SCORER_AT_A_TIME = threading.RLock()


def resolve_device(name: str | None) -> torch.device:
    """The device named, or else a CUDA GPU where there is one."""
    try:
        device = torch.device(name if name not in (None, "auto") else "cuda" if torch.cuda.is_available() else "cpu")
    except RuntimeError:
        raise unknown("device", str(name), ["cpu", "cuda", "cuda:N", "mps"]) from None
    try:
        if device.type == "cuda" and "LOCAL_RANK" in os.environ:
            # torchrun's processes take a GPU each, counting from the one named.
            device = torch.device("cuda", (device.index or 0) + int(os.environ["LOCAL_RANK"]))
        # Allocating launches no kernel, and so succeeds even on a GPU that this build of torch has none for.
        torch.ones(1, device=device).add(1).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = cause_of(error).partition(". ")[0]
        raise PadError(
            f"Device '{name}' cannot be used: {cause}. Try {option('device')} cpu, cuda or cuda:N."
        ) from None
    if device.type == "cpu":
        _keep_freed_memory()
        if torch.get_num_threads() > usable_cores():  # torch knows nothing of a container's quota.
            torch.set_num_threads(usable_cores())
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
def tuned(device: torch.device) -> Iterator[None]:
    """For training: cuDNN picks its fastest kernels. The caller's random state and settings are put back afterwards."""
    with (
        torch.random.fork_rng([device] if device.type == "cuda" else []),
        _set(torch.backends.cudnn, "benchmark", True),
    ):
        yield


@contextmanager
def exact(device: torch.device) -> Iterator[None]:
    """For scoring: true fp32, whatever the program around us or its container has set."""
    backends: Any = torch.backends
    # Only the settings of single operators are touched. torch raises on reading the older flags once they are mixed.
    operators = (backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul, backends.mkldnn.conv)
    with _ONE_SCORER_AT_A_TIME, autocast("fp32", device), ExitStack() as held:
        held.enter_context(_set(backends.cudnn, "benchmark", False))
        for operator in operators:
            held.enter_context(_set(operator, "fp32_precision", "ieee"))
        yield


@contextmanager
def readable_by_the_exporter() -> Iterator[None]:
    """torch.export reads cuDNN's older TF32 flag, which raises unless the newer settings are at their defaults."""
    cudnn: Any = torch.backends.cudnn
    with _ONE_SCORER_AT_A_TIME, _set(cudnn.conv, "fp32_precision", "tf32"), _set(cudnn.rnn, "fp32_precision", "tf32"):
        yield


@contextmanager
def out_of_memory_named(device: torch.device, advice: str) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise PadError(f"{device} ran out of memory. {advice}") from None


@contextmanager
def _set(holder: object, name: str, value: object) -> Iterator[None]:
    before = getattr(holder, name)
    setattr(holder, name, value)
    try:
        yield
    finally:
        setattr(holder, name, before)


@cache
def _keep_freed_memory() -> None:
    """glibc gives every large block back to the system, so each step would fault its activations in afresh."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
