"""From the decisions on frames to one on their clip, or on the latest stretch of a stream."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from pad_ensemble.inference.decisions import JudgedFace, Prediction, severity

FRAMES_PER_CLIP = 16
# Fewer different frames than this are a picture or two, and no clip.
FEWEST_FRAMES = 3
# The length of a stretch, as a share of the frames that are sampled. Most of one stretch decides the clip.
STRETCH = 1 / 3
# From one sampled frame to the next, a face moves by at most this many of its widths, and grows by at most this factor.
MOST_MOVE, MOST_GROWTH = 1.5, 2

# One face, by the places of the frames that show it.
Track = dict[int, JudgedFace]


def decide_clip(frames: Sequence[Prediction], sampled: int) -> Prediction:
    """The result of the frame that decides. `frames` are in order, and fewer than `sampled` as a stream begins."""
    followed = _main_track(frames)
    # Evidence of an attack counts whoever shows it. Evidence of life must come from one face.
    usable = [
        frame
        for place, frame in enumerate(frames)
        if frame.decision in ("attack", "uncertain")
        or (frame.decision == "live" and place in followed and followed[place].decision == "live")
    ]
    worst = _of_worst_stretch(usable, max(round(STRETCH * sampled), 1))
    is_enough = 2 * len(usable) > sampled and len({frame.frame for frame in usable}) >= FEWEST_FRAMES
    if worst and (is_enough or worst.decision == "attack"):
        return worst
    return _with_too_few(frames, len(usable))


def _of_worst_stretch(frames: Sequence[Prediction], length: int) -> Prediction | None:
    """A stretch counts as its median frame, so that one odd frame decides nothing."""
    length = min(length, len(frames))
    starts = range(len(frames) - length + 1) if frames else ()
    medians = [sorted(frames[start : start + length], key=severity)[length // 2] for start in starts]
    return max(medians, key=severity, default=None)


def _with_too_few(frames: Sequence[Prediction], usable: int) -> Prediction:
    """The commonest reason for which frames were passed over."""
    unusable = [frame for frame in frames if frame.decision in ("poor quality", "no face", "unreadable")]
    if unusable and 2 * len(unusable) >= len(frames) - usable:
        problems = Counter(frame.problem for frame in unusable)
        return max(unusable, key=lambda frame: problems[frame.problem])
    problem = (
        "No one face stays in view for most of the time. Hold still, alone in front of the camera."
        if usable < len(frames)
        else "There are too few frames to judge. Stay in view for longer."
    )
    return replace(max(frames, key=severity), decision="poor quality", problem=problem)


def _main_track(frames: Sequence[Prediction]) -> Track:
    """The face that is widest for longest."""
    tracks: list[Track] = []
    for place, frame in enumerate(frames):
        for face in frame.faces:
            moves = [(_move(track[max(track)], face), track) for track in tracks if place not in track]
            move, track = min(moves, key=lambda each: each[0], default=(math.inf, {}))
            if move > MOST_MOVE:
                tracks.append(track := {})
            track[place] = face
    return max(tracks, key=lambda track: sum(face.box[2] if face.box else 1 for face in track.values()), default={})


def _move(before: JudgedFace, after: JudgedFace) -> float:
    if not (before.box and after.box):
        return 0
    narrower, wider = sorted([before.box[2], after.box[2]])
    middles = [(x + width / 2, y + height / 2) for x, y, width, height in (before.box, after.box)]
    return math.dist(*middles) / wider if wider <= MOST_GROWTH * narrower else math.inf
