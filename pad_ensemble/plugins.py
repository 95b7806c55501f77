"""Finding the parts that are one file each, such as readers and networks, without a list to keep up."""

import pkgutil
from importlib import import_module
from types import ModuleType

from pad_ensemble.errors import unknown


def plugin_names(package: str) -> list[str]:
    """The package's modules, spelt with hyphens. Those that start with an underscore are shared parts."""
    modules = pkgutil.iter_modules(import_module(package).__path__)
    return sorted(module.name.replace("_", "-") for module in modules if not module.name.startswith("_"))


def load_plugin(package: str, kind: str, name: str) -> ModuleType:
    if name not in (names := plugin_names(package)):
        raise unknown(kind, name, names)
    return import_module(f"{package}.{name.replace('-', '_')}")
