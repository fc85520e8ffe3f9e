"""How unlike the usual rows a row is, by the densities that the gates model anyway.

    strangeness = log(1 + squared Mahalanobis distance to the nearest gate) / 2
                + log(1 + the same to the whole stream)
                + log(1 + the view's mean square) + log(1 + (largest |z| / 4)^2)

Anomalies that recur get a gate of their own, so the nearest gate counts for less than the stream.

Novelty is its rank among the strangeness of rows at the time that they were learned.
"""

import math

from onmoe.core import chance
from onmoe.core.encoding.inputs import NOW
from onmoe.core.gates import gaussian, routing
from onmoe.core.parts import Arrays, saved, within
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle
from onmoe.jit.lanes import (
    WIDTH,
    block_count,
    blocks,
    first_lane,
    log,
    positions,
    spread,
    total,
    where_less,
)

KEPT = 2048
RAREST = 1 / 32  # of the rows are ranked, once the model is old

NEEDS = "experts"
STATE = {"count": "i8"}
WORK = {"novelty": "f8"}
ARRAYS = {"usual_strangeness": saved("f4", KEPT)}


def check(a: Arrays) -> None:
    within("the count of ranked rows", a.novelty["count"], 0)


@kernel
def _strangeness(m: Handle) -> float:
    routing.route_current(m)
    dims, view, nearest = m.features.dims, m.views[NOW], 1e30
    for i in range(m.work.reached):
        nearest = min(
            nearest, gaussian.measure(m.gates[routing.place(m.reached[i])], dims, view)[0]
        )
    overall, extreme = gaussian.measure(m.stream, dims, view)[0], m.encoded[NOW].extreme / 4
    squares = 0.0
    for d in range(dims):
        squares += view[d] * view[d]
    size = (1 + squares / max(dims, 1)) * (1 + extreme * extreme)
    return first_lane(log(math.sqrt(1 + nearest) * (1 + overall) * size))


@kernel
def assess(m: Handle, _: int) -> None:
    strangeness, count, lower = _strangeness(m), min(m.novelty.count, KEPT), spread(0.0)
    for b in range(block_count(count)):
        is_lower = where_less(blocks(m.usual_strangeness)[b], strangeness, 1.0, 0.0)
        lower += where_less(positions(b * WIDTH), count, is_lower, 0.0)
    # The last term keeps rows in order that are stranger than all the usual ones.
    m.work.novelty = (total(lower) + strangeness / (strangeness + 10)) / (count + 1)


@inlined
def remember(m: Handle, _: int, weight: float) -> None:
    if m.core.learned > 16 and chance.uniform(m) < max(KEPT / (2 * m.core.learned), RAREST):
        m.usual_strangeness[m.novelty.count % KEPT] = _strangeness(m)
        m.novelty.count += 1
