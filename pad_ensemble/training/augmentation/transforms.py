"""Augmentations from outside: albumentations, torchvision and the user's own. Each changes one RGB view."""

import os
import random
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.random import Generator

from pad_ensemble.core.errors import PadError, cause_of
from pad_ensemble.core.plugins import users_object
from pad_ensemble.imaging.faces import Pixels
from pad_ensemble.recipes.member import Transform

# Transforms draw from the global generators, which are seeded for each batch so that a run can be repeated.
_ONE_BATCH_AT_A_TIME = threading.Lock()


class Transforms:
    def __init__(self, settings: Sequence[Transform]) -> None:
        if any(each.name.startswith("albumentations") for each in settings):
            # On import it would ask the internet for a newer version, which stalls a machine that is offline.
            os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")
        self.by_name = [(each.name, users_object("Augmentation", each.name, each.options)) for each in settings]

    def apply_to(self, views: Pixels, rng: Generator) -> None:
        """`views` are count x size x size x 3, with values of 8 bits, and are changed in place."""
        with _ONE_BATCH_AT_A_TIME, _seeded(seed := int(rng.integers(2**31))):
            for place, (name, transform) in enumerate(self.by_name):
                if _is_of_albumentations(transform):
                    transform.set_random_seed(seed + place)
                for view in views:
                    view[:] = _changed(view.astype(np.uint8), name, transform)


def _changed(view: Pixels, name: str, transform: Any) -> Pixels:
    try:
        if _is_of_albumentations(transform):
            changed = transform(image=view)["image"]
        elif isinstance(transform, torch.nn.Module) or type(transform).__module__.startswith("torchvision"):
            changed = transform(torch.from_numpy(view).permute(2, 0, 1)).permute(1, 2, 0)
        else:
            changed = transform(view)
    except (TypeError, ValueError, RuntimeError, AttributeError) as error:
        raise PadError(f"The augmentation {name} fails on a view of {view.shape}: {cause_of(error)}") from error
    if (changed := np.asarray(changed)).shape != view.shape or changed.dtype != np.uint8:
        raise PadError(
            f"The augmentation {name} must keep a view's shape {view.shape} and its uint8 values, and gives "
            f"{changed.dtype} of {changed.shape}. Sizes are set in [views], and each network normalises its own input."
        )
    return changed


def _is_of_albumentations(transform: object) -> bool:
    return hasattr(transform, "set_random_seed")


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        with torch.random.fork_rng([]):
            random.seed(seed)
            np.random.seed(seed)  # noqa: NPY002
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002
