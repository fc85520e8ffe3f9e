"""JSON Lines: an object a line, with any keys."""

from __future__ import annotations

import difflib
import json
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Any

from streams.readers.base import (
    Chunk,
    Reader,
    Request,
    Row,
    brief,
    in_column,
    no_such_column,
    parse_lines,
)
from streams.readers.cells import Cells
from streams.readers.text import Text

_SAMPLE_ROWS = 1000
_NESTED = {dict, list}


class JsonLines(Reader):
    open_ended = True

    def __init__(self, text: Text, cells: Cells) -> None:
        self.text, self.name, self.cells = text, text.name, cells
        self._sample: list[Row] = []
        for _, line in islice(text.head(lambda head: b"{" in head.data).lines(), _SAMPLE_ROWS):
            with suppress(ValueError):  # It is reported when its turn comes.
                self._sample.append(_record(line))
        self.columns = list({key: None for record in self._sample for key in record})
        texts = (v for record in self._sample for v in record.values() if isinstance(v, str))
        cells.settle_decimal(texts, ",")

    def last_column(self) -> str | None:
        return next(reversed(self._sample[0]), None) if self._sample else None

    def may_hold(self, name: str) -> bool:
        if not self.columns or any(column.startswith(f"{name}.") for column in self.columns):
            return True
        if self.text.live:  # Its first rows may be unlabelled, so refuse only a likely slip.
            return not difflib.get_close_matches(name, self.columns, cutoff=0.8)
        last = name.rpartition(".")[2]
        keys = {json.dumps(last, ensure_ascii=escaped).encode() for escaped in (True, False)}
        keys.add(json.dumps(name).encode())
        return any(key in block.data for block in self.text.preview() for key in keys)

    def chunks(self, request: Request) -> Iterator[Chunk]:
        target, drop = request.target, set(request.drop)
        nested_drop = tuple(f"{name}." for name in drop)
        labels = (record.get(target) for record in self._sample)
        self.cells.settle_labels(label for label in labels if isinstance(label, str))
        value_of = lru_cache(4096)(self.cells.value)
        has_target = not request.labelled

        def parse(line: str) -> tuple[Row, Any]:
            nonlocal has_target
            record, x, key = _record(line), {}, target
            has_target = has_target or target in record
            if target not in record and any(name.startswith(f"{target}.") for name in record):
                raise ValueError(f"the target {target!r} is a list or an object, not one value")
            y = record.pop(target, None)
            try:
                y = self.cells.label(y) if isinstance(y, str) else y
                for key, value in record.items():
                    if drop and (key in drop or key.startswith(nested_drop)):
                        continue
                    if type(value) is str:
                        value = value_of(value, key)
                    elif type(value) is int:
                        value = float(value)
                    if value is not None:
                        x[key] = value
            except OverflowError:
                raise ValueError(f"the number in column {key!r} is too large") from None
            except ValueError as problem:
                raise in_column(str(key), problem) from None
            return x, y

        for block in self.text.blocks():
            yield parse_lines(block.lines(), parse)
        if target and self.columns and not has_target:
            raise no_such_column(self, target)


def _record(line: str) -> Row:
    try:
        record = json.loads(line)
        if isinstance(record, dict):
            return record if _NESTED.isdisjoint(map(type, record.values())) else _flat(record)
        cause = "another kind of value"
    except json.JSONDecodeError as error:
        cause = f"{error.msg.lower()} at character {error.colno}"
    except RecursionError:
        cause = "nested too deeply"
    advice = "; an array converts with jq -c '.[]'" if line.startswith("[") else ""
    raise ValueError(f"not one JSON object ({cause}): {brief(line)}{advice}")


def _flat(nested: dict[str, Any] | list[Any], prefix: str = "") -> Row:
    flat: Row = {}
    for key, value in nested.items() if isinstance(nested, dict) else enumerate(nested):
        name = f"{prefix}{key}"
        flat |= _flat(value, f"{name}.") if type(value) in _NESTED else {name: value}
    return flat
