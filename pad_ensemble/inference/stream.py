"""A running decision on frames that keep coming."""

from collections import deque
from dataclasses import replace

from pad_ensemble.inference.clips import decide_clip
from pad_ensemble.inference.decisions import Prediction
from pad_ensemble.inference.inputs import Framing, Image
from pad_ensemble.inference.predictor import ImagePredictor


class Stream:
    """From `Predictor.stream`. It judges the latest frames as a clip, so each camera needs one of its own."""

    def __init__(self, predictor: ImagePredictor, framing: Framing) -> None:
        self._predictor, self._framing, self._count = predictor, framing, 0
        self._latest: deque[Prediction] = deque(maxlen=predictor.frames_per_video)

    def update(self, frame: Image) -> Prediction:
        """The decision now. `frame`, `box` and `faces` are those of this frame, to draw on it."""
        (own,) = self._predictor.judge([frame], [self._framing], self._predictor.cascade)
        own, self._count = replace(own, frame=self._count), self._count + 1
        self._latest.append(own)
        # Earlier frames do not vouch for a face that has gone, or that scores as an attack, even a poor one.
        if own.p_attack is None or own.p_attack >= own.threshold:
            return own
        running = decide_clip(self._latest, self._predictor.frames_per_video)
        return replace(running, path=own.path, frame=own.frame, box=own.box, faces=own.faces)
