"""What every network is told when it is built, and how it gets a pretrained backbone."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from pad_ensemble.core.errors import PadError, cause_of, not_known
from pad_ensemble.core.weights import PUBLISHED, in_folder, published_files
from pad_ensemble.core.wording import change, option, switch
from pad_ensemble.nn.layers import Normalise
from pad_ensemble.nn.pretrained import backbone_file, source_for_timm

RESNET_CHANNELS = (64, 128, 256, 512)


@dataclass(frozen=True)
class Task:
    """A network takes samples x `channels` x `size` x `size` pixels in 0-1, and returns named outputs."""

    size: int
    channels: int = 3
    heads: dict[str, int] = field(default_factory=lambda: {"label": 2})
    width: float = 1
    pretrained: bool = False
    weights: str | None = None
    # The backbones that have got their pretrained weights.
    loaded: list[str] = field(default_factory=list)

    def scaled(self, channels: int) -> int:
        return max(round(channels * self.width), 2)

    def backbone(self, name: str, **options: Any) -> Any:
        """A timm model without its classifier."""
        narrowed = {} if self.width == 1 else {"channels": tuple(map(self.scaled, RESNET_CHANNELS))}
        return self._from_timm(name, narrowed | options)

    def transformer(self, name: str) -> Any:
        """The same for a vision transformer, at our size."""
        options = {"img_size": self.size}
        if self.width != 1:
            with torch.device("meta"):
                whole = replace(self, pretrained=False, loaded=[])._from_timm(name, options)
            options |= {"embed_dim": self.scaled(whole.num_features), "num_heads": 1}
        return self._from_timm(name, options)

    def _from_timm(self, name: str, options: dict[str, Any]) -> Any:
        import timm  # It takes a second, which networks without a backbone need not wait.

        architecture = name.partition(".")[0]
        if not timm.is_model(architecture):
            raise PadError(not_known("timm model", architecture, timm.list_models()))
        options = {"num_classes": 0, "in_chans": self.channels} | options
        file = self._weights_file(name) if self.pretrained and self.width == 1 else None
        with self.loading_weights(name):
            if file:
                options["pretrained_cfg_overlay"] = source_for_timm(file, self.size)
            return timm.create_model(name, pretrained=self.pretrained, **options)

    def _weights_file(self, name: str) -> Path | None:
        """None where timm is to find the weights."""
        if self.weights:
            return Path(self.weights)
        if name not in PUBLISHED:
            return in_folder(file) if (file := backbone_file(name)) else None
        try:
            return published_files(name)[0]
        except PadError as problem:
            raise PadError(f"{problem} {_ways_out()}") from None

    def normalise_for(self, backbone: Any) -> Normalise:
        return Normalise(self.channels, backbone.pretrained_cfg["mean"], backbone.pretrained_cfg["std"])

    @contextmanager
    def loading_weights(self, name: str) -> Iterator[None]:
        """Turns whatever a hub client or a weight file may raise into one message with the ways out."""
        if self.pretrained and self.width != 1:
            raise PadError(f"The pretrained weights of {name} fit only network.width=1. Add {switch('no-pretrained')}.")
        try:
            yield
            self.loaded.append(name)
        except Exception as error:
            if not self.pretrained or isinstance(error, TypeError):
                raise
            how = f"loaded from {self.weights}" if self.weights else "downloaded"
            raise PadError(
                f"The pretrained weights of {name} could not be {how} ({cause_of(error)}). {_ways_out()}"
            ) from None


def _ways_out() -> str:
    return (
        f"You can give a copy of them with {option('weights', 'FILE')} "
        f"(in run, {change('MEMBER.network.weights', 'FILE')}), "
        f"or start from random weights with {switch('no-pretrained')}."
    )
