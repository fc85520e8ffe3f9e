"""Writing predictions as CSV or JSON Lines."""

import contextlib
import csv
import io
import json
import os
import re
import sys
from typing import IO, Any

import numpy as np

from onmoe import MoEClassifier
from onmoe.cli.session import Model
from onmoe.report.text import printable

_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")
_NUMBER = re.compile(r"[-+][0-9]*\.?[0-9]+")
_JSON = json.JSONEncoder(default=str)


def columns(model: Model, trace: np.ndarray, margins: bool) -> dict[str, list]:
    """The predictions; with `margins`, their probabilities or intervals too."""
    prediction, margin = trace["prediction"], trace["margin"]
    if isinstance(model, MoEClassifier):
        labels = [*model.classes, None]  # -1 stands for no prediction.
        found = {"prediction": [labels[place] for place in prediction.astype(int).tolist()]}
        extra = {"probability": margin}
    else:
        found = {"prediction": prediction.tolist()}
        extra = {"lower": prediction - margin, "upper": prediction + margin}
    return found | {name: column.tolist() for name, column in extra.items() if margins}


def probability_columns(model: MoEClassifier, X: Any) -> dict[str, list]:
    """A column for each class, with names that stay apart even for the classes 1 and "1"."""
    spell = str if len(set(map(str, model.classes))) == len(model.classes) else repr
    shares = model._run(X, 1, probabilities=True).probabilities.T.tolist()
    return {f"p({spell(label)})": p for label, p in zip(model.classes, shares, strict=True)}


class Writer:
    """Opens its file at the first row, so that a run that fails at once destroys nothing."""

    def __init__(self, name: str, format: str | None, live: bool) -> None:
        self.to_stdout, self.path = name == "-", os.path.realpath(name)
        is_json = live if self.to_stdout else name.lower().endswith((".jsonl", ".ndjson", ".json"))
        self._is_json = format == "jsonl" if format else is_json
        self._name = name
        self._file: IO[bytes] | None = None
        self._size = 0
        self._names: list[str] = []

    def mark(self) -> list | None:
        """What `go_on_from` needs, once all that was written is on disk."""
        if self.to_stdout or not os.path.isfile(self.path):
            return None
        if self._file:
            os.fsync(self._file.fileno())
        return [self.path, self._is_json, self._names, self._size]

    def go_on_from(self, mark: list | None, keep_later_rows: bool) -> None:
        """Continue the file of a checkpoint, if this is that file."""
        if mark and mark[:2] == [self.path, self._is_json] and os.path.isfile(self.path):
            names, size = mark[2:]
            if (actual := os.path.getsize(self.path)) >= size:
                self._names, self._size = names, actual if keep_later_rows else size

    def write(self, table: dict[str, Any]) -> None:
        rows = zip(*table.values(), strict=True)
        if self._names and self._names != list(table) and not self._is_json:
            raise ValueError(
                f"{self._name} has the columns {', '.join(self._names)}; name a new file"
            )
        if self._is_json:
            text = "".join(_JSON.encode(dict(zip(table, row, strict=True))) + "\n" for row in rows)
        else:
            lines = io.StringIO()
            writer = csv.writer(lines, lineterminator="\n")
            writer.writerows([] if self._names else [map(self._cell, table)])
            writer.writerows(zip(*map(self._cells, table.values()), strict=True))
            text = lines.getvalue()
        try:
            file = self._file = self._file or self._open()
            self._size += file.write(text.encode(errors="backslashreplace"))
            file.flush()
        except OSError as error:
            error.filename = "standard output" if self.to_stdout else self._name
            raise
        self._names = list(table)

    def _cells(self, column: Any) -> Any:
        if str not in set(map(type, column)):
            return column
        safe = {value: self._cell(value) for value in set(column) if type(value) is str}
        return map(safe.get, column, column)

    def _cell(self, text: str) -> str:
        """A spreadsheet would run text that starts like a formula, unless a quote leads it."""
        if _FORMULA.match(text) and not _NUMBER.fullmatch(text):
            text = "'" + text
        return printable(text) if self.to_stdout and sys.stdout.isatty() else text

    def _open(self) -> IO[bytes]:
        if self.to_stdout:
            return sys.stdout.buffer
        if self._size:
            os.truncate(self.path, self._size)
        return open(self._name, "ab" if self._size else "wb")

    def close(self) -> None:
        if self._file and not self.to_stdout:
            with contextlib.suppress(OSError):  # Every write was flushed, or has failed already.
                self._file.close()
            self._file = None
