"""The views of `crops`, stated again for a graph, with OpenCV's resizing spelt out in operators.

Each function has its twin of the same name there. tests/test_single_graph.py holds the two together.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pad_ensemble.core.tracing import Value, places
from pad_ensemble.imaging.crops import VISIBLE_EDGE, spread_places
from pad_ensemble.imaging.faces import TIGHT
from pad_ensemble.imaging.views import Views

# OpenCV interpolates 8-bit images with weights that are whole shares of this.
WHOLE_WEIGHT = 2048
LANCZOS_REACH = 4


class Span(NamedTuple):
    """A box along one axis. A box is a span down and a span across."""

    start: Value
    stop: Value

    @property
    def length(self) -> Value:
        return self.stop - self.start

    def grown(self, margin: float) -> Span:
        extra = _rounded(margin * self.length)
        return Span(self.start - extra, self.stop + extra)

    def clipped(self, limit: Value) -> Span:
        return Span(np.maximum(self.start, 0), np.minimum(self.stop, limit))

    def holds(self, indices: Value) -> Value:
        return (self.start <= indices) & (indices < self.stop)


def tight(pixels: Value, box: list[Span]) -> Value:
    return pixels[slice(*box[0]), slice(*box[1])]


def scoring_views(views: Views, frame: Value, box: list[Span]) -> Value:
    outer = [span.grown(views.margin).clipped(frame.length(axis)) for axis, span in enumerate(box)]
    inner = [Span(span.start - around.start, span.stop - around.start) for span, around in zip(box, outer, strict=True)]
    canvas = _canvas(views, tight(frame, outer), inner)
    if views.kind != "patch":
        crops = [canvas]
    elif views.anchor == "spread":
        canvas, steps = _enlarged(canvas, views), spread_places(views.grid)
        crops = [_patch(canvas, views.size, down, across) for down in steps for across in steps]
    else:
        corner = 0 if views.anchor == "top-left" else 1
        crops = [_patch(_enlarged(cell, views), views.size, corner, corner) for cell in _cells(canvas, views.grid)]
    stacked = np.stack(crops).astype(np.float32)
    return np.concatenate([stacked, stacked[:, :, ::-1]]) if views.flip else stacked


def _canvas(views: Views, pixels: Value, box: list[Span]) -> Value:
    if views.scales:
        return np.concatenate([_scaled(views, pixels, box, scale) for scale in views.scales], axis=2)
    region = _region(views, pixels, box)
    return _resized(region, views.size) if views.kind == "resize" else region


def _scaled(views: Views, pixels: Value, box: list[Span], scale: float) -> Value:
    if not views.margin:
        return _resized(pixels, views.size)
    if views.kind == "window":
        return _linear(tight(pixels, _window(box, scale, pixels)), views.size, views.size)
    padded = _padded(pixels, _square(box, scale), views.padding)
    if views.interpolation == "linear":
        return _linear(padded, views.size, views.size)
    if views.interpolation == "area":
        return _resized(padded, views.size)
    return np.where(padded.length() > views.size, _as_bytes(by_area(padded, views.size)), _lanczos(padded, views.size))


def _square(box: list[Span], scale: float) -> list[Span]:
    side = scale * np.maximum(box[0].length, box[1].length)
    starts = [((span.start + span.stop - side) / 2).astype(np.int64) for span in box]
    return [Span(start, start + np.maximum(side.astype(np.int64), 1)) for start in starts]


def _padded(pixels: Value, square: list[Span], padding: str) -> Value:
    indices, is_inside = [], []
    for axis, span in enumerate(square):
        wanted, inside = span.start + places(span.length), span.clipped(pixels.length(axis))
        last = inside.length - 1
        offsets = wanted - inside.start
        mirrored = last - abs(offsets % np.maximum(2 * last, 1) - last)
        indices.append(inside.start + (mirrored if padding == "mirror" else offsets).clip(0, last))
        is_inside.append(inside.holds(wanted))
    padded = pixels[indices[0], indices[1]]
    return _blacked_out(padded, ~(is_inside[0][:, None] & is_inside[1])) if padding == "black" else padded


def _window(box: list[Span], scale: float, pixels: Value) -> list[Span]:
    lasts = [pixels.length(axis) - 1 for axis in (0, 1)]
    fitting = np.minimum(np.minimum(scale, lasts[0] / box[0].length), lasts[1] / box[1].length)

    def slid(span: Span, last: Value) -> Span:
        middle, half = (span.start + span.stop) / 2, span.length * fitting / 2
        before = np.minimum(middle - half, 0)
        low, high = middle - half - before, middle + half - before
        low = np.where(high > last, low - (high - (last + 1) + 1), low)
        return Span(low.astype(np.int64), np.minimum(high, last).astype(np.int64) + 1)

    return [slid(span, last) for span, last in zip(box, lasts, strict=True)]


def _region(views: Views, pixels: Value, box: list[Span]) -> Value:
    if not views.hide_face:
        return pixels
    whole = [Span(0, pixels.length(axis)) for axis in (0, 1)]
    is_tight = box[0].length * box[1].length >= TIGHT * (whole[0].length * whole[1].length)
    down, across = (
        (is_tight & every.grown(-VISIBLE_EDGE).holds(places(every.stop))) | (~is_tight & span.holds(places(every.stop)))
        for span, every in zip(box, whole, strict=True)
    )
    return _blacked_out(pixels, down[:, None] & across)


def _enlarged(pixels: Value, views: Views) -> Value:
    height, width = (np.maximum(pixels.length(axis), views.size) for axis in (0, 1))
    if views.enlarge == "rescale":
        return _linear(pixels, height, width)

    def mirrored(length: Value, wanted: Value) -> Value:
        turned = (places(wanted) - (wanted - length) // 2) % (2 * length)
        return np.minimum(turned, 2 * length - 1 - turned)

    return pixels[mirrored(pixels.length(0), height), mirrored(pixels.length(1), width)]


def _patch(pixels: Value, size: int, down: float, across: float) -> Value:
    top, left = (_rounded(float(share) * (pixels.length(axis) - size)) for axis, share in enumerate((down, across)))
    return pixels[top : top + size, left : left + size]


def _cells(pixels: Value, grid: int) -> list[Value]:
    def spans(length: Value) -> list[Span]:
        starts = [length * cell // grid for cell in range(grid + 1)]
        return [Span(start, np.maximum(stop, start + 1)) for start, stop in pairwise(starts)]

    return [tight(pixels, [rows, columns]) for rows in spans(pixels.length(0)) for columns in spans(pixels.length(1))]


def _resized(pixels: Value, size: int) -> Value:
    """Where only one side shrinks, OpenCV's area averaging falls back on two neighbours."""
    height, width = pixels.length(0), pixels.length(1)
    two_neighbours = _linear(pixels, size, size, as_area=size * size < height * width)
    return np.where((height >= size) & (width >= size), _as_bytes(by_area(pixels, size)), two_neighbours)


def by_area(pixels: Value, size: int) -> Value:
    """Each new pixel is the mean of what it covers. Unrounded."""

    def shares(length: Value) -> Value:
        edges, old = (np.arange(size + 1) * (length / size))[:, None], places(length)
        covered = np.minimum(edges[1:], old + 1) - np.maximum(edges[:-1], old)
        return (covered.clip(min=0) * (size / length)).astype(np.float32)

    channels = pixels.transpose(2, 0, 1).astype(np.float32)
    return (shares(pixels.length(0)) @ channels @ shares(pixels.length(1)).T).transpose(1, 2, 0)


def _linear(pixels: Value, height: Value, width: Value, as_area: Value = False) -> Value:
    """In OpenCV's integer steps. They lose an eighth of a grey level, which a network can notice."""

    def neighbours(length: Value, wanted: Value, flat_at_the_ends: bool) -> list[tuple[Value, Value]]:
        new, step = places(wanted), 1 / (wanted / length)
        middle = ((new + 0.5) * step - 0.5).astype(np.float32)
        first = np.where(as_area, np.floor(new * step), np.floor(middle))
        overhang = (new + 1 - (first + 1) * (wanted / length)).astype(np.float32).clip(min=0)
        share = np.where(as_area, overhang - np.floor(overhang), middle - np.floor(middle))
        if flat_at_the_ends:
            share = np.where((first < 0) | (first >= length - 1), 0, share)
        return [
            ((first + offset).astype(np.int64).clip(0, length - 1), np.rint(weight * WHOLE_WEIGHT).astype(np.int32))
            for offset, weight in enumerate((1 - share, share))
        ]

    columns, total = neighbours(pixels.length(1), width, flat_at_the_ends=True), 2
    for rows, weights in neighbours(pixels.length(0), height, flat_at_the_ends=False):
        across = sum(pixels[rows, each].astype(np.int32) * shares[:, None] for each, shares in columns)
        total = total + weights[:, None, None] * (across // 16) // 65536
    return np.floor_divide(total, 4).astype(np.uint8)


def _lanczos(square: Value, size: int) -> Value:
    middles = ((np.arange(size) + 0.5) * (square.length() / size) - 0.5)[:, None]
    near = np.floor(middles) + np.arange(1 - LANCZOS_REACH, LANCZOS_REACH + 1)
    angles = (np.pi * abs(near - middles)).clip(min=1e-6).astype(np.float32)
    weights = np.sin(angles) * np.sin(angles / LANCZOS_REACH) / np.square(angles)
    is_taken = near.astype(np.int64).clip(0, square.length() - 1)[:, :, None] == places(square.length())
    shares = (is_taken * weights[:, :, None]).sum(axis=1) / weights.sum(axis=1)[:, None]
    return _as_bytes((shares @ square.transpose(2, 0, 1).astype(np.float32) @ shares.T).transpose(1, 2, 0))


def _blacked_out(pixels: Value, where: Value) -> Value:
    return np.where(where[:, :, None], 0, pixels)


def _as_bytes(values: Value) -> Value:
    return np.rint(values).clip(0, 255).astype(np.uint8)


def _rounded(value: Value) -> Value:
    return np.rint(value).astype(np.int64)
