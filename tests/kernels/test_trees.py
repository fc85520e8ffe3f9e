"""The boosted trees: their scores, and each stage of growing one."""

import itertools

import numpy as np
import pytest
from scipy import special

from onmoe.core import boosting
from onmoe.core.boosting import DEPTH, LEAVES, TREES
from onmoe.jit.lanes import WIDTH
from tests.kernels.lessons import (
    assert_close,
    assert_moved,
    at_least,
    lessons,
    stream,
    tune,
    warm,
)
from tests.kernels.twins import columns_of


def ring(s):
    return s.ring_values[: s.trees.columns, : s.trees.rows].T


def leaves_of(s, tree, X, depth=DEPTH):
    tests = X[:, s.tree_columns[:depth, tree].astype(int)] > s.tree_thresholds[:depth, tree]
    return tests @ (1 << np.arange(depth))


def leaf_values(s):
    return s.tree_leaves.reshape(TREES, LEAVES)


def scores(s, X, without=None):
    """The sum of the trees for each row and output."""
    found = np.zeros((len(X), WIDTH))
    for tree in set(range(min(s.boosting.grown, TREES))) - {without}:
        found[:, int(s.tree_outputs[tree])] += leaf_values(s)[tree, leaves_of(s, tree, X)]
    return found


def derivatives(s, output, scores, unit):
    """The weighted negative gradient and curvature for each row of the ring."""
    targets = s.ring_targets[: len(scores)]
    weights = s.ring_weights[: len(scores)] / unit
    if not s.is_classifier:
        return (targets - scores) * weights, weights
    chances = special.expit(scores)
    return ((targets == output) - chances) * weights, chances * (1 - chances) * weights


@pytest.fixture(params=["young", "full"])
def plantings(request, task):
    """Lessons in which a tree is planted, in a free place or in that of another."""
    model = warm(task)
    if request.param == "full":
        state = tune(model, boosting={"grown": TREES}).engine.state
        state["tree_worths"][state["tree_worths"] == 0] = 1  # so that a tree with leaves must go
    found = lessons(task, 400, tune(model, boosting={"effort": 1500}))
    planted = (x for x in found if x.after.boosting.grown > x.before.boosting.grown)
    return at_least(2, itertools.islice(planted, 1, 3))


def test_its_opinion_is_the_sum_of_the_trees(task):
    for s, after, *_ in lessons(task, 10):
        assert s.boosting.grown >= 5
        found = scores(s, ring(after)[-1:])[0] + s.tree_biases
        found = special.expit(found) if s.is_classifier else found
        expected = [1 - found[1], found[1]] if s.outputs == 2 else found[: s.outputs]
        assert_close(s.opinion("trees")[:WIDTH], expected)


def test_the_ring_holds_the_stream(task):
    *_, (_, s, *_) = lessons(task, 5)
    X, y, weights = (part[10 : s.trees.rows] for part in stream(task))
    values = ring(s)[10:] + s.column_origins[: s.trees.columns]
    features = slice(s.features.count)
    assert_close(
        values[:, s.column_of_feature[features] - 1], X[:, columns_of(s.tracked[features])]
    )
    assert_close(s.ring_targets[10 : s.trees.rows], s.target(y))
    assert_close(s.ring_weights[10 : s.trees.rows], weights)


def test_leaves_take_a_newton_step_and_the_other_trees_fade(plantings):
    for before, after, *_ in plantings:
        held, X = after.boosting, ring(after)
        tree = min(before.boosting.grown, TREES)
        tree = tree if tree < TREES else before.tree_worths.argmin()
        output = int(after.tree_outputs[tree])
        rest = scores(before, X, tree)[:, output] + before.tree_biases[output]
        G, H = (
            np.bincount(leaves_of(after, tree, X), each, LEAVES)
            for each in derivatives(after, output, rest, before.weights.unit)
        )
        shift = np.clip(G.sum() / (H.sum() + 1), -1, 1)
        values = held.rate * np.clip(
            (G - shift * H) / (H + held.ridge), -held.longest, held.longest
        )
        assert_close(leaf_values(after)[tree], values)
        assert_close(after.tree_biases[output], before.tree_biases[output] + shift)
        assert after.tree_worths[tree] == pytest.approx(values**2 @ H / len(X), rel=1e-2)
        old, new = (np.delete(leaf_values(s), tree, 0) for s in (before, after))
        assert_moved(old, new, old * held.keep)


@pytest.mark.parametrize("gradient", [-1e3, 0.0, 1e3], ids=["too bold", "right", "too timid"])
def test_trees_fade_faster_the_bolder_new_rows_show_them(gradient):
    model = tune(warm("regression"), boosting={"boldness": (gradient * 1e4, 1e7)})
    grown = model.engine.state.count("boosting", "grown")
    states = (lesson.after.boosting for lesson in lessons("regression", 400, model))
    held = next(held for held in states if held.grown > grown)
    expected = {-1: held.most_fade, 0: held.fade, 1: 0}[np.sign(gradient)]
    assert 1 - held.keep == pytest.approx(expected, abs=1e-5)


def test_cached_scores_stay_the_sum_of_the_trees(task):
    model = tune(warm(task), boosting={"grown": TREES, "effort": 20_000})
    worths = model.engine.state["tree_worths"]
    worths[worths == 0] = 1
    states = (lesson.after for lesson in lessons(task, 20, model))
    for s in at_least(5, (s for s in states if s.boosting.stage != boosting.APPLY)):
        assert_close(
            s.ring_scores[:, : s.trees.rows].T, scores(s, ring(s))[:, : len(s.ring_scores)]
        )
    assert s.boosting.grown > TREES + 1


def states_at(task, stage):
    """As each of the next two rounds begins this stage."""
    found = lessons(task, 600, tune(warm(task), boosting={"effort": 600}))
    begun = (x.after for x in found if x.before.boosting.stage != stage == x.after.boosting.stage)
    return at_least(2, itertools.islice(begun, 2))


def test_each_level_has_the_test_that_an_exhaustive_search_finds(task):
    for s in states_at(task, boosting.FIT):
        held = s.boosting
        X, (G, H) = ring(s)[s.sample_places[: held.sampled]], s.sample_derivatives[: held.sampled].T

        def gain(leaves, G=G, H=H, ridge=held.ridge):
            return np.sum(np.bincount(leaves, G) ** 2 / (np.bincount(leaves, H) + ridge))

        assert held.depth > 3
        for level in range(held.depth):
            nodes = leaves_of(s, TREES, X, level)
            best = max(
                gain(2 * nodes + (X[:, s.tried_columns[i]] > threshold))
                for i in range(held.tried)
                for threshold in s.tried_thresholds[i, :-1]
            )
            assert gain(leaves_of(s, TREES, X, level + 1)) == pytest.approx(best, rel=1e-4)


def test_the_sample_stands_for_the_whole_ring(task):
    for s in states_at(task, boosting.BIN):
        held = s.boosting
        now = scores(s, ring(s))[:, held.output] + s.tree_biases[held.output]
        G, H = derivatives(s, held.output, now, s.weights.unit)
        places, (sampled_G, sampled_H) = (
            s.sample_places[: held.sampled],
            s.sample_derivatives[: held.sampled].T,
        )
        assert_close(sampled_G / sampled_H, (G / H)[places], 2e-3)
        assert abs(sampled_G).sum() == pytest.approx(abs(G).sum(), rel=0.1)
        assert sampled_H.sum() == pytest.approx(H.sum(), rel=0.1)
