"""CPU time, which other work on the machine disturbs less than it does the clock."""

from __future__ import annotations

from collections.abc import Callable
from time import process_time
from typing import Any

MOST_RUNS = 3


def seconds(work: Callable[..., Any], *arguments: Any, **keywords: Any) -> float:
    start = process_time()
    work(*arguments, **keywords)
    return process_time() - start


def best(run: Callable[[], float], patience: float = 0.3) -> float:
    """The fewest seconds that a few runs report. None starts once `patience` seconds are spent."""
    found: list[float] = []
    while len(found) < MOST_RUNS and sum(found) < patience:
        found.append(run())
    return min(found)
