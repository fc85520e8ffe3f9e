"""The tree of Gaussian gates: finding a row's experts, and keeping the tree in shape.

A node is an expert e >= 0 or an inner gate ~j < 0, as in `hierarchy.build`.
"""

import numpy as np

from onmoe.core import chance
from onmoe.core.encoding import features, inputs
from onmoe.core.gates import gaussian, hierarchy
from onmoe.core.gates.competition import decay_links, k_best, link
from onmoe.core.gates.gaussian import HEADER, MASS, MEAN
from onmoe.core.parts import Arrays, record, require, saved, scratch, within
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle
from onmoe.jit.lanes import WIDTH, first_lane, log

REACH = 3  # experts that a row reaches
K = 2  # of those, experts that learn it
TAILS = 8.0
SHRINKAGE = 0.65  # rows a dimension
FLOOR = 0.01
WINDOW = 500.0  # of an expert's own rows
REBUILD_ROWS = 2048
HIERARCHY, FLAT, RANDOM = range(3)  # searches; the last two are for comparison

EXPERT = record(
    born="i8",
    wins="f8",  # decayed over the whole stream
    rows="f8",  # won by it and its ancestors
    loss="f4",
    sampled="i4",  # rows of the sample that it keeps
    page="i4",  # of points, which its next row goes to
    filled="i4",
)
NEEDS = "experts"
STATE = {"count": "i8", "rows": "i8", "seats": "i8"}  # a bit for each seat that needs a route
SETTINGS = {"search": HIERARCHY}
WORK = {"reached": "i8"}  # 0 until the current row has been routed
ARRAYS = {
    "experts": saved(EXPERT, "experts"),
    "gates": saved("f4", lambda s: 2 * s.experts, *gaussian.axes()),
    "within": saved("f4", *gaussian.axes()),
    "links": saved("f4", "experts", "experts"),
    "children": saved("i4", "experts", 2),
    "frontier": scratch("i4", lambda s: s.experts + REACH),
    "scores": scratch("f4", lambda s: s.experts + REACH),
    "best": scratch("i4", WIDTH),
    "reached": scratch("i4", WIDTH),
    "reached_scores": scratch("f4", WIDTH),
    "link_sums": scratch("f4", "experts", "experts"),
    "subtrees": scratch(hierarchy.SUBTREE, "experts"),
}


def start(a: Arrays, _: np.random.Generator) -> None:
    a.routing["count"] = 1


def check(a: Arrays) -> None:
    """The gates must form one tree, each after its children, or routing might never end."""
    count = int(a.routing["count"])
    within("the count of experts", count, 1, len(a.experts))
    children = a.children[: count - 1]
    if len(children):
        require(
            np.sort(children, axis=None) == np.arange(2 - count, count), "the gates are no tree"
        )
        require(~children < np.arange(len(children))[:, None], "the hierarchy has a cycle")
    within("a link count", a.links, 0, 1e30)
    within("the count of routed rows", a.routing["rows"], 0)


@inlined
def place(node: int) -> int:
    """Where in `gates` a node's Gaussian is."""
    return 2 * node if node >= 0 else 2 * ~node + 1


@inlined
def root(experts: int) -> int:
    return ~(experts - 2) if experts > 1 else 0


@kernel
def _score(m: Handle, node: int, which: int) -> float:
    if m.routing.search == RANDOM:
        return chance.uniform_at(m, m.core.learned * 4096 + place(node))
    return gaussian.log_density(m.gates[place(node)], m.features.dims, m.views[which], TAILS)


@kernel
def route(m: Handle, which: int, reach: int) -> None:
    """Open inner gates until the `reach` likeliest nodes are experts; list those in `reached`."""
    count, frontier, scores, best = m.routing.count, m.frontier, m.scores, m.best
    # An inner gate averages its experts, so the best of many may be far above it.
    optimism = max(first_lane(log(count)) * 1.45 - 3.5, 0.0)
    flat = m.routing.search == FLAT or count == 1
    size = count if flat else 1
    for i in range(size):
        frontier[i] = i if flat else root(count)
        scores[i] = _score(m, i, which) if flat else 0.0
    while True:
        found, rank = k_best(scores, size, reach, best), 0
        while rank < found and frontier[best[rank]] >= 0:
            rank += 1
        if rank == found:
            break
        opened = best[rank]
        left, right = m.children[~frontier[opened], 0], m.children[~frontier[opened], 1]
        frontier[opened], scores[opened] = left, _score(m, left, which) + optimism * (left < 0)
        frontier[size], scores[size] = right, _score(m, right, which) + optimism * (right < 0)
        size += 1
    m.work.reached = found
    for i in range(found):
        m.reached[i], m.reached_scores[i] = frontier[best[i]], scores[best[i]]


@inlined
def route_current(m: Handle) -> None:
    if not m.work.reached:
        route(m, inputs.NOW, REACH)


@kernel
def refresh(m: Handle, g: np.ndarray, shrinkage: float, floor: float) -> None:
    """Invert a covariance, shrunk toward the pooled one as if by `shrinkage` rows a dimension."""
    rows = shrinkage * m.features.dims
    gaussian.refresh(g, m.features.dims, m.within, rows / (rows + g[HEADER, MASS] + 1e-9), floor)


@kernel
def absorb(
    m: Handle, g: np.ndarray, which: int, weight: float, shrinkage: float, floor: float
) -> None:
    gaussian.absorb(g, m.features.dims, m.views[which], 0.0, weight, WINDOW)
    if gaussian.is_stale(g, m.features.dims):
        refresh(m, g, shrinkage, floor)


@kernel
def pool_covariance(m: Handle, g: np.ndarray, which: int) -> None:
    """The scatter within the finest Gaussians is what all of them are shrunk toward."""
    if g[HEADER, MASS] > 0.5 and (m.routing.rows < WINDOW or m.routing.rows % 4 == 0):
        mass = m.within[HEADER, MASS] = min(m.within[HEADER, MASS] + 1, WINDOW)
        gaussian.scatter(m.within, m.features.dims, m.views[which], g[MEAN], 1 - 1 / mass, 1 / mass)


@kernel
def _match(m: Handle, j: int) -> None:
    """Make inner gate j the moment-matched mixture of its children."""
    left, right = m.gates[place(m.children[j, 0])], m.gates[place(m.children[j, 1])]
    share = right[HEADER, MASS] / (left[HEADER, MASS] + right[HEADER, MASS] + 1e-9)
    gaussian.combine(m.gates[place(~j)], m.features.dims, left, right, share)
    refresh(m, m.gates[place(~j)], SHRINKAGE, FLOOR)


@kernel
def rebuild(m: Handle) -> None:
    count = m.routing.count
    for a in range(count):
        for b in range(count):
            m.link_sums[a, b] = m.links[a, b]
    hierarchy.build(m.link_sums, count, True, m.children, m.subtrees)
    for j in range(count - 1):
        _match(m, j)


@kernel
def reward(m: Handle, which: int, first: int, second: int, weight: float) -> None:
    """Move the winner's gate and link it to the runner-up, if there is one (not -1).

    The tree is rebuilt now and then. In between, its gates follow their experts in turn.
    """
    held, winner, gate = m.routing, m.experts[first], m.gates[place(first)]
    winner.wins += 1
    winner.rows += 1
    held.rows += 1
    if second >= 0:
        link(m.links, first, second, 1.0)
    if not len(m.region_gaussians):
        pool_covariance(m, gate, which)
    absorb(m, gate, which, weight, SHRINKAGE, FLOOR)
    if held.rows % 1024 == 0:
        for e in range(held.count):
            m.experts[e].wins *= 0.95
    if held.count > 1 and held.rows % max(REBUILD_ROWS, 64 * held.count) == 0:
        rebuild(m)
        decay_links(m.links, held.count, 0.8)
    elif held.count > 1 and held.rows % 16 == 0:
        _match(m, held.rows // 16 % (held.count - 1))


@kernel
def move(m: Handle, g: np.ndarray, dim: int) -> None:
    """Restate a Gaussian over the view after one feature's scale has moved."""
    if dim >= 0 and g[HEADER, MASS] > 0:
        mean = (g[MEAN, dim] - m.work.height_offset) / m.work.height_factor
        gaussian.move(g, m.features.dims, dim, min(max(mean, -6.0), 6.0), 1 / m.work.height_factor)


@inlined
def move_input(m: Handle, _: int, slot: int, shift: float, stretch: float) -> None:
    dim = features.own_dim(m, slot)
    move(m, m.within, dim)
    for node in range(2 * m.routing.count):
        move(m, m.gates[node], dim)
