"""How a member looks at a face: the `[views]` table of its recipe, and the levels that it learns from train."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from pad_ensemble.core.settings import Settings

# Raise this with any change to the score that given weights give a face (its views, the score heads), or to
# its quality measures. Scores and fusions from before are then out of date. tests/test_scoring_version.py holds it.
SCORING_VERSION = 1

Modality = Literal["rgb", "depth", "ir"]
# The kinds of view that are cut at a multiple of the box.
SCALED_KINDS = ("square", "window")


class Views(Settings):
    # Patches keep the native resolution, and "resize" scales the whole face. So do "square", which is centred on the
    # face and padded where the frame ends, and "window", which has the box's shape and slides to stay in the frame.
    kind: Literal["patch", "resize", "square", "window"]
    size: int = Field(ge=8, le=2048)
    planes: tuple[Modality, ...] = Field(default=("rgb",), min_length=1)
    # Context around the box, as a share of its extent on each side.
    margin: float = Field(default=0, ge=0)
    # For a square, its side over the box's longer one; for a window, its extent over the box's. These set the margin,
    # unless that is 0. With several, the crops lie side by side in the channels of one view.
    scales: tuple[Annotated[float, Field(ge=0.2, le=10)], ...] = ()
    padding: Literal["replicate", "mirror", "black"] = "replicate"
    # How a square is scaled. "area" and "lanczos" both average when shrinking, and enlarge linearly or by Lanczos.
    interpolation: Literal["area", "lanczos", "linear"] = "area"
    hide_face: bool = False
    # What becomes of a face that is smaller than the patch.
    enlarge: Literal["mirror", "rescale"] = "mirror"
    # Scoring takes grid x grid patches: spread evenly over the face, or from one corner of each cell of the grid.
    grid: int = Field(default=1, ge=1, le=16)
    anchor: Literal["spread", "top-left", "bottom-right"] = "spread"
    flip: bool = False

    @model_validator(mode="before")
    @classmethod
    def _with_the_margin_of_its_scales(cls, values: Any) -> Any:
        if not (isinstance(values, Mapping) and values.get("kind") in SCALED_KINDS and values.get("margin") != 0):
            return values
        scales = values.get("scales")
        widest = (
            max((each for each in scales if isinstance(each, int | float)), default=0)
            if isinstance(scales, list | tuple)
            else 0
        )
        # A window at the frame's edge lies all to one side. A square is whole for a box up to twice as long as wide.
        return {**values, "margin": widest if values["kind"] == "window" else max(widest - 0.5, 0)}

    @model_validator(mode="after")
    def _check_scales(self) -> Self:
        if bool(self.scales) != (self.kind in SCALED_KINDS):
            raise ValueError("squares and windows need scales, as in scales = [1.5], and other kinds take none")
        if self.scales and self.hide_face:
            raise ValueError("hide_face is for the kinds patch and resize")
        return self

    @property
    def channels(self) -> int:
        return 3 * len(self.planes) * max(len(self.scales), 1)

    @property
    def count(self) -> int:
        """The number of views that one score is the mean of."""
        return (self.grid**2 if self.kind == "patch" else 1) * (2 if self.flip else 1)


class Levels(Settings):
    """The bit depth of a modality, and the raw value that becomes 1."""

    bits: Literal[8, 16]
    white: float = Field(gt=0)
