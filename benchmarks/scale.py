"""Time and memory of each command as the data grows, on generated noise images and generated scores. Linux only.

python benchmarks/scale.py [IMAGES...]
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

SIDE, SUBJECT_SIZE = 24, 50
# A very small network, so that the time is that of the data's path and not of convolutions.
SMALL_MEMBER = [
    "network.width=0.25",
    "views.size=16",
    "views.grid=1",
    "schedule.batch_size=256",
    "schedule.validations=1",
]
SCORE_ROWS, SCORE_COLUMNS = 1_000_000, 12


def measured(workspace: Path, *arguments: object) -> str:
    """Wall time, and the peak of anonymous memory, which leaves out the page cache and so the mapped store."""
    command = [sys.executable, "-m", "pad_ensemble", *map(str, arguments), "--workspace", str(workspace)]
    started, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output)
        while process.poll() is None:
            if found := re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
                peak = max(peak, int(found[1]))
            time.sleep(0.02)
        if process.returncode:
            output.seek(0)
            sys.exit(output.read())
    return f"{time.perf_counter() - started:.1f} s, {peak * 1024 / 1e9:.2f} GB"


def write_images(folder: Path, count: int) -> tuple[Path, Path]:
    """A labelled manifest, and a bare list of the same files to serve as the test split."""
    rng, rows = np.random.default_rng(0), []
    for number in range(count):
        subject, is_attack = number // SUBJECT_SIZE, number % 2
        (file := folder / f"{subject}/{number}.jpg").parent.mkdir(exist_ok=True, parents=True)
        cv2.imwrite(str(file), rng.integers(96, 150 + 8 * is_attack, (SIDE, SIDE, 3), dtype=np.uint8))
        rows.append([f"{subject}/{file.name}", "attack" if is_attack else "live", subject])
    table = pd.DataFrame(rows, columns=["path", "label", "subject"])
    table.to_csv(folder / "manifest.csv", index=False)
    table["path"].to_csv(folder / "list.csv", index=False)
    os.sync()  # Or the first command would be timed while the disk is still busy with these files.
    return folder / "manifest.csv", folder / "list.csv"


def image_commands(folder: Path, count: int) -> dict[str, str]:
    (manifest, listed), workspace = write_images(folder / "images", count), folder / "workspace"
    commands = {
        "prepare": ["prepare", manifest],
        "prepare --split test": ["prepare", listed, "--split", "test"],
        "train-member, one epoch": [
            "train-member",
            "light32",
            "--epochs",
            1,
            *(f"--set={each}" for each in SMALL_MEMBER),
        ],
        "score": ["score"],
        "fuse": ["fuse"],
        "submit": ["submit", "--out", folder / "submission.csv"],
    }
    return {name: measured(workspace, *arguments) for name, arguments in commands.items()}


def score_commands(folder: Path) -> dict[str, str]:
    rng, workspace = np.random.default_rng(0), folder / "workspace"
    is_attack = rng.random(SCORE_ROWS) < 0.7
    logits = rng.normal(size=(SCORE_ROWS, SCORE_COLUMNS)) + np.outer(is_attack, np.linspace(1, 2.5, SCORE_COLUMNS))
    table = pd.DataFrame(logits.astype(np.float32)).add_prefix("member")
    table.assign(label=np.where(is_attack, "attack", "live"), subject=table.index // SUBJECT_SIZE).to_csv(
        folder / "val.csv", index_label="id"
    )
    commands = {
        "import-scores": [
            "import-scores",
            folder / "val.csv",
            "--split",
            "val",
            "--higher",
            "attack",
            "--scale",
            "raw",
        ],
        "fuse --strategy pso-topk": ["fuse", "--strategy", "pso-topk"],
        "fuse": ["fuse"],
        "evaluate": ["evaluate"],
    }
    return {name: measured(workspace, *arguments) for name, arguments in commands.items()}


def main() -> None:
    columns = {}
    for count in map(int, sys.argv[1:] or [50_000, 500_000]):
        with tempfile.TemporaryDirectory() as folder:
            columns[f"{count:,} images"] = image_commands(Path(folder), count)
    print(pd.DataFrame(columns).to_string(), flush=True)
    if not sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            print(pd.DataFrame({f"{SCORE_ROWS:,} x {SCORE_COLUMNS} scores": score_commands(Path(folder))}).to_string())


if __name__ == "__main__":
    main()
