"""The numbers and times that strings spell."""

import random
from datetime import UTC, date, datetime, time, timedelta, timezone

import pytest

from onmoe.inputs.spelling import number_in, time_in

NUMBERS = {
    "12": 12,
    "+7": 7,
    "02134": 2134,
    "-3.5": -3.5,
    "3.10": 3.1,
    ".5": 0.5,
    "5.": 5.0,
    "1e3": 1000.0,
    "12E3": 12000.0,
    "9007199254740993": 2**53 + 1,
    "9" * 40: 10**40 - 1,
}
PACIFIC = timezone(timedelta(hours=-7))
TIMES = {
    "2024-01-31": date(2024, 1, 31),
    "2024/1/31": date(2024, 1, 31),
    "2024.01.31": date(2024, 1, 31),
    "31.1.2024": date(2024, 1, 31),
    "31 Jan 24": date(2024, 1, 31),
    "31JAN2024": date(2024, 1, 31),
    "Wednesday, January 31st, 2024": date(2024, 1, 31),
    "2024-Jan-31": date(2024, 1, 31),
    "2015-01": date(2015, 1, 1),
    "2015M02": date(2015, 2, 1),
    "03/2015": date(2015, 3, 1),
    "2015 Apr": date(2015, 4, 1),
    "Sept. 2015": date(2015, 9, 1),
    "Jan-24": date(2024, 1, 1),
    "2015Q3": date(2015, 7, 1),
    "Q4 2015": date(2015, 10, 1),
    "2024-W02": date(2024, 1, 8),
    "20240131T000000": datetime(2024, 1, 31),
    "20240131T1015Z": datetime(2024, 1, 31, 10, 15, tzinfo=UTC),
    "2024-01-31 24:00:00": datetime(2024, 2, 1),
    "2024-01-31 18.30.05": datetime(2024, 1, 31, 18, 30, 5),
    "2024-01-31 10:00:00,250": datetime(2024, 1, 31, 10, 0, 0, 250_000),
    "2024/1/31 12:05 AM": datetime(2024, 1, 31, 0, 5),
    "2024-01-31T23:00:00.123456789-07:00": datetime(2024, 1, 31, 23, 0, 0, 123_456, PACIFIC),
    "Mon Jan 15 10:00:00 2024": datetime(2024, 1, 15, 10),
    "Mon Apr  6 22:19:45 PDT 2009": datetime(2009, 4, 6, 22, 19, 45, tzinfo=PACIFIC),
    "Mon, 15 Jan 2024 10:00:00 GMT": datetime(2024, 1, 15, 10, tzinfo=UTC),
    "15/Jan/2024:10:00:00 -0700": datetime(2024, 1, 15, 10, tzinfo=PACIFIC),
    "9:30 pm": time(21, 30),
    "00:00:00": time(0),
    "18.00.00": time(18),
}


@pytest.mark.parametrize("text", NUMBERS)
def test_a_plain_spelling_is_its_number_and_no_time(text):
    assert repr(number_in(text)) == repr(NUMBERS[text]) and time_in(text) is None


@pytest.mark.parametrize("text", TIMES)
def test_a_time_keeps_its_own_clock(text):
    assert time_in(text).isoformat() == TIMES[text].isoformat() and number_in(text) is None


@pytest.mark.parametrize(
    "text",
    [
        *["", " 1", "1\n", "-", ".", "1e", "1_000", "1,234", "0x1F", "١٢", "9" * 5000],
        *["INF", "-inf", "nan", "4E512", "c596", "May", "Mark 2024", "12MAR34", "10-19", "4711-03"],
        *["10.12.14", "1.2.3", "2024.1.3", "10.0.1904", "01/02/2024", "13/02/2024"],
        *["2024-02-31", "2015-13", "25:61", "9999-12-31 24:00", "2024-01-31T10:00+99:00"],
    ],
)
def test_other_text_is_neither(text):
    assert number_in(text) is None and time_in(text) is None


def test_what_python_writes_is_read_back():
    rng = random.Random(0)
    for _ in range(300):
        number = rng.gauss(0, 1) * 10.0 ** rng.randint(-300, 300)
        assert number_in(repr(number)) == number
        zone = timezone(timedelta(minutes=15 * rng.randint(-48, 56)))
        moment = datetime.fromtimestamp(rng.randrange(2**32), zone)
        for form in "%Y-%m-%dT%H:%M:%S%z", "%a, %d %b %Y %T %z", "%B %d, %Y %I:%M:%S %p %z":
            assert time_in(moment.strftime(form)).isoformat() == moment.isoformat()


def test_damaged_spellings_never_raise():
    rng = random.Random(0)
    for text in [*NUMBERS, *TIMES] * 50:
        place = rng.randrange(len(text))
        damaged = text[:place] + rng.choice(["", *"09-:./ TZeé"]) + text[place + 1 :]
        assert number_in(damaged) is None or time_in(damaged) is None
