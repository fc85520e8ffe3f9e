"""Data sets by name: published ones, river's, and the drift scenarios."""

from __future__ import annotations

import difflib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from streams.errors import StreamError
from streams.readers.base import Task


@dataclass(frozen=True)
class Entry:
    """A data set's description. Nothing is read or downloaded until `streams.read(name)`."""

    name: str
    task: Task
    n_rows: int
    n_features: int
    n_classes: int | None
    credit: str
    source: str
    #: The publisher's files in reading order, and where to fetch them or their archive.
    files: tuple[str, ...] = ()
    downloads: dict[str, str] = field(default_factory=dict)
    #: Whether the one file is made of the downloads' first `n_rows` lines, set side by side.
    pasted: bool = False
    #: The names of a headerless file's columns, its target, and what is no feature.
    columns: tuple[str, ...] = ()
    target: str = "target"
    unused: tuple[str, ...] = ()
    #: Makes the data set, where it is a river dataset and not a file.
    load: Callable[[], Any] | None = None


_UCI = "https://archive.ics.uci.edu/ml/machine-learning-databases"
_DELVE = "ftp://ftp.cs.toronto.edu/pub/neuron/delve/data/tarfiles"
_LOSING = "https://raw.githubusercontent.com/vlosing/driftDatasets/master"
_ELEC2 = "https://maxhalford.github.io/files/datasets/electricity.zip"
_INSECTS = (
    "https://drive.google.com/uc?export=download&id=1fepYkDxwMbuoRUaG_fsymSzkuapS4vJp&confirm=t"
)
_BY_LOSING = "Losing, Hammer, Wersing"

_TABLE = [  # Name, rows, features, classes (None for regression), credit, source.
    ("abalone", 4_177, 8, None, "Nash et al.", "UCI"),
    ("adult", 48_842, 14, 2, "Becker, Kohavi", "UCI"),
    ("bike", 17_379, 12, None, "Fanaee-T, Gama", "UCI"),
    ("boston", 506, 13, None, "Harrison, Rubinfeld", "UCI"),
    ("california", 20_640, 8, None, "Pace, Barry", "1990 US census"),
    ("covertype", 50_000, 54, 7, "Blackard, Dean, Anderson", "UCI, first rows"),
    ("covertype_full", 581_012, 54, 7, "Blackard, Dean, Anderson", "UCI"),
    ("cpu_act", 8_192, 21, None, "DELVE; Torgo", "DELVE"),
    ("elec2", 45_312, 8, 2, "Harries; Gama; Bifet", "MOA"),
    ("elevators", 16_599, 18, None, "Camacho; Torgo", "Torgo's collection"),
    ("fried", 40_768, 10, None, "Friedman; Breiman; Torgo", "Torgo's collection"),
    ("friedman_gra", 50_000, 10, None, "river's FriedmanDrift", "synthetic"),
    ("friedman_recurring", 40_000, 10, None, "after Friedman", "synthetic"),
    ("gas_prefix", 5_933, 128, 6, "Vergara et al.", "UCI, batches 1 to 6"),
    ("insects_gradual_balanced", 24_150, 33, 6, "Souza, dos Reis, Maletzke, Batista", "river"),
    ("interchanging_rbf", 50_000, 2, 15, _BY_LOSING, "driftDatasets, first rows"),
    ("keystroke", 1_600, 10, 4, "Killourhy, Maxion; Souza et al.", "driftDatasets"),
    ("kin-32fh", 8_192, 32, None, "Ghahramani", "DELVE"),
    ("kin-32fm", 8_192, 32, None, "Ghahramani", "DELVE"),
    ("kin-32nh", 8_192, 32, None, "Ghahramani", "DELVE"),
    ("kin-32nm", 8_192, 32, None, "Ghahramani", "DELVE"),
    ("kin8nm", 8_192, 8, None, "Ghahramani", "DELVE"),
    ("krk", 28_056, 6, 18, "Bain, van Hoff", "UCI"),
    ("letter", 20_000, 16, 26, "Slate", "UCI"),
    ("moving_squares", 50_000, 2, 4, _BY_LOSING, "driftDatasets, first rows"),
    ("nursery", 12_960, 8, 5, "Rajkovic, Bohanec, Zupan", "UCI"),
    ("outdoor", 4_000, 21, 40, _BY_LOSING, "driftDatasets"),
    ("pendigits", 10_992, 16, 10, "Alpaydin, Alimoglu", "UCI"),
    ("power_plant", 9_568, 4, None, "Tufekci, Kaya", "UCI"),
    ("pumadyn-32nm", 8_192, 32, None, "Ghahramani", "DELVE"),
    ("transient_chessboard", 50_000, 2, 8, _BY_LOSING, "driftDatasets, first rows"),
    ("weather", 18_159, 8, 2, "Elwell, Polikar; NOAA", "driftDatasets"),
]


def _from(*urls: str) -> dict[str, str]:
    return {url.rpartition("/")[2]: url for url in urls}


def _uci(folder: str, files: str, columns: str) -> dict[str, Any]:
    downloads = _from(*(f"{_UCI}/{folder}/{file}" for file in files.split()))
    return {"files": tuple(downloads), "downloads": downloads, "columns": tuple(columns.split())}


def _delve(name: str) -> dict[str, Any]:
    family = name.partition("-")[0]
    return {"files": (name,), "downloads": _from(f"{_DELVE}/{family}-family/{name}.tar.gz")}


def _losing(path: str, n_features: int) -> dict[str, Any]:
    return {
        "files": (f"{path.rpartition('/')[2]}.rows",),
        "downloads": _from(f"{_LOSING}/{path}.data", f"{_LOSING}/{path}.labels"),
        "columns": (*_numbered("x", n_features).split(), "target"),
        "pasted": True,
    }


def _numbered(prefix: str, count: int) -> str:
    return " ".join(f"{prefix}{i}" for i in range(1, count + 1))


_COVERTYPE = _uci(
    "covtype",
    "covtype.data.gz",
    "Elevation Aspect Slope Horizontal_Distance_To_Hydrology Vertical_Distance_To_Hydrology "
    "Horizontal_Distance_To_Roadways Hillshade_9am Hillshade_Noon Hillshade_3pm "
    f"Horizontal_Distance_To_Fire_Points {_numbered('Wilderness_Area', 4)} "
    f"{_numbered('Soil_Type', 40)} target",
)
_PUBLISHERS: dict[str, dict[str, Any]] = {
    "abalone": _uci(
        "abalone",
        "abalone.data",
        "sex length diameter height whole_weight shucked_weight viscera_weight shell_weight target",
    ),
    "adult": _uci(
        "adult",
        "adult.data adult.test",
        "age workclass fnlwgt education education-num marital-status occupation relationship "
        "race sex capital-gain capital-loss hours-per-week native-country target",
    ),
    "bike": {
        "files": ("hour.csv",),
        "downloads": _from(f"{_UCI}/00275/Bike-Sharing-Dataset.zip"),
        "target": "cnt",
        "unused": ("instant", "dteday", "casual", "registered"),  # The last two sum to cnt.
    },
    "boston": _uci(
        "housing",
        "housing.data",
        "CRIM ZN INDUS CHAS NOX RM AGE DIS RAD TAX PTRATIO B LSTAT target",
    ),
    "covertype": _COVERTYPE | {"files": ("covtype.rows",), "pasted": True},
    "covertype_full": _COVERTYPE,
    "elec2": {"files": ("electricity.csv",), "downloads": _from(_ELEC2)},
    "insects_gradual_balanced": {
        "files": ("gradual_balanced.csv",),
        "downloads": {"gradual_balanced.csv": _INSECTS},
        "columns": (*_numbered("x", 33).split(), "target"),
    },
    "interchanging_rbf": _losing("artificial/rbf/interchangingRBF", 2),
    "keystroke": _losing("artificial/souza/keystroke", 10),
    **{name: _delve(name) for name in ("kin-32fh", "kin-32fm", "kin-32nh", "kin-32nm")},
    "kin8nm": _delve("kin-8nm"),
    "krk": _uci(
        "chess/king-rook-vs-king",
        "krkopt.data",
        "wk_file wk_rank wr_file wr_rank bk_file bk_rank target",
    ),
    "letter": _uci(
        "letter-recognition",
        "letter-recognition.data",
        "target x-box y-box width high onpix x-bar y-bar x2bar y2bar xybar x2ybr xy2br x-ege "
        "xegvy y-ege yegvx",
    ),
    "moving_squares": _losing("artificial/movingSquares/movingSquares", 2),
    "nursery": _uci(
        "nursery",
        "nursery.data",
        "parents has_nurs form children housing finance social health target",
    ),
    "outdoor": _losing("realWorld/outdoor/outdoorStream", 21),
    "pendigits": _uci("pendigits", "pendigits.tra pendigits.tes", f"{_numbered('x', 16)} target"),
    "pumadyn-32nm": _delve("pumadyn-32nm"),
    "transient_chessboard": _losing("artificial/chess/transientChessboard", 2),
}

PUBLISHED = {
    name: replace(
        Entry(name, "classification" if k else "regression", rows, d, k, credit, source),
        **_PUBLISHERS.get(name, {}),
    )
    for name, rows, d, k, credit, source in _TABLE
}


def datasets() -> dict[str, Entry]:
    """The whole catalogue by name. This imports river and generates each scenario."""
    return PUBLISHED | {name: _describe(name, load) for name, load in _loaders().items()}


def lookup(name: str) -> Entry:
    if name.lower() in PUBLISHED:
        return PUBLISHED[name.lower()]
    if any(mark in name for mark in "./\\*?"):
        raise StreamError(f"no file matches {name}")
    loaders = _loaders()
    if name.lower() in loaders:
        return _describe(name.lower(), loaders[name.lower()])
    close = difflib.get_close_matches(name.lower(), [*PUBLISHED, *loaders], 3)
    hint = f"; did you mean {' or '.join(close)}?" if close else ""
    raise StreamError(f"{name!r} is neither a file nor a name in the catalogue{hint}")


def by_file(name: str) -> Entry | None:
    """The data set whose publisher gave a file this name."""
    return next((entry for entry in PUBLISHED.values() if name in entry.files), None)


def _describe(name: str, load: Callable[[], Any]) -> Entry:
    data = load()
    task: Task = "regression" if data.task == "Regression" else "classification"
    n_classes = data.n_classes or (2 if data.task.startswith("Binary") else None)
    origin = ("onmoe", "drift scenario")
    if name.startswith("river-"):
        origin = (f"see river.datasets.{load.__name__}", "river")
    return Entry(name, task, data.n_samples, data.n_features, n_classes, *origin, load=load)


def _loaders() -> dict[str, Callable[[], Any]]:
    """river's data sets that have one target, and the drift scenarios."""
    from river import datasets as river

    from streams.scenarios import SCENARIOS

    classes = (getattr(river, name) for name in river.__all__)
    usable = (c for c in classes if isinstance(c, type) and "Multi-output" not in c().task)
    return {f"river-{load.__name__.lower()}": load for load in usable} | SCENARIOS
