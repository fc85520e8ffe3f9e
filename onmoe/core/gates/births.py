"""New routed experts: a busy one splits, into a free slot or into that of an idle one."""

import math

import numpy as np

from onmoe.core import changes, net
from onmoe.core.encoding.inputs import PAST, TEMPORARY
from onmoe.core.gates import gaussian, routing, sample
from onmoe.core.gates.gaussian import COVARIANCE, HEADER, MASS, MEAN
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle
from onmoe.jit.lanes import block_count, blocks, spread, total

SPLIT_WINS = 120.0
RECYCLE_RATIO = 8.0  # how much busier than the idlest expert one must be to take its slot
HALF_NORMAL_MEAN = 0.8


@inlined
def consider(m: Handle, e: int) -> None:
    busy, count = m.experts[e], m.routing.count
    if busy.wins >= SPLIT_WINS and (count < len(m.experts) or int(busy.rows) % 64 == 0):
        child = count if count < len(m.experts) else _vacate(m, e)
        if child >= 0:
            _split(m, e, child)


@kernel
def _vacate(m: Handle, e: int) -> int:
    """Free an expert that is far less used than e, both lately and over all time; or return -1."""
    experts, idle, heir = m.experts, -1, e
    for other in range(m.routing.count):
        is_small = RECYCLE_RATIO / 2 * experts[other].sampled <= experts[e].sampled
        if is_small and RECYCLE_RATIO * experts[other].wins < experts[e].wins:
            idle = other if idle < 0 or experts[other].wins < experts[idle].wins else idle
    if idle >= 0:
        for other in range(m.routing.count):
            heir = other if other != idle and m.links[idle, other] > m.links[idle, heir] else heir
        sample.hand_over(m, idle, heir, m.views[PAST], -math.inf)
    return idle


@kernel
def _split(m: Handle, e: int, child: int) -> None:
    """Cut expert e in two across the main axis of its gate."""
    if child == m.routing.count:
        m.routing.count += 1
        changes.note(m, changes.EXPERT_BORN, child)
    dims, axis = m.features.dims, m.views[PAST]
    gate, other = m.gates[routing.place(e)], m.gates[routing.place(child)]
    deviation, middle = _main_axis(m, gate, axis), 0.0
    for i in range(dims):
        middle += axis[i] * gate[MEAN, i]
    m.members.split_region(m, e, child, middle, deviation)
    shift = HALF_NORMAL_MEAN * deviation
    gaussian.scatter(gate, dims, axis, m.views[TEMPORARY], 1.0, -(shift**2))
    gate[HEADER, MASS] = min(gate[HEADER, MASS], SPLIT_WINS) / 2
    routing.refresh(m, gate, routing.SHRINKAGE, routing.FLOOR)
    net.approach(other, gate, 1.0)
    for i in range(dims):
        other[MEAN, i] += shift * axis[i]
        gate[MEAN, i] -= shift * axis[i]
    sample.hand_over(m, e, child, axis, middle)

    parent, born, links = m.experts[e], m.experts[child], m.links
    parent.wins /= 2
    born.born = m.core.learned
    born.wins = parent.wins
    born.rows = parent.rows
    born.loss = parent.loss
    for third in range(m.routing.count):
        half = links[e, third] / 2
        links[e, third] = links[third, e] = links[child, third] = links[third, child] = half
    links[child, child] = 0.0
    links[e, child] = links[child, e] = parent.wins
    routing.rebuild(m)


@inlined
def _main_axis(m: Handle, g: np.ndarray, axis: np.ndarray) -> float:
    """Power iteration: write the unit axis, and return the standard deviation along it.

    Leaves the temporary view at zero.
    """
    dims, product, variance = m.features.dims, blocks(m.views[TEMPORARY]), 0.0
    for i in range(len(axis)):
        axis[i] = 1 + 0.1 * i if i < dims else 0.0
    for _ in range(12):
        squares = spread(0.0)
        for b in range(block_count(dims)):
            product[b] = spread(0.0)
            for i in range(dims):
                product[b] += blocks(g)[COVARIANCE + 2 * i, b] * axis[i]
            squares += product[b] * product[b]
        variance = math.sqrt(total(squares))
        for b in range(block_count(dims)):
            blocks(axis)[b], product[b] = product[b] * (1 / (variance + 1e-12)), spread(0.0)
    return math.sqrt(variance)
