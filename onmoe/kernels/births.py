"""New routed experts: a busy one splits, into a free slot or into that of an idle one."""

import math

import numpy as np

from onmoe.kernels import gaussian, net, routing
from onmoe.kernels.compiler import kernel
from onmoe.kernels.gaussian import COVARIANCE, HEADER, MASS, MEAN
from onmoe.kernels.handle import Handle
from onmoe.kernels.journal import note
from onmoe.kernels.lanes import block_count, blocks, spread, total
from onmoe.kernels.layout import EXPERT_BORN, EXPERT_RECYCLED, PAST, TEMPORARY

SPLIT_WINS = 120.0
RECYCLE_RATIO = 8.0  # how much busier than the idlest expert one must be to take its slot
DORMANT, DEAD = 2000, 200_000  # rows without a win
HALF_NORMAL_MEAN = 0.8


@kernel
def consider(m: Handle, e: int) -> None:
    core, busy = m.core, m.experts[e]
    if core.learned % 1024 == 0:
        for other in range(core.experts):
            m.experts[other].wins *= 0.95
    if busy.wins < SPLIT_WINS:
        return
    if core.experts < core.expert_budget:
        core.experts += 1
        _split(m, e, core.experts - 1, EXPERT_BORN)
    elif int(busy.rows) % 64 == 0:
        idle = _idlest(m)
        if idle >= 0 and busy.wins > RECYCLE_RATIO * m.experts[idle].wins:
            _split(m, e, idle, EXPERT_RECYCLED)


@kernel
def _idlest(m: Handle) -> int:
    """Dormant experts hold regions that may return, so they go only when few others are left."""
    core, experts, awake, idlest = m.core, m.experts, 0, -1
    for e in range(core.experts):
        awake += core.learned - experts[e].last_won < DORMANT
    for e in range(core.experts):
        spared = DORMANT <= core.learned - experts[e].last_won < DEAD and 4 * awake >= core.experts
        if not spared and (idlest < 0 or experts[e].wins < experts[idlest].wins):
            idlest = e
    return idlest


@kernel
def _split(m: Handle, e: int, child: int, event: int) -> None:
    """Cut expert e in two across the main axis of its gate."""
    core, dims, axis = m.core, m.core.dims, m.views[PAST]
    gate, other = m.gates[routing.place(e)], m.gates[routing.place(child)]
    deviation = _main_axis(m, gate, axis)
    shift = HALF_NORMAL_MEAN * deviation
    for c in range(core.classes if core.classify else 0):
        net.approach(m.class_gates[child, c], m.class_gates[e, c], 1.0)
        side = 0.0
        for i in range(dims):
            side += axis[i] * (m.class_gates[e, c, MEAN, i] - gate[MEAN, i])
        moved = m.class_counts[e, c] / (1 + math.exp(-3 * side / (deviation + 1e-6)))
        m.class_counts[child, c] = moved
        m.class_counts[e, c] -= moved
    gaussian.scatter(gate, dims, axis, m.views[TEMPORARY], 1.0, -(shift**2))
    gate[HEADER, MASS] = min(gate[HEADER, MASS], SPLIT_WINS) / 2
    routing.refresh(m, gate, routing.SHRINKAGE, routing.FLOOR)
    net.approach(other, gate, 1.0)
    for i in range(dims):
        other[MEAN, i] += shift * axis[i]
        gate[MEAN, i] -= shift * axis[i]

    net.clone(m.local_weights, m.local_heads, child, e)
    m.experts[e].wins /= 2
    m.experts[child] = m.experts[e]
    m.experts[child].born = core.learned
    links = m.links
    for third in range(core.experts):
        half = links[e, third] / 2
        links[e, third] = links[third, e] = links[child, third] = links[third, child] = half
    links[child, child] = 0.0
    links[e, child] = links[child, e] = m.experts[e].wins
    routing.rebuild(m)
    note(m, event, child)


@kernel
def _main_axis(m: Handle, g: np.ndarray, axis: np.ndarray) -> float:
    """Power iteration: write the unit axis, and return the standard deviation along it.

    Leaves the temporary view at zero.
    """
    dims, product, variance = m.core.dims, blocks(m.views[TEMPORARY]), 0.0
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
