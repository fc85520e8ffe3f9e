"""What a model makes of the past of each customer, card or route."""

import numpy as np
import pandas as pd
import pytest

import onmoe
from onmoe.core.encoding.histories import MAX_HISTORIES
from onmoe.model.state import State
from tests.features.support import START, replayed, rmse


def events(random, start=START, **columns):
    X = pd.DataFrame(columns)
    return X.assign(time=start + random.exponential(60, len(X)).cumsum())


def named(numbers, prefix="c"):
    return [f"{prefix}{number}" for number in numbers]


def test_a_key_that_has_just_turned_bad_is_suspected():
    """Each terminal is bad in spells of about 25 of its events, so only its latest labels tell."""
    random = np.random.default_rng(0)
    terminal = random.integers(100, size=10_000)
    turns = pd.Series(random.random(10_000) < 0.04).groupby(terminal).cumsum()
    y, X = (turns % 2).to_numpy(), events(random, terminal=named(terminal))
    predicted = replayed(onmoe.MoEClassifier(time="time", delay="10m", seed=1), X, y)
    assert np.mean((predicted[5000:] > 0.5) == y[5000:]) > 0.93


def test_a_number_is_set_against_its_keys_usual_value():
    random = np.random.default_rng(0)
    customer, y = random.integers(300, size=12_000), (random.random(12_000) < 0.1).astype(int)
    amount = random.lognormal(3, 1.5, 300)[customer] * random.lognormal(1.5 * y, 0.15)
    X = events(random, customer=named(customer), amount=amount)
    flagged = replayed(onmoe.MoEClassifier(time="time", seed=1), X, y)[8000:] > 0.5
    assert np.mean(flagged != y[8000:]) < 0.25 * y.mean()


def test_a_pair_of_keys_has_a_history_of_its_own():
    random = np.random.default_rng(0)
    origin, goal = random.integers(25, size=(2, 10_000))
    y = random.normal(size=(25, 25))[origin, goal] + 0.2 * random.normal(size=10_000)
    X = events(random, origin=named(origin), goal=named(goal))
    assert rmse(onmoe.MoERegressor(time="time", seed=1).replay(X, y)[7000:], y[7000:]) < 0.3


@pytest.mark.parametrize("spell", [named, lambda numbers: 1000 * numbers], ids=["text", "numbers"])
def test_a_reply_is_judged_by_the_message_that_it_answers(spell):
    """No two people meet again, so only the pair without its direction has a past."""
    random = np.random.default_rng(0)
    people, moods = random.integers(500, size=(2, 3000)), random.normal(size=3000)
    turns = np.arange(3000) + np.array([[0], [20]]) * random.random(3000)
    order = turns.ravel().argsort()
    sender, recipient = np.c_[people, people[::-1]][:, order]
    y, is_reply = np.tile(moods, 2)[order], order >= 3000
    X = events(random, sender=spell(sender), recipient=spell(recipient))
    errors = onmoe.MoERegressor(time="time", seed=1).replay(X, y) - y
    assert errors[3000:][is_reply[3000:]].std() < 0.4


def test_a_label_is_never_in_the_history_that_its_own_row_learns_from():
    """If it were, pure noise would look predictable, and the model would be bold and wrong."""
    random = np.random.default_rng(0)
    X = events(random, customer=named(random.integers(1000, size=6000)))
    y = random.normal(size=6000)
    model = onmoe.MoERegressor(time="time", delay="1h", seed=1)
    assert rmse(model.replay(X, y)[3000:], y[3000:]) < 1.03 * y[3000:].std()


def test_regulars_are_known_among_a_hundred_thousand_passing_ids():
    random, rows = np.random.default_rng(0), 150_000
    is_regular = random.random(rows) < 0.3
    customer = np.where(is_regular, random.integers(1000, size=rows), 1000 + np.arange(rows))
    y = random.integers(2, size=rows + 1000)[customer]
    model = onmoe.MoEClassifier(time="time", delay="1h", seed=1)
    errors = abs(replayed(model, events(random, customer=customer), y) - y)[rows // 2 :]
    assert errors[is_regular[rows // 2 :]].mean() < 0.02
    assert rmse(errors[~is_regular[rows // 2 :]], 0) < 0.51  # no better than a coin, and not bold


def with_full_histories(model, random):
    """The model as if so many other keys had come twice that there is no room for more."""
    state = model.engine.state
    full = State(state.settings, state.saved(), state.capacities | {"histories": MAX_HISTORIES})
    others = full["value_histories"][state.count("histories", "count") :]
    others["key"], others["rows"] = random.integers(1, 2**63, len(others)), 2
    full["histories"]["count"] = MAX_HISTORIES
    return model.of(model.engine.around(full))


def test_a_frequent_key_that_is_away_is_not_pushed_out():
    random, model = np.random.default_rng(0), onmoe.MoERegressor(time="time", seed=1)
    regulars = random.integers(200, size=6000)
    model.replay(events(random, customer=named(regulars)), regulars % 2)
    known = model.engine.state["value_histories"]["key"][:200].copy()
    model = with_full_histories(model, random)
    passing = events(random, START + 1e6, customer=named(np.arange(4000) // 2, "passing"))
    model.replay(passing, random.integers(2, size=4000))
    assert model.engine.state.count("histories", "count") == MAX_HISTORIES
    assert np.isin(model.engine.state["value_histories"]["key"], known).sum() == 200
