"""Bayes' rule over the Gaussian that each routed expert keeps for each class."""

import numpy as np

from onmoe.kernels import gaussian, net, routing
from onmoe.kernels.compiler import inlined, kernel
from onmoe.kernels.gaussian import HEADER, MASS, MEAN, PRECISION, UNSEEN
from onmoe.kernels.handle import Handle
from onmoe.kernels.lanes import block_count, blocks, first_lane, log, spread
from onmoe.kernels.layout import DENSITY, NOW

TAILS = 12.0
SHRINKAGE = 0.15  # rows a dimension
FLOOR = 0.002
WINDOW = 500.0  # of an expert's own rows
LEAST_COUNT = 0.3
STALE = 0.1  # share of a Gaussian's mass that its precision may lag by


@kernel
def consult(m: Handle, experts: int) -> None:
    """Score each class by its likeliest Gaussian among the first experts reached."""
    opinion, classes, dims, view = m.opinions[DENSITY], m.core.classes, m.core.dims, m.views[NOW]
    for b in range(block_count(classes)):
        blocks(opinion)[b] = spread(-1e9)
    for i in range(experts):
        counts, gaussians = m.class_counts[m.reached[i]], m.class_gates[m.reached[i]]
        for c in range(classes):
            if counts[c] > LEAST_COUNT:
                log_density = gaussian.log_density(gaussians[c], dims, view, TAILS)
                opinion[c] = max(opinion[c], first_lane(log(counts[c])) + log_density)
    net.softmax(opinion, 0, classes)


@inlined
def is_stale(m: Handle, g: np.ndarray) -> bool:
    """Whether to invert its covariance again. Wide ones cost more, so they wait longer."""
    unset = g[PRECISION, 0] == 0 if m.core.dims else False
    return unset or g[HEADER, UNSEEN] > STALE * g[HEADER, MASS] + m.core.dims / 12


@kernel
def learn(m: Handle, e: int, label: int, weight: float) -> None:
    counts, g = m.class_counts[e], m.class_gates[e, label]
    for b in range(block_count(m.core.classes)):
        blocks(counts)[b] = blocks(counts)[b] * (1 - 1 / WINDOW) + 1e-20
    # A class that has been away from the region has been forgotten there meanwhile.
    g[HEADER, MASS] = min(g[HEADER, MASS], counts[label])
    counts[label] += weight
    pool_covariance(m, g)
    gaussian.absorb(g, m.core.dims, m.views[NOW], 0.0, weight, WINDOW)
    if is_stale(m, g):
        routing.refresh(m, g, SHRINKAGE, FLOOR)


@kernel
def pool_covariance(m: Handle, g: np.ndarray) -> None:
    """The scatter within the finest Gaussians is what all of them are shrunk toward."""
    if g[HEADER, MASS] > 0.5 and (m.core.learned < WINDOW or m.core.learned % 4 == 0):
        mass = m.within[HEADER, MASS] = min(m.within[HEADER, MASS] + 1, WINDOW)
        gaussian.scatter(m.within, m.core.dims, m.views[NOW], g[MEAN], 1 - 1 / mass, 1 / mass)
