"""river's data sets and the drift scenarios, which are iterables of (x, y) already."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import Any

from streams.readers.base import Chunk, Reader, Request, Task

_ROWS_PER_CHUNK = 4096
_LABEL = "target"


class Iterated(Reader):
    unit = "row"
    declared_target = _LABEL

    def __init__(self, name: str, dataset: Any, task: Task) -> None:
        self.name, self._dataset, self.n_rows = name, dataset, dataset.n_samples
        self.columns = [*{str(key): None for x, _ in islice(dataset, 100) for key in x}, _LABEL]
        self.tasks = {_LABEL: task}

    def may_hold(self, name: str) -> bool:
        return bool(self._dataset.sparse)

    def chunks(self, request: Request) -> Iterator[Chunk]:
        pairs, first = iter(self._dataset), 1
        unused = {*request.drop, _LABEL}
        while some := list(islice(pairs, _ROWS_PER_CHUNK)):
            rows = [
                {str(k): v for k, v in x.items() if v is not None} | {_LABEL: y} for x, y in some
            ]
            labels = [row.pop(request.target or "", None) for row in rows]
            for row in rows:
                for name in unused:
                    row.pop(name, None)
            yield Chunk(rows, labels, range(first, first + len(rows)))
            first += len(rows)
