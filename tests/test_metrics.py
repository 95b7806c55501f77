import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score, roc_curve

from pad_ensemble.core.errors import PadError
from pad_ensemble.metrics import (
    Metric,
    auc,
    bootstrap_intervals,
    eer,
    eer_threshold,
    logit,
    measure,
    pool_by_video,
    probability,
    tpr_at_fpr,
)
from pad_ensemble.metrics.bootstrap import excludes_zero
from pad_ensemble.metrics.roc import tally_of

SCORES = np.array([0.9, 0.8, 0.3, 0.1, 0.95, 0.9, 0.85, 0.5])
IS_ATTACK = np.arange(8) >= 4

# Few distinct values, so ties are common.
class_scores = st.lists(st.integers(0, 12), min_size=1, max_size=40)


def labelled(live, attack):
    return np.array([*live, *attack], dtype=float), np.arange(len(live) + len(attack)) >= len(live)


@pytest.mark.parametrize(
    ("fpr", "positive", "expected"),
    [
        (0.001, "attack", 0.25),  # The threshold is 0.9, and the attack that ties with it is missed.
        (0.25, "attack", 0.25),
        (0.5, "attack", 0.75),
        (0.75, "attack", 1.0),
        (0.25, "live", 0.5),  # The lowest attack is 0.5, with two live samples below it.
        (0.5, "live", 0.75),
    ],
)
def test_tpr_follows_the_challenges_rule(fpr, positive, expected):
    assert tpr_at_fpr(SCORES, IS_ATTACK, fpr, positive) == expected


def test_auc_and_eer_by_arithmetic():
    assert auc(SCORES, IS_ATTACK) == (4 + 3.5 + 3 + 2) / 16
    assert eer(SCORES, IS_ATTACK) == 0.25
    assert eer_threshold(SCORES, IS_ATTACK) == pytest.approx(0.825)
    assert Metric.parse("acer").value(SCORES, IS_ATTACK) == 0.25


def test_constant_scores_are_at_chance():
    scores = np.full(8, 0.3)
    assert (auc(scores, IS_ATTACK), eer(scores, IS_ATTACK)) == (0.5, 0.5)
    assert tpr_at_fpr(scores, IS_ATTACK, 0.5, "attack") == 0


@settings(derandomize=True, deadline=None, max_examples=60)
@given(class_scores, class_scores, st.sampled_from([0.01, 0.1, 0.3, 0.75]), st.sampled_from(["attack", "live"]))
def test_figures_agree_with_scikit_learn(live, attack, fpr, positive):
    scores, is_attack = labelled(live, attack)
    is_positive, signed = (is_attack, scores) if positive == "attack" else (~is_attack, -scores)
    false_rates, true_rates, _ = roc_curve(is_positive, signed, drop_intermediate=False)
    negatives = (~is_positive).sum()
    expected_tpr = true_rates[np.rint(false_rates * negatives) < max(1, int(fpr * negatives))][-1]

    assert tpr_at_fpr(scores, is_attack, fpr, positive) == pytest.approx(expected_tpr)
    assert tally_of(scores, is_attack)[1].tpr_at_fpr(fpr, positive) == pytest.approx(expected_tpr)
    assert auc(scores, is_attack) == pytest.approx(roc_auc_score(is_attack, scores))
    assert eer(scores, is_attack) == pytest.approx(np.interp(1, false_rates + true_rates, false_rates))


def test_the_threshold_separates_neighbouring_floats():
    scores = [0.5, np.nextafter(0.5, 1)]
    assert scores[0] < eer_threshold(scores, [False, True]) <= scores[1]


def test_decisions_by_attack_type():
    types = ["", "", "", "", "print", "print", "replay", "replay"]
    figures = measure(SCORES, IS_ATTACK, Metric.parse("acer"), threshold=0.8, attack_types=types)
    assert figures.apcer_by_type == {"print": 0, "replay": 0.5}
    assert (figures.apcer, figures.apcer_worst) == (0.25, 0.5)
    assert figures.bpcer == 0.5  # The live sample exactly on the threshold is called an attack.
    assert figures.acer == figures.metric == 0.375


@pytest.mark.parametrize(
    ("scores", "is_attack", "cause"),
    [
        ([0.1, 0.2], [True, True], "no live samples"),
        ([0.1, 0.2], [False, False], "no attack samples"),
        ([0.1, np.nan], [False, True], "NaN"),
        ([0.1, 0.2, 0.3], [False, True], "one score per label"),
    ],
)
def test_what_cannot_be_measured_is_refused(scores, is_attack, cause):
    with pytest.raises(PadError, match=cause):
        auc(scores, is_attack)


def test_metrics_are_parsed_and_printed():
    metric = Metric.parse("TPR@FPR=1e-4", "live")
    assert (str(metric), metric.positive) == ("TPR@FPR=0.0001", "live")
    assert Metric.parse() == Metric(name="tpr", fpr=0.005, positive="attack")
    assert Metric.parse("auc").cost(SCORES, IS_ATTACK) == 3.5 / 16
    assert Metric.parse("eer").cost(SCORES, IS_ATTACK) == 0.25


@pytest.mark.parametrize(
    ("text", "cause"), [("aucc", "Did you mean 'auc'"), ("tpr@fpr=5", "less than 1"), ("tpr@fpr=low", "number")]
)
def test_a_bad_metric_is_refused(text, cause):
    with pytest.raises(PadError, match=cause):
        Metric.parse(text)


def test_too_few_negatives_earn_a_caveat():
    assert "at least 200 live samples and there are 199" in Metric().caveat(np.arange(500) >= 199)
    assert Metric().caveat(np.arange(500) >= 200) is None
    assert Metric(positive="live").caveat(np.arange(500) >= 199) is None


def test_logits_and_probabilities_keep_their_order_at_the_extremes():
    assert probability(logit([0.001, 0.5, 0.75])) == pytest.approx([0.001, 0.5, 0.75])
    assert logit([0, 0.75, 1]) == pytest.approx([-16.69, np.log(3), 16.69], abs=0.01)
    assert (np.diff(logit([0, 1e-300, 1e-30, 1e-29, 1 - 1e-15, 1])) > 0).all()
    assert (np.diff(probability([-1e6, -1e3, -40, 40, 40.001, 1e3, 1e6])) > 0).all()


def test_frames_pool_into_videos():
    videos = np.array([7, 2, 7])
    assert pool_by_video([0.2, 0.9, 0.4], videos) == pytest.approx([0.9, 0.3])
    assert pool_by_video([[1, 2], [3, 4], [5, 8]], videos).tolist() == [[3, 4], [3, 5]]


@pytest.mark.parametrize("by_subject", [False, True])
@pytest.mark.parametrize("positive", ["attack", "live"])
def test_intervals_match_a_plain_bootstrap(by_subject, positive):
    rng = np.random.default_rng(0)
    subjects, is_attack = np.repeat(np.arange(30), 30), rng.random(900) < 0.5
    scores = 2 * is_attack + rng.normal(size=900) + rng.normal(size=30)[subjects] * is_attack
    metric = Metric(fpr=0.1, positive=positive)
    units = np.arange(900).reshape(30 if by_subject else 900, -1)
    resamples = (rng.choice(units, len(units)).ravel() for _ in range(500))
    draws = [measure(scores[rows], is_attack[rows], metric, threshold=1) for rows in resamples]

    intervals = bootstrap_intervals(scores, is_attack, metric, 1, groups=subjects if by_subject else None)

    assert set(intervals) == {"metric", "auc", "eer", "apcer", "apcer_worst", "bpcer", "acer"}
    for name, interval in intervals.items():
        low, high = np.quantile([getattr(draw, name) for draw in draws], [0.025, 0.975])
        assert interval == pytest.approx((low, high), abs=0.15 * (high - low)), name


def test_one_person_of_each_class_without_an_error_proves_little():
    intervals = bootstrap_intervals(IS_ATTACK * 1.0, IS_ATTACK, Metric(), 0.5, groups=IS_ATTACK * 1)
    assert [*intervals["metric"], *intervals["acer"]] == pytest.approx([0.025, 1, 0, 0.975])


def test_a_difference_of_rounding_is_not_clear():
    assert not excludes_zero(np.full(100, 0.3 - (0.1 + 0.2)))
