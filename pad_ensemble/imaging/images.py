"""From a picture, in whatever form it comes, to upright RGB pixels."""

import io
import math
import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import cv2
import numpy as np
from PIL import Image, ImageOps

from pad_ensemble.core.errors import PadError, UnreadableImage
from pad_ensemble.core.installs import not_installed
from pad_ensemble.imaging.faces import MAX_PIXELS, Pixels
from pad_ensemble.imaging.videos import VideoFrame, read_frame

if TYPE_CHECKING:
    from pillow_heif import HeifFile

Encoded = bytes | bytearray | memoryview
# None is what OpenCV gives for a failed read.
Picture = str | os.PathLike[str] | VideoFrame | Encoded | BinaryIO | Image.Image | Pixels | None

MAX_FILE_BYTES = 1 << 30
DARKEST_16_BIT_PHOTO = 4096
# By Pillow's names. OpenCV is faster and keeps 16 bits of colour, but lacks some formats or their orientation.
OPENCV_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "PPM")
PILLOW_FORMATS = ("AVIF", "WEBP", "GIF", "JPEG2000")
TOO_LARGE = f"has more than {MAX_PIXELS // 10**6} megapixels, the limit for an image"
DAMAGED = "is cut short or damaged"
HEIF_BRANDS = [b"ftyp" + brand for brand in (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")]
HEIF_ERRORS = (OSError, ValueError, EOFError, SyntaxError, RuntimeError)


def path_of(picture: Picture) -> str | None:
    if isinstance(picture, VideoFrame):
        return picture.path
    return os.fspath(picture) if isinstance(picture, str | os.PathLike) else None


def read_image(picture: Picture, keep_16_bits: bool = False) -> Pixels:
    """Height x width x 3. An array keeps its type of values; of an animation, the first frame is taken."""
    if isinstance(picture, VideoFrame):
        return read_frame(picture)
    if picture is None or isinstance(picture, np.ndarray):
        return _from_array(picture)
    origin = path_of(picture) or "The image"
    pixels = (
        _from_pillow(picture, origin) if isinstance(picture, Image.Image) else _decoded(content_of(picture), origin)
    )
    if pixels.dtype not in (np.uint8, np.uint16):
        raise UnreadableImage(origin, f"has {pixels.dtype} pixels; save it with 8 or 16 bits")
    if keep_16_bits or pixels.dtype == np.uint8:
        return pixels
    if 0 < pixels.max() < DARKEST_16_BIT_PHOTO:
        raise UnreadableImage(
            origin,
            f"has 16 bits but no value above {pixels.max()}, like a sensor's raw readings, which 8 bits would flatten. "
            "List it in a column 'depth' or 'ir' as well, or scale it to the full range",
        )
    return np.right_shift(pixels, 8).astype(np.uint8)


def pixels_in(source: str | bytes) -> int | None:
    """How many an image file has, by its header: 0 if that cannot be read, and None if it is no still image."""
    file = io.BytesIO(source) if isinstance(source, bytes) else source
    try:
        with Image.open(file, formats=OPENCV_FORMATS + PILLOW_FORMATS) as image:
            # The further pictures of a JPEG or a TIFF are previews and maps.
            is_animated = image.format not in ("MPO", "TIFF") and getattr(image, "is_animated", False)
            return None if is_animated else image.width * image.height
    except Image.DecompressionBombError, Image.DecompressionBombWarning:
        return MAX_PIXELS + 1
    except OSError, ValueError, RuntimeError:
        if not _is_heif(source):
            return None
    with suppress(UnreadableImage, *HEIF_ERRORS):
        return math.prod(_opened_heif(source, "The image").size)
    return 0


def content_of(picture: str | os.PathLike[str] | Encoded | BinaryIO) -> bytes:
    if isinstance(picture, Encoded):
        return bytes(picture)
    if not isinstance(picture, str | os.PathLike) and (
        isinstance(picture, io.TextIOBase) or not hasattr(picture, "read")
    ):
        raise PadError(
            "An image is a path, bytes, a file opened in binary mode, a PIL image or a NumPy array, "
            f"not {type(picture).__name__}."
        )
    origin = path_of(picture) or "The file object"
    try:
        if not isinstance(picture, str | os.PathLike):
            content = picture.read(MAX_FILE_BYTES + 1)
        elif Path(picture).stat().st_size > MAX_FILE_BYTES:
            raise UnreadableImage(origin, "is larger than 1 GiB, the limit for an image")
        else:
            return Path(picture).read_bytes()
    except (OSError, ValueError) as error:
        raise UnreadableImage(origin, "is missing" if isinstance(error, FileNotFoundError) else str(error)) from None
    if not isinstance(content, bytes):
        raise PadError(f"The file object's read() gives {type(content).__name__}, not bytes. Pass its bytes instead.")
    if not content:
        raise UnreadableImage(origin, "is empty, or has been read already")
    return content


def _decoded(content: bytes, origin: str) -> Pixels:
    if len(content) > MAX_FILE_BYTES:
        raise UnreadableImage(origin, "is larger than 1 GiB, the limit for an image")
    # OpenCV cannot tell an image's size without decoding it, so Pillow reads the header.
    try:
        image = Image.open(io.BytesIO(content), formats=OPENCV_FORMATS + PILLOW_FORMATS)
    except Image.DecompressionBombError, Image.DecompressionBombWarning:
        raise UnreadableImage(origin, TOO_LARGE) from None
    except OSError, ValueError, RuntimeError:
        return _from_heif(content, origin)
    if image.format in PILLOW_FORMATS:
        return _from_pillow(image, origin)
    _require_within_limit(image.size, origin)
    # Unlike imread, imdecode refuses a JPEG that is cut short instead of filling it with grey.
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    if pixels is None:
        raise UnreadableImage(origin, DAMAGED)
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB, dst=pixels) if pixels.dtype.kind == "u" else pixels


def _is_heif(source: str | bytes) -> bool:
    with (
        suppress(OSError, ValueError),
        io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as file,
    ):
        return file.read(12)[4:] in HEIF_BRANDS
    return False


def _opened_heif(source: str | bytes, origin: str) -> HeifFile:
    """Without Pillow's plugin for it, which would change what Pillow opens in the whole process."""
    try:
        import pillow_heif
    except ModuleNotFoundError as error:
        raise UnreadableImage(origin, f"is a HEIC file. {not_installed(error)}") from None
    return pillow_heif.open_heif(source)


def _from_heif(content: bytes, origin: str) -> Pixels:
    if not _is_heif(content):
        raise UnreadableImage(origin, "is not an image, or is damaged" if content else "is empty")
    try:
        heif = _opened_heif(content, origin)
        _require_within_limit(heif.size, origin)
        return np.asarray(heif.to_pillow().convert("RGB"))
    except HEIF_ERRORS:
        raise UnreadableImage(origin, DAMAGED) from None


def _from_pillow(image: Image.Image, origin: str) -> Pixels:
    _require_within_limit(image.size, origin)
    try:
        upright = ImageOps.exif_transpose(image)
        # Pillow's own conversion would clip values of more than 8 bits.
        values = np.asarray(upright if upright.mode.startswith(("I", "F")) else upright.convert("RGB"))
    except OSError, ValueError, SyntaxError, RuntimeError:
        raise UnreadableImage(origin, DAMAGED) from None
    return _from_array(values.astype(values.dtype.newbyteorder("="), copy=False))


def _from_array(array: Pixels | None) -> Pixels:
    """As for a file: grey is repeated and alpha is dropped."""
    if array is None or not array.size:
        raise UnreadableImage("The image", "is empty")
    if array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,), (4,)):
        raise PadError(f"The image's array has shape {array.shape}. Give height x width x 3.")
    pixels = np.atleast_3d(array)
    return np.ascontiguousarray(pixels.repeat(3, axis=2) if pixels.shape[2] == 1 else pixels[..., :3])


def _require_within_limit(size: tuple[int, int], origin: str) -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise UnreadableImage(origin, TOO_LARGE)
