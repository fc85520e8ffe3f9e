"""What the Gaussians say about the target: Bayes' rule over classes, or a linear regression.

Region 0 is the whole stream. For a classifier, region 1 + e is expert e's.
"""

import numpy as np

from onmoe.kernels import gaussian, net, routing
from onmoe.kernels.compiler import inlined, kernel
from onmoe.kernels.gaussian import HEADER, MASS, MEAN, UNSEEN
from onmoe.kernels.handle import Handle
from onmoe.kernels.lanes import block_count, blocks, first_lane, log, spread
from onmoe.kernels.layout import GAUSSIAN, NOW

TAILS = 12.0
SHRINKAGE = 0.15  # rows a dimension
FLOOR = 0.002
RIDGE, RIDGE_FLOOR = 1.5, 1.6e-4
STREAM_WINDOW, REGION_WINDOW = 4000.0, 500.0
LEAST_COUNT = 0.3
STALE = 0.1  # share of a Gaussian's mass that its precision may lag by


@kernel
def consult(m: Handle, member: int, regions: int) -> None:
    """The opinion of the whole stream's Gaussians, or of those of the first experts reached."""
    opinion, classes, dims, view = m.opinions[member], m.core.classes, m.core.dims, m.views[NOW]
    if not m.core.classify:
        opinion[0] = gaussian.measure(m.class_gates[0, 0], dims, view)[1]
        return
    for b in range(block_count(classes)):
        blocks(opinion)[b] = spread(-1e9)
    for i in range(regions):
        region = 0 if member == GAUSSIAN else 1 + m.reached[i]
        counts, gaussians = m.class_counts[region], m.class_gates[region]
        for c in range(classes):
            if counts[c] > LEAST_COUNT:
                log_density = gaussian.log_density(gaussians[c], dims, view, TAILS)
                opinion[c] = max(opinion[c], first_lane(log(counts[c])) + log_density)
    net.softmax(opinion, 0, classes)


@inlined
def is_stale(g: np.ndarray) -> bool:
    return g[HEADER, UNSEEN] > STALE * g[HEADER, MASS]


@kernel
def learn(m: Handle, region: int, target: float, weight: float) -> None:
    core, window = m.core, REGION_WINDOW if region else STREAM_WINDOW
    label = int(target) if core.classify else 0
    counts, g = m.class_counts[region], m.class_gates[region, label]
    for b in range(block_count(net.outputs(m))):
        blocks(counts)[b] = blocks(counts)[b] * (1 - 1 / window) + 1e-20
    # A class that has been away from the region has been forgotten there meanwhile.
    g[HEADER, MASS] = min(g[HEADER, MASS], counts[label])
    counts[label] += weight
    if core.classify and (region > 0 or core.expert_budget == 0):
        pool_covariance(m, g)
    gaussian.absorb(g, core.dims, m.views[NOW], target, weight, window)
    if is_stale(g):
        if core.classify:
            routing.refresh(m, g, SHRINKAGE, FLOOR)
        else:
            routing.refresh(m, g, 0.0, RIDGE_FLOOR + RIDGE / g[HEADER, MASS])


@kernel
def pool_covariance(m: Handle, g: np.ndarray) -> None:
    """The scatter within the finest Gaussians is what all of them are shrunk toward."""
    if g[HEADER, MASS] > 0.5 and (m.core.learned < REGION_WINDOW or m.core.learned % 4 == 0):
        mass = m.within[HEADER, MASS] = min(m.within[HEADER, MASS] + 1, REGION_WINDOW)
        gaussian.scatter(m.within, m.core.dims, m.views[NOW], g[MEAN], 1 - 1 / mass, 1 / mass)
