"""Hashing, and random numbers whose whole state is the seed and a counter (splitmix64)."""

import numpy as np

from onmoe.jit.compiler import inlined
from onmoe.jit.handle import Handle

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_SHIFTS = np.uint64(30), np.uint64(27), np.uint64(31)


@inlined
def mix(first: int, second: int) -> int:
    """A hash of two integers."""
    state = np.uint64(np.int64(first)) + np.uint64(np.int64(second)) * _GOLDEN
    state = (state ^ (state >> _SHIFTS[0])) * _FIRST
    state = (state ^ (state >> _SHIFTS[1])) * _SECOND
    return np.int64(state ^ (state >> _SHIFTS[2]))  # type: ignore[return-value]


@inlined
def bits(number: float) -> int:
    return np.float64(number).view(np.int64)  # type: ignore[return-value]


@inlined
def uniform_at(m: Handle, position: int) -> float:
    """The number in [0, 1) at this position of the seed's sequence."""
    return (mix(m.core.seed, position) >> 11 & (1 << 53) - 1) * 2.0**-53


@inlined
def uniform(m: Handle) -> float:
    m.core.draws += 1
    return uniform_at(m, m.core.draws)


@inlined
def below(m: Handle, count: int) -> int:
    return int(uniform(m) * count)
