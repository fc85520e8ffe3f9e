"""A model's arrays: allocating them, growing them, and running the row step on them."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np

from onmoe.kernels import gaussian, layout, step, tuning
from onmoe.kernels.handle import Table
from onmoe.kernels.lanes import WIDTH, padded

MAX_BYTES = 8 << 30

POWERS_OF_TWO = ("features", "classes", "queue", "entries", "count")
_FIRST = {"features": 16, "weight_rows": 17, "dims": 0, "past_inputs": 0, "queue": 1, "entries": 32}
_DERIVED = "work", "buckets"  # scratch that describes other arrays, and so goes when they change
_ITEM_SIZES = {name: np.dtype(kind).itemsize for name, (kind, _) in layout.MODEL.items()}


@functools.cache
def compiled_run() -> Callable[[float, float, float, int, Any, float, float], int]:
    """The row loop without numba's dispatch, which costs as much as a cheap row."""
    return step.run.compile(step.SIGNATURE)


def shapes(core: Any, capacities: Mapping[str, int]) -> dict[str, tuple[int, ...]]:
    """The shape of every array of a model with these settings and capacities."""
    experts, hidden, memory = (int(core[name]) for name in ("expert_budget", "hidden", "memory"))
    concepts, classify = int(core["concept_budget"]), bool(core["classify"])
    gaussian_rows, view = gaussian.shape(capacities["dims"])
    lengths = {
        **capacities,
        "pair": 2,
        "trio": 3,
        "lanes": WIDTH,
        "group": layout.GROUP,
        "events": layout.EVENTS,
        "door": layout.DOOR if capacities["features"] > layout.OPEN_FEATURES else 0,
        "buckets": 8 * capacities["features"],
        "inputs": 1 + layout.INPUTS_PER_VALUE * capacities["count"],
        "hidden": hidden,
        "outputs": padded(capacities["classes"]),
        "width": hidden + padded(capacities["classes"]),
        "noise_rows": 0 if classify else capacities["weight_rows"],
        "handover_rows": capacities["weight_rows"] if memory else 0,
        "memory": memory,
        "groups": memory // layout.GROUP,
        "concepts": concepts,
        "experts": experts,
        "nodes": 2 * experts,
        "candidates": experts + concepts + layout.REACH,
        "regions": experts * classify,
        "gaussian_rows": gaussian_rows,
        "view": view,
        "view_rows": 1 + capacities["dims"],
        "contexts": layout.CONTEXTS if memory else 1,
        "pool_rows": gaussian.shape(len(layout.MEMBERS))[0],
    }
    return {name: tuple(lengths[a] for a in axes) for name, (_, axes) in layout.MODEL.items()}


def _zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An array that starts on a cache line, so that no load of lanes straddles two."""
    raw = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % 64)


def _allocate(table: Table, old: Mapping[str, np.ndarray], capacities: Mapping[str, int]) -> Table:
    """Fill a table with arrays of these capacities that hold `old`, keeping those that fit."""
    core = old["core"]
    wanted = shapes(core, capacities)
    size = sum(math.prod(wanted[name]) * item for name, item in _ITEM_SIZES.items())
    if size > MAX_BYTES:
        raise ValueError(
            f"{capacities['features']:,} features and {capacities['classes']:,} classes need a "
            f"model of {size >> 30} GB; the limit is {MAX_BYTES >> 30} GB. Use fewer concepts, "
            "experts or hidden units"
        )
    for name, shape in wanted.items():
        if name in table.arrays and table.arrays[name].shape == shape and name not in _DERIVED:
            continue
        new = _zeros(shape, layout.MODEL[name][0])
        if name in ("queue", "entries") and name in old:
            end = int(core["stored" if name == "queue" else "entries"])
            ring = np.arange(max(0, end - len(old[name])), end)
            new[ring % len(new)] = old[name][ring % len(old[name])]
        elif name in layout.SAVED and name in old:
            corner: Any = (*map(slice, old[name].shape), ...)
            new[corner] = old[name]
        elif name == "tuning":
            new[...] = tuning.for_task(bool(core["classify"]))
        table.lend(**{name: new})
    return table


class State:
    """Everything that a model has learned. With a delay it has a twin that lags behind it."""

    table: Table
    address: float
    capacities: dict[str, int]

    def __init__(
        self, saved: Mapping[str, np.ndarray], capacities: Mapping[str, int], twin: Self | None
    ) -> None:
        self.twin = twin
        # Scratch must hold any row that waits; beyond that, its width is not part of the model.
        widest = int(saved["queue"]["count"].max()) if "queue" in saved else 0
        count = 1 << (min(max(widest, 32), layout.MAX_ROW) - 1).bit_length()
        capacities = {
            name: count if name == "count" else capacities[name] for name in layout.GROWING
        }
        self._adopt(_allocate(Table(layout.MODEL), saved, capacities), capacities)
        if twin:
            twin._grow(count)

    @classmethod
    def blank(cls, **settings: Any) -> Self:
        core = np.zeros((), layout.CORE)
        for name, value in settings.items():
            core[name] = value
        twin = cls.blank(**settings | {"delay": 0}) if settings["delay"] else None
        nets = layout.CONCEPT_NET + 1 if settings["memory"] else 1
        return cls(
            {"core": core}, _FIRST | {"nets": nets, "classes": 1 + settings["classify"]}, twin
        )

    def _adopt(self, table: Table, capacities: dict[str, int]) -> None:
        # One call, so that an interrupt cannot leave the address pointing at freed arrays.
        vars(self).update(table=table, address=table.address, capacities=capacities)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.table.arrays[name]

    def saved(self) -> dict[str, np.ndarray]:
        return {name: self[name] for name in layout.SAVED}

    def saved_capacities(self) -> dict[str, int]:
        return {name: size for name, size in self.capacities.items() if name != "count"}

    def copy(self) -> Self:
        return type(self)(self.saved(), self.capacities, self.twin and self.twin.copy())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.saved(), self.saved_capacities(), self.twin)

    def count(self, field: str) -> int:
        return int(self["core"][field])

    def run(self, batch: Table, mode: int, start: int, stop: int) -> None:
        """Run rows of a batch, making room as needed."""
        batch.lend(span=np.array([start, stop]))
        while self.call(batch, mode) == step.CRAMPED:
            self._grow(0)

    def call(self, batch: Table, mode: int) -> int:
        """Run the batch's span as far as there is room; return the result of `step.run`."""
        return compiled_run()(
            self.address, (self.twin or self).address, batch.address, mode | step.SPAN, None, 0, 0
        )

    def _grow(self, least_count: int) -> None:
        capacities, asked = dict(self.capacities), self["work"]["wanted"].item()
        self["work"]["wanted"] = 0
        for name, wanted in zip(layout.GROWING, asked, strict=True):
            held, wanted = capacities[name], max(wanted, least_count if name == "count" else 0)
            if wanted > held and name in POWERS_OF_TWO:
                capacities[name] = 1 << (wanted - 1).bit_length()
            elif wanted > held:
                capacities[name] = (
                    wanted if name in ("dims", "nets") else max(wanted, held + held // 8)
                )
        if self.twin:
            self.twin._grow(capacities["count"])
        if capacities != self.capacities:
            self._adopt(_allocate(self.table.copy(), self.table.arrays, capacities), capacities)

    def withdraw(self) -> None:
        """Take back the row that was queued last."""
        core, queue = self["core"], self["queue"]
        core["stored"] -= 1
        core["entries"] = queue[core["stored"] % len(queue)]["start"]
        if core["classify"]:
            waiting = queue[np.arange(self.count("learned"), self.count("stored")) % len(queue)]
            core["labels"] = max(core["classes"], waiting["target"].max(initial=-1) + 1)
