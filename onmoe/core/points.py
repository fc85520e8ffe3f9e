"""The views of the rows in memory, laid out to be searched, and the vote of the nearest.

A page holds 64 points, a lane for each. Its first row is 0 for a point and EMPTY for none.
The latest rows have the first pages, in their own places; experts own the rest.
Each of 16 lanes keeps the nearest of its points, and those vote:

    vote of a neighbour = its weight * exp(-SHARPNESS * (distance^2 / nearest^2 - 1))
"""

import numpy as np

from onmoe.core import memory
from onmoe.core.encoding import features
from onmoe.core.encoding.inputs import NOW, TEMPORARY
from onmoe.core.parts import Arrays, saved, scratch, within
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle
from onmoe.jit.lanes import (
    WIDTH,
    Lanes,
    block_count,
    blocks,
    exp,
    greater,
    lesser,
    lowest,
    magnitude,
    positions,
    spread,
    total,
    where_less,
)

PAGE = 64
EMPTY = 1e20
SHARPNESS, FAINTEST = np.float32(2.2), 3e-3


def pages(sizes: Arrays) -> int:
    return (sizes.memory + min(sizes.sample, sizes.rows)) // PAGE + sizes.experts + 1


NEEDS = "memory"
ARRAYS = {
    "points": saved("f4", pages, lambda s: 1 + s.dims, PAGE),
    "point_rows": saved("i4", lambda s: pages(s) * PAGE),
    "searched": scratch("i4", pages),
    "ballots": scratch("f4", 2, WIDTH),
}


def start(a: Arrays, _: np.random.Generator) -> None:
    a.points[:, 0], a.point_rows[: a.sizes.memory] = EMPTY, np.arange(a.sizes.memory)


def check(a: Arrays) -> None:
    within("a point's row", a.point_rows, 0, len(a.memory_rows) - 1)
    within("a past row's point", a.memory_rows["point"], 0, len(a.point_rows) - 1)


@inlined
def write(m: Handle, point: int, which: int) -> None:
    page, lane = m.points[point // PAGE], point % PAGE
    page[0, lane] = 0.0
    for dim in range(m.features.dims):
        page[1 + dim, lane] = m.views[which, dim]


@inlined
def learn(m: Handle, _: int, target: float, weight: float) -> None:
    """This comes after the members have learned, so that no row is its own neighbour."""
    place = memory.latest(m, m.core.learned)
    for lane in range(1, PAGE if place % PAGE == 0 else 0):  # they are a whole lap old
        mark(m, place + lane, False)
    write(m, place, NOW)


@inlined
def read(m: Handle, point: int, which: int) -> None:
    for dim in range(m.features.dims):
        m.views[which, dim] = m.points[point // PAGE, 1 + dim, point % PAGE]


@inlined
def mark(m: Handle, point: int, is_there: bool) -> None:
    m.points[point // PAGE, 0, point % PAGE] = 0.0 if is_there else EMPTY


@inlined
def list_latest(m: Handle, most: int) -> int:
    """List at most so many pages of the latest rows to be searched; return how many."""
    newest, ring = (m.core.learned - 1) // PAGE, m.memory.recent // PAGE
    count = min(newest + 1, most)
    for age in range(count):
        m.searched[age] = (newest - age) & (ring - 1)
    return count


@inlined
def _nearer(distance: Lanes, where: Lanes, other: Lanes, elsewhere: Lanes) -> tuple[Lanes, Lanes]:
    return lesser(other, distance), where_less(other, distance, elsewhere, where)


@kernel
def vote(m: Handle, count: int, opinion: np.ndarray) -> None:
    """Search the first pages of `searched`. Each lane keeps the nearest of its rows."""
    pages, metric, scaled, dims = blocks(m.points), m.metric, m.views[TEMPORARY], m.features.dims
    for block in range(block_count(dims)):
        blocks(scaled)[block] = blocks(m.views[NOW])[block] * blocks(metric)[block]
    nearest, where = spread(EMPTY), spread(0.0)
    for turn in range(count):
        page = pages[m.searched[turn]]
        a, b, c, d = page[0, 0], page[0, 1], page[0, 2], page[0, 3]
        for i in range(dims):
            column, stretch, x = page[1 + i], metric[i], scaled[i]
            p, q = column[0] * stretch - x, column[1] * stretch - x
            r, s = column[2] * stretch - x, column[3] * stretch - x
            a, b, c, d = a + p * p, b + q * q, c + r * r, d + s * s
        later, later_offset = _nearer(d, spread(3 * WIDTH), c, spread(2 * WIDTH))
        earlier, earlier_offset = _nearer(b, spread(WIDTH), a, spread(0))
        distance, offset = _nearer(later, later_offset, earlier, earlier_offset)
        nearest, where = _nearer(nearest, where, distance, offset + m.searched[turn] * PAGE)

    ballots, closest = m.ballots, lowest(nearest)
    strength = exp((closest - nearest) * (SHARPNESS / (closest + 1e-4)))
    strength = where_less(nearest, EMPTY, where_less(FAINTEST, strength, strength, 0.0), 0.0)
    # Faint votes all look up one row, which spares the cache and takes no branch.
    blocks(ballots)[1, 0] = where_less(0.0, strength, where + positions(0), 0.0)
    for lane in range(WIDTH):
        place = m.point_rows[int(ballots[1, lane])]
        ballots[0, lane], ballots[1, lane] = memory.weight_of(m, place), memory.target_of(m, place)
    strength *= blocks(ballots)[0, 0]
    m.head.elect(m, strength * (1 / (total(strength) + 1e-12)), ballots, opinion)


@kernel
def move_input(m: Handle, _: int, slot: int, shift: float, stretch: float) -> None:
    dim, pages, knee = features.own_dim(m, slot), blocks(m.points), m.inputs.knee
    for page in range(len(pages) if dim >= 0 else 0):
        for b in range(PAGE // WIDTH if m.points[page, 0, 0] == 0 else 0):
            height = pages[page, 1 + dim, b]
            size = lesser(magnitude(height), 1.99 * knee)
            z = height * where_less(
                size, knee, 1.0, knee / ((2.0 - size / knee) * greater(size, knee))
            )
            z = (z - shift) / stretch
            size = greater(magnitude(z), knee)
            pages[page, 1 + dim, b] = z * (knee * (2.0 - knee / size) / size)
