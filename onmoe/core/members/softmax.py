"""Softmax regression on the view, whitened so that it learns about as fast as Newton's method.

    slopes += rate * (one-hot label - opinion) (cov(view) + ridge I)^-1 (view - mean view)
    rate = weight / (age / RATE + DAMPING * weight * (1 + leverage))

The age is that of the concept in charge, up to PATIENCE. Intercepts take the same step at the mean.
"""

from onmoe.core import net, pool, whitening
from onmoe.core.encoding import features
from onmoe.core.encoding.features import VIEW
from onmoe.core.encoding.inputs import NOW, TEMPORARY
from onmoe.core.gates import gaussian
from onmoe.core.gates.gaussian import MEAN
from onmoe.core.parts import saved
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle
from onmoe.jit.lanes import block_count, blocks, spread, total

RATE, PATIENCE = 7.0, 2100
DAMPING = 0.5

HEAD, NEEDS, COST = "classification", "memory", 0.15
WEIGHT = 0.1
ARRAYS = {"slopes": saved("f4", "classes", VIEW), "intercepts": saved("f4", "outputs")}


@kernel
def consult(m: Handle, seat: int) -> None:
    classes, view, opinion = m.core.classes, blocks(m.views[NOW]), m.opinions[seat]
    for b in range(block_count(classes)):
        start = blocks(m.intercepts)[b]
        blocks(opinion)[b] = net.add_products(
            start, m.slopes, b, classes, view, block_count(m.features.dims)
        )
    m.head.link(m, opinion)


@kernel
def learn(m: Handle, seat: int, target: float, weight: float) -> None:
    if not pool.is_awake(m, seat) and m.core.learned % 7:
        return
    if not pool.is_consulted(m, seat):
        consult(m, seat)
    core, view, stream, dims = m.core, m.views[NOW], m.stream, m.features.dims
    whitening.absorb(m, 0.0, weight)
    direction, leverage, shift = blocks(m.views[TEMPORARY]), spread(0.0), spread(0.0)
    for d in range(block_count(dims)):
        direction[d] = gaussian.solve(stream, dims, view, stream[MEAN], d)
        leverage += direction[d] * (blocks(view)[d] - blocks(stream)[MEAN, d])
        shift += direction[d] * blocks(stream)[MEAN, d]
    rows = max(
        min(core.learned - m.concepts[m.memory.concept].born, PATIENCE),
        min(3 * core.horizon, core.learned),
    )
    weight *= m.runs.weight
    rate = weight / (rows / RATE + DAMPING * weight * (1 + max(total(leverage), 0.0)))
    largest = m.head.descent(m, m.opinions[seat], target, m.gradient)
    for c in range(core.classes if largest else 0):
        if abs(m.gradient[c]) > net.NEGLIGIBLE * largest:
            m.intercepts[c] += rate * m.gradient[c] * (1 - total(shift))
            for d in range(block_count(dims)):
                blocks(m.slopes)[c, d] += direction[d] * (rate * m.gradient[c])


@inlined
def move_input(m: Handle, _: int, slot: int, shift: float, stretch: float) -> None:
    dim = features.own_dim(m, slot)
    for c in range(m.core.classes if dim >= 0 else 0):
        m.intercepts[c] += m.slopes[c, dim] * m.work.height_offset
        m.slopes[c, dim] *= m.work.height_factor
