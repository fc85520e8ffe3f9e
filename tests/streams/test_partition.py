import itertools

import numpy as np
import pandas as pd
import pytest

from streams import partition


def test_equal_width_cuts_the_range_whatever_the_counts():
    X = [[0], [1], [2], [3], [6], [9]]
    assert partition.equal_width(X, [0], bins=3).tolist() == [0, 0, 0, 1, 2, 2]


@pytest.mark.parametrize("seed", range(5))
def test_search_finds_the_least_variance_of_sizes(seed):
    rng = np.random.default_rng(seed)
    X = rng.random((300, 6)) ** rng.uniform(0.3, 3, 6)
    above = (X.min(axis=0) + X.max(axis=0)) / 2 <= X
    sizes = (
        np.bincount(above[:, list(three)] @ [4, 2, 1], minlength=8)
        for three in itertools.combinations(range(6), 3)
    )
    found = np.bincount(partition.equal_width(pd.DataFrame(X)), minlength=8)
    assert found.var() == min(counts.var() for counts in sizes)


def test_equal_depth_matches_pandas_and_keeps_ties_together():
    column = np.random.default_rng(0).lognormal(size=200)
    found = partition.equal_depth(column[:, None], 1, bins=4)
    assert found.tolist() == pd.qcut(column, 4, labels=False).tolist()
    assert partition.equal_depth([[0], [1], [1], [1], [1]], 1).tolist() == [0, 1, 1, 1, 1]
    assert partition.equal_depth([[0], [0], [0], [0], [1]], 1).tolist() == [0, 0, 0, 0, 1]


def test_random_partitions_are_even_and_seeded():
    X = np.zeros((83, 2))
    assert set(np.bincount(partition.random(X, seed=1))) == {10, 11}
    assert (partition.random(X, seed=1) == partition.random(X, seed=1)).all()
    assert (partition.random(X, seed=1) != partition.random(X, seed=2)).any()


def test_homogeneity_follows_equation_3():
    scores = [[0.9, 0.6, 0.5], [0.7, 1.0, 0.5], [0.7, 0.8, 0.7]]
    assert partition.effective_homogeneity(scores, 2) == pytest.approx((0.5 + 0.4 + 0) / 3)
    assert partition.effective_homogeneity(np.full((4, 4), 0.8), 3) == pytest.approx(1)
    assert partition.effective_homogeneity(np.eye(3), 3) == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: partition.equal_width([[1, np.nan]], 1), "Column 1"),
        (lambda: partition.equal_width([[1, 2]]), "3 of 2"),
        (lambda: partition.equal_width([[1, 2]], [0, 5]), "column positions"),
        (lambda: partition.equal_depth(np.zeros((5, 2000))), "too many"),
        (lambda: partition.effective_homogeneity([[90, 80], [80, 90]], 2), "from 0 to 1"),
        (lambda: partition.effective_homogeneity(np.full((2, 2), 0.5), 2), "chance"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
