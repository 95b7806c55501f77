"""Fitting BatchNorm's statistics to the weights as they are now.

The running averages trail the weights. After a few steps they are still mostly the starting values, and a member that
scores with those gives every face the same score.
"""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from pad_ensemble.nn.classifier import Classifier
from pad_ensemble.training.devices import autocast


def refit_batch_norms(member: Classifier, batches: Iterable[Tensor], precision: str) -> None:
    """The statistics become the plain mean over `batches` of images. Frozen layers keep theirs."""
    momenta = {
        norm: norm.momentum for norm in member.train().modules() if isinstance(norm, _BatchNorm) and norm.training
    }
    # Dropout stays off, as it will be in scoring.
    member.eval()
    with torch.no_grad():
        for count, images in enumerate(batches if momenta else (), start=1):
            for norm in momenta:
                norm.training, norm.momentum = True, 1 / count
            with autocast(precision, images.device):
                member.outputs(images)
    for norm, momentum in momenta.items():
        norm.momentum = momentum
    member.train()
