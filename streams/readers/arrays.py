"""Between lines of text, Arrow arrays and Python values."""

from collections.abc import Callable, Sequence
from datetime import date, time, timedelta
from typing import Any

import pyarrow as pa
from pyarrow import csv

from onmoe.inputs.spelling import EXACT
from streams.errors import in_column
from streams.readers.base import Chunk
from streams.readers.text import Block


def split_regular(block: Block, width: int, separator: str) -> list[pa.Array] | None:
    """The block's columns of text, or None unless each line is one full row."""
    names = [str(i) for i in range(width)]
    try:
        table = csv.read_csv(
            pa.py_buffer(block.data),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block.data) + 1),
            csv.ParseOptions(delimiter=separator),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=["", "?"],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    return table.to_batches()[0].columns if table.num_rows == block.n_lines else None


def cast(texts: pa.Array, *types: pa.DataType) -> pa.Array | None:
    """The column as the first of these types that takes every cell."""
    for kind in types:
        try:
            texts[:8].cast(kind)  # A cast that fails is slow, so try a few cells first.
            return texts.cast(kind)
        except pa.ArrowInvalid:
            continue
    return None


def converted(cells: pa.Array, convert: Callable[[Any], Any], name: str, chunk: Chunk) -> pa.Array:
    """Convert each distinct cell once, and note the lines whose cell is refused."""
    encoded = cells.dictionary_encode()
    values: list[Any] = []
    refused: dict[int, ValueError] = {}
    for cell in encoded.dictionary.to_pylist():
        try:
            values.append(convert(cell))
        except ValueError as problem:
            refused[len(values)] = in_column(name, problem)
            values.append(None)
    for line, code in zip(chunk.lines, encoded.indices.to_pylist(), strict=True) if refused else ():
        if code in refused:
            chunk.problems.setdefault(line, refused[code])
    return _array(values).take(encoded.indices)


def _array(values: Sequence[Any]) -> pa.Array:
    """Values that no one type of array holds as they are become text, which means the same."""
    kinds = {(type(v), isinstance(v, date) and _offset(v)) for v in values if v is not None}
    if len(kinds) <= 1 and not any(kind is int or offset for kind, offset in kinds):
        return pa.array(values, None if kinds else pa.float64())
    return pa.array([None if value is None else spelled(value) for value in values])


def _offset(moment: Any) -> timedelta | None:
    return moment.utcoffset() if hasattr(moment, "utcoffset") else None


def spelled(value: Any) -> str:
    """The canonical spelling of a value."""
    if isinstance(value, date | time):
        return value.isoformat()
    is_whole = isinstance(value, bool | float) and value % 1 == 0 and abs(value) < EXACT
    return str(int(value) if is_whole else value)


def to_list(column: pa.Array) -> list[Any]:
    if column.null_count or pa.types.is_temporal(column.type):
        return list(column.to_pylist())
    return list(column.to_numpy(zero_copy_only=False).tolist())
