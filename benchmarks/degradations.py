"""Synthetic ways to spoil a face, each at several strengths, and images that show no face at all."""

from collections.abc import Callable, Iterator

import cv2
import numpy as np

Change = Callable[[np.ndarray, float], np.ndarray]


def in_8_bits(values: np.ndarray) -> np.ndarray:
    return values.round().clip(0, 255).astype(np.uint8)


def exposed(face: np.ndarray, gain: float) -> np.ndarray:
    return in_8_bits(face * float(gain))


def shrunk(face: np.ndarray, width: float) -> np.ndarray:
    scale = min(width / face.shape[1], 1)
    return cv2.resize(face, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def blurred(face: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(face, (0, 0), sigma)


def flattened(face: np.ndarray, contrast: float) -> np.ndarray:
    return in_8_bits(face.mean() + contrast * (face - face.mean()))


def compressed(face: np.ndarray, quality: float) -> np.ndarray:
    content = cv2.imencode(".jpg", face[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(quality)])[1]
    return cv2.imdecode(content, cv2.IMREAD_COLOR)[..., ::-1].copy()


DEGRADATIONS: dict[str, tuple[Change, tuple[float, ...]]] = {
    "dimmed, by a gain of": (exposed, (0.7, 0.5, 0.35, 0.2, 0.1)),
    "over-exposed, by a gain of": (exposed, (1.2, 1.5, 2, 3, 5)),
    "shrunk, to a width of": (shrunk, (160, 128, 96, 64, 48, 24)),
    "blurred, by a sigma of": (blurred, (0.5, 0.8, 1.2, 2, 4)),
    "flattened, to a contrast of": (flattened, (0.8, 0.6, 0.4, 0.25, 0.1)),
    "compressed, to a JPEG quality of": (compressed, (70, 50, 30, 20, 10, 5)),
}


def junk(count: int, seed: int) -> Iterator[tuple[str, np.ndarray]]:
    """`count` images of each kind, of the sizes of faces. Every other one is in the colours of skin."""
    rng = np.random.default_rng(seed)
    for number in range(count):
        side = int(rng.integers(100, 320))
        skins = rng.uniform(90, 240, (2, 1)) * rng.uniform([1, 0.7, 0.55], [1, 0.85, 0.8], (2, 3))
        first, second = skins if number % 2 else rng.uniform(-30, 285, (2, 3))
        down, across = np.mgrid[0 : 1 : side * 1j, 0 : 1 : side * 1j][..., None]
        tilt = rng.random()
        gradient = first + (second - first) * (tilt * down + (1 - tilt) * across)
        noise = rng.normal(0, np.exp(rng.uniform(0, 4.5)), (side, side, rng.choice([1, 3])))
        coarse = cv2.resize(rng.normal(0, 30, (side // int(rng.integers(2, 16)),) * 2), (side, side))[..., None]
        kinds = {
            "flat colours": first + 0 * down,
            "gradients": gradient,
            "round gradients": first + (second - first) * 2 * np.hypot(down - 0.5, across - 0.5),
            "noise": first + noise,
            "noisy gradients": gradient + noise / 4,
            "coarse noise": first + coarse,
        }
        yield from ((kind, in_8_bits(values)) for kind, values in kinds.items())
