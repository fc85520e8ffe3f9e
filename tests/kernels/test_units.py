"""Scales, the inputs made from them, and members keeping what they know when a scale moves."""

import copy

import numpy as np
import pytest

from onmoe.core.encoding import features, scale
from onmoe.jit import plain
from onmoe.jit.compiler import PLAIN, entry
from tests.kernels import twins
from tests.kernels.lessons import (
    assert_close,
    lessons,
    row,
    stream,
    warm,
)


@entry
def observe_all(scales, values, log):
    units = scales[0]
    for i in range(len(values)):
        outcome = scale.observe(units, values[i], scale.WINSOR, features.FAR, True, 0.0, 1.0)
        if outcome != scale.STEADY:
            log[i].shift, log[i].stretch = scale.follow(units)
        log[i].outcome, log[i].mean, log[i].variance = outcome, units.mean, units.variance
        log[i].center, log[i].inverse = units.center, units.inverse


def observed(values):
    """A scale's state after each value."""
    names = "outcome", "mean", "variance", "center", "inverse", "shift", "stretch"
    log = np.zeros(len(values), [(name, "f8") for name in names])
    records = plain.wrapped if PLAIN else np.asarray
    observe_all(records(np.zeros(1, scale.SCALE)), values, records(log))
    return log


def noise(rows=2000):
    return np.random.default_rng(0).uniform(-1, 1, rows)


@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (1e9, 1), (0, 1e-30), (-1e100, 1e99)])
def test_a_scale_has_the_mean_and_variance_of_all_values(offset, unit):
    values = offset + unit * noise()
    log = observed(values)
    for rows in 2, 10, 100, len(values):
        assert (log["mean"][rows - 1] - values[:rows].mean()) / unit == pytest.approx(0, abs=1e-5)
        assert log["variance"][rows - 1] / values[:rows].var() == pytest.approx(1, rel=1e-5)


def test_units_follow_a_trend_in_rare_jumps_that_say_how_to_restate():
    log = observed(noise() + np.linspace(0, 10, 2000))[10:]
    assert (abs(log["mean"] - log["center"]) * log["inverse"] <= scale.MOST_SHIFT).all()
    assert (abs(np.log(log["variance"] ** 0.5 * log["inverse"])) < np.log(scale.MOST_STRETCH)).all()
    moves = np.flatnonzero(log["outcome"][1:]) + 1
    assert 5 < len(moves) < 40
    old, new = log[moves - 1], log[moves]
    for value in -3.0, 7.0:
        old_z, new_z = ((value - units["center"]) * units["inverse"] for units in (old, new))
        assert_close(old_z, new["shift"] + new["stretch"] * new_z, 1e-9)


def test_a_wild_value_counts_as_one_at_the_clip():
    values = noise()
    values[1000] = 1e100
    log = observed(values)
    values[1000] = log["mean"][999] + scale.WINSOR / log["inverse"][999]
    assert_close([log["mean"][-1], log["variance"][-1]], [values.mean(), values.var()], 1e-9)


@pytest.mark.parametrize("factor", [1e4, 1e-4])
def test_a_lasting_change_of_units_starts_a_scale_afresh(factor):
    values = noise() * np.repeat([1, factor], 1000)
    log = observed(values)
    (restart,) = np.flatnonzero(log["outcome"] == scale.RESTARTED)
    assert 1000 < restart < 1400
    assert log["variance"][-1] == pytest.approx(values[restart:].var(), rel=1e-6)


def test_a_number_becomes_a_height_and_two_hats(task):
    for s, _, number, *_ in lessons(task, 10):
        x, tracked = stream(task)[0][number], s.tracked[: s.features.count]
        assert_close(s.view(), twins.heights(s, x))
        expected = np.eye(len(s.gains))[0]
        for feature, column in zip(tracked, twins.columns_of(tracked), strict=True):
            z = (x[column] - feature["scale"]["center"]) * feature["scale"]["inverse"]
            place = (z / (s.inputs.bend + abs(z)) + 1) * (features.KNOTS - 1) / 2
            hats = np.maximum(1 - abs(np.arange(features.KNOTS) - place), 0)
            expected[feature["value_row"] :][: 1 + len(hats)] = s.view()[feature["dim"] - 1], *hats
        assert_close(s.dense_inputs(), expected)


def opinions_after_a_row(task, model):
    """Each seat's opinions of the next few rows, in the target's units."""
    (before, s, *_), found = next(lessons(task, 1, model)), []
    model.engine.state["metric"][:] = before.metric  # it follows the weights, not the units
    for number in range(model.n_rows, model.n_rows + 20):
        asked = copy.deepcopy(model)
        asked.predict_one(row(task, number))
        found.append(asked.engine.state["opinions"][: len(s.seats), : s.outputs].astype(float))
    units, found = s.regression.target, np.array(found)
    found = found if s.is_classifier else units.center + found / units.inverse
    return {name: found[:, seat] for name, seat in s.seats.items()}


def drifted(task, moved, unannounced=False):
    """A model whose units move with the next row, or have moved without the members being told."""
    model = warm(task)
    state = model.engine.state
    tracked = state["tracked"][: state.count("features", "count")]
    units = state["regression"]["target"] if moved == "target" else tracked["scale"]
    units["mean"] += units["variance"] ** 0.5
    units["variance"] *= 1.5
    units["count"] = 1000  # an old scale would not look at every row
    if unannounced:
        units["center"], units["inverse"] = units["mean"], units["variance"] ** -0.5
    return model


@pytest.mark.parametrize(
    ("task", "moved"), [("regression", "target"), ("regression", "inputs"), ("ternary", "inputs")]
)
def test_members_keep_their_opinions_when_units_move(task, moved):
    models = warm(task), drifted(task, moved), drifted(task, moved, unannounced=True)
    still, restated, unaware = (opinions_after_a_row(task, model) for model in models)
    assert (restated["concept"] != still["concept"]).any()
    for name in still:
        change, harm = (np.mean(abs(each[name] - still[name])) for each in (restated, unaware))
        assert change <= 0.5 * harm + 1e-3, name
