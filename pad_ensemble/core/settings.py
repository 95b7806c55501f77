"""The base of every typed setting: immutable, and strict about keys."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from pad_ensemble.core.errors import PadError, unknown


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
            problems = [
                ": ".join(filter(None, [".".join(map(str, item["loc"])), item["msg"].removeprefix("Value error, ")]))
                for item in error.errors()
            ]
            raise PadError(f"{origin}: {'; '.join(problems)}") from None
