"""Lanes and records in plain Python, for `NUMBA_DISABLE_JIT=1`.

They behave as values do in compiled code: reading lanes copies them, and small integers widen.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

_WIDTH = 16


class _Lanes(np.ndarray):
    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **_: Any) -> Any:
        # Leaving `out` aside makes `a += b` a new value, as it is for a number.
        result = getattr(ufunc, method)(*(np.asarray(x, np.float32) for x in inputs))
        return result.view(_Lanes) if result.shape else result


def _lanes(values: Any) -> Any:
    return np.full(_WIDTH, np.asarray(values), np.float32).view(_Lanes)


class _Blocks:
    def __init__(self, array: np.ndarray) -> None:
        self._array, self.shape = array, array.shape[:-1]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        found = self._array[index]
        return _lanes(found) if found.ndim == 1 else _Blocks(found)

    def __setitem__(self, index: Any, value: Any) -> None:
        self._array[index] = value


def _chooser(compare: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, b, then, otherwise: _lanes(np.where(compare(_lanes(a), b), then, otherwise))


LANES: dict[str, Callable[..., Any]] = {
    "blocks": lambda a: _Blocks(a.reshape(*a.shape[:-1], a.shape[-1] // _WIDTH, _WIDTH)),
    "all_blocks": lambda a: _Blocks(a.reshape(-1, _WIDTH)),
    "spread": _lanes,
    "prefetch": lambda array, place: None,
    "whole_block": lambda a, b: _lanes(a.reshape(-1).view(np.int32)[b * _WIDTH :][:_WIDTH]),
    "byte_block": lambda a, b: _lanes(a[b * _WIDTH :][:_WIDTH]),
    "put_byte_block": lambda a, b, values: np.copyto(a[b * _WIDTH :][:_WIDTH], values, "unsafe"),
    "swapped": lambda a: _lanes(np.asarray(a)[np.arange(_WIDTH) ^ 1]),
    "positions": lambda first: _lanes(first) + np.arange(_WIDTH),
    "where_less": _chooser(np.less),
    "where_equal": _chooser(np.equal),
    "lesser": lambda a, b: np.minimum(_lanes(a), b),
    "greater": lambda a, b: np.maximum(_lanes(a), b),
    "square_root": lambda a: np.sqrt(_lanes(a)),
    "gather": lambda table, places: _lanes(table[np.asarray(places, int)]),
    "first_lane": lambda a: _lanes(a)[0],
    "total": lambda a: np.asarray(a).sum(),
    "highest": lambda a: np.asarray(a).max(),
    "lowest": lambda a: np.asarray(a).min(),
    "_exponent": lambda a: _lanes(np.frexp(np.asarray(a))[1] - 1),
    "_two_to_the": lambda a: np.exp2(_lanes(a)),
}


def entry(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that takes record arrays as kernels do, and overflows as quietly."""

    @np.errstate(all="ignore")
    def call(*given: Any) -> Any:
        return function(
            *[wrapped(a) if isinstance(a, np.ndarray) and a.dtype.names else a for a in given]
        )

    return call


def wrapped(value: Any) -> Any:
    """An array, a record or a number as kernels see it."""
    if value.dtype.names:
        return _Records(value) if value.ndim else _Record(value)
    return np.int64(value) if not value.ndim and value.dtype.kind in "iu" else value[()]


class _Record:
    def __init__(self, held: Any) -> None:
        vars(self)["held"] = held

    def __getattr__(self, field: str) -> Any:
        return wrapped(self.held[field])

    def __setattr__(self, field: str, value: Any) -> None:
        self.held[field] = np.asarray(value).astype(self.held.dtype[field])


class _Records:
    def __init__(self, held: np.ndarray) -> None:
        self.held, self.shape = held, held.shape

    def __len__(self) -> int:
        return len(self.held)

    def __getitem__(self, index: Any) -> Any:
        return wrapped(self.held[index])

    def __setitem__(self, index: Any, record: Any) -> None:
        self.held[index] = record.held
