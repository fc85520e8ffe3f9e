"""The tree of Gaussian gates: finding a row's experts, and keeping the tree in shape.

A node is an expert e >= 0 or an inner gate ~j < 0, as in `hierarchy.build`.
"""

import numpy as np

from onmoe.kernels import chance, gaussian, hierarchy
from onmoe.kernels.competition import decay_links, k_best
from onmoe.kernels.compiler import inlined, kernel
from onmoe.kernels.gaussian import HEADER, MASS
from onmoe.kernels.handle import Handle
from onmoe.kernels.lanes import first_lane, log
from onmoe.kernels.layout import GATES, HIERARCHY, NOW, REACH

TAILS = 8.0
SHRINKAGE = 0.65  # rows a dimension
FLOOR = 0.01
REBUILD_ROWS = 2048


@inlined
def place(node: int) -> int:
    """Where in `gates` a node's Gaussian is."""
    return 2 * node if node >= 0 else 2 * ~node + 1


@inlined
def root(experts: int) -> int:
    return ~(experts - 2) if experts > 1 else 0


@kernel
def _score(m: Handle, node: int) -> float:
    if m.core.without >> GATES & 1:
        return chance.uniform_at(m, m.core.learned * 4096 + place(node))
    log_density = gaussian.log_density(m.gates[place(node)], m.core.dims, m.views[NOW], TAILS)
    return log_density + (m.work.optimism if node < 0 else 0.0)


@kernel
def route(m: Handle) -> None:
    """Open inner gates until the REACH likeliest nodes are all experts; list those in `reached`."""
    core, frontier, scores, best = m.core, m.frontier, m.scores, m.best
    # An inner gate averages its experts, so the best of many may be far above it.
    m.work.optimism = max(first_lane(log(core.experts)) * 1.45 - 3.5, 0.0)
    flat = core.without >> HIERARCHY & 1
    size = core.experts if flat else 1
    for i in range(size):
        frontier[i] = i if flat else root(core.experts)
        scores[i] = _score(m, i) if flat else 0.0
    while True:
        found, rank = k_best(scores, size, REACH, best), 0
        while rank < found and frontier[best[rank]] >= 0:
            rank += 1
        if rank == found:
            break
        opened = best[rank]
        left, right = m.children[~frontier[opened], 0], m.children[~frontier[opened], 1]
        frontier[opened], scores[opened] = left, _score(m, left)
        frontier[size], scores[size] = right, _score(m, right)
        size += 1
    m.work.reached = found
    for i in range(found):
        m.reached[i], m.reached_scores[i] = frontier[best[i]], scores[best[i]]


@kernel
def refresh(m: Handle, g: np.ndarray, shrinkage: float, floor: float) -> None:
    """Invert a covariance, shrunk toward the pooled one as if by `shrinkage` rows a dimension."""
    rows = shrinkage * m.core.dims
    gaussian.refresh(g, m.core.dims, m.within, rows / (rows + g[HEADER, MASS] + 1e-9), floor)


@kernel
def _match(m: Handle, j: int) -> None:
    """Make inner gate j the moment-matched mixture of its children."""
    left, right = m.gates[place(m.children[j, 0])], m.gates[place(m.children[j, 1])]
    share = right[HEADER, MASS] / (left[HEADER, MASS] + right[HEADER, MASS] + 1e-9)
    gaussian.combine(m.gates[place(~j)], m.core.dims, left, right, share)
    refresh(m, m.gates[place(~j)], SHRINKAGE, FLOOR)


@kernel
def rebuild(m: Handle) -> None:
    count = m.core.experts
    for a in range(count):
        for b in range(count):
            m.link_sums[a, b] = m.links[a, b]
    hierarchy.build(m.link_sums, count, True, m.children, m.subtrees)
    for j in range(count - 1):
        _match(m, j)


@kernel
def maintain(m: Handle) -> None:
    """Rebuild the tree now and then; in between, its gates follow their experts in turn."""
    core = m.core
    if core.experts < 2:
        return
    if core.learned % max(REBUILD_ROWS, 64 * core.experts) == 0:
        rebuild(m)
        decay_links(m.links, core.experts, 0.8)
    elif core.learned % 16 == 0:
        _match(m, core.learned // 16 % (core.experts - 1))
