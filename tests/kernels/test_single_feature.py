"""The member that singles out a deciding feature, against an analysis of variance."""

import numpy as np
import pytest
from scipy import stats

from onmoe.core.members import single_feature
from tests.kernels.lessons import Snapshot, assert_close, new, teach

NAME = "single feature"


def table(rows, classes, separation):
    """Two of the five columns tell of the class, and all lie far from zero."""
    random, y = np.random.default_rng(3), np.arange(rows) % classes
    return random.normal(1e4, 1, (rows, 5)) + np.outer(y, [0, 1, 0, 0.9, 0]) * separation, y


def averaged_opinion(X, y, x, priors):
    rows, classes = len(y), len(priors)
    opinions, weights = [priors], [1.0]
    for column, value in zip(X.T, x, strict=True):
        groups = [column[y == c] for c in range(classes)]
        unexplained = 1 / (1 + stats.f_oneway(*groups).statistic * (classes - 1) / (rows - classes))
        if 1 - unexplained >= single_feature.LEAST_EXPLAINED:
            squares = unexplained * column.var() * rows
            offsets = value - np.array([group.mean() for group in groups])
            odds = (1 + offsets**2 / rows / (squares / (rows - classes))) ** (-min(rows, 30) / 2)
            opinions.append(odds / odds.sum())
            weights.append(unexplained ** (-(rows - classes) / 2) / X.size)
    return np.average(opinions, axis=0, weights=weights)


@pytest.mark.parametrize(("classes", "separation"), [(2, 2.5), (3, 1.6), (2, 0.0)])
def test_features_are_averaged_by_their_evidence(classes, separation):
    (X, y), model = table(50, classes, separation), new("binary")
    for i in range(len(y)):
        s = teach(model, dict(enumerate(X[i].tolist())), int(y[i])).before
        if i > 3 * classes:
            assert_close(s.opinion(NAME), averaged_opinion(X[:i], y[:i], X[i], s.priors[:classes]))
    assert (abs(s.opinion(NAME) - s.priors[:classes]).max() > 0.1) == (separation > 0)


def test_it_gives_up_its_seat_after_the_first_rows():
    (X, y), model = table(single_feature.ROWS + 1, 2, 2.5), new("binary")
    model.learn_many(X[:-1], y[:-1])
    young = Snapshot(model)
    model.learn_many(X[-1:], y[-1:])
    old, seat = Snapshot(model), young.seats[NAME]
    assert (young.pool.seated >> seat & 1).any()
    assert not (old.pool.seated >> seat & 1).any()
    assert not old.pool_masks[:, seat].any()
