"""Scores from before a change to scoring never meet scores from after it."""

import numpy as np
import pytest
import torch
from steps import submitted

import pad_ensemble as pad
from pad_ensemble.imaging.crops import scoring_views
from pad_ensemble.imaging.faces import Box, Face
from pad_ensemble.imaging.views import SCORING_VERSION, Views
from pad_ensemble.inference.measures import measure_face
from pad_ensemble.members import member as member_module
from pad_ensemble.nn.classifier import Classifier
from pad_ensemble.recipes.member import Score

FACE = Face((np.arange(50 * 40 * 3).reshape(50, 40, 3) ** 2 % 251).astype(np.uint8), Box(5, 8, 35, 44))
VIEWS = [
    Views(kind="patch", size=16, grid=3),
    Views(kind="patch", size=48, grid=2, flip=True),
    Views(kind="patch", size=8, grid=3, anchor="bottom-right"),
    Views(kind="resize", size=24, margin=0.1, hide_face=True),
]
# What each version of scoring gives. If today's differs, raise SCORING_VERSION and add an entry.
SAMPLES = {
    1: {
        "views": [118.459, 117.962, 116.64, 37.8873],
        "heads": [6.28367, 2.86029, 79.8948],
        "measures": [30, 1.2, 117.263, 0, 0.180372, 1.06064, 0.93919, 1.07935],
    }
}


class Ramp(torch.nn.Module):
    def forward(self, images):
        return {"map": images[:, :1], "classes": images.mean(dim=(2, 3))}


def test_views_are_those_of_this_version():
    views = [scoring_views(each, {"rgb": FACE}) for each in VIEWS]
    sample = [np.average(each, weights=np.arange(each.size).reshape(each.shape) % 7) for each in views]
    assert sample == pytest.approx(SAMPLES[SCORING_VERSION]["views"], rel=1e-4)


def test_score_heads_are_those_of_this_version():
    views, outputs = (
        torch.tensor(scoring_views(VIEWS[0], {"rgb": FACE})),
        {"classes": "classes", "live-map": "map", "cue": "map"},
    )
    sample = [
        Classifier(Ramp(), Score(kind=kind, output=output), [255])(views).sum().item()
        for kind, output in outputs.items()
    ]
    assert sample == pytest.approx(SAMPLES[SCORING_VERSION]["heads"], rel=1e-4)


def test_quality_measures_are_those_of_this_version():
    assert measure_face(FACE.tight()) == pytest.approx(SAMPLES[SCORING_VERSION]["measures"], rel=1e-4)


def test_another_version_of_scoring_puts_fusions_out_of_date(workspace, monkeypatch):
    monkeypatch.setattr(member_module, "SCORING_VERSION", SCORING_VERSION + 1)
    with pytest.raises(pad.PadError, match="out of date"):
        submitted(workspace)
    assert [member.scored for member in pad.status(workspace).members] == [[]] * 3
