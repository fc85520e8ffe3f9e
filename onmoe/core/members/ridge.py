"""Ridge regression on the view, from running moments over about 4,000 rows.

estimate = mean target + cov(target, view) (cov(view) + ridge I)^-1 (view - mean view)
"""

from onmoe.core import pool, whitening
from onmoe.core.encoding.inputs import NOW
from onmoe.core.gates import gaussian
from onmoe.jit.compiler import inlined
from onmoe.jit.handle import Handle

HEAD, NEEDS, COST = "regression", "memory", 0.1
WEIGHT, CLOCK_WEIGHT = 0.25, 0.1


@inlined
def consult(m: Handle, seat: int) -> None:
    m.opinions[seat, 0] = gaussian.measure(m.stream, m.features.dims, m.views[NOW])[1]


@inlined
def learn(m: Handle, seat: int, target: float, weight: float) -> None:
    if pool.is_awake(m, seat) or m.core.learned % 7 == 0:
        whitening.absorb(m, target, weight)
