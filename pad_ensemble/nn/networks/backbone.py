"""Any timm model, with a linear layer for each head. A recipe names it as `timm:NAME`."""

from typing import Annotated

from pydantic import Field
from torch import Tensor, nn

from pad_ensemble.nn.layers import Heads
from pad_ensemble.nn.task import Task


class TimmNetwork(nn.Module):
    def __init__(
        self,
        task: Task,
        *,
        model: str,
        stages: Annotated[int, Field(ge=1, le=4)] | None = None,
        dropout: float = 0,
        timm: dict[str, int | float | list[int]] | None = None,
    ) -> None:
        """`stages` keeps only the first stages after the stem, which know texture and little of whose face it is.

        `timm` holds further arguments of `timm.create_model`, such as a transformer's `img_size`.
        """
        super().__init__()
        self.is_cut = stages is not None
        cut = {"features_only": True, "out_indices": [stages]} if self.is_cut else {}
        self.trunk = task.backbone(model, **cut, **(timm or {}))
        self.normalise = task.normalise_for(self.trunk)
        features = self.trunk.feature_info.channels()[0] if self.is_cut else self.trunk.head_hidden_size
        self.heads = Heads(features, task.heads, dropout)

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        features = self.trunk(self.normalise(images))
        return self.heads(features[0] if self.is_cut else features[:, :, None, None])


build = TimmNetwork
