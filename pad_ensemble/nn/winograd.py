"""3 x 3 convolutions as matrix products, with a quarter of the multiplications (Lavin and Gray, 2016: F(4, 3)).

It is for fp32 on a CPU, where oneDNN's direct convolutions are bound by arithmetic, and their weights' gradient runs at
half the speed of a matrix product. Results agree with theirs to about 1e-5 of their size.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

# Each tile of 6 x 6 inputs gives 4 x 4 outputs.
TILE, STEP = 6, 4
# The polynomials are evaluated at these points and at infinity. -1/2 rounds less than the usual -2.
POINTS = (0, 1, -1, 2, -0.5)
# Images go through in chunks of about this size, whose tiles stay in the processor's cache.
CHUNK_PIXELS = 4096
# With fewer channels (inputs times outputs) moving the tiles costs more than it saves, and with fewer pixels so does
# transforming the weights.
FEWEST_CHANNELS, FEWEST_PIXELS = 64 * 128, 1024


def _transforms() -> list[Tensor]:
    """Of inputs, weights and outputs, each for both axes at once."""
    points = torch.tensor(POINTS, dtype=torch.float64)

    def powers(count: int) -> Tensor:
        return torch.cat([torch.vander(points, count, increasing=True), torch.eye(count)[-1:]])

    return [
        torch.kron(each.contiguous(), each.contiguous()).float()
        for each in (powers(TILE).inverse().T, powers(3), powers(STEP).T)
    ]


OF_INPUTS, OF_WEIGHTS, OF_OUTPUTS = _transforms()


def _mixed(transform: Tensor, tiles: Tensor) -> Tensor:
    """Each place in the tiles, which is the first axis, becomes a weighted sum of all."""
    return (transform @ tiles.flatten(1)).unflatten(1, tiles.shape[1:])


def _tiles(images: Tensor, size: int) -> Tensor:
    """places x tiles x channels, with zeros beyond the edges."""
    border, (height, width) = (size - STEP) // 2, images.shape[2:]
    padded = functional.pad(
        images.permute(0, 2, 3, 1), (0, 0, border, border + -width % STEP, border, border + -height % STEP)
    )
    return (
        padded.unfold(1, size, STEP)
        .unfold(2, size, STEP)
        .permute(4, 5, 0, 1, 2, 3)
        .reshape(size**2, -1, images.shape[1])
    )


def _untiled(tiles: Tensor, height: int, width: int) -> Tensor:
    down, across, channels = -(-height // STEP), -(-width // STEP), tiles.shape[2]
    grid = tiles.view(STEP, STEP, -1, down, across, channels).permute(2, 3, 0, 4, 1, 5)
    return grid.reshape(-1, down * STEP, across * STEP, channels)[:, :height, :width].permute(0, 3, 1, 2)


def _kernels(weight: Tensor) -> Tensor:
    return _mixed(OF_WEIGHTS, weight.permute(2, 3, 1, 0).flatten(0, 1))


def _chunks(images: Tensor) -> tuple[Tensor, ...]:
    return images.split(max(CHUNK_PIXELS // (images.shape[2] * images.shape[3]), 1))


def _convolved(images: Tensor, kernels: Tensor) -> Tensor:
    count, _, height, width = images.shape
    result = torch.empty(count, kernels.shape[2], height, width, memory_format=torch.channels_last)
    for some, own in zip(_chunks(images), _chunks(result), strict=True):
        own.copy_(_untiled(_mixed(OF_OUTPUTS, _mixed(OF_INPUTS, _tiles(some, TILE)) @ kernels), height, width))
    return result


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(images, weight)
        return _convolved(images, _kernels(weight))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        images, weight = ctx.saved_tensors
        total = torch.zeros(TILE**2, weight.shape[1], weight.shape[0])
        for some, own in zip(_chunks(images), _chunks(gradient), strict=True):
            total.baddbmm_(_mixed(OF_INPUTS, _tiles(some, TILE)).mT, _mixed(OF_OUTPUTS.T, _tiles(own, STEP)))
        of_weight = _mixed(OF_WEIGHTS.T, total).unflatten(0, (3, 3)).permute(3, 2, 0, 1)
        return _convolved(gradient, _kernels(weight.flip(2, 3).transpose(0, 1))), of_weight


class Winograd(TorchFunctionMode):
    """Within it, each convolution that gains goes this way. No network has to know of it."""

    @staticmethod
    def may_help(network: nn.Module) -> bool:
        return any(_is_wide(weight) for weight in network.parameters())

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        # nn.Conv2d gives the stride, the padding, the dilation and the groups in this order.
        if function is torch.conv2d and tuple(args[3:]) == ((1, 1), (1, 1), (1, 1), 1):
            images, weight, bias = args[:3]
            if (
                _is_wide(weight)
                and images.dtype == torch.float32
                and images.ndim == 4
                and images[:, 0].numel() >= FEWEST_PIXELS
            ):
                result = _Convolution.apply(images, weight)
                return result if bias is None else result + bias[:, None, None]
        return function(*args, **kwargs or {})


def _is_wide(weight: Tensor) -> bool:
    return weight.shape[2:] == (3, 3) and weight.shape[0] * weight.shape[1] >= FEWEST_CHANNELS
