import numpy as np
import pytest

from pad_ensemble.core.errors import PadError
from pad_ensemble.fusion import ValScores, fit_fusion
from pad_ensemble.inference.cascade import Cascade
from pad_ensemble.inference.operating_point import OperatingPoint
from pad_ensemble.metrics import Metric, eer_threshold, probability
from pad_ensemble.recipes.fusions import load_fusion_recipe

SCORES = np.array([0.1, 0.2, 0.3, 0.6, 0.4, 0.7, 0.8, 0.9])
IS_ATTACK = np.arange(8) >= 4
MEMBERS, COSTS = ("slow", "quick", "middling"), (100, 1, 10)


@pytest.mark.parametrize(
    ("text", "threshold"),
    [
        ("EER", 0.5),
        ("apcer=0", 0.35),
        ("apcer=0.25", 0.65),
        ("bpcer=0", 0.65),
        ("bpcer = 0.25", 0.35),
        ("threshold=0.123", 0.123),
    ],
)
def test_operating_points(text, threshold):
    assert OperatingPoint.parse(text).threshold(SCORES, IS_ATTACK) == pytest.approx(threshold)


def test_a_target_is_met_among_ties_and_flagged_where_it_cannot_be_measured(caplog):
    tied = np.full(8, 0.5)
    assert OperatingPoint.parse("apcer=0.01").threshold(tied, IS_ATTACK) <= 0.5
    assert "takes 100 attack samples" in caplog.text
    assert OperatingPoint.parse("bpcer=0").threshold(tied, IS_ATTACK) > 0.5


@pytest.mark.parametrize("text", ["apcer", "apcer=5", "apcer=1%", "bpcer=nan", "eer=0.1", "far=0.1"])
def test_malformed_operating_points(text):
    with pytest.raises(PadError, match="perating point"):
        OperatingPoint.parse(text)


def drawn(seed, count=2000):
    rng = np.random.default_rng(seed)
    is_attack = np.arange(count) % 2 == 1
    shared = np.where(is_attack, 3, -3) + 1.5 * rng.normal(size=count)
    return probability(shared[:, None] + rng.normal(size=(count, 3))), is_attack


def fitted(strategy, count=2000):
    scores, is_attack = drawn(0, count)
    val = ValScores(MEMBERS, ("probability",) * 3, scores, is_attack)
    fusion = fit_fusion(load_fusion_recipe(strategy, {}), val, Metric())
    return Cascade.fit(fusion, scores, COSTS), eer_threshold(fusion.apply(scores), is_attack)


@pytest.mark.parametrize("strategy", ["mean", "weighted", "pso-topk", "main-aux"])
def test_the_cascade_saves_work_and_keeps_decisions_on_new_samples(strategy):
    cascade, val_threshold = fitted(strategy)
    scores, _ = drawn(1)
    full = cascade.fusion.apply(scores)
    for threshold in (val_threshold, 0.8):
        fused, seen = cascade.replay(scores, threshold)
        slow, quick, middling = np.mean(~np.isnan(seen), axis=0)
        assert slow <= middling <= quick == 1
        # A searched rule may lean on the slow member, and then less can be foreseen without it.
        assert slow < (0.5 if strategy == "mean" else 1)
        assert np.mean((fused >= threshold) != (full >= threshold)) <= 0.003
        complete = ~np.isnan(seen).any(axis=1)
        np.testing.assert_array_equal(fused[complete], full[complete])


def test_a_tiny_val_gives_no_exits():
    cascade, threshold = fitted("mean", count=12)
    scores, _ = drawn(1)
    np.testing.assert_array_equal(cascade.replay(scores, threshold)[1], scores)
