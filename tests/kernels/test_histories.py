"""What is remembered of each value of a key, against a dict of running means."""

import collections

import numpy as np
import pytest
from scipy import special

from onmoe.core.encoding import derived, histories
from onmoe.core.encoding.histories import ERROR, FAST, LABELS, LAST, SLOW
from tests.kernels.lessons import assert_close, new, pin_units, teach

USERS = 30


def visits(task):
    """Rows whose target depends on who the user is, and on nothing else."""
    random = np.random.default_rng(0)
    tastes = random.normal(size=USERS) * 2
    while True:
        user = int(random.integers(USERS))
        tastes[user] = 0.97 * tastes[user] + 0.5 * random.normal()
        y = float(tastes[user])
        yield {"user": f"u{user}", "noise": random.normal()}, int(y > 0) if task == "binary" else y


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_a_key_has_the_running_means_of_its_targets_and_errors(task):
    model, rows = new(task), visits(task)
    state = model.engine.state
    while not state["keys"]["count"] or not state["derived"]["count"]:
        assert model.n_rows < 4000, "the key was not found"
        x, y = next(rows)
        model.predict_one(x)
        model.learn_one(x, y if model.n_rows else 0 * y)  # so that a label's code is the label
    pin_units(model)
    # From here on every user is new, so that the twin sees the whole of each history.
    means, labels, compared = {}, collections.Counter(), 0
    for _ in range(200):
        x, y = next(rows)
        user = x["user"] = "new " + x["user"]
        before, after, _, signal, _ = teach(model, x, y)
        facts, held = before.facts[derived.KEYS], after.histories
        assert_close(facts[LABELS], np.log1p(labels[user]))
        if user in means:
            levels = means[user][[LAST, FAST, SLOW]]
            if before.is_classifier:
                levels = special.logit((levels + 1e-3) / (1 + 2e-3)) / 2
            assert_close(facts[[LAST, FAST, SLOW, ERROR]], [*levels, 4 * means[user][ERROR]], 1e-3)
            compared += 1
        else:
            assert np.isnan(facts[[LAST, FAST, SLOW, ERROR]]).all()
            means[user] = np.array([held.offset + held.factor * held.mean] * 3 + [0])
        labels[user] += 1
        error, share = signal - before.pooled[int(before.is_classifier)], 1 / (labels[user] + 1)
        rates = 1, max(held.fast_rate, share), max(held.slow_rate, share), held.error_rate
        means[user] += np.multiply(rates, [signal, signal, signal, error] - means[user])

        stored, start = (signal - held.offset) / held.factor, before.histories
        for name, rate in ("recent_mean", histories.RECENT_RATE), ("mean", histories.LONG_RATE):
            old, rate = getattr(start, name), max(rate * after.runs.weight, 1 / held.labels)
            assert_close(getattr(held, name), old + (stored - old) * rate, 1e-5)
    assert compared > 150
