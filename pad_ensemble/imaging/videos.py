"""Frames of videos, by number and upright.

Frames are counted, never worked out from a frame rate, since phones and browsers record at a varying one.
"""

import io
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pad_ensemble.core.errors import UnreadableImage
from pad_ensemble.imaging.faces import MAX_PIXELS, Pixels

if TYPE_CHECKING:
    import av
    from av.container import InputContainer

# For a stream that states none.
USUAL_RATE = 25
# A file whose content ends this much before its header says, in seconds, has lost its end.
MOST_SHORTFALL = 0.5
# Steps of this never fall into a rhythm, so no flicker can hide between the sampled frames.
GOLDEN_RATIO = 0.618034
# More than full HD.
COSTLY_PIXELS = 1920 * 1088
# FFmpeg shows text as a video too.
TEXT_FORMATS = ("tty", "bin", "adf", "idf", "xbin")


@dataclass(frozen=True)
class VideoFrame:
    path: str
    # From 0, in the order in which frames are shown.
    number: int


@dataclass(frozen=True)
class Timeline:
    """What a video's packets tell without being decoded."""

    # When each frame is shown, and when the last has been, in seconds from the first.
    times: list[float]
    seconds: float
    # Each frame's timestamp, and those of the key frames. Empty where they do not tell the frames apart.
    stamps: list[int]
    key_stamps: list[int]
    pixels_per_frame: int
    is_cut_short: bool


@dataclass(frozen=True)
class Clip:
    # A path, or a file's content.
    source: str | bytes
    most_pixels: int = MAX_PIXELS

    @property
    def origin(self) -> str:
        return self.source if isinstance(self.source, str) else "The clip"

    @cached_property
    def timeline(self) -> Timeline:
        if isinstance(self.source, bytes):
            return _read_timeline(self)
        if not Path(self.source).is_file():
            raise UnreadableImage(self.source, "is missing")
        status = Path(self.source).stat()
        return _known_timeline(self.source, (status.st_size, status.st_ctime_ns))

    def shown_at_even_times(self, count: int) -> list[int]:
        """A frame from each of `count` equal stretches of time. One that stays long comes up again.

        Of very large frames, a key frame in the stretch is taken, which decodes by itself.
        """
        times, stretch = self.timeline.times, self.timeline.seconds / count
        if not times or self.timeline.is_cut_short:
            raise UnreadableImage(self.origin, "is cut short" if times else "holds no frame")
        is_costly = self.timeline.pixels_per_frame > COSTLY_PIXELS
        keys = np.flatnonzero(np.isin(self.timeline.stamps, self.timeline.key_stamps if is_costly else []))
        key_times, sampled = np.take(times, keys), []
        for place in range(count):
            distances = np.abs(key_times - (place + 0.5) * stretch)
            moment = (place + (0.5 + place * GOLDEN_RATIO) % 1) * stretch
            has_key = (distances < stretch / 2).any()
            sampled.append(int(keys[distances.argmin()]) if has_key else bisect_right(times, moment) - 1)
        return sampled

    def frames(self, numbers: Sequence[int]) -> Iterator[Pixels]:
        """`numbers` rise."""
        done = 0
        for find in (self._sought, self._counted):
            for frame in find(numbers[done:]) if done < len(numbers) else ():
                yield np.ascontiguousarray(np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90)))
                done += 1
        if done < len(numbers):
            raise UnreadableImage(self.origin, f"has no readable frame {numbers[done]}")

    def _sought(self, numbers: Sequence[int]) -> Iterator[av.VideoFrame]:
        """As far as the container leads to those very frames. It jumps only where that saves decoding."""
        stamps, keys = self.timeline.stamps, self.timeline.key_stamps
        if numbers[-1] >= len(stamps):
            return
        with _opened(self) as video:
            decoded, reached = video.decode(video=0), stamps[0]
            for stamp in (stamps[number] for number in numbers):
                if bisect_right(keys, stamp) > bisect_right(keys, reached):
                    video.seek(stamp, stream=video.streams.video[0])
                    decoded = video.decode(video=0)
                frame = next((each for each in decoded if (each.pts or 0) >= stamp), None)
                if frame is None or frame.pts != stamp:
                    return
                yield frame
                reached = stamp

    def _counted(self, numbers: Sequence[int]) -> Iterator[av.VideoFrame]:
        with _opened(self) as video:
            for number, frame in zip(range(numbers[-1] + 1), video.decode(video=0), strict=False):
                if number in numbers:
                    yield frame


def holds_video(source: str | bytes) -> bool:
    """FFmpeg also opens pictures, and the covers of songs."""
    with suppress(UnreadableImage), _opened(Clip(source)) as video:
        disposition = video.streams.video[0].disposition
        return not (video.format.name.endswith(("_pipe", "image2")) or disposition & type(disposition).attached_pic)
    return False


def spaced_frames(path: str, wanted: int) -> list[int]:
    """The middle frames of `wanted` equal stretches. A video that cannot be opened has one, to be reported."""
    count = 1
    with suppress(UnreadableImage):
        count = max(len(Clip(path).timeline.times), 1)
    return sorted({(2 * stretch + 1) * count // (2 * wanted) for stretch in range(wanted)})


def read_frame(wanted: VideoFrame) -> Pixels:
    (pixels,) = Clip(wanted.path).frames([wanted.number])
    return pixels


@lru_cache(64)
def _known_timeline(path: str, version: tuple[int, int]) -> Timeline:
    return _read_timeline(Clip(path))


def _read_timeline(clip: Clip) -> Timeline:
    with _opened(clip) as video:
        stream, given, keys = video.streams.video[0], [], []
        # In seconds, for each stream. The last frame may stay for long.
        ends: defaultdict[int, float] = defaultdict(float)
        for packet in video.demux():
            if (start := packet.dts if packet.pts is None else packet.pts) is not None:
                end = (start + (packet.duration or 0)) * float(packet.time_base or 0)
                ends[packet.stream_index] = max(ends[packet.stream_index], end)
            if packet.stream_index == stream.index and packet.size and not packet.is_discard:
                given.append(packet.pts)
                keys += [packet.pts] if packet.is_keyframe and packet.pts is not None else []
        stamps, tick = sorted({stamp for stamp in given if stamp is not None}), float(stream.time_base or 0)
        is_avi = video.format.name == "avi"
        # AVI stores no timestamps. Those that FFmpeg makes up are wrong where frames are stored out of order.
        if len(stamps) < len(given) or (is_avi and stream.codec_context.has_b_frames):
            stamps, times = [], (np.arange(len(given)) / float(stream.average_rate or USUAL_RATE)).tolist()
        else:
            times = [(stamp - stamps[0]) * tick for stamp in stamps]
        seconds = max(
            times[-1] + float(np.median(np.diff(times))) if len(times) > 1 else 0,
            ends[stream.index] - stamps[0] * tick if stamps else 0,
        )
        # FFmpeg scales an AVI's length to what is left of the file.
        stated = stream.frames * tick if is_avi else (video.duration or 0) / 1e6
        is_cut_short = 0 < max(ends.values(), default=0) < stated - MOST_SHORTFALL
        pixels = stream.codec_context.width * stream.codec_context.height
        return Timeline(times, seconds, stamps, sorted(keys), pixels, is_cut_short)


@contextmanager
def _opened(clip: Clip) -> Iterator[InputContainer]:
    import av

    # A playlist under a video's name must not make FFmpeg fetch anything, nor an upload make it open a file.
    file, protocols = (
        (io.BytesIO(clip.source), "none")
        if isinstance(clip.source, bytes)
        else (str(Path(clip.source).absolute()), "file")
    )
    try:
        with av.open(file, "r", options={"protocol_whitelist": protocols}) as video:
            decoder = video.streams.video[0].codec_context if video.streams.video else None
            if decoder is None or video.format.name in TEXT_FORMATS:
                raise UnreadableImage(clip.origin, "holds no video")
            decoder.options, decoder.thread_type = {"max_pixels": str(clip.most_pixels)}, "AUTO"
            yield video
    except av.FFmpegError:
        raise UnreadableImage(clip.origin, "is not a video, or is damaged") from None
