"""Gradient-boosted oblivious trees that roll with the stream, over a ring of the latest rows.

    score = bias + sum over trees of leaves[tree, its tests as the bits of a number]

Each round grows one tree, which takes the place of the least useful, and all others fade a little:

    bias += shift = G / (H + 1)     over all rows' negative gradients G and curvatures H
    leaf = rate * (G - shift * H) / (H + ridge)     over the leaf's rows

`boosting.py` does that, a slice of the work with each row. With several classes, a tree scores one
of the first sixteen against the rest.
"""

from onmoe.core import boosting, pool
from onmoe.core.boosting import COLUMNS, DEPTH, MISSING, RING, TREES
from onmoe.core.parts import Arrays, ByHead, Growth, need, saved, scratch, within
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle
from onmoe.jit.lanes import (
    WIDTH,
    add_to_lane,
    blocks,
    gather,
    pick,
    positions,
    spread,
    total,
    where_equal,
    where_less,
)

MOST_FLAGS, LEAST_FREQUENCY = 32, 0.03
ASLEEP_ROWS = 7  # it takes in one of so many while it sleeps

NEEDS, COST = "memory", 1.0
WEIGHT, CLOCK_WEIGHT, LONG_TERM_WEIGHT = 0.05, ByHead(0.7, 0.0), ByHead(0.25, 0.45)
REGION_WEIGHT, SPARSE_WEIGHT = ByHead(0.9, 0.3), ByHead(0.8, 0.5)
STATE = {"columns": "i8", "flags": "i8", "rows": "i8"}
ARRAYS = {
    "column_of_feature": saved("i1", "features"),  # plus one
    "column_origins": saved("f8", COLUMNS),  # values less these fit in float32
    # A little more than the ring keeps the columns off each other's cache sets.
    "ring_values": saved("f4", "tree_columns", lambda s: s.tree_rows + WIDTH),
    "ring_scores": saved("f4", lambda s: min(s.classes, WIDTH), "tree_rows"),
    "ring_targets": saved("f4", "tree_rows"),
    "ring_weights": saved("f4", "tree_rows"),
    "row_columns": scratch("f4", COLUMNS),
    "row_scores": scratch("f4", WIDTH),
}
GROWS = {
    "tree_columns": Growth(0, 2, most=COLUMNS),
    "tree_rows": Growth(2048, 4, doubles=True, most=RING),
}


def check(a: Arrays) -> None:
    within("the count of the trees' columns", a.trees["columns"], 0, len(a.ring_values))
    within("a feature's column", a.column_of_feature, 0, a.trees["columns"])
    within(
        "the count of the trees' rows",
        a.trees["rows"],
        0,
        2**62 if a.sizes.tree_rows == RING else a.sizes.tree_rows - 1,
    )


@kernel
def _score(m: Handle) -> None:
    """Fill the current row's columns, and the sum of the trees for each output."""
    row, scores = m.row_columns, spread(0.0)
    for b in range(COLUMNS // WIDTH):
        blocks(row)[b] = spread(MISSING)
    for i in range(m.work.values):
        slot, value = m.values[i].slot, m.values[i].value
        column = m.column_of_feature[slot] - 1 if slot >= 0 else -1
        if column >= 0 and (value != 0 or m.tracked[slot].numeric):
            row[column] = min(max(value - m.column_origins[column], -1e30), 1e30)
    first, last = m.head.lone_outputs(m)
    for b in range((min(m.boosting.grown, TREES) + WIDTH - 1) // WIDTH):
        places = positions(b * WIDTH) * (1 << DEPTH)
        for level in range(DEPTH):
            tested = pick(row, m.trees.columns, blocks(m.tree_columns)[level, b])
            places += where_less(blocks(m.tree_thresholds)[level, b], tested, 1 << level, 0.0)
        leaves = gather(m.tree_leaves, places)
        for output in range(first, last):
            own = where_equal(blocks(m.tree_outputs)[b], output, leaves, 0.0)
            scores = add_to_lane(scores, output, total(own))
    blocks(m.row_scores)[0] = scores


@inlined
def consult(m: Handle, seat: int) -> None:
    _score(m)
    m.head.link_each(m, blocks(m.row_scores)[0] + blocks(m.tree_biases)[0], m.opinions[seat])


@kernel
def learn(m: Handle, seat: int, target: float, weight: float) -> None:
    held = m.trees
    if not pool.is_awake(m, seat) and m.core.learned % ASLEEP_ROWS and m.coverage.sortedness < 0.5:
        return
    is_wider = (held.rows < 256 or held.rows % 16 == 0) and _add_columns(m)
    if is_wider or not pool.is_consulted(m, seat):
        consult(m, seat)
    place = held.rows & (len(m.ring_targets) - 1)
    for column in range(held.columns):
        m.ring_values[column, place] = m.row_columns[column]
    for output in range(min(m.core.classes, WIDTH)):
        m.ring_scores[output, place] = m.row_scores[output]
    is_secret = m.work.is_secret
    m.ring_targets[place], m.ring_weights[place] = target, weight * m.weights.unit * (not is_secret)
    held.rows += 1
    m.wanted.tree_rows = need(m, min(held.rows + 1, RING), len(m.ring_targets))
    boosting.advance(m, target, weight * m.runs.weight)


@inlined
def _add_columns(m: Handle) -> bool:
    """Give a column to each number and each common flag of the current row, while any are left."""
    held, before, wanted = m.trees, m.trees.columns, m.trees.columns
    for i in range(m.work.values):
        slot = m.values[i].slot
        if slot < 0 or m.column_of_feature[slot] or wanted == COLUMNS:
            continue
        feature = m.tracked[slot]
        is_common = feature.hits > LEAST_FREQUENCY * m.core.learned + 4 and feature.dim != 0
        if not (feature.numeric or (is_common and held.flags < MOST_FLAGS)):
            continue
        wanted += 1
        if held.columns < len(m.ring_values):
            m.column_origins[held.columns] = feature.scale.center * feature.numeric
            for b in range(len(blocks(m.ring_values[held.columns]))):
                blocks(m.ring_values[held.columns])[b] = spread(MISSING)
            held.columns, held.flags = held.columns + 1, held.flags + (not feature.numeric)
            m.column_of_feature[slot] = held.columns
    m.wanted.tree_columns = need(m, wanted, len(m.ring_values))
    return held.columns > before


@kernel
def move_target(m: Handle, _: int, shift: float, stretch: float) -> None:
    for place in range(len(m.ring_targets)):
        m.ring_targets[place] = (m.ring_targets[place] - shift) / stretch
        m.ring_scores[0, place] /= stretch
        m.ring_weights[place] *= stretch < 1e3
    boosting.restate(m, shift, stretch)
