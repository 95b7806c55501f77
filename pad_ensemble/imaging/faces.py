"""A face: pixels, and the box within them."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

# Height x width x 3. RGB is uint8; depth and IR may be uint16.
Pixels = NDArray[Any]
MAX_PIXELS = 120_000_000
MIN_BOX_SIDE = 3
# A box that covers this share of its image leaves no context worth the name.
TIGHT = 0.95


class Box(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    def grown(self, margin: float) -> Box:
        """Each side moved out by `margin` times the box's extent."""
        across, down = round(margin * (self.right - self.left)), round(margin * (self.bottom - self.top))
        return Box(self.left - across, self.top - down, self.right + across, self.bottom + down)

    def clipped(self, height: int, width: int) -> Box:
        return Box(max(self.left, 0), max(self.top, 0), min(self.right, width), min(self.bottom, height))

    def scaled(self, across: float, down: float) -> Box:
        left, top = int(self.left * across), int(self.top * down)
        return Box(left, top, max(round(self.right * across), left + 1), max(round(self.bottom * down), top + 1))


class Face(NamedTuple):
    pixels: Pixels
    # None where the face fills the pixels.
    box: Box | None = None

    def tight(self) -> Pixels:
        box = self.box
        return self.pixels if box is None else self.pixels[box.top : box.bottom, box.left : box.right]

    def with_margin(self, margin: float) -> Face:
        """The box and as much of `margin` around it as the pixels hold."""
        if self.box is None:
            return self
        outer = self.box.grown(margin).clipped(*self.pixels.shape[:2])
        left, top, right, bottom = self.box
        inner = Box(left - outer.left, top - outer.top, right - outer.left, bottom - outer.top)
        return Face(Face(self.pixels, outer).tight(), inner)
