"""How a member looks at a face: the `[views]` table of its recipe, and the levels that it learns from train."""

from typing import Literal

from pydantic import Field

from pad_ensemble.core.settings import Settings

# Raise this with any change to the score that given weights give a face (its views, the score heads), or to
# its quality measures. Scores and fusions from before are then out of date. tests/test_scoring_version.py holds it.
SCORING_VERSION = 1

Modality = Literal["rgb", "depth", "ir"]


class Views(Settings):
    # Patches keep the native resolution. "resize" scales the whole face.
    kind: Literal["patch", "resize"]
    size: int = Field(ge=8, le=2048)
    planes: tuple[Modality, ...] = Field(default=("rgb",), min_length=1)
    # Context around the box, as a share of its extent on each side.
    margin: float = Field(default=0, ge=0)
    hide_face: bool = False
    # What becomes of a face that is smaller than the patch.
    enlarge: Literal["mirror", "rescale"] = "mirror"
    # Scoring takes grid x grid patches: spread evenly over the face, or from one corner of each cell of the grid.
    grid: int = Field(default=1, ge=1, le=16)
    anchor: Literal["spread", "top-left", "bottom-right"] = "spread"
    flip: bool = False

    @property
    def count(self) -> int:
        """The number of views that one score is the mean of."""
        return (self.grid**2 if self.kind == "patch" else 1) * (2 if self.flip else 1)


class Levels(Settings):
    """The bit depth of a modality, and the raw value that becomes 1."""

    bits: Literal[8, 16]
    white: float = Field(gt=0)
