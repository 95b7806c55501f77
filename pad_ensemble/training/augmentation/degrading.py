"""Spoiling training views as poor captures do, so that a member stays right up to the limits of the quality check."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from pad_ensemble.imaging.faces import Pixels
from pad_ensemble.recipes.member import Augment

DIMMED_GAINS, OVER_EXPOSED_GAINS = (0.5, 0.85), (1.2, 2.0)
JPEG_QUALITIES = (20, 70)
# The grain of junk in pixels, and its strength in grey levels. The quality check declines a finer grain by itself.
JUNK_GRAINS, JUNK_STRENGTHS = (5, 40), (10, 50)


def way_to_spoil(is_attack: bool, settings: Augment, rng: Generator) -> Callable[[Pixels, Generator], Pixels] | None:
    """For one view in 8 bits, if it is to be spoilt. That is done on the host, since JPEG has no batched form."""
    if is_attack and rng.random() < settings.junk_chance:
        return _junk
    if rng.random() >= settings.degrade_chance:
        return None
    # Glare wipes out the marks of an attack. If live faces had it too, it would be taken for a sign of life.
    return (_dimmed, _over_exposed if is_attack else _dimmed, _compressed)[rng.integers(3)]


def _dimmed(rgb: Pixels, rng: Generator) -> Pixels:
    return cv2.convertScaleAbs(rgb, alpha=rng.uniform(*DIMMED_GAINS))


def _over_exposed(rgb: Pixels, rng: Generator) -> Pixels:
    return cv2.convertScaleAbs(rgb, alpha=rng.uniform(*OVER_EXPOSED_GAINS))


def _compressed(rgb: Pixels, rng: Generator) -> Pixels:
    _, content = cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(*JPEG_QUALITIES))])
    return np.asarray(cv2.imdecode(content, cv2.IMREAD_COLOR))[..., ::-1]


def _junk(rgb: Pixels, rng: Generator) -> Pixels:
    """Blotches in the view's own colour, or in any. A member that has only ever seen faces may well call those live."""
    size = len(rgb)
    cells = round(size / np.exp(rng.uniform(*np.log(JUNK_GRAINS)))) + 1
    noise = rng.normal(0, rng.uniform(*JUNK_STRENGTHS), (cells, cells, rng.choice([1, 1, 3])))
    blotches = cv2.resize(noise, (size, size), interpolation=int(rng.choice([cv2.INTER_LINEAR, cv2.INTER_CUBIC])))
    colour = rgb.mean(axis=(0, 1)) if rng.random() < 0.5 else rng.uniform(0, 255, 3)
    return (colour + np.atleast_3d(blotches)).clip(0, 255).astype(np.uint8)
