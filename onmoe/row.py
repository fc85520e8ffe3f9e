"""One dict on its way to the kernels."""

import functools
import struct
from typing import Any

import numpy as np

from onmoe import values
from onmoe.kernels import layout
from onmoe.kernels.handle import Table


def check_width(count: int) -> None:
    if count > layout.MAX_ROW:
        raise ValueError(f"A row has {count:,} values; the limit is {layout.MAX_ROW:,}")


@functools.lru_cache(1024)
def _packer(count: int, code: str) -> Any:
    return struct.Struct(f"{count}{code}").pack_into


class RowBuffer:
    """A reused batch of one row. While names and types stay, only numbers are copied."""

    def __init__(self) -> None:
        self._names: tuple[Any, ...] | None = None
        self._categorical: list[int] = []
        results = np.zeros(1, layout.RESULT)
        self.answer = results.view(np.float64).data  # the prediction, then its margin
        self.table = Table(layout.BATCH, offsets=np.zeros(2, np.int64), results=results)
        self.address = self.table.address
        self._offsets = self.table.arrays["offsets"].data
        self._reserve(16)
        self.probabilities = np.zeros(0).data
        self.reserve_classes(1)

    def _reserve(self, count: int) -> None:
        check_width(count)
        self._capacity = 0
        numbers, keys = np.zeros(2 + count), np.zeros(count, np.int64)
        self.table.lend(keys=keys, targets=numbers[:1], weights=numbers[1:2], values=numbers[2:])
        self._numbers, self._keys, self._capacity = numbers.data, keys.data, count

    def reserve_classes(self, count: int) -> None:
        if count > len(self.probabilities):
            probabilities = np.zeros((1, 2 * count))
            self.table.lend(probabilities=probabilities)
            self.probabilities = probabilities[0].data

    def put(self, x: Any, target: float, weight: float) -> None:
        try:
            if tuple(x) != self._names:
                self._put_numbers(x, target, weight)
            elif self._categorical:
                numbers = list(x.values())
                for place in self._categorical:
                    numbers[place] = values.CATEGORIES[numbers[place]]
                self._pack(self._numbers, 0, target, weight, *numbers)
            else:
                self._pack(self._numbers, 0, target, weight, *x.values())
        except (struct.error, TypeError, AttributeError, OverflowError):
            self._put_anything(x, target, weight)

    def _put_numbers(self, x: Any, target: float, weight: float) -> None:
        self._put(list(map(values.KEYS.__getitem__, x)), x.values(), target, weight)
        self._categorical, self._names = [], tuple(x)

    def _put_anything(self, x: Any, target: float, weight: float) -> None:
        parts = values.row_parts(x)
        self._put([part.key for part in parts], [part.number for part in parts], target, weight)
        self._categorical = [place for place, part in enumerate(parts) if part.key & 1]
        if [part.key & ~1 for part in parts] == [values.KEYS[name] for name in x]:
            self._names = tuple(x)

    def _put(self, keys: list[int], numbers: Any, target: float, weight: float) -> None:
        self._names, count = None, len(keys)
        if count > self._capacity:
            self._reserve(count)
        self._pack = _packer(2 + count, "d")
        self._pack(self._numbers, 0, target, weight, *numbers)
        _packer(count, "q")(self._keys, 0, *keys)
        self._offsets[1] = count
