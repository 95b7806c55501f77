"""The light networks: stacks of inverted residual blocks, in the manner of FeatherNet and MiniFASNet."""

from torch import Tensor, nn

from pad_ensemble.core.settings import Settings
from pad_ensemble.nn.attention import SqueezeExcite
from pad_ensemble.nn.layers import CentralDifferenceConv, Heads, Normalise, conv, conv_bn_relu, normed
from pad_ensemble.nn.task import Task


class Stage(Settings):
    channels: int
    # The inner width of each block. The first block halves the size.
    hidden: list[int]


class Block(nn.Module):
    def __init__(self, inputs: int, hidden: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.residual = stride == 1
        self.layers = nn.Sequential(
            conv_bn_relu(inputs, hidden, 1),
            # Pooling, since the gradient of a strided depthwise convolution is ten times slower in bf16 on a CPU.
            nn.Identity() if self.residual else nn.AvgPool2d(stride),
            normed(conv(hidden, hidden, 3, groups=hidden), nn.ReLU(inplace=True)),
            normed(conv(hidden, outputs, 1)),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + self.layers(x) if self.residual else self.layers(x)


class LightNet(nn.Module):
    def __init__(
        self,
        task: Task,
        *,
        stem: int,
        stem_stride: int,
        stages: list[Stage],
        head: int,
        squeeze: int = 8,
        theta: float = 0,
    ) -> None:
        super().__init__()
        channels = task.scaled(stem)
        first = CentralDifferenceConv(task.channels, channels, stem_stride, theta)
        layers: list[nn.Module] = [Normalise(task.channels), normed(first, nn.ReLU(inplace=True))]
        for stage in stages:
            for place, hidden in enumerate(stage.hidden):
                layers.append(Block(channels, task.scaled(hidden), task.scaled(stage.channels), 1 if place else 2))
                channels = task.scaled(stage.channels)
            layers.append(SqueezeExcite(channels, squeeze))
        self.trunk = nn.Sequential(*layers, conv_bn_relu(channels, task.scaled(head), 1))
        self.heads = Heads(task.scaled(head), task.heads, dropout=0.1)

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return self.heads(self.trunk(images))


build = LightNet
