"""ARFF, LIBSVM, Parquet and DELVE, and the real files against independent readers."""

import subprocess
import sys
import uuid
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy.io import arff
from sklearn.datasets import load_svmlight_file

import streams
from onmoe.inputs.sparse import SparseRow
from streams import StreamError

ARFF = """% A comment
@relation test
@attribute 'the size' numeric
@attribute grade {1, 2, 'a, b'}
@attribute seen date "yyyy-MM-dd'T'HH:mm"
@attribute class {no,yes}
@data
"""


@pytest.fixture
def read(tmp_path):
    def read(content, name="data", **options):
        (tmp_path / name).write_text(content)
        return streams.read(tmp_path / name, **options)

    return read


def test_importing_is_light():
    code = "import sys, streams; print(*{'river', 'pandas', 'numba', 'pooch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""


@pytest.mark.parametrize(
    "row", ["1.5,2,2024-01-02T03:04,yes,", "1.5 '2' 2024-01-02T03:04, yes % ok"]
)
def test_arff_keeps_declared_types(read, row):
    stream = read(f"{ARFF}\n{row}\n?,?,?,?\n")
    x = {"the size": 1.5, "grade": "2", "seen": datetime(2024, 1, 2, 3, 4)}
    assert (list(stream), stream.task) == ([(x, "yes"), ({}, None)], "classification")
    assert read(f"{ARFF}{row}\n", target="the size").task == "regression"


def test_sparse_arff_omits_zeros_not_values(read):
    assert list(read(ARFF + "{1 'a, b'}\n{0 ?, 3 yes}\n")) == [
        ({"the size": 0, "grade": "a, b", "seen": None}, "no"),
        ({"the size": None, "grade": "1", "seen": None}, "yes"),
    ]


def test_narrow_libsvm_rows_hold_their_zeros(read):
    assert list(read("1 1:2\n0 2:3\n")) == [({"1": 2, "2": 0}, 1), ({"1": 0, "2": 3}, 0)]


def test_arff_as_weka_lets_people_write_it(read):
    stream = read(
        "@attribute a {x y 'z z'} % as {listed}\n"
        '@attribute at date "EEE MMM dd HH:mm:ss z yyyy"\n'
        "@attribute y {u,v} % {w}\n@data\n'z z','Mon Apr 06 22:19:45 PDT 2009',v\n"
    )
    ((x, y),) = stream
    assert (x["a"], x["at"].isoformat(), y) == ("z z", "2009-04-06T22:19:45-07:00", "v")
    assert (stream.types, stream.categorical) == ({"a": "text", "at": "time"}, ["a"])


@pytest.mark.parametrize("row", ["x,1,?,no", "1,3,?,no", "1,1,2024,no", "1,1,no", "{9 1}", "{0 1"])
def test_bad_arff_rows(read, row):
    with pytest.raises(StreamError, match="line 10: "):
        list(read(f"{ARFF}\n1,1,?,no\n{row}\n"))


def test_wide_sources_give_only_what_each_row_holds(read):
    header = "".join(f"@attribute w{i} numeric\n" for i in range(100_000))
    wide = read(header + "@attribute class {a,b}\n@data\n{99999 2}\n{5 1, 100000 b}\n")
    assert list(wide) == [({"w99999": 2}, "a"), ({"w5": 1}, "b")]
    ((X, y),) = read("# note\n+1 qid:3 99999:2 # c\n\n-1\n-1 5:1e-1\n").batches()
    assert (X, y.to_pylist()) == ([{"99999": 2}, {}, {"5": 0.1}], [1, -1, -1])
    for x in (*X, *(x for x, _ in wide)):
        assert type(x) is SparseRow and x["7"] == 0


@pytest.mark.parametrize("row", ["1 2:x", "1,2 3:1", "1 2", "1 2:1 2:3"])
def test_bad_libsvm_rows(read, row):
    with pytest.raises(StreamError, match="line 2: "):
        list(read(f"1 1:1\n{row}\n"))


def test_libsvm_is_told_from_tables_with_times(read):
    with pytest.raises(StreamError, match="line 1: expected one number as the label"):
        list(read("1,2 3:1\n"))
    assert list(read("1,2024-01-02 10:30\n", target="x1")) == [
        ({"x2": datetime(2024, 1, 2, 10, 30)}, 1)
    ]


def test_parquet(tmp_path):
    table = {
        "count": pa.array([1, None], pa.int8()),
        "price": [Decimal("1.50"), Decimal("2.25")],
        "ratio": [float("nan"), 0.5],
        "code": ["7", "b"],
        "day": ["01/02/2024", "13/02/2024"],
        "at": [{"x": 1.0}, {"x": 2.0}],
        "tags": [[1], [2]],
        "label": pa.array(["u", None]).dictionary_encode(),
    }
    parquet.write_table(pa.table(table), path := tmp_path / "data")
    stream = streams.read(path, drop="tags")
    assert (stream.n_rows, stream.task) == (2, "classification")
    assert list(stream) == [
        ({"count": 1, "price": 1.5, "code": "7", "day": date(2024, 2, 1), "at.x": 1}, "u"),
        ({"price": 2.25, "ratio": 0.5, "code": "b", "day": date(2024, 2, 13), "at.x": 2}, None),
    ]
    with pytest.raises(StreamError, match="column 'tags' holds list"):
        list(streams.read(path))
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(StreamError, match="as Parquet"):
        streams.read(path)


def test_parquet_follows_the_pandas_metadata(tmp_path):
    frame = pd.DataFrame({"id": [7.5, 9], "shop": pd.Categorical([3, 4]), "y": [0.5, 1.5]})
    frame.set_index("id").to_parquet(path := tmp_path / "a.parquet")
    stream = streams.read(path)
    assert list(stream) == [({"shop": "3"}, 0.5), ({"shop": "4"}, 1.5)]
    assert (stream.categorical, stream.dropped) == (["shop"], ("id",))
    assert [y for _, y in streams.read(path, "id")] == [7.5, 9]
    assert streams.read(path, types={"id": "number"}).columns == ["shop", "id"]
    assert streams.read(path, types={"ID": None}).types == {"shop": "text", "id": "number"}


@pytest.mark.parametrize("unit", ["Y", "Q", "M", "W", "D", "h", "min"])
def test_a_period_is_its_start(tmp_path, unit):
    periods = pd.PeriodIndex(["1965-05-20 10:30", None, "2024-11-03 00:00"], freq=unit)
    pd.DataFrame({"at": periods, "y": 1}).to_parquet(path := tmp_path / "a.parquet")
    starts = pd.DatetimeIndex([x.get("at") for x, _ in streams.read(path)])
    assert starts.as_unit("us").equals(periods.start_time.as_unit("us"))


def test_parquet_identifiers_stay_exact(tmp_path):
    row = {"uuid": uuid.UUID(int=5), "long": 2**60 + 1, "decimal": Decimal(10**25 + 1), "y": 1}
    parquet.write_table(pa.Table.from_pylist([row]), path := tmp_path / "a.parquet")
    x = {"uuid": str(row["uuid"]), "long": 2**60 + 1, "decimal": str(10**25 + 1)}
    assert list(streams.read(path)) == [(x, 1)]


def test_partition_folders_are_columns(tmp_path):
    frame = pd.DataFrame({"city": ["a/b", "c"], "year": [2023, 2024], "x": 0.5, "y": [1, 2]})
    frame.to_parquet(tmp_path / "t", partition_cols=["city", "year"])
    (tmp_path / "t" / "_metadata").write_bytes(b"PAR1\x15")
    rows = [
        ({"city": "a/b", "year": 2023, "x": 0.5}, 1),
        ({"city": "c", "year": 2024, "x": 0.5}, 2),
    ]
    assert list(streams.read(tmp_path / "t")) == list(streams.read(tmp_path / "t/*/*/*")) == rows
    assert [y for _, y in streams.read(tmp_path / "t", "city")] == ["a/b", "c"]
    for name, content in {"a.csv": "x,y\n1,2\n", "a.jsonl": '{"x": 1, "y": 2}'}.items():
        (path := tmp_path / "t" / "city=c" / name).write_text(content)
        assert list(streams.read(path)) == [({"city": "c", "x": 1}, 2)]


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Exported by the shop"])
    sheet = book.create_sheet("Sales")
    for row in [
        ["Sales"],
        ["day", "zip", "share", "typed", "y"],
        [date(2024, 1, 2), "02134", 1.234, "1,5", True],
        [date(2024, 1, 3), 10001, "#DIV/0!", "1.234", False],
        [None, None, None, "2,5", False],
    ]:
        sheet.append(row)
    book.save(path := tmp_path / "a.xlsx")
    stream = streams.read(path)
    assert list(stream) == [
        ({"day": date(2024, 1, 2), "zip": "02134", "share": 1.234, "typed": 1.5}, True),
        ({"day": date(2024, 1, 3), "zip": "10001", "typed": 1234}, False),
        ({"typed": 2.5}, False),
    ]
    assert "only 'Sales' is read" in stream.remarks[0]
    assert streams.read(path, sheet="Sheet").target == "Exported by the shop"
    with pytest.raises(StreamError, match="no sheet 'Costs', only: Sheet, Sales"):
        streams.read(path, sheet="Costs")
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(StreamError, match="as a workbook"):
        streams.read(path)


def test_a_merged_cell_holds_for_each_of_its_rows(tmp_path):
    frame = pd.DataFrame({"shop": ["n", "n", "n", "s"], "day": [1, 2, 3, 1], "y": 0.5})
    frame.set_index(["shop", "day"]).to_excel(path := tmp_path / "a.xlsx", startrow=2, startcol=1)
    assert [x["shop"] for x, _ in streams.read(path)] == ["n", "n", "n", "s"]


def test_delve_takes_the_task_from_its_specification(tmp_path):
    (tmp_path / "kind").mkdir()
    (tmp_path / "Dataset.spec").write_text(
        "Attributes:\n 1 kind u low high\n 2 size u [0,Inf) # metres\n 3 other u 0..9\n"
    )
    (tmp_path / "Dataset.data").write_text("low 1.5 3 # note\nhigh \\\n ? 4\n")
    (tmp_path / "kind" / "Prototask.spec").write_text("Inputs: 2\nTargets: kind\n")
    for source in (tmp_path, tmp_path / "kind"):
        stream = streams.read(source)
        assert list(stream) == [({"size": 1.5}, "low"), ({}, "high")]
        assert (stream.task, len(stream.files)) == ("classification", 3)


def assert_reads_as(path, frame, target):
    expected = [
        ({k: v for k, v in row.items() if k != target and not pd.isna(v)}, row[target])
        for row in frame.to_dict("records")
    ]
    assert list(streams.read(path)) == expected


@pytest.mark.parametrize(
    "name",
    [
        "formats/statlib_cars_with_names.arff",
        "formats/weka_cpu.with.vendor.arff",
        "formats/weka_weather.numeric.arff",
        "formats/weka_breast-cancer.arff",
        "formats/weka_labor.arff",
        "originals/drift/elecNormNew.arff",
    ],
)
def test_arff_files_match_scipy(shared, name):
    frame = pd.DataFrame(arff.loadarff(shared / name)[0])
    frame = frame.map(lambda v: (None if v == b"?" else v.decode()) if type(v) is bytes else v)
    assert_reads_as(shared / name, frame, frame.columns[-1])


@pytest.mark.parametrize(
    ("name", "n_rows", "last"),
    [
        ("moa_small_regression", 3, ("N1", "val2", "cat3")),
        ("smile_date", 2, ("timestamp", datetime(2001, 5, 3, 12, 59, 55), None)),
        ("smile_sparse", 2, ("V3", "W", "class B")),
        ("smile_string", 5, ("LCC", "AS281", "Astronomy, Assyro-Babylonian.;Moon -- Tables.")),
        ("weka_FilterTest", 21, ("StringAtt2", "lazy", 3.4)),
        ("weka_airline", 144, ("Date", date(1960, 12, 1), 432)),
        ("weka_appleStocks2011", 153, ("Date", date(2011, 8, 10), 363.7)),
    ],
)
def test_other_arff_files(shared, name, n_rows, last):
    rows = list(streams.read(shared / "formats" / f"{name}.arff"))
    assert (len(rows), rows[-1][0][last[0]], rows[-1][1]) == (n_rows, *last[1:])


@pytest.mark.parametrize(
    "name",
    ["formats/libsvm_heart_scale", "formats/smile_glass.txt", "originals/drift/gas_batch4.dat"],
)
def test_libsvm_files_match_scikit_learn(shared, name):
    X, y = load_svmlight_file(shared / name)
    rows, labels = zip(*streams.read(shared / name), strict=True)
    assert [[x.get(str(i + 1), 0) for i in range(X.shape[1])] for x in rows] == X.toarray().tolist()
    assert list(labels) == y.tolist()


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("formats/skmultiflow_iris_timestamp.csv", {"timestamp": datetime.fromisoformat}),
        ("originals/delve/kin32fm_half.csv.gz", {}),
        ("originals/drift/airlines_prefix.csv.gz", {}),
        ("originals/drift/bike_hour.csv", {"dteday": date.fromisoformat}),
    ],
)
def test_csv_files_match_pandas(shared, name, times):
    frame = pd.read_csv(shared / name, converters=times)
    assert_reads_as(shared / name, frame, frame.columns[-1])


def test_air_quality_matches_pandas(shared):
    path = shared / "originals/drift/AirQualityUCI.csv"
    frame = pd.read_csv(path).iloc[:, :15].dropna(how="all")
    frame["Date"] = pd.to_datetime(frame["Date"], format="%d-%m-%Y").dt.date
    frame["Time"] = pd.to_datetime(frame["Time"], format="%H:%M:%S").dt.time
    assert_reads_as(path, frame, "AH")


@pytest.mark.parametrize(
    ("name", "table"),
    [("housing.data", "housing.data"), ("pumadyn-32nm", "pumadyn-32nm/accel/Prototask.data.gz")],
)
def test_delve_files_match_numpy(shared, name, table):
    folder = shared / "originals/delve"
    rows = [[*x.values(), y] for x, y in streams.read(folder / name)]
    assert rows == np.loadtxt(folder / table).tolist()
