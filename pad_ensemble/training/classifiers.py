"""Building a member from its recipe, and running it as a scorer."""

from collections.abc import Mapping
from contextlib import nullcontext, suppress

import safetensors.torch
import torch
from torch import nn

from pad_ensemble.core.arrays import Floats
from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.wording import option
from pad_ensemble.imaging.faces import Pixels
from pad_ensemble.imaging.views import Levels, Views
from pad_ensemble.inference.scoring import CPU_PASS_PIXELS, GPU_PASS_PIXELS, Scorer
from pad_ensemble.nn.classifier import Classifier
from pad_ensemble.nn.layers import folded_for_scoring
from pad_ensemble.nn.networks import build_network
from pad_ensemble.nn.task import Task
from pad_ensemble.recipes.member import MemberRecipe
from pad_ensemble.training.devices import exact, out_of_memory_named
from pad_ensemble.training.sharing import cores

Weights = Mapping[str, torch.Tensor]
WEIGHTS_PER_PASS_PIXEL = 24


def build_classifier(
    recipe: MemberRecipe, heads: Mapping[str, int], levels: Mapping[str, Levels], weights: Weights | None = None
) -> Classifier:
    """With `weights`, nothing is downloaded. Only heads may then differ in size, and those start afresh."""
    network, views = recipe.network, recipe.views
    pretrained = network.pretrained and weights is None
    task = Task(views.size, 3 * len(views.planes), dict(heads), network.width, pretrained, network.weights)
    white_levels = [levels[modality].white for modality in views.planes]
    member = Classifier(build_network(network, task), recipe.score, white_levels, network.even_exposure)
    if pretrained and not task.loaded:
        raise PadError(
            f"Network {network.name} has no pretrained weights. To start from a member, use {option('init-from')}."
        )
    if weights is not None:
        own = member.state_dict()
        fitting = {name: tensor for name, tensor in weights.items() if name in own and tensor.shape == own[name].shape}
        if others := [name for name in sorted({*own, *weights} - set(fitting)) if ".heads." not in name]:
            raise PadError(
                f"These weights are not those of a {network.name} with these settings: {first_few(others, 3)}."
            )
        member.load_state_dict(own | fitting)
    return member


def read_weights(content: bytes, origin: object) -> Weights:
    try:
        return safetensors.torch.load(content)
    except safetensors.SafetensorError as error:
        raise PadError(f"{origin} cannot be read as safetensors: {error}") from None


def on_device(member: nn.Module, device: torch.device) -> nn.Module:
    with out_of_memory_named(
        device, f"Its weights do not fit. Use fewer members at a time, or another {option('device')}."
    ):
        return member.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def scorer_of(member: nn.Module, views: Views, device: torch.device) -> Scorer:
    folded = on_device(folded_for_scoring(member), device)

    def logits(pixels: torch.Tensor) -> torch.Tensor:
        """A pass that does not fit in memory is made in halves."""
        with suppress(torch.OutOfMemoryError) if len(pixels) > 1 else nullcontext():
            return folded(pixels.to(device))
        return torch.cat([logits(half) for half in pixels.chunk(2)])

    def run(pixels: Pixels) -> Floats:
        cores.adapt()
        with (
            exact(device),
            out_of_memory_named(device, "Even one view does not fit. Lower views.size."),
            torch.inference_mode(),
        ):
            return logits(torch.from_numpy(pixels)).cpu().double().numpy()

    return Scorer(views, run, _pass_pixels(folded, device))


def _pass_pixels(member: nn.Module, device: torch.device) -> int:
    """On a CPU each pass lays the weights out afresh, so a network with many of them needs larger passes."""
    if device.type != "cpu":
        return GPU_PASS_PIXELS
    weights = sum(parameter.numel() for parameter in member.parameters())
    return min(max(weights // WEIGHTS_PER_PASS_PIXEL, CPU_PASS_PIXELS), 4 * CPU_PASS_PIXELS)


def flops_per_view(member: nn.Module, views: Views) -> int:
    """Multiplications and additions in convolutions and matrix products, each counted as one."""
    from torch.utils.flop_counter import FlopCounterMode

    view = torch.zeros(1, views.size, views.size, views.channels, device=next(member.buffers()).device)
    # The counter follows gradients, and fails where a network makes a view of a weight that asks for one.
    frozen = folded_for_scoring(member)
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        frozen(view)
    return counter.get_total_flops()
