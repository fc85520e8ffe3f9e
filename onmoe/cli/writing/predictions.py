"""Writing predictions as CSV or JSON Lines."""

import contextlib
import csv
import datetime
import io
import json
import os
import re
import sys
import zlib
from collections.abc import Hashable
from typing import Any

from onmoe.cli import terminal
from onmoe.report.text import printable
from onmoe.runtime.job import Estimator
from onmoe.runtime.lines import Lines, as_names
from streams import Stream

_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")
_NUMBER = re.compile(r"[-+][0-9]*\.?[0-9]+")
_OURS = "row", "label", "prediction", "probability", "lower", "upper"
_TAIL = 256  # The bytes before a mark that show whether the file is still the same.


def _spelled(value: Any) -> str:
    return value.isoformat() if isinstance(value, datetime.date) else str(value)


_JSON = json.JSONEncoder(default=_spelled)


def heading(column: Hashable) -> str:
    """For a source's column, which must not take the place of one of ours."""
    return f"{column} (source)" if column in _OURS else str(column)


def keys(lines: Lines, stream: Stream, model: Estimator) -> dict[str, list]:
    """What says which row a prediction is for: its number, its id, and its series and time."""
    series: list[Any] = [*model.engine.settings.series_columns]
    has_ids = stream.id is not None and (stream.live or stream.id in stream.columns)
    copied = [stream.id] * has_ids + series + [model.time] * bool(series)
    names = {heading(name): as_names(lines.column(name)) for name in copied}
    return {"row": lines.numbers.tolist()} | names


class Writer:
    """Opens its file at the first row, so that a run that fails at once destroys nothing.

    It only ever appends, so the file may be rotated. For a live source it erases nothing.
    """

    def __init__(self, name: str, format: str | None, live: bool) -> None:
        self.to_stdout, self.path = name == "-", os.path.realpath(name)
        #: Otherwise it is read by another program, which may stall.
        self.is_file = not self.to_stdout and (os.path.isfile(name) or not os.path.exists(name))
        is_json = live if self.to_stdout else name.lower().endswith((".jsonl", ".ndjson", ".json"))
        self._is_json = format == "jsonl" if format else is_json
        self._name, self._is_live = name, live
        self._file: Any = None
        self._kept: int | None = None if live else 0  # Of the bytes that are there; None for all.
        self._names: list[str] = []
        self._has_lost_class = False

    def mark(self) -> list | None:
        """What `go_on_from` needs, once all that was written is on disk."""
        if not (self.is_file and os.path.isfile(self.path)):
            return None
        if self._file:
            os.fsync(self._file.fileno())
        size = os.path.getsize(self.path) if self._file or self._kept is None else self._kept
        return [self.path, self._is_json, self._names, size, zlib.crc32(self._tail(size))]

    def _tail(self, size: int) -> bytes:
        with open(self.path, "rb") as file:
            return file.read(size - file.seek(max(size - _TAIL, 0)))

    def go_on_from(self, mark: list | None) -> None:
        """Continue the file of a checkpoint, if this is that file, without its later rows."""
        if mark and mark[:2] == [self.path, self._is_json] and os.path.isfile(self.path):
            self._names, size, *checksum = mark[2:]
            is_same = os.path.getsize(self.path) >= size
            is_same = is_same and checksum in ([], [zlib.crc32(self._tail(size))])
            self._kept = size if is_same and not self._is_live else None

    def write(self, table: dict[str, Any]) -> None:
        try:
            self._file = self._file or self._open()
            data = memoryview(self._text(table).encode(errors="backslashreplace"))
            while data:
                data = data[self._file.write(data) :]
            self._file.flush()
        except OSError as error:
            error.filename = "standard output" if self.to_stdout else self._name
            raise

    def _text(self, table: dict[str, Any]) -> str:
        if self._is_json:
            rows = zip(*table.values(), strict=True)
            return "".join(_JSON.encode(dict(zip(table, row, strict=True))) + "\n" for row in rows)
        table = {self._cell(name): column for name, column in table.items()}
        is_empty = not (os.fstat(self._file.fileno()).st_size if self.is_file else self._names)
        self._names = list(table) if is_empty else self._names
        if differing := set(table) ^ set(self._names):
            self._check_only_classes_differ(differing)
        zeros = [0.0] * len(table["prediction"])
        # Some versions of Python leave a carriage return bare, where it would start a row.
        for quoting in csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC:
            writer = csv.writer(lines := io.StringIO(), lineterminator="\n", quoting=quoting)
            writer.writerows([self._names] * is_empty)
            columns = (self._cells(table.get(name, zeros)) for name in self._names)
            writer.writerows(zip(*columns, strict=True))
            if "\r" not in (text := lines.getvalue()):
                break
        return text

    def _check_only_classes_differ(self, differing: set[str]) -> None:
        if not all(name.startswith("p(") for name in differing):
            names = ", ".join(self._names)
            raise ValueError(f"{self._name} has the columns {names}; name a new file")
        if not self._has_lost_class and (late := differing - set(self._names)):
            self._has_lost_class = True
            terminal.say(
                f"{min(late)} came after the header and is left out; --format jsonl has all"
            )

    def _cells(self, column: Any) -> Any:
        if not any(issubclass(kind, str | datetime.date) for kind in set(map(type, column))):
            return column
        texts = (value for value in set(column) if isinstance(value, str | datetime.date))
        return map({value: self._cell(_spelled(value)) for value in texts}.get, column, column)

    def _cell(self, text: str) -> str:
        """A spreadsheet would run text that starts like a formula, unless a quote leads it."""
        if _FORMULA.match(text) and not _NUMBER.fullmatch(text):
            text = "'" + text
        return printable(text) if self.to_stdout and sys.stdout.isatty() else text

    def _open(self) -> Any:
        """Without a buffer, which Python would wait to flush as it exits."""
        if self.to_stdout:
            return getattr(sys.stdout.buffer, "raw", sys.stdout.buffer)
        file = open(self._name, "ab", buffering=0)  # noqa: SIM115
        if self.is_file and self._kept is not None:
            file.truncate(self._kept)
        if self.is_file and (size := os.path.getsize(self.path)):
            with open(self.path, encoding="utf-8", errors="replace", newline="") as old:
                self._names = [] if self._is_json else next(csv.reader(old), [])
            if not self._tail(size).endswith(b"\n"):  # A kill has cut a line short.
                file.write(b"\n")
        return file

    def close(self) -> None:
        if self._file and self.is_file:
            with contextlib.suppress(OSError):  # Every write was made, or has failed already.
                self._file.close()
            self._file, self._kept = None, None
