"""The members that know only the order of the labels or targets."""

import numpy as np

from onmoe.core.members import recent_labels, recent_targets
from tests.kernels.lessons import assert_close, lessons, new, stream, warm


def fading_shares(labels, rates, classes):
    """Each label counts for its rate, times what every later one leaves of it."""
    left = np.append(np.cumprod(1 - rates[::-1])[::-1], 1)[1:]
    return np.bincount(labels, rates * left, classes)


def test_recent_labels_are_fading_shares_of_all_labels_and_of_followers(classification):
    labels, weights = stream(classification)[1], []
    for s, _, number, _, weight in lessons(classification, 70, new(classification)):
        if number >= 30:
            seen, heed = labels[:number], np.minimum(weights, 1)
            recent = fading_shares(seen, heed * recent_labels.RECENT_RATE, s.outputs)
            follows = np.append(0, seen[:-1]) == seen[-1]
            rates = heed[follows] * recent_labels.FOLLOWER_RATE
            assert_close(s.opinion("recent"), recent)
            assert_close(s.opinion("follower"), fading_shares(seen[follows], rates, s.outputs))
        weights.append(weight)


def test_recent_targets_repeat_the_last_target_and_the_bases_errors():
    model = warm("regression")
    mean_error, last = float(model.engine.state["recent_targets"]["mean_error"]), None
    for s, _, _, target, weight in lessons("regression", 40, model):
        base = s.opinions[s.pool.base, 0]
        if last:
            assert_close(s.opinion("last target"), last["target"])
            assert_close(s.opinion("last error"), base + last["error"])
        assert_close(s.opinion("mean error"), base + mean_error)
        last = {"target": target, "error": target - base}
        rate = recent_targets.RATE * min(weight, 1)
        mean_error = (1 - rate) * mean_error + rate * last["error"]
