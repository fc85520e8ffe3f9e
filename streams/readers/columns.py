"""Columns of text, split and typed by Arrow wherever it can."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from streams.readers.base import Column, in_column
from streams.readers.text import Block


def split_regular(
    block: Block,
    numeric: Sequence[bool],
    separator: str,
    decimal: str = ".",
    missing: Sequence[str] = ("", "?"),
) -> list[pa.Array] | None:
    """The block's columns, or None unless each line is one full row with numbers as expected."""
    types = {str(i): pa.float64() if flag else pa.string() for i, flag in enumerate(numeric)}
    try:
        table = csv.read_csv(
            pa.py_buffer(block.data),
            csv.ReadOptions(
                column_names=list(types), use_threads=False, block_size=len(block.data) + 1
            ),
            csv.ParseOptions(delimiter=separator),
            csv.ConvertOptions(
                column_types=types, null_values=missing, decimal_point=decimal, check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return None
    if table.num_rows != block.n_lines:
        return None
    return list(table.combine_chunks().to_batches()[0].columns)


def transpose(rows: Sequence[Sequence[str | None]], width: int) -> list[pa.Array]:
    columns = zip(*rows, strict=True) if rows else [()] * width
    return [pa.array(column, pa.string()) for column in columns]


def as_numbers(column: pa.Array, decimal: str | None) -> pa.Array:
    """The column as floats if each cell is a plain number or empty, else unchanged."""

    def cast(texts: pa.Array) -> pa.Array:
        return texts.cast(pa.float64())

    def cast_tidied(texts: pa.Array) -> pa.Array:
        texts = pc.ascii_trim_whitespace(texts)
        if decimal == ",":  # A point is then a thousands mark, which must make the cast fail.
            texts = pc.replace_substring(pc.replace_substring(texts, ".", "_"), ",", ".")
        return cast(pc.if_else(pc.equal(texts, ""), None, texts))

    if not pa.types.is_string(column.type):
        return column
    for attempt in [cast_tidied] if decimal == "," else [cast, cast_tidied]:
        with suppress(pa.ArrowInvalid):
            attempt(column[:8])  # A cast that fails is slow, so try a few cells first.
            return attempt(column)
    return column


def typed(
    column: pa.Array,
    name: str,
    convert: Callable[[str], Any],
    lines: Sequence[int],
    problems: dict[int, ValueError],
) -> Column:
    """Convert each distinct text once, and note the lines whose text is refused."""
    if not pa.types.is_string(column.type):
        return column
    encoded = column.dictionary_encode()
    values: list[Any] = []
    refused: dict[int, ValueError] = {}
    for text in encoded.dictionary.to_pylist():
        try:
            values.append(convert(text))
        except ValueError as problem:
            refused[len(values)] = in_column(name, problem)
            values.append(None)
    if not refused and is_uniform(values):
        return pa.array(values).take(encoded.indices)
    codes = encoded.indices.fill_null(len(values)).to_numpy().tolist()
    values.append(None)
    for line, code in zip(lines, codes, strict=True) if refused else ():
        if code in refused:
            problems.setdefault(line, refused[code])
    return [values[code] for code in codes]


def is_uniform(values: Sequence[Any]) -> bool:
    """Whether one Arrow array can hold the values as they are."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {datetime}:
        return len({value.tzinfo for value in values if value}) == 1
    return len(kinds) <= 1


def to_list(column: Column) -> list[Any]:
    if isinstance(column, list):
        return column
    if column.null_count or pa.types.is_temporal(column.type):
        return list(column.to_pylist())
    return list(column.to_numpy(zero_copy_only=False).tolist())


def to_rows(columns: Mapping[str, Column], n_rows: int) -> list[dict[str, Any]]:
    """A dict a row, without the missing values."""
    if not columns:
        return [{} for _ in range(n_rows)]
    lists = {name: to_list(column) for name, column in columns.items()}
    rows = [dict(zip(lists, values, strict=True)) for values in zip(*lists.values(), strict=True)]
    for name, column in columns.items():
        if isinstance(column, list) or column.null_count:
            for row, value in zip(rows, lists[name], strict=True):
                if value is None:
                    del row[name]
    return rows
