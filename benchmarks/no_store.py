"""Test errors of a patch member that trains from the store, and with several patches from each decode.

python benchmarks/no_store.py MANIFEST [MEMBER] [SEED...]
"""

import sys
import tempfile

import pad_ensemble as pad


def main(manifest: str, member: str = "light32", *seeds: str) -> None:
    for store in (True, False):
        with tempfile.TemporaryDirectory() as root:
            pad.prepare(workspace := pad.Workspace(root), manifest, options=pad.PrepareOptions(store=store))
            for seed in seeds or "012":
                pad.train_member(workspace, member, f"seed {seed}", pad.TrainOptions(seed=int(seed)))
            print("stored" if store else "not stored", pad.evaluate(workspace).to_frame()[["acer", "eer"]], sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
