"""The kernels against numpy, scipy and finite differences."""

import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from scipy import special, stats

import onmoe
from onmoe.kernels import (
    competition,
    compiler,
    gaussian,
    hierarchy,
    lanes,
    layout,
    net,
    routing,
    step,
)
from onmoe.values import KEYS
from tests.engine.support import dicts, stream, trained


@numba.njit
def fit_gaussian(g, prior, dims, X, y, weights, window, shrinkage, tails):
    for i in range(len(X)):
        gaussian.absorb(g, dims, X[i], y[i], weights[i], window)
    gaussian.refresh(g, dims, prior, shrinkage, 0.01)
    return gaussian.log_density(g, dims, X[0], tails), gaussian.measure(g, dims, X[0])[1]


def sample(dims, rows=300):
    random = np.random.default_rng(dims)
    X = np.zeros((rows, lanes.padded(dims)), np.float32)
    X[:, :dims] = random.normal(size=(rows, dims)) @ random.normal(size=(dims, dims)) / dims**0.5
    return X, X[:, :dims] @ random.normal(size=dims) + random.normal(size=rows), random


@pytest.mark.parametrize("dims", [1, 5, 16, 23])
@pytest.mark.parametrize("tails", [np.inf, 8.0])
def test_density_agrees_with_scipy(dims, tails):
    X, y, random = sample(dims)
    weights, points = random.uniform(0.5, 2, len(X)), X[:, :dims]
    g, prior = np.zeros((2, *gaussian.shape(dims)), np.float32)
    prior[gaussian.COVARIANCE :: 2, :dims][:dims] = 2 * np.eye(dims)
    density, response = fit_gaussian(g, prior, dims, X, y, weights, np.inf, 0.25, tails)

    joint = np.cov(np.c_[points, y].T, aweights=weights, bias=True)
    shape = 0.75 * joint[:-1, :-1] + (0.25 * 2 + 0.01) * np.eye(dims)
    mean = np.average(points, axis=0, weights=weights)
    constant = stats.multivariate_t(mean, 0.01 * np.eye(dims), df=tails).logpdf(mean)
    expected = stats.multivariate_t(mean, shape, df=tails).logpdf(points[0])
    assert density + constant == pytest.approx(expected, abs=2e-3)
    slope = np.linalg.solve(shape, joint[:-1, -1])
    assert response == pytest.approx(
        np.average(y, weights=weights) + slope @ (points[0] - mean), abs=1e-3
    )


def test_a_gaussian_forgets_exponentially():
    X, y, _ = sample(3, rows=2000)
    g = np.zeros(gaussian.shape(3), np.float32)
    fit_gaussian(g, g, 3, X, y, np.ones(len(X)), 49.0, 0.0, np.inf)
    weights = 0.98 ** np.arange(len(X))[::-1]
    np.testing.assert_allclose(g[gaussian.MEAN], np.average(X, axis=0, weights=weights), atol=1e-4)
    expected = np.cov(X.T, aweights=weights, bias=True)[:3]
    np.testing.assert_allclose(g[gaussian.COVARIANCE :: 2], expected, atol=1e-4)


def test_exp_and_log_agree_with_numpy():
    @numba.njit
    def apply(x, out):
        for b in range(len(x) // 16):
            lanes.blocks(out)[0, b] = lanes.exp(lanes.blocks(x)[b])
            lanes.blocks(out)[1, b] = lanes.log(lanes.blocks(out)[0, b])

    x, out = np.linspace(-40, 60, 1600, dtype=np.float32), np.zeros((2, 1600), np.float32)
    apply(x, out)
    np.testing.assert_allclose(out[0], np.exp(x), rtol=2e-5)
    np.testing.assert_allclose(out[1], np.log(out[0]), atol=2e-5)


@pytest.mark.parametrize("seed", range(20))
def test_k_best_is_a_stable_sort(seed):
    random = np.random.default_rng(seed)
    scores, k = random.integers(5, size=random.integers(1, 9)), random.integers(1, 5)
    best = np.zeros(k, int)
    found = competition.k_best(scores, len(scores), k, best)
    assert best[:found].tolist() == np.argsort(-scores, kind="stable")[:k].tolist()


@numba.njit
def build(links, balanced, children, subtrees):
    hierarchy.build(links, len(links), balanced, children, subtrees)


@pytest.mark.parametrize("balanced", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_hierarchy_agrees_with_an_exhaustive_search(seed, balanced):
    links = np.random.default_rng(seed).exponential(1000, (12, 12))
    links += links.T
    children = np.zeros((11, 2), np.int32)
    build(links.copy(), balanced, children, np.zeros(12, hierarchy.SUBTREE))
    groups = {e: [e] for e in range(12)}
    for gate, pair in enumerate(children.tolist()):
        measure = np.mean if balanced else np.sum
        affinity = {
            (a, b): measure(links[np.ix_(groups[a], groups[b])])
            for a in groups
            for b in groups
            if a < b
        }
        assert tuple(sorted(pair)) == max(affinity, key=affinity.get)
        groups[~gate] = groups.pop(pair[0]) + groups.pop(pair[1])


def twin_inputs(state, x):
    """The encoding of numbers that are always present, as a dense vector."""
    inputs, knee = np.zeros(state.count("weight_rows")), state["tuning"]["knee"]
    inputs[0] = 1
    for name, value in x.items():
        (feature,) = state["features"][state["features"]["key"] == KEYS[name]]
        z = (value - feature["scale"]["center"]) / np.sqrt(feature["scale"]["variance"])
        row = int(feature["value_row"])
        inputs[row] = z if abs(z) < knee else np.sign(z) * knee * (2 - knee / abs(z))
        place = (z / (2.8 + abs(z)) + 1) * (layout.KNOTS - 1) / 2
        inputs[row + 1 :][: layout.KNOTS] = np.maximum(0, 1 - abs(np.arange(layout.KNOTS) - place))
    return inputs


def twin_forward(state, weights, heads, inputs):
    summed, units = inputs @ weights[: len(inputs)], state.count("hidden")
    hidden, classes = np.maximum(summed[:units], 0), max(state.count("classes"), 1)
    outputs = summed[units:][:classes] + heads[:classes] @ hidden
    return special.softmax(outputs) if state.count("classify") else outputs, hidden


@pytest.mark.parametrize(("hidden", "classes"), [(0, 2), (32, 3), (64, 20)])
def test_a_prediction_agrees_with_a_numpy_twin(hidden, classes):
    X, y = stream(onmoe.MoERegressor, 1500)
    model = onmoe.MoEClassifier(hidden=hidden, seed=1)
    model.learn_many(X, np.argsort(np.argsort(y)) * classes // len(y))
    state = model._state
    for x in dicts(X[:20] * 1.5):
        probabilities = list(model.predict_proba_one(x).values())
        inputs, view = twin_inputs(state, x), state["views"][layout.NOW, :4]

        def shared(n, inputs=inputs):
            return twin_forward(state, state["weights"][n], state["heads"][n], inputs)[0]

        def log_density(g, tails, view=view):
            precision = g[gaussian.PRECISION :: 2, :4].astype(float)
            shape = np.linalg.inv((precision + precision.T) / 2)
            return stats.multivariate_t(g[gaussian.MEAN, :4], shape, df=tails).logpdf(view)

        def posterior(regions):
            joint = np.full(classes, -np.inf)
            for r, c in np.argwhere(state["class_counts"] > 0.3):
                if r in regions:
                    score = np.log(state["class_counts"][r, c]) + log_density(
                        state["class_gates"][r, c], 12
                    )
                    joint[c] = max(joint[c], score)
            return special.softmax(joint)

        reached = state["reached"][: state["work"]["reached"]]
        shares = special.softmax([log_density(state["gates"][2 * e], 8) / 2 for e in reached])
        local = [
            twin_forward(state, state["local_weights"][e], state["local_heads"][e], np.r_[1, view])[
                0
            ]
            for e in reached
        ]

        rows = np.arange(model.n_rows)
        points = state["points"][rows // 64, 1:, rows % 64]
        distances = (((points - view) * state["metric"][:4]) ** 2).sum(axis=1)
        nearest = [rows[lane::16][distances[lane::16].argmin()] for lane in range(16)]
        votes = special.softmax(-2.2 * distances[nearest] / (distances.min() + 1e-4))

        concept = shared(layout.CONCEPT_NET + state.count("concept"))
        if state["core"]["former_share"] > 0.1:
            share = special.expit(inputs @ state["handover"][: len(inputs)])
            concept += share * (shared(layout.CONCEPT_NET + state.count("former")) - concept)

        expected = {
            layout.TRACKER: shared(0),
            layout.CONCEPT: concept,
            layout.NEIGHBOURS: np.bincount(
                state["memory"]["target"][nearest].astype(int), votes, classes
            ),
            layout.LINEAR: special.softmax(
                state["slopes"][:classes, :4] @ view + state["intercepts"][:classes]
            ),
            layout.ROUTED: shares @ local,
            layout.DENSITY: posterior(reached[:2]),
        }
        opinions = state["opinions"][:9, :classes]
        for member, opinion in expected.items():
            np.testing.assert_allclose(
                np.exp(opinions[member]) - 0.013 / classes, opinion, atol=2e-3
            )
        weights = state["pools"][state["work"]["context"], gaussian.MEAN, :9]
        np.testing.assert_allclose(probabilities, special.softmax(weights @ opinions), atol=1e-4)


def test_a_step_follows_the_gradient_by_finite_differences(kind):
    model = kind.fast(seed=1)
    X, y = stream(kind, 3001)
    model.learn_many(X[:-1], y[:-1])
    state, x, units = model._state, dicts(X)[-1], 16
    if kind is onmoe.MoEClassifier:
        label = 1 - model.predict_one(x)
        target = model.classes.index(label)
    else:
        label, scale = model.predict_one(x) + 1.0, state["core"]["target"]
        target = (label - scale["center"]) * scale["inverse"]
    weights, heads = state["weights"][0].astype(float), state["heads"][0].astype(float)
    inputs, gains, energy = (
        twin_inputs(state, x),
        state["gains"].copy(),
        state["work"]["energy"].item(),
    )
    model.learn_one(x, label)

    def loss():
        outputs = twin_forward(state, weights, heads, inputs)[0]
        return (
            -np.log(outputs[target]) if state.count("classify") else (outputs[0] - target) ** 2 / 2
        )

    def gradient(array, rows):
        result = np.zeros_like(array)
        for index in ((row, column) for row in rows for column in range(array.shape[1])):
            array[index] += 1e-6
            above = loss()
            array[index] -= 2e-6
            result[index] = (above - loss()) / 2e-6
            array[index] += 1e-6
        return result

    active, (rate, head_rate, skip_rate) = np.flatnonzero(inputs), state["tuning"]["lone_rates"]
    rates = np.where(np.arange(weights.shape[1]) < units, rate, skip_rate) / energy
    keep = 1 - state["tuning"]["weight_decay"] * rate / energy
    expected = keep * weights - gradient(weights, active) * gains[:, None] * rates
    np.testing.assert_allclose(state["weights"][0, active], expected[active], atol=2e-5)
    hidden = twin_forward(state, weights, heads, inputs)[1]
    expected = heads - gradient(heads, range(len(heads))) * head_rate / (3.5 + hidden @ hidden)
    np.testing.assert_allclose(state["heads"][0], expected, atol=2e-5)
    assert abs(state["weights"][0] - weights).max() > 1e-3


def test_the_tree_finds_what_a_flat_search_would_and_is_shallow():
    model = trained(onmoe.MoERegressor, 30_000, experts=64)
    state, X = model._state, stream(onmoe.MoERegressor, 500, seed=1)[0]
    routed = model.trace(X)["expert"]
    state["core"]["without"] = 1 << layout.HIERARCHY
    assert np.mean(routed == model.trace(X)["expert"]) >= 0.95

    def depths(node):
        return [0] if node >= 0 else [d + 1 for c in state["children"][~node] for d in depths(c)]

    found = depths(routing.root(64))
    assert len(found) == 64
    assert np.mean(found) <= 2 * np.log2(64)


def test_only_the_experts_reached_are_evaluated():
    model, x = trained(onmoe.MoERegressor, 5000), {0: 1.0, 1: 0.5, 2: -1.0, 3: 0.0}
    state, before = model._state, model.predict_one(x)
    reached = state["reached"][: layout.REACH].copy()
    state["local_weights"][np.setdiff1d(np.arange(16), reached)] = np.nan
    model.predict_one({})
    assert model.predict_one(x) == before
    state["local_weights"][reached] *= 2
    model.predict_one({})
    assert model.predict_one(x) != before


def test_no_expert_stays_dead(kind):
    X, y = stream(kind, 40_000)
    X[:, 3] += np.arange(len(X)) / 2000
    model = kind(seed=1, experts=8)
    model.learn_many(X, y)
    assert (model._state["experts"]["born"] > 10_000).sum() >= 2


def test_kernels_are_vectorised_and_cannot_allocate():
    @numba.njit
    def halfway(own, other):
        net.approach(own, other, 0.5)

    own = np.zeros((2, 32), np.float32)
    halfway(own, own + 2)
    assert (own == 1).all()
    assert "<16 x float>" in halfway.inspect_llvm(halfway.signatures[0])

    allocating = compiler.kernel(lambda: np.zeros(3).sum())
    with pytest.raises(Exception, match="NRT"):
        numba.njit(lambda: allocating())()


def test_an_edit_to_any_kernel_file_changes_the_caches_name(tmp_path):
    shutil.copytree(
        Path(onmoe.__file__).parent,
        tmp_path / "onmoe",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    with open(tmp_path / "onmoe" / "kernels" / "net.py", "a") as file:
        file.write("SURE = 0.5\n")
    script = "from onmoe.kernels import step; print(step.run.py_func.__qualname__)"
    edited = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert edited.startswith("run_")
    assert edited.strip() != step.run.py_func.__qualname__
