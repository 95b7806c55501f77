"""The parts of a spoof-cue network (Feng et al., "Learning Generalized Spoof Cues", 2020).

A U-Net turns the image into a cue that should be zero on live faces. In training, a second network classifies the
image with the cue added, which drives the cue to show whatever gives an attack away.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from pad_ensemble.nn.layers import Heads, conv, pooled
from pad_ensemble.nn.task import Task

DECODER_CHANNELS = (256, 128, 64, 64)


Norm = Callable[[int], nn.Module]
NormName = Literal["instance", "batch"]
# The published instance norm takes out each image's own scale, which is the very thing that the score measures. A
# network learns to work around that, but slowly.
NORMS: dict[NormName, Norm] = {"instance": partial(nn.InstanceNorm2d, affine=True), "batch": nn.BatchNorm2d}


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, norm: Norm) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            conv(inputs, outputs), norm(outputs), nn.ReLU(), conv(outputs, outputs), norm(outputs)
        )
        self.shortcut = nn.Sequential(conv(inputs, outputs, 1), norm(outputs)) if inputs != outputs else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return functional.relu(self.layers(x) + self.shortcut(x))


class DecoderStep(nn.Module):
    def __init__(self, inputs: int, reduced: int, skip: int, outputs: int, norm: Norm) -> None:
        super().__init__()
        self.reduce = nn.Sequential(
            nn.ZeroPad2d((0, 1, 0, 1)), nn.Conv2d(inputs, reduced, 2, bias=False), norm(reduced), nn.ReLU()
        )
        self.blocks = nn.Sequential(ResidualBlock(reduced + skip, outputs, norm), ResidualBlock(outputs, outputs, norm))
        self.shortcut = nn.Sequential(conv(reduced + skip, outputs, 1), norm(outputs))

    def forward(self, x: Tensor, size: Sequence[int], skip: Tensor | None = None) -> Tensor:
        x = self.reduce(functional.interpolate(x, size))
        if skip is not None:
            x = torch.cat([x, skip], dim=1)
        return self.blocks(x) + self.shortcut(x)


class Encoder(nn.Module):
    """A timm ResNet that returns its stem and its four stages."""

    def __init__(self, resnet: Any) -> None:
        super().__init__()
        self.resnet = resnet
        self.channels: list[int] = [level["num_chs"] for level in resnet.feature_info]

    def forward(self, images: Tensor) -> list[Tensor]:
        return self.resnet.forward_intermediates(images, intermediates_only=True)


class CueHead(nn.Module):
    """From an encoder's five levels to the cue, and in training to the classifier's and the decoder's outputs."""

    def __init__(self, task: Task, levels: Sequence[int], backbone: str, norm: NormName) -> None:
        super().__init__()
        widths = [levels[-1], *map(task.scaled, DECODER_CHANNELS)]
        self.steps = nn.ModuleList(
            DecoderStep(inputs, outputs, skip, outputs, NORMS[norm])
            for inputs, outputs, skip in zip(widths, widths[1:], reversed(levels[:-1]), strict=False)
        )
        self.last_step = DecoderStep(widths[-1], widths[-1], 0, task.channels, NORMS[norm])
        # The cue starts small, so that the classifier starts from the plain image and tanh is not saturated.
        for layer in self.last_step.modules():
            if isinstance(layer, nn.InstanceNorm2d | nn.BatchNorm2d) and layer.num_features == task.channels:
                nn.init.constant_(layer.weight, 0.03)
        self.classifier = task.backbone(backbone)
        self.heads = Heads(self.classifier.num_features, task.heads, dropout=0.5)

    def forward(self, images: Tensor, levels: Sequence[Tensor]) -> dict[str, Tensor]:
        decoded = [levels[-1]]
        for step, skip in zip(self.steps, reversed(levels[:-1]), strict=True):
            decoded.append(step(decoded[-1], skip.shape[2:], skip))
        cue = self.last_step(decoded[-1], images.shape[2:]).tanh()
        if not self.training:
            return {"cue": cue}
        features = {f"level{depth}": pooled(level) for depth, level in enumerate(decoded)}
        return {"cue": cue} | features | self.heads(self.classifier.forward_features(images + cue))
