"""A model's parameters: checked, and as the kernels hold them."""

import dataclasses
import numbers
from collections.abc import Hashable
from typing import Any

import numpy as np

from onmoe.core import layout, memory, points
from onmoe.core.series.series import MAX_COLUMNS
from onmoe.inputs import durations, targets, values
from onmoe.jit.lanes import padded

LIMITS = {
    "experts": (0, 1024),
    "hidden": (0, 1024),
    "concepts": (1, 64),
    "memory": (0, 1 << 16),
    "delay": (0, 1_000_000),
}


def _is_whole(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool | np.timedelta64)


def _listed(name: str, columns: Any) -> tuple[Hashable, ...]:
    listed = (
        ()
        if columns is None
        else tuple(columns)
        if isinstance(columns, list | tuple | set)
        else (columns,)
    )
    if not all(isinstance(column, Hashable) for column in listed):
        raise TypeError(f"{name} must be a column's name or a list of them, not {columns!r}")
    return listed


@dataclasses.dataclass(frozen=True)
class Settings:
    """`head` is the task; `without` names opinions that get no say, to measure what they add."""

    head: str
    experts: int = 16
    hidden: int = 32
    concepts: int = 8
    memory: int = 4096
    delay: Any = 0
    confidence_level: float = 0.95
    seed: int | None = None
    time: Hashable = None
    series: Any = None
    timeout: Any = None
    timeout_label: Any = None
    categorical: Any = None
    without: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name, (lowest, highest) in LIMITS.items():
            value = getattr(self, name)
            if name == "delay" and self.time is not None and not _is_whole(value):
                durations.seconds_in(name, value)
            elif not _is_whole(value):
                hint = ", or with time= a duration" * (name == "delay")
                raise TypeError(f"{name} must be a whole number{hint}, not {value!r}")
            elif not lowest <= int(value) <= highest:
                raise ValueError(f"{name} must be from {lowest} to {highest:,}, not {value}")
        if not (self.seed is None or isinstance(self.seed, numbers.Integral)):
            raise TypeError(f"seed must be a whole number or None, not {self.seed!r}")
        if not isinstance(self.confidence_level, numbers.Real):
            raise TypeError(f"confidence_level must be a number, not {self.confidence_level!r}")
        if not 0 < self.confidence_level < 1:
            raise ValueError(
                f"confidence_level must be between 0 and 1, not {self.confidence_level}"
            )
        if self.experts and not self.memory:
            raise ValueError("Routed experts need memory; with memory=0, set experts=0 too")
        self._check_clock()
        seats = [name for name, _ in layout.seats_of(self.head, bool(self.memory))]
        if unknown := set(self.without) - set(seats):
            raise ValueError(f"The model has no opinion {min(unknown)!r}; it has {seats}")

    def _check_clock(self) -> None:
        if not isinstance(self.time, Hashable):
            raise TypeError(f"time must be a column's name, not {self.time!r}")
        for name in "series", "timeout":
            if getattr(self, name) is not None and self.time is None:
                raise ValueError(f"{name} needs time=, the name of the column that is the clock")
        if self.time in self.categorical_columns:
            raise ValueError(
                f"{self.time!r} is the time, so it cannot name a series or be categorical"
            )
        if len(self.series_columns) > MAX_COLUMNS:
            raise ValueError(f"series may have at most {MAX_COLUMNS} columns")
        if self.timeout is not None and not self.timeout_seconds > 0:
            raise ValueError(f"timeout must be longer than zero, not {self.timeout!r}")
        if self.timeout_label is not None:
            if self.timeout is None:
                raise ValueError("timeout_label needs timeout=, how long an event may wait")
            if self.head == "regression":
                targets.number("timeout_label", self.timeout_label)
            targets.label(self.timeout_label)

    @property
    def series_columns(self) -> tuple[Hashable, ...]:
        return _listed("series", self.series)

    @property
    def categorical_columns(self) -> tuple[Hashable, ...]:
        return *_listed("categorical", self.categorical), *self.series_columns

    @property
    def delay_rows(self) -> int:
        return int(self.delay) if _is_whole(self.delay) else 0

    @property
    def delay_seconds(self) -> float:
        return 0.0 if _is_whole(self.delay) else durations.seconds_in("delay", self.delay)

    @property
    def timeout_seconds(self) -> float:
        return 0.0 if self.timeout is None else durations.seconds_in("timeout", self.timeout)

    @property
    def fixed_sizes(self) -> dict[str, int]:
        """The lengths of the axes that never grow."""
        rows = self.memory and max(2 * points.PAGE, 1 << (int(self.memory) - 1).bit_length())
        return {
            "hidden": padded(int(self.hidden)),
            "experts": int(self.experts),
            "concepts": int(self.concepts),
            "memory": rows,
            "sample": rows * memory.SAMPLE_RATIO * bool(self.experts),
        }

    @property
    def records(self) -> dict[str, dict[str, Any]]:
        """The fields of the kernels' records that follow from the parameters."""
        columns = [values.column_key(name) for name in self.series_columns]
        is_one_series = self.time is not None and self.head == "regression" and self.timeout is None
        return {
            "core": {"hidden": self.fixed_sizes["hidden"]},
            "clock": {
                "column": 0 if self.time is None else values.column_key(self.time),
                "season": 0 if self.time is None else values.calendar_keys(self.time)[-1],
                "delay": self.delay_seconds,
                "delay_rows": self.delay_rows,
                "timeout": self.timeout_seconds,
                "has_timeout_label": self.timeout_label is not None,
                # A classifier's is the first of its labels.
                "timeout_label": float(self.timeout_label or 0) if self.head == "regression" else 0,
            },
            "series": {
                "columns": columns + [0] * (MAX_COLUMNS - len(columns)),
                "column_count": len(columns),
                "is_possible": bool(columns) or (is_one_series and not self.delay_rows),
            },
        }
