"""Every strategy in the recipe folder, through the package's interface."""

import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pad_ensemble.core.errors import PadError
from pad_ensemble.fusion import FittedFusion, FusionRecipe, ValScores, fit_fusion, out_of_fold, refit_without_each
from pad_ensemble.fusion.normalisers import NORMALISERS
from pad_ensemble.metrics import Metric, auc, probability
from pad_ensemble.metrics.steady import steady_value
from pad_ensemble.recipes.files import built_in, read_recipe

METRIC = Metric(fpr=0.02)
every_strategy = pytest.mark.parametrize("strategy", built_in("fusion"))
normalisations = st.sampled_from(sorted(NORMALISERS))


def recipe(strategy, **changes):
    return FusionRecipe.checked(read_recipe(built_in("fusion")[strategy]) | changes, strategy)


def val_of(scores, is_attack, subjects=None, scale="raw"):
    width = scores.shape[1]
    return ValScores(tuple(f"m{column}" for column in range(width)), (scale,) * width, scores, is_attack, subjects)


def generated(skills, count=400, seed=0, subject_count=8):
    """Members whose classes lie `skills` standard deviations apart."""
    rng = np.random.default_rng(seed)
    is_attack = rng.permutation(count) % 2 == 0
    scores = rng.normal(size=(count, len(skills))) + np.outer(is_attack - 0.5, skills)
    return val_of(scores, is_attack, np.arange(count) % subject_count)


@every_strategy
def test_a_recipe_describes_itself_and_survives_json(strategy):
    built = recipe(strategy)
    assert built.description
    assert FusionRecipe.checked(json.loads(built.model_dump_json()), "json") == built


@pytest.mark.parametrize(
    ("strategy", "changes", "cause"),
    [
        ("mean", {"k": 3}, "Unknown mean key 'k'"),
        ("main-aux", {"exakt": True}, "Did you mean 'exact'"),
        ("main-aux", {"confident": [0.3]}, "must be below"),
        ("pso-topk", {"k": 0}, "k: should be at least 1"),
        ("stack", {"normalise": "z-score"}, "normalise: .*min-max"),
    ],
)
def test_a_bad_recipe_is_refused(strategy, changes, cause):
    with pytest.raises(PadError, match=cause):
        recipe(strategy, **changes)


@every_strategy
@pytest.mark.parametrize("normalise", NORMALISERS)
def test_a_fusion_is_one_function_in_a_batch_alone_and_from_json(strategy, normalise):
    val, test = generated([2, 2, 2]), generated([2, 2, 2], count=1_000, seed=1)
    fusion = fit_fusion(recipe(strategy, normalise=normalise), val, METRIC, 0)
    fused = fusion.apply(test.scores)
    restored = FittedFusion.checked(json.loads(json.dumps(fusion.model_dump(mode="json"))), "json")

    assert auc(fused, test.is_attack) > 0.9
    assert np.array_equal(restored.apply(test.scores), fused)
    assert [fusion.apply(row[None])[0] for row in test.scores[:10]] == pytest.approx(fused[:10], abs=1e-14)
    assert fusion.apply(test.scores[:0]).shape == (0,)
    assert sum(fusion.weights().values()) == pytest.approx(1)
    assert fusion.describe()
    assert sum(fusion.branch_counts(test.scores).values()) == (1_000 if strategy == "main-aux" else 0)
    # Far beyond val's range, nothing saturates.
    assert len(np.unique(fusion.apply(test.scores * 1_000))) == 1_000


@every_strategy
@settings(derandomize=True, deadline=None, max_examples=6)
@given(st.lists(st.floats(0, 5), min_size=1, max_size=5), normalisations, st.integers(0, 99))
def test_the_order_of_rows_members_and_subjects_does_not_matter(strategy, skills, normalise, seed):
    val, rng = generated(skills, count=120, seed=seed), np.random.default_rng(seed)
    shuffled = val.rows(rng.permutation(120)).only(rng.permutation(val.members).tolist())
    shuffled = replace(shuffled, subjects=rng.permutation(8)[shuffled.subjects])
    chosen = recipe(strategy, normalise=normalise)

    first, second = (fit_fusion(chosen, each, METRIC, 0) for each in (val, shuffled))

    assert second.members == shuffled.members
    assert second.apply(val.only(second.members).scores) == pytest.approx(first.apply(val.scores), abs=1e-9)


@every_strategy
@settings(derandomize=True, deadline=None, max_examples=12)
@given(st.data(), normalisations, st.sampled_from(["probability", "raw"]))
def test_any_scores_fuse_to_a_probability(strategy, data, normalise, scale):
    values = st.floats(0, 1) if scale == "probability" else st.floats(-1e30, 1e30)
    rows = st.lists(st.tuples(values, values), min_size=2, max_size=12, unique=True).map(np.array)
    scores, unseen = data.draw(rows), data.draw(rows)
    val = val_of(scores, np.arange(len(scores)) % 2 == 0, scale=scale)
    fused = fit_fusion(recipe(strategy, normalise=normalise), val, METRIC, 0).apply(np.vstack([scores, unseen]))
    assert ((fused >= 0) & (fused <= 1)).all()


@every_strategy
@pytest.mark.parametrize("case", ["alone", "twice", "beside a constant"])
def test_one_useful_member_keeps_its_ranking(strategy, case):
    val = generated([3])
    others = {"alone": [], "twice": [val.scores], "beside a constant": [np.full_like(val.scores, 7)]}[case]
    val = val_of(np.hstack([val.scores, *others]), val.is_attack)
    fusion = fit_fusion(recipe(strategy), val, METRIC, 0)
    # main-aux moves its hard cases down to 0.1.
    slack = 0.02 if strategy == "main-aux" else 1e-12
    assert auc(fusion.apply(val.scores), val.is_attack) == pytest.approx(
        auc(val.scores[:, 0], val.is_attack), abs=slack
    )
    assert any("constant on val: m1" in note for note in fusion.describe()) == (case == "beside a constant")


@every_strategy
def test_separable_val_stays_separable_and_untied(strategy):
    val = generated([30, 20, 25], subject_count=2)
    fused = fit_fusion(recipe(strategy), val, METRIC, 0).apply(val.scores)
    assert METRIC.value(fused, val.is_attack) == 1
    assert steady_value(out_of_fold(recipe(strategy), val, METRIC, 0), val.is_attack, METRIC) == 1
    assert len(np.unique(fused)) == len(fused)


@pytest.mark.parametrize("job", [fit_fusion, out_of_fold, refit_without_each])
def test_val_with_nothing_to_learn_is_refused(job):
    val = generated([2, 2])
    with pytest.raises(PadError, match="Val has no live samples"):
        job(recipe("auto"), val.rows(val.is_attack), METRIC, 0)
    with pytest.raises(PadError, match=r"constant for every member \(m0, m1\)"):
        job(recipe("auto"), replace(val, scores=np.ones_like(val.scores)), METRIC, 0)


@pytest.mark.parametrize(
    ("row", "cause"), [([0.5, np.nan], "'m1' .* NaN"), ([1.5, 0.5], "'m0' .* scale='raw'"), ([0.5], "one column")]
)
def test_bad_scores_are_refused_by_member(row, cause):
    val = generated([2, 2])
    fusion = fit_fusion(recipe("mean"), val_of(probability(val.scores), val.is_attack, scale="probability"), METRIC, 0)
    with pytest.raises(PadError, match=cause):
        fusion.apply([row])


def test_k_above_the_number_of_members_uses_them_all():
    fusion = fit_fusion(recipe("pso-topk", k=9), generated([2, 2]), METRIC, 0)
    assert list(fusion.weights()) == ["rank 1", "rank 2"]
    assert "k = 9" in fusion.describe()[-1]


@pytest.mark.parametrize("strategy", ["weighted", "greedy", "stack", "auto", "main-aux"])
@pytest.mark.parametrize("metric", [METRIC, Metric.parse("eer")], ids=str)
def test_the_strong_member_gets_the_most_weight(strategy, metric):
    weights = fit_fusion(recipe(strategy, normalise="min-max"), generated([0.3, 4, 0.3]), metric, 0).weights()
    assert weights["m1"] > 0.5


def test_searched_weights_are_seeded_and_no_worse_on_val_than_any_member():
    val = generated([1, 3, 2, 0.5])
    fusion = fit_fusion(recipe("weighted"), val, METRIC, 3)
    assert fusion == fit_fusion(recipe("weighted"), val, METRIC, 3) != fit_fusion(recipe("weighted"), val, METRIC, 4)
    best_member = max(METRIC.value(scores, val.is_attack) for scores in val.scores.T)
    assert METRIC.value(fusion.apply(val.scores), val.is_attack) >= best_member


def test_auto_keeps_equal_weights_for_equal_members():
    fusion = fit_fusion(recipe("auto"), generated([2, 2, 2, 2], count=2_000), METRIC, 0)
    assert list(fusion.weights().values()) == [0.25] * 4
    assert fusion.describe()[0].startswith("Chose the simple mean")


def test_auto_learns_weights_where_copies_of_one_member_drown_another():
    val, test = (generated([2.5, 2.5], count=4_000, seed=seed) for seed in (0, 1))
    val, test = (val_of(each.scores[:, [0] + [1] * 9], each.is_attack) for each in (val, test))
    auto, mean = (fit_fusion(recipe(name), val, METRIC, 0) for name in ("auto", "mean"))
    assert auto.weights()["m0"] == pytest.approx(0.5, abs=0.1)
    assert (
        METRIC.cost(auto.apply(test.scores), test.is_attack) < METRIC.cost(mean.apply(test.scores), test.is_attack) / 2
    )


def test_the_out_of_fold_figure_exposes_overfitting():
    noise, metric = generated([0] * 30, count=100), Metric.parse("auc")
    fitted = metric.value(fit_fusion(recipe("stack"), noise, metric, 0).apply(noise.scores), noise.is_attack)
    assert steady_value(out_of_fold(recipe("stack"), noise, metric, 0), noise.is_attack, metric) < 0.6 < fitted


def test_a_tiny_val_has_no_out_of_fold_figure():
    val = generated([3, 3], count=6)
    assert out_of_fold(recipe("auto"), val, METRIC, 0) is None
    assert "too small" in fit_fusion(recipe("auto"), val, METRIC, 0).describe()[0]


@every_strategy
def test_leaving_a_member_out_equals_fitting_on_the_others(strategy):
    val = replace(generated([1, 2, 3]), subjects=None)
    refits, others = dict(refit_without_each(recipe(strategy), val, METRIC, 0)), val.only(["m0", "m2"])
    assert list(refits) == [None, "m0", "m1", "m2"]
    assert refits["m1"].tolist() == fit_fusion(recipe(strategy), others, METRIC, 0).apply(others.scores).tolist()


@pytest.mark.skipif("PAD_ENSEMBLE_DATA" not in os.environ, reason="PAD_ENSEMBLE_DATA does not name the real scores")
def test_auto_halves_the_best_members_misses_on_real_unequal_members():
    folder, metric = Path(os.environ["PAD_ENSEMBLE_DATA"], "casia-fasd-scores"), Metric(fpr=0.01)
    val, test = (
        val_of(
            table.iloc[:, 3:].to_numpy(), table.label.eq("attack").to_numpy(), table.subject.to_numpy(), "probability"
        )
        for table in (pd.read_csv(folder / "val.csv"), pd.read_csv(folder / "test.csv"))
    )
    best = np.argmin([metric.cost(scores, val.is_attack) for scores in val.scores.T])
    fused = fit_fusion(recipe("auto"), val, metric, 0).apply(test.scores)
    assert metric.cost(fused, test.is_attack) <= metric.cost(test.scores[:, best], test.is_attack) / 2
