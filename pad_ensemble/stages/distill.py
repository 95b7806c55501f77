"""Distillation: one member taught by the current fusion, for contests that allow a single model."""

from dataclasses import replace
from pathlib import Path

from pad_ensemble.core.arrays import Floats
from pad_ensemble.data.manifest import attack_flags
from pad_ensemble.fusion.logistic import fit_logistic
from pad_ensemble.metrics import logit, probability
from pad_ensemble.recipes.files import recipe_name
from pad_ensemble.stages.fuse import fused_scores
from pad_ensemble.stages.jobs import TrainOptions, plan_job
from pad_ensemble.stages.train import run_job
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.records import MemberRecord


def distill(
    workspace: Workspace, student: str | Path, name: str | None = None, options: TrainOptions | None = None
) -> MemberRecord:
    options = options or TrainOptions()
    job = plan_job(workspace, student, name or f"{recipe_name(student)}-student", options)
    return run_job(workspace, replace(job, teacher=teacher_probabilities(workspace, options.device)))


def teacher_probabilities(workspace: Workspace, device: str | None = None) -> Floats:
    """A soft label for each sample of train. Fused scores need not be calibrated, so that is done first."""
    fusion, splits = workspace.fusion(), workspace.splits
    val, train = (logit(fused_scores(workspace, fusion, splits[name], device)) for name in ("val", "train"))
    (slope,), offset = fit_logistic(val[:, None], attack_flags(splits.samples(splits["val"])))
    # No temperature: softening every label acts as label smoothing, which makes thresholds carry over worse.
    return probability(slope * train + offset)
