"""How the service listens, and what it accepts."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class UploadLimits:
    megabytes: float = 100
    # Of an image. A clip's frames may be as large as 4K, or this if it is less.
    megapixels: float = 64
    # Of a clip, which may have 60 frames for each of them.
    seconds: float = 30


@dataclass(frozen=True)
class ServeOptions:
    host: str = "127.0.0.1"
    # With 0, any that is free.
    port: int = 8000
    # What `POST /predict` then wants as `Authorization: Bearer TOKEN`.
    token: str | None = None
    # PEM files, for HTTPS. The key may be in the certificate's file.
    certificate: Path | None = None
    key: Path | None = None
    limits: UploadLimits = UploadLimits()
    # Requests that may be arriving or waiting at once. Further ones get 503.
    queue: int = 32
