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

from onmoe.cli import rows
from onmoe.inputs.sparse import SparseRow
from streams.cells.dates import readings
from streams.cells.looks import BOOLS, MISSING_WORDS, tidy
from streams.cells.numbers import Numbers
from streams.stream import Batch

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


def _digests(batch: Batch, start: int, stop: int, zone: tzinfo = UTC) -> list[int]:
    X, labels = batch[0][start:stop], batch[1][start:stop].to_pylist()
    plain = (
        {k: _by_itself(v, zone) for k, v in x.items() if v or type(x) is not SparseRow}
        for x in (X if isinstance(X, list) else X.to_pylist())
    )
    return list(map(_digest, plain, labels))


def _match(batch: Batch, start: int, saved: list[int]) -> bool:
    """Whether the rows from `start` on have these digests, as far as both go.

    Release 0.1.0 digested values of declared types as they came, and times with Arrow's UTC.
    """
    X, y = batch[0][start : start + len(saved)], batch[1][start : start + len(saved)]
    declared = rows.dicts(X)
    if not isinstance(X, list):
        declared = [{k: float(v) if type(v) is int else v for k, v in x.items()} for x in declared]
    arrow_utc = pa.scalar(0, pa.timestamp("s", "UTC")).as_py().tzinfo
    forms = [_digests((X, y), 0, len(y), zone) for zone in (UTC, arrow_utc)]
    forms.append(list(map(_digest, declared, y.to_pylist())))
    return all(digest in others for digest, *others in zip(saved, *forms, strict=False))


@dataclass
class Position:
    rows: int = 0
    #: Digests of the first rows, and of the last one that was read.
    opening: list[int] = field(default_factory=list)
    last: int = 0

    def advance(self, batch: Batch) -> None:
        n = len(batch[1])
        if self.rows < _OPENING:
            self.opening += _digests(batch, 0, _OPENING - self.rows)
        self.rows, (self.last,) = self.rows + n, _digests(batch, n - 1, n)

    def recognise(self, batches: Iterator[Batch]) -> tuple[bool, Iterator[Batch]]:
        """Whether these are the rows that were read before; and all the batches again."""
        held, matched = [], 0
        for batch in batches:
            held.append(batch)
            if not _match(batch, 0, self.opening[matched:]):
                return False, itertools.chain(held, batches)
            if (matched := matched + len(batch[1])) >= len(self.opening):
                break
        return matched > 0, itertools.chain(held, batches)

    def skip(self, batches: Iterator[Batch], name: str) -> Iterator[Batch]:
        """Read past the rows that were read before, and return the rest."""
        left, change = self.rows, f"ends before row {self.rows:,}"
        for X, y in batches:
            if left <= len(y):
                if _match((X, y), left - 1, [self.last]):
                    return itertools.chain([(X[left:], y[left:])] * (left < len(y)), batches)
                change = f"differs at row {self.rows:,}"
                break
            left -= len(y)
        raise ValueError(
            f"{name} starts like the source that the model was reading, but {change}, where it "
            "stopped; pass --from-start to learn all of it as a new source"
        )
