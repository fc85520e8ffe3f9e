"""The latest rows, encoded: kept for rehearsal, and searched for a row's neighbours.

`points[group, 1 + dim]` holds one dimension of the views of GROUP rows, and `points[group, 0]`
is zero for a row and EMPTY for a place without one.
"""

import numpy as np

from onmoe.kernels import chance, net
from onmoe.kernels.compiler import inlined, kernel
from onmoe.kernels.handle import Handle
from onmoe.kernels.journal import note
from onmoe.kernels.lanes import (
    WIDTH,
    Lanes,
    add_to_lane,
    block_count,
    blocks,
    exp,
    lesser,
    lowest,
    positions,
    spread,
    total,
    where_less,
)
from onmoe.kernels.layout import (
    GROUP,
    INPUTS_PER_VALUE,
    MEMORY_INPUTS,
    NEAR,
    NEIGHBOURS,
    NOW,
    PAST,
    RESCALED,
)

EMPTY = 1e20
SHARPNESS = np.float32(2.2)


@inlined
def place_of(m: Handle, row: int) -> int:
    return row & (len(m.memory) - 1)


@inlined
def plan_room(m: Handle) -> None:
    """The ring of inputs grows until it holds nearly `memory` rows; after that it wraps."""
    core, held, size = m.core, m.core.learned - m.core.oldest, len(m.past_inputs)
    most = 1 + INPUTS_PER_VALUE * m.work.count
    wanted = core.past_end + most
    if 8 * held >= 7 * core.memory or size >= MEMORY_INPUTS:
        wanted = most
    elif wanted > size:
        wanted = max(wanted, 64 * most, min(4 * size, size * core.memory // (held + 1)))
    m.work.wanted.past_inputs = wanted


@kernel
def remember(m: Handle, target: float, weight: float) -> None:
    core, count, place = m.core, m.work.inputs, place_of(m, m.core.learned)
    group, lane = m.points[place // GROUP], place % GROUP
    if lane == 0:
        for b in range(GROUP // WIDTH):
            blocks(group)[0, b] = spread(EMPTY)
    group[0, lane] = 0.0
    for i in range(core.dims):
        group[1 + i, lane] = m.views[NOW, i]

    start = core.past_end if core.past_end + count <= len(m.past_inputs) else 0
    core.oldest = max(core.oldest, core.learned + 1 - core.memory)
    while core.oldest < core.learned:
        first = m.memory[place_of(m, core.oldest)].start
        overwritten, skipped = start <= first < start + count, start < core.past_end <= first
        if not (overwritten or skipped):
            break
        core.oldest += 1
    past = m.memory[place]
    past.start, past.count, past.energy = start, count, m.work.energy
    past.target, past.weight, past.concept = target, weight, core.concept
    for i in range(count):
        m.past_inputs[start + i] = m.inputs[i]
    core.past_end = start + count


@kernel
def disown(m: Handle, rescaled: int) -> None:
    """Rehearse no row from before a feature, or the target (-1), had to be rescaled."""
    for place in range(len(m.memory)):
        m.memory[place].concept = -1
    note(m, RESCALED, rescaled)


@inlined
def draw(m: Handle) -> int:
    """The place of a random row of the current concept, or -1 if a few tries find none."""
    core = m.core
    for _ in range(8):
        place = place_of(m, core.oldest + chance.below(m, core.learned - core.oldest))
        if m.memory[place].concept == core.concept:
            return place
    return -1


@inlined
def recall_view(m: Handle, place: int) -> None:
    group, view = m.points[place // GROUP], m.views[PAST]
    for i in range(m.core.dims):
        view[i] = group[1 + i, place % GROUP]


@inlined
def _nearer(distance: Lanes, where: Lanes, other: Lanes, elsewhere: Lanes) -> tuple[Lanes, Lanes]:
    return lesser(other, distance), where_less(other, distance, elsewhere, where)


@kernel
def consult(m: Handle) -> None:
    """Search the newer half of memory, or a quarter if the view is wide.

    Each lane keeps the nearest of the rows that it sees.
    """
    core, points, metric, scaled = m.core, blocks(m.points), m.metric, m.views[PAST]
    dims, newest = core.dims, (core.learned - 1) // GROUP
    for block in range(block_count(dims)):
        blocks(scaled)[block] = blocks(m.views[NOW])[block] * blocks(metric)[block]
    nearest, where = spread(EMPTY), spread(0.0)
    groups = min(newest + 1, max(len(points) // (2 * block_count(max(dims, 1))), 2))
    for age in range(groups):
        place = (newest - age) & (len(points) - 1)
        group = points[place]
        a, b, c, d = group[0, 0], group[0, 1], group[0, 2], group[0, 3]
        for i in range(dims):
            column, stretch, x = group[1 + i], metric[i], scaled[i]
            p, q = column[0] * stretch - x, column[1] * stretch - x
            r, s = column[2] * stretch - x, column[3] * stretch - x
            a, b, c, d = a + p * p, b + q * q, c + r * r, d + s * s
        later, later_offset = _nearer(d, spread(3 * WIDTH), c, spread(2 * WIDTH))
        earlier, earlier_offset = _nearer(b, spread(WIDTH), a, spread(0))
        distance, offset = _nearer(later, later_offset, earlier, earlier_offset)
        nearest, where = _nearer(nearest, where, distance, offset + place * GROUP)
        if core.classify and age == min(1, groups - 1):
            _vote(m, NEAR, nearest, where)
    if groups == 0:
        _vote(m, NEAR, nearest, where)
    _vote(m, NEIGHBOURS, nearest, where)


@kernel
def _vote(m: Handle, member: int, nearest: Lanes, where: Lanes) -> None:
    """Weigh the sixteen candidates by a kernel as wide as the nearest one's distance."""
    votes, memory, classify, closest = m.votes, m.memory, m.core.classify, lowest(nearest)
    strength = exp((closest - nearest) * (SHARPNESS / (closest + 1e-4)))
    strength = where_less(nearest, EMPTY, strength, 0.0)
    blocks(votes)[0, 0] = strength * (1 / (total(strength) + 1e-9))
    blocks(votes)[1, 0] = where + positions(0)
    for b in range(block_count(net.outputs(m))):
        tally = spread(0.0)
        for lane in range(WIDTH):
            vote, target = votes[0, lane], memory[int(votes[1, lane])].target
            if classify:
                tally = add_to_lane(tally, target - b * WIDTH, vote)
            else:
                tally += vote * target
        blocks(m.opinions)[member, b] = tally
