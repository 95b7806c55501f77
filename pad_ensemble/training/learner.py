"""A member with its losses and its optimiser: all that a training step changes."""

from collections.abc import Collection, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from pad_ensemble.core.errors import PadError, unknown
from pad_ensemble.nn.batch import Batch
from pad_ensemble.nn.classifier import Classifier, output_named
from pad_ensemble.nn.losses import LOSSES, Loss, UsersLoss
from pad_ensemble.nn.options import with_options
from pad_ensemble.nn.winograd import Winograd
from pad_ensemble.recipes.member import MemberRecipe, Schedule
from pad_ensemble.training.devices import autocast


class Learner(nn.Module):
    def __init__(self, member: Classifier, recipe: MemberRecipe, available_targets: Collection[str]) -> None:
        super().__init__()
        self.member, self.has_wide_layers = member, Winograd.may_help(member)
        example = example_outputs(member, recipe)
        output_named(example, recipe.score.output)
        losses = _build_losses(recipe, example)
        self.left_out = sorted({loss.target for loss in losses.values()} - set(available_targets))
        usable = {name: loss for name, loss in losses.items() if loss.target in available_targets}
        if not usable:
            raise PadError(f"No loss is left to train on: train has no {', '.join(self.left_out) or 'weighted term'}.")
        self.losses = nn.ModuleList(usable.values())
        self.terms = [(recipe.losses[name].weight, loss) for name, loss in usable.items()]
        self.targets = {loss.target for loss in usable.values()}

    def forward(self, batch: Batch, precision: str) -> Tensor:
        is_plain = precision == "fp32" and batch.images.device.type == "cpu" and not torch.compiler.is_compiling()
        with Winograd() if is_plain and self.has_wide_layers else autocast(precision, batch.images.device):
            outputs = self.member.outputs(batch.images)
        return torch.stack([weight * loss(outputs, batch.targets[loss.target]) for weight, loss in self.terms]).sum()

    def optimiser(self, schedule: Schedule) -> torch.optim.Optimizer:
        """Each group keeps its peak learning rate as `peak`."""
        parameters = [parameter for parameter in self.member.parameters() if parameter.requires_grad]
        groups: list[dict[str, Any]] = [
            {"params": [parameter for parameter in parameters if parameter.ndim > 1]},
            {"params": [parameter for parameter in parameters if parameter.ndim <= 1], "weight_decay": 0},
            *(loss.optimiser_group(weight, schedule.optimiser != "sgd") for weight, loss in self.terms),
        ]
        groups = [group | {"peak": group.get("lr", schedule.learning_rate)} for group in groups if group["params"]]
        common: dict[str, Any] = {"lr": schedule.learning_rate, "weight_decay": schedule.weight_decay}
        if schedule.optimiser == "sgd":
            return torch.optim.SGD(groups, momentum=0.9, foreach=True, **common)
        return (torch.optim.AdamW if schedule.optimiser == "adamw" else torch.optim.Adam)(groups, fused=True, **common)


def _build_losses(recipe: MemberRecipe, example: Mapping[str, Tensor]) -> dict[str, Loss]:
    losses: dict[str, Loss] = {}
    for name, term in recipe.losses.items():
        if ":" not in term.kind and term.kind not in LOSSES:
            raise unknown("kind of loss", term.kind, LOSSES)
        if not term.weight:
            continue
        if ":" in term.kind:
            losses[name] = UsersLoss(example, term.kind, term.options)
            continue
        if recipe.augment.mix and LOSSES[term.kind].needs_hard_labels:
            raise PadError(
                f"losses.{name} needs hard labels, and augment.mix makes soft ones. Set augment.mix=[] or drop it."
            )
        losses[name] = with_options(LOSSES[term.kind], example, term.options, f"losses.{name}")
    return losses


def example_outputs(member: Classifier, recipe: MemberRecipe) -> Mapping[str, Tensor]:
    """The outputs of training mode, got without changing any BatchNorm statistics."""
    member.train()
    for module in member.modules():
        # timm's BatchNorm holds its activation, and so has children.
        if isinstance(module, _BatchNorm) or not any(module.children()):
            module.eval()
    size, channels = recipe.views.size, 3 * len(recipe.views.planes)
    try:
        with torch.no_grad():
            outputs = member.outputs(torch.zeros(1, channels, size, size))
    except (RuntimeError, AssertionError, ValueError, TypeError) as error:
        raise PadError(f"{recipe.network.name} cannot take {channels} channels at views.size={size}: {error}") from None
    if not all(isinstance(output, Tensor) for output in outputs.values()):
        raise PadError(f"Network {recipe.network.name} must return a tensor of logits, or a dict of tensors.")
    return outputs
