"""river's data sets and the drift scenarios, which are iterables of (x, y) already."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from streams.readers.base import SAMPLE_ROWS, Chunk, Reader, Request, Row, Task, by_column

_ROWS_PER_CHUNK = 4096
_LABEL = "target"


class Iterated(Reader):
    unit = "row"
    declared_target = _LABEL

    def __init__(self, name: str, dataset: Any, task: Task) -> None:
        super().__init__(name)
        self._dataset, self.n_rows, self.tasks = dataset, dataset.n_samples, {_LABEL: task}
        self.sample = by_column(islice(self._rows(), SAMPLE_ROWS))
        self.columns = list(self.sample)

    def may_hold(self, name: str) -> bool:
        return bool(self._dataset.sparse)

    def _rows(self, drop: tuple[str | None, ...] = ()) -> Iterator[Row]:
        for x, y in self._dataset:
            yield {str(k): v for k, v in (*x.items(), (_LABEL, y)) if str(k) not in drop}

    def chunks(self, request: Request) -> Iterator[Chunk]:
        rows, first = self._rows(request.drop + (_LABEL,) * (request.target != _LABEL)), 1
        while some := list(islice(rows, _ROWS_PER_CHUNK)):
            yield Chunk(some, range(first, first := first + len(some)))
