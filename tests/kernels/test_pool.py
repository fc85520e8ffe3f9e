"""The pool: how it combines opinions, its Newton step, its pace, and who sleeps."""

import collections

import numpy as np
import pytest
from scipy import special

from onmoe.core import pool
from onmoe.core.encoding.inputs import NOW
from onmoe.core.gates.gaussian import HEADER, MEAN
from onmoe.core.heads import regression
from onmoe.core.heads.classification import LEAST_CURVATURE, SURE
from onmoe.core.pool import LATE, LONG_TERM, NEXT, RECENT
from tests.kernels import twins
from tests.kernels.lessons import (
    Snapshot,
    assert_close,
    assert_moved,
    at_least,
    lessons,
    row,
    stream,
    tune,
    warm,
)
from tests.kernels.twins import Gaussian


def pool_of(s, context):
    """Its weights are the Gaussian's mean, and its sum of s s' the covariance."""
    return Gaussian.of(s.pools[context], len(s.seats))


def mask(s, context):
    return s.pool_masks[context, : len(s.seats)]


def tail(s):
    """How much farther than usual a regressor's targets reach."""
    return s.regression.reach / regression.LEAST_REACH


def sparseness(s):
    return s.classification.sparseness if s.is_classifier else tail(s)


def pooled(s, context, weights, asked):
    """By the head's formula, from the opinions in `asked`."""
    opinions = asked.opinions[: len(s.seats), : s.outputs]
    base = s.pool.long_term_base if context == LONG_TERM else s.pool.base
    if s.is_classifier:
        votes = np.log(opinions / asked.priors[: s.outputs] + s.classification.doubt)
        start = np.log(asked.priors[: s.outputs]) + s.class_biases[context, : s.outputs]
        return special.softmax(start + weights @ votes)
    offsets = opinions - opinions[base]
    offsets[base] = opinions[base]
    return opinions[base] + s.pool_biases[context] + weights @ offsets


def slopes_and_error(before, after, context, target, asked):
    """By finite differences: of the log likelihood, or of the estimate in units of its error."""
    weights = pool_of(before, context).mean

    def value(weights):
        opinion = pooled(before, context, weights, asked)
        return np.log(opinion[target]) if before.is_classifier else opinion[0]

    nudges = 1e-6 * np.diag(mask(before, context))
    slopes = np.array([value(weights + d) - value(weights - d) for d in nudges]) / 2e-6
    if before.is_classifier:
        sure = SURE / 2 * min(1 - before.priors[target], 0.5)
        return slopes, float(1 - np.exp(value(weights)) > sure)
    deviation, huber = (
        np.sqrt(after.error_variances[context]),
        before.regression.huber * tail(before),
    )
    return slopes / deviation, np.clip((target - value(weights)) / deviation, -huber, huber)


def assert_newton_step(before, after, context, target, weight, pace, asked=None):
    slopes, error = slopes_and_error(before, after, context, target, asked or before)
    start, pace = pool_of(before, context), pace * weight
    pull = start.precision @ slopes * mask(before, context)
    step = before.pool.rate * pace * error * pull / (1 + pace * slopes @ pull)
    assert_moved(start.mean, pool_of(after, context).mean, start.mean + step)


def erring(task, count=25):
    """Lessons whose rows the pool was not sure of."""
    found = lessons(task, count)
    return at_least(
        count // 2, (x for x in found if slopes_and_error(*x[:2], NEXT, x.target, x.before)[1])
    )


def test_the_answer_is_the_pooled_opinion(task):
    model = warm(task)
    for _ in lessons(task, 10, model):
        x = row(task, model.n_rows)
        is_classifier = model.engine.is_classifier
        answer = model.predict_proba_one(x) if is_classifier else model.predict_one(x)
        s = Snapshot(model)
        found = [answer[label] for label in sorted(answer)] if is_classifier else s.target(answer)
        assert_close(found, pooled(s, NEXT, pool_of(s, NEXT).mean, s))


def test_the_weights_take_a_newton_step(task):
    for lesson in lessons(task):
        before, after = lesson.before, lesson.after
        blind_weight = lesson.weight * before.runs.weight  # by the run so far, not by this label
        for context, weight in (NEXT, lesson.weight), (RECENT, blind_weight):
            pace = after.pools[context, HEADER, pool.PACE]
            assert_newton_step(before, after, context, lesson.target, weight, pace)
        assert (after.pools[[LATE, LONG_TERM], MEAN] == before.pools[[LATE, LONG_TERM], MEAN]).all()


def test_the_curvature_is_a_fading_sum_of_squared_slopes(task):
    for before, after, _, target, weight in erring(task):
        slopes, _ = slopes_and_error(before, after, NEXT, target, before)
        window = before.pool.window * sparseness(before)
        start = pool_of(before, NEXT).covariance
        expected = start * (1 - 1 / window) + weight * np.outer(slopes, slopes)
        assert_moved(start, pool_of(after, NEXT).covariance, expected)


def test_the_curvature_is_inverted_with_a_ridge_now_and_then(task):
    states = (x.after for x in erring(task, 80) if pool_of(x.after, NEXT).is_fresh)
    for s in at_least(1, states):
        curvature = pool_of(s, NEXT).covariance
        ridge = s.pool.ridge + 1e-4 * curvature.max()
        expected = np.linalg.inv(curvature + ridge * np.eye(len(curvature)))
        assert_close(pool_of(s, NEXT).precision * ridge, expected * ridge, 1e-3)


def test_the_pace_grows_while_steps_agree_with_the_drift_of_the_weights(task):
    for before, after, _, target, _ in erring(task):
        slopes, error = slopes_and_error(before, after, NEXT, target, before)
        drift, new_drift = (s.pool_drifts[NEXT, : len(slopes)] for s in (before, after))
        old, new = before.pools[NEXT, HEADER], after.pools[NEXT, HEADER]
        agreement = error * slopes @ drift
        size = 0.99 * old[pool.AGREEMENT_SIZE] + 0.01 * abs(agreement)
        pace = old[pool.PACE] * (1 + pool.PACE_RATE * np.clip(agreement / size, -5, 5))
        pace = np.clip(pace, before.pool.least_pace, pool.MOST_PACE)
        assert_close(new[[pool.PACE, pool.AGREEMENT_SIZE]], [pace, size], 2e-5)
        step = pool_of(after, NEXT).mean - pool_of(before, NEXT).mean
        assert_moved(drift, new_drift, drift * (1 - 1 / pool.DRIFT_ROWS) + step)


def test_each_class_bias_takes_a_newton_step_of_its_own(classification):
    for before, after, _, target, weight in lessons(classification):
        opinion = pooled(before, NEXT, pool_of(before, NEXT).mean, before)
        classes = NEXT, slice(before.outputs)
        curvatures = before.bias_curvatures[classes] + weight * opinion * (1 - opinion)
        curvatures = curvatures.clip(max=before.classification.most_curvature)
        step = (
            weight * (twins.as_opinion(before, target) - opinion) / (curvatures + LEAST_CURVATURE)
        )
        start = before.class_biases[classes]
        assert_close(after.bias_curvatures[classes], curvatures)
        assert_moved(start, after.class_biases[classes], start + step)


def test_a_regressors_pool_follows_the_mean_and_the_variance_of_its_error():
    for before, after, _, target, weight in lessons("regression"):
        residual = target - pooled(before, NEXT, pool_of(before, NEXT).mean, before)[0]
        start = before.error_variances[NEXT]
        expected = start + (residual**2 - start) * weight / (100 * tail(before) ** 2)
        assert_moved(start, after.error_variances[NEXT], expected)
        start, rows = before.pool_biases[NEXT], before.regression.bias_rows * tail(before)
        rows *= min(before.weights.mean / before.weights.unit, 1)
        assert_moved(start, after.pool_biases[NEXT], start + weight * residual / rows)


@pytest.mark.parametrize("task", ["regression", "ternary"])
def test_a_late_label_is_judged_by_the_opinions_that_were_served(task):
    model, served, y = warm(task), collections.deque(), stream(task)[1]
    for number in range(model.n_rows, model.n_rows + 50):
        model.predict_one(row(task, number), id=number)
        before = Snapshot(model)
        served.append((number, before))
        if len(served) > 5:
            number, asked = served.popleft()
            model.label(number, y[number].item())
            after = Snapshot(model)
            if before.pools[LATE, HEADER, pool.ROWS] > 20:
                weight, pace = 1 / before.weights.unit, after.pool.late_pace
                assert_newton_step(
                    before, after, LATE, after.target(y[number]), weight, pace, asked
                )
    assert before.pools[LATE, HEADER, pool.ROWS] > 30


def test_the_long_term_pool_learns_from_a_quiz_on_a_sampled_row(task):
    for before, after, *_ in lessons(task, model=tune(warm(task), quiz={"least_rate": 1})):
        number, target = twins.past_row(task, after, NOW)
        weight = max(after.memory_rows[number]["weight"] / after.weights.unit, 1)
        pace = after.pool.long_term_pace / sparseness(after)
        assert_newton_step(before, after, LONG_TERM, target, weight, pace, after)


def test_a_seat_saves_what_the_loss_would_rise_by_without_it(task):
    for before, after, _, target, weight in erring(task):
        slopes, error = slopes_and_error(before, after, NEXT, target, before)
        slopes -= slopes[before.pool.base] * before.is_classifier
        shifts, seats = slopes * pool_of(before, NEXT).mean, slice(len(slopes))
        rise = ((error + shifts) ** 2 - error**2) / 2
        start = before.savings[seats]
        assert_moved(start, after.savings[seats], start + weight * rise)


def sleep_pattern(price, reviews):
    """The state after each of so many reviews, one a row."""
    settings = {"review_rows": 1, "price": price, "first_nap": 2, "nap_growth": 3, "longest_nap": 9}
    return [x.after for x in lessons("binary", reviews, tune(warm("binary"), pool=settings))]


def test_a_member_that_twice_fails_to_pay_sleeps_for_ever_longer():
    states = sleep_pattern(1e9, 24)
    seat = states[0].seats["softmax"]
    pattern = "".join(".z"[s.pool.asleep >> seat & 1] for s in states)
    assert pattern == ".zz..zzzzzz..zzzzzzzzz.."
    for s in states:
        is_asleep = s.pool.asleep >> seat & 1
        assert mask(s, NEXT)[seat] == 1 - is_asleep
        assert not is_asleep or pool_of(s, NEXT).mean[seat] == 0
        assert not s.pool.asleep >> s.pool.base & 1


def test_a_member_that_pays_stays_awake():
    assert not any(s.pool.asleep for s in sleep_pattern(-1e9, 10))
