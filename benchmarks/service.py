"""The ready-made check, clips and the service beside plain_silent_face.py, as ratios from one run.

python benchmarks/service.py CAMERAS [face|clip|process|serve...] [--bundles WORKSPACE...] [--seconds 60]

CAMERAS holds cameras.csv, selfies and videos. Each workspace is a held-out camera's, from `cameras.py robust --keep`.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.client import HTTPConnection
from itertools import cycle
from pathlib import Path

import av
import cv2
import numpy as np
import pandas as pd
import plain_silent_face

import pad_ensemble as pad
from pad_ensemble.metrics import Metric, measure

CLIENTS, CLIP_SECONDS = 16, 10
ENCODING = {"g": "30", "preset": "superfast"}
COMMAND = [sys.executable, "-m", "pad_ensemble"]


def seconds_of(work: Callable[[], object], repeats: int = 3) -> float:
    """The median, once warm."""
    times = []
    for _ in range(repeats + 1):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return float(np.median(times[1:]))


def print_row(what: str, plain: float, ours: float, note: str = "") -> None:
    print(f"| {what} | {1000 * plain:,.1f} ms | {1000 * ours:,.1f} ms | {plain / ours:.1f}x | {note} |", flush=True)


class Frames:
    """Decoded beforehand, and judged one at a time, with their boxes."""

    def __init__(self, paths: Sequence[Path], boxes: np.ndarray) -> None:
        self.bgr = [cv2.imread(str(path)) for path in paths]
        self.rgb, self.boxes = [cv2.cvtColor(each, cv2.COLOR_BGR2RGB) for each in self.bgr], boxes.tolist()

    def plain(self, pair: plain_silent_face.SilentFace) -> list[float]:
        return [pair.p_attack(*each) for each in zip(self.bgr, self.boxes, strict=True)]

    def ours(self, predictor: pad.Predictor) -> list[float]:
        return [predictor.predict(rgb, boxes=[box])[0].p_attack for rgb, box in zip(self.rgb, self.boxes, strict=True)]


def face(cameras: Path, _: argparse.Namespace) -> None:
    listed = pd.read_csv(cameras / "cameras.csv")[::12]
    frames = Frames([cameras / path for path in listed["path"]], listed[list("xywh")].to_numpy())
    pair, predictor = plain_silent_face.SilentFace(), pad.Predictor.ready()
    times = [seconds_of(work) / len(listed) for work in (lambda: frames.plain(pair), lambda: frames.ours(predictor))]
    gap = np.median(np.abs(np.subtract(frames.plain(pair), frames.ours(predictor))))
    print_row("one face with its box", *times, f"median gap in p_attack {gap:.0e}")


def clip(cameras: Path, _: argparse.Namespace) -> None:
    pair, predictor = plain_silent_face.SilentFace(), pad.Predictor.ready()

    def every_frame(file: Path) -> None:
        with av.open(str(file)) as video:
            for frame in video.decode(video=0):
                if (box := pair.find(bgr := frame.to_ndarray(format="bgr24"))) is not None:
                    pair.p_attack(bgr, box)

    with tempfile.TemporaryDirectory() as folder:
        for height, codec in ((720, "libx264"), (2160, "libx265")):
            file = looped(cameras / "videos/live/02.mp4", Path(folder) / f"{height}.mp4", height, codec)
            times = [seconds_of(partial(work, file), 1) for work in (every_frame, predictor.predict)]
            print_row(f"a {CLIP_SECONDS} s clip, {height}p, {codec}", *times, predictor.predict(file)[0].decision)


def looped(source: Path, file: Path, height: int, codec: str) -> Path:
    """At 30 frames a second, with a key frame each second, as phones record."""
    with av.open(str(source)) as video, av.open(str(file), "w") as out:
        frames, quiet = list(video.decode(video=0)), {"x265-params": "log-level=none"} if codec == "libx265" else {}
        stream = out.add_stream(codec, rate=30, options=ENCODING | quiet)
        stream.codec_context.height = height
        stream.codec_context.width = width = 2 * round(frames[0].width * height / frames[0].height / 2)
        for _, frame in zip(range(30 * CLIP_SECONDS), cycle(frames)):
            pixels = frame.to_ndarray(width=width, height=height, format="yuv420p")
            out.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="yuv420p")))
        out.mux(stream.encode())
    return file


def process(cameras: Path, _: argparse.Namespace) -> None:
    photo = cameras / "selfies/T1.jpg"
    commands = [sys.executable, plain_silent_face.__file__, photo], [*COMMAND, "predict", photo, "--ready"]
    times = [seconds_of(partial(subprocess.run, each, check=True, capture_output=True), 7) for each in commands]
    print_row("`predict --ready`, the whole process", *times)


def serve(cameras: Path, arguments: argparse.Namespace) -> None:
    """Here the baseline is the library itself, which is given all the same uploads in one call."""
    uploads = [(cameras / path).read_bytes() for path in pd.read_csv(cameras / "cameras.csv")["path"][::12]]
    predictor = pad.Predictor.ready()
    expected = [(each.decision, each.p_attack or 0) for each in predictor.predict(uploads)]
    library = seconds_of(lambda: predictor.predict(uploads)) / len(uploads)

    def client(first: int) -> list[bool]:
        connection, are_right = HTTPConnection("127.0.0.1", port, timeout=60), []
        while time.perf_counter() < started + arguments.seconds:
            place = (first + len(are_right)) % len(uploads)
            connection.request("POST", "/predict", uploads[place])
            answer = json.load(connection.getresponse())
            decision, p_attack = expected[place]
            are_right.append(answer.get("decision") == decision and abs((answer["p_attack"] or 0) - p_attack) < 1e-4)
        return are_right

    with subprocess.Popen([*COMMAND, "serve", "--ready", "--port=0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            port, started = int(re.search(r":(\d+) ", server.stderr.readline())[1]), time.perf_counter()
            with ThreadPoolExecutor(CLIENTS) as pool:
                answers, memory = pool.map(client, range(0, 9 * CLIENTS, 9)), []
                for _ in range(4):
                    time.sleep(arguments.seconds / 4)
                    memory.append(int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(server.pid)])) // 1000)
                are_right = np.concatenate(list(answers))
            each = (time.perf_counter() - started) / len(are_right)
        finally:
            server.terminate()
    note = f"{np.sum(~are_right)} of {len(are_right):,} answers wrong or lost; {', '.join(map(str, memory))} MB"
    rates = f"{1 / library:.0f} a second | {1 / each:.0f} a second"
    print(f"| `serve`, {CLIENTS} clients | {rates} | {library / each:.0%} | {note} |")


def bundles(workspaces: Sequence[Path], every: int) -> None:
    pair, rows = plain_silent_face.SilentFace(), []
    for root in workspaces:
        test = (workspace := pad.Workspace(root)).splits.select("test").samples[::every]
        frames = Frames(test["path"].tolist(), np.array(test["box"].str.split().tolist(), dtype=int))
        with tempfile.TemporaryDirectory() as folder:
            options = pad.ExportOptions(int8=True, keep_fp32=["silent-face"], cascade=True, parity_samples=8)
            fast, full = pad.Predictor(pad.export(workspace, folder, options).folder), pad.Predictor(workspace)
        is_attack = (test["label"] == "attack").to_numpy()
        times = [seconds_of(work, 1) / len(test) for work in (partial(frames.plain, pair), partial(frames.ours, fast))]
        errors = [
            measure(np.array(frames.ours(each)), is_attack, Metric(), each.threshold).acer for each in (fast, full)
        ]
        rows.append([*times, *errors])
    plain, ours, fast_hter, full_hter = np.mean(rows, axis=0)
    print_row("`robust`, int8 and cascade", plain, ours, f"HTER {fast_hter:.1%}, against {full_hter:.1%} in full")


def main() -> None:
    parts = {part.__name__: part for part in (face, clip, process, serve)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cameras", type=Path)
    parser.add_argument("parts", nargs="*", choices=parts)
    parser.add_argument("--bundles", type=Path, nargs="+", default=[])
    parser.add_argument("--every", type=int, default=1, metavar="N", help="give the bundles only every Nth frame")
    parser.add_argument("--seconds", type=float, default=60)
    arguments = parser.parse_args()
    print("| work | baseline | ours | ratio | |\n|---|--:|--:|--:|---|")
    for name in arguments.parts or (() if arguments.bundles else parts):
        parts[name](arguments.cameras, arguments)
    if arguments.bundles:
        bundles(arguments.bundles, arguments.every)


if __name__ == "__main__":
    main()
