"""Making attacks of live faces, by adding the traces that a screen, a printer or a face swap leaves."""

import cv2
import numpy as np
from numpy.random import Generator

from pad_ensemble.imaging.faces import Pixels
from pad_ensemble.recipes.member import SimulatedAttack

# Radians of twist for each pixel from the centre, and how much of the twisted image shows.
MOIRE_TWISTS, MOIRE_SHARE = (0.0005, 0.01), 0.2
JITTER = 0.4
REFLECTION_SHARES, HALFTONE_SHARES = (0.01, 0.2), (0.01, 0.4)
HALFTONE_CELLS = (3, 8)
BLEND_SHIFT, BLEND_SHARES = 0.02, (0.25, 0.5, 0.75, 1, 1, 1)


def simulated(attack: SimulatedAttack, rgb: Pixels, rng: Generator) -> Pixels:
    """One square view, in 8 bits."""
    makers = {
        "moire": _moire,
        "recolour": _recoloured,
        "self-blend": _self_blend,
        "halftone": _halftone,
        "reflection": _reflection,
    }
    return makers[attack](rgb, rng)


def _moire(rgb: Pixels, rng: Generator) -> Pixels:
    centre = (len(rgb) - 1) / 2
    offsets = np.arange(len(rgb), dtype=np.float32) - centre
    radius, angle = cv2.cartToPolar(*np.meshgrid(offsets, offsets))
    across, down = cv2.polarToCart(radius, angle + rng.uniform(*MOIRE_TWISTS) * radius)
    twisted = cv2.remap(rgb, across + centre, down + centre, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    return _blended(rgb, twisted, MOIRE_SHARE)


def _recoloured(rgb: Pixels, rng: Generator) -> Pixels:
    return _jittered(rgb, JITTER, rng)


def _jittered(rgb: Pixels, strength: float, rng: Generator) -> Pixels:
    brightness, contrast, saturation, hue = rng.uniform(-strength, strength, 4).tolist()
    values = rgb.astype(np.float32) * (1 + brightness) / 255
    hsv = cv2.cvtColor((values + contrast * (values - values.mean())).clip(0, 1), cv2.COLOR_RGB2HSV)
    hsv[..., 0], hsv[..., 1] = (hsv[..., 0] + 360 * hue) % 360, (hsv[..., 1] * (1 + saturation)).clip(max=1)
    return cv2.convertScaleAbs(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB), alpha=255)


def _halftone(rgb: Pixels, rng: Generator) -> Pixels:
    """Each ink is a grid of dots at its own angle, and a dot grows with the darkness."""
    down, across = np.indices(rgb.shape[:2], np.float32)[..., None] * (2 * np.pi / rng.uniform(*HALFTONE_CELLS))
    angles = rng.uniform(0, np.pi / 2, 3).astype(np.float32)
    cos, sin = np.cos(angles), np.sin(angles)
    screen = 127.5 + 63.75 * (np.cos(across * cos + down * sin) + np.cos(down * cos - across * sin))
    return _blended(rgb, np.where(rgb > screen, 255, 0).astype(np.uint8), rng.uniform(*HALFTONE_SHARES))


def _reflection(rgb: Pixels, rng: Generator) -> Pixels:
    """Of the view itself, upside down. Another sample would be carried into a fold that holds it out."""
    scene = cv2.GaussianBlur(cv2.flip(rgb, -1), (0, 0), rng.uniform(0.5, 3))
    return _blended(rgb, scene, rng.uniform(*REFLECTION_SHARES))


def _self_blend(rgb: Pixels, rng: Generator) -> Pixels:
    """A slightly changed and moved copy, laid over an oval in the middle, where the face is."""
    size = len(rgb)
    copy = _jittered(rgb, JITTER / 8, rng)
    # A negative share of a blurred image sharpens.
    copy = _blended(copy, cv2.GaussianBlur(copy, (0, 0), rng.uniform(1, 2)), rng.choice([-0.5, 1]))
    copy = np.roll(copy, np.round(rng.uniform(-1, 1, 2) * BLEND_SHIFT * size).astype(int).tolist(), axis=(0, 1))
    offsets = (np.indices((size, size)) / size - rng.uniform(0.45, 0.55, (2, 1, 1))) / rng.uniform(0.2, 0.4, (2, 1, 1))
    mask = rng.choice(BLEND_SHARES) * ((1 - np.hypot(*offsets)) / rng.uniform(0.05, 0.3)).clip(0, 1)[..., None]
    return (mask * copy + (1 - mask) * rgb).round().astype(np.uint8)


def _blended(rgb: Pixels, other: Pixels, share: float) -> Pixels:
    return cv2.addWeighted(rgb, 1 - share, other, share, 0)
