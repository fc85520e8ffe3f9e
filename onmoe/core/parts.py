"""How a part of the engine declares its state.

A part is a module. All of these names are optional:

| Name | What it is |
|---|---|
| `STATE` | Fields of its saved record, which kernels read as `m.<module name>` |
| `SETTINGS` | Constants, maybe `ByHead`. They join that record, and so are saved with a model |
| `WORK` | Fields that it adds to the scratch record `m.work` |
| `ARRAYS` | Its arrays, each `saved` or `scratch`. A prediction writes only scratch and its note |
| `GROWS` | Axes that grow with the stream, on which a kernel can `need` more room |
| `start(a, random)` | Fills a new model's arrays, which are zeros before |
| `check(a)` | Refuses arrays from a file that a kernel, which checks no bounds, may not see |

`a` has every array as an attribute. `members/__init__.py` adds what a member declares.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from onmoe.jit.compiler import inlined
from onmoe.jit.handle import Handle

Arrays = Any
Record = Any
# A length, the name of one of a model's sizes, or a function of them all.
Axis = int | str | Callable[[Any], int]


class Array(NamedTuple):
    dtype: np.dtype
    axes: tuple[Axis, ...]
    is_saved: bool


class ByHead(NamedTuple):
    classification: Any
    regression: Any


class Growth(NamedTuple):
    """An axis starts at `first`. It grows by `factor` until it is `large`, then by an eighth."""

    first: int = 0
    factor: int = 2
    doubles: bool = False  # it is always a power of two
    most: Axis = 1 << 31
    large: int = 1 << 31


def record(**fields: Any) -> np.dtype:
    return np.dtype(list(fields.items()))


def saved(dtype: Any, *axes: Axis) -> Array:
    return Array(np.dtype(dtype), axes, True)


def scratch(dtype: Any, *axes: Axis) -> Array:
    return Array(np.dtype(dtype), axes, False)


@inlined
def need(m: Handle, wanted: int, held: int) -> int:
    """Use as `m.wanted.axis = need(m, wanted, held)`. The loop then stops for Python to grow it."""
    m.work.cramped |= wanted > held
    return wanted


def require(condition: Any, complaint: str) -> None:
    if not np.all(condition):
        raise ValueError(complaint)


def within(name: str, values: Any, lowest: Any, highest: Any = 2**62) -> None:
    require((lowest <= values) & (values <= highest), f"{name} is out of range")
