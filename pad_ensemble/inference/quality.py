"""The quality check: whether a face was captured as those were that the members trained on.

A network gives a confident score to anything, and to a face unlike its training data that score is arbitrary.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from pad_ensemble.core.arrays import Flags, Floats
from pad_ensemble.core.errors import unknown


class Measures(NamedTuple):
    # The shorter side, in pixels, and the longer one over that.
    size: float
    elongation: float
    # The mean grey level, 0 to 255, and the share of the face in which a colour is blown out.
    brightness: float
    glare: float
    # How far features stand out from the shading around them, as a share of the brightness.
    contrast: float
    # The difference between neighbouring pixels over the spread of all: about 1.1 for pure noise.
    noise: float
    # Fine texture over coarse, along the direction that has least.
    sharpness: float
    # The steps at the edges of JPEG's blocks over the mean step: 1 where there are no blocks.
    blockiness: float


@dataclass(frozen=True)
class Declined:
    """How many samples of each class are of poor quality."""

    lives: int
    attacks: int


class Rule(NamedTuple):
    measure: str
    side: Literal["least", "most"]
    # The limit is `scale` times the end of the training range, plus `offset`, and never more lenient than `floor`.
    scale: float
    offset: float
    floor: float
    problem: str

    def strictest(self, limits: Iterable[float]) -> float:
        return max(limits) if self.side == "least" else min(limits)


# The first rule that a face breaks is its problem. docs/predicting.md says how the numbers were chosen.
RULES = {
    "most_elongation": Rule("elongation", "most", 1.8, 0, 4, "The box has implausible proportions for a face."),
    "least_size": Rule("size", "least", 0.8, 0, 12, "The face is too small. Move closer to the camera."),
    "most_size": Rule("size", "most", 1.5, 200, 1e5, "The face is too large. Move back, or send a smaller image."),
    "least_brightness": Rule("brightness", "least", 0.8, 0, 3, "The face is too dark. Add light, or turn towards it."),
    "most_brightness": Rule("brightness", "most", 1, 20, 250, "The face is too bright. Move out of strong light."),
    "most_glare": Rule("glare", "most", 1, 0.1, 0.97, "The face is too bright. Move out of strong light."),
    "least_contrast": Rule(
        "contrast", "least", 0.75, 0, 0.015, "There is too little contrast. Wipe the lens, and avoid light from behind."
    ),
    "most_blockiness": Rule("blockiness", "most", 1.15, 0, 6, "The image is heavily compressed. Send the original."),
    "most_noise": Rule("noise", "most", 1.6, 0, 0.85, "The image is too noisy. Add light."),
    "least_sharpness": Rule(
        "sharpness", "least", 0.85, 0, 0.02, "The face is too blurred. Hold still, and let the camera focus."
    ),
    "most_sharpness": Rule("sharpness", "most", 1.8, 0, 0.92, "The image is too noisy. Add light."),
}
# The measures that mean something for a member that looks at depth or IR alone.
OF_THE_BOX = ("size", "elongation")
# The rules for a member that cuts patches. One that scales the face sees a large one as it does any other.
FOR_PATCHES = ("most_size",)
# A few faces of any data set are spoilt, and must not set the limits.
SHARE_BEYOND_RANGE = 0.005

# For each measure, its low and its high end.
Ranges = dict[str, tuple[float, float]]
# By the names of the rules.
Limits = dict[str, float]


def ranges_of(measures: Floats) -> Ranges:
    """`measures` has a row of `Measures` for each face."""
    low, high = np.quantile(measures, [SHARE_BEYOND_RANGE, 1 - SHARE_BEYOND_RANGE], axis=0).tolist()
    return dict(zip(Measures._fields, zip(low, high, strict=True), strict=True))


def limits_of(ranges: Ranges, sees_colour: bool, sees_patches: bool = False) -> Limits:
    """A member's limits. Where the range of a measure is not known, the floor holds."""
    limits = {}
    for name, rule in RULES.items():
        if (sees_colour or rule.measure in OF_THE_BOX) and (sees_patches or name not in FOR_PATCHES):
            low, high = ranges.get(rule.measure, (-np.inf, np.inf))
            end = low if rule.side == "least" else high
            limits[name] = rule.strictest([rule.scale * end + rule.offset, rule.floor])
    return limits


def require_known_limits(limits: Limits) -> None:
    """For the validators of settings."""
    for name in limits:
        if name not in RULES:
            raise ValueError(unknown("limit", name, RULES))


def strictest(members: Iterable[Mapping[str, float]]) -> Limits:
    """The limits within which every member can judge."""
    combined: Limits = {}
    for limits in members:
        combined |= {name: RULES[name].strictest([limit, combined.get(name, limit)]) for name, limit in limits.items()}
    return {name: combined[name] for name in RULES if name in combined}


def most_lenient(copies: Iterable[Limits]) -> Limits:
    """The limits within which any of several copies of one member can judge."""
    copies = list(copies)
    return {name: (min if RULES[name].side == "least" else max)(each[name] for each in copies) for name in copies[0]}


def problem_with(measures: Measures, limits: Limits) -> str | None:
    """In words that the person in front of the camera can act on."""
    row = np.array([measures])
    return next((RULES[name].problem for name, limit in limits.items() if _breaks(row, name, limit)[0]), None)


def declined(measures: Floats, limits: Limits) -> Flags:
    """Which rows of `Measures` have a problem."""
    return np.stack([_breaks(measures, name, limit) for name, limit in limits.items()]).any(axis=0)


def _breaks(measures: Floats, name: str, limit: float) -> Flags:
    values = measures[:, Measures._fields.index(RULES[name].measure)]
    return ~(values >= limit if RULES[name].side == "least" else values <= limit)
