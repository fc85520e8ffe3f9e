"""How a column gets its kind, and that every format then gives the same values."""

import json
import random
from datetime import date, datetime, time, timedelta, timezone

import pandas as pd
import pyarrow as pa
import pytest

import streams
from onmoe.inputs.spelling import number_in, time_in
from streams import StreamError


@pytest.fixture
def column(read):
    """The kind and the values of a column with these cells."""

    def column(*cells, **options):
        stream = read("x,y\n" + "".join(f'"{cell}",0.5\n' for cell in cells), **options)
        values = [x.get("x") for x, _ in stream]
        return stream.types.get("x"), values

    return column


@pytest.mark.parametrize(
    "cells",
    [
        ["02134", "10001", "94105"],
        ["EMEA", "NA", "null"],
        ["Ann", "Nan", "Nat"],
        ["12A3", "12E3", "4E512"],
        ["ENG", "INF", "MAT"],
        ["3.1", "3.9", "3.10"],
        ["10.12.14", "10.12.15"],
        ["3 m", "1 y", "6 m"],
        ["true", "false", "unknown"],
        ["1/2/24", "n/s", "w/e"],
    ],
)
def test_words_and_codes_stay_as_typed(column, cells):
    assert column(*cells) == ("text", cells)


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["1", "NA", " 2.50", "null", "more"], "number", [1, None, 2.5, None, "more"]),
        (["<0.5", "0.7", "0.9"], "number", ["<0.5", 0.7, 0.9]),
        (["True", "NA", "false"], "number", [True, None, False]),
        ([2**53, 2**53 + 1, ""], "number", [2**53, 2**53 + 1, None]),
        ([2**64 - 1, 3], "number", [2**64 - 1, 3]),
        ([10**25 + 1, 0.5], "number", [10**25 + 1, 0.5]),
        (["2015-01", "NA", "soon"], "time", [date(2015, 1, 1), None, "soon"]),
        (["10.12.14", "09.12.14"], "time", [date(2014, 12, 10), date(2014, 12, 9)]),
        (["10.12.14", "10.30.05"], "time", [time(10, 12, 14), time(10, 30, 5)]),
        (["", "NA"], None, [None, None]),
    ],
)
def test_numbers_and_times(column, cells, kind, values):
    assert column(*cells) == (kind, values)


def test_a_late_leading_zero_is_kept(column):
    kind, values = column(*range(10001, 10301), "02134")
    assert (kind, values[-1], int(values[0])) == ("text", "02134", 10001)


def test_a_column_that_starts_empty_is_typed_when_it_fills(column):
    assert column(*[""] * 300, "13/01/2024") == ("time", [*[None] * 300, date(2024, 1, 13)])


def test_each_time_keeps_its_offset(read):
    moments = ["2024-03-09T23:00:00-05:00", "2024-03-10T23:00:00-04:00"]
    for cells in moments, ["9 Mar 2024 23:00 EST", "10 Mar 2024 23:00 EDT"]:
        stream = read("at,y\n" + "".join(f"{cell},1\n" for cell in cells))
        assert [x["at"].isoformat() for x, _ in stream] == moments
        assert [text for X, _ in stream.batches() for text in X["at"].to_pylist()] == moments


def test_a_given_kind_overrides_the_values(column, read):
    assert column("02134", "NA", types={"X": "number", "gone": "text"}) == ("number", [2134, None])
    assert column("1.50", "NA", types={"x": "text"}) == ("text", ["1.50", "NA"])
    assert column("20240131", types={"x": "time"}) == ("time", [date(2024, 1, 31)])
    assert column("1", "2", categorical="x") == ("text", ["1", "2"])
    rows = read('{"a": 7, "b": "8", "y": 1}', "a.jsonl", categorical=["a"], types={"b": "number"})
    assert list(rows) == [({"a": "7", "b": 8}, 1)]
    with pytest.raises(StreamError, match="no column 'z'"):
        column("1", categorical="z")
    with pytest.raises(StreamError, match="the type of 'x' must be 'number' or"):
        column("1", types={"x": "float"})


def test_labels_keep_their_identity(read):
    assert [y for _, y in read("x,y\n0.5,01\n0.5,1\n")] == ["01", "1"]
    assert [y for _, y in read("x,y\n" + "0.5,1\n" * 300 + "0.5,01\n")][-2:] == [1, "01"]


def test_json_strings_keep_their_identity(read):
    x = {"zip": "02134", "region": "NA", "on": "true", "id": 2**53 + 1}
    content = "\n".join(json.dumps(x | {"y": y}) for y in ("007", "7", 7))
    assert list(read(content, "a.jsonl")) == [(x, "007"), (x, "7"), (x, 7)]


def write_every_format(frame, folder):
    frame.to_csv(folder / "a.csv", index=False)
    frame.to_csv(folder / "b.csv", index=False, sep=";", decimal=",")
    frame.to_parquet(folder / "a.parquet")
    rows = pa.Table.from_pandas(frame).to_pylist()
    (folder / "a.jsonl").write_text("\n".join(json.dumps(row, default=str) for row in rows))
    return sorted(folder.iterdir())


def test_missing_values_can_be_named_in_any_format(tmp_path):
    frame = pd.DataFrame({"a": [-200, 1.5], "b": ["u", "none"], "c": [3, -200], "y": [-200, 0.5]})
    for path in write_every_format(frame, tmp_path):
        rows = list(streams.read(path, missing=[-200, "none"]))
        assert rows == [({"b": "u", "c": 3}, None), ({"a": 1.5}, 0.5)], path


def meaning(value):
    """As the learners take a value: a canonical spelling is its number or time."""
    if isinstance(value, str):
        value = number_in(value) if str(number_in(value)) == value else time_in(value) or value
    return value.isoformat() if isinstance(value, date) else value


@pytest.mark.parametrize("seed", range(4))
def test_every_format_gives_the_same_rows_and_batches(tmp_path, seed):
    rng = random.Random(seed)
    zone = timezone(timedelta(hours=seed - 1))
    makers = {
        "amount": lambda: round(rng.gauss(0, 100), 2),
        "customer": lambda: rng.randrange(2**63),
        "zip": lambda: f"{rng.randrange(30000):05}",
        "region": lambda: rng.choice(["NA", "EU", "New York, NY"]),
        "on": lambda: rng.random() < 0.5,
        "day": lambda: date.fromordinal(738000 + rng.randrange(999)),
        "at": lambda: datetime.fromtimestamp(rng.randrange(2**31), zone),
    }
    rows = [
        {name: make() for name, make in makers.items() if not i or rng.random() < 0.9}
        for i in range(250)
    ]
    table = pa.Table.from_pylist([x | {"y": "u"} for x in rows])
    frame = table.to_pandas(integer_object_nulls=True)
    expected = [{name: meaning(value) for name, value in x.items()} for x in rows]
    for path in write_every_format(frame, tmp_path):
        stream = streams.read(path)
        batched = (X if isinstance(X, list) else X.to_pylist() for X, _ in stream.batches())
        for found in [x for x, _ in stream], [x for X in batched for x in X]:
            assert [
                {k: meaning(v) for k, v in x.items() if v is not None} for x in found
            ] == expected
        assert " ".join(stream.types.values()) == "number number text text number time time"


def test_a_date_in_eight_digits_is_read_on_request_in_any_format(tmp_path):
    frame = pd.DataFrame({"day": [20240131, 20240201], "y": 0.5})
    for path in write_every_format(frame, tmp_path):
        days = [x["day"] for x, _ in streams.read(path, types={"day": "time"})]
        assert days == [date(2024, 1, 31), date(2024, 2, 1)], path


def test_the_year_zero_is_text(column):
    kind, values = column(*["2015-01-02"] * 200, "0000-01-01")
    assert (kind, values[-2:]) == ("time", [date(2015, 1, 2), "0000-01-01"])
