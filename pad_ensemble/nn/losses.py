"""The terms of a member's loss. Each is built from an example of the network's outputs and its recipe's keys."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn
from torch.nn import functional

from pad_ensemble.core.errors import PadError, cause_of
from pad_ensemble.core.plugins import users_object
from pad_ensemble.nn.batch import Target
from pad_ensemble.nn.classifier import attack_logit, cue_logit, output_named

Outputs = Mapping[str, Tensor]
# Adam's steps are as large as its learning rate, so a rate meant for SGD is scaled down by this.
ADAM_PACE = 0.05


class Loss(nn.Module):
    """Compares the outputs named in `outputs` with one target."""

    needs_hard_labels: ClassVar[bool] = False

    def __init__(self, example: Outputs, outputs: list[str], target: str = "label") -> None:
        super().__init__()
        self.outputs, self.target = outputs, target
        self.widths = [output_named(example, name).shape[-1] for name in outputs]

    def forward(self, outputs: Outputs, target: Target) -> Tensor:
        terms = [self.term(outputs[name].float(), target, place) for place, name in enumerate(self.outputs)]
        return torch.stack(terms).sum()

    def term(self, output: Tensor, target: Target, place: int) -> Tensor:
        raise NotImplementedError

    def optimiser_group(self, weight: float, adaptive: bool) -> dict[str, Any]:
        """The loss's own parameters, and any settings in which they differ from the network's."""
        return {"params": list(self.parameters())}


def mean_where(values: Tensor, weights: Tensor) -> Tensor:
    """The weighted mean; 0, not NaN, where a batch has no such sample."""
    return (values * weights).sum() / weights.sum().clamp(min=1e-6)


class CrossEntropy(Loss):
    """On soft labels. `gamma` above 0 makes it the focal loss.

    Against `label`, a head of many classes is judged on live or not, so it learns without finer labels too.
    """

    def __init__(
        self,
        example: Outputs,
        *,
        target: Literal["label", "attack_type", "illumination", "device"] = "label",
        output: str | None = None,
        gamma: float = 0,
        smoothing: float = 0,
    ) -> None:
        super().__init__(example, [output or target], target)
        self.gamma, self.smoothing = gamma, smoothing

    def term(self, output: Tensor, target: Target, place: int) -> Tensor:
        if self.target == "label":
            output = functional.pad(attack_logit(output)[:, None], [1, 0])
        log_probabilities = output.log_softmax(dim=1)
        wanted = target.values * (1 - self.smoothing) + self.smoothing / output.shape[1]
        if self.gamma:
            wanted = wanted * (1 - log_probabilities.exp()).clamp(min=1e-6) ** self.gamma
        return mean_where(-(wanted * log_probabilities).sum(dim=1), target.known)


class Attributes(Loss):
    def __init__(self, example: Outputs) -> None:
        super().__init__(example, ["attributes"], "attributes")

    def term(self, output: Tensor, target: Target, place: int) -> Tensor:
        errors = functional.binary_cross_entropy_with_logits(output, target.values, reduction="none")
        return mean_where(errors.mean(dim=1), target.known)


class MapError(Loss):
    """Mean squared error, plus `contrast` times CDCN's contrast depth loss."""

    def __init__(
        self, example: Outputs, *, target: Literal["live_map", "depth_map", "reflection_map"], contrast: float = 0
    ) -> None:
        super().__init__(example, [target], target)
        self.contrast = contrast

    def term(self, output: Tensor, target: Target, place: int) -> Tensor:
        error = output - functional.adaptive_avg_pool2d(target.values, (output.shape[2], output.shape[3]))
        loss = error.square().mean(dim=(1, 2, 3))
        if self.contrast and min(error.shape[2:]) >= 3:
            # The eight kernels are linear, so they apply once to the error. The ninth difference, the centre's, is 0.
            windows = error.unfold(2, 3, 1).unfold(3, 3, 1)
            differences = windows - error[:, :, 1:-1, 1:-1, None, None]
            loss = loss + self.contrast * differences.square().flatten(1).mean(dim=1) * 9 / 8
        return mean_where(loss, target.known)


class CueRegression(Loss):
    """The mean size of the cue on live samples."""

    needs_hard_labels = True

    def __init__(self, example: Outputs) -> None:
        super().__init__(example, ["cue"])

    def term(self, output: Tensor, target: Target, place: int) -> Tensor:
        return mean_where(output.abs().mean(dim=(1, 2, 3)), target.values[:, 0])


class CueSize(Loss):
    """Cross-entropy on the score itself, which asks for a larger cue on attacks than on live faces.

    The published losses bring that about only indirectly, over many thousands of steps.
    """

    def __init__(self, example: Outputs) -> None:
        super().__init__(example, ["cue"])

    def term(self, output: Tensor, target: Target, place: int) -> Tensor:
        return functional.binary_cross_entropy_with_logits(cue_logit(output), target.values[:, 1])


class Triplet(Loss):
    """All triplets of two live samples and an attack, averaged over those that break the margin."""

    needs_hard_labels = True

    def __init__(self, example: Outputs, *, outputs: list[str], margin: float = 0.5) -> None:
        super().__init__(example, outputs)
        self.margin = margin

    def term(self, output: Tensor, target: Target, place: int) -> Tensor:
        directions = functional.normalize(output)
        distances = (2 - 2 * directions @ directions.T).clamp(min=1e-8).sqrt()
        live, attack = target.values.round().unbind(dim=1)
        live_pairs = torch.outer(live, live).fill_diagonal_(0)
        excess = functional.relu(distances[:, :, None] - distances[:, None, :] + self.margin)
        return mean_where(excess, live_pairs[:, :, None] * attack * (excess > 0))


class Contrastive(Loss):
    """The supervised contrastive loss (Khosla et al., 2020). Positives share their domain and their label."""

    needs_hard_labels = True

    def __init__(self, example: Outputs, *, output: str = "features", temperature: PositiveFloat = 0.1) -> None:
        super().__init__(example, [output], "domain_and_label")
        self.temperature = temperature

    def term(self, output: Tensor, target: Target, place: int) -> Tensor:
        directions, itself = functional.normalize(output), torch.eye(len(output), device=output.device)
        log_shares = (directions @ directions.T / self.temperature - 1e4 * itself).log_softmax(dim=1)
        together = target.values @ target.values.T - itself
        partners = together.sum(dim=1)
        return mean_where(-(together * log_shares).sum(dim=1) / partners.clamp(min=1), partners > 0)


class ArcFace(Loss):
    """Cross-entropy on the angles to two learnt directions, with a margin added to the true class's angle."""

    needs_hard_labels = True

    def __init__(self, example: Outputs, *, outputs: list[str], margin: float = 0.5, scale: float = 16) -> None:
        super().__init__(example, outputs)
        self.margin, self.scale = margin, scale
        self.directions = nn.ParameterList(torch.randn(2, width) / math.sqrt(width) for width in self.widths)

    def term(self, output: Tensor, target: Target, place: int) -> Tensor:
        cosines = functional.normalize(output) @ functional.normalize(self.directions[place]).T
        angles = cosines.clamp(-1 + 1e-6, 1 - 1e-6).acos() + self.margin * target.values.round()
        return functional.cross_entropy(self.scale * angles.clamp(max=math.pi).cos(), target.values)


class Centre(Loss):
    """The mean squared distance of features from the learnt centre of their class."""

    needs_hard_labels = True

    def __init__(self, example: Outputs, *, output: str = "features", learning_rate: float = 0.5) -> None:
        super().__init__(example, [output])
        self.learning_rate = learning_rate
        self.centres = nn.Parameter(torch.randn(2, self.widths[0]))

    def term(self, output: Tensor, target: Target, place: int) -> Tensor:
        return (output - target.values.round() @ self.centres).square().sum(dim=1).mean()

    def optimiser_group(self, weight: float, adaptive: bool) -> dict[str, Any]:
        # Dividing by the weight moves the centres at one pace however much the term counts. Adam does that itself.
        rate = self.learning_rate * (ADAM_PACE if adaptive else 1 / weight)
        return super().optimiser_group(weight, adaptive) | {"lr": rate, "momentum": 0, "weight_decay": 0}


class UsersLoss(Loss):
    """A `module:callable` in torch's manner: a class or a function that takes an output and the target's values."""

    def __init__(self, example: Outputs, name: str, options: Mapping[str, Any]) -> None:
        options = dict(options)
        target = options.pop("target", "label")
        super().__init__(example, [options.pop("output", target)], target)
        self.name, self.function = name, users_object("Loss", name, options)

    def term(self, output: Tensor, target: Target, place: int) -> Tensor:
        # Only the label is known for every sample. Picking rows makes a GPU wait, so it is not done for that.
        rows = slice(None) if self.target == "label" else target.known > 0
        if not len(output[rows]):
            return 0 * output.sum()
        try:
            return self.function(output[rows], target.values[rows]).mean()
        except (TypeError, ValueError, RuntimeError, AttributeError) as error:
            raise PadError(
                f"The loss {self.name} fails on an output of {list(output.shape)} and a target of "
                f"{list(target.values.shape)}: {cause_of(error)}"
            ) from error


LOSSES: dict[str, type[Loss]] = {
    "cross-entropy": CrossEntropy,
    "attributes": Attributes,
    "map": MapError,
    "cue-regression": CueRegression,
    "cue-size": CueSize,
    "triplet": Triplet,
    "contrastive": Contrastive,
    "arcface": ArcFace,
    "centre": Centre,
}
