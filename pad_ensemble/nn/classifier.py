"""A member: a network and the score head that turns its outputs into one logit of attack per view."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from pad_ensemble.core.errors import unknown
from pad_ensemble.nn.layers import EvenExposure
from pad_ensemble.recipes.member import Score

# A map mean of 1 (live) or 0 (attack) gives a logit of -4 or 4.
MAP_GAIN = 8
# The mean size of a cue at which live and attack count as equally likely. Fusion calibrates it on val.
EVEN_CUE = 0.05
CUE_GAIN = 4
# Where 16-bit readings are cut off, in white levels. Sensors mark a failed reading with 65535.
BRIGHTEST = 2


class Classifier(nn.Module):
    per_white: Tensor

    def __init__(
        self, network: nn.Module, score: Score, white_levels: Sequence[float], even_exposure: bool = False
    ) -> None:
        super().__init__()
        self.network, self.score = network, score
        self.exposure = EvenExposure() if even_exposure else nn.Identity()
        self.register_buffer("per_white", per_channel(white_levels), persistent=False)

    def forward(self, views: Tensor) -> Tensor:
        """`views` is samples x size x size x channels of raw pixels, as `scoring_views` gives them."""
        output = output_named(self.outputs(to_images(views, self.per_white)), self.score.output).float()
        if self.score.kind == "classes":
            return attack_logit(output)
        if self.score.kind == "live-map":
            return MAP_GAIN * (0.5 - output.flatten(1).mean(dim=1))
        return cue_logit(output)

    def outputs(self, images: Tensor) -> Mapping[str, Tensor]:
        outputs = self.network(self.exposure(images))
        return outputs if isinstance(outputs, Mapping) else {"label": outputs}


class ReadOut(nn.Module):
    """A head on a member's features, in place of its own. Without a head, it gives the features."""

    def __init__(self, member: Classifier, head: nn.Module | None = None) -> None:
        super().__init__()
        self.member, self.head = member, head or nn.Identity()

    def forward(self, views: Tensor) -> Tensor:
        return self.head(output_named(self.member.outputs(to_images(views, self.member.per_white)), "features").float())


def per_channel(white_levels: Sequence[float]) -> Tensor:
    """One number for a single modality, since multiplying by it is several times faster than by one a channel."""
    factors = 1 / torch.tensor(white_levels, dtype=torch.float32)
    return factors.repeat_interleave(3) if len(factors) > 1 else factors


def to_images(views: Tensor, per_white: Tensor) -> Tensor:
    """From raw pixels to floats in 0-1. Permuting makes them channels-last at no cost."""
    return (views.float() * per_white).clamp_(max=BRIGHTEST).permute(0, 3, 1, 2)


def attack_logit(logits: Tensor) -> Tensor:
    """Class 0 is live and all others are attacks. A single column is already the logit of attack."""
    if logits.ndim == 1 or logits.shape[1] == 1:
        return logits.flatten()
    return logits[:, 1:].logsumexp(dim=1) - logits[:, 0]


def cue_logit(cue: Tensor) -> Tensor:
    return CUE_GAIN * torch.log(cue.abs().flatten(1).mean(dim=1) / EVEN_CUE + 1e-9)


def output_named(outputs: Mapping[str, Tensor], name: str) -> Tensor:
    if name not in outputs:
        raise unknown("network output", name, outputs)
    return outputs[name]
