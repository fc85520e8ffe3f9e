import copy
import math
import pickle
import random

import numpy as np
import pandas as pd
import pytest
from river import base, checks, dummy, linear_model, naive_bayes, optim, stats, tree

from onmoe.papers import KBEClassifier, KBERegressor, LocalExpertsClassifier, plot_weights
from onmoe.papers.combiners import COMBINERS
from onmoe.papers.competition import Tree

LINEAR = linear_model.LinearRegression(optim.SGD(0.03))
LOGISTIC = linear_model.LogisticRegression(optim.SGD(0.1))
PRIOR = dummy.PriorClassifier()


class Constant(base.Regressor):
    def __init__(self, value):
        self.value, self.learned, self.asked = value, [], 0

    def learn_one(self, x, y):
        self.learned.append(y)

    def predict_one(self, x):
        self.asked += 1
        return self.value


class Recorder(base.Classifier):
    """Has no probabilities, as some of river's classifiers have none."""

    def __init__(self):
        self.learned = []

    def learn_one(self, x, y):
        self.learned.append(y)

    def predict_one(self, x):
        return self.learned[-1] if self.learned else None


def rows(count, target, seed=0):
    points = np.random.default_rng(seed).normal(size=(count, 2)).tolist()
    return [({"a": a, "b": b}, target(a, b)) for a, b in points]


def xor(a, b):
    return a * b > 0


def trained(model, data):
    for x, y in data:
        model.learn_one(x, y)
    return model


def accuracy(model, data):
    return np.mean([model.predict_one(x) == y for x, y in data])


def answer(model, x):
    return getattr(model, "predict_proba_one", model.predict_one)(x)


MODELS = [
    KBERegressor([dummy.StatisticRegressor(stats.Mean())] * 3, warm_up=5, seed=0),
    KBEClassifier([PRIOR] * 3, routing="soft", warm_up=5, rebuild_every=20, seed=0),
    LocalExpertsClassifier(PRIOR, n_components=2, window_size=30, max_windows=2),
]


@pytest.mark.parametrize(
    "model",
    [
        KBERegressor(**next(KBERegressor._unit_test_params())),
        KBEClassifier([PRIOR] * 2),
        KBEClassifier([LOGISTIC] * 2, gate=LOGISTIC, routing="soft", rebuild_every=50),
        LocalExpertsClassifier(PRIOR, window_size=50, max_windows=2),
    ],
    ids=str,
)
def test_river_checks(model):
    random.seed(0)
    assert not model._unit_test_skips()
    checks.check_estimator(model)


def test_the_published_rule_step_by_step():
    experts = [Constant(value) for value in (0, 1, 10, 11)]
    model = KBERegressor(experts, 2, Recorder(), choice="error", warm_up=3, rebuild_every=10)
    trained(model, [({}, -1)] * 6)
    assert [member.learned for member in model.members] == [[-1] * 3] * 4
    trained(model, [({}, y) for y in (0.2, 0.8, 10.2, 10.8)])
    assert [member.learned[3:] for member in model.members] == [[0.2, 0.8]] * 2 + [[10.2, 10.8]] * 2
    assert model.links[0, 1] == model.links[2, 3] == 2 == model.links.sum() / 4
    assert model.tree.nested() == ((0, 1), (2, 3))
    assert not any(expert.learned for expert in experts)


@pytest.mark.parametrize(
    ("paths", "taught"),
    [("best", [[False], [True], []]), ("k-best", [[False, True], [True], [False]])],
)
def test_gates_learn_only_along_the_path(paths, taught):
    experts = [Constant(value) for value in (0, 5, 6, 11)]
    model = KBERegressor(experts, 2, Recorder(), choice="error", gate_paths=paths, warm_up=1)
    trained(model, [({}, 0)] * 2)
    gates = [model.gates.nodes[model.tree.splits[n]] for n in ((0, 1, 2, 3), (0, 1), (2, 3))]
    for gate in gates:
        gate.learned.clear()
    model.learn_one({}, 5.4)
    assert [gate.learned for gate in gates] == taught


def test_a_rebuild_keeps_unchanged_gates_and_primes_new_ones():
    model = KBERegressor([Constant(value) for value in range(4)], gate=Recorder(), seed=0)
    trained(model, rows(100, lambda a, b: 1.5 + a))
    before = dict(model.gates.nodes)
    links = np.array([[0, 9, 5, 0], [9, 0, 0, 0], [5, 0, 0, 0], [0, 0, 0, 0]], float)
    model.gates.rebuild(Tree(links, balanced=True))
    after = model.gates.nodes
    assert [split for split in after if after[split] is before.get(split)] == [((0,), (1,))]
    assert len(after[(0, 1, 2), (3,)].learned) == 100


@pytest.mark.parametrize("gate", [None, LOGISTIC])
@pytest.mark.parametrize(("routing", "asked"), [("hard", 1), ("soft", 4)])
def test_hard_routing_evaluates_one_expert(gate, routing, asked):
    model = KBERegressor([Constant(i) for i in range(4)], gate=gate, routing=routing, seed=0)
    trained(model, rows(100, lambda a, b: 1.5 + a))
    before = sum(member.asked for member in model.members)
    weights = model.weights_one({"a": 0.1})
    assert model.predict_one({"a": 0.1}) == pytest.approx(sum(i * w for i, w in weights.items()))
    assert sum(member.asked for member in model.members) - before == asked


@pytest.mark.parametrize("gate", [None, LOGISTIC])
def test_linear_experts_learn_a_bend(gate):
    model = KBERegressor([LINEAR] * 2, k=1, gate=gate, seed=0)
    trained(model, rows(3000, lambda a, b: abs(a)))
    assert np.std([model.predict_one(x) - y for x, y in rows(300, lambda a, b: abs(a), 1)]) < 0.15


def test_unlike_classifiers_learn_xor():
    experts = [LOGISTIC, naive_bayes.GaussianNB(), tree.HoeffdingTreeClassifier()] * 2
    model = trained(KBEClassifier(experts, seed=0), rows(2000, xor))
    assert accuracy(model, rows(300, xor, 1)) > 0.8


@pytest.mark.parametrize("combiner", COMBINERS)
def test_only_local_combiners_use_where_an_expert_applies(combiner):
    model = LocalExpertsClassifier(LOGISTIC, combiner)
    for x, y in sorted(rows(1000, xor), key=lambda row: row[0]["a"] > 0):
        model.learn_one(x, y, partition="east" if x["a"] > 0 else "west")
    is_local = combiner in ("local", "classwise")
    assert (accuracy(model, rows(300, xor, 1)) > 0.9) == is_local
    east = model.weights_one({"a": 2, "b": 0})["east"]
    assert east == pytest.approx(1 if is_local else 0.5, abs=0.03)


def test_weighted_average_follows_accuracy():
    model = LocalExpertsClassifier(Recorder(), "weighted")
    for row in range(9):
        model.learn_one({}, True, partition="steady")
        model.learn_one({}, row % 2, partition="fickle")
    assert model.weights_one({}) == pytest.approx({"steady": 0.9, "fickle": 0.1})


def test_several_gaussians_tell_interleaved_partitions_apart():
    def score(components):
        model = LocalExpertsClassifier(PRIOR, n_components=components)
        data = [({"a": i % 4 * 10 + x["a"]}, i % 2) for i, (x, _) in enumerate(rows(400, xor))]
        for x, y in data:
            model.learn_one(x, y, partition=y)
        return accuracy(model, data)

    assert score(1) < 0.8 < 0.99 < score(2)


def test_old_windows_go_and_named_partitions_stay():
    model = LocalExpertsClassifier(PRIOR, window_size=10, max_windows=2)
    model.learn_one({"a": 0}, "rare", partition=0)
    trained(model, rows(45, xor))
    assert list(map(str, model.members)) == ["0", "window 3", "window 4"]
    assert {key[0] for key in model.densities.slots} == set(model.members)
    assert set(model.predict_proba_one({})) == {"rare", True, False}


@pytest.mark.parametrize("value", [lambda word: {"word": word}, lambda word: {word: 1}])
def test_categories_and_presence_reach_the_gaussians(value):
    model = LocalExpertsClassifier(PRIOR)
    data = [(value(word), word) for word in ["red", "green", "blue"] * 20]
    for x, y in data:
        model.learn_one(x, y, partition=y)
    assert accuracy(model, data) == 1


@pytest.mark.parametrize(("unit", "wild"), [(1e-9, None), (1e9, None), (1, 1e200)])
def test_units_and_a_wild_value_do_no_harm(unit, wild):
    model = LocalExpertsClassifier(PRIOR)
    data = [({"a": x["a"] * unit}, y) for x, y in rows(600, lambda a, b: a > 0)]
    trained(model, data[:50]).learn_one({"a": wild}, True, partition=True)
    for x, y in data[50:]:
        model.learn_one(x, y, partition=y)
    assert accuracy(model, data) > 0.9
    assert sum(model.predict_proba_one({"a": 1e300}).values()) == pytest.approx(1)


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_copies_go_on_as_the_original(model):
    model = trained(model.clone(), rows(100, xor))
    buffers = []
    saved = pickle.dumps(model, 5, buffer_callback=buffers.append)
    read_only = pickle.loads(saved, buffers=[bytes(buffer) for buffer in buffers])
    copies = [model, copy.deepcopy(model), pickle.loads(pickle.dumps(model)), read_only]
    first, *others = (answer(trained(each, rows(50, xor, 1)), {"a": 1}) for each in copies)
    assert others == [first] * 3


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_all_spellings_of_missing_agree(model):
    def run(hole):
        data = [({"a": x["a"], **hole} if x["b"] > 1 else x, y) for x, y in rows(80, xor)]
        return answer(trained(model.clone(), data), {"a": 1, **hole})

    assert [run({"b": missing}) for missing in (None, math.nan, pd.NA)] == [run({})] * 3


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_predictions_and_bad_rows_change_nothing(model):
    model = trained(model.clone(), rows(60, xor))
    before = pickle.dumps(model)
    answer(model, {"new": 3, "a": "text"})
    for x, y, message in [
        ({"a": math.inf}, 1, "'a' is infinite"),
        ({"b": [1]}, 1, "'b' is a list"),
        ({"a": 1}, math.nan, "target|label"),
        ({"a": 1}, None, "target|label"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            model.learn_one(x, y)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: KBERegressor([]), "one or more"),
        (lambda: KBERegressor([LOGISTIC]), "river regressor"),
        (lambda: KBERegressor([LINEAR], gate=LINEAR), "gate must be"),
        (lambda: KBERegressor([LINEAR], k=0), "k must be"),
        (lambda: KBEClassifier([LOGISTIC]).learn_one({}, "cat"), "binary"),
        (lambda: LocalExpertsClassifier(PRIOR, "best"), "combiner must be"),
        (lambda: LocalExpertsClassifier(PRIOR).learn_one({}, 1, math.nan), "partition is nan"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_the_plot_shows_the_weights_under_their_names():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    ax = plot_weights([{"$a^$": 0.2, "b": 0.8}, {"b": 1.0}], figure.subplots())
    figure.draw_without_rendering()
    assert ax.images[0].get_array().tolist() == [[0.2, 0.8], [0, 1]]
    assert [label.get_text() for label in ax.get_xticklabels()] == ["$a^$", "b"]
