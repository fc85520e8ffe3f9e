"""Running Gaussians, the hierarchy over them, and routing through it."""

import copy
import itertools

import numpy as np
import pytest
from scipy import stats

from onmoe.core.gates import births, gaussian, hierarchy, routing, standalone
from onmoe.core.points import PAGE
from tests.kernels.lessons import (
    Snapshot,
    assert_close,
    at_least,
    new,
    row,
    stream,
    teach,
    tune,
)
from tests.kernels.twins import Gaussian

FLOOR = 0.01


def sample(dims, rows=300, seed=0):
    random = np.random.default_rng(seed)
    mixing = np.eye(dims) + random.normal(size=(dims, dims)) / (2 * dims**0.5)
    return random.normal(size=(rows, dims)) @ mixing + random.normal(size=dims)


def padded(X):
    return np.pad(X, [(0, 0), (0, gaussian.shape(X.shape[1])[1] - X.shape[1])]).astype("f4")


def fitted(X, window=1e9):
    matrix = np.zeros(gaussian.shape(X.shape[1]), "f4")
    standalone.absorb(matrix, X.shape[1], padded(X), window)
    return matrix


@pytest.mark.parametrize("dims", [1, 2, 7, 16, 17, 32])
def test_a_shrunk_gaussians_density_agrees_with_scipy(dims):
    X, other, found = sample(dims), sample(dims, seed=1), np.zeros((20, 1))
    bank = fitted(X)[None]
    standalone.refresh(bank, dims, fitted(other), len(X) / 3, FLOOR)
    standalone.log_densities(bank, dims, padded(X[:20]), found)
    covariance = 0.75 * np.cov(X.T, ddof=0) + 0.25 * np.cov(other.T, ddof=0) + FLOOR * np.eye(dims)
    expected = stats.multivariate_normal(X.mean(axis=0), covariance).logpdf(X[:20])
    assert_close(found[:, 0] - dims / 2 * np.log(2 * np.pi * FLOOR), expected)


def test_a_gaussian_forgets_exponentially_beyond_its_window():
    X, window = sample(3) + np.linspace(0, 5, 300)[:, None], 40
    ages = np.arange(len(X))[::-1].clip(max=len(X) - window - 1)
    weights = (window / (window + 1)) ** ages
    found = Gaussian.of(fitted(X, float(window)), 3)
    assert found.mass == window
    assert_close(found.mean, np.average(X, 0, weights))
    assert_close(found.covariance, np.cov(X.T, aweights=weights, ddof=0))


@pytest.mark.parametrize("k", [1, 2, 3, 9])
def test_k_best_is_a_stable_sort(k):
    scores = np.random.default_rng(k).integers(5, size=(200, 9)).astype(float)
    best = np.zeros((len(scores), k), int)
    standalone.rank(scores, best)
    assert (best == np.argsort(-scores, kind="stable")[:, :k]).all()


@pytest.mark.parametrize("balanced", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_the_hierarchy_always_joins_the_two_most_linked_subtrees(seed, balanced):
    links = np.triu(np.random.default_rng(seed).exponential(100, (11, 11)), 1)
    links += links.T
    children = np.zeros((10, 2), "i4")
    standalone.build(links.copy(), balanced, children, np.zeros(11, hierarchy.SUBTREE))
    subtrees = {e: [e] for e in range(11)}

    def affinity(pair):
        between = links[np.ix_(*map(subtrees.get, pair))]
        return between.mean() if balanced else between.sum()

    for gate, joined in enumerate(children):
        assert set(joined) == set(max(itertools.combinations(subtrees, 2), key=affinity))
        subtrees[~gate] = subtrees.pop(joined[0]) + subtrees.pop(joined[1])


def gate(s, node):
    return Gaussian.of(s.gates[routing.place(node)], s.features.dims)


def moments_of_mixture(parts):
    masses = [part.mass for part in parts]
    mean = np.average([part.mean for part in parts], 0, masses)
    squares = [part.covariance + np.outer(part.mean, part.mean) for part in parts]
    return mean, np.average(squares, 0, masses) - np.outer(mean, mean)


@pytest.fixture(scope="module")
def first_births():
    """The lesson of each birth, with the parent and the child."""
    model, (X, y, _), found = new("ternary"), stream("ternary"), []
    state = model.engine.state
    for number in range(900):
        if state["experts"]["wins"].max() < births.SPLIT_WINS - 1:
            model.learn_many(X[number : number + 1], y[number : number + 1])
            continue
        lesson = teach(model, row("ternary", number), int(y[number]))
        child = lesson.before.routing.count
        if lesson.after.routing.count > child:
            found.append((lesson, lesson.after.memory_rows[number]["expert"], child))
        if len(found) == 3:
            break
    return found


def test_a_split_cuts_a_gate_across_its_main_axis_and_keeps_its_moments(first_births):
    for (before, after, _, _, weight), parent, child in at_least(3, first_births):
        whole = gate(before, parent).with_point(before.view(), weight, routing.WINDOW)
        halves = gate(after, parent), gate(after, child)
        mean, covariance = moments_of_mixture(halves)
        assert_close(mean, whole.mean)
        assert_close(covariance, whole.covariance)
        half_gap = (halves[1].mean - halves[0].mean) / 2
        widest = np.linalg.eigvalsh(whole.covariance)[-1] ** 0.5
        assert np.linalg.norm(half_gap) == pytest.approx(births.HALF_NORMAL_MEAN * widest, rel=0.1)


def test_a_child_inherits_its_parents_head_and_the_rows_on_its_side(first_births):
    for (_, s, *_), parent, child in at_least(3, first_births):
        assert s.local_heads[child].any()
        assert (s.local_heads[child] == s.local_heads[parent]).all()
        rows = s.memory_rows[s.memory.recent :][: s.memory.sampled]
        for e, other in (parent, child), (child, parent):
            places = rows["point"][rows["expert"] == e]
            views = s.points[places // PAGE, 1 : 1 + s.features.dims, places % PAGE]
            own, far = (np.linalg.norm(views - gate(s, x).mean, axis=1) for x in (e, other))
            assert len(views) > 20
            assert (own < far + 1e-4).all()


def test_an_inner_gate_has_the_moments_of_its_children(first_births):
    for (_, s, *_), *_ in at_least(3, first_births):
        for j, children in enumerate(s.children[: s.routing.count - 1]):
            mean, covariance = moments_of_mixture([gate(s, child) for child in children])
            assert_close(gate(s, ~j).mean, mean)
            assert_close(gate(s, ~j).covariance, covariance)


@pytest.mark.parametrize("experts", [16, 64])
def test_routing_nearly_always_finds_what_a_flat_search_does(experts):
    random, model = np.random.default_rng(0), new("regression", experts=experts)
    X = random.normal(size=(40, 5))[random.integers(40, size=12_000)] * 2
    X += random.normal(size=X.shape)
    model.learn_many(X[200:], np.sin(X[200:, 0]))
    s, flat = Snapshot(model), tune(copy.deepcopy(model), routing={"search": routing.FLAT})
    assert s.routing.count == experts

    def route(model, x):
        model.predict_one(dict(enumerate(x.tolist())))
        state = model.engine.state
        return state["reached"][: routing.REACH].copy(), state["views"][0, :5].copy()

    routes, views = map(np.array, zip(*(route(model, x) for x in X[:200]), strict=True))
    densities = [gate(s, e).log_student(views, routing.TAILS) for e in range(experts)]
    likeliest = np.argsort(-np.transpose(densities))[:, : routing.REACH]
    assert np.mean([route(flat, x)[0] for x in X[:200]] == likeliest) > 0.99
    assert np.mean(routes[:, 0] == likeliest[:, 0]) > 0.9
