"""Pictures with the boxes and decisions drawn on them."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from pad_ensemble.core.errors import PadError, first_few
from pad_ensemble.core.files import replacing
from pad_ensemble.core.progress import log
from pad_ensemble.imaging.images import read_image
from pad_ensemble.imaging.videos import VideoFrame
from pad_ensemble.inference.decisions import Decision, Prediction

COLOURS: dict[Decision, str] = {"live": "#15803d", "attack": "#c2201a"}
NEITHER = "#a15c07"
# The comment of each JPEG that is written here, by which it is known again.
MARK = b"annotated by pad-ensemble"
LONGEST_STEM = 80


def annotate(results: Sequence[Prediction], folder: str | Path) -> list[Path]:
    """A JPEG for each result that came from a file: of a clip, the frame that decided it. Only such are replaced."""
    drawn = [result for result in results if result.path and result.decision != "unreadable"]
    if len(drawn) < len(results):
        log.warning(f"{len(results) - len(drawn):,} results are not drawn, being unreadable or not from a file.")
    files = [Path(folder) / name for name in _names(drawn)]
    sources = {Path(str(result.path)).resolve() for result in drawn}
    if others := [file for file in files if file.exists() and (not _is_ours(file) or file.resolve() in sources)]:
        raise PadError(f"The pictures would replace {first_few(others, 3)}. Give another folder.")
    for result, file in zip(drawn, files, strict=True):
        with replacing(file) as draft:
            _picture(result).save(draft, "JPEG", quality=90, comment=MARK)
    return files


def _names(results: Sequence[Prediction]) -> list[str]:
    """Files of one name, from different folders, are numbered."""
    names: dict[str, str] = {}
    for result in results:
        stem = Path(str(result.path)).stem[:LONGEST_STEM]
        name = f"{stem}.jpg"
        number = len(names)
        while name.casefold() in names:
            number += 1
            name = f"{stem}-{number}.jpg"
        names[name.casefold()] = name
    return list(names.values())


def _is_ours(file: Path) -> bool:
    try:
        with Image.open(file) as image:
            return image.info.get("comment") == MARK
    except OSError:
        return False


def _picture(result: Prediction) -> Image.Image:
    path = str(result.path)
    image = Image.fromarray(read_image(path if result.frame is None else VideoFrame(path, result.frame)))
    draw, line = ImageDraw.Draw(image), max(min(image.size) // 160, 2)
    font = ImageFont.load_default(7 * line)

    def label(text: str, decision: Decision, left: int, top: int) -> None:
        width, height = draw.textlength(text, font) + 4 * line, 10 * line
        start, top = max(min(left, image.width - width), 0), max(top - height, 0)
        draw.rectangle((start, top, start + width, top + height), COLOURS.get(decision, NEITHER))
        draw.text((start + 2 * line, top + height / 2), text, "white", font, anchor="lm")

    for face in result.faces:
        if face.box:
            x, y, width, height = face.box
            draw.rectangle((x, y, x + width, y + height), outline=COLOURS.get(face.decision, NEITHER), width=line)
            label(f"{face.decision} {face.p_attack:.2f}", face.decision, x, y)
    label(": ".join(filter(None, [result.decision, result.problem])), result.decision, 0, image.height)
    return image
