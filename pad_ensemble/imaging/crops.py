"""Cutting views from a face. A view is size x size, with the three channels of each modality side by side.

`crops_traced` states the same for a graph. Change the two together.
"""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from pad_ensemble.core.arrays import Floats
from pad_ensemble.imaging.faces import TIGHT, Box, Face, Pixels
from pad_ensemble.imaging.views import Views

# On a tight crop there is no context to keep, so this much of each edge stays visible.
VISIBLE_EDGE = 0.2
BORDERS = {"replicate": cv2.BORDER_REPLICATE, "mirror": cv2.BORDER_REFLECT_101, "black": cv2.BORDER_CONSTANT}


def scoring_views(views: Views, faces: Mapping[str, Face]) -> Pixels:
    """The fixed views that a score is the mean of: count x size x size x channels."""
    canvas = _canvas(views, faces, views.planes)
    if views.kind != "patch":
        crops = [canvas]
    elif views.anchor == "spread":
        canvas, places = _enlarged(canvas, views), spread_places(views.grid)
        crops = [_patch(canvas, views.size, down, across) for down in places for across in places]
    else:
        corner = 0 if views.anchor == "top-left" else 1
        crops = [_patch(_enlarged(cell, views), views.size, corner, corner) for cell in _cells(canvas, views.grid)]
    return np.stack(crops + [crop[:, ::-1] for crop in crops if views.flip])


def spread_places(grid: int) -> list[float]:
    """Even quantiles of where training patches lie. Reaching the very corners would score mostly background."""
    return [(step + 0.5) / grid for step in range(grid)]


def training_view(
    views: Views, faces: Mapping[str, Face], modalities: Sequence[str], down: float, across: float
) -> Pixels:
    """The view at a place given in 0-1. `modalities` may add target maps, which so get the same geometry."""
    canvas = _canvas(views, faces, modalities)
    return canvas if views.kind != "patch" else _patch(_enlarged(canvas, views), views.size, down, across)


def training_patches(
    views: Views, faces: Mapping[str, Face], modalities: Sequence[str], places: Floats
) -> list[Pixels]:
    """`training_view` for each of several places, which are rows of down and across."""
    canvas = _enlarged(_canvas(views, faces, modalities), views)
    corners = (places * (np.array(canvas.shape[:2]) - views.size)).round().astype(int).tolist()
    return [canvas[top : top + views.size, left : left + views.size] for top, left in corners]


def mirrored_to(pixels: Pixels, size: int) -> Pixels:
    """At least size x size, by mirroring at all edges as often as it takes."""
    rows, columns = max(size - pixels.shape[0], 0), max(size - pixels.shape[1], 0)
    top, left = rows // 2, columns // 2
    return cv2.copyMakeBorder(pixels, top, rows - top, left, columns - left, cv2.BORDER_REFLECT)


def _canvas(views: Views, faces: Mapping[str, Face], modalities: Sequence[str]) -> Pixels:
    """The modalities on top of each other. Sensors differ in resolution, so the first modality sets the size."""
    if views.scales:
        blank = np.zeros((views.size, views.size, 3), faces[modalities[0]].pixels.dtype)
        crops = [
            _scaled(views, faces[modality], scale) if modality in faces else blank
            for modality in modalities
            for scale in views.scales
        ]
        return np.concatenate(crops, axis=2)
    first = _region(views, faces[modalities[0]])
    if views.kind == "resize":
        first = _resized(first, views.size, views.size)
    if len(modalities) == 1:
        return first
    others = [
        _resized(_region(views, faces[modality]), *first.shape[:2]) if modality in faces else np.zeros_like(first)
        for modality in modalities[1:]
    ]
    return np.concatenate([first, *others], axis=2)


def _scaled(views: Views, face: Face, scale: float) -> Pixels:
    pixels, box = face.with_margin(views.margin)
    if box is None or not views.margin:
        return _resized(face.tight(), views.size, views.size)
    if views.kind == "window":
        return cv2.resize(Face(pixels, _window(box, scale, *pixels.shape[:2])).tight(), (views.size, views.size))
    square = _square(box, scale)
    inside = square.clipped(*pixels.shape[:2])
    left, top, right, bottom = np.abs(np.subtract(square, inside)).tolist()
    padded = cv2.copyMakeBorder(Face(pixels, inside).tight(), top, bottom, left, right, BORDERS[views.padding])
    method = (
        cv2.INTER_AREA
        if len(padded) > views.size
        else cv2.INTER_LANCZOS4
        if views.interpolation == "lanczos"
        else cv2.INTER_LINEAR
    )
    return cv2.resize(
        padded, (views.size, views.size), interpolation=cv2.INTER_LINEAR if views.interpolation == "linear" else method
    )


def _square(box: Box, scale: float) -> Box:
    side = scale * max(box.right - box.left, box.bottom - box.top)
    left, top = (int((ends - side) / 2) for ends in (box.left + box.right, box.top + box.bottom))
    return Box(left, top, left + max(int(side), 1), top + max(int(side), 1))


def _window(box: Box, scale: float, height: int, width: int) -> Box:
    """Silent-Face's crop, to the pixel: its corners are truncated, and both ends belong to it."""
    scale = min(scale, (height - 1) / (box.bottom - box.top), (width - 1) / (box.right - box.left))

    def span(start: int, stop: int, limit: int) -> tuple[int, int]:
        middle, half = (start + stop) / 2, (stop - start) * scale / 2
        low, high = middle - half, middle + half
        if low < 0:
            low, high = 0, high - low
        if high > limit - 1:
            low, high = low - (high - limit + 1), limit - 1
        return int(low), int(high) + 1

    (left, right), (top, bottom) = span(box.left, box.right, width), span(box.top, box.bottom, height)
    return Box(left, top, right, bottom)


def _region(views: Views, face: Face) -> Pixels:
    pixels, box = face.with_margin(views.margin) if views.margin else (face.tight(), None)
    if not views.hide_face:
        return pixels
    if Face(pixels, box).tight().size >= TIGHT * pixels.size:
        box = Box(0, 0, pixels.shape[1], pixels.shape[0]).grown(-VISIBLE_EDGE)
    hidden = pixels.copy()
    Face(hidden, box).tight()[:] = 0
    return hidden


def _enlarged(pixels: Pixels, views: Views) -> Pixels:
    height, width, _ = pixels.shape
    if height >= views.size and width >= views.size:
        return pixels
    if views.enlarge == "mirror":
        return mirrored_to(pixels, views.size)
    return _resized(pixels, max(height, views.size), max(width, views.size))


def _patch(pixels: Pixels, size: int, down: float, across: float) -> Pixels:
    top, left = round(down * (pixels.shape[0] - size)), round(across * (pixels.shape[1] - size))
    return pixels[top : top + size, left : left + size]


def _cells(pixels: Pixels, grid: int) -> list[Pixels]:
    def spans(length: int) -> list[slice]:
        starts = [length * cell // grid for cell in range(grid)]
        return [slice(start, max(stop, start + 1)) for start, stop in zip(starts, [*starts[1:], length], strict=True)]

    return [pixels[rows, columns] for rows in spans(pixels.shape[0]) for columns in spans(pixels.shape[1])]


def _resized(pixels: Pixels, height: int, width: int) -> Pixels:
    shrinking = height * width < pixels.shape[0] * pixels.shape[1]
    # Area averaging takes at most four channels, and only single modalities shrink.
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)


def shrunk(pixels: Pixels, side: int) -> tuple[Pixels, float]:
    """At most `side` long, and the factor that it took."""
    scale = min(side / max(pixels.shape[:2]), 1)
    height, width = (max(round(length * scale), 1) for length in pixels.shape[:2])
    return _resized(pixels, height, width), scale
