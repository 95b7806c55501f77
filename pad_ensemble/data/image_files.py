"""The faces of a manifest's rows, decoded from their files."""

import threading
from collections import deque
from collections.abc import Collection, Iterator

import pandas as pd

from pad_ensemble.data.manifest import MODALITY_COLUMNS, box_in, column, has
from pad_ensemble.imaging.faces import Face, Pixels
from pad_ensemble.imaging.images import Picture
from pad_ensemble.imaging.loading import cut_faces, read_modalities
from pad_ensemble.imaging.videos import Clip, VideoFrame

MOST_FRAMES_IN_A_PASS = 256


class ImageFiles:
    """Threads may share one."""

    def __init__(self, samples: pd.DataFrame, margin: float) -> None:
        self.paths = {
            modality: samples[name].tolist() for modality, name in MODALITY_COLUMNS.items() if has(samples, name)
        }
        self.boxes, self.frames = column(samples, "box").tolist(), column(samples, "frame").tolist()
        self.margin = margin
        self._videos = _OpenVideo(self.paths.get("rgb", []), self.frames)

    def pictures(self, row: int) -> dict[str, Picture]:
        paths = {modality: listed[row] for modality, listed in self.paths.items() if listed[row]}
        if not self.frames[row]:
            return paths
        frame = VideoFrame(paths["rgb"], int(self.frames[row]))
        return {modality: frame if path == frame.path else path for modality, path in paths.items()}

    def whole_images(self, row: int, modalities: Collection[str] = ()) -> dict[str, Pixels]:
        """That of `rgb`, and those of `modalities` that the row has."""
        pictures = self.pictures(row)
        if self.frames[row]:
            frame = self._videos.frame_of(row)
            pictures |= {modality: frame for modality, each in pictures.items() if isinstance(each, VideoFrame)}
        return read_modalities(pictures, modalities)

    def faces(self, row: int, modalities: Collection[str]) -> dict[str, Face]:
        return self.cut(row, self.whole_images(row, modalities))

    def cut(self, row: int, frames: dict[str, Pixels]) -> dict[str, Face]:
        given = box_in(self.boxes[row])
        return cut_faces(frames, given and given.within(*frames["rgb"].shape[:2]), self.margin)


class _OpenVideo(threading.local):
    """A frame needs all those since its key frame decoded. So each thread keeps its video open for the next row."""

    def __init__(self, paths: list[str], frames: list[str]) -> None:
        self._paths, self._frames = paths, frames
        self._coming_rows: deque[int] = deque()
        self._decoded: Iterator[Pixels] = iter(())

    def frame_of(self, row: int) -> Pixels:
        # Taken out until the frame has come, so that a pass which fails is not gone on with.
        rows, self._coming_rows = self._coming_rows, deque()
        decoded, self._decoded = self._decoded, iter(())
        if not rows or rows[0] != row:
            rows = deque(self._pass_from(row))
            decoded = Clip(self._paths[row]).frames([int(self._frames[each]) for each in rows])
        frame = next(decoded)
        rows.popleft()
        if rows:
            self._coming_rows, self._decoded = rows, decoded
        return frame

    def _pass_from(self, first: int) -> Iterator[int]:
        """This row, and those after it that name ever later frames of its video."""
        yield first
        for row in range(first + 1, min(first + MOST_FRAMES_IN_A_PASS, len(self._paths))):
            if self._paths[row] != self._paths[first] or int(self._frames[row] or 0) <= int(self._frames[row - 1]):
                return
            yield row
