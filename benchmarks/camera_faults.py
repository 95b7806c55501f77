"""On each held-out camera's whole frames: what `predict` calls live once they are spoilt, or their shortcuts are gone.

python benchmarks/camera_faults.py WORKSPACE... [--every N] [--ready] [--jobs N]

Each workspace has one camera as its test split, as `cameras.py --keep DIR` leaves them.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from degradations import DEGRADATIONS, exposed, junk, shrunk
from joblib import Parallel, delayed

import pad_ensemble as pad
from pad_ensemble.imaging.images import read_image
from pad_ensemble.metrics import Metric, auc, measure

# A frame, and its box as x, y, width and height.
Frame = tuple[np.ndarray, np.ndarray]
JUNK_OF_EACH_KIND = 20
FACE_WIDTH, BRIGHTNESS, JPEG_QUALITIES = 100, 110, range(30, 101)


def face_of(frame: Frame) -> np.ndarray:
    pixels, (x, y, width, height) = frame
    return pixels[max(y, 0) : y + height, max(x, 0) : x + width]


def scaled(frame: Frame, face_width: float) -> Frame:
    pixels, box = frame
    scale = face_width / box[2]
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    return cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=method), np.round(box * scale).astype(int)


def spoilt(lives: list[Frame], attacks: list[Frame]) -> Iterator[tuple[str, list[Frame]]]:
    yield from {"live faces": lives, "attacks": attacks}.items()
    for name, (change, strengths) in DEGRADATIONS.items():
        for strength in strengths:
            yield (
                f"attacks, {name} {strength}",
                [
                    scaled((pixels, box), min(strength, box[2]))
                    if change is shrunk
                    else (change(pixels, strength), box)
                    for pixels, box in attacks
                ],
            )
    no_faces = defaultdict(list)
    for kind, image in junk(JUNK_OF_EACH_KIND, seed=0):
        no_faces[kind].append((image, np.array([1, 1, 2, 2]) * len(image) // 4))
    yield from no_faces.items()


def equalised(frames: list[Frame]) -> tuple[list[Frame], list[int]]:
    """Faces of one width and brightness, in JPEGs as near to one size as qualities allow. Also gives those sizes."""

    def encoded(pixels: np.ndarray, quality: int) -> np.ndarray:
        return cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])[1]

    def evenly_lit(frame: Frame) -> Frame:
        for _ in range(3):  # Highlights are clipped, so one gain falls short.
            frame = exposed(frame[0], BRIGHTNESS / face_of(frame).mean()), frame[1]
        return frame

    frames = [evenly_lit(scaled(frame, FACE_WIDTH)) for frame in frames]
    size = np.median([len(encoded(pixels, 85)) for pixels, _ in frames])
    files = [
        min((encoded(pixels, quality) for quality in JPEG_QUALITIES), key=lambda file: abs(len(file) - size))
        for pixels, _ in frames
    ]
    return [(read_image(file.tobytes()), box) for file, (_, box) in zip(files, frames, strict=True)], list(
        map(len, files)
    )


def measured(folder: Path, every: int, device: str | None, ready: bool) -> tuple[dict[str, tuple[float, float]], str]:
    """For each case the shares that are called live and declined, and the camera's row of the table of shortcuts."""
    samples, predictor = (
        pad.Workspace(folder).splits.select("test").samples[::every],
        pad.Predictor.ready() if ready else pad.Predictor(folder, device=device),
    )
    frames = [
        (read_image(path), np.array(box.split(), dtype=int))
        for path, box in zip(samples["path"], samples["box"], strict=True)
    ]
    is_attack = (samples["label"] == "attack").to_numpy()

    def predicted(some: list[Frame]) -> list[pad.Prediction]:
        return predictor.predict([pixels for pixels, _ in some], boxes=[box for _, box in some])

    shares = {}
    for name, some in spoilt(*([frames[row] for row in np.flatnonzero(rows)] for rows in (~is_attack, is_attack))):
        decisions = np.array([result.decision for result in predicted(some)])
        shares[name] = (decisions == "live").mean(), (decisions == "poor quality").mean()

    cells = [samples["domain"].iloc[0]]
    for some, sizes in ((frames, [Path(path).stat().st_size for path in samples["path"]]), equalised(frames)):
        shortcuts = [box[2] for _, box in some], [round(face_of(frame).mean()) for frame in some], sizes
        figures = measure(
            np.array([each.p_attack for each in predicted(some)]), is_attack, Metric(), predictor.threshold
        )
        cells += [
            ", ".join(f"{0.5 + abs(auc(each, is_attack) - 0.5):.2f}" for each in shortcuts),
            f"{figures.acer:.1%}, {figures.eer:.1%}",
        ]
    return shares, f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workspaces", type=Path, nargs="+")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take only every Nth frame")
    parser.add_argument("--ready", action="store_true", help="judge with the ready-made check in place of each fusion")
    parser.add_argument("--device")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()

    work = (
        delayed(measured)(folder, arguments.every, arguments.device, arguments.ready) for folder in arguments.workspaces
    )
    shares, shortcut_rows = zip(*Parallel(arguments.jobs)(work), strict=True)
    print("| | called live, in each workspace | mean | declined |\n|---|---|--:|--:|")
    for name in shares[0]:
        live, declined = np.array([each[name] for each in shares]).T
        print(f"| {name} | {', '.join(f'{share:.0%}' for share in live)} | {live.mean():.1%} | {declined.mean():.1%} |")
    print("\n| | AUC of face size, brightness, file size | HTER, EER | those AUCs, once made equal | HTER, EER |")
    print("|---" * 5 + "|", *shortcut_rows, sep="\n")


if __name__ == "__main__":
    main()
