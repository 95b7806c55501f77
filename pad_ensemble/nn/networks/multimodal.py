"""The multi-modal attention network of Wang et al. (CVPR Workshops 2019), and the baselines it was compared with.

Each modality has a ResNet-18-style branch, and one more takes all modalities stacked. Their features are joined and go
through shared stages.
"""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from pad_ensemble.nn.attention import SqueezeExcite, cbam
from pad_ensemble.nn.layers import Heads, Normalise, conv, conv_bn_relu, normed
from pad_ensemble.nn.task import Task

# Channels and stride of res1 to res6.
STAGES = ((64, 1), (64, 2), (128, 2), (256, 2), (512, 2), (512, 1))


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, attention: bool) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            conv_bn_relu(inputs, outputs, 3, stride),
            normed(conv(outputs, outputs)),
            cbam(outputs) if attention else nn.Identity(),
        )
        self.shortcut = normed(conv(inputs, outputs, 1, stride)) if (inputs, stride) != (outputs, 1) else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return functional.relu(self.layers(x) + self.shortcut(x))


class Multimodal(nn.Module):
    def __init__(
        self,
        task: Task,
        *,
        stacked_branch: bool = True,
        attention: bool = True,
        join_after: Literal[1, 2, 3, 4, 5] = 4,
        squeeze_excite: bool = False,
    ) -> None:
        super().__init__()
        stages = [(task.scaled(channels), stride) for channels, stride in STAGES]
        stem, joined = stages[0][0], stages[join_after - 1][0]

        def chain(inputs: int, part: Sequence[tuple[int, int]], attend: bool) -> list[nn.Module]:
            widths = [inputs, *(channels for channels, _ in part)]
            return [Block(width, *stage, attend) for width, stage in zip(widths, part, strict=False)]

        self.inputs = [slice(start, start + 3) for start in range(0, task.channels, 3)]
        if stacked_branch and len(self.inputs) > 1:
            self.inputs.append(slice(0, task.channels))
        self.normalise = Normalise(task.channels)
        self.branches = nn.ModuleList(
            nn.Sequential(
                conv_bn_relu(channels.stop - channels.start, stem),
                *chain(stem, stages[:join_after], attention),
                SqueezeExcite(joined, 16) if squeeze_excite else nn.Identity(),
            )
            for channels in self.inputs
        )
        self.shared = nn.Sequential(*chain(joined * len(self.inputs), stages[join_after:], attend=False))
        self.heads = Heads(stages[-1][0], task.heads)

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        images = self.normalise(images)
        features = [branch(images[:, channels]) for branch, channels in zip(self.branches, self.inputs, strict=True)]
        return self.heads(self.shared(torch.cat(features, dim=1)))


build = Multimodal
