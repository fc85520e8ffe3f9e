"""The logistic model that tells recent rows from those of all time."""

import numpy as np
from scipy import special

import onmoe
from onmoe.core import coverage
from onmoe.core.encoding.inputs import NOW, PAST
from tests.kernels.lessons import assert_close, assert_moved, at_least, lessons, tune, warm


def stepped(weights, s, gains, which, label):
    """One normalised step up the log likelihood."""
    inputs = s.dense_inputs(which)
    error = label - special.expit(weights @ inputs)
    return weights + s.coverage.rate * error * gains * inputs / s.encoded[which]["energy"]


def test_it_steps_toward_the_new_row_and_away_from_a_sampled_one(task):
    model = tune(warm(task), coverage={"rate": 0.7, "fresh_share": 1.0})
    taught = (
        x
        for x in lessons(task, 60, model)
        if (x.after.coverage_weights != x.before.coverage_weights).any()
    )
    for before, after, *_ in at_least(5, taught):
        halfway = stepped(before.coverage_weights, after, before.gains, NOW, 1)
        expected = stepped(halfway, after, before.gains, PAST, 0)
        assert_moved(before.coverage_weights, after.coverage_weights, expected)
        is_uncovered, share = halfway @ after.dense_inputs(PAST) < -1, before.coverage.uncovered
        assert_close(after.coverage.uncovered, share + (is_uncovered - share) / 128, 1e-6)


def test_the_rows_marked_absent_are_those_of_a_region_that_has_gone():
    X = np.random.default_rng(0).normal(size=(12_000, 2))
    X[:2000, 0] += 6
    model = onmoe.MoERegressor(seed=1, memory=1024)
    model.learn_many(X, X[:, 1])
    state = model.engine.state
    sampled = state.count("memory", "sampled")
    is_old = state["memory_rows"]["number"][1024:][:sampled] < 2000
    is_absent = state["absent_rows"][:sampled] > 0
    assert is_absent.sum() > coverage.FEW_ABSENT
    assert is_old[is_absent].mean() > 0.9
