"""One module per network. Each has `build(task, **options)`, which returns a module with named outputs."""

from torch import nn

from pad_ensemble.core.errors import PadError
from pad_ensemble.core.plugins import load_plugin, users_callable
from pad_ensemble.nn.options import with_options
from pad_ensemble.nn.task import Task
from pad_ensemble.recipes.member import TIMM_PREFIX, Network


def build_network(settings: Network, task: Task) -> nn.Module:
    try:
        return _built(settings, task)
    except (TypeError, ValueError, LookupError, RuntimeError) as error:
        raise PadError(f"Network {settings.name} cannot be built with these settings: {error!r}") from error


def _built(settings: Network, task: Task) -> nn.Module:
    name, options = settings.name, settings.options
    if settings.is_users_code:
        return users_callable("Network", name)(**options)
    if name.startswith(TIMM_PREFIX):
        name, options = "backbone", options | {"model": name.removeprefix(TIMM_PREFIX)}
    return with_options(load_plugin(__name__, "network", name).build, task, options, f"Network {settings.name}")
