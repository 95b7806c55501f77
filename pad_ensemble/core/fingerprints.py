"""Short digests that tell whether the inputs of a result are still the same."""

import hashlib
import json
from typing import Annotated

from pydantic import Field

# Digests become file names, so nothing else may pass for one.
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]


def fingerprint(*parts: object) -> str:
    """A digest of bytes and of anything that JSON can hold."""
    digest = hashlib.sha256()
    for part in parts:
        content = part if isinstance(part, bytes) else json.dumps(part, sort_keys=True).encode()
        digest.update(len(content).to_bytes(8))
        digest.update(content)
    return digest.hexdigest()[:16]
