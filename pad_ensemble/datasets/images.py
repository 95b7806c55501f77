"""Decoding image files and video frames, the same way wherever they are needed."""

import io
import warnings
from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from pad_ensemble.datasets.faces import Face, Pixels, usable_box
from pad_ensemble.errors import PadError

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm"}
MAX_PIXELS = 120_000_000
MAX_FILE_BYTES = 1 << 30
DARKEST_16_BIT_PHOTO = 4096

# Our own limit stands in for this warning.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class UnreadableImage(PadError):
    def __init__(self, path: str | Path, reason: str) -> None:
        super().__init__(f"{path}: {reason}")


def image_files(folder: Path) -> list[Path]:
    """The images under a folder, sorted, without hidden files and what archives and file managers leave."""
    found = []
    for child in sorted(folder.iterdir()):
        if child.name.startswith((".", "__MACOSX")):
            continue
        if child.suffix.lower() in IMAGE_SUFFIXES:
            found.append(child)
        elif child.is_dir() and not (child.is_symlink() and folder.resolve().is_relative_to(child.resolve())):
            found += image_files(child)
    return found


def read_image(path: str | Path, keep_16_bits: bool = False) -> Pixels:
    """RGB pixels, turned upright by the EXIF orientation."""
    try:
        if Path(path).stat().st_size > MAX_FILE_BYTES:
            raise UnreadableImage(path, "is larger than 1 GiB, the limit for an image")
        content = Path(path).read_bytes()
    except OSError as error:
        raise UnreadableImage(path, "is missing" if isinstance(error, FileNotFoundError) else str(error)) from None
    _require_sane_header(path, content)
    # Unlike imread, imdecode refuses a JPEG that is cut short instead of filling it with grey.
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH)
    if pixels is None:
        raise UnreadableImage(path, "is cut short or damaged")
    if pixels.dtype not in (np.uint8, np.uint16):
        raise UnreadableImage(path, f"has {pixels.dtype} pixels; save it with 8 or 16 bits")
    if keep_16_bits or pixels.dtype == np.uint8:
        return pixels
    if 0 < pixels.max() < DARKEST_16_BIT_PHOTO:
        raise UnreadableImage(
            path,
            f"has 16 bits but no value above {pixels.max()}, like a sensor's raw readings, which 8 bits would flatten. "
            "List it in a column 'depth' or 'ir' as well, or scale it to the full range",
        )
    return np.right_shift(pixels, 8).astype(np.uint8)


def read_frame(path: str | Path, number: int) -> Pixels:
    if not Path(path).is_file():
        raise UnreadableImage(path, "is missing")
    video = cv2.VideoCapture(str(path))
    video.set(cv2.CAP_PROP_POS_FRAMES, number)
    found, pixels = video.read()
    video.release()
    if not found:
        raise UnreadableImage(path, f"has no readable frame {number}")
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)


def read_faces(paths: Mapping[str, str], box_cell: str, frame: str, margin: float) -> dict[str, Face]:
    """Every plane of one sample, cut to its box plus `margin`. The box is in the RGB image's pixels."""
    is_another_plane = paths["rgb"] in (paths.get("depth"), paths.get("ir"))
    rgb = read_frame(paths["rgb"], int(frame)) if frame else read_image(paths["rgb"], is_another_plane)
    if rgb.dtype != np.uint8:
        rgb = cv2.convertScaleAbs(rgb, alpha=255 / max(int(rgb.max()), 1))
    height, width = rgb.shape[:2]
    box = usable_box(box_cell, height, width)
    faces = {"rgb": Face(rgb, box).with_margin(margin)}
    for plane, path in paths.items():
        if plane != "rgb" and path:
            pixels = read_image(path, keep_16_bits=True)
            scaled = box and box.scaled(pixels.shape[1] / width, pixels.shape[0] / height)
            faces[plane] = Face(pixels, scaled).with_margin(margin)
    return faces


def _require_sane_header(path: str | Path, content: bytes) -> None:
    """OpenCV cannot tell an image's size without decoding it, so Pillow reads the header."""
    too_large = f"has more than {MAX_PIXELS // 10**6} megapixels, the limit for an image"
    try:
        width, height = Image.open(io.BytesIO(content)).size
    except Image.DecompressionBombError:
        raise UnreadableImage(path, too_large) from None
    except (OSError, ValueError):
        raise UnreadableImage(path, "is not an image, or is damaged" if content else "is empty") from None
    if width * height > MAX_PIXELS:
        raise UnreadableImage(path, too_large)
