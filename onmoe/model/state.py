"""A model's arrays: allocating them, growing them, and running the row step on them."""

import functools
import math
import secrets
from collections.abc import Callable, Collection, Iterable, Mapping
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from onmoe.core import batch, layout, step
from onmoe.core.batch import MAX_ROW
from onmoe.core.encoding import features
from onmoe.core.parts import require
from onmoe.errors import LimitError
from onmoe.jit.handle import Table
from onmoe.jit.lanes import padded
from onmoe.model import seating
from onmoe.model.settings import Settings

MAX_BYTES = 8 << 30
# One row can ask for any amount of these, and is refused if that is too much.
_REFUSABLE = "features", "input_rows", "classes", "dims", "cells", "events", "event_words", "series"


def _zeros(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An array that starts on a cache line, so that no load of lanes straddles two."""
    raw = np.zeros(math.prod(shape) * dtype.itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % 64)


def _length(axis: Any, sizes: Any) -> int:
    return axis if type(axis) is int else getattr(sizes, axis) if type(axis) is str else axis(sizes)


@functools.cache
def _declared(head: str, has_memory: bool, has_experts: bool) -> dict[str, Any]:
    """The arrays of a model. It has every record, since kernels may read another part's."""
    own = {
        name
        for part in layout.parts_of(head, has_memory, has_experts)
        for name in layout.arrays_of(part)
    }
    return {name: array for name, array in layout.ARRAYS.items() if name in own or not array.axes}


class _Spy:
    """Stands in for the sizes, to see which of them an axis depends on."""

    def __init__(self) -> None:
        self.asked: set[str] = set()

    def __getattr__(self, name: str) -> int:
        self.asked.add("classes" if name in ("outputs", "width") else name)
        return 1


@functools.cache
def _sizes_of(name: str) -> set[str]:
    spy = _Spy()
    for axis in layout.ARRAYS[name].axes:
        _length(axis, spy)
    return spy.asked


@functools.cache
def _arrays_along(axis: str) -> set[str]:
    return {name for name in layout.ARRAYS if axis in _sizes_of(name)}


class State:
    """All that a model has learned. `state[name]` is one of the arrays of `core/layout.py`."""

    table: Table
    address: float
    capacities: dict[str, int]
    bytes: int

    def __init__(
        self,
        settings: Settings,
        saved: Mapping[str, np.ndarray] | None = None,
        capacities: Mapping[str, int] | None = None,
        fresh: Collection[layout.Part] = (),
    ) -> None:
        """A new state, or a copy of `saved` arrays in which the `fresh` parts start anew."""
        self.settings, saved = settings, saved or {}
        self._fixed = settings.fixed_sizes
        composition = (settings.head, bool(settings.memory), bool(settings.experts))
        self.parts, self.declared = layout.parts_of(*composition), _declared(*composition)
        first = {name: growth.first for name, growth in layout.GROWS.items()}
        first["concept_nets"] = min(first["concept_nets"], settings.concepts)
        self._allocate(
            Table(layout.FIELDS), saved, first | dict(capacities or {}) | {"cells": first["cells"]}
        )
        for name, fields in settings.records.items():
            for field, value in fields.items():
                self[name][field] = value
        if "core" not in saved:
            seed = secrets.randbits(64) if settings.seed is None else int(settings.seed)
            self["core"]["seed"], self["core"]["pace"] = (seed + 2**63) % 2**64 - 2**63, 1.0
        self._start(fresh if saved else layout.PARTS)

    def _start(self, fresh: Collection[layout.Part]) -> None:
        head, arrays = self.settings.head, self.arrays()
        random = np.random.default_rng(self.count("core", "seed") % 2**64)
        for part in fresh:
            for name, value in getattr(part, "SETTINGS", {}).items():
                self[layout.name_of(part)][name] = layout.for_head(value, head)
        for part in fresh:
            if part in self.parts and hasattr(part, "start"):
                part.start(arrays, random)
        seating.seat(self.settings, arrays, self.parts, fresh)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.table.arrays[name]

    def count(self, record: str, field: str) -> int:
        return int(self[record][field])

    def viewed(self) -> np.ndarray:
        """A copy of the feature of each dimension of the view."""
        return self["tracked"][self["view_slots"][: self.count("features", "dims")]]

    def sizes(self, capacities: Mapping[str, int]) -> SimpleNamespace:
        """The length of every named axis."""
        sizes = SimpleNamespace(**self._fixed, **capacities, head=self.settings.head)
        sizes.outputs, sizes.most_cells = padded(sizes.classes), MAX_ROW + 3 * features.MAX_DERIVED
        sizes.width = sizes.hidden + sizes.outputs
        return sizes

    def arrays(self) -> SimpleNamespace:
        """What a part's `start` and `check` take."""
        head = layout.HEADS[self.settings.head]
        return SimpleNamespace(**self.table.arrays, sizes=self.sizes(self.capacities), head=head)

    def shapes(
        self, capacities: Mapping[str, int], names: Iterable[str]
    ) -> dict[str, tuple[int, ...]]:
        sizes = self.sizes(capacities)
        return {
            name: tuple([_length(axis, sizes) for axis in self.declared[name].axes])
            for name in names
        }

    def _allocate(
        self, table: Table, old: Mapping[str, np.ndarray], capacities: dict[str, int]
    ) -> None:
        """Fill a table with arrays of these capacities that hold `old`, keeping those that fit."""
        held, names = table.arrays, set(self.declared)
        if held:
            grown = [axis for axis, size in capacities.items() if size != self.capacities[axis]]
            names &= set().union(*map(_arrays_along, grown))
        changed = {
            n: shape
            for n, shape in self.shapes(capacities, names).items()
            if n not in held or held[n].shape != shape
        }
        size = self.bytes - sum(held[name].nbytes for name in changed) if held else 0
        size += sum(
            math.prod(shape) * layout.FIELDS[name][0].itemsize for name, shape in changed.items()
        )
        is_refusable = not held or any(
            capacities[name] != self.capacities[name] for name in _REFUSABLE
        )
        if size > MAX_BYTES and is_refusable:
            raise LimitError(
                f"{capacities['features']:,} features, {capacities['classes']:,} classes, "
                f"{capacities['series']:,} series and {capacities['events']:,} events need "
                f"a model of {size >> 30} GB; the limit is {MAX_BYTES >> 30} GB"
            )
        for name, shape in changed.items():
            new = _zeros(shape, layout.FIELDS[name][0])
            if name in old and layout.ARRAYS[name].is_saved:
                corner: Any = (*map(slice, old[name].shape), ...)
                _as_bytes(new)[corner] = _as_bytes(old[name])
            table.lend(**{name: new})
        work = table.arrays["work"]
        work["indexed"] = work["stage"] = work["digest"] = work["ordered"] = work["cramped"] = 0
        work["room_for_rows"] = capacities["rows"]
        # One call, so that an interrupt cannot leave the address pointing at freed arrays.
        vars(self).update(table=table, address=table.address, capacities=capacities, bytes=size)

    def check(self) -> None:
        """Refuse, with a ValueError, arrays that are not safe to hand to the kernels."""
        for name, array in self.saved().items():
            require(is_finite(array), f"{name} is not finite")
        arrays = self.arrays()
        for part in self.parts:
            getattr(part, "check", bool)(arrays)

    def fill_indexes(self) -> None:
        self.run(Table(batch.FIELDS, span=np.zeros((), batch.SPAN)), 0)

    def saved(self) -> dict[str, np.ndarray]:
        return {name: self[name] for name, array in self.declared.items() if array.is_saved}

    def saved_capacities(self) -> dict[str, int]:
        return {name: size for name, size in self.capacities.items() if name != "cells"}

    def copy(self) -> Self:
        return type(self)(self.settings, self.saved(), self.capacities)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.settings, self.saved(), self.saved_capacities())

    def with_own_scratch(self) -> Self:
        """The same model for another thread to answer from, while nothing learns."""
        table = self.table.copy()
        for name, array in self.declared.items():
            if not array.is_saved and not name.endswith("_index"):
                table.lend(**{name: _zeros(self[name].shape, array.dtype)})
        table.arrays["work"]["indexed"] = True
        table.arrays["work"]["room_for_rows"] = self.capacities["rows"]
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), table=table, address=table.address)
        return twin

    @property
    def step(self) -> step.Run:
        return step.compiled(self.settings.head, bool(self.settings.memory))

    def run(self, batch: Table, mode: int, on_renamed: Callable[[], None] = lambda: None) -> int:
        """Run a batch's span, making room as needed; return the result of the step."""
        while True:
            result = self.step(self.address, batch.address, mode | step.SPAN, 0.0, 0.0)
            if self["work"]["renamed"]:
                on_renamed()
                self["work"]["renamed"] = False
            if result != step.CRAMPED:
                return result
            self.grow()

    def grow(self) -> None:
        """Make the room that the kernels have asked for."""
        capacities, wanted = dict(self.capacities), self["wanted"]
        sizes = self.sizes(capacities)
        for (name, growth), asked in zip(layout.GROWS.items(), wanted.item(), strict=True):
            if asked > (held := capacities[name]):
                size = max(asked, held * growth.factor if held < growth.large else held + held // 8)
                size = 1 << (size - 1).bit_length() if growth.doubles else size
                capacities[name] = max(min(size, _length(growth.most, sizes)), asked)
        try:
            self._allocate(self.table.copy(), self.table.arrays, capacities)
        finally:
            for name in _REFUSABLE:
                wanted[name] = 0


def is_finite(array: np.ndarray) -> bool:
    if array.dtype.names:
        return all(is_finite(array[field]) for field in array.dtype.names)
    return array.dtype.kind != "f" or bool(np.isfinite(array).all())


def _as_bytes(array: np.ndarray) -> np.ndarray:
    """numpy copies records field by field, which is many times slower."""
    return array.view(f"V{array.itemsize}") if array.dtype.names else array
