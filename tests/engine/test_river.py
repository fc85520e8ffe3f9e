"""The learners as river estimators."""

import pytest
from river import checks, datasets, ensemble, evaluate, metrics, model_selection, preprocessing

import onmoe

MODELS = [
    onmoe.MoEClassifier(),
    onmoe.MoERegressor(),
    onmoe.MoEClassifier.fast(),
    onmoe.MoERegressor(delay=3),
]


@pytest.mark.parametrize("model", MODELS, ids=range(len(MODELS)))
def test_every_check_passes(model):
    assert not model._unit_test_skips()
    checks.check_estimator(model)


def test_rivers_measure_of_a_model_does_not_stray_into_the_compiler():
    model = preprocessing.StandardScaler() | onmoe.MoERegressor(seed=1)
    model.learn_one({"a": 1.0}, 1.0)
    assert model._raw_memory_usage == pytest.approx(model[1].engine.state.bytes, abs=500_000)


@pytest.mark.parametrize(
    "model",
    [
        onmoe.MoEClassifier(seed=1),
        preprocessing.StandardScaler() | onmoe.MoEClassifier(seed=1),
        ensemble.ADWINBaggingClassifier(onmoe.MoEClassifier.fast(seed=1), n_models=3, seed=1),
        ensemble.VotingClassifier([onmoe.MoEClassifier(seed=seed) for seed in range(3)]),
        model_selection.SuccessiveHalvingClassifier(
            [onmoe.MoEClassifier(hidden=hidden, seed=1) for hidden in (0, 16, 32)],
            metrics.Accuracy(),
            2000,
        ),
    ],
    ids=lambda model: type(model).__name__,
)
def test_classifiers_compose(model):
    assert (
        evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy()).get() > 0.86
    )


@pytest.mark.parametrize(
    "model",
    [
        onmoe.MoERegressor(seed=1),
        ensemble.BaggingRegressor(onmoe.MoERegressor.fast(seed=1), n_models=3, seed=1),
        model_selection.GreedyRegressor(
            [onmoe.MoERegressor(seed=1), onmoe.MoERegressor.fast(seed=1)]
        ),
    ],
    ids=lambda model: type(model).__name__,
)
def test_regressors_compose(model):
    assert (
        evaluate.progressive_val_score(datasets.TrumpApproval(), model, metrics.MAE()).get() < 0.6
    )


@pytest.mark.parametrize(
    "wrong",
    [
        {"experts": -1},
        {"experts": 10_240},
        {"hidden": 2.5},
        {"concepts": 0},
        {"delay": "1"},
        {"delay": True},
        {"memory": 0},
        {"seed": "a"},
    ],
)
def test_a_wrong_parameter_is_named(kind, wrong):
    with pytest.raises((TypeError, ValueError), match=next(iter(wrong))):
        kind(**wrong)


@pytest.mark.parametrize("level", [0, 1, 95, "high", float("nan")])
def test_a_wrong_confidence_level_is_named(level):
    with pytest.raises((TypeError, ValueError), match="confidence_level"):
        onmoe.MoERegressor(confidence_level=level)


def test_a_parameter_cannot_be_set_behind_the_engines_back():
    model = onmoe.MoERegressor()
    with pytest.raises(AttributeError, match="clone"):
        model.confidence_level = 0.5
    assert model.confidence_level == 0.95


def test_a_clone_with_attributes_is_independent():
    model = onmoe.MoERegressor(seed=1)
    model.learn_one({"a": 1}, 5.0)
    clone = model.clone(include_attributes=True)
    clone.learn_one({"a": 2}, 7.0)
    assert (model.predict_one({}), clone.predict_one({})) == (5, 6)
