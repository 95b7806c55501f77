"""The measures of `measures`, stated again for a graph. tests/test_single_graph.py holds the two together."""

import numpy as np

from pad_ensemble.core.tracing import Value, places
from pad_ensemble.imaging.crops_traced import by_area
from pad_ensemble.inference.measures import (
    BLOWN_OUT,
    FAR,
    JPEG_BLOCK,
    NEAR,
    ROUNDING_ENERGY,
    SAMPLED_SIDE,
    SHARPNESS_SIDE,
    THUMBNAIL_SIDE,
    TRACE,
    WINDOW_SIDE,
    less_shading,
)
from pad_ensemble.inference.quality import RULES, Measures

# OpenCV's weights of red, green and blue.
GREY_WEIGHTS = np.array([9798, 19235, 3735], np.float32) / 2**15


def measure_face(face: Value) -> Measures:
    height, width = face.length(0), face.length(1)
    size = np.minimum(height, width)
    # A face below the floor is declined for that. It is stretched only so that nothing below is empty.
    least = int(RULES["least_size"].floor)
    rows, columns = (places(np.maximum(length, least)).clip(max=length - 1) for length in (height, width))
    sampled = face[tuple(each[:: np.maximum(each.length() // SAMPLED_SIDE, 1)] for each in (rows, columns))]
    whole, window, stride = _grey(sampled), _window(face, rows, columns), np.maximum(size // SHARPNESS_SIDE, 1)
    scaled = _window(face, rows[::stride], columns[::stride])
    steps = [abs(each[1:] - each[:-1]).mean(axis=1) for each in (window, window.T)]
    return Measures(
        size=size,
        elongation=np.maximum(height, width) / size,
        brightness=whole.mean(),
        glare=(sampled.astype(np.float32).max(axis=2) >= BLOWN_OUT).astype(np.float64).mean(),
        contrast=_features(whole) / (whole.mean() + TRACE),
        noise=np.maximum(*(each.mean() for each in steps)) / (_spread(whole) + TRACE),
        sharpness=np.minimum(
            *(_curvature(each, NEAR) / (_curvature(each, FAR) + TRACE) for each in (scaled, scaled.T))
        ),
        blockiness=(_blockiness(steps[0]) + _blockiness(steps[1])) / 2,
    )


def _window(face: Value, rows: Value, columns: Value) -> Value:
    top, left = (np.maximum(each.length() - WINDOW_SIDE, 0) // 2 for each in (rows, columns))
    return _grey(face[rows[top : top + WINDOW_SIDE], columns[left : left + WINDOW_SIDE]])


def _grey(rgb: Value) -> Value:
    return np.floor((rgb.astype(np.float32) * GREY_WEIGHTS).sum(axis=2) + 0.5).astype(np.float64)


def _spread(values: Value) -> Value:
    return np.sqrt(np.square(values - values.mean()).mean())


def _features(grey: Value) -> Value:
    # Taking the shading away is linear, so what it does to each single pixel gives its matrix.
    single_pixels = np.eye(THUMBNAIL_SIDE**2).reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE)
    matrix = np.array([less_shading(each).ravel() for each in single_pixels])
    return _spread(by_area(grey[:, :, None], THUMBNAIL_SIDE).reshape(1, -1) @ matrix)


def _curvature(grey: Value, step: int) -> Value:
    energy = np.square(grey[2 * step :] + grey[: -2 * step] - 2 * grey[step:-step]).mean()
    return np.sqrt(np.maximum(energy - ROUNDING_ENERGY, 0))


def _blockiness(steps: Value) -> Value:
    count = steps.length() // JPEG_BLOCK
    blocks = steps[: count * JPEG_BLOCK].reshape(-1, JPEG_BLOCK) + TRACE
    ranked = np.sort(blocks / blocks.mean(axis=1)[:, None], axis=0)
    return ((ranked[(count - 1) // 2] + ranked[count // 2]) / 2).max()
