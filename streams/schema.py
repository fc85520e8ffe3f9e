"""The columns of a source, which turn its chunks into features and labels."""

from typing import Any, TypeAlias

import pyarrow as pa

from onmoe.inputs.sparse import SparseRow
from streams.cells.dates import Dates
from streams.column import Column
from streams.errors import in_column
from streams.readers.base import Chunk, Reader, Request, Row, Task, folded

Labels: TypeAlias = pa.Array | list[Any]  # A list holds labels of several types.
_MOST_COLUMNS = 100_000  # JSON may bring a new key in every row.


class Schema(dict[str, Column]):
    """Each column by name, made when it is first needed. The files of a source share it."""

    def __init__(self, request: Request, dates: Dates, task: Task | None, first: Reader) -> None:
        self._request, self._dates, self._first = request, dates, first
        forced = {**request.types, **dict.fromkeys(request.categorical, "text")}
        if task == "regression" and request.target:
            forced[request.target] = "number"
        self._forced: dict[str, Any] = {folded(name): kind for name, kind in forced.items()}
        self._spellings = {folded(name): name for name in first.names}
        # Other numbers in dicts are taken as they are, which is much quicker.
        names = *first.columns, *forced
        self._retyped = {n for n in names if self._forced.get(folded(n)) in ("text", "time")}

    def __missing__(self, name: str) -> Column:
        column = Column(name, self._dates, self._request.missing, name == self._request.target)
        forced = self._forced.get(folded(name))
        if kind := forced or ("text" if name == self._request.id else self._first.kinds.get(name)):
            column.declare(kind, is_forced=bool(forced))
        column.observe(self._first.sample.get(name, ()), self._first)
        return self.setdefault(name, column) if len(self) < _MOST_COLUMNS else column

    def read(self, chunk: Chunk, reader: Reader, request: Request) -> tuple[Any, Labels]:
        """The chunk's features, as a table or as dicts, and its labels."""
        labels: Labels = pa.nulls(len(chunk.lines))
        folders = {name: v for name, v in reader.folders.items() if name not in request.drop}
        if isinstance(rows := chunk.values, list):
            for row in rows if folders or not request.labelled else ():
                row.update(folders)
                row.pop(None if request.labelled else request.target, None)
            self._read_rows(rows, chunk, reader)
            return rows, [row.pop(request.target, None) for row in rows]
        columns = {}
        constants = {name: pa.repeat(value, len(labels)) for name, value in folders.items()}
        for name, cells in (constants | rows).items():
            if name != request.target:  # A later file takes the first one's letter case.
                known = self._spellings.get(folded(name), name)
                name = name if known in rows else known
                columns[name] = self[name].read(cells, reader, chunk)
            elif request.labelled:
                column = self[str(self._request.target)]
                labels = column.read(cells, reader, chunk)
                if labels.type == pa.string() and column.kind != "text":
                    labels = column.to_list(labels)
        return pa.table(columns) if columns else [{} for _ in chunk.lines], labels

    def _read_rows(self, rows: list[Row], chunk: Chunk, reader: Reader) -> None:
        retyped, has_codes = self._retyped, bool(self._request.missing)
        for line, row in zip(chunk.lines, rows, strict=True):
            for name, cell in list(row.items()):
                is_plain = type(cell) in (float, int) and -1e308 < cell < 1e308
                if is_plain and not has_codes and name not in retyped:
                    continue
                try:
                    row[name] = value = self[name].value(cell, reader)
                    if value is None and type(row) is not SparseRow:
                        del row[name]
                except ValueError as problem:
                    chunk.problems.setdefault(line, in_column(name, problem))
                    del row[name]

    def rows(self, table: pa.Table) -> list[Row]:
        """A dict a row, without the missing values."""
        named = zip(table.column_names, table.columns, strict=True)
        lists = {name: self[name].to_list(column.combine_chunks()) for name, column in named}
        rows = (zip(lists, row, strict=True) for row in zip(*lists.values(), strict=True))
        if any(column.null_count for column in table.columns):
            return [{name: value for name, value in row if value is not None} for row in rows]
        return list(map(dict, rows))
