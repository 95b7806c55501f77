"""Any timm model, with a linear layer for each head. A recipe names it as `timm:NAME`."""

from torch import Tensor, nn

from pad_ensemble.models.layers import Heads
from pad_ensemble.models.task import Task


class Classifier(nn.Module):
    def __init__(
        self, task: Task, *, model: str, dropout: float = 0, timm: dict[str, int | float | list[int]] | None = None
    ) -> None:
        """`timm` holds further arguments of `timm.create_model`, such as a transformer's `img_size`."""
        super().__init__()
        self.trunk = task.backbone(model, **(timm or {}))
        self.normalise = task.normalise_for(self.trunk)
        self.heads = Heads(self.trunk.head_hidden_size, task.heads, dropout)

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return self.heads(self.trunk(self.normalise(images))[:, :, None, None])


build = Classifier
