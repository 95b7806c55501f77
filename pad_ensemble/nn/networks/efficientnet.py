"""EfficientNet from efficientnet-pytorch. That package is no longer maintained, so only this module imports it."""

import contextlib
import sys

from efficientnet_pytorch import EfficientNet
from efficientnet_pytorch.utils import efficientnet_params, load_pretrained_weights
from torch import Tensor, nn

from pad_ensemble.nn.layers import Heads, Normalise
from pad_ensemble.nn.task import Task

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Classifier(nn.Module):
    def __init__(self, task: Task, *, scale: int = 7, dropout: float = 0.5, drop_connect: float = 0.2) -> None:
        super().__init__()
        name = f"efficientnet-b{scale}"
        self.trunk = EfficientNet.from_name(
            name,
            image_size=task.size,
            width_coefficient=efficientnet_params(name)[0] * task.width,
            drop_connect_rate=drop_connect,
            # The package's 0.99 leaves the running statistics far behind for the first several hundred steps.
            batch_norm_momentum=0.9,
        )
        with task.loading_weights(name), contextlib.redirect_stdout(sys.stderr):
            if task.pretrained:
                load_pretrained_weights(self.trunk, name, task.weights, verbose=False)
        self.trunk._change_in_channels(task.channels)
        # Its own swish is a custom autograd function, which is slower than torch's and cannot be exported.
        for module in [self.trunk, *self.trunk._blocks]:
            module._swish = nn.SiLU()
        self.heads = Heads(self.trunk._fc.in_features, task.heads, dropout)
        del self.trunk._fc
        self.normalise = Normalise(task.channels, IMAGENET_MEAN, IMAGENET_STD)

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return self.heads(self.trunk.extract_features(self.normalise(images)))


build = Classifier
