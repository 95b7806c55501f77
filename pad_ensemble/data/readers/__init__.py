"""One module per layout. Each has `recognises(source) -> bool` and `read(source, options) -> Manifest`."""

from pathlib import Path

from pad_ensemble.core.errors import PadError
from pad_ensemble.core.plugins import load_plugin, plugin_names
from pad_ensemble.core.progress import log
from pad_ensemble.core.wording import option
from pad_ensemble.data.manifest import Manifest, ReadOptions

# These two take any file and any folder, so they are asked last.
GENERIC = ("image-list", "folder-tree")
# Layouts that anyone's data can have, in which labels mean what their maker chose.
OPEN = (*GENERIC, "yolo", "roboflow")


def read_source(source: Path, options: ReadOptions) -> tuple[str, Manifest]:
    """The name of the layout at `source`, and its samples."""
    for name in sorted(plugin_names(__name__), key=lambda name: name in GENERIC):
        reader = load_plugin(__name__, "reader", name)
        if reader.recognises(source):
            _check_options(name, source, options)
            return name, reader.read(source, options)
    raise PadError(f"There is no file or folder at {source}.")


def _check_options(layout: str, source: Path, options: ReadOptions) -> None:
    if options.protocol and layout in OPEN:
        raise PadError(f"{source} is not a known data set, so it has no protocols. Leave out {option('protocol')}.")
    if options.columns and layout != "image-list":
        raise PadError(f"{source} is read as {layout}, which has no columns to name. Leave out {option('column')}.")
    if options.live_label is not None and layout not in OPEN:
        log.warning(f"{source} is {layout}, whose labels have a fixed meaning, so {option('live-label')} is not used.")
