"""Weka's and MOA's ARFF, dense and sparse."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date, datetime
from functools import partial
from typing import Any

import pyarrow as pa

from onmoe.inputs.sparse import SparseRow
from onmoe.inputs.spelling import ZONES
from streams.errors import StreamError, brief, in_column
from streams.readers.arrays import cast, converted, split_regular
from streams.readers.base import WIDEST_FILLED, Chunk, Kind, Reader, Request, Row, parse_lines
from streams.readers.text import Block, Text

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.I)
_TOKEN = re.compile(rf"{_QUOTED}|%.*|[{{}}]|[^\s,{{}}%]+")
_BRACED = re.compile(rf"\{{((?:{_QUOTED}|[^}}])*)\}}")
_BETWEEN_COMMAS = re.compile(rf"\s*({_QUOTED}|[^,]+)\s*,?")
_ZONE = re.compile(r"[A-Z]{3,4}\b")
_DATA = re.compile(rb"^[ \t]*@data\b", re.I | re.M)
_NEEDS_TOKENS = re.compile(rb"""['"{%]""")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_JAVA_FIELDS = {
    **{"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "EEEE": "%A", "EEE": "%a"},
    **{"y": "%Y", "M": "%m", "d": "%d", "H": "%H", "h": "%I", "m": "%M", "s": "%S", "S": "%f"},
    **{"a": "%p", "Z": "%z", "X": "%z", "z": "%z", "D": "%j", "E": "%a"},
}


@dataclass(frozen=True)
class _Attribute:
    name: str
    kind: Kind
    parse: Callable[[str], Any]
    zero: Any = None  # What a sparse row means by leaving it out.

    def value(self, token: str) -> Any:
        token = token.strip()
        return None if token in ("?", "") else self.parse(_unquote(token))


class Arff(Reader):
    def __init__(self, text: Text) -> None:
        super().__init__(text.name)
        self.text = text
        self._attributes: list[_Attribute] = []
        for number, line in text.head(lambda head: _DATA.search(head.data)).lines():
            if line.lower().startswith("@data"):
                self._data_line = number
                break
            try:
                if not line.lower().startswith(("%", "@relation")):
                    self._attributes.append(_attribute(line))
            except ValueError as problem:
                raise StreamError(f"{self.name}, line {number}: {problem}") from None
        else:
            raise StreamError(f"{self.name} has no @data line")
        self.columns = [attribute.name for attribute in self._attributes]
        if not self.columns or len(set(self.columns)) < len(self.columns):
            raise StreamError(f"{self.name} needs @attribute lines, each with a name of its own")
        self.kinds = {a.name: a.kind for a in self._attributes}
        self.categorical = [a.name for a in self._attributes if isinstance(a.zero, str)]
        for name in (a.name for a in self._attributes if a.kind != "time"):
            self.tasks[name] = "regression" if self.kinds[name] == "number" else "classification"

    def last_column(self) -> str | None:
        return next(reversed(self.tasks), None)

    def chunks(self, request: Request) -> Iterator[Chunk]:
        drop = set(request.drop)
        is_narrow = {"number": len(self.columns) <= WIDEST_FILLED}
        is_narrow["text"] = len(self.categorical) <= WIDEST_FILLED
        filled = (a for a in self._attributes if is_narrow.get(a.kind) or a.name == request.target)
        zeros = {a.name: a.zero for a in filled if a.name not in drop}
        # A string or date that a sparse row omits is missing, which such a row must say.
        zeros |= {a.name: None for a in self._attributes if a.zero is None and a.name not in drop}

        def parse(line: str) -> Row | None:
            if not (tokens := [token for token in _TOKEN.findall(line) if token[0] != "%"]):
                return None
            row = SparseRow(zeros) if tokens[0] == "{" else {}
            for attribute, token in self._pairs(tokens):
                try:
                    if attribute.name not in drop:
                        row[attribute.name] = attribute.value(token)
                except ValueError as problem:
                    raise in_column(attribute.name, problem) from None
            return row

        for block in self.text.blocks():
            if (block := block.after(self._data_line)).data.strip():
                yield self._plain(block, drop) or parse_lines(block.lines(), parse)

    def _plain(self, block: Block, drop: set[str]) -> Chunk | None:
        """A block that is plain CSV, at Arrow's speed."""
        if _NEEDS_TOKENS.search(block.data):
            return None
        # MOA ends each row with a comma, and blank lines often surround the data.
        data = block.data.replace(b",\n", b"\n").rstrip() + b"\n"
        block = block._replace(data=data, n_lines=data.count(b"\n"))
        block = block.after(block.first_line - 1 + len(data) - len(data.lstrip(b"\n")))
        if (columns := split_regular(block, len(self.columns), ",")) is None:
            return None
        values: dict[str, pa.Array] = {}
        chunk = Chunk(values, range(block.first_line, block.first_line + block.n_lines))
        for attribute, cells in zip(self._attributes, columns, strict=True):
            if (name := attribute.name) not in drop:
                numbers = cast(cells, pa.float64()) if attribute.kind == "number" else None
                values[name] = numbers or converted(cells, attribute.value, name, chunk)
        return chunk

    def _pairs(self, tokens: list[str]) -> Iterator[tuple[_Attribute, str]]:
        width = len(self._attributes)
        if len(tokens) > 3 and tokens[-3] == "{" and tokens[-1] == "}":
            raise ValueError("rows with weights are not supported")
        if tokens[0] != "{":
            if len(tokens) != width:
                raise ValueError(f"expected {width} fields, found {len(tokens)}")
            yield from zip(self._attributes, tokens, strict=True)
            return
        if tokens[-1] != "}" or len(tokens) % 2:
            raise ValueError("expected {index value, ...}")
        for index, token in zip(tokens[1:-1:2], tokens[2:-1:2], strict=True):
            if not index.isdecimal() or int(index) >= width:
                raise ValueError(f"expected an index from 0 to {width - 1}, found {brief(index)}")
            yield self._attributes[int(index)], token


def _unquote(token: str) -> str:
    if len(token) < 2 or token[0] not in "'\"" or token[-1] != token[0]:
        return token
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), token[1:-1])


def _attribute(line: str) -> _Attribute:
    found = _ATTRIBUTE.match(line)
    if not found:
        raise ValueError(f"expected @attribute or @data, found {brief(line)}")
    name, declared = _unquote(found[1]), found[2]
    if braced := _BRACED.match(declared):
        listed = (_BETWEEN_COMMAS if "," in braced[1] else _TOKEN).findall(braced[1].strip())
        values = [_unquote(value.strip()) for value in listed]
        return _Attribute(name, "text", partial(_one_of, set(values)), next(iter(values), None))
    kind, *rest = declared.split(None, 1)
    if kind.lower().startswith(("numeric", "real", "integer")):
        return _Attribute(name, "number", _number, 0.0)
    if kind.lower() == "string":
        return _Attribute(name, "text", str)
    if kind.lower() == "date":
        pattern = "".join(rest).partition("%")[0].strip()
        return _Attribute(name, "time", _date_reader(_unquote(pattern)))
    raise ValueError(f"attribute {name!r} has the unsupported type {brief(kind)}")


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{brief(text)} is not a number") from None


def _one_of(values: set[str], text: str) -> str:
    if text not in values:
        raise ValueError(f"{brief(text)} is not among the declared values")
    return text


def _date_reader(java_pattern: str) -> Callable[[str], date]:
    def translate(part: re.Match[str]) -> str:
        if part[1] is not None:
            return part[1]
        if field := _JAVA_FIELDS.get(part[0]) or _JAVA_FIELDS.get(part[2]):
            return field
        raise ValueError(f"the date field {part[0]!r} is not supported")

    pattern = re.sub(r"'([^']*)'|([A-Za-z])\2*", translate, java_pattern)
    has_zone = "%z" in pattern
    has_clock = not pattern or "%H" in pattern or "%I" in pattern

    def parse(text: str) -> date:
        plain = _ZONE.sub(lambda name: ZONES.get(name[0], name[0]), text) if has_zone else text
        try:
            moment = datetime.strptime(plain, pattern) if pattern else datetime.fromisoformat(text)
        except (ValueError, re.error):
            expected = java_pattern or "ISO 8601"
            raise ValueError(f"{brief(text)} is not a date in the form {expected}") from None
        return moment if has_clock else moment.date()

    return parse
