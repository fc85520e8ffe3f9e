"""Random numbers whose whole state is the seed and a counter (splitmix64)."""

import numpy as np

from onmoe.kernels.compiler import inlined
from onmoe.kernels.handle import Handle


@inlined
def uniform_at(m: Handle, position: int) -> float:
    """The number in [0, 1) at this position of the seed's sequence."""
    state = m.core.seed + np.uint64(position) * np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((state ^ (state >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@inlined
def below(m: Handle, count: int) -> int:
    m.core.draws += np.uint64(1)
    return int(uniform_at(m, m.core.draws) * count)
