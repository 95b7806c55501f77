"""The Noiseprint residual extractor (Cozzolino and Verdoliva, 2020), with a small classifier on its output."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from pad_ensemble.nn.layers import Heads, conv_bn_relu
from pad_ensemble.nn.task import Task

LUMA = (0.299, 0.587, 0.114)
CLASSIFIER_CHANNELS = (32, 64, 128)


class Noiseprint(nn.Module):
    luma: Tensor

    def __init__(self, task: Task, *, depth: int = 17) -> None:
        super().__init__()
        modalities, width = task.channels // 3, task.scaled(64)
        self.register_buffer("luma", torch.tensor(LUMA).view(3, 1, 1), persistent=False)
        self.extractor = nn.Sequential(
            nn.Conv2d(modalities, width, 3, padding=1),
            nn.ReLU(inplace=True),
            *(conv_bn_relu(width, width) for _ in range(depth - 2)),
            nn.Conv2d(width, 1, 3, padding=1),
        )
        # Each inner layer starts near the identity: a plain stack this deep learns very slowly from random weights.
        for layer in self.extractor[2:-1].modules():
            if isinstance(layer, nn.Conv2d):
                layer.weight.data = 0.5 * layer.weight.data + nn.init.dirac_(torch.empty_like(layer.weight))
            elif isinstance(layer, nn.BatchNorm2d):
                nn.init.ones_(layer.bias)
        widths = [1, *map(task.scaled, CLASSIFIER_CHANNELS)]
        self.classifier = nn.Sequential(*(conv_bn_relu(*pair, stride=2) for pair in pairwise(widths)))
        self.heads = Heads(widths[-1], task.heads)

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        grey = (images.unflatten(1, (-1, 3)) * self.luma).sum(dim=2)
        return self.heads(self.classifier(self.extractor(grey - grey.mean(dim=(2, 3), keepdim=True))))


build = Noiseprint
