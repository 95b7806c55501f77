"""Attention modules: squeeze-excitation, CBAM (Woo et al., 2018) and dual attention (Fu et al., 2019)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from pad_ensemble.nn.layers import conv, conv_bn_relu, pooled


class SpatialGate(nn.Module):
    """Weighs each place by a convolution over the mean and the maximum of its channels."""

    def __init__(self, kernel: int, norm: bool = False) -> None:
        super().__init__()
        self.gate = nn.Sequential(conv(2, 1, kernel), nn.BatchNorm2d(1, momentum=0.01) if norm else nn.Identity())

    def forward(self, x: Tensor) -> Tensor:
        summary = torch.cat([x.mean(dim=1, keepdim=True), x.amax(dim=1, keepdim=True)], dim=1)
        return x * self.gate(summary).sigmoid()


class SqueezeExcite(nn.Module):
    def __init__(self, channels: int, reduction: int) -> None:
        super().__init__()
        hidden = max(channels // reduction, 2)
        self.gate = nn.Sequential(nn.Linear(channels, hidden), nn.ReLU(), nn.Linear(hidden, channels))

    def logits(self, x: Tensor) -> Tensor:
        return self.gate(pooled(x))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.logits(x).sigmoid()[:, :, None, None]


class ChannelGate(SqueezeExcite):
    """Squeeze-excitation that looks at each channel's maximum as well as its mean."""

    def logits(self, x: Tensor) -> Tensor:
        return super().logits(x) + self.gate(x.amax(dim=(2, 3)))


def cbam(channels: int) -> nn.Module:
    return nn.Sequential(ChannelGate(channels, 16), SpatialGate(7, norm=True))


class PositionAttention(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.query, self.key = (nn.Conv2d(channels, max(channels // 8, 1), 1) for _ in range(2))
        self.value = nn.Conv2d(channels, channels, 1)
        self.gain = nn.Parameter(torch.zeros(()))

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = (project(x).flatten(2) for project in (self.query, self.key, self.value))
        attention = functional.softmax(query.mT @ key, dim=-1)
        return x + self.gain * (value @ attention.mT).view_as(x)


class ChannelAttention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.zeros(()))

    def forward(self, x: Tensor) -> Tensor:
        channels = x.flatten(2)
        # The reference takes softmax(rowmax - energy), and a softmax does not see the constant.
        attention = functional.softmax(-(channels @ channels.mT), dim=-1)
        return x + self.gain * (attention @ channels).view_as(x)


class DualAttention(nn.Module):
    """Position and channel attention side by side, summed. The output has a quarter of the channels."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.outputs = inner = channels // 4
        self.position, self.channel = (
            nn.Sequential(conv_bn_relu(channels, inner), attention, conv_bn_relu(inner, inner))
            for attention in (PositionAttention(inner), ChannelAttention())
        )
        self.dropout = nn.Dropout2d(0.1)

    def forward(self, x: Tensor) -> Tensor:
        return self.dropout(self.position(x) + self.channel(x))
