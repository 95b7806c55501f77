"""What must be known of a member to give it faces, beside its network."""

from collections.abc import Sequence
from typing import Self

from pydantic import Field, model_validator

from pad_ensemble.core.settings import Settings
from pad_ensemble.imaging.views import Levels, Views
from pad_ensemble.inference.quality import Limits, limits_of, require_known_limits, strictest


class MemberFacts(Settings):
    """All that must be known of a member, beside its network."""

    name: str
    views: Views
    levels: dict[str, Levels] = Field(default_factory=lambda: {"rgb": Levels(bits=8, white=255)})
    flops_per_view: int = 0
    # Whether it knows faces by their boxes, so that images without any must be said to be crops.
    on_boxes: bool = False
    # Of the quality check. Where none are given, the floors hold.
    limits: Limits = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_limits(self) -> Self:
        require_known_limits(self.limits)
        return self

    @property
    def flops(self) -> int:
        return self.flops_per_view * self.views.count

    @property
    def cost(self) -> str:
        return f"a score takes {self.views.count} x {self.flops_per_view / 1e9:.3g} GFLOPs"


def limits_for(members: Sequence[MemberFacts]) -> Limits:
    """Within which they all can judge."""
    floors = limits_of({}, sees_colour=any("rgb" in member.views.planes for member in members))
    return strictest([floors, *(member.limits for member in members)])
