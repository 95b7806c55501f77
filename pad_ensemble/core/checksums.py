"""Safetensors files that carry their own checksum. The format has none, so zeroed bytes would read as numbers."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pad_ensemble.core.errors import DamagedFile
from pad_ensemble.core.fingerprints import fingerprint

Arrays = dict[str, NDArray[Any]]
# The metadata to save a file with, which holds the place of its checksum.
BLANK_CHECKSUM = {"checksum": "0" * 16}
CHECKSUM = re.compile(rb'"checksum":"([0-9a-f]{16})"')
HEADER_STARTS = 8


def sealed(content: bytes) -> bytes:
    """`content` was saved with `BLANK_CHECKSUM`."""
    place = CHECKSUM.search(content, 0, _header_end(content))
    assert place is not None
    return b"".join([content[: place.start(1)], _checksum(content, place), memoryview(content)[place.end(1) :]])


def is_whole(content: bytes) -> bool:
    """A file with no checksum, as format 1 wrote them, must at least be as long as its header says."""
    if place := CHECKSUM.search(content, 0, _header_end(content)):
        return place[1] == _checksum(content, place)
    try:
        ends = [entry["data_offsets"][1] for name, entry in _header(content).items() if name != "__metadata__"]
    except ValueError, KeyError, AttributeError:
        return False
    return _header_end(content) + max(ends, default=0) == len(content)


def arrays_to_bytes(arrays: Arrays, **metadata: str) -> bytes:
    from safetensors.numpy import save

    return sealed(save({name: np.ascontiguousarray(each) for name, each in arrays.items()}, metadata | BLANK_CHECKSUM))


def read_arrays(file: Path, fix: str) -> tuple[Arrays, dict[str, str]]:
    """The arrays and the metadata. `fix` tells the user what to do if the file is missing or damaged."""
    from safetensors.numpy import load

    if not file.is_file() or not is_whole(content := file.read_bytes()):
        raise DamagedFile(f"{file} is damaged or missing. {fix}")
    return load(content), _header(content).get("__metadata__", {})


def _checksum(content: bytes, place: re.Match[bytes]) -> bytes:
    return fingerprint(content[: place.start(1)], content[place.end(1) :]).encode()


def _header(content: bytes) -> dict[str, Any]:
    return json.loads(content[HEADER_STARTS : _header_end(content)])


def _header_end(content: bytes) -> int:
    return min(HEADER_STARTS + int.from_bytes(content[:HEADER_STARTS], "little"), len(content))
