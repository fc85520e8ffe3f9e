"""Columns of IDs, sentences and sparse numbers, as people have them."""

import functools
import gc
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from river import feature_extraction
from scipy import sparse

import onmoe
from tests.features.support import payments, replayed, rmse

SPELLINGS = {
    "whole": lambda number: number,
    "19 digits": lambda number: number * 7919 + 10**18,
    "19 digits that are equal as floats": lambda number: number + 5 * 10**18,
    "leading zeros": lambda number: number.map("{:05}".format),
    "pandas categories": lambda number: number.astype("category"),
}


@functools.cache
def error_with_ids(kind, time, spelling=None):
    """As a share of the target's deviation."""
    X, y = payments(kind, 5000, customers=200)
    if spelling:
        X["customer"] = SPELLINGS[spelling](X.customer.str[1:].astype(int))
    predictions = replayed(kind(time=time, seed=1), X if time else X.drop(columns="time"), y)
    return rmse(predictions[1000:], y[1000:]) / y.std()


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("time", [None, "time"])
def test_numbered_ids_are_as_good_as_named_ones(kind, time, spelling):
    assert error_with_ids(kind, time) < 0.6
    assert error_with_ids(kind, time, spelling) < 1.1 * error_with_ids(kind, time)


def test_numbered_ids_get_histories_on_a_clock_before_a_rare_class_can_prove_them():
    X, _ = payments(onmoe.MoEClassifier, 3000, customers=1000)
    y, keys = X.amount > 2.5, []
    for customer in X.customer, X.customer.str[1:].astype(int):
        model = onmoe.MoEClassifier(time="time", seed=1)
        model.replay(X.assign(customer=customer), y)
        keys.append(model.engine.state.count("keys", "count"))
    assert keys == [1, 1]


def test_categorical_takes_away_the_size_of_a_number():
    size = np.random.default_rng(0).integers(20, size=1000)
    X, y = pd.DataFrame({"size": size}), 2.0 * size
    by_size, by_name = onmoe.MoERegressor(seed=1), onmoe.MoERegressor(seed=1, categorical="size")
    for model in by_size, by_name:
        model.learn_many(X, y)
        assert model.predict_one({"size": 15}) == pytest.approx(30, abs=1)
    assert (by_size.columns, by_name.columns) == ({"size": "number"}, {"size": "text"})
    unseen = pd.DataFrame({"size": [-1, 20]})
    assert np.ptp(by_name.predict_many(unseen)) == 0
    assert np.ptp(by_size.predict_many(unseen)) > 35


def test_numbers_spelt_as_text_are_numbers(kind):
    X, y = payments(kind, 600)
    spelt = X[["amount"]].map(repr)
    np.testing.assert_array_equal(*(replayed(kind(seed=1), Z, y) for Z in (X[["amount"]], spelt)))


def sentences(kind, words, length, rows=3000):
    """Words by Zipf's law, three in ten of which move the target."""
    random = np.random.default_rng(0)
    vocabulary = np.array(["".join(word) for word in random.choice(list("adeilnost"), (words, 7))])
    shares = 1 / np.arange(5, words + 5)
    chosen = random.choice(words, (rows, length), p=shares / shares.sum())
    y = (random.normal(size=words) * (random.random(words) < 0.3))[chosen].sum(axis=1)
    texts = [" ".join(row).capitalize() + "." for row in vocabulary[chosen]]
    return texts, (y > np.median(y)).astype(int) if kind is onmoe.MoEClassifier else y


@pytest.mark.parametrize(("words", "length"), [(200, 8), (1000, 40)], ids=["titles", "paragraphs"])
def test_text_is_as_good_as_a_bag_of_words(kind, words, length):
    texts, y = sentences(kind, words, length)
    bags = list(map(feature_extraction.BagOfWords().transform_one, texts))
    as_text, as_bags = (
        rmse(kind(seed=1).replay(rows, y)[1500:], y[1500:])
        for rows in ([{"text": text} for text in texts], bags)
    )
    assert as_text < 1.05 * as_bags  # they start from other weights


def test_case_and_punctuation_do_not_change_a_word():
    model = onmoe.MoEClassifier(seed=1)
    for number in range(300):
        mood = ["great", "awful"][number * 7 % 11 % 2]
        model.learn_one({"review": f"visit v{number} was {mood}"}, mood)
    assert model.predict_one({"review": "Simply GREAT!"}) == "great"
    assert model.predict_one({"review": "(Awful, really)"}) == "awful"


def test_no_string_outlives_its_model_or_piles_up_in_it():
    onmoe.MoERegressor().learn_one({"text": "load the kernels"}, 1.0)
    tracemalloc.start()
    try:
        model = onmoe.MoERegressor(seed=1)
        model.learn_one({"text": "a b"}, 1.0)
        at_first = tracemalloc.get_traced_memory()[0]
        for number in range(1000):  # 5 MB of strings
            model.predict_one({"text": f"{number} {'x' * 5000}"})
        growth = tracemalloc.get_traced_memory()[0] - at_first
        del model
        gc.collect()
        left = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert growth < 1_000_000
    assert left < 100_000


@pytest.mark.parametrize("compress", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_what_a_sparse_matrix_omits_is_zero(compress):
    random = np.random.default_rng(0)
    X = random.normal(3, 1, (1500, 20)) * (random.random((1500, 20)) < 0.3)
    y = X @ random.normal(size=20)
    dense, model = onmoe.MoERegressor(seed=1), onmoe.MoERegressor(seed=1)
    np.testing.assert_allclose(model.replay(compress(X), y), dense.replay(X, y), atol=1e-3)
    np.testing.assert_allclose(model.predict_many(X), dense.predict_many(compress(X)), atol=1e-3)
