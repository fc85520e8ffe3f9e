"""How far a model has read its source. A source is known by its rows, not by its name.

So a file that has grown, moved or been piped in is the same source, and new rows saved under the
old name are a new one.
"""

import itertools
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from typing import Any

import pyarrow as pa

from onmoe.inputs.sparse import SparseRow
from onmoe.runtime.lines import Lines, dicts
from streams.cells.dates import readings
from streams.cells.looks import BOOLS, MISSING_WORDS, tidy
from streams.cells.numbers import Numbers

_OPENING = 256
#: The starts of the times that release 0.1.0 read.
OLD_TIMES = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d|\d\d?(?:[-/]\d\d?[-/]|\.(?:0?[1-9]|1[0-2])\.|:)\d"
    r"|(?:[a-z]+, )?(?:\d\d?[- /][a-z]+[- /]\d+(?:$|[ ,T])|[a-z]+\.? \d\d?,? \d{4})",
    re.I,
)


def _by_itself(value: Any, zone: tzinfo) -> Any:
    """The value whatever its column's kind, which a pipe and a file may judge differently.

    Saved models hold digests of this form, so it must stay as it is.
    """
    if isinstance(value, str):
        text = tidy(value)
        if text.lower() in MISSING_WORDS or text.lower() in BOOLS:
            return BOOLS.get(text.lower())
        number = Numbers(".").parse(text)
        moment = readings(text)[0] if OLD_TIMES.match(text) else None
        value = number if number is not None else moment or text
    if isinstance(value, datetime) and value.tzinfo and 1 < value.year < 9999:
        return value.astimezone(zone)
    return float(value) if type(value) is int else value


def _digest(x: dict[str, Any], y: Any) -> int:
    # A whole label is an int or a float, depending on its neighbours in the batch.
    items = sorted(item for item in x.items() if item[1] is not None)
    return zlib.crc32(ascii((items, float(y) if type(y) is int else y)).encode())


def _digests(lines: Lines, zone: tzinfo = UTC) -> list[int]:
    plain = (
        {k: _by_itself(v, zone) for k, v in x.items() if v or type(x) is not SparseRow}
        for x in (lines.X if isinstance(lines.X, list) else lines.X.to_pylist())
    )
    return list(map(_digest, plain, lines.y.to_pylist()))


def _match(lines: Lines, saved: list[int]) -> bool:
    """Whether the rows have these digests, as far as both go.

    Release 0.1.0 digested values of declared types as they came, and times with Arrow's UTC.
    """
    lines = lines[: len(saved)]
    declared = dicts(lines.X)
    if not isinstance(lines.X, list):
        declared = [{k: float(v) if type(v) is int else v for k, v in x.items()} for x in declared]
    arrow_utc = pa.scalar(0, pa.timestamp("s", "UTC")).as_py().tzinfo
    forms = [_digests(lines, zone) for zone in (UTC, arrow_utc)]
    forms.append(list(map(_digest, declared, lines.y.to_pylist())))
    return all(digest in others for digest, *others in zip(saved, *forms, strict=False))


class SourceChanged(ValueError):
    """A source starts like the one that was being read, but is not that one."""


@dataclass
class Position:
    """How many rows have been read, and what they were like."""

    rows: int = 0
    #: Digests of the first rows, and of the last one that was read.
    opening: list[int] = field(default_factory=list)
    last: int = 0
    #: Whether one more row was read, which had no line end and so may since have grown.
    is_open: bool = False

    def advance(self, lines: Lines) -> None:
        self.is_open = lines.is_open
        if whole := lines[: len(lines) - lines.is_open]:
            if self.rows < _OPENING:
                self.opening += _digests(whole[: _OPENING - self.rows])
            self.rows, (self.last,) = self.rows + len(whole), _digests(whole[-1:])

    def recognise(self, batches: Iterator[Lines]) -> tuple[bool, Iterator[Lines]]:
        """Whether these are the rows that were read before; and all the batches again."""
        held, matched = [], 0
        for lines in batches:
            held.append(lines)
            if not _match(lines, self.opening[matched:]):
                return False, itertools.chain(held, batches)
            if (matched := matched + len(lines)) >= len(self.opening):
                break
        return bool(matched and self.rows), itertools.chain(held, batches)

    def skip(self, batches: Iterator[Lines], name: str) -> Iterator[Lines]:
        """Read past the rows that were read before, and return the rest."""
        left, change = self.rows, f"ends before row {self.rows:,}"
        for lines in batches:
            if left <= len(lines):
                if _match(lines[left - 1 :], [self.last]):
                    return self._past_open_row(
                        filter(None, itertools.chain([lines[left:]], batches))
                    )
                change = f"differs at row {self.rows:,}"
                break
            left -= len(lines)
        raise SourceChanged(
            f"{name} starts like the source that the model was reading, but {change}, where it "
            "stopped"
        )

    def _past_open_row(self, batches: Iterator[Lines]) -> Iterator[Lines]:
        if not self.is_open or not (lines := next(batches, None)):
            return batches
        self.advance(lines[:1])
        return filter(None, itertools.chain([lines[1:]], batches))
