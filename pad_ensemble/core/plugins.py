"""Finding the parts that are one file each, such as readers and networks, without a list to keep up."""

import pkgutil
import sys
from collections.abc import Mapping
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from pad_ensemble.core.errors import PadError, cause_of, unknown


def plugin_names(package: str) -> list[str]:
    """The package's modules, spelt with hyphens. Those that start with an underscore are shared parts."""
    modules = pkgutil.iter_modules(import_module(package).__path__)
    return sorted(module.name.replace("_", "-") for module in modules if not module.name.startswith("_"))


def load_plugin(package: str, kind: str, name: str) -> ModuleType:
    if name not in (names := plugin_names(package)):
        raise unknown(kind, name, names)
    return import_module(f"{package}.{name.replace('-', '_')}")


def users_callable(kind: str, name: str) -> Any:
    """What `module:callable` names."""
    # A console script does not search the current folder, which is where people keep such a module.
    sys.path.append(here := str(Path.cwd()))
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise PadError(f"{kind} {name} cannot be imported: {error}. Check the name and PYTHONPATH.") from None
    finally:
        sys.path.remove(here)


def users_object(kind: str, name: str, options: Mapping[str, Any]) -> Any:
    """A class is built with `options`. A function is called later, with `options` as further keyword arguments."""
    named = users_callable(kind, name)
    try:
        return named(**options) if isinstance(named, type) else partial(named, **options)
    except (TypeError, ValueError) as error:
        raise PadError(f"{kind} {name} cannot be built with these settings: {cause_of(error)}") from error
