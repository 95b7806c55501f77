"""LGSC: a spoof-cue network on one ResNet encoder."""

from torch import Tensor, nn

from pad_ensemble.nn.networks._cue import CueHead, Encoder, NormName
from pad_ensemble.nn.task import Task


class LGSC(nn.Module):
    def __init__(self, task: Task, *, backbone: str, norm: NormName) -> None:
        super().__init__()
        self.encoder = Encoder(task.backbone(backbone))
        self.normalise = task.normalise_for(self.encoder.resnet)
        self.head = CueHead(task, self.encoder.channels, backbone, norm)

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        images = self.normalise(images)
        return self.head(images, self.encoder(images))


build = LGSC
