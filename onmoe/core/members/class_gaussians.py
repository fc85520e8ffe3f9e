"""Bayes' rule over the Gaussian that each routed expert keeps for each class.

    P(class) ~ max over the K likeliest experts of  count * Student density

Means, covariances and counts are running ones over the expert's last 500 rows.
"""

import math

from onmoe.core import net
from onmoe.core.encoding import features
from onmoe.core.encoding.inputs import NOW, PAST
from onmoe.core.gates import gaussian, routing
from onmoe.core.gates.gaussian import HEADER, MASS, MEAN
from onmoe.core.parts import saved
from onmoe.jit.compiler import kernel
from onmoe.jit.handle import Handle
from onmoe.jit.lanes import block_count, blocks, first_lane, log, spread

TAILS = 12.0
SHRINKAGE = 0.15  # rows a dimension
FLOOR = 0.002
LEAST_COUNT = 0.3

HEAD, NEEDS, COST = "classification", "experts", 0.8
WEIGHT, LONG_TERM_WEIGHT = 0.1, 0.25
ARRAYS = {
    "region_gaussians": saved("f4", "experts", "classes", *gaussian.axes()),
    "region_counts": saved("f4", "experts", "outputs"),
}


@kernel
def consult(m: Handle, seat: int) -> None:
    routing.route_current(m)
    opinion, classes = m.opinions[seat], m.core.classes
    for b in range(block_count(classes)):
        blocks(opinion)[b] = spread(-1e9)
    for i in range(min(m.work.reached, routing.K)):
        counts, gaussians = m.region_counts[m.reached[i]], m.region_gaussians[m.reached[i]]
        for c in range(classes):
            if counts[c] > LEAST_COUNT:
                log_density = gaussian.log_density(
                    gaussians[c], m.features.dims, m.views[NOW], TAILS
                )
                opinion[c] = max(opinion[c], first_lane(log(counts[c])) + log_density)
    m.head.link(m, opinion)


@kernel
def learn_region(m: Handle, _: int, which: int, e: int, target: float, weight: float) -> None:
    counts, g, label = m.region_counts[e], m.region_gaussians[e, int(target)], int(target)
    counted = weight * (m.runs.weight if which == NOW else 1.0)
    for b in range(block_count(m.core.classes)):
        blocks(counts)[b] = blocks(counts)[b] * (1 - min(counted, 1.0) / routing.WINDOW) + 1e-20
    # A class that has been away from the region has been forgotten there meanwhile.
    g[HEADER, MASS] = min(g[HEADER, MASS], counts[label] * (weight / counted))
    counts[label] += counted
    routing.pool_covariance(m, g, which)
    routing.absorb(m, g, which, weight, SHRINKAGE, FLOOR)


@kernel
def split_region(m: Handle, _: int, e: int, child: int, middle: float, deviation: float) -> None:
    for c in range(m.core.classes):
        net.approach(m.region_gaussians[child, c], m.region_gaussians[e, c], 1.0)
        side = -middle
        for i in range(m.features.dims):
            side += m.views[PAST, i] * m.region_gaussians[e, c, MEAN, i]
        moved = m.region_counts[e, c] / (1 + math.exp(min(-3 * side / (deviation + 1e-6), 50.0)))
        m.region_counts[child, c] = moved
        m.region_counts[e, c] -= moved


@kernel
def move_input(m: Handle, _: int, slot: int, shift: float, stretch: float) -> None:
    for e in range(m.routing.count):
        for c in range(m.core.classes):
            routing.move(m, m.region_gaussians[e, c], features.own_dim(m, slot))
