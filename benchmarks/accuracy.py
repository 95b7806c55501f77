"""`run quick` beside the fine-tuned ResNet-18 of fine_tuned.py: errors on test, at the EER threshold of val.

python benchmarks/accuracy.py MANIFEST [--seeds 3] [--keep DIR] [--only baseline|quick|folds]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import fine_tuned
import pandas as pd

from pad_ensemble.metrics import Metric, eer_threshold, measure

RATES = ("acer", "apcer", "bpcer", "eer")


def baseline(manifest: Path, seed: int, folder: Path) -> dict[str, float]:
    samples = pd.read_csv(manifest, dtype=str)
    samples["path"] = [str(manifest.parent / path) for path in samples["path"]]
    train, *scored = (samples[samples["split"] == name] for name in ("train", "val", "test"))
    model = fine_tuned.fine_tune(train, seed)
    val, test = ((fine_tuned.p_attack(model, split), (split["label"] == "attack").to_numpy()) for split in scored)
    figures = measure(*test, Metric(), eer_threshold(*val))
    return {name: getattr(figures, name) for name in RATES}


def quick(manifest: Path, seed: int, folder: Path, *flags: str) -> dict[str, float]:
    command = [sys.executable, "-m", "pad_ensemble", "run", "quick", manifest, f"--seed={seed}", "--json", "--force"]
    workspace = folder / f"quick{''.join(flags)}-{seed}"
    outcome = json.loads(subprocess.check_output([*command, *flags, "--workspace", workspace]))
    (fused,) = (result for result in outcome["evaluation"]["results"] if result["name"] == outcome["current"])
    return {name: fused["figures"][name] for name in RATES}


def folds(manifest: Path, seed: int, folder: Path) -> dict[str, float]:
    return quick(manifest, seed, folder, "--folds=3")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("manifest", type=Path, help="path,label,split, with a labelled test split")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder to keep the workspaces in")
    sides = {side.__name__: side for side in (baseline, quick, folds)}
    parser.add_argument("--only", choices=sides)
    arguments = parser.parse_args()
    print("| | ACER of each seed | mean ACER | APCER | BPCER | EER | longest run |\n" + "|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        for side in [sides[arguments.only]] if arguments.only else sides.values():
            records = []
            for seed in range(arguments.seeds):
                started = time.perf_counter()
                rates = side(arguments.manifest, seed, arguments.keep or Path(scratch))
                records.append(rates | {"minutes": (time.perf_counter() - started) / 60})
            runs = pd.DataFrame(records)
            cells = [", ".join(f"{acer:.2%}" for acer in runs["acer"]), *(f"{runs[name].mean():.2%}" for name in RATES)]
            print(f"| {side.__name__} | {' | '.join(cells)} | {runs['minutes'].max():.1f} min |", flush=True)


if __name__ == "__main__":
    main()
