"""FOCUS: a spoof-cue network on two central-difference encoders, one taught depth and the other reflection."""

from torch import Tensor, nn

from pad_ensemble.nn.layers import CentralDifferenceConv, conv
from pad_ensemble.nn.networks._cue import CueHead, Encoder, NormName
from pad_ensemble.nn.task import Task

MAP_CHANNELS = {"depth_map": 1, "reflection_map": 3}


class Focus(nn.Module):
    def __init__(self, task: Task, *, backbone: str, norm: NormName, theta: float = 0.7) -> None:
        super().__init__()
        encoders = {name: Encoder(_with_central_differences(task.backbone(backbone), theta)) for name in MAP_CHANNELS}
        either = encoders["depth_map"]
        self.encoders = nn.ModuleDict(encoders)
        self.maps = nn.ModuleDict({name: conv(either.channels[-1], size) for name, size in MAP_CHANNELS.items()})
        self.normalise = task.normalise_for(either.resnet)
        self.head = CueHead(task, either.channels, backbone, norm)

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        images = self.normalise(images)
        paths = {name: encoder(images) for name, encoder in self.encoders.items()}
        maps = {name: self.maps[name](levels[-1]).sigmoid() for name, levels in paths.items() if self.training}
        return self.head(images, [depth + reflection for depth, reflection in zip(*paths.values(), strict=True)]) | maps


def _with_central_differences(network: nn.Module, theta: float) -> nn.Module:
    for name, plain in list(network.named_modules()):
        if isinstance(plain, nn.Conv2d) and plain.kernel_size == (3, 3):
            changed = CentralDifferenceConv(plain.in_channels, plain.out_channels, plain.stride[0], theta)
            changed.weight = plain.weight
            network.set_submodule(name, changed)
    return network


build = Focus
