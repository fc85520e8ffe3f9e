"""CSV, TSV and JSON Lines as people save them."""

import bz2
import csv
import gzip
import io
import json
import lzma
import pickle
import random
from datetime import date, datetime, time, timedelta, timezone

import pyarrow as pa
import pytest

import streams
from streams import StreamError

CLEAN = """day,amount,city,label
2024-01-02,1234.5,New York,yes
2024-01-13,-2.25,Zürich,no
2024-02-25,,Paris,yes
"""
ROWS = [
    ({"day": date(2024, 1, 2), "amount": 1234.5, "city": "New York"}, "yes"),
    ({"day": date(2024, 1, 13), "amount": -2.25, "city": "Zürich"}, "no"),
    ({"day": date(2024, 2, 25), "city": "Paris"}, "yes"),
]
EAST = timezone(timedelta(hours=2))
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
VARIANTS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no final line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1234", "1.234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.50"'),
    "money": CLEAN.replace("1234.5", "$1234.5").replace("-2.25", "($2.25)"),
    "sep line": "sep=;\n" + SEMICOLONS,
    "title": "Sales, by city\n\n" + CLEAN,
    "padded title": "Sales,,,\nExported,2024-03-01,,\n,,,\n" + CLEAN,
    "comments": "# exported today\n# by the shop\n" + CLEAN,
    "empty rows": CLEAN.replace("no\n", "no\n\n  \n,,,\n") + ",,,\n",
    "spaces": CLEAN.replace(",", ", "),
    "spaces and quotes": CLEAN.replace(",", ", ").replace("Paris", '"Paris"'),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "repeated header": CLEAN.replace("no\n", "no\nday,amount,city,label\n"),
    "decomposed accent": CLEAN.replace("ü", "u\u0308"),
    "missing as words": CLEAN.replace(",,", ",NaN,"),
    "sheet error": CLEAN.replace(",,", ",#DIV/0!,"),
    "day first": CLEAN.replace("2024-01-02", "02/01/2024").replace("2024-01-13", "13/01/2024"),
    "month first": CLEAN.replace("2024-01-02", "1/2/24").replace("2024-01-13", "1/13/24"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_give_the_clean_rows(read, variant):
    stream = read(VARIANTS[variant])
    assert list(stream) == list(stream) == ROWS
    assert (stream.columns, stream.target, stream.skipped) == (list(ROWS[0][0]), "label", 0)


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_compressed(read, module):
    packed = module.compress(CLEAN.encode())
    assert list(read(packed)) == ROWS
    with pytest.raises(StreamError, match="cannot read"):
        list(read(packed[:-9]))


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("+1e3", 1000.0),
        ("\N{MINUS SIGN}2", -2.0),
        ("2.5-", -2.5),
        ("12%", 0.12),
        ("3 kg", 3.0),
        ("1,234", 1234.0),
        ("0x1F", "0x1F"),
        ("1_000", "1_000"),
        ("11th", "11th"),
        ("10-19", "10-19"),
        ("1.2.3", "1.2.3"),
        ("None", "None"),
        ("TRUE", True),
        ("31.01.2024", date(2024, 1, 31)),
        ("31 Jan 2024", date(2024, 1, 31)),
        ("March 5, 2024", date(2024, 3, 5)),
        ("2024/1/31 1:05 PM", datetime(2024, 1, 31, 13, 5)),
        ("2024-01-31T13:05:01.5+02:00", datetime(2024, 1, 31, 13, 5, 1, 500_000, EAST)),
        ("9:30", time(9, 30)),
        ("00:00:00", time(0)),
        ("2024-13-45", "2024-13-45"),
    ],
)
def test_spellings_of_a_value(read, cell, value):
    ((x, _),) = read(f'x,label\n"{cell}",a\n')
    assert repr(x) == repr({"x": value})


def test_a_long_run_of_digits_is_no_trap(tmp_path):
    (tmp_path / "a.csv").write_text(f"x,y\n{(cell := '1' * 300_000 + 'x')},1\n")
    assert list(streams.read(tmp_path / "a.csv")) == [({"x": cell}, 1)]


def test_another_unit_is_not_taken_for_the_first(read):
    assert [x["w"] for x, _ in read("w,y\n2 kg,1\n500 g,1\n")] == [2.0, "500 g"]


def test_late_values_keep_their_types_and_leave_early_ones_alone(read):
    rows = list(read("x,y\n" + "1,1\n" * 300 + "1.5,2.5\nmore,many\n2,1\n3,\n"))
    assert rows[:300] == [({"x": 1.0}, 1)] * 300
    assert rows[300:] == [
        ({"x": 1.5}, 2.5),
        ({"x": "more"}, "many"),
        ({"x": 2}, 1),
        ({"x": 3}, None),
    ]


def test_labels(read):
    def labels(*cells, **options):
        return [y for _, y in read("x,y\n" + "".join(f"0.5,{c}\n" for c in cells), **options)]

    assert labels("EU", "NA", "", "?") == ["EU", "NA", None, None]
    assert labels("1", "NA", "nan") == [1, None, None]
    assert labels(2**60, 2**60 + 1, 3) == [2**60, 2**60 + 1, 3]
    assert list(map(type, labels("1", "2.0"))) == [int, int]
    assert list(map(type, labels("1", "2.0", task="regression"))) == [float, float]
    with pytest.raises(StreamError, match=r"line 3: regression needs a number.*'high'"):
        labels("1", "high", task="regression")


def test_batches_are_arrow(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN, encoding="utf-8")
    ((X, y),) = streams.read(tmp_path / "a.csv").batches()
    assert X.schema.types == [pa.date32(), pa.float64(), pa.string()]
    assert y == pa.array(["yes", "no", "yes"])


@pytest.mark.parametrize("seed", range(8))
def test_random_tables_round_trip(read, seed):
    rng = random.Random(seed)
    labels = [1, 2.5, "z"]
    texts = ["a", "b, c", 'say "hi"', "two\nlines", "x;y", "é\tè", 'end"']
    makers = [rng.random, lambda: rng.choice(texts), lambda: date(2020, 1, rng.randint(1, 31))]
    kinds = {f"c{i}": rng.choice(makers) for i in range(4)}
    rows = [
        ({n: rng.choice([make(), make(), None]) for n, make in kinds.items()}, rng.choice(labels))
        for _ in range(60)
    ]
    expected = [({k: v for k, v in x.items() if v is not None}, y) for x, y in rows]
    file = io.StringIO()
    writer = csv.writer(file, delimiter=",;\t"[seed % 3], quoting=seed % 2)
    writer.writerows([[*rows[0][0], "label"], *([*x.values(), y] for x, y in rows)])
    assert list(read(file.getvalue())) == expected
    lines = (json.dumps(x | {"label": y}, default=str) for x, y in rows)
    assert list(read("\n".join(lines), "data.jsonl")) == expected


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ("1,2,3,4", "expected 3 fields, found 4"),
        ("1,2", "expected 3 fields, found 2"),
        ('1,"open,3', "a quote is not closed"),
        ("inf,a,3", "in column 'x', the number is infinite"),
        ("1,1/13/2024,3", "in column 'z', '1/13/2024' does not fit this source's day-first"),
    ],
)
def test_a_bad_row_is_named_or_skipped_and_counted(read, bad, cause):
    content = f'Title\n\nx,z,y\n1,"two\nlines",0\n\n2,13/1/2024,1\n{bad}\n3,14/1/2024,0\n4,,1\n'
    seen = []
    with pytest.raises(StreamError, match=f"data.csv, line 8: {cause}"):
        seen.extend(x["x"] for x, _ in read(content))
    assert seen == [1, 2]
    stream = read(content, skip_bad_rows=True)
    assert ([x["x"] for x, _ in stream], stream.skipped) == ([1, 2, 3, 4], 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,a,y\n1,2,3\n", "several columns named 'a'"),
        ("a,y\n1,2\ncafé,3\n".encode("cp1252"), "line 3: not UTF-8"),
        ("a,y\n1,2\n".encode("utf-16"), "not UTF-8"),
        (b"PK\x03\x04....", "zip archive"),
        ("a,b,y\nkg,m,\n1,2,3\n4,5,6\n", "line 2: this looks like a row of units"),
        ("a,y\nu,2\nv,3\nTotal,5\n", "line 4: this looks like a row of totals"),
        ("a,y\n1,2,3\n2,4,5\n", "fields"),
        ("a,y,\n1,2,\n2,4,checked\n", "last column .* has no name; set target"),
    ],
)
def test_refusals_name_the_cause(read, content, message):
    with pytest.raises(StreamError, match=message):
        list(read(content))


@pytest.mark.parametrize(
    ("cell", "option", "value"),
    [
        ("01/02/2024", {"day_first": True}, date(2024, 2, 1)),
        ("01/02/2024", {"day_first": False}, date(2024, 1, 2)),
        ("1,234", {"decimal": ","}, 1.234),
        ("1.234", {"decimal": ","}, 1234),
        ("1.234", {"decimal": "."}, 1.234),
    ],
)
def test_ambiguity_is_never_guessed_or_skipped(read, cell, option, value):
    content = f"x;y\n{cell};a\n"
    with pytest.raises(StreamError, match=f"{cell}.* set {next(iter(option))}"):
        list(read(content, skip_bad_rows=True))
    assert list(read(content, **option)) == [({"x": value}, "a")]


@pytest.mark.parametrize(
    ("content", "name", "first"),
    [
        ("M,0.5,15\nF,0.25,7\n", "a.csv", ({"x1": "M", "x2": 0.5}, 15)),
        ("0,1,2\n3,4,5\n", "a.csv", ({"x1": 0, "x2": 1}, 2)),
        ("1,2,3\nno,data,here\n4,5,6\n7,8,9\n", "a.csv", ({"x1": 1, "x2": 2}, 3)),
        ("5,,\n1,2,3\n4,5,6\n", "a.csv", ({"x1": 5}, None)),
        ("0,1,2\n0.5,4,5\n", "a.csv", ({"0": 0.5, "1": 4}, 5)),
        ("land,2019,2020\nFR,1,2\n", "a.csv", ({"land": "FR", "2019": 1}, 2)),
        (",a,y\n0,7,u\n1,8,v\n", "a.csv", ({"x1": 0, "a": 7}, "u")),
        ("a,b\nred,yes\nblue,no\n", "a.csv", ({"a": "red"}, "yes")),
        ("red,yes\nblue,no\n", "a.data", ({"x1": "red"}, "yes")),
        ("|note\n1, ?, >50K.\n2, b, <=50K.\n", "a.test", ({"x1": 1}, ">50K")),
        (" 0.5   1  24\n10.5  -2  21\n", "a.data", ({"x1": 0.5, "x2": 1}, 24)),
        ("# a b y\n0.5 1 24\n1.5 2 21\n", "a.txt", ({"x1": 0.5, "x2": 1}, 24)),
    ],
)
def test_header_or_none(read, content, name, first):
    assert next(iter(read(content, name))) == first


@pytest.mark.parametrize(
    ("content", "columns", "n_rows"),
    [
        ("ham\tSee you\nspam\tWin now\nham\tLate\n", ["x1"], 3),
        ('y\ttext\nham\t"Hi\nspam\tWin\nham\tbye"\nspam\tprize\n', ["y"], 4),
        ('y\ttext\nham\t"Hi\nspam\tWin\n', ["y"], 2),
        ('n,text,y\n1,"Hi,a\n2,bye",b\n3,ok,a\n', ["n", "text"], 3),
        ('n,text\n1,"Hi\nthere, you"\n2,ok\n', ["n"], 2),
        ('"a","b","y"\n"1",1.5,2,0\n"2",1.7,2,1\n', ["a", "b"], 2),
        ('"a" "b" "y"\n"Fiat 128" 1.5 2 0\n"Volvo" 1.7 2 1\n', ["a", "b"], 2),
        ("a\tb\ty\nr1\t1.5\t2\t0\nr2\t1.7\t2\t1\n", ["a", "b"], 2),
        ("sex,smoker,y\n" + "f,smoker,u\nm,never,v\n" * 3, ["sex", "smoker"], 6),
        ("a;y;;,,\n2,5;0,75;;\n2;0,71;;,\n", ["a"], 2),
        ("land,2015-01,2015-02\nFR,1,2\nDE,3,4\n", ["land", "2015-01"], 2),
    ],
)
def test_no_row_is_lost_and_no_column_made_up(read, content, columns, n_rows):
    stream = read(content)
    assert (stream.columns, len(list(stream))) == (columns, n_rows)


def test_what_is_passed_over_is_remarked_on(read):
    (remark,) = read(VARIANTS["title"]).remarks
    assert remark.endswith("data.csv, the table is taken to start on line 3")
    stream = read('y,text\nham,"Hi\nspam,Win, now\nham,bye"\n')
    assert len(list(stream)) == 1 and "a quoted cell runs on from line 2" in stream.remarks[0]
    assert read(CLEAN).remarks == []


def test_a_late_value_under_no_name_is_a_bad_row(read):
    with pytest.raises(streams.BadRow, match="line 302: expected 2 fields"):
        list(read("a,y,\n" + "1,2,\n" * 300 + "1,2,3\n"))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be", "mac-roman"])
def test_another_encoding_must_be_named(read, encoding):
    content = CLEAN.replace("\n", "\r\n").encode(encoding)
    with pytest.raises(StreamError, match="set encoding") as raised:
        list(read(content))
    assert pickle.loads(pickle.dumps(raised.value)).option == "encoding"
    assert list(read(content, encoding=encoding)) == ROWS
    with pytest.raises(StreamError, match="'latin-99' is not an encoding"):
        read(content, encoding="latin-99")


def test_the_target_marks_the_header_among_rows_that_look_alike(read):
    assert list(read("By,Ann\nRows,1\n\na,b\n1,2\n", target="b")) == [({"a": 1}, 2)]


def test_choice_of_columns(read):
    assert next(iter(read(CLEAN, target="CITY", drop=["day", "label"]))) == (
        {"amount": 1234.5},
        "New York",
    )
    for options in ({"target": "lable"}, {"drop": "lable"}):
        with pytest.raises(StreamError, match=r"no column 'lable'.*: day, amount, city, label$"):
            read(CLEAN, **options)
    with pytest.raises(StreamError, match="cannot be dropped"):
        read(CLEAN, drop="label")
    assert list(read(CLEAN, target="label", labelled=False)) == [(x, None) for x, _ in ROWS]
    assert list(read("a,b\n1,2\n", target="y", labelled=False)) == [({"a": 1, "b": 2}, None)]
    assert list(read("d,a,y\n01/02/2024,1,2\n", drop="d")) == [({"a": 1}, 2)]


def test_a_glob_is_one_stream(tmp_path):
    (tmp_path / "part2.csv").write_text("day,a,y\n01/02/2024,1,u\n")
    (tmp_path / "part10.csv").write_text("Y;A;DAY\nv;2,5;13/02/2024\n")
    stream = streams.read(tmp_path / "part*.csv")
    assert [file.name for file in stream.files] == ["part2.csv", "part10.csv"]
    assert list(stream) == [
        ({"day": date(2024, 2, 1), "a": 1}, "u"),
        ({"day": date(2024, 2, 13), "a": 2.5}, "v"),
    ]
    with pytest.raises(StreamError, match="no file matches"):
        streams.read(tmp_path / "other*.csv")


def test_json_lines(read):
    content = (
        '{"a": 1, "at": {"day": "2024-01-02", "xy": [1, 2]}, "id": {"n": 7}}\n\n'
        '{"new": true, "a": NaN, "b": null, "label": 1}\n'
    )
    assert list(read(content, "a.jsonl", target="label", drop="id")) == [
        ({"a": 1, "at.day": date(2024, 1, 2), "at.xy.0": 1, "at.xy.1": 2}, None),
        ({"new": True}, 1),
    ]
    with pytest.raises(StreamError, match="no column 'lable'"):
        read(content, "a.jsonl", target="lable")


@pytest.mark.parametrize(
    "bad", ['{"a": 1,', "[1]", '{"y": [1]}', r'{"y": "\ud800"}', '{"a": 1e999}', "[" * 5000]
)
def test_bad_json_rows(read, bad):
    content = f'{{"a": 1, "y": 0}}\n{bad}\n{{"a": 2, "y": 1}}\n'
    with pytest.raises(StreamError, match="line 2: "):
        list(read(content, "a.jsonl", target="y"))
    assert list(read(content, "a.jsonl", target="y", skip_bad_rows=True))[1] == ({"a": 2}, 1)


@pytest.mark.parametrize("seed", range(4))
def test_damaged_files_raise_only_stream_errors(tmp_path, seed):
    rng = random.Random(seed)
    samples = {
        "a.csv": rng.choice(list(VARIANTS.values())),
        "a.jsonl": '{"a": 1, "b": "1/13/2024", "y": "u"}\n' * 3,
        "a.arff": "@attribute a real\n@attribute d date yyyy\n@attribute y {u}\n@data\n1,2001,u\n",
        "a.txt": "1 1:0.5 2:1\n-1 3:2\n",
    }
    for name, sample in list(samples.items()) * 60:
        characters = list(sample)
        for _ in range(rng.randint(1, 5)):
            start = rng.randrange(len(characters) + 1)
            characters[start : start + rng.choice([0, 1, 20])] = rng.choice(",;\n\"' 0:{}#\\é")
        (tmp_path / name).write_text("".join(characters), encoding="utf-8")
        try:
            for X, y in streams.read(tmp_path / name, skip_bad_rows=seed % 2).batches():
                assert len(X) == len(y) > 0
        except StreamError as error:
            assert name in str(error) and "\n" not in str(error)


def test_a_quoted_list_does_not_make_thousands_of_decimals(read):
    content = 'tags,x,y\n"1,2",5.126,u\n"3,4",4.868,v\n'
    with pytest.raises(StreamError, match=r"'5.126' may have a decimal point.*set decimal"):
        read(content)
    assert [x["x"] for x, _ in read(content, decimal=".")] == [5.126, 4.868]
    assert [x["x"] for x, _ in read(content.replace("3,4", "1.003,4"))] == [5126, 4868]


@pytest.mark.parametrize("content", ["a,b\n1,2\n,\n3,4\n", "a;b\n1;2\n;\n3;4\n", 'a\n1\n""\n3\n'])
def test_a_row_without_values_is_not_lost_silently(read, content):
    stream = read(content, labelled=False)
    assert [x["a"] for x, _ in stream] == [1, 3]
    (remark,) = stream.remarks
    assert "line 3 has no values" in remark


def test_padding_below_a_table_needs_no_remark(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN + ",,,\n,,,\n", encoding="utf-8")
    stream = streams.read(tmp_path / "a.csv")
    assert (list(stream), stream.remarks) == (ROWS, [])


@pytest.mark.parametrize(
    ("name", "first", "second", "differing"),
    [
        ("csv", "a,id,y\n1,7,u\n", "b,y\n2,v\n", "['a', 'b']"),
        ("csv", "a,id,y\n1,7,u\n", "Y,A\nv,2\n", None),
        ("csv", "1,2\n3,4\n", "1,2,3\n4,5,6\n", "['x3']"),
        ("jsonl", '{"a": 1, "y": 1}', '{"b": 1, "y": 1}', None),
    ],
)
def test_a_later_table_with_other_columns_is_remarked_on(tmp_path, name, first, second, differing):
    (tmp_path / f"1.{name}").write_text(first)
    (tmp_path / f"2.{name}").write_text(second)
    list(stream := streams.read(tmp_path / "*", ignore=["id"]))
    assert [remark.rpartition(": ")[2] for remark in stream.remarks] == [differing] * bool(
        differing
    )


@pytest.mark.parametrize(
    ("name", "advice"),
    [("a.tar.gz", "unpack it"), ("a.feather", "as Parquet"), ("a.names", "the data file")],
)
def test_other_kinds_of_file_are_not_blamed_on_their_encoding(read, name, advice):
    with pytest.raises(StreamError, match=advice):
        read(b"\xff\xfe\0", name)


@pytest.mark.parametrize(
    "texts",
    [
        ["fine", "paid 1,2\n3,4 late", "ok, thanks"],
        ["fine", "paid in 2023, or so\n5, at most", "ok"],
        ["a | b\nc | d\ne | f"] * 9,
        ["\n".join(["one, two, three"] * 250)] * 2,
    ],
    ids=["beside a quoted comma", "prose", "with bars", "longer than the sample"],
)
def test_text_of_several_lines_is_one_cell(tmp_path, texts):
    with (path := tmp_path / "a.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("n", "text", "y"), *((7, text, 1) for text in texts)])
    assert list(streams.read(path)) == [({"n": 7, "text": text}, 1) for text in texts]


def test_addresses_do_not_set_the_decimal_mark(read):
    ((x, _),) = read("ip\tx\ty\n192.168.100.200\t1.304\tu\n")
    assert x["x"] == 1.304
