"""A fitted fusion: plain data that turns member scores into p_attack."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, SerializeAsAny, ValidationInfo, field_validator, model_validator

from pad_ensemble.core.arrays import Flags, Floats
from pad_ensemble.core.settings import Settings
from pad_ensemble.fusion.normalisers import Normalised, Normaliser
from pad_ensemble.fusion.scores import checked_scores, in_blocks
from pad_ensemble.fusion.strategy import Rule, find_strategy


class FittedFusion(Settings):
    strategy: str
    members: tuple[str, ...] = Field(min_length=1)
    notes: tuple[str, ...]
    rule: SerializeAsAny[Rule]
    normalisers: dict[str, Normaliser]

    @field_validator("rule", mode="before")
    @classmethod
    def _read_as_the_strategys_rule(cls, rule: Any, info: ValidationInfo) -> Rule:
        return find_strategy(info.data.get("strategy", "")).rule_type.model_validate(rule)

    @model_validator(mode="after")
    def _check_members(self) -> Self:
        if sorted(self.members) != sorted(self.normalisers):
            raise ValueError("Each member needs exactly one normaliser.")
        try:
            self.apply([[0.5] * len(self.members)])
        except LookupError, ValueError:
            raise ValueError("The rule or a normaliser does not match the members. Fuse again.") from None
        return self

    def apply(self, scores: ArrayLike) -> Floats:
        """p_attack for each row of `scores`, whose columns follow `members`."""
        return np.concatenate([self.rule.apply(self.normalised(block)) for block in in_blocks(self._checked(scores))])

    def weights(self) -> dict[str, float]:
        """The weight of each member, or of each rank. They sum to 1."""
        shares = self.rule.shares()
        return {member: shares[member] for member in self.members} if set(shares) == set(self.members) else shares

    def describe(self) -> list[str]:
        """What was chosen and why, in sentences."""
        return list(self.notes)

    def branch_counts(self, scores: ArrayLike) -> dict[str, int]:
        """How many samples take each branch of the rule. Empty where it has none."""
        return self.rule.branch_counts(self.normalised(self._checked(scores))) if self.rule.has_branches else {}

    def may_be_hard(self, members: Sequence[str], scores: Floats) -> Flags:
        """The samples that may be hard cases, as far as the scores of `members` tell. Those must never pass as live."""
        return self.rule.may_be_hard(Normalised.of(scores, tuple(members), self.normalisers))

    def hard_cases(self, scores: Floats) -> Flags:
        """The samples that the rule cannot judge. A NaN means an early exit, which a hard case never takes."""
        complete, is_hard = ~np.isnan(scores).any(axis=1), np.zeros(len(scores), dtype=bool)
        if self.rule.has_branches:
            is_hard[complete] = self.may_be_hard(self.members, scores[complete])
        return is_hard

    def _checked(self, scores: ArrayLike) -> Floats:
        return checked_scores(scores, self.members, [self.normalisers[member].scale for member in self.members])

    def normalised(self, table: Floats) -> Normalised:
        # Rules are fitted on members in order of name.
        by_name = tuple(sorted(self.members))
        return Normalised.of(table.T[list(map(self.members.index, by_name))].T, by_name, self.normalisers)
