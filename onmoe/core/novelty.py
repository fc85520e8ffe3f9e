"""How unlike the usual rows a row is, by the densities that the gates model anyway.

    strangeness = log(1 + squared Mahalanobis distance to the nearest gate) / 2
                + log(1 + the same to the whole stream)
                + log(1 + the view's mean square) + log(1 + (largest |z| / 4)^2)

Anomalies that recur get a gate of their own, so the nearest gate counts for less than the stream.
A quiet hour is no anomaly, so all of this is conditional on the calendar.

Novelty is its rank among the strangeness of rows at the time that they were learned.
"""

import math

import numpy as np

from onmoe.core import chance
from onmoe.core.encoding.features import CALENDAR, VIEW
from onmoe.core.encoding.inputs import NOW, TEMPORARY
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
LEAST_VARIANCE = 0.1  # of a part of the calendar, as in a gate that holds one day

NEEDS = "experts"
STATE = {"count": "i8"}
WORK = {"novelty": "f8"}
ARRAYS = {"usual_strangeness": saved("f4", KEPT)}


def check(a: Arrays) -> None:
    within("the count of ranked rows", a.novelty["count"], 0)


@inlined
def _is_calendar(m: Handle, dim: int) -> bool:
    """And has that dimension to itself."""
    return m.tracked[m.view_slots[dim]].origin == CALENDAR and m.features.viewed <= VIEW


@kernel
def _distance(m: Handle, gate: np.ndarray) -> float:
    """Squared, from what the Gaussian expects at this hour and day."""
    dims, moved, mean = m.features.dims, m.views[TEMPORARY], gate[gaussian.MEAN]
    for b in range(block_count(dims)):
        blocks(moved)[b] = blocks(m.views[NOW])[b]
    for d in range(dims):
        if _is_calendar(m, d):
            covariances = gate[gaussian.COVARIANCE + 2 * d]
            slope = (moved[d] - mean[d]) / (covariances[d] + LEAST_VARIANCE)
            for b in range(block_count(dims)):
                blocks(moved)[b] -= blocks(covariances)[b] * slope
    for d in range(dims):
        moved[d] = mean[d] if _is_calendar(m, d) else moved[d]
    return gaussian.measure(gate, dims, moved)[0]


@kernel
def _strangeness(m: Handle) -> float:
    routing.route_current(m)
    dims, view, nearest = m.features.dims, m.views[NOW], 1e30
    for i in range(m.work.reached):
        nearest = min(nearest, _distance(m, m.gates[routing.place(m.reached[i])]))
    overall, extreme = _distance(m, m.stream), m.encoded[NOW].extreme / 4
    squares = 0.0
    for d in range(dims):
        squares += 0.0 if _is_calendar(m, d) else view[d] * view[d]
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
