"""The parts of fusion, against arithmetic and against scikit-learn."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from steps import imported

import pad_ensemble as pad
from pad_ensemble.core.errors import PadError
from pad_ensemble.fusion import FittedFusion, ValScores, check_direction, fit_fusion, plain_mean
from pad_ensemble.fusion.logistic import fit_logistic
from pad_ensemble.fusion.normalisers import NORMALISERS, MinMax, Normalised, Rank
from pad_ensemble.fusion.objective import Objective
from pad_ensemble.fusion.sampling import held_out_folds, thinned
from pad_ensemble.fusion.strategies.main_aux import MainAuxRule
from pad_ensemble.fusion.strategies.pso_topk import RankWeights
from pad_ensemble.fusion.weights import MemberWeights
from pad_ensemble.metrics import Metric, logit, probability
from pad_ensemble.recipes.fusions import load_fusion_recipe

MEMBERS = ("a", "b", "c")


def as_normalised(rows, are_logits=False):
    table = np.array(rows, dtype=float)
    return Normalised(MEMBERS, table, table, are_logits)


def noisy_members(count, skills):
    rng = np.random.default_rng(0)
    is_attack = rng.random(count) < 0.4
    return rng.normal(size=(count, len(skills))) + np.outer(is_attack, skills), is_attack


def test_member_weights_give_a_weighted_mean():
    rule = MemberWeights.of(MEMBERS, np.array([2.0, 1, 1]))
    assert rule.apply(as_normalised([[0.8, 0.4, 0.0]])) == pytest.approx([0.5], abs=1e-6)
    assert rule.apply(as_normalised([[np.log(9), 1, -1]], are_logits=True)) == pytest.approx([0.75], abs=1e-6)


def test_members_without_weight_still_break_ties():
    first, second = MemberWeights.of(MEMBERS, np.array([1.0, 0, 0])).apply(as_normalised([[1, 0.2, 0], [1, 0.3, 0]]))
    assert first < second


def test_rank_weights_follow_the_rank_and_not_the_member():
    fused = RankWeights(weights=(0.75, 0.25)).apply(as_normalised([[0.1, 0.8, 0.4], [0.4, 0.0, 0.8]]))
    assert fused == pytest.approx([0.7, 0.7], abs=1e-6)


def main_aux(exact):
    return MainAuxRule(main="a", auxiliaries=("b", "c"), near=0.2, confident=0.01, exact=exact, calibrations={})


@pytest.mark.parametrize(
    ("row", "branch", "expected"),
    [
        ([0.7, 0.6, 0.7], "hard case", 0.1),  # Although all agree.
        ([0.05, 0.995, 0.3], "auxiliary override", 1),
        ([0.9, 0.995, 0.001], "auxiliary override", 0),  # The more confident wins.
        ([0.9, 0.6, 0.7], "agreement", 1),
        ([0.4, 0.1, 0.3], "agreement", 0),
        ([0.35, 0.9, 0.3], "main score", 0.35),
        ([0.999, 0.1, 0.3], "main score", 0.999),  # The main member is no auxiliary.
    ],
)
def test_main_aux_branches(row, branch, expected):
    samples = as_normalised(logit([row]), are_logits=True)
    assert main_aux(exact=True).apply(samples) == pytest.approx([expected], abs=1e-12)
    assert main_aux(exact=False).apply(samples) == pytest.approx([expected], abs=1e-6)
    assert {name for name, count in main_aux(exact=True).branch_counts(samples).items() if count} == {branch}


def test_main_aux_keeps_the_order_within_a_band_unless_exact():
    rising = as_normalised(np.outer([-90, -89, -2, -0.5, 0.5, 2, 89, 90], np.ones(3)), are_logits=True)
    assert main_aux(exact=True).apply(rising).tolist() == [0, 0, 0, 0.1, 0.1, 1, 1, 1]
    assert (np.diff(main_aux(exact=False).apply(rising)) > 0).all()


def test_min_max_and_rank_by_arithmetic():
    scores, is_attack = np.array([2.0, 3, 4, 6, 10]), np.arange(5) > 2
    assert MinMax.fit(scores, "raw", is_attack).apply(scores) == pytest.approx([0, 1 / 8, 1 / 4, 1 / 2, 1], abs=2e-4)
    assert Rank.fit(scores, "raw", is_attack).apply(scores) == pytest.approx([0, 1 / 4, 1 / 2, 3 / 4, 1], abs=2e-4)


@pytest.mark.parametrize("kind", NORMALISERS)
@pytest.mark.parametrize("val", [[0.2, 0.4, 0.5, 0.7], [0.7, 0.5, 0.4, 0.2], [0.3] * 4, [0, 0, 1, 1]])
@pytest.mark.parametrize(
    ("scale", "rising"),
    [
        ("probability", [0, 1e-40, 1e-39, 1e-9, 0.2, 0.3, 0.9, 1 - 1e-12, 1]),
        ("raw", [-1e300, -1e9, -1e6 - 1, -1e6, 0.2, 0.3, 5, 1e6, 1e6 + 1, 1e300]),
    ],
)
def test_normalisers_rise_strictly_far_beyond_val(kind, val, scale, rising):
    normaliser = NORMALISERS[kind](np.array(val, dtype=float), scale, np.arange(4) > 1)
    assert (np.diff(normaliser.apply(np.array(rising))) > 0).all()


def test_logistic_regression_agrees_with_scikit_learn():
    features, is_attack = noisy_members(20_000, [1.0, 0.5])
    expected = LogisticRegression(alpha=0, class_weight="balanced", tol=1e-8).fit(features, is_attack)
    weights, offset = fit_logistic(features, is_attack)
    assert [*weights, offset] == pytest.approx([*expected.coef_[0], *expected.intercept_], abs=2e-3)


def test_logistic_weights_are_never_negative():
    weights, _ = fit_logistic(*noisy_members(2_000, [1.0, -1.0]))
    assert weights[0] > 0.8
    assert weights[1] == 0


@pytest.mark.parametrize("positive", ["attack", "live"])
@pytest.mark.parametrize("text", ["tpr@fpr=0.0001", "tpr@fpr=0.02", "auc", "eer", "acer"])
@pytest.mark.parametrize("decimals", [0, 12])
def test_the_objective_equals_a_loop_over_particles(text, positive, decimals):
    values, is_attack = noisy_members(1_500, [1, 2, 3, 4])
    values, metric = values.round(decimals), Metric.parse(text, positive)
    # Sixty-fourths multiply whole numbers exactly, so tied samples tie on both sides of the comparison.
    swarm = np.vstack([np.eye(4), np.random.default_rng(0).multinomial(64, [0.25] * 4, size=20) / 64])
    expected = [metric.cost(values @ weights, is_attack) for weights in swarm]

    objective = Objective(values, is_attack, metric)

    assert objective.metric_costs(swarm) == pytest.approx(expected, abs=1e-12)
    assert objective(swarm) == pytest.approx(expected, abs=1e-9)


def test_the_objective_prefers_the_wider_gap_between_perfect_candidates():
    values = np.array([[0, 0], [0.45, 0.1], [0.55, 0.9], [1, 1]])
    narrow, wide = Objective(values, np.arange(4) > 1, Metric())(np.eye(2))
    assert wide < narrow < 1e-9


def test_the_swarm_leaves_files_logging_and_random_state_alone(tmp_path):
    script = """
import logging, os, random, sys
import numpy as np
from pad_ensemble.fusion.objective import Objective
from pad_ensemble.fusion.strategies.weighted import Weighted
from pad_ensemble.metrics import Metric

def state():
    root, (_, keys, *position) = logging.getLogger(), np.random.get_state()
    return list(root.handlers), root.level, keys.tolist(), position, random.getstate(), os.environ.get("LOG_CFG")

assert not {"pyswarms", "scipy", "sklearn", "pandas", "torch"} & set(sys.modules)
logging.basicConfig(level=logging.ERROR)
before = state()
Weighted(particles=4, steps=2).search(Objective(np.eye(4), np.arange(4) > 1, Metric()), seed=1)
assert "pyswarms" in sys.modules and state() == before
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("subject_count", [2, 4, 13])
def test_folds_keep_subjects_whole(subject_count):
    subjects = np.repeat(np.arange(subject_count), 10)
    # Beyond two subjects, each holds one class only.
    is_attack = np.arange(20) % 2 == 0 if subject_count == 2 else subjects % 2 == 0
    folds = held_out_folds(is_attack, subjects)
    assert (np.sum(folds, axis=0) == 1).all()
    for held_out in folds:
        assert not set(subjects[held_out]) & set(subjects[~held_out])
        assert set(is_attack[~held_out]) == {False, True}


@pytest.mark.parametrize("subjects", [None, np.zeros(20, dtype=int), np.arange(20) // 10])
def test_folds_are_blocks_of_each_class_where_subjects_cannot_make_them(subjects):
    folds = held_out_folds(np.arange(20) >= 10, subjects)
    assert [np.flatnonzero(fold).tolist() for fold in folds] == [[i, i + 1, i + 10, i + 11] for i in range(0, 10, 2)]


def test_thinning_spares_the_rare_class():
    assert thinned(np.arange(11) >= 9, most_per_class=3).tolist() == [0, 3, 6, 9, 10]


def test_the_plain_mean_reads_raw_scores_as_logits():
    assert plain_mean(np.array([[0.25, np.log(3)]]), ("probability", "raw")) == pytest.approx([0.5])


def test_only_a_clearly_inverted_member_is_refused():
    scores, is_attack = noisy_members(300, [2, 0, -2])
    check_direction("good", scores[:, 0], is_attack)
    check_direction("useless", scores[:, 1], is_attack)
    with pytest.raises(PadError, match="'upside-down' looks inverted"):
        check_direction("upside-down", scores[:, 2], is_attack)


def test_a_stored_rule_must_match_its_members():
    normalisers = {"a": {"kind": "min-max", "scale": "raw", "low": 0, "high": 4}}
    stored = {"strategy": "mean", "members": ["a"], "notes": [], "normalisers": normalisers}
    fusion = FittedFusion.checked(stored | {"rule": {"weights": {"a": 1}}}, "fusion.json")
    assert fusion.apply([[2]]) == pytest.approx([0.5])
    with pytest.raises(PadError, match=r"fusion\.json: .* does not match the members"):
        FittedFusion.checked(stored | {"rule": {"weights": {"b": 1}}}, "fusion.json")


def unequal_members(skills):
    rng, is_attack = np.random.default_rng(0), np.arange(1000) % 2 == 1
    scores = probability(3 * rng.normal(np.outer(is_attack - 0.5, skills)))
    table = pd.DataFrame(scores, columns=[f"m{place}" for place in range(len(skills))])
    return table.assign(id=[f"s{row}" for row in range(1000)], label=np.where(is_attack, "attack", "live"))


@pytest.mark.parametrize("strategy", ["pso-topk", "main-aux"])
class TestChoosingMembers:
    def fused(self, tmp_path, strategy, skills, **options):
        imported(workspace := pad.Workspace(tmp_path / "work"), unequal_members(skills))
        return pad.fuse(workspace, strategy, options=pad.FuseOptions(**options))

    def test_far_weaker_ones_are_left_out_and_named(self, tmp_path, strategy):
        fusion = self.fused(tmp_path, strategy, [3.5, 0.5, 3.5, 0.8])
        assert fusion.members == ["m0", "m2"]
        assert re.search(r"Left out for an EER far above .*: m1 \(\d+\.\d%\), m3", fusion.notes[0])

    def test_equal_ones_all_stay(self, tmp_path, strategy):
        assert len(self.fused(tmp_path, strategy, [3, 3, 3, 3]).members) == 4

    def test_named_ones_all_stay(self, tmp_path, strategy):
        assert len(self.fused(tmp_path, strategy, [3.5, 0.5, 3.5], members=["m0", "m1", "m2"]).members) == 3

    def test_the_fusion_of_the_few_can_be_evaluated(self, tmp_path, strategy):
        self.fused(tmp_path, strategy, [3.5, 0.5, 3.5, 0.8])
        areas = {each.name: each.figures.auc for each in pad.evaluate(pad.Workspace(tmp_path / "work")).results}
        assert areas[strategy] > 0.99


def test_the_best_member_is_left_alone_where_any_partner_spoils_the_rule(tmp_path):
    table = unequal_members([4, 0])
    imported(
        workspace := pad.Workspace(tmp_path / "work"), table.assign(m1=probability(10 * logit(table["m1"].to_numpy())))
    )
    assert pad.fuse(workspace, "main-aux").members == ["m0"]


def test_auto_does_not_turn_a_member_down_for_one_odd_camera():
    rng, is_attack, cameras = np.random.default_rng(0), np.arange(2000) % 2 == 1, np.arange(2000) // 400
    logits = rng.normal(np.where(is_attack, 3, -3)[:, None], 1, (2000, 3))
    logits[cameras == 0, 0] = rng.normal(size=400)
    val = ValScores(("odd", "b", "c"), ("probability",) * 3, probability(logits), is_attack, cameras)
    weights = fit_fusion(load_fusion_recipe("auto", {}), val, Metric.parse("acer")).weights()
    assert weights["odd"] == pytest.approx(1 / 3)
