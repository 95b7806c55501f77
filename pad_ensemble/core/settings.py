"""The base of every typed setting: immutable, and strict about keys."""

import re
from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails

from pad_ensemble.core.errors import PadError, in_plain_words, unknown


class Settings(BaseModel):
    # Building validators on first use keeps start-up quick.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _suggest_for_misspelt_keys(cls, values: Any) -> Any:
        if isinstance(values, Mapping) and cls.model_config["extra"] == "forbid":
            for key in values:
                if key not in cls.model_fields:
                    raise ValueError(unknown("key", key, cls.model_fields))
        return values

    @classmethod
    def checked(cls, values: Mapping[str, Any], origin: object) -> Self:
        """Validate `values`; a failure is a PadError that names `origin` (usually a file) and the key."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise PadError(f"{origin}: {'; '.join(map(_described, error.errors()))}") from None


class Options:
    """The base of each stage's dataclass of options."""

    def __post_init__(self) -> None:
        # Where several names may stand, one alone would be taken letter by letter.
        for name, value in vars(self).items():
            if isinstance(value, str) and getattr(type(self), name, None) == ():
                object.__setattr__(self, name, (value,))


def _described(problem: ErrorDetails) -> str:
    key, words = ".".join(map(str, problem["loc"])), in_plain_words(problem["msg"])
    if problem["type"] == "literal_error" and isinstance(problem["input"], str):
        words = str(unknown("value", problem["input"], re.findall(r"'(.*?)'", words)))
    return f"{key}: {words}" if key else words
