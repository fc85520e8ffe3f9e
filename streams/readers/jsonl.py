"""JSON Lines: an object a line, with any keys."""

import difflib
import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from streams.errors import brief
from streams.readers.base import Chunk, Reader, Request, Row, by_column, parse_lines
from streams.readers.text import Text

_SAMPLE_ROWS = 1000
_NESTED = {dict, list}
MOST_VALUES, MOST_DEPTH, LONGEST_NAME = 100_000, 32, 1000  # In a nested object.


class JsonLines(Reader):
    def __init__(self, text: Text) -> None:
        super().__init__(text.name)
        self.text, records = text, []
        for _, line in islice(text.head(lambda head: b"{" in head.data).lines(), _SAMPLE_ROWS):
            with suppress(ValueError):  # It is reported when its turn comes.
                records.append(_record(line))
        self.sample, self._first = by_column(records), next(iter(records), {})
        self.columns = list(self.sample)

    def last_column(self) -> str | None:
        return next(reversed(self._first), None)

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
        has_target = not request.labelled or bool(request.id)

        def parse(line: str) -> Row:
            nonlocal has_target
            row = _record(line)
            has_target = has_target or target in row
            if target not in row and any(name.startswith(f"{target}.") for name in row):
                raise ValueError(f"the target {target!r} is a list or an object, not one value")
            if drop:
                return {
                    k: v for k, v in row.items() if not (k in drop or k.startswith(nested_drop))
                }
            return row

        for block in self.text.blocks():
            yield parse_lines(block.lines(), parse)
        if target and self.columns and not has_target:
            raise self.no_such_column(target)


def _record(line: str) -> Row:
    try:
        record = json.loads(line)
        if isinstance(record, dict):
            return flat(record)
        cause = "another kind of value"
    except json.JSONDecodeError as error:
        cause = f"{error.msg.lower()} at character {error.colno}"
    except RecursionError:
        cause = "nested too deeply"
    advice = "; an array converts with jq -c '.[]'" if line.startswith("[") else ""
    raise ValueError(f"not one JSON object ({cause}): {brief(line)}{advice}")


def flat(record: Row) -> Row:
    """A JSON object as a row, in which nested values have names such as a.b and a.0."""
    if _NESTED.isdisjoint(map(type, record.values())):
        return record
    row: Row = {}
    _flatten(record, "", MOST_DEPTH, row)
    return row


def _flatten(nested: Any, prefix: str, levels_left: int, row: Row) -> None:
    if not levels_left:
        raise ValueError(f"{brief(prefix[:-1])} is nested more than {MOST_DEPTH} deep")
    if len(prefix) > LONGEST_NAME:
        raise ValueError(f"the name {brief(prefix)} is longer than {LONGEST_NAME:,} characters")
    if len(row) + len(nested) > MOST_VALUES:
        raise ValueError(f"with {brief(prefix[:-1])}, the row has more than {MOST_VALUES:,} values")
    for key, value in nested.items() if type(nested) is dict else enumerate(nested):
        if type(value) in _NESTED:
            _flatten(value, f"{prefix}{key}.", levels_left - 1, row)
        else:
            row[f"{prefix}{key}"] = value
