"""The three linear members: ridge, softmax and adagrad."""

import numpy as np
import pytest
from scipy import special
from sklearn.linear_model import Ridge

from onmoe.core import whitening
from onmoe.core.members import softmax
from tests.kernels import twins
from tests.kernels.lessons import assert_close, assert_moved, at_least, lessons, tune, warm
from tests.kernels.twins import Gaussian, assert_stepped


def stream_of(s):
    return Gaussian.of(s.stream, s.features.dims)


def ridge_of(s):
    return s.whitening.floor + s.whitening.ridge / stream_of(s).mass


def test_ridge_agrees_with_scikit_learn():
    model, views, targets, weights, compared = warm("regression"), [], [], [], 0
    model.engine.state["stream"][:] = 0
    for s, _, _, target, weight in lessons("regression", 100, model):
        assert stream_of(s).mass == pytest.approx(sum(weights), rel=1e-4)
        if len(views) > 10 and stream_of(s).is_fresh:
            rival = Ridge(ridge_of(s) * sum(weights)).fit(views, targets, weights)
            assert_close(s.opinion("ridge"), rival.predict([s.view()]))
            compared += 1
        views.append(s.view())
        targets.append(target)
        weights.append(weight)
    assert compared >= 10


def test_the_streams_gaussian_takes_in_each_row_once(task):
    for before, after, _, _, weight in lessons(task, 10):
        expected = stream_of(before).with_point(before.view(), weight, whitening.WINDOW)
        assert_stepped(stream_of(before), stream_of(after), expected)


def test_whitening_inverts_the_covariance_and_a_ridge(classification):
    states = (lesson.after for lesson in lessons(classification, 130))
    for s in at_least(1, (s for s in states if stream_of(s).is_fresh)):
        covariance = stream_of(s).covariance + ridge_of(s) * np.eye(s.features.dims)
        assert_close(stream_of(s).precision, np.linalg.inv(covariance))


def softmax_of(s):
    return s.slopes[: s.outputs, : s.features.dims], s.intercepts[: s.outputs]


def test_softmax_is_linear_in_the_view(classification):
    for s, *_ in lessons(classification, 5):
        slopes, intercepts = softmax_of(s)
        assert_close(s.opinion("softmax"), special.softmax(slopes @ s.view() + intercepts))


def test_softmax_takes_a_whitened_step_about_the_mean(classification):
    for lesson in lessons(classification):
        before, after, weight = lesson.before, lesson.after, lesson.run_weight
        whole, (slopes, intercepts) = stream_of(after), softmax_of(before)
        offset = before.view() - whole.mean
        age = min(lesson.number - after.concepts[after.memory.concept]["born"], softmax.PATIENCE)
        damping = softmax.DAMPING * weight * (1 + offset @ whole.precision @ offset)
        errors = twins.descent(after, before.opinion("softmax"), lesson.target)
        errors = twins.without_negligible(errors) * weight / (age / softmax.RATE + damping)
        step = np.outer(errors, whole.precision @ offset)
        assert_moved(slopes, softmax_of(after)[0], slopes + step)
        assert_moved(intercepts, softmax_of(after)[1], intercepts + errors - step @ whole.mean)


def adagrad_of(s):
    return s.adagrad_weights[:, : s.outputs]


def test_adagrad_is_linear_in_the_inputs(task):
    for s, *_ in lessons(task, 5):
        assert_close(s.opinion("adagrad"), twins.link(s, s.dense_inputs() @ adagrad_of(s)))


@pytest.mark.parametrize("settings", [{}, {"most_squares": 5.0}], ids=["usual", "capped"])
def test_adagrad_divides_each_inputs_step_by_its_past_gradients(task, settings):
    for lesson in lessons(task, model=tune(warm(task), adagrad=settings)):
        before, after, held = lesson.before, lesson.after, lesson.before.adagrad
        errors = twins.descent(after, before.opinion("adagrad"), lesson.target)
        gradient = lesson.run_weight * np.outer(before.dense_inputs(), errors)
        sizes, squares = abs(gradient).max(axis=1), before.adagrad_squares
        squares = np.where(sizes > 0, np.minimum(squares + sizes**2, held.most_squares), squares)
        step = held.rate * gradient / np.sqrt(squares + held.damping)[:, None]
        assert_moved(before.adagrad_squares, after.adagrad_squares, squares)
        assert_moved(adagrad_of(before), adagrad_of(after), adagrad_of(before) + step)
