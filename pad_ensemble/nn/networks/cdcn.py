"""CDCN and CDCN++ (Yu et al., CVPR 2020), and CDC-DAN. Each predicts a liveness map an eighth as wide as its input."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from pad_ensemble.nn.attention import DualAttention, SpatialGate
from pad_ensemble.nn.layers import CentralDifferenceConv, Normalise, normed
from pad_ensemble.nn.task import Task

STEM = 64


class CDCN(nn.Module):
    def __init__(
        self,
        task: Task,
        *,
        blocks: list[list[int]],
        head: list[int],
        gate_kernels: list[int] | None = None,
        dual_attention: bool = False,
        theta: float = 0.7,
    ) -> None:
        """`blocks` and `head` list the output channels of their convolutions."""
        super().__init__()

        def chain(inputs: int, widths: Sequence[int]) -> list[nn.Module]:
            pairs = pairwise([inputs, *map(task.scaled, widths)])
            return [normed(CentralDifferenceConv(*pair, theta=theta), nn.ReLU(inplace=True)) for pair in pairs]

        self.stem = nn.Sequential(Normalise(task.channels, std=[128 / 255]), *chain(task.channels, [STEM]))
        widths = [task.scaled(STEM), *(task.scaled(block[-1]) for block in blocks)]
        self.blocks = nn.ModuleList(
            nn.Sequential(*chain(inputs, block), nn.MaxPool2d(3, stride=2, padding=1))
            for inputs, block in zip(widths, blocks, strict=False)
        )
        self.gates = nn.ModuleList(map(SpatialGate, gate_kernels) if gate_kernels else (nn.Identity() for _ in blocks))
        attention = DualAttention(sum(widths[1:])) if dual_attention else None
        self.head = nn.Sequential(
            attention or nn.Identity(),
            *chain(attention.outputs if attention else sum(widths[1:]), head),
            CentralDifferenceConv(task.scaled(head[-1]), 1, theta=theta),
            # The paper's plain ReLU would give every clear attack the same score of exactly 0.
            nn.LeakyReLU(),
        )

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        x, levels = self.stem(images), []
        for block, gate in zip(self.blocks, self.gates, strict=True):
            x = block(x)
            levels.append(gate(x))
        levels = [functional.interpolate(level, x.shape[2:], mode="bilinear") for level in levels[:-1]] + levels[-1:]
        return {"live_map": self.head(torch.cat(levels, dim=1))}


build = CDCN
