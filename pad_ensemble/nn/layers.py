"""Layers that several networks share."""

import copy
from collections.abc import Mapping, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval


class CentralDifferenceConv(nn.Conv2d):
    """conv(x; W) - theta * conv1x1(x; sum of W), run as one convolution with a changed centre tap (Yu et al., 2020)."""

    centre: Tensor

    def __init__(self, inputs: int, outputs: int, stride: int = 1, theta: float = 0.7) -> None:
        super().__init__(inputs, outputs, 3, stride, padding=1, bias=False)
        self.register_buffer("centre", functional.pad(torch.full((1, 1), theta), [1] * 4), persistent=False)

    def folded_weight(self) -> Tensor:
        return self.weight - self.centre * self.weight.sum(dim=(2, 3), keepdim=True)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.folded_weight(), None)

    def as_plain(self) -> nn.Conv2d:
        plain = nn.Conv2d(self.in_channels, self.out_channels, 3, self.stride[0], padding=1, bias=False, device="meta")
        plain.weight = nn.Parameter(self.folded_weight().detach())
        return plain.train(self.training)


class LowRankAdapted(nn.Module):
    """A linear layer plus a learnt change of low rank (Hu et al., 2021)."""

    def __init__(self, layer: nn.Linear, rank: int) -> None:
        super().__init__()
        self.layer = layer
        self.down, self.up = (
            nn.Linear(layer.in_features, rank, bias=False),
            nn.Linear(rank, layer.out_features, bias=False),
        )
        nn.init.zeros_(self.up.weight)

    def forward(self, x: Tensor) -> Tensor:
        return self.layer(x) + self.up(self.down(x))

    def as_plain(self) -> nn.Linear:
        plain = copy.deepcopy(self.layer)
        plain.weight.data += self.up.weight.data @ self.down.weight.data
        return plain


class Normalise(nn.Module):
    """From pixels in 0-1 to what a network expects. It is inside the network, so weights and exports carry it."""

    scale: Tensor
    offset: Tensor

    def __init__(self, channels: int, mean: Sequence[float] = (0.5,), std: Sequence[float] = (0.5,)) -> None:
        super().__init__()
        means, stds = (torch.tensor(each).repeat(channels // len(each)).view(1, -1, 1, 1) for each in (mean, std))
        self.register_buffer("scale", 1 / stds)
        self.register_buffer("offset", -means / stds)

    def forward(self, images: Tensor) -> Tensor:
        return torch.addcmul(self.offset, images, self.scale)


class EvenExposure(nn.Module):
    """Brings each view's mean to mid-grey, so that less light does not look like less texture."""

    # Keeps a black view finite.
    DARKEST = 0.02

    def forward(self, images: Tensor) -> Tensor:
        return images * (0.5 / (images.mean(dim=(1, 2, 3), keepdim=True) + self.DARKEST))


class Heads(nn.Module):
    """One linear layer per named output, on pooled features."""

    def __init__(self, features: int, sizes: Mapping[str, int], dropout: float = 0) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.layers = nn.ModuleDict({name: nn.Linear(features, size) for name, size in sizes.items()})

    def forward(self, feature_map: Tensor) -> dict[str, Tensor]:
        features = pooled(feature_map)
        dropped = self.dropout(features)
        return {"features": features} | {name: layer(dropped) for name, layer in self.layers.items()}


def pooled(feature_map: Tensor) -> Tensor:
    # Unlike mean(), this keeps channels last in the backward pass.
    return functional.adaptive_avg_pool2d(feature_map, 1).flatten(1)


def normed(convolution: nn.Conv2d, activation: nn.Module | None = None) -> nn.Sequential:
    return nn.Sequential(convolution, nn.BatchNorm2d(convolution.out_channels), activation or nn.Identity())


def conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, groups: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, groups=groups, bias=False)


def conv_bn_relu(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    return normed(conv(inputs, outputs, kernel, stride), nn.ReLU(inplace=True))


def folded_for_scoring[Network: nn.Module](network: Network) -> Network:
    """A copy for inference, with central differences, adapters and BatchNorms merged into plain layers."""
    network = copy.deepcopy(network).eval().requires_grad_(False)
    for parent in list(network.modules()):
        for name, child in list(parent.named_children()):
            if isinstance(child, CentralDifferenceConv | LowRankAdapted):
                setattr(parent, name, child.as_plain())
        for conv_name, norm_name in _conv_then_norm(parent):
            convolution, norm = getattr(parent, conv_name), getattr(parent, norm_name, None)
            # A subclass or a hook may change the weight before using it.
            is_plain = type(convolution) is nn.Conv2d and not convolution._forward_pre_hooks
            if is_plain and type(norm) is nn.BatchNorm2d and norm.track_running_stats:
                setattr(parent, conv_name, fuse_conv_bn_eval(convolution, norm))
                setattr(parent, norm_name, nn.Identity())
    return network


def _conv_then_norm(parent: nn.Module) -> list[tuple[str, str]]:
    """Names of children of which the second is sure to run straight after the first."""
    names = list(parent._modules)
    if type(parent) is nn.Sequential:
        return list(pairwise(names))
    if type(parent).__module__ == "timm.models.resnet":
        return [(name, name.replace("conv", "bn")) for name in names if name.startswith("conv")]
    return []
