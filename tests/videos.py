"""Writing small videos."""

from fractions import Fraction

import av
import numpy as np


def write_video(file, frames, ticks, codec="libx264", rotation=0):
    """`ticks` are the times of the frames, in milliseconds."""
    with av.open(str(file), "w") as video:
        stream = video.add_stream(codec, rate=25)
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for pixels, tick in zip(frames, ticks, strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
            frame.pts, frame.time_base = int(tick), Fraction(1, 1000)
            video.mux(stream.encode(frame))
        video.mux(stream.encode())
    return file


def numbered(count):
    """Frames that show their number in binary, as stripes."""
    bits = np.unpackbits(np.arange(count, dtype=np.uint8)[:, None], axis=1)
    return [np.full((64, 128, 3), 255, np.uint8) * each.repeat(16)[:, None] for each in bits]


def number_of(frame):
    return int(np.packbits(frame[32, 8::16, 0] > 127)[0])
