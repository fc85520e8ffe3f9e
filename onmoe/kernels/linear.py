"""The linear member, on the covariance of the whole stream.

For a regressor it is ridge regression. For a classifier it is softmax regression, whose steps
the covariance whitens, so that it learns about as fast as Newton's method would.
"""

from onmoe.kernels import density, gaussian, net
from onmoe.kernels.compiler import kernel
from onmoe.kernels.gaussian import HEADER, MASS, MEAN
from onmoe.kernels.handle import Handle
from onmoe.kernels.lanes import block_count, blocks, spread, total
from onmoe.kernels.layout import LINEAR, NOW, TEMPORARY

WINDOW = 4000.0
RATE, PATIENCE = 7.0, 2100  # the step is RATE over the concept's age, up to PATIENCE
DAMPING = 0.5


@kernel
def consult(m: Handle) -> None:
    core, view, stream = m.core, m.views[NOW], m.stream
    if not core.classify:
        m.opinions[LINEAR, 0] = gaussian.measure(stream, core.dims, view)[1]
        return
    classes, width = core.classes, block_count(core.dims)
    for b in range(block_count(classes)):
        logits = net.add_products(
            blocks(m.intercepts)[b], m.slopes, b, classes, blocks(view), width
        )
        blocks(m.linear_opinion)[b] = logits
    net.softmax(m.linear_opinion, 0, classes)
    for b in range(block_count(classes)):
        blocks(m.opinions)[LINEAR, b] = blocks(m.linear_opinion)[b]


@kernel
def learn(m: Handle, target: float, weight: float) -> None:
    core, view, stream = m.core, m.views[NOW], m.stream
    gaussian.absorb(stream, core.dims, view, 0.0 if core.classify else target, weight, WINDOW)
    if density.is_stale(m, stream):
        ridge = m.tuning.linear_floor + m.tuning.linear_ridge / stream[HEADER, MASS]
        gaussian.refresh(stream, core.dims, stream, 0.0, ridge)
    if not core.classify:
        return
    direction, width = blocks(m.views[TEMPORARY]), block_count(core.dims)
    leverage, shift = spread(0.0), spread(0.0)
    for d in range(width):
        direction[d] = gaussian.solve(stream, core.dims, view, stream[MEAN], d)
        leverage += direction[d] * (blocks(view)[d] - blocks(stream)[MEAN, d])
        shift += direction[d] * blocks(stream)[MEAN, d]
    rows = max(min(m.concepts[core.concept].rows, PATIENCE), min(3 * core.horizon, core.learned))
    rate = weight / (rows / RATE + DAMPING * weight * (1 + max(total(leverage), 0.0)))
    for c in range(core.classes):
        error = (c == int(target)) - m.linear_opinion[c]
        if abs(error) > net.NEGLIGIBLE:
            m.intercepts[c] += rate * error * (1 - total(shift))
            for d in range(width):
                blocks(m.slopes)[c, d] += direction[d] * (rate * error)
