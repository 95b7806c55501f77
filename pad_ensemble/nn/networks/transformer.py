"""A vision transformer from timm, cut after some block. Its features are the class token and the mean patch token.

Blocks in the middle still know how a surface looks. The last ones know mostly what it shows.
"""

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from pad_ensemble.core.errors import PadError
from pad_ensemble.nn.layers import Heads, LowRankAdapted
from pad_ensemble.nn.task import Task


class Transformer(nn.Module):
    def __init__(
        self, task: Task, *, model: str, blocks: PositiveInt, tuned_blocks: NonNegativeInt = 0, rank: NonNegativeInt = 0
    ) -> None:
        """The last `tuned_blocks` learn: in full, or with a `rank` through low-rank adapters on their linear layers."""
        super().__init__()
        self.trunk = task.transformer(model).requires_grad_(False)
        if not tuned_blocks <= blocks <= len(self.trunk.blocks):
            raise PadError(
                f"{model} has {len(self.trunk.blocks)} blocks. Lower network.blocks to that, "
                "and network.tuned_blocks to network.blocks."
            )
        self.trunk.blocks = self.trunk.blocks[:blocks]
        tuned = self.trunk.blocks[blocks - tuned_blocks :].requires_grad_(not rank)
        for name, layer in list(tuned.named_modules()) if rank else ():
            if isinstance(layer, nn.Linear):
                tuned.set_submodule(name, LowRankAdapted(layer, rank))
        self.normalise = task.normalise_for(self.trunk)
        self.leading_tokens: int = self.trunk.num_prefix_tokens
        self.heads = Heads(self.trunk.num_features * (2 if self.leading_tokens else 1), task.heads)
        # Features of unit size in every channel would make the first logits of a random head very large.
        for head in self.heads.layers.values():
            nn.init.zeros_(head.get_parameter("weight"))

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        tokens = self.trunk.forward_features(self.normalise(images))
        of_patches = tokens[:, self.leading_tokens :].mean(dim=1)
        features = torch.cat([tokens[:, 0], of_patches], dim=1) if self.leading_tokens else of_patches
        return self.heads(features[:, :, None, None])


build = Transformer
