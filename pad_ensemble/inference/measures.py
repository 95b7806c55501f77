"""Measuring how a face was captured. The cost does not grow with its size.

`measures_traced` states the same for a graph. Change the two together.
"""

import math

import cv2
import numpy as np

from pad_ensemble.imaging.faces import Pixels
from pad_ensemble.inference.quality import Measures

# Light is measured on evenly spaced pixels, up to about twice this many a side. Texture needs neighbouring pixels, so
# it is measured on a window in the middle.
SAMPLED_SIDE, WINDOW_SIDE = 64, 160
# A large face is smooth from pixel to pixel without being blurred, so its sharpness is measured at about this size.
SHARPNESS_SIDE = 200
# At this size, eyes and mouth are a few pixels each, and noise has averaged out.
THUMBNAIL_SIDE, SHADING_SIGMA = 16, 1.5
BLOWN_OUT = 250
JPEG_BLOCK = 8
# The steps between pixels that sharpness compares.
NEAR, FAR = 1, 4
# Rounding has a variance of 1/12, and a second difference has six times that.
ROUNDING_ENERGY = 0.5
# In grey levels. It keeps the ratios finite on a flat image.
TRACE = 1e-3


def measure_face(rgb: Pixels) -> Measures:
    """`rgb` is the face's box, in 8 bits."""
    height, width, _ = rgb.shape
    size, elongation = min(height, width), max(height, width) / min(height, width)
    if size <= 2 * FAR + 2:
        return Measures(size, elongation, float(rgb.mean()), 0, 0, 0, 0, 1)
    sampled = np.ascontiguousarray(rgb[:: max(height // SAMPLED_SIDE, 1), :: max(width // SAMPLED_SIDE, 1)])
    whole, window, stride = _grey(sampled), _window(rgb), size // SHARPNESS_SIDE
    scaled = _window(rgb[::stride, ::stride]) if stride > 1 else window
    brightness, spread = (each.item() for each in cv2.meanStdDev(whole))
    steps = [cv2.reduce(cv2.absdiff(each[1:], each[:-1]), 1, cv2.REDUCE_AVG)[:, 0] for each in _both_ways(window)]
    return Measures(
        size=size,
        elongation=elongation,
        brightness=brightness,
        glare=1 - cv2.countNonZero(cv2.inRange(sampled, (0,) * 3, (BLOWN_OUT - 1,) * 3)) / whole.size,
        contrast=_features(whole) / (brightness + TRACE),
        noise=max(float(each.mean()) for each in steps) / (spread + TRACE),
        sharpness=min(_curvature(each, NEAR) / (_curvature(each, FAR) + TRACE) for each in _both_ways(scaled)),
        blockiness=sum(map(_blockiness, steps)) / len(steps),
    )


def _window(rgb: Pixels) -> Pixels:
    top, left = (max(length - WINDOW_SIDE, 0) // 2 for length in rgb.shape[:2])
    return _grey(np.ascontiguousarray(rgb[top : top + WINDOW_SIDE, left : left + WINDOW_SIDE]))


def _both_ways(grey: Pixels) -> tuple[Pixels, Pixels]:
    return grey, cv2.transpose(grey)


def _grey(rgb: Pixels) -> Pixels:
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)


def _features(grey: Pixels) -> float:
    return float(less_shading(cv2.resize(grey, (THUMBNAIL_SIDE, THUMBNAIL_SIDE), interpolation=cv2.INTER_AREA)).std())


def less_shading(thumbnail: Pixels) -> Pixels:
    # Near the edges, even a plain gradient differs from its blurred self.
    return (thumbnail - cv2.GaussianBlur(thumbnail, (0, 0), SHADING_SIGMA))[3:-3, 3:-3]


def _curvature(grey: Pixels, step: int) -> float:
    """The root mean square of the second difference down the image, less what rounding to 8 bits adds to it."""
    bends = cv2.norm(grey[2 * step :] + grey[: -2 * step], 2 * grey[step:-step], cv2.NORM_L2SQR)
    return math.sqrt(max(bends / grey[step:-step].size - ROUNDING_ENERGY, 0))


def _blockiness(steps: Pixels) -> float:
    """A crop may start anywhere in a block, so the edges are taken to lie where the steps are largest."""
    blocks = steps[: len(steps) // JPEG_BLOCK * JPEG_BLOCK].reshape(-1, JPEG_BLOCK) + TRACE
    # The median over blocks, so that one real edge does not pass for them.
    ranked = np.sort(blocks / blocks.mean(axis=1, keepdims=True), axis=0)
    return float((ranked[(len(ranked) - 1) // 2] + ranked[len(ranked) // 2]).max() / 2)
