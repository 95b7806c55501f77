"""Speed and accuracy of a workspace's current fusion as it is deployed: in full, in int8, as a cascade, and distilled.

    python benchmarks/deployment.py WORKSPACE

Times run from the image file to the fused score, on the CPU. The workspace gains cached scores and nothing else.
"""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
import typer
from plain import plain_twin

import pad_ensemble as pad
from pad_ensemble.cli.options import comma_separated
from pad_ensemble.cli.printing import table
from pad_ensemble.core.arrays import Codes, Floats, evenly_spaced
from pad_ensemble.core.progress import percent
from pad_ensemble.data.manifest import attack_flags
from pad_ensemble.data.store import ImageFiles
from pad_ensemble.inference.ensemble import Ensemble
from pad_ensemble.inference.inputs import FacesInMemory
from pad_ensemble.inference.predictor import MOST_FACES
from pad_ensemble.inference.runtime import onnx_scorer
from pad_ensemble.inference.scoring import Scorer, score_rows
from pad_ensemble.members.fused import fused_scores
from pad_ensemble.members.fusions import usable_fusion
from pad_ensemble.members.held_out import held_out, val_scores
from pad_ensemble.members.kinds.trained import Trained
from pad_ensemble.members.roster import Roster
from pad_ensemble.members.scores import member_scores
from pad_ensemble.metrics import Metric, eer_threshold, measure
from pad_ensemble.workspace.selections import Selection

# Other work on the machine only ever adds time, so the best of a few rounds counts.
ROUNDS = 3


@dataclass(frozen=True)
class Result:
    name: str
    ms: float
    flops: float
    scores: Floats
    threshold: float


class Bench:
    def __init__(self, workspace: pad.Workspace, split: Selection, timed: int) -> None:
        self.workspace, self.split = workspace, split
        samples = split.rows
        self.files = ImageFiles(samples, max(each.margin for each in split.splits))
        self.rows = np.flatnonzero(split.store().holds("rgb"))
        self.is_attack = attack_flags(samples)[self.rows]
        # Outside a cascade every image takes the same work, so a sample is enough to time.
        self.sample = self.rows[evenly_spaced(len(self.rows), timed)]

    def scores(self, ensemble: Ensemble, rows: Codes, stop_around: float | None = None) -> tuple[Floats, Floats]:
        """As a predictor goes about it: each file is decoded once, and faces are scored in batches."""
        parts = []
        for start in range(0, len(rows), MOST_FACES):
            faces = [self.files.faces(row, ensemble.needs.bits_by_modality) for row in rows[start : start + MOST_FACES]]
            parts.append(ensemble.score(FacesInMemory(faces), np.arange(len(faces)), stop_around))
        fused, members = map(np.concatenate, zip(*parts, strict=True))
        return fused, members

    def whole(self, name: str, predictor: pad.Predictor, scores: Floats | None = None) -> Result:
        ensemble = predictor.ensemble
        ms, _ = fastest(partial(self.scores, ensemble), self.sample)
        scores = self.scores(ensemble, self.rows)[0] if scores is None else scores
        return Result(name, ms, sum(member.flops for member in ensemble.members), scores, predictor.threshold)

    def cascade(self, name: str, predictor: pad.Predictor) -> Result:
        ensemble, threshold = predictor.ensemble, predictor.threshold
        ms, (fused, members) = fastest(partial(self.scores, ensemble, stop_around=threshold), self.rows, rounds=1)
        flops = np.mean(~np.isnan(members), axis=0) @ [member.flops for member in ensemble.members]
        return Result(name, ms, flops, fused, threshold)

    def students(self) -> Iterator[Result]:
        workspace = self.workspace
        for name, record in Roster(workspace).all().items():
            if record.origin == "distilled" and not record.is_stale(workspace.splits.dataset()):
                facts, val = record.facts(), val_scores(workspace, [record], held_out(workspace, [record]))
                scorer = onnx_scorer(name, record.graphs(workspace)[0], facts.views)
                scores = member_scores(workspace, [record], self.split)[self.rows, 0]
                flops = facts.flops
                threshold = eer_threshold(val.scores[:, 0], val.is_attack)
                yield Result(f"student {name}, ONNX", self.member_ms(scorer), flops, scores, threshold)

    def member_ms(self, scorer: Scorer) -> float:
        return fastest(lambda rows: score_rows([scorer], self.files, rows, "timing"), self.sample)[0]

    def accuracy_lines(self, results: list[Result], metric: Metric) -> list[str]:
        rows = []
        for each in results:
            figures = measure(each.scores, self.is_attack, metric, each.threshold)
            errors = int(np.count_nonzero((each.scores >= each.threshold) != self.is_attack))
            speed = [f"{each.ms:.1f}", f"{results[0].ms / each.ms:.1f}x", f"{each.flops / 1e9:.2f}"]
            rates = map(percent, (figures.metric, figures.apcer, figures.bpcer, figures.acer))
            rows.append([each.name, *speed, *rates, errors])
        title = f"{self.split.name}, {len(self.rows):,} images"
        return table([title, "ms", "speed-up", "GFLOPs", str(metric), "APCER", "BPCER", "ACER", "errors"], rows)

    def cdcn_lines(self, in_torch: Ensemble, fp32: Ensemble, int8: Ensemble) -> list[str]:
        rows = []
        for column, member in enumerate(int8.members):
            record = Roster(self.workspace)[member.name]
            if isinstance(record, Trained) and record.recipe.network.name == "cdcn":
                twin = torch.inference_mode()(plain_twin(record.network(self.workspace)))
                plain = Scorer(member.views, lambda views, twin=twin: twin(torch.from_numpy(views)).numpy())
                times = [self.member_ms(each) for each in (plain, *(e.scorers[column] for e in (in_torch, fp32, int8)))]
                rows.append([member.name, *(f"{ms:.1f}" for ms in times), f"{times[0] / times[-1]:.1f}x"])
        return table(["ms an image", "plain PyTorch", "PyTorch", "ONNX", "ONNX int8", "int8 against plain"], rows)


def fastest[Outcome](work: Callable[[Codes], Outcome], rows: Codes, rounds: int = ROUNDS) -> tuple[float, Outcome]:
    """Milliseconds for each row, and the work's result."""
    work(rows[:2])
    seconds = []
    for _ in range(rounds):
        started = time.perf_counter()
        result = work(rows)
        seconds.append(time.perf_counter() - started)
    return 1000 * min(seconds) / len(rows), result


def main(
    folder: Annotated[Path, typer.Argument(metavar="WORKSPACE")],
    split: Annotated[str | None, typer.Option(help="By default, the only test split.")] = None,
    timed: Annotated[int, typer.Option(min=2, help="Images to time on, and to check parity on.")] = 32,
    keep_fp32: Annotated[str, typer.Option(metavar="A,B", help="Members that int8 leaves as they are.")] = "",
) -> None:
    pad.show_progress()
    workspace = pad.Workspace(folder)
    fusion, bench = usable_fusion(workspace), Bench(workspace, workspace.splits.select_test(split).labelled(), timed)
    cached = fused_scores(workspace, fusion, bench.split)[bench.rows]

    def exported(**options: Any) -> pad.Predictor:
        with tempfile.TemporaryDirectory() as bundle:
            pad.export(workspace, bundle, pad.ExportOptions(parity_samples=timed, **options))
            return pad.Predictor(bundle)

    in_torch = pad.Predictor(workspace, device="cpu")
    fp32, int8 = exported(), exported(int8=True, keep_fp32=comma_separated(keep_fp32))
    results = [
        # Export has checked that the fp32 graphs give PyTorch's scores, so the cached ones serve for both.
        bench.whole("full, ONNX", fp32, cached),
        bench.whole("full, PyTorch", in_torch, cached),
        bench.whole("int8", int8),
        bench.cascade("cascade", fp32),
        bench.cascade("int8 cascade", int8),
        *bench.students(),
    ]
    print(f"{fusion.name} fusion of {', '.join(fusion.members)}; {os.cpu_count()} cores; thresholds at val's EER\n")
    print(*bench.accuracy_lines(results, fusion.metric), "", sep="\n")
    print(*bench.cdcn_lines(in_torch.ensemble, fp32.ensemble, int8.ensemble), sep="\n")


if __name__ == "__main__":
    typer.run(main)
