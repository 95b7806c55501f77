"""What a strategy is, and how one is found by name."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from pad_ensemble.core.arrays import Flags, Floats
from pad_ensemble.core.errors import PadError
from pad_ensemble.core.plugins import load_plugin
from pad_ensemble.core.settings import Settings
from pad_ensemble.fusion import strategies
from pad_ensemble.fusion.normalisers import Normalised
from pad_ensemble.fusion.scores import ValScores
from pad_ensemble.metrics import Metric


@dataclass(frozen=True)
class Problem:
    """All that a strategy may learn from."""

    val: ValScores
    samples: Normalised
    metric: Metric
    seed: int

    def best_member(self) -> str:
        return self.val.members[self.metric.best_of(self.val.scores.T, self.val.is_attack, self.val.attack_types)]


class Rule(Settings):
    """What a strategy has learnt. Its fields are stored as JSON."""

    @abstractmethod
    def apply(self, samples: Normalised) -> Floats:
        """Each sample's p_attack, from its own row alone."""

    @abstractmethod
    def shares(self) -> dict[str, float]:
        """The weight of each member or rank. They sum to 1."""

    @property
    def has_branches(self) -> bool:
        """Whether it has its own `branch_counts` or `may_be_hard`. For any other rule, that work is spared."""
        return type(self).branch_counts is not Rule.branch_counts or type(self).may_be_hard is not Rule.may_be_hard

    def branch_counts(self, samples: Normalised) -> dict[str, int]:
        return {}

    def may_be_hard(self, samples: Normalised) -> Flags:
        """The samples that the rule may be unable to judge. Given all of its members, those that it cannot."""
        return np.zeros(len(samples.values), dtype=bool)


class Strategy(Settings):
    """A way to learn a rule. Its fields are its own keys in a recipe."""

    rule_type: ClassVar[type[Rule]]
    # Whether its rule lets any member decide a sample, so that weak ones must be left out beforehand.
    needs_chosen_members: ClassVar[bool] = False

    @abstractmethod
    def fit(self, problem: Problem) -> tuple[Rule, list[str]]:
        """The rule, and sentences that tell the user what was chosen and why."""


def find_strategy(name: str) -> type[Strategy]:
    """The strategy `a-b` is the class `STRATEGY` in `strategies/a_b.py`."""
    try:
        return load_plugin(strategies.__name__, "strategy", name).STRATEGY
    except PadError as error:
        raise ValueError(error) from None  # So that pydantic adds the name of the file.
