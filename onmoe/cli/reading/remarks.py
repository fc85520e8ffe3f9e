"""Telling the user how a source is read, and what in it may not mean what they think."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from onmoe.cli import terminal
from onmoe.runtime.job import Estimator
from onmoe.runtime.lines import Lines, times_of
from streams import Stream
from streams.readers.base import by_column, folded

MOST_SKIPS = 10  # That are said one by one.
_MOST_NAMES = 12
_ROWS_WATCHED, _ROWS_AT_ONCE = 100_000, 2000
_LEAST_REPEATS, _LEAST_DISTINCT = 3, 10
_ENOUGH_DATES = 100
_USUAL = range(-8, 99)  # Such numbers are too often real.
_FAR = 4  # Standard deviations between a code and the nearest other value.


def listed(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + f" and {more:,} more" * (more > 0)


def describe(stream: Stream, model: Estimator, label_time: str | None = None) -> None:
    """Say the kind of each column."""
    groups: dict[str, list[str]] = {"number": [], "text": [], "time": [], "empty so far": []}
    types = stream.types | {stream.id: "id", label_time: "label time"}
    for name in stream.columns:
        groups.setdefault(types.get(name, "empty so far"), []).append(name)
    groups["left out"] = list(dict.fromkeys(stream.dropped))
    if kinds := [f"{kind}: {listed(names)}" for kind, names in groups.items() if names]:
        terminal.say(f"columns read as {'; '.join(kinds)}")
    if types.get(str(model.time)) == "number" and (
        model.engine.settings.delay_seconds or model.timeout
    ):
        terminal.say(f"{model.time!r} holds numbers, which are taken for seconds")


def on_classes(stream: Stream, classes: list[Hashable]) -> None:
    """Point out classes that suggest a wrong target, or two spellings of one label."""
    if stream.is_target_guessed and len(classes) == 1:
        terminal.say(f"every label is {classes[0]!r}; --target names another column")
    seen: dict[str, Any] = {}
    for label in classes:
        if (other := seen.setdefault(folded(str(label)).rstrip("."), label)) is not label:
            terminal.say(f"{other!r} and {label!r} look alike, but are two classes")
            break


class Watch:
    """Passes on the readers' remarks, and points out odd times, and codes such as -999."""

    def __init__(self, stream: Stream, model: Estimator) -> None:
        self._stream, self._rows_left, self._n_remarks = stream, _ROWS_WATCHED, 0
        self._told: set[float] = set()
        self._clock, self._delay = model.time, model.engine.settings.delay_rows
        times = [name for name, kind in stream.types.items() if kind == "time"]
        self._dates: dict[Any, list] = {
            name: [] for name in ([model.time] if model.time else times)
        }

    def pass_on_remarks(self) -> None:
        for remark in self._stream.remarks[self._n_remarks :]:
            terminal.say(remark)
        self._n_remarks = len(self._stream.remarks)

    def look_at(self, lines: Lines) -> None:
        self.pass_on_remarks()
        if self._rows_left <= 0:
            return
        self._rows_left -= len(lines)
        self._look_at_dates(lines)
        if len(lines) >= _LEAST_REPEATS + _LEAST_DISTINCT:
            self._look_for_codes(lines)

    def _look_at_dates(self, lines: Lines) -> None:
        for name, dates in self._dates.items():
            times = times_of(lines, name)
            before, dates[:] = sum(map(len, dates)), [*dates, times[~np.isnan(times)]]
            count = before + len(dates[-1])
            if count < _ENOUGH_DATES or count.bit_length() == before.bit_length():
                continue  # They are judged each time that they have doubled.
            times = dates[0] = np.concatenate(dates)
            del dates[1:]
            if self._clock is None and _share_seeing_own_date(times, self._delay) > 0.4:
                terminal.say(
                    f"many rows share a date in {name!r}, and each is predicted from the labels of "
                    f"those before it, so the score is not a forecast's; pass --time {name} with "
                    "--delay, and --series if they are of several series"
                )
            elif self._clock is not None and np.mean(times < np.maximum.accumulate(times)) > 0.5:
                terminal.say(
                    f"most rows are not in the order of {name!r}, and the clock never steps back"
                )
            else:
                continue
            self._dates = {}
            return

    def _look_for_codes(self, lines: Lines) -> None:
        found: dict[float, list[str]] = {}
        for name, numbers in self._numbers(lines.X, lines.y):
            for code in _outlying_codes(numbers[~np.isnan(numbers)]):
                found.setdefault(code, []).append(name)
        for code in sorted(found.keys() - self._told):
            self._told.add(code)
            terminal.say(
                f"{code:.0f} recurs far from the other values of {listed(found[code])}; "
                f"if it stands for no value, pass --missing={code:.0f}"
            )

    def _numbers(self, X: Any, y: pa.Array) -> Iterator[tuple[str, np.ndarray]]:
        if isinstance(X, list):
            for name, cells in by_column(X[:_ROWS_AT_ONCE]).items():
                if len(cells) > _LEAST_DISTINCT:
                    yield name, np.array([c for c in cells if type(c) in (int, float)], float)
        columns = [] if isinstance(X, list) else zip(X.column_names, X.columns, strict=True)
        for name, column in [*columns, (str(self._stream.target), y)]:
            if pa.types.is_floating(column.type):
                yield name, column.to_numpy(zero_copy_only=False)


def _share_seeing_own_date(times: np.ndarray, delay: int) -> float:
    """The share of rows that are predicted after a label of the same date has arrived."""
    _, firsts, dates = np.unique(times, return_index=True, return_inverse=True)
    return float(np.mean(np.arange(len(times)) - firsts[dates] > delay))


def _outlying_codes(numbers: np.ndarray) -> Iterator[float]:
    """The whole numbers that recur at an end of the column, far from the rest."""
    for end in (numbers.min(initial=0), numbers.max(initial=0)):
        if end % 1 or int(end) in _USUAL or (numbers == end).sum() < _LEAST_REPEATS:
            continue
        rest = numbers[numbers != end]
        if len(np.unique(rest)) >= _LEAST_DISTINCT:
            is_only_negative = end < 0 <= rest.min()
            if is_only_negative or abs(rest - end).min() > _FAR * rest.std():
                yield float(end)
