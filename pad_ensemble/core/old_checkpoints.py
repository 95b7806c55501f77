"""Reading a state dict that PyTorch saved before 1.6. PyTorch itself now opens those only with all of pickle's powers.

Such a file is five pickles (three of headers, the state dict, the keys of its storages), then each storage's values.
"""

import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

HEADERS = 3


class _Storage(NamedTuple):
    dtype: str
    key: str


def _tensor(storage: _Storage, offset: int, shape: tuple[int, ...], *_: object) -> tuple[_Storage, tuple[int, ...]]:
    return storage, shape


# All that a state dict may name. Nothing else is ever imported or called.
ALLOWED = {
    "collections.OrderedDict": OrderedDict,
    "torch.FloatStorage": "<f4",
    "torch.LongStorage": "<i8",
    "torch._utils._rebuild_tensor_v2": _tensor,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (wanted := f"{module}.{name}") not in ALLOWED:
            raise pickle.UnpicklingError(f"{wanted} has no place in a state dict")
        return ALLOWED[wanted]

    def persistent_load(self, reference: Any) -> _Storage:
        return _Storage(*reference[1:3])


def read_state_dict(file: Path) -> dict[str, NDArray[Any]]:
    """For published files of known checksum, in which each tensor fills a storage of its own."""
    with file.open("rb") as stream:
        *_, tensors, keys = [_Unpickler(stream).load() for _ in range(HEADERS + 2)]
        dtypes, values = {storage.key: storage.dtype for storage, _ in tensors.values()}, {}
        for key in keys:
            values[key] = np.fromfile(stream, dtypes[key], count=int.from_bytes(stream.read(8), "little"))
    return {name: values[storage.key].reshape(shape) for name, (storage, shape) in tensors.items()}
