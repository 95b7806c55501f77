"""Passing a recipe's keys to a network or a loss as keyword arguments."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from pad_ensemble.core.settings import Settings


def with_options[Built](build: Callable[..., Built], first: object, options: Mapping[str, Any], origin: str) -> Built:
    """`build(first, **options)`, with the options checked against its keyword-only parameters."""
    from pydantic import create_model

    fields: dict[str, Any] = {
        name: (parameter.annotation, ... if parameter.default is parameter.empty else parameter.default)
        for name, parameter in inspect.signature(build).parameters.items()
        if parameter.kind is parameter.KEYWORD_ONLY
    }
    return build(first, **dict(create_model("Options", __base__=Settings, **fields).checked(options, origin)))
