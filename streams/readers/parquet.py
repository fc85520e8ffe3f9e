"""Parquet, whose columns keep the types that they declare."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
from pyarrow import compute, types

from streams.readers.base import Chunk, Column, Reader, Request, StreamError
from streams.readers.columns import typed
from streams.readers.dates import Dates

_CELLS_PER_BATCH = 1 << 19


class Parquet(Reader):
    unit = "row"

    def __init__(self, path: Path, dates: Dates) -> None:
        self.path, self.name, self.dates = path, str(path), dates
        with self._open() as file:
            self.n_rows = file.metadata.num_rows
            self._schema = _flat(file.schema_arrow.empty_table()).schema
        self.columns = [n for n in self._schema.names if not n.startswith("__index_level_")]
        self.tasks = {f.name: "classification" for f in self._schema if types.is_dictionary(f.type)}

    def texts(self) -> Iterator[bytes]:
        """The text columns' values, in which to look for the order of dates."""
        for table in self._tables():
            for column in table.columns:
                if column.type in (pa.string(), pa.large_string()):
                    yield "\n".join(column.unique().drop_null().to_pylist()).encode()

    def _tables(self) -> Iterator[pa.Table]:
        size = max(_CELLS_PER_BATCH // len(self._schema), 1)
        with self._open() as file:
            for batch in file.iter_batches(size, use_threads=False):
                yield _flat(pa.Table.from_batches([batch]))

    def chunks(self, request: Request) -> Iterator[Chunk]:
        wanted = [name for name in self.columns if name not in request.drop]
        first = 1
        for table in self._tables():
            chunk = Chunk({}, pa.nulls(len(table)), range(first, first + len(table)))
            features: dict[str, Column] = {}
            for name in wanted:
                column = self._plain(table[name].combine_chunks(), name)
                if name == request.target:
                    chunk.labels = column
                elif types.is_integer(column.type):
                    features[name] = column.cast(pa.float64(), safe=False)
                elif column.type == pa.string() and _has_dates(column):
                    features[name] = typed(column, name, self._date, chunk.lines, chunk.problems)
                else:
                    features[name] = column
            chunk.features = features
            first += len(table)
            yield chunk

    def _date(self, text: str) -> object:
        return self.dates.parse(text) or text

    def _plain(self, column: pa.Array, name: str) -> pa.Array:
        if types.is_dictionary(column.type):
            column = column.dictionary_decode()
        kind = column.type
        if types.is_floating(kind) or types.is_decimal(kind):
            return column.cast(pa.float64())
        if types.is_duration(kind):
            microseconds = column.cast(pa.duration("us"), safe=False).cast(pa.int64())
            return pa.array(microseconds.to_numpy(zero_copy_only=False) / 1e6, from_pandas=True)
        if types.is_timestamp(kind):  # Python's datetime has no nanoseconds.
            return column.cast(pa.timestamp("us", kind.tz), safe=False)
        if types.is_time(kind):
            return column.cast(pa.time64("us"), safe=False)
        if types.is_primitive(kind) or types.is_null(kind):
            return column
        try:
            return column.cast(pa.string())
        except pa.ArrowException:
            advice = "which is no number, text or date; drop it"
            raise StreamError(f"{self.name}: column {name!r} holds {kind}, {advice}") from None

    @contextmanager
    def _open(self) -> Iterator[pa.parquet.ParquetFile]:
        from pyarrow import parquet

        try:
            # A buffer keeps memory flat even when the file is one huge row group.
            with parquet.ParquetFile(self.path, buffer_size=1 << 16, pre_buffer=False) as file:
                yield file
        except (OSError, pa.ArrowException) as error:
            raise StreamError(f"cannot read {self.name} as Parquet: {error}") from None


def _has_dates(column: pa.Array) -> bool:
    return bool(compute.any(compute.match_substring_regex(column, r"\d[-/.:, ]")).as_py())


def _flat(table: pa.Table) -> pa.Table:
    while any(types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table
