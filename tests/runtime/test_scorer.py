"""The scorer against a plain loop, however its entries are cut up, saved and restored."""

import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import onmoe
from onmoe.runtime.clock import Clock
from onmoe.runtime.scoring.entries import ENTRY
from onmoe.runtime.scoring.scorer import Scorer
from onmoe.runtime.scoring.scores import NO_CHANGE, ONMOE, RECENT_ROWS, Scores

TIMEOUT = 12


def random_entries(random, n=150):
    """Rows whose labels are held for a while, events under a few ids, and labels by id."""
    entries, kind = np.zeros(n, ENTRY), random.integers(3, size=n)
    entries["clock"], entries["novelty"] = random.integers(3, size=n).cumsum(), math.nan
    entries["key"] = np.where(kind == 0, 0, random.integers(1, 15, n))
    entries["series"] = np.where(kind == 2, 0, random.integers(1, 4, n))
    entries["prediction"] = np.where(kind == 2, math.nan, random.normal(size=n))
    entries["truth"] = np.where(kind == 1, math.nan, random.normal(size=n))
    entries["due"] = np.where(kind == 0, entries["clock"] + random.random(n) * 20, math.nan)
    return entries


def plain_loop(entries, silence):
    """Each scored row's error, and that of its series' last label."""
    waiting, held, last, errors = {}, [], {}, []
    for e in entries:
        now = e["clock"]
        for key, (since, series, guesses) in list(waiting.items()):
            if now >= since + TIMEOUT:
                del waiting[key]
                if silence is not None:
                    held.append((since + TIMEOUT, series, silence))
                    errors.append(abs(guesses - silence))
        for _, series, truth in sorted((h for h in held if h[0] <= now), key=lambda h: h[0]):
            last[series] = truth
        held = [h for h in held if h[0] > now]
        guesses = np.array([e["prediction"], last.get(e["series"], 0.0)])
        if not e["key"]:
            errors.append(abs(guesses - e["truth"]))
            if e["due"] <= now + TIMEOUT:
                held.append((e["due"], e["series"], e["truth"]))
            elif silence is not None:
                held.append((now + TIMEOUT, e["series"], silence))
        elif math.isnan(e["truth"]):
            waiting.setdefault(e["key"], (now, e["series"], guesses))
        elif e["key"] in waiting:
            _, series, guesses = waiting.pop(e["key"])
            held.append((now, series, e["truth"]))
            errors.append(abs(guesses - e["truth"]))
    return np.array(errors)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.integers(0, 999), st.sampled_from([None, 5.0]), st.lists(st.integers(1, 149), max_size=20)
)
def test_scores_are_those_of_a_plain_loop(seed, silence, cuts):
    model = onmoe.MoERegressor.fast(
        time="t", series="s", timeout=f"{TIMEOUT}s", timeout_label=silence
    )
    entries, saved = random_entries(np.random.default_rng(seed)), [{}, {}]
    for part in np.split(entries, sorted(cuts)):
        scorer = Scorer(model.engine, Scores(model.engine, saved[1]), saved[0])
        scorer.add(part, [])
        saved = json.loads(json.dumps([scorer.saved(), scorer.scores.saved()]))
    errors = plain_loop(entries, silence)
    assert scorer.scores.scored == len(errors)
    assert [scorer.scores.of(n)["mae"] for n in (ONMOE, NO_CHANGE)] == pytest.approx(
        errors.mean(axis=0)
    )


def test_a_recent_mean_fades_row_by_row():
    values, scores = (
        np.random.default_rng(0).random(3000),
        Scores(onmoe.MoERegressor.fast().engine, {}),
    )
    for part in np.split(values, [1, 700, 701]):
        scores.add_recent("x", part)
    weights = np.exp(np.arange(3000) / RECENT_ROWS)
    assert scores.recent("x") == pytest.approx(np.average(values, weights=weights))


def test_the_scorers_clock_passes_over_a_time_that_the_models_clock_did():
    times = 1e9 + np.arange(3000.0) * 60
    wrong = np.where(np.arange(3000) == 1500, times + 36_000, times)
    model = onmoe.MoERegressor(time="at", timeout="1h")
    model.predict_many([{"at": time} for time in wrong], ids=range(3000))
    readings = Clock(model.engine).readings(wrong, times[0])
    np.testing.assert_array_equal(np.delete(readings, 1500), np.delete(times, 1500))
    assert readings[1500] == times[1499]


def test_a_leap_that_was_taken_back_expires_no_score():
    model = onmoe.MoERegressor.fast(time="t", series="s", timeout=f"{TIMEOUT}s", timeout_label=5.0)
    entries = random_entries(np.random.default_rng(0))
    entries["clock"][70] = entries["clock"][71]
    wrong, scorer = entries.copy(), Scorer(model.engine, Scores(model.engine, {}), {})
    wrong["clock"][70] += 10 * TIMEOUT
    scorer.add(wrong, [])
    scorer.settle()
    assert scorer.scores.of(ONMOE)["mae"] == pytest.approx(plain_loop(entries, 5.0)[:, 0].mean())
