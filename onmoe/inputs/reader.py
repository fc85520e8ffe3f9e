"""A model's way of reading values, with what it remembers of them to be quick and to name them."""

import datetime
import itertools
import operator
import struct
from collections.abc import Collection, Hashable, Iterable
from typing import Any

import numpy as np

from onmoe.core import calendar
from onmoe.core.batch import (
    CALENDAR,
    CATEGORY,
    CELL,
    INSTANT,
    MAX_ROW,
    SPARSE,
    SPELLING,
    WALL_CLOCK,
    WORD,
)
from onmoe.errors import LimitError
from onmoe.inputs import dicts, spelling, values
from onmoe.inputs.sparse import SparseRow
from onmoe.jit.handle import Table

MOST_KEYS, MOST_TEXTS, LONGEST_TEXT = 1 << 18, 1 << 15, 100  # that are remembered
MOST_NAMED = 1 << 13
SPARSE_CELL = struct.pack("qdq", SPARSE, 0.0, SPELLING)
_pack, _unpack = struct.Struct("qdq").pack, struct.Struct("qdq").iter_unpack


def check_width(count: int) -> None:
    if count > MAX_ROW:
        raise LimitError(f"A row has {count:,} values; the limit is {MAX_ROW:,}")


def _remember(memo: dict[str, bytes], text: str, cells: bytes) -> bytes:
    if len(text) <= LONGEST_TEXT:
        if len(memo) >= MOST_TEXTS:
            memo.clear()
        memo[text] = cells
    return cells


class Reader:
    """Turns values into cells. Each model has its own, so no string outlives its model.

    With `strings_are_names`, every string is just a category, as in files of format version 1.
    """

    def __init__(
        self,
        time: Hashable = None,
        categorical: Collection[Hashable] = (),
        strings_are_names: bool = False,
    ) -> None:
        self.time = time
        self.categorical = set(categorical)
        self.strings_are_names = strings_are_names
        #: By key: a column's name, and "number", "text", "time" or the part of a date that it is.
        self.columns: dict[int, tuple[Hashable, str]] = {}
        self.keys: dict[Hashable, int] = {}
        self.calendars: dict[Hashable, bytes] = {}
        #: The cells of strings, without their keys: in ordinary columns, and in categorical ones.
        self.texts: dict[str, bytes] = {}
        self.names_only: dict[str, bytes] = {}
        self._words: dict[str, bytes] = {}

    def key(self, name: Hashable, kind: str = "number") -> int:
        """The key of a column in which a value of this kind has been met."""
        key = self.keys.get(name)
        if key is None:
            if len(self.keys) >= MOST_KEYS:
                self.keys.clear()
            key = self.keys[name] = values.column_key(name) | (name in self.categorical)
        key &= ~1
        known = self.columns.get(key)
        if known[1] == "number" != kind if known else len(self.columns) < MOST_NAMED:
            self.columns[key] = name, kind
        return key

    def calendar_keys(self, name: Hashable) -> tuple[int, ...]:
        """The keys of the hour, the weekday and the season of a column of times."""
        if name not in self.calendars:
            keys = values.calendar_keys(name)
            if len(self.calendars) >= MOST_NAMED:
                self.calendars.clear()
            self.calendars[name] = struct.pack("3q", *keys)
            if self.key(name, "time") in self.columns:
                self.columns |= {
                    k: (name, p) for k, p in zip(keys, values.CALENDAR_PARTS, strict=True)
                }
        return struct.unpack("3q", self.calendars[name])

    def cells(self, name: Hashable, value: Any) -> bytes:
        """One value as packed cells."""
        value = value if type(value) is str else values.scalar(name, value)
        if value is None:
            self.key(name)
            return b""
        if name in self.categorical:
            return self._under(name, self.name_cells(values.as_name(value)))
        if isinstance(value, str):
            readings = self._readings(value)
            if name == self.time and not isinstance(readings, datetime.date):
                values.instant(f"The time {name!r}", value)
            if isinstance(readings, list):
                return self._under(name, self._pack_text(value, readings))
            value = readings
        if isinstance(value, datetime.date | datetime.time):
            return self._of_moment(name, value)
        key = self.key(name)
        return b"".join([_pack(key, *reading) for reading in values.of_number(value)])

    def column_cells(self, name: Hashable, column: Iterable[Any]) -> list[bytes]:
        """The cells of each value. Those of strings may lack their key."""
        is_named = name in self.categorical
        memo, read = (
            (self.names_only, self.name_cells) if is_named else (self.texts, self.text_cells)
        )
        found, has_text = [], False
        for value in column:
            if type(value) is not str:
                found.append(self.cells(name, value))
            elif has_text:
                found.append(memo.get(value) or read(value) or self.cells(name, value))
            else:  # the first string says what the column holds
                found.append(self.cells(name, value))
                has_text = name != self.time and name not in self.calendars
        return found

    def name_cells(self, text: str) -> bytes:
        """The cell of a string in a categorical column, without its key."""
        return _remember(self.names_only, text, _pack(0, values.category(text), CATEGORY))

    def text_cells(self, text: str) -> bytes:
        """The cells of a string, without their key; none if it spells a time."""
        readings = self._readings(text)
        return self._pack_text(text, readings) if isinstance(readings, list) else b""

    def _readings(self, text: str) -> list[values.Reading] | values.Moment:
        if self.strings_are_names:
            return [(values.category(text), CATEGORY)]
        return values.of_text(text)

    def _pack_text(self, text: str, readings: list[values.Reading]) -> bytes:
        cells = b""
        for value, kind in readings:
            cells += _pack(0, value, kind)
        if not self.strings_are_names and (words := values.words_in(text)):
            cells += self._word_cells(words)
        return _remember(self.texts, text, cells)

    def _word_cells(self, words: list[str]) -> bytes:
        known = self._words
        return b"".join(
            [known.get(w) or _remember(known, w, _pack(0, values.word(w), WORD)) for w in words]
        )

    def _under(self, name: Hashable, keyless: bytes) -> bytes:
        key = self.key(name, "text")
        return b"".join([_pack(key, value, kind) for _, value, kind in _unpack(keyless)])

    def _of_moment(self, name: Hashable, moment: values.Moment) -> bytes:
        key, part_keys = self.key(name, "time"), self.calendar_keys(name)
        if isinstance(moment, datetime.time):
            return _pack(part_keys[0], values.calendar_parts(moment)[0], CALENDAR)
        wall_clock, offset = values.microseconds(moment)
        parts = map(_pack, part_keys, calendar.parts(wall_clock), [CALENDAR] * 3)
        instant = _pack(key, (wall_clock - offset) / 1e6, INSTANT)
        return b"".join([*parts, instant, _pack(key, wall_clock / 1e6, WALL_CLOCK)])

    def text_of(self, digest: float) -> str | None:
        """The category or word that has this digest, if it has been met lately."""
        category, word = _pack(0, digest, CATEGORY), _pack(0, digest, WORD)
        for memo, cell in (self._words, word), (self.names_only, category), (self.texts, category):
            counts = map(bytes.count, memo.values(), itertools.repeat(cell))
            if (text := next(itertools.compress(memo, counts), None)) is not None:
                return text
        return None


class DictBuffer:
    """The cells of dicts, each read in after the last unless `start` is reset."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._names: list[Any] = [None] * 1024
        time_in = (lambda _: None) if reader.strings_are_names else spelling.time_in
        self._calls = reader.cells, reader.text_cells, reader.name_cells, time_in
        memos = reader.keys, reader.texts, reader.names_only, reader.calendars, self._names
        objects = *dicts.TYPES.values(), *memos, *self._calls
        time_key = 0 if reader.time is None else values.column_key(reader.time)
        #: Where the latest row's cells start and end.
        self.offsets = np.zeros(2, np.int64)
        self.table = Table(
            dicts.FIELDS,
            known=np.array((*map(id, objects), time_key), dicts.KNOWN),
            cells=np.zeros(64, CELL),
            offsets=self.offsets,
            last_keys=np.zeros(len(self._names), dicts.FIELDS["last_keys"][0]),
            cursor=np.zeros(4, np.int64),
        )

    @property
    def cells(self) -> np.ndarray:
        return self.table.arrays["cells"]

    def read(self, x: Any) -> None:
        """Read any mapping."""
        if not hasattr(x, "items"):
            raise TypeError(f"x must be a dict of features, not a {type(x).__name__}")
        check_width(operator.length_hint(x))  # before the work; dates and words may add more
        given = x if type(x) is dict else dict(x.items())
        while dicts.compiled()(self.table.address, given) == dicts.NO_ROOM:
            self._reserve(self.offsets[1])
        if isinstance(x, SparseRow):
            gaps = [
                _pack(self._reader.key(n), 0.0, SPELLING)
                for n, v in x.items()
                if values.is_missing(v)
            ]
            marks, end = np.frombuffer(b"".join([SPARSE_CELL, *gaps]), CELL), self.offsets[1]
            self._reserve(end + len(marks))
            self.cells[end : end + len(marks)], self.offsets[1] = marks, end + len(marks)

    def _reserve(self, end: int) -> None:
        check_width(end - self.offsets[0])
        if end >= len(self.cells):
            cells = np.zeros(2 * end, CELL)
            cells[: len(self.cells)] = self.cells
            self.table.lend(cells=cells)

    def read_all(self, rows: Iterable[Any]) -> np.ndarray:
        """Read one after another; return the offset of each, and the end."""
        ends, span, read, address = [0], self.offsets.data, dicts.compiled(), self.table.address
        for x in rows:
            if read(address, x):
                self.read(x)
            ends.append(span[1])
            span[0] = span[1]
        offsets = np.array(ends)
        check_width(np.diff(offsets).max(initial=0))
        return offsets
