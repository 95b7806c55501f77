"""`distill`: one member taught by the current fusion, for contests that allow a single model."""

from dataclasses import replace
from pathlib import Path

from pad_ensemble.core.arrays import Floats
from pad_ensemble.core.errors import PadError
from pad_ensemble.fusion.logistic import fit_logistic
from pad_ensemble.members.fused import fitted_on, fused_scores
from pad_ensemble.members.fusions import usable_fusion
from pad_ensemble.members.jobs import TrainOptions, plan_job
from pad_ensemble.members.making import make_members
from pad_ensemble.members.member import Member
from pad_ensemble.members.runs import Plan
from pad_ensemble.metrics import logit, probability
from pad_ensemble.recipes.files import recipe_name
from pad_ensemble.workspace import Workspace
from pad_ensemble.workspace.selections import Selection


def distill(
    workspace: Workspace, student: str | Path, name: str | None = None, options: TrainOptions | None = None
) -> Member:
    """Train one member on the current fusion's scores. It may well do no better than training alone."""
    options = options or TrainOptions()
    if options.folds or options.by:
        raise PadError("A student has no folds, since its teacher has learnt from every one of them.")
    job = plan_job(workspace, student, name or f"{recipe_name(student)}-student", options)
    teacher = teacher_probabilities(workspace, Plan(workspace, job).train, options.device)
    return make_members(workspace, [replace(job, teacher=teacher)])[0]


def teacher_probabilities(workspace: Workspace, train: Selection, device: str | None = None) -> Floats:
    """A soft label for each row of train. Fused scores need not be calibrated, so that is done first."""
    fusion = usable_fusion(workspace)
    val = fitted_on(workspace, fusion)
    on_val, on_train = (logit(fused_scores(workspace, fusion, each, device)) for each in (val, train))
    (slope,), offset = fit_logistic(on_val[:, None], val.is_attack)
    # No temperature: softening every label acts as label smoothing, which makes thresholds carry over worse.
    return probability(slope * on_train + offset)[train.sample_of_row]
