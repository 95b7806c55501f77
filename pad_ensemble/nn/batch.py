"""A training batch on its device."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from numpy.typing import ArrayLike
from torch import Tensor


class Target(NamedTuple):
    # samples x classes, or samples x channels x height x width for a map
    values: Tensor
    # 1 where the sample has this target, 0 where it is left out of the loss
    known: Tensor

    @property
    def is_map(self) -> bool:
        return self.values.ndim == 4


class Batch(NamedTuple):
    # samples x channels x height x width, in 0-1
    images: Tensor
    targets: dict[str, Target]

    def moved(self, geometry: Callable[[Tensor], Tensor]) -> Batch:
        """One change of geometry, applied to the images and to every target map."""
        maps = {name: Target(geometry(t.values), t.known) for name, t in self.targets.items() if t.is_map}
        return Batch(geometry(self.images), self.targets | maps)

    def tensor(self, values: ArrayLike, dtype: torch.dtype = torch.float32) -> Tensor:
        """Random draws are made on the host and sent over, so that the step never waits for the device."""
        device = self.images.device
        # CUDA copies the values out before it returns. MPS reads them later, when this temporary may be gone.
        return torch.as_tensor(values, dtype=dtype).to(device, non_blocking=device.type == "cuda")
