"""Silent-Face's two MiniFASNets, for the weights that its maker publishes."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from pad_ensemble.core.old_checkpoints import read_state_dict
from pad_ensemble.nn.layers import conv, normed

STEM, STAGE_CHANNELS, LAST, EMBEDDING, CLASSES = 32, (64, 128, 128), 512, 128, 3
# The inner width of each block of each stage. The first block of a stage halves the size.
V2 = ((103, 13, 13, 13, 13), (231, 231, 52, 26, 77, 26, 26), (308, 26, 26))
V1 = ((103, 13, 26, 13, 52), (231, 154, 52, 26, 52, 26, 26), (308, 26, 26))
SQUEEZE = 4


def _with_prelu(convolution: nn.Conv2d) -> nn.Sequential:
    return normed(convolution, nn.PReLU(convolution.out_channels))


class Block(nn.Module):
    def __init__(self, inputs: int, hidden: int, outputs: int, stride: int, gated: bool) -> None:
        super().__init__()
        self.residual = stride == 1
        self.layers = nn.Sequential(
            _with_prelu(conv(inputs, hidden, 1)),
            _with_prelu(conv(hidden, hidden, 3, stride, groups=hidden)),
            normed(conv(hidden, outputs, 1)),
        )
        squeezed = outputs // SQUEEZE
        gate = [
            nn.AdaptiveAvgPool2d(1),
            normed(conv(outputs, squeezed, 1), nn.ReLU()),
            normed(conv(squeezed, outputs, 1), nn.Sigmoid()),
        ]
        self.gate = nn.Sequential(*gate) if gated else None

    def forward(self, x: Tensor) -> Tensor:
        y = self.layers(x)
        y = y if self.gate is None else y * self.gate(y)
        return x + y if self.residual else y


def mini_fas_net(widths: Sequence[Sequence[int]], gated: bool, weights: Path) -> nn.Module:
    """With `gated`, the last block of each stage has squeeze-excitation."""
    layers: list[nn.Module] = [_with_prelu(conv(3, STEM, 3, 2)), _with_prelu(conv(STEM, STEM, 3, groups=STEM))]
    inputs = STEM
    for outputs, stage in zip(STAGE_CHANNELS, widths, strict=True):
        for place, hidden in enumerate(stage):
            layers.append(Block(inputs, hidden, outputs, 1 if place else 2, gated and place == len(stage) - 1))
            inputs = outputs
    network = nn.Sequential(
        *layers,
        _with_prelu(conv(inputs, LAST, 1)),
        normed(nn.Conv2d(LAST, LAST, 5, groups=LAST, bias=False)),
        nn.Flatten(),
        nn.Linear(LAST, EMBEDDING, bias=False),
        nn.BatchNorm1d(EMBEDDING),
        nn.Linear(EMBEDDING, CLASSES, bias=False),
    )
    # The maker's layers have other names, and come in this order.
    published = map(torch.from_numpy, read_state_dict(weights).values())
    network.load_state_dict(dict(zip(network.state_dict(), published, strict=True)))
    return network


class SilentFace(nn.Module):
    """From the narrower and the wider crop, side by side in the channels, to the log of the summed probabilities."""

    def __init__(self, narrow_weights: Path, wide_weights: Path) -> None:
        super().__init__()
        self.narrow, self.wide = mini_fas_net(V2, False, narrow_weights), mini_fas_net(V1, True, wide_weights)

    def forward(self, crops: Tensor) -> Tensor:
        each = [self.narrow(crops[:, :3]), self.wide(crops[:, 3:])]
        return torch.stack(each).log_softmax(dim=2).logsumexp(dim=0)
