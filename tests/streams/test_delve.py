import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import RidgeCV

from streams import delve


@pytest.mark.parametrize(("size", "count"), [(16, 8), (32, 8), (64, 4), (128, 2)])
@pytest.mark.parametrize("seed", [None, 3])
def test_no_case_is_used_twice(size, count, seed):
    task = delve.instances(506, size, 250, seed)
    assert [(len(train), len(test)) for train, test in task] == [(size, 250 // count)] * count
    used = np.concatenate([rows for instance in task for rows in instance])
    assert len(set(used)) == len(used)


def test_the_pool_comes_first():
    task = [(train.tolist(), test.tolist()) for train, test in delve.instances(11, 3, 4)]
    assert task == [([4, 5, 6], [0, 1]), ([7, 8, 9], [2, 3])]


def test_error_divides_by_the_sample_variance():
    assert delve.standardised_error([[1, 2], [3, 6]], np.full((2, 2), 3)) == pytest.approx(3 / 4)


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="too few"):
        delve.instances(100, 64, 50)
    with pytest.raises(ValueError, match="shape"):
        delve.standardised_error([1, 2], [[1], [2]])
    with pytest.raises(ValueError, match="vary"):
        delve.standardised_error([1, 1], [1, 2])


def test_ridge_matches_the_published_linear_model(shared):
    X = pd.read_csv(shared / "originals/delve/kin32fm_half.csv.gz")
    y = X.pop("target")

    def ridge(X, y, queries):
        return RidgeCV(np.logspace(-4, 2, 13)).fit(X, y).predict(queries)

    assert delve.evaluate(ridge, X / X.std(), y, 128, 2047) == pytest.approx(0.124, rel=0.1)
