"""Thumbnails of samples, and of the views that members cut from them."""

import base64
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from pad_ensemble.core.arrays import evenly_spaced
from pad_ensemble.core.errors import PadError
from pad_ensemble.data.manifest import has
from pad_ensemble.imaging.crops import scoring_views, shrunk
from pad_ensemble.imaging.faces import Face, Pixels
from pad_ensemble.inference.facts import MemberFacts
from pad_ensemble.report.contents import Part

LONGEST_SIDE = 128
BOX_COLOUR = (255, 214, 10)
PER_STRIP, VIEWS_SHOWN = 8, 4


@dataclass(frozen=True)
class Tile:
    id: str
    label: str
    attack_type: str
    row: int
    # Both are "" where there is no image to show.
    source: str
    size: str


def data_uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def tiles(part: Part, rows: Iterable[int]) -> list[Tile]:
    made = []
    for row in rows:
        face, sample = _faces(part, row, ["rgb"]).get("rgb"), part.samples.iloc[row]
        source, size = (
            (_thumbnail(face), "{1} \N{MULTIPLICATION SIGN} {0}".format(*face.tight().shape)) if face else ("", "")
        )
        made.append(Tile(sample["id"], sample.get("label", ""), sample.get("attack_type", ""), row, source, size))
    return made


def contact_sheet(part: Part) -> dict[str, list[Tile]]:
    """A strip for each class, and where there are boxes, strips of those that are likeliest to be wrong."""
    if part.store is None:
        return {}
    readable = part.store.holds("rgb")
    strips = {label: _spread(np.flatnonzero(rows & readable)) for label, rows in part.classes.items()}
    if has(part.samples, "box"):
        left, top, right, bottom = (part.store.field("rgb", side) for side in ("left", "top", "right", "bottom"))
        boxed = np.flatnonzero(right)
        width, height = (right - left)[boxed], (bottom - top)[boxed]
        strips["smallest boxes"] = boxed[np.argsort(width * height, kind="stable")[:PER_STRIP]]
        strips["least square boxes"] = boxed[np.argsort(-np.abs(np.log(width / height)), kind="stable")[:PER_STRIP]]
        strips["no usable box, so taken whole"] = _spread(np.flatnonzero(readable & (right == 0)))
    return {title: tiles(part, rows.tolist()) for title, rows in strips.items() if len(rows)}


def member_views(member: MemberFacts, part: Part) -> dict[str, list[str]]:
    """Some of the views that the member scores, of one sample of each class. Its modalities lie side by side."""
    modalities, shown = member.views.planes, {}
    whites = [member.levels[modality].white for modality in modalities]
    for label, rows in part.classes.items():
        faces = _faces(part, int(rows.argmax()), modalities)
        if len(faces) == len(modalities):
            views = scoring_views(member.views, faces)
            shown[label] = [_side_by_side(view, whites) for view in _spread(views, VIEWS_SHOWN)]
    return shown


def _spread(items: Pixels, count: int = PER_STRIP) -> Pixels:
    """Evenly spaced, which spreads rows over the subjects."""
    return items[evenly_spaced(len(items), count)]


def _side_by_side(view: Pixels, whites: Sequence[float]) -> str:
    images = [_in_8_bits(*each) for each in zip(np.dsplit(view, len(whites)), whites, strict=True)]
    return _encoded(np.hstack([shrunk(image, LONGEST_SIDE)[0] for image in images]))


def _faces(part: Part, row: int, modalities: Collection[str]) -> dict[str, Face]:
    try:
        return part.store.faces(row, modalities) if part.store else {}
    except PadError:
        # Without stored pixels the file may have gone or changed. The figures still hold.
        return {}


def _thumbnail(face: Face) -> str:
    pixels = shrunk(face.pixels, LONGEST_SIDE)[0].copy()
    if face.box:
        left, top, right, bottom = face.box.scaled(*np.divide(pixels.shape, face.pixels.shape)[1::-1])
        cv2.rectangle(pixels, (left, top), (right - 1, bottom - 1), BOX_COLOUR)
    return _encoded(pixels)


def _in_8_bits(pixels: Pixels, white: float) -> Pixels:
    return (pixels * (255 / white)).clip(0, 255).astype(np.uint8)


def _encoded(pixels: Pixels) -> str:
    settings = [cv2.IMWRITE_JPEG_QUALITY, 88, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
    return data_uri("image/jpeg", cv2.imencode(".jpg", pixels[..., ::-1], settings)[1].tobytes())
