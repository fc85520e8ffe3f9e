"""One dict on its way to the kernels."""

import operator
from typing import Any

import numpy as np

from onmoe import values
from onmoe.kernels import layout
from onmoe.kernels.handle import Table

_KNOWN = {
    **{
        kind.__name__: kind
        for kind in (dict, str, int, bool, float, np.float64, np.float32, np.int64)
    },
    "none": type(None),
    "keys": values.KEYS,
    "categories": values.CATEGORIES,
}


def check_width(count: int) -> None:
    if count > layout.MAX_ROW:
        raise ValueError(f"A row has {count:,} values; the limit is {layout.MAX_ROW:,}")


class RowBuffer:
    """A reused batch of one row. Kernels fill it from a plain dict, and `put` from any other."""

    def __init__(self) -> None:
        results = np.zeros(1, layout.RESULT)
        self.answer = results.view(np.float64).data  # the prediction, then its margin
        self.table = Table(
            layout.BATCH,
            known=np.array(
                tuple(id(_KNOWN[name]) for name in layout.KNOWN), layout.BATCH["known"][0]
            ),
            cursor=np.zeros(4, np.int64),
            offsets=np.zeros(2, np.int64),
            span=np.zeros(2, np.int64),
            targets=np.zeros(1),
            weights=np.zeros(1),
            results=results,
        )
        self.address = self.table.address
        self._names: list[Any] = []
        self._reserve(16)
        self.probabilities = np.zeros(0).data
        self.reserve_classes(1)

    def _reserve(self, count: int) -> None:
        # Keys come last: the kernels take their length as the room that there is.
        self.table.lend(names=np.zeros(count, np.int64), values=np.zeros(count))
        self.table.lend(keys=np.zeros(count, np.int64))

    def reserve_classes(self, count: int) -> None:
        if count > len(self.probabilities):
            probabilities = np.zeros((1, 2 * count))
            self.table.lend(probabilities=probabilities)
            self.probabilities = probabilities[0].data

    def put(self, x: Any, target: float, weight: float) -> None:
        check_width(operator.length_hint(x))  # before the work; dates may add more
        keys: list[int] = []
        numbers: list[float] = []
        values.unpack(x, keys, numbers)
        arrays, count = self.table.arrays, len(keys)
        check_width(count)
        if count > len(arrays["keys"]):
            self._reserve(count)
        arrays["names"].fill(0)
        arrays["keys"][:count], arrays["values"][:count] = keys, numbers
        arrays["offsets"][1], arrays["targets"][0], arrays["weights"][0] = count, target, weight
        arrays["span"][0], arrays["span"][1] = 0, 1
        if count == len(x) and [key & ~1 for key in keys] == [values.KEYS[name] for name in x]:
            # The next dict probably has these very objects as its names. Holding them keeps their
            # addresses from being reused.
            self._names = list(x)
            arrays["names"][:count] = list(map(id, self._names))
