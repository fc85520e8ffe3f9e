"""Parquet, whose columns keep the types that they declare."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from streams.errors import StreamError
from streams.readers.arrays import cast
from streams.readers.base import SAMPLE_ROWS, Chunk, Reader, Request

_CELLS_PER_BATCH = 1 << 19
# pandas stores a period as a count. Each starts at `step * count + shift` units after 1970.
_PERIODS = {
    **{f"period[{unit}]": (unit, 1, 0) for unit in ("M", "D", "h", "s", "ms", "us")},
    "period[min]": ("m", 1, 0),
    "period[W-SUN]": ("D", 7, -10),
    "period[Q-DEC]": ("M", 3, 0),
    "period[Y-DEC]": ("M", 12, 0),
}


def is_parquet(path: Path) -> bool:
    if not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        return file.read(5) == b"PAR1\x15" or path.suffix.lower() in (".parquet", ".pq")


class Parquet(Reader):
    unit = "row"

    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        self.path = path
        with self._open() as file:
            self.n_rows, schema = file.metadata.num_rows, file.schema_arrow
        pandas = schema.pandas_metadata or {}
        self._dtypes = {column.get("field_name"): column for column in pandas.get("columns", ())}
        self.unused = tuple(name for name in pandas.get("index_columns", ()) if type(name) is str)
        first = next(self._tables(SAMPLE_ROWS), _flat(schema.empty_table()))
        self.columns = [n for n in first.column_names if not n.startswith("__index_level_")]
        for name in self.columns:
            kind, dtype = first[name].type, self._dtypes.get(name, {}).get("pandas_type")
            if types.is_dictionary(kind) or dtype == "categorical":
                self.categorical.append(name)
                self.tasks[name] = "classification"
            if not types.is_nested(kind):
                self.sample[name] = self._plain(first[name], name, strict=False).to_pylist()

    def texts(self) -> Iterator[bytes]:
        """The text columns' values, in which to look for the order of dates."""
        for table in self._tables():
            for column in table.columns:
                if column.type in (pa.string(), pa.large_string(), pa.string_view()):
                    yield "\n".join(column.unique().drop_null().to_pylist()).encode()

    def _tables(self, size: int | None = None) -> Iterator[pa.Table]:
        with self._open() as file:
            size = size or max(_CELLS_PER_BATCH // file.metadata.num_columns, 1)
            for batch in file.iter_batches(size, use_threads=False):
                yield _flat(pa.Table.from_batches([batch]))

    def chunks(self, request: Request) -> Iterator[Chunk]:
        wanted, first = [name for name in self.columns if name not in request.drop], 1
        for table in self._tables():
            columns = {name: self._plain(table[name], name) for name in wanted}
            yield Chunk(columns, range(first, first := first + len(table)))

    def _plain(self, chunks: pa.ChunkedArray, name: str, strict: bool = True) -> pa.Array:
        try:
            return _plain(chunks.combine_chunks(), self._dtypes.get(name, {}).get("numpy_type", ""))
        except (pa.ArrowException, KeyError):
            if not strict:  # It may yet be dropped.
                return pa.nulls(0)
            advice = "which is no number, text or date; drop it"
            raise StreamError(
                f"{self.name}: column {name!r} holds {chunks.type}, {advice}"
            ) from None

    @contextmanager
    def _open(self) -> Iterator[Any]:
        from pyarrow import parquet

        try:
            # A buffer keeps memory flat even when the file is one huge row group.
            with parquet.ParquetFile(self.path, buffer_size=1 << 16, pre_buffer=False) as file:
                yield file
        except (OSError, pa.ArrowException) as error:
            raise StreamError(f"cannot read {self.name} as Parquet: {error}") from None


def _plain(column: pa.Array, pandas_dtype: str) -> pa.Array:
    """The column as numbers, bools, strings or times."""
    if isinstance(column.type, pa.UuidType):
        return pa.array([uuid and str(uuid) for uuid in column.to_pylist()], pa.string())
    column = getattr(column, "storage", column)
    column = column.dictionary_decode() if types.is_dictionary(column.type) else column
    kind = column.type
    if pandas_dtype.startswith("period["):
        unit, step, shift = _PERIODS[pandas_dtype]
        starts = (step * column.fill_null(0).to_numpy() + shift).astype(f"M8[{unit}]")
        starts = starts.astype("M8[D]" if unit in ("M", "D") else "M8[us]")
        return pc.if_else(column.is_valid(), starts, None)
    if types.is_decimal(kind):  # Without a fraction it may be an ID, whose every digit counts.
        texts = column.cast(pa.string())
        return cast(texts, pa.float64() if kind.scale else pa.int64()) or texts
    if types.is_duration(kind):
        return pc.divide(column.cast(pa.duration("us"), safe=False).cast(pa.int64()), 1e6)
    if types.is_timestamp(kind):  # Python's datetime has no nanoseconds.
        return column.cast(pa.timestamp("us", kind.tz), safe=False)
    if types.is_time(kind):
        return column.cast(pa.time64("us"), safe=False)
    return column if types.is_primitive(kind) or types.is_null(kind) else column.cast(pa.string())


def _flat(table: pa.Table) -> pa.Table:
    while any(types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table
