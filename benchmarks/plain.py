"""The plain PyTorch baseline: what the reference repositories do, written from the formulas.

It has the same network shape as ours, with the two-convolution central difference, fp32, eager mode, the default
memory format, and a DataLoader with one worker per core that decodes a file for every sample.
"""

import copy
from collections.abc import Callable

import cv2
import numpy as np
import torch
from joblib import cpu_count
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset, WeightedRandomSampler

from pad_ensemble.core.arrays import Flags
from pad_ensemble.imaging.crops import scoring_views
from pad_ensemble.imaging.faces import Face
from pad_ensemble.imaging.views import Views
from pad_ensemble.nn.batch import Batch, Target
from pad_ensemble.nn.classifier import Classifier
from pad_ensemble.nn.layers import CentralDifferenceConv
from pad_ensemble.recipes.member import Augment
from pad_ensemble.training.learner import Learner

WORKERS = {"num_workers": cpu_count(), "multiprocessing_context": "fork"}


class TwoConvolutions(nn.Module):
    def __init__(self, folded: CentralDifferenceConv) -> None:
        super().__init__()
        self.weight, self.stride, self.theta = folded.weight, folded.stride, float(folded.centre[1, 1])

    def forward(self, x: Tensor) -> Tensor:
        ordinary = functional.conv2d(x, self.weight, stride=self.stride, padding=1)
        return ordinary - self.theta * functional.conv2d(x, self.weight.sum((2, 3), keepdim=True), stride=self.stride)


def plain_twin(member: Classifier) -> Classifier:
    """A copy with the same weights and outputs, which runs the plain way."""
    twin = copy.deepcopy(member)
    for name, module in list(twin.named_modules()):
        if isinstance(module, CentralDifferenceConv):
            twin.set_submodule(name, TwoConvolutions(module))
    for parameter in twin.parameters():
        parameter.data = parameter.data.clone(memory_format=torch.contiguous_format)
    twin.network.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())
    return twin


class Files(Dataset):
    """With `augment`: flip, colour jitter, a small warp and cutout, each where the recipe has it."""

    def __init__(self, paths: list[str], is_attack: Flags, views: Views, augment: Augment | None) -> None:
        self.paths, self.is_attack, self.views, self.augment = paths, is_attack, views, augment

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, row: int) -> tuple[Tensor, int]:
        image, size = cv2.imread(self.paths[row], cv2.IMREAD_COLOR_RGB), self.views.size
        draws = torch.rand(12).tolist()
        if self.views.kind == "resize":
            image = cv2.resize(image, (size, size))
        else:
            if min(image.shape[:2]) < size:
                image = np.pad(image, [(0, max(size - side, 0)) for side in image.shape[:2]] + [(0, 0)], "symmetric")
            top, left = (int(draw * (side - size + 1)) for draw, side in zip(draws, image.shape[:2], strict=False))
            image = image[top : top + size, left : left + size]
        pixels = image.astype(np.float32) / 255
        if self.augment:
            pixels = _augmented(pixels, self.augment, draws[2:])
        return torch.from_numpy(np.ascontiguousarray(pixels.transpose(2, 0, 1))), int(self.is_attack[row])


class SeveralPatches(Files):
    """What a user could do by hand: `count` patches from each decode, with no buffer to shuffle them."""

    count = 32

    def __getitem__(self, row: int) -> tuple[Tensor, int]:
        image, size = cv2.imread(self.paths[row], cv2.IMREAD_COLOR_RGB), self.views.size
        corners = (torch.rand(self.count, 2) * (torch.tensor(image.shape[:2]) - size + 1)).long().tolist()
        patches = np.stack([image[top : top + size, left : left + size] for top, left in corners])
        return torch.from_numpy(patches).permute(0, 3, 1, 2).contiguous() / 255, int(self.is_attack[row])


def _augmented(pixels: np.ndarray, settings: Augment, draws: list[float]) -> np.ndarray:
    size, (flip, cut, top, left, *rest) = len(pixels), draws
    angle, zoom, brightness, contrast, saturation, _ = (2 * draw - 1 for draw in rest)
    if settings.rotate_degrees or settings.zoom:
        warp = cv2.getRotationMatrix2D((size / 2, size / 2), angle * settings.rotate_degrees, 1 + zoom * settings.zoom)
        pixels = cv2.warpAffine(pixels, warp, (size, size), borderMode=cv2.BORDER_REFLECT)
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)[..., None]
    pixels = grey + (pixels - grey) * (1 + saturation * settings.saturation)
    pixels = grey.mean() + (pixels - grey.mean()) * (1 + contrast * settings.contrast)
    pixels = (pixels * (1 + brightness * settings.brightness)).clip(0, 1)
    if cut < settings.cutout_chance:
        top, left = int(top * size * 0.75), int(left * size * 0.75)
        pixels[top : top + size // 2, left : left + size // 2] = 0.5
    return pixels[:, ::-1] if flip < 0.5 else pixels


def loader(files: Files, batch_size: int, batches: int, device: torch.device) -> DataLoader:
    """Class-balanced batches. One pass serves the whole run, so its workers start only once."""
    weights = 1 / np.bincount(files.is_attack)[files.is_attack.astype(int)]
    sampler = WeightedRandomSampler(weights.tolist(), batch_size * batches)
    return DataLoader(files, batch_size, sampler=sampler, pin_memory=device.type == "cuda", **WORKERS)


def training(learner: Learner, batches: DataLoader, device: torch.device) -> Callable[[], None]:
    """One step for each call, with the member's own losses and torch's default AdamW."""
    learner.has_wide_layers = False  # Or it would get our Winograd convolutions.
    optimiser, stream = torch.optim.AdamW(learner.train().parameters(), 1e-4), iter(batches)

    def step() -> None:
        images, labels = (tensor.to(device) for tensor in next(stream))
        label = Target(functional.one_hot(labels, 2).float(), torch.ones(len(labels), device=device))
        live_map = Target(label.values[:, :1, None, None], label.known)
        optimiser.zero_grad()
        learner(Batch(images, {"label": label, "live_map": live_map}), "fp32").backward()
        optimiser.step()

    return step


class ScoringFiles(Dataset):
    def __init__(self, paths: list[str], views: Views) -> None:
        self.paths, self.views = paths, views

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, row: int) -> np.ndarray:
        return scoring_views(self.views, {"rgb": Face(cv2.imread(self.paths[row], cv2.IMREAD_COLOR_RGB))})


def scoring(member: Classifier, paths: list[str], views: Views, device: torch.device) -> Callable[[], np.ndarray]:
    """Each call gives the logits of all the images, in passes of about 32 views (256 on a GPU)."""
    images_per_pass = max((32 if device.type == "cpu" else 256) // views.count, 1)
    batches = DataLoader(ScoringFiles(paths, views), images_per_pass, persistent_workers=True, **WORKERS)

    @torch.no_grad()
    def score() -> np.ndarray:
        logits = [member.eval()(batch.flatten(0, 1).to(device)) for batch in batches]
        return torch.cat(logits).view(-1, views.count).mean(dim=1).cpu().numpy()

    return score
