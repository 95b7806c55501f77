"""From scores and the quality check to a decision on each face, and from its faces to a decision on an image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from pad_ensemble.core.arrays import Flags, Floats
from pad_ensemble.inference.ensemble import Ensemble
from pad_ensemble.inference.inputs import FacesInMemory, FoundFace, Loaded
from pad_ensemble.inference.measures import measure_face
from pad_ensemble.inference.quality import problem_with

Decision = Literal["live", "attack", "uncertain", "poor quality", "no face", "unreadable"]
# Where the faces of a frame differ, the later of these is the frame's decision.
BY_SEVERITY = ("live", "no face", "unreadable", "poor quality", "uncertain", "attack")


@dataclass(frozen=True)
class JudgedFace:
    decision: Decision
    p_attack: float
    # As x, y, width and height. None for a crop.
    box: tuple[int, int, int, int] | None
    # The p_attack of each member that ran.
    members: dict[str, float]
    problem: str | None
    # Whether it is at least half as wide as the widest, and so has a say in the image's decision.
    counts: bool


@dataclass(frozen=True)
class Prediction:
    """For one image or clip. `p_attack`, `box`, `members` and `problem` are those of the face that decided it."""

    # None where the image did not come as a path.
    path: str | None
    decision: Decision
    # None where there is no face or the image is unreadable.
    p_attack: float | None
    threshold: float
    box: tuple[int, int, int, int] | None = None
    members: dict[str, float] = field(default_factory=dict)
    problem: str | None = None
    # Every face that was found, widest first.
    faces: list[JudgedFace] = field(default_factory=list)
    # Of a video: the number of the frame, and for a clip when that is shown. A clip's is the frame that decided it.
    frame: int | None = None
    seconds: float | None = None
    # Of a clip: the result of each frame that was sampled.
    frames: list[Prediction] = field(default_factory=list)


class Cutoff(NamedTuple):
    threshold: float
    # Scores from the first of these to below the second are too near the threshold to tell.
    doubtful: tuple[float, float] | None = None

    def is_in_doubt(self, p_attack: Floats) -> Flags:
        low, high = self.doubtful or (0, 0)
        return (low <= p_attack) & (p_attack < high)


def severity(result: Prediction | JudgedFace) -> tuple[int, float]:
    return BY_SEVERITY.index(result.decision), result.p_attack or 0


def decide(images: Sequence[Loaded], ensemble: Ensemble, cutoff: Cutoff, cascade: bool) -> list[Prediction]:
    judged = iter(_judged([face for image in images for face in image.faces], ensemble, cutoff, cascade))
    return [_of_image(image, [next(judged) for _ in image.faces], cutoff.threshold) for image in images]


def _judged(faces: Sequence[FoundFace], ensemble: Ensemble, cutoff: Cutoff, cascade: bool) -> list[JudgedFace]:
    source = FacesInMemory([face.modalities for face in faces])
    fused, scores = ensemble.score(source, np.arange(len(faces)), cutoff.threshold if cascade else None)
    hard_cases, judged = ensemble.fusion.hard_cases(scores) | cutoff.is_in_doubt(fused), []
    for face, p_attack, is_hard, own in zip(faces, fused.tolist(), hard_cases, scores.tolist(), strict=True):
        problem, box = _problem(face, ensemble), face.box
        by_score: Decision = "uncertain" if is_hard else "live" if p_attack < cutoff.threshold else "attack"
        members = zip(ensemble.fusion.members, own, strict=True)
        judged.append(
            JudgedFace(
                decision="poor quality" if problem else by_score,
                p_attack=p_attack,
                box=box and (box.left, box.top, box.right - box.left, box.bottom - box.top),
                members={name: score for name, score in members if not math.isnan(score)},
                problem=problem,
                counts=face.counts,
            )
        )
    return judged


def _problem(face: FoundFace, ensemble: Ensemble) -> str | None:
    if problem := problem_with(measure_face(face.modalities["rgb"].tight()), ensemble.limits):
        return problem
    for modality in ensemble.needs.bits_by_modality:
        if modality != "rgb" and not np.ptp(face.modalities[modality].tight()):
            return f"The {modality} image is blank. Check that nothing covers its sensor."
    return None


def _of_image(image: Loaded, faces: list[JudgedFace], threshold: float) -> Prediction:
    result = Prediction(None, "unreadable" if image.problem else "no face", None, threshold, problem=image.problem)
    if not faces:
        return result
    worst = max((face for face in faces if face.counts), key=severity)
    return replace(
        result,
        decision=worst.decision,
        p_attack=worst.p_attack,
        box=worst.box,
        members=worst.members,
        problem=worst.problem,
        faces=faces,
    )
