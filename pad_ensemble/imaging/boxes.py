"""Face boxes as people and detectors give them, which may reach past the image or be misread."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pad_ensemble.core.arrays import Codes
from pad_ensemble.core.errors import PadError
from pad_ensemble.imaging.faces import MIN_BOX_SIDE, Box

# Fewer boxes than this may all reach past their images by chance.
FEWEST_TO_JUDGE = 3
# Near the top left, a box's far corner and its extent are about the same. It is this far in, as a share of its extent.
CLEAR_OF_THE_CORNER = 0.15
# A face at the edge of a frame loses some of its box, but most faces do not lose this much.
MOST_LOST = 0.3


class GivenBox(NamedTuple):
    x: int
    y: int
    width: int
    height: int
    # Where it is not 0, the box is in the cells of a square grid of this size, laid over the image.
    grid: int = 0

    @classmethod
    def of(cls, extent: Sequence[float]) -> GivenBox:
        try:
            x, y, width, height = map(int, extent)
        except TypeError, ValueError, OverflowError:
            raise PadError(f"A box is x, y, width and height in pixels, and {extent!r} is not.") from None
        return cls(x, y, width, height)

    def within(self, height: int, width: int) -> Box | None:
        """Clipped to an image of this size. None where too little of it is left."""
        x, y, w, h, grid = self
        if grid:
            # CelebA-Spoof's own rule, truncation included, so that crops equal the official ones.
            x, w = (int(value * (width / grid)) for value in (x, w))
            y, h = (int(value * (height / grid)) for value in (y, h))
            w, h = (width - x if max(x, 0) + w > width else w), (height - y if max(y, 0) + h > height else h)
        box = Box(x, y, x + w, y + h).clipped(height, width)
        return box if min(box.right - box.left, box.bottom - box.top) >= MIN_BOX_SIDE else None


def require_boxes_to_fit(given: Sequence[GivenBox | None], sizes: Codes, what: str) -> None:
    """`sizes` has each image's height and width, 0 if it is unreadable. Clipping would hide that boxes were misread."""
    # Boxes on a grid come from readers that know their form.
    rows = [row for row, box in enumerate(given) if box and not box.grid and sizes[row, 0]]
    if len(rows) < FEWEST_TO_JUDGE:
        return
    boxes, limits = np.array([given[row] for row in rows], dtype=float)[:, :4], sizes[rows, ::-1]
    starts, extents = boxes[:, :2], boxes[:, 2:].clip(min=1)
    overruns = (starts + extents > limits).any(axis=1)
    fit_as_corners = ((starts < extents) & (extents <= limits + 1)).all(axis=1)
    suspect = overruns & fit_as_corners & (starts > CLEAR_OF_THE_CORNER * extents).any(axis=1)
    inside = (np.minimum(starts + extents, limits) - starts.clip(min=0)).clip(min=0)
    if suspect.mean() > 0.5:
        cause = "They would fit as corners. If that is what they are, name the columns x1,y1,x2,y2."
    elif np.mean(inside.prod(axis=1) < (1 - MOST_LOST) * extents.prod(axis=1)) > 0.5:
        cause = "They may be of larger or rotated images. Give each as x,y,w,h in the pixels of the upright image."
    else:
        return
    first = overruns.argmax()
    example, (width, height) = ",".join(f"{number:.0f}" for number in boxes[first]), limits[first]
    raise PadError(f"{what} mostly reach beyond their images, as {example} does on one of {width} x {height}. {cause}")
