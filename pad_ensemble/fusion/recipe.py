"""A fusion recipe: the strategy, the normalisation, and the strategy's own keys."""

from typing import Self

from pydantic import ConfigDict, model_validator

from pad_ensemble.core.errors import unknown
from pad_ensemble.core.plugins import plugin_names
from pad_ensemble.core.roles import Balance
from pad_ensemble.core.settings import Settings
from pad_ensemble.fusion import strategies
from pad_ensemble.fusion.normalisers import Normalisation
from pad_ensemble.fusion.strategy import Strategy, find_strategy


class FusionRecipe(Settings):
    # Which further keys are allowed depends on the strategy.
    model_config = ConfigDict(extra="allow")

    description: str = ""
    strategy: str
    normalise: Normalisation
    # With "domain", each counts equally in the fit and the threshold, however many samples it has.
    balance: Balance = "class"

    @model_validator(mode="after")
    def _check_the_strategys_keys(self) -> Self:
        known = [*FusionRecipe.model_fields, *find_strategy(self.strategy).model_fields]
        for key in self.model_extra or {}:
            if key not in known:
                owners = [each for each in plugin_names(strategies.__name__) if key in find_strategy(each).model_fields]
                hint = f" It is a key of {', '.join(owners)}." if owners else ""
                raise ValueError(f"{unknown(f'{self.strategy} key', key, known)}{hint}")
        self.build()
        return self

    def build(self) -> Strategy:
        return find_strategy(self.strategy).model_validate(self.model_extra)
