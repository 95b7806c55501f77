"""Taking in one upload: in memory alone, within its limits, and only while there is room."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus

from fastapi import HTTPException, Request
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from pad_ensemble.core.errors import UnreadableImage
from pad_ensemble.imaging.images import pixels_in
from pad_ensemble.imaging.videos import Clip
from pad_ensemble.inference.inputs import as_clip_or_image
from pad_ensemble.serve.options import UploadLimits

# 4096 x 2304, the largest of what phones call 4K, and room for a decoder's padding.
MOST_PIXELS_IN_A_CLIP = 9_600_000
MOST_FRAMES_A_SECOND = 60
SECONDS_TO_ARRIVE = 60
# The memory that all waiting uploads may take, as a multiple of the largest that is allowed.
LARGEST_UPLOADS_AT_ONCE = 4


class Room:
    """Counts what is arriving or waiting. Only the event loop touches it, so it needs no lock."""

    def __init__(self, requests: int, limits: UploadLimits) -> None:
        self.most_bytes = int(limits.megabytes * 1e6)
        self._free_places, self._free_bytes = requests, LARGEST_UPLOADS_AT_ONCE * self.most_bytes

    @contextmanager
    def place_for(self, request: Request) -> Iterator[None]:
        # One that does not state its length may turn out to be the largest.
        size = int(request.headers.get("content-length", self.most_bytes))
        if size > self.most_bytes:
            raise _too_many_bytes(self.most_bytes)
        if not self._free_places or size > self._free_bytes:
            raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, "The service is busy. Try again.", {"Retry-After": "1"})
        self._free_places, self._free_bytes = self._free_places - 1, self._free_bytes - size
        try:
            yield
        finally:
            self._free_places, self._free_bytes = self._free_places + 1, self._free_bytes + size


async def uploaded_file(request: Request, most_bytes: int) -> bytes:
    """The one file of a form, or else the body itself."""
    chunks = _chunks(request, most_bytes)
    try:
        async with asyncio.timeout(SECONDS_TO_ARRIVE):
            if not request.headers.get("content-type", "").lower().startswith("multipart/"):
                return b"".join([chunk async for chunk in chunks])
            parser = MultiPartParser(request.headers, chunks, max_files=1, max_fields=0)
            parser.spool_max_size = most_bytes + 1  # A larger file would be moved to the disk.
            form = await parser.parse()
    except TimeoutError, ClientDisconnect:
        raise HTTPException(HTTPStatus.REQUEST_TIMEOUT, f"An upload must arrive in {SECONDS_TO_ARRIVE} s.") from None
    except MultiPartException, ValueError:
        raise _not_one_file() from None
    for file in form.values():
        if not isinstance(file, str):
            with file.file as content:
                return content.read()
    raise _not_one_file()


async def _chunks(request: Request, most_bytes: int) -> AsyncGenerator[bytes]:
    size = 0
    async for chunk in request.stream():
        if (size := size + len(chunk)) > most_bytes:
            raise _too_many_bytes(most_bytes)
        yield chunk


def within_limits(content: bytes, limits: UploadLimits) -> bytes | Clip:
    """Checked by its headers, with nothing decoded. What is neither an image nor a clip is left to be reported."""
    most_pixels = int(limits.megapixels * 1e6)
    if not isinstance(as_clip_or_image(content), Clip):
        _require_at_most(
            pixels_in(content) or 0, most_pixels, f"The image has more than {limits.megapixels:g} megapixels"
        )
        return content
    clip = Clip(content, min(most_pixels, MOST_PIXELS_IN_A_CLIP))
    with suppress(UnreadableImage):
        timeline, frames = clip.timeline, int(limits.seconds * MOST_FRAMES_A_SECOND)
        megapixels = clip.most_pixels / 1e6
        _require_at_most(
            timeline.pixels_per_frame, clip.most_pixels, f"The clip has more than {megapixels:g} megapixels"
        )
        _require_at_most(round(timeline.seconds, 1), limits.seconds, f"The clip is longer than {limits.seconds:g} s")
        _require_at_most(len(timeline.times), frames, f"The clip has more than {frames:,} frames")
    return clip


def _require_at_most(value: float, limit: float, what: str) -> None:
    if value > limit:
        raise HTTPException(HTTPStatus.CONTENT_TOO_LARGE, f"{what}, the limit here.")


def _too_many_bytes(most_bytes: int) -> HTTPException:
    return HTTPException(
        HTTPStatus.CONTENT_TOO_LARGE, f"The upload has more than {most_bytes / 1e6:g} MB, the limit here."
    )


def _not_one_file() -> HTTPException:
    return HTTPException(HTTPStatus.BAD_REQUEST, "Send a form with one file and nothing else. Options go in the query.")
