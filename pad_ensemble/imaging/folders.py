"""Finding the images under a folder."""

from collections.abc import Collection, Iterator
from pathlib import Path

from pad_ensemble.core.errors import first_few
from pad_ensemble.core.progress import log

IMAGE_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".jp2", ".png", ".apng", ".gif", ".bmp", ".webp"),
    *(".tif", ".tiff", ".ppm", ".pgm", ".pbm", ".pnm", ".heic", ".heif", ".hif", ".avif"),
}
VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".3gp", ".3g2", ".avi", ".mkv", ".webm", ".ogv", ".wmv", ".flv"),
    *(".mpg", ".mpeg", ".mts", ".m2ts", ".ts", ".mxf"),
}
# What archives and file managers leave behind.
LITTER = ("._", ".DS_Store", "__MACOSX", "Thumbs.db", "desktop.ini")


def image_files(folder: Path, sidecar_suffixes: Collection[str] = (), clips: bool = False) -> list[Path]:
    """Sorted, and with `clips` the videos too. All else is named in a warning, but for litter and sidecars."""
    images, others = [], []
    for entry in _entries(folder):
        suffix = entry.suffix.lower()
        if (suffix in IMAGE_SUFFIXES or (clips and suffix in VIDEO_SUFFIXES)) and not entry.name.startswith("."):
            images.append(entry)
        elif suffix not in sidecar_suffixes:
            others.append(entry.relative_to(folder))
    if others:
        log.warning(f"{folder}: {len(others):,} left out, being hidden or of no known image type: {first_few(others)}.")
    return images


def _entries(folder: Path) -> Iterator[Path]:
    for child in sorted(folder.iterdir()):
        if child.name.startswith(LITTER):
            continue
        if child.name.startswith(".") or child.suffix.lower() in IMAGE_SUFFIXES or not child.is_dir():
            yield child
        elif not (child.is_symlink() and folder.resolve().is_relative_to(child.resolve())):
            yield from _entries(child)
