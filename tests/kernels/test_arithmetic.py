"""The small compiled tools: lanes' exp and log, the hash index and the calendar."""

import datetime

import numpy as np
import pytest

from onmoe.core import calendar, index
from onmoe.jit import lanes
from onmoe.jit.compiler import entry


@entry
def fill_exp_and_log(values, exps, logs):
    for b in range(len(lanes.blocks(values))):
        lanes.blocks(exps)[b] = lanes.exp(lanes.blocks(values)[b])
        lanes.blocks(logs)[b] = lanes.log(lanes.blocks(values)[b])


def exp_and_log(values):
    exps, logs = np.zeros_like(values), np.zeros_like(values)
    fill_exp_and_log(values, exps, logs)
    return exps, logs


def test_exp_has_five_digits_and_a_floor():
    values = np.linspace(-100, 80, 1 << 14, dtype="f4")
    expected = np.exp(values.astype(float).clip(-40))
    np.testing.assert_allclose(exp_and_log(values)[0], expected, rtol=1e-5)


def test_log_has_five_decimals():
    values = np.geomspace(1e-30, 1e30, 1 << 14, dtype="f4")
    np.testing.assert_allclose(exp_and_log(values)[1], np.log(values.astype(float)), 0, 1e-5)


@entry
def replace(records, links, place, key):
    index.remove(records, links, place)
    records[place].key = key
    if key:
        index.add(records, links, place)


@entry
def look_up(records, links, keys, places):
    index.fill(records, links, len(records))
    for i in range(len(keys)):
        places[i] = index.find(records, links, keys[i])


@pytest.mark.parametrize("largest", [1 << 62, 200], ids=["hashes", "all in one bucket"])
def test_the_index_agrees_with_a_dict_through_additions_removals_and_refills(largest):
    random, records = np.random.default_rng(0), np.recarray(40, [("key", "i8")])
    keys = np.unique(random.integers(1, largest, 100)) * random.choice([1, -1])
    links, places, expected = np.zeros(index.length(40), "i4"), np.zeros(len(keys), int), {}
    records.key = 0
    look_up(records, links, keys, places)
    for turn in range(400):
        place, key = int(random.integers(40)), int(random.choice(keys))
        expected.pop(records.key[place], None)
        key = 0 if key in expected else key
        expected[key] = place
        replace(records, links, place, key)
        links *= turn % 50 > 0  # as after a load
        look_up(records, links, keys, places)
        assert places.tolist() == [expected.get(key, -1) for key in keys]


@entry
def fill_dates(microseconds, found):
    for i in range(len(microseconds)):
        seconds = float(microseconds[i] // 1_000_000)
        found[i, 0], found[i, 1] = calendar.month_number(seconds), calendar.day_of_month(seconds)
        found[i, 2], found[i, 3], found[i, 4] = calendar.parts(microseconds[i])


@pytest.fixture(scope="module")
def moments():
    """Any time from the year 1 to 9999, and the edges of days around leap days and new years."""
    seconds = np.random.default_rng(0).integers(-62_135_596_800, 253_402_300_800, 3000)
    edges = [
        f"{year}-{month}-01" for year in (1900, 1970, 2000, 2024, 2100) for month in ("01", "03")
    ]
    edges = np.array(edges, "M8[us]")
    return np.concatenate([seconds.astype("M8[s]"), edges, edges - 1])


def test_the_calendar_agrees_with_datetime(moments):
    expected = [
        (
            *(12 * t.year + t.month, t.day),
            *(t.hour + t.minute / 60 + t.second / 3600, t.isoweekday(), t.timetuple().tm_yday),
        )
        for t in moments.tolist()
    ]
    compiled = np.zeros((len(moments), 5))
    fill_dates(moments.view("i8"), compiled)
    np.testing.assert_allclose(compiled, expected, rtol=1e-12)
    np.testing.assert_allclose(np.transpose(calendar.parts(moments.view("i8"))), compiled[:, 2:])


def test_day_numbers_count_from_1970(moments):
    for t in moments.tolist():
        days = (t.date() - datetime.date(1970, 1, 1)).days
        assert calendar.day_number(t.year, t.month, t.day) == days
        assert calendar.year_and_month(days) == (t.year, t.month)
