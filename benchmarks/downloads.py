"""Generated downloads of any size, in the layouts that `prepare` reads. The pictures are noise."""

from collections.abc import Callable, Iterable
from pathlib import Path

import av
import cv2
import numpy as np
import pandas as pd

SIDE, SUBJECT_SIZE = 24, 50
CLIP_FRAMES, CLIP_SIZE = 125, (640, 360)
RNG = np.random.default_rng(0)


def save_images(folder: Path, names: list[str]) -> list[str]:
    """Every second one is an attack, and a little brighter."""
    for number, name in enumerate(names):
        (file := folder / name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(file), RNG.integers(96, 150 + 8 * (number % 2), (SIDE, SIDE, 3), dtype=np.uint8))
    return names


def save_lines(file: Path, lines: Iterable[str]) -> Path:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(f"{line}\n" for line in lines))
    return file


def save_list(file: Path, names: list[str], live: str, attack: str, header: Iterable[str] = ()) -> Path:
    return save_lines(file, [*header, *(name + (live, attack)[number % 2] for number, name in enumerate(names))])


def manifest(folder: Path, count: int) -> pd.DataFrame:
    numbers = np.arange(count)
    names = save_images(folder, [f"{number // SUBJECT_SIZE}/{number}.jpg" for number in numbers])
    return pd.DataFrame(
        {"path": names, "label": np.where(numbers % 2, "attack", "live"), "subject": numbers // SUBJECT_SIZE}
    )


def csv(folder: Path, count: int) -> Path:
    manifest(folder, count).to_csv(file := folder / "manifest.csv", index=False)
    return file


def parquet(folder: Path, count: int) -> Path:
    manifest(folder, count).to_parquet(file := folder / "manifest.parquet")
    return file


def xlsx(folder: Path, count: int) -> Path:
    manifest(folder, count).to_excel(file := folder / "manifest.xlsx", index=False)
    return file


def ids_without_suffixes(folder: Path, count: int) -> Path:
    save_images(folder / "train_images", [f"{number:06}.jpg" for number in range(count)])
    return save_list(folder / "train.csv", [f"{number:06}" for number in range(count)], ",live", ",spoof", ["id,label"])


def yolo(folder: Path, count: int) -> Path:
    for number, name in enumerate(save_images(folder / "images", [f"{number}.jpg" for number in range(count)])):
        save_lines((folder / "labels" / name).with_suffix(".txt"), [f"{number % 2} 0.5 0.5 0.8 0.8"])
    save_lines(folder / "classes.txt", ["live", "spoof"])
    return folder


def roboflow(folder: Path, count: int) -> Path:
    names = save_images(folder / "train", [f"{number}.jpg" for number in range(count)])
    save_list(folder / "train/_classes.csv", names, ",1,0", ",0,1", ["filename,live,spoof"])
    return folder


def cefa(folder: Path, count: int) -> Path:
    videos = [f"train/1_{number // SUBJECT_SIZE:03}_1_1_{1 + number % 2}" for number in range(count // 3)]
    for modality in ("ir", "depth", "profile"):
        names = save_images(folder, [f"{video}/{modality}/{number:04}.jpg" for number, video in enumerate(videos)])
    save_list(folder / "4@1_train.txt", names, " 1", " 0")
    return folder


def hifimask(folder: Path, count: int) -> Path:
    names = [f"train/2_{number // SUBJECT_SIZE}_{number % 2}_1_4_4/{number}.png" for number in range(count)]
    save_list(folder / "train_label.txt", save_images(folder, names), " 1", " 0")
    return folder


def uniattack(folder: Path, count: int) -> Path:
    for split in ("train", "dev"):
        names = save_images(folder / "p1", [f"{split}/{number:06}.jpg" for number in range(count // 2)])
        save_list(folder / f"p1/{split}_label.txt", names, " 0", " 1")
    return folder


def uniattack_plus(folder: Path, count: int) -> Path:
    names = save_images(folder, [f"Data-train/{number:06}.png" for number in range(count)])
    save_list(folder / "Protocol-train.txt", names, " 0_0_0", " 1_0_1")
    return folder


def re_release(folder: Path, count: int) -> Path:
    names = save_images(folder, [f"Masks/Data/train/{number // SUBJECT_SIZE}/{number}.jpg" for number in range(count)])
    save_list(folder / "Masks/protocol/Masks@p1_image_train.txt", names, " 0", " 3")
    return folder / "Masks"


def clips(folder: Path, count: int) -> Path:
    """Zalo's layout. Each is five seconds of H.264 that pans over blotches, with one key frame."""
    names = [f"{number}.mp4" for number in range(count)]
    (folder / "train/videos").mkdir(parents=True)
    for name in names:
        scene = cv2.resize(RNG.integers(256, size=(36, 64, 3), dtype=np.uint8), CLIP_SIZE)
        with av.open(folder / "train/videos" / name, "w") as video:
            stream = video.add_stream("libx264", rate=25, options={"preset": "superfast"})
            stream.width, stream.height = CLIP_SIZE
            for number in range(CLIP_FRAMES):
                video.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(scene, number, axis=1), format="rgb24")))
            video.mux(stream.encode())
    save_list(folder / "train/label.csv", names, ",1", ",0", ["fname,liveness_score"])
    return folder


OF_IMAGES: list[Callable[[Path, int], Path]] = [
    csv,
    parquet,
    xlsx,
    ids_without_suffixes,
    yolo,
    roboflow,
    cefa,
    hifimask,
    uniattack,
    uniattack_plus,
    re_release,
]
