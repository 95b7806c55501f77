"""A distilled student against the same member trained alone for as long, over three seeds.

python benchmarks/distillation.py WORKSPACE [STUDENT]

The teacher is the workspace's current fusion. The six members are added to the workspace.
"""

import sys

import pad_ensemble as pad

SEEDS = range(3)


def main(folder: str, student: str = "light32") -> None:
    workspace = pad.Workspace(folder)
    names = {way: [f"{student}-{way}-{seed}" for seed in SEEDS] for way in ("alone", "student")}
    for seed in SEEDS:
        pad.train_member(workspace, student, names["alone"][seed], pad.TrainOptions(seed=seed))
        pad.distill(workspace, student, names["student"][seed], pad.TrainOptions(seed=seed))
    for split in ("val", "test"):
        counts = workspace.splits[split]
        for way, members in names.items():
            figures = [result.figures for result in pad.evaluate(workspace, split, members=members).results]
            errors = [round(each.apcer * counts.attack + each.bpcer * counts.live) for each in figures]
            acer, eer = (sum(getattr(each, name) for each in figures) / len(figures) for name in ("acer", "eer"))
            print(f"{split}, {way}: {errors} errors at val's threshold; mean ACER {acer:.2%}, mean EER {eer:.2%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
