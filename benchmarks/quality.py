"""What `predict` calls live once faces are spoilt, and on images that show no face.

python benchmarks/quality.py WORKSPACE... [--split test] [--every N]

Each workspace holds one seed of a finished run, as `accuracy.py --keep DIR` leaves them.
"""

import argparse
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from degradations import DEGRADATIONS, compressed, exposed, junk

import pad_ensemble as pad
from pad_ensemble.imaging.images import read_image
from pad_ensemble.inference.measures import measure_face
from pad_ensemble.inference.quality import problem_with

JUNK_OF_EACH_KIND = 100


def shares(predictor: pad.Predictor, faces: list[np.ndarray]) -> tuple[float, float]:
    """The share that is called live, and the share that is declined."""
    # A declined face is never live, so the time to score it is saved.
    judged = [face for face in faces if not problem_with(measure_face(face), predictor.ensemble.limits)]
    live = sum(result.decision == "live" for result in predictor.predict(judged, cropped=True))
    return live / len(faces), 1 - len(judged) / len(faces)


def cases(lives: list[np.ndarray], attacks: list[np.ndarray]) -> dict[str, list[np.ndarray]]:
    images = {
        "live faces": lives,
        "live faces, dimmed by a gain of 0.7": [exposed(face, 0.7) for face in lives],
        "live faces, at JPEG quality 50": [compressed(face, 50) for face in lives],
        "attacks": attacks,
    }
    for name, (change, strengths) in DEGRADATIONS.items():
        images |= {f"attacks, {name} {each}": [change(face, each) for face in attacks] for each in strengths}
    no_faces = defaultdict(list)
    for kind, image in junk(JUNK_OF_EACH_KIND, seed=0):
        no_faces[kind].append(image)
    return images | no_faces


def check_milliseconds(predictor: pad.Predictor, faces: list[np.ndarray]) -> float:
    started = time.perf_counter()
    for face in faces:
        problem_with(measure_face(face), predictor.ensemble.limits)
    return 1000 * (time.perf_counter() - started) / len(faces)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workspaces", type=Path, nargs="+")
    parser.add_argument("--split", default="test", help="a labelled split of face crops")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take only every Nth face")
    arguments = parser.parse_args()
    samples = pad.Workspace(arguments.workspaces[0]).splits.select(arguments.split).samples[:: arguments.every]
    lives, attacks = (list(map(read_image, samples["path"][samples["label"] == each])) for each in ("live", "attack"))
    predictors = [pad.Predictor(folder) for folder in arguments.workspaces]

    print("| | called live, in each workspace | mean | declined |\n|---|---|--:|--:|")
    for name, images in cases(lives, attacks).items():
        live, declined = np.array([shares(predictor, images) for predictor in predictors]).T
        each = ", ".join(f"{share:.1%}" for share in live)
        print(f"| {name} | {each} | {live.mean():.1%} | {declined.mean():.1%} |", flush=True)
    print(f"\nThe check takes {check_milliseconds(predictors[0], lives + attacks):.2f} ms a face.")


if __name__ == "__main__":
    main()
