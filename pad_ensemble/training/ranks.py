"""The processes that share one job under torchrun. Without torchrun there is one."""

import atexit
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import distributed

from pad_ensemble.core.arrays import Codes, Floats
from pad_ensemble.core.errors import PadError
from pad_ensemble.training.devices import resolve_device


@dataclass(frozen=True)
class Ranks:
    device: torch.device
    rank: int = 0
    count: int = 1

    @classmethod
    def join(cls, device_name: str | None) -> Self:
        device = resolve_device(device_name)
        if device.type == "cuda":
            device = torch.device("cuda", device.index or 0)
            torch.cuda.set_device(device)
        if not distributed.is_torchelastic_launched():
            return cls(device)
        if not distributed.is_initialized():
            distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
            atexit.register(distributed.destroy_process_group)
        return cls(device, distributed.get_rank(), distributed.get_world_size())

    @property
    def writes(self) -> bool:
        return self.rank == 0

    def on_first[Value](self, work: Callable[[], Value]) -> Value:
        """The writing rank does the work. Every rank gets its result, or its error."""
        if self.count == 1:
            return work()
        outcome: list[Any] = [None]
        if self.writes:
            try:
                outcome[0] = work()
            except PadError as error:
                outcome[0] = PadError(str(error))
        distributed.broadcast_object_list(outcome)
        if isinstance(outcome[0], PadError):
            raise outcome[0]
        return outcome[0]

    def shared_out(self, work: Callable[[Codes], Floats], rows: Codes) -> Floats:
        """`work(rows)`, with each rank taking a part. The parts may differ in size, so no row is padded or repeated."""
        if self.count == 1:
            return work(rows)
        parts: list[Any] = [None] * self.count
        distributed.all_gather_object(parts, work(np.array_split(rows, self.count)[self.rank]))
        return np.concatenate(parts)

    def agree_on_buffers(self, module: torch.nn.Module) -> None:
        """Each rank has its own BatchNorm statistics. All take the first's."""
        for buffer in module.buffers() if self.count > 1 else ():
            distributed.broadcast(buffer, 0)

    def mean(self, value: torch.Tensor) -> float:
        if self.count > 1:
            value = value.clone()
            distributed.all_reduce(value)
        return value.item() / self.count
