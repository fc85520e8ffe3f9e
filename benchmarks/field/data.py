"""The field streams, and their protocol: a label may be used only once it has arrived."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import scoring

EVENTS, SERIES = "events", "series"
DATE_COLUMNS = "time", "label_time", "arrival_date", "released"


@dataclass(frozen=True, eq=False)
class Stream:
    """Rows in time order. Each is predicted at `X.time`, and labelled at `label_time`."""

    name: str
    kind: str
    binary: bool
    keys: list[str]  # The IDs of an event, or the columns that name a series
    step: str  # Of a series: hour (or less), day, week or month
    delay: timedelta | None  # None where each row has a label time of its own
    X: pd.DataFrame
    y: np.ndarray
    label_time: pd.Series

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: slice | np.ndarray) -> Stream:
        X, label_time = (
            part.iloc[rows].reset_index(drop=True) for part in (self.X, self.label_time)
        )
        return replace(self, X=X, y=self.y[rows], label_time=label_time)

    @property
    def scored(self) -> slice:
        """The first fifth is only for learning."""
        return slice(len(self) // 5, None)

    @cached_property
    def arrival_order(self) -> np.ndarray:
        """The rows, in the order that their labels arrive."""
        return np.argsort(self.label_time.to_numpy(), kind="stable")

    @cached_property
    def n_arrived(self) -> np.ndarray:
        """How many labels have arrived when each row is predicted."""
        arrivals = self.label_time.to_numpy()[self.arrival_order]
        return np.searchsorted(arrivals, self.X.time.to_numpy(), "right")

    def labelled_before(self, row: int) -> np.ndarray:
        return self.arrival_order[: self.n_arrived[row]]

    @property
    def floor(self) -> float:
        """What a rival's forecasts are raised to: 0, unless a label before scoring is negative."""
        return -np.inf if (self.y[self.labelled_before(self.scored.start)] < 0).any() else 0.0

    def arrivals(self) -> list[list[int]]:
        """The rows whose labels arrive just before each row, and last those that come later."""
        return [rows.tolist() for rows in np.split(self.arrival_order, self.n_arrived)]

    def groups(self, *by: str | pd.Series) -> np.ndarray:
        """A number from 0 for each combination of values. Missing is a value too."""
        if not by:
            return np.zeros(len(self), np.int64)
        return self.X.groupby(list(by), dropna=False, sort=False).ngroup().to_numpy(copy=True)

    def dicts(self) -> list[dict]:
        """The rows as a service would get them: plain Python values, with missing ones left out."""
        columns = [column.to_numpy().tolist() for _, column in self.X.items()]
        names = list(self.X)
        return [
            {name: v for name, v in zip(names, row, strict=True) if not pd.isna(v)}
            for row in zip(*columns, strict=True)
        ]

    def loss(self, predictions: np.ndarray, rows: np.ndarray | None = None) -> float:
        """The log loss of the probabilities of 1, or the RMSE: on the scored rows, or on `rows`."""
        chosen = self.scored if rows is None else rows
        y, predicted = self.y[chosen], predictions[chosen]
        if self.binary:
            return scoring.log_loss(np.where(y == 1, predicted, 1 - predicted))
        return float(np.sqrt(np.mean((y - predicted) ** 2)))

    @cached_property
    def digest(self) -> str:
        """Of the content alone, since pandas 2 and 3 hold text and dates differently."""
        about = self.kind, self.binary, self.keys, self.step, list(self.X)
        digest = hashlib.sha256(repr(about).encode())
        for _, column in self.X.assign(label_time=self.label_time, target=self.y).items():
            if column.dtype.kind in "biufM":
                plain = "datetime64[us]" if column.dtype.kind == "M" else float
                digest.update(column.to_numpy(plain).tobytes())
            else:
                digest.update(repr(column.fillna("").tolist()).encode())
        return digest.hexdigest()


def load(
    shared: Path, names: Collection[str] | None = None, kind: str | None = None
) -> Iterator[Stream]:
    """The streams in `shared/field`, or in `shared` itself: all, or those of a name and kind."""
    folder = shared / "field" if (shared / "field").is_dir() else shared
    index = pd.read_csv(folder / "index.csv", index_col="name", keep_default_na=False)
    if unknown := set(names or ()) - set(index.index):
        raise ValueError(f"The field has no stream {sorted(unknown)}; it has {list(index.index)}")
    for name, about in index.iterrows():
        if (not names or name in names) and kind in (None, about.kind):
            yield _read(folder / f"{name}.csv.gz", about)


def _read(path: Path, about: pd.Series) -> Stream:
    X = pd.read_csv(path, low_memory=False)
    for name in X.columns.intersection(DATE_COLUMNS):
        X[name] = pd.to_datetime(X[name]).astype("datetime64[us]")
    delay = pd.Timedelta(about.delay).to_pytimedelta() if about.delay else None
    label_time = X.pop("label_time") if delay is None else X.time + delay
    y, binary, keys = X.pop("target").to_numpy(), about.task == "binary", about["keys"].split()
    return Stream(about.name, about.kind, binary, keys, about.step, delay, X, y, label_time)
