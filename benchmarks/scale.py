"""Time and memory of each command as the data grows, on generated noise images and generated scores. Linux only.

python benchmarks/scale.py images [COUNT...]
python benchmarks/scale.py scores [ROWSxMEMBERS...]
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import downloads
import numpy as np
import pandas as pd

# A very small network, so that the time is that of the data's path and not of convolutions.
SMALL_MEMBER = [
    "network.width=0.25",
    "views.size=16",
    "views.grid=1",
    "schedule.batch_size=256",
    "schedule.validations=1",
]
SIZES = {"images": ["50000", "500000"], "scores": ["100000x40", "100000x12", "1000000x12"]}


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
    manifest = downloads.csv(folder, count)
    pd.read_csv(manifest)["path"].to_csv(folder / "list.csv", index=False)
    os.sync()  # Or the first command would be timed while the disk is still busy with these files.
    return manifest, folder / "list.csv"


def image_commands(folder: Path, count: str) -> dict[str, str]:
    (manifest, listed), workspace = write_images(folder / "images", int(count)), folder / "workspace"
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


def score_commands(folder: Path, size: str) -> dict[str, str]:
    (rows, members), rng, workspace = map(int, size.split("x")), np.random.default_rng(0), folder / "workspace"
    is_attack = rng.random(rows) < 0.7
    noise = 0.6 * rng.normal(size=(rows, 1)) + 0.8 * rng.normal(size=(rows, members))
    table = pd.DataFrame((noise + np.outer(is_attack, np.linspace(2, 3.5, members))).astype(np.float32)).add_prefix("m")
    table = table.assign(label=np.where(is_attack, "attack", "live"), subject=table.index // downloads.SUBJECT_SIZE)
    table.to_csv(folder / "val.csv", index_label="id")
    table.drop(columns="label").rename(index="test-{}".format).rename_axis("id").to_parquet(folder / "test.parquet")
    (folder / "sample.csv").write_text("name,target\n" + "".join(f"test-{row},0\n" for row in range(rows)))
    importing = ["--higher=attack", "--scale=raw"]
    commands = {
        "import-scores, CSV": ["import-scores", folder / "val.csv", "--split=val", *importing],
        "import-scores, Parquet": ["import-scores", folder / "test.parquet", "--split=test", *importing],
        "fuse --strategy pso-topk": ["fuse", "--strategy=pso-topk"],
        "fuse --exclude": ["fuse", "--exclude=m0,m1", "--as=fewer"],
        "fuse": ["fuse"],
        "evaluate": ["evaluate"],
        "evaluate --no-refit": ["evaluate", "--no-refit"],
        "compare, members": ["compare", "m2", "m3"],
        "compare, fusions": ["compare", "auto", "fewer"],
        "submit --like": ["submit", "--like", folder / "sample.csv", "--higher=live", "--out", folder / "out.csv"],
        "export-scores": ["export-scores", "--split=val", "--out", folder / "exported.csv"],
        "status": ["status"],
        "remove": ["remove", "m0", "--force"],
    }
    return {name: measured(workspace, *arguments) for name, arguments in commands.items()}


def main(kind: str = "", *sizes: str) -> None:
    if kind not in SIZES:
        sys.exit(__doc__)
    columns = {}
    for size in sizes or SIZES[kind]:
        with tempfile.TemporaryDirectory() as folder:
            columns[size] = (image_commands if kind == "images" else score_commands)(Path(folder), size)
    print(pd.DataFrame(columns).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
