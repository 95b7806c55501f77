"""Frames of video files, by number and upright.

Frames are counted, never worked out from a frame rate, since phones and browsers record at a varying one.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pad_ensemble.core.errors import UnreadableImage
from pad_ensemble.imaging.faces import Pixels

if TYPE_CHECKING:
    import av
    from av.container import InputContainer


@dataclass(frozen=True)
class VideoFrame:
    path: str
    # From 0, in the order in which frames are shown.
    number: int


def spaced_frames(path: str, wanted: int) -> list[int]:
    """The middle frames of `wanted` equal stretches. A video that cannot be opened has one, to be reported."""
    count = 1
    with suppress(UnreadableImage):
        count = max(len(_timestamps(path)), 1)
    return sorted({(2 * stretch + 1) * count // (2 * wanted) for stretch in range(wanted)})


def read_frame(wanted: VideoFrame) -> Pixels:
    timestamps = _timestamps(wanted.path)
    frame = None
    if wanted.number < len(timestamps):
        frame = _sought(wanted.path, timestamps[wanted.number]) or _counted_to(wanted)
    if frame is None:
        raise UnreadableImage(wanted.path, f"has no readable frame {wanted.number}")
    return np.ascontiguousarray(np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90)))


def _sought(path: str, timestamp: int | None) -> av.VideoFrame | None:
    """None where the container cannot lead to that very frame."""
    if timestamp is None:
        return None
    with _opened(path) as video:
        video.seek(timestamp, stream=video.streams.video[0])
        frame = next((each for each in video.decode(video=0) if (each.pts or 0) >= timestamp), None)
    return frame if frame and frame.pts == timestamp else None


def _counted_to(wanted: VideoFrame) -> av.VideoFrame | None:
    with _opened(wanted.path) as video:
        return next(islice(video.decode(video=0), wanted.number, None), None)


def _timestamps(path: str) -> list[int] | list[None]:
    if not Path(path).is_file():
        raise UnreadableImage(path, "is missing")
    status = Path(path).stat()
    return _read_timestamps(path, (status.st_size, status.st_ctime_ns))


@lru_cache(64)
def _read_timestamps(path: str, version: tuple[int, int]) -> list[int] | list[None]:
    """Each frame's, in order, without decoding any. All are None where they do not tell the frames apart."""
    with _opened(path) as video:
        stamps = [packet.pts for packet in video.demux(video=0) if packet.size and not packet.is_discard]
        # AVI stores no timestamps. Those that FFmpeg makes up are wrong where frames are stored out of order.
        made_up = video.format.name == "avi" and video.streams.video[0].codec_context.has_b_frames
    distinct = sorted({stamp for stamp in stamps if stamp is not None})
    return distinct if len(distinct) == len(stamps) and not made_up else [None] * len(stamps)


@contextmanager
def _opened(path: str) -> Iterator[InputContainer]:
    import av

    try:
        # A playlist under a video's name must not make FFmpeg fetch anything.
        with av.open(str(Path(path).absolute()), options={"protocol_whitelist": "file"}) as video:
            if not video.streams.video:
                raise UnreadableImage(path, "holds no video")
            yield video
    except av.FFmpegError:
        raise UnreadableImage(path, "is not a video, or is damaged") from None
