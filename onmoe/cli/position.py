"""How far a model has read its source. A source is known by its rows, not by its name.

So a file that has grown, moved or been piped in is the same source, and new rows saved under the
old name are a new one.
"""

import itertools
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from onmoe.cli import rows
from streams.stream import Batch

_OPENING = 256


def _digests(batch: Batch, start: int, stop: int) -> list[int]:
    X, y = batch
    pairs = zip(rows.dicts(X[start:stop]), y[start:stop].to_pylist(), strict=True)
    # A whole label is an int or a float, depending on its neighbours in the batch.
    plain = ((sorted(x.items()), float(y) if type(y) is int else y) for x, y in pairs)
    return [zlib.crc32(ascii(row).encode()) for row in plain]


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
            digests = _digests(batch, 0, len(self.opening) - matched)
            if digests != self.opening[matched : matched + len(digests)]:
                return False, itertools.chain(held, batches)
            if (matched := matched + len(digests)) == len(self.opening):
                break
        return matched > 0, itertools.chain(held, batches)

    def skip(self, batches: Iterator[Batch], name: str) -> Iterator[Batch]:
        """Read past the rows that were read before, and return the rest."""
        left, change = self.rows, f"ends before row {self.rows:,}"
        for X, y in batches:
            if left <= len(y):
                if _digests((X, y), left - 1, left) == [self.last]:
                    return itertools.chain([(X[left:], y[left:])] * (left < len(y)), batches)
                change = f"differs at row {self.rows:,}"
                break
            left -= len(y)
        raise ValueError(
            f"{name} starts like the source that the model was reading, but {change}, where it "
            "stopped; pass --from-start to learn all of it as a new source"
        )
