"""AENet (Zhang et al., ECCV 2020): a ResNet-18 that also predicts attributes, attack classes and two maps."""

from torch import Tensor, nn
from torch.nn import functional

from pad_ensemble.nn.layers import Heads, conv
from pad_ensemble.nn.task import Task


class AENet(nn.Module):
    def __init__(self, task: Task, *, backbone: str) -> None:
        super().__init__()
        self.trunk = task.backbone(backbone)
        features = self.trunk.num_features
        self.heads = Heads(features, task.heads)
        self.maps = nn.ModuleDict({"depth_map": conv(features, 1), "reflection_map": conv(features, 3)})

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        # The published network takes its pixels in 0-1, with no further normalisation.
        features = self.trunk.forward_features(images)
        maps = {
            name: functional.interpolate(layer(features).sigmoid(), scale_factor=2, mode="bilinear")
            for name, layer in self.maps.items()
            if self.training
        }
        return self.heads(features) | maps


build = AENet
