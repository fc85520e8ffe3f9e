"""Growing the next tree of `members/trees.py`, a slice of the work at a time.

A round goes through these stages, each with a cursor:

    SAMPLE   draw rows from the ring by the size of their gradients
    BIN      for some of the columns, take thresholds from those rows and bin them
    SPLIT    for each level, find the test with the highest gain over all its nodes
    FIT      sum the gradients in each leaf over the whole ring, without the outgoing tree
    APPLY    bring the ring's cached scores up to date
"""

import math

import numpy as np

from onmoe.core import chance
from onmoe.core.parts import Arrays, ByHead, saved, scratch, within
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle
from onmoe.jit.lanes import (
    WIDTH,
    Lanes,
    all_blocks,
    block_count,
    blocks,
    byte_block,
    lesser,
    magnitude,
    pick,
    positions,
    prefetch,
    put_byte_block,
    spread,
    swapped,
    total,
    where_less,
    whole_block,
)

TREES, DEPTH, COLUMNS, RING = 128, 6, 96, 1 << 16
LEAVES = 1 << DEPTH
SAMPLED, BINS, MOST_TRIED = 2048, 32, 32  # rows, bins and columns of one round
MISSING, NEVER = -3e38, 3e38
SAMPLE, BIN, SPLIT, FIT, APPLY = range(5)
SLICE = 4096  # rows of the ring
FIRST_ROWS, LOOKED_AT = 32, 8192

NEEDS = "memory"
STATE = {
    "grown": "i8",
    "stage": "i8",
    "cursor": "i8",
    "stop": "i8",  # the row at which a pass over the ring ends
    "credit": "f8",  # in nanoseconds, roughly
    "output": "i8",
    "outgoing": "i8",
    "sampled": "i8",
    "tried": "i8",
    "level": "i8",
    "depth": "i8",
    "gain": "f8",  # of the best test so far, and where it is
    "best": "i8",
    "bin": "i8",
    "reach": "f8",  # of the sampling: how far its next row is
    "keep": "f8",
    "pair_units": ("f4", WIDTH),  # of curvatures and gradients in turn
    "sizes": ("f4", WIDTH),  # recent mean size of each output's gradient
    "boldness": ("f4", 2),  # of new rows: gradient and curvature along their scores
}
SETTINGS = {
    "effort": 600.0,  # nanoseconds a row, roughly
    "sorted_effort": ByHead(0.0, 3500.0),
    "clock_effort": 4000.0,
    "young_rows": 50_000.0,
    "rate": 0.2,
    "ridge": ByHead(5.0, 20.0),
    "longest": ByHead(6.0, 1e6),  # Newton step
    "fade": 0.008,
    "most_fade": 0.05,
    "draws": 200,
    "sample_share": 0.45,
    "tried_share": 0.45,
}
ARRAYS = {
    # Columns and outputs are whole numbers, held as lanes are. The last tree is the growing one.
    "tree_columns": saved("f4", DEPTH, TREES + WIDTH),
    "tree_thresholds": saved("f4", DEPTH, TREES + WIDTH),
    "tree_outputs": saved("f4", TREES),
    "tree_leaves": saved("f4", TREES * LEAVES),
    "tree_worths": saved("f4", TREES),
    "tree_biases": saved("f4", WIDTH),
    "sample_places": saved("i4", SAMPLED),
    "sample_derivatives": saved("f4", SAMPLED, 2),
    "sample_pairs": saved("i8", SAMPLED),  # those as two whole numbers, for one addition
    "sample_nodes": saved("u1", SAMPLED),
    "sample_bins": saved("u1", MOST_TRIED, SAMPLED),
    "tried_columns": saved("i4", MOST_TRIED),
    "tried_thresholds": saved("f4", MOST_TRIED, BINS),
    "leaf_sums": saved("f4", 4, LEAVES, 2),  # four of them, so that no addition waits for the last
    "round_leaves": saved("f4", 2, LEAVES),  # of the outgoing and the new tree
    "ring_leaves": saved("u1", 2, "tree_rows"),
    "histogram": scratch("i8", BINS * LEAVES // 2),
    "running_sums": scratch("f4", BINS, LEAVES),
    "round_lanes": scratch("f4", 3, WIDTH),
}


def check(a: Arrays) -> None:
    held, columns = a.boosting, max(a.trees["columns"] - 1, 0)
    for name, highest in {
        "grown": 2**62,
        "stage": APPLY * bool(a.trees["columns"]),
        "cursor": held["tried"] - 1 if held["stage"] in (BIN, SPLIT) else 2**62,
        "stop": a.trees["rows"],
        "output": len(a.ring_scores) - 1,
        "outgoing": TREES - 1,
        "sampled": SAMPLED,
        "tried": MOST_TRIED,
        "level": DEPTH - 1,
        "depth": DEPTH,
        "best": MOST_TRIED - 1,
        "bin": BINS - 1,
    }.items():
        within(f"the trees' {name}", held[name], 0, highest)
    within("a tree's column", np.r_[a.tree_columns.ravel(), a.tried_columns], 0, columns)
    within("a tree's output", a.tree_outputs, 0, len(a.ring_scores) - 1)
    within("a sampled row", a.sample_places, 0, a.sizes.tree_rows - 1)
    within(
        "a node",
        a.sample_nodes[: held["sampled"]],
        0,
        (1 << held["level"]) - 1 if held["stage"] == SPLIT else LEAVES - 1,
    )
    within("a bin", a.sample_bins, 0, BINS - 1)
    within("a leaf", a.ring_leaves, 0, LEAVES - 1)


@kernel
def advance(m: Handle, target: float, weight: float) -> None:
    """Take note of the newest row, and do as much work as it pays for."""
    held, scores = m.boosting, blocks(m.row_scores)[0]
    first, last = m.head.lone_outputs(m)
    gradient, curvature = m.head.derivatives(
        m, scores + blocks(m.tree_biases)[0], spread(target) - positions(0), 0
    )
    used = where_less(positions(0), first, 0.0, where_less(positions(0), last, weight, 0.0))
    blocks(held.sizes)[0] += (magnitude(gradient) * used - blocks(held.sizes)[0]) / min(
        m.trees.rows, 2000
    )
    held.boldness[0] += total(gradient * scores * used)
    held.boldness[1] += total(curvature * scores * scores * used)
    if m.trees.rows < FIRST_ROWS or not m.trees.columns or first >= last:
        return
    held.credit += held.effort + held.sorted_effort * m.coverage.urgency * m.coverage.sortedness
    if m.head.sparseness(m) > m.pool.sparse:  # after runs of a rare class, they do the answering
        held.credit += 1.5 * held.effort * m.coverage.disorder
    if m.clock.column:  # they are the base, and young ones have most to learn
        held.credit += held.clock_effort * held.young_rows / (held.young_rows + m.trees.rows)
    while held.credit > 0:
        if held.stage == SAMPLE:
            held.credit -= _sample(m)
        elif held.stage == BIN:
            held.credit -= _bin(m)
        elif held.stage == SPLIT:
            held.credit -= _split(m)
        elif held.stage == FIT:
            held.credit -= _fit(m)
        else:
            held.credit -= _apply(m)


@inlined
def _oldest(m: Handle) -> int:
    """The first row of a pass, which starts a block. A margin keeps it from being overwritten."""
    return max(m.trees.rows - (RING - RING // 16), 0) & ~(WIDTH - 1)


@inlined
def _block(m: Handle, row: int) -> int:
    return (row & (len(m.ring_targets) - 1)) // WIDTH


@inlined
def _leaves(m: Handle, tree: int, b: int) -> Lanes:
    """The leaf of each row in a block of the ring."""
    leaves, values = spread(0.0), blocks(m.ring_values)
    for level in range(DEPTH):
        tested = values[int(m.tree_columns[level, tree]), b]
        leaves += where_less(m.tree_thresholds[level, tree], tested, 1 << level, 0.0)
    return leaves


@inlined
def _derivatives(m: Handle, row: int, less: Lanes) -> tuple[Lanes, Lanes]:
    """Of the block that starts at a row, weighted, with `less` taken off its scores."""
    b, output = _block(m, row), m.boosting.output
    scores = blocks(m.ring_scores)[output, b] + m.tree_biases[output] - less
    gradient, curvature = m.head.derivatives(m, scores, blocks(m.ring_targets)[b], output)
    weights = lesser(blocks(m.ring_weights)[b] * m.weights.inverse, 4.0)
    weights = where_less(positions(0), m.trees.rows - row, weights, 0.0)
    return gradient * weights, curvature * weights


@inlined
def _begin(m: Handle) -> None:
    """Choose the tree that goes, and the output that the new one scores."""
    held, draw = m.boosting, chance.uniform(m) * total(blocks(m.boosting.sizes)[0])
    held.output, last = m.head.lone_outputs(m)
    while held.output < last - 1 and draw > held.sizes[held.output]:
        draw -= held.sizes[held.output]
        held.output += 1
    if m.tree_biases[held.output] == 0:
        m.tree_biases[held.output] = m.head.first_score(m, held.output)
    held.outgoing = min(held.grown, TREES - 1)
    for tree in range(TREES if held.grown >= TREES else 0):
        held.outgoing = (
            tree if m.tree_worths[tree] < m.tree_worths[held.outgoing] else held.outgoing
        )
    held.cursor, held.stop, held.sampled = _oldest(m), m.trees.rows, 0
    held.reach = chance.uniform(m)


@kernel
def _sample(m: Handle) -> float:
    """Systematic sampling, by the size of the gradient plus the usual size."""
    held, lanes = m.boosting, m.round_lanes
    if held.cursor >= held.stop:
        _begin(m)
    usual, rows = held.sizes[held.output] + 1e-9, held.stop - _oldest(m) + WIDTH
    # Where no target is rare, one block in a few has enough rows to draw from.
    stride = max(int(rows / (LOOKED_AT * m.head.sparseness(m))), 1)
    density, start = held.sample_share * SAMPLED * stride / (rows * 1.5 * usual), held.cursor
    first = start + WIDTH * chance.below(m, stride)
    for row in range(first, min(start + SLICE * stride, held.stop), WIDTH * stride):
        gradient, curvature = _derivatives(m, row, spread(0.0))
        chances = lesser((magnitude(gradient) + 0.5 * usual) * density, 1.0)
        chances = where_less(0.0, curvature, chances, 0.0)
        if held.reach > total(chances):
            held.reach -= total(chances)
            continue
        blocks(lanes)[0, 0], blocks(lanes)[1, 0], blocks(lanes)[2, 0] = gradient, curvature, chances
        reach, count = held.reach, held.sampled
        for lane in range(WIDTH):
            reach -= lanes[2, lane]
            if reach < 0 and count < SAMPLED:
                m.sample_places[count], m.sample_nodes[count] = _block(m, row) * WIDTH + lane, 0
                m.sample_derivatives[count, 0] = lanes[0, lane] / lanes[2, lane]
                m.sample_derivatives[count, 1] = lanes[1, lane] / lanes[2, lane]
                reach, count = reach + 1, count + 1
        held.reach, held.sampled = reach, count
    held.cursor = start + SLICE * stride
    cost = min(SLICE, (held.stop - start) / stride) * 2.0 + 200
    if held.cursor >= held.stop and held.sampled:
        _choose_columns(m)
    return cost


@inlined
def _pair_derivatives(m: Handle) -> None:
    """Put each in units in which no sum of them overflows 32 bits."""
    held, derivatives, gradients, curvatures = m.boosting, m.sample_derivatives, 1e-20, 1e-20
    for i in range(held.sampled):
        gradients, curvatures = gradients + abs(derivatives[i, 0]), curvatures + derivatives[i, 1]
    for lane in range(WIDTH):
        held.pair_units[lane] = (gradients if lane & 1 else curvatures) / (1 << 30)
    gradients, curvatures = (1 << 30) / gradients, (1 << 30) / curvatures
    for i in range(held.sampled):
        high, low = int(derivatives[i, 0] * gradients), int(derivatives[i, 1] * curvatures)
        m.sample_pairs[i] = (high << 32) + low


@inlined
def _choose_columns(m: Handle) -> None:
    held, columns = m.boosting, m.trees.columns
    wanted = min(max(math.ceil(held.tried_share * columns), min(columns, 8)), MOST_TRIED)
    held.tried = 0
    for column in range(columns):
        if chance.uniform(m) * (columns - column) < wanted - held.tried:
            m.tried_columns[held.tried] = column
            held.tried += 1
    _pair_derivatives(m)
    held.depth = min(max(int(math.log2(min(m.trees.rows, RING))) - 4, 1), DEPTH)
    held.stage, held.cursor, held.level, held.gain = BIN, 0, 0, 0.0
    for level in range(DEPTH):
        m.tree_thresholds[level, TREES] = NEVER


@kernel
def _bin(m: Handle) -> float:
    held, places = m.boosting, m.sample_places
    values = m.ring_values[m.tried_columns[held.cursor]]
    thresholds = m.tried_thresholds[held.cursor]
    thresholds[0] = MISSING
    count, last = 1, thresholds[0]
    for _ in range(held.draws):  # a value that is common needs only one threshold
        value, at = values[places[chance.below(m, held.sampled)]], count
        if count == BINS - 1:
            break
        if value == last:
            continue
        while thresholds[at - 1] > value and at > 1:
            at -= 1
        last = value
        if thresholds[at - 1] != value:
            for moved in range(count, at, -1):
                thresholds[moved] = thresholds[moved - 1]
            thresholds[at], count = value, count + 1
    for unused in range(count, BINS):
        thresholds[unused] = NEVER
    lanes, bins = m.round_lanes, m.sample_bins[held.cursor]
    following = m.ring_values[m.tried_columns[min(held.cursor + 1, held.tried - 1)]]
    for first in range(0, held.sampled, WIDTH):
        for lane in range(WIDTH):
            lanes[0, lane] = values[places[first + lane]]
            prefetch(following, places[first + lane])
        tested, even, odd = blocks(lanes)[0, 0], spread(0.0), spread(0.0)
        for pair in range((count + 1) >> 1):
            even += where_less(thresholds[2 * pair], tested, 1.0, 0.0)
            odd += where_less(thresholds[2 * pair + 1], tested, 1.0, 0.0)
        put_byte_block(bins, first // WIDTH, lesser(even + odd, BINS - 1))
    held.cursor += 1
    if held.cursor == held.tried:
        held.stage, held.cursor = SPLIT, 0
    return 4.0 * held.sampled + 600


@kernel
def _split(m: Handle) -> float:
    """Try one column at the current level. Lanes hold each node's curvature and then gradient."""
    held, histogram, sums = m.boosting, m.histogram, blocks(m.running_sums)
    bins, nodes, pairs = m.sample_bins[held.cursor], m.sample_nodes, m.sample_pairs
    shift = max(held.level, 3)
    width, units = 1 << shift >> 3, blocks(held.pair_units)[0]
    used = 1  # bins; a flag has few
    for b in range(BINS // WIDTH):
        used += int(total(where_less(blocks(m.tried_thresholds)[held.cursor, b], NEVER, 1.0, 0.0)))
    used = min(used, BINS)
    for place in range(used << shift):
        histogram[place] = 0
    for i in range(held.sampled):
        histogram[(bins[i] << shift) + nodes[i]] += pairs[i]
    for b in range(width):
        running = spread(0.0)
        for bin in range(used):
            running = sums[bin, b] = running + whole_block(histogram, bin * width + b) * units
    # Sampled sums are noisier than the ring's own, which calls for a larger ridge.
    ridge = held.ridge * max(1.0, math.sqrt(min(m.trees.rows, RING) / SAMPLED))
    is_gradient = positions(0) - swapped(positions(0))
    for bin in range(used - 1):
        gains = spread(0.0)
        for b in range(width):
            left, right = sums[bin, b], sums[used - 1, b] - sums[bin, b]
            gains += left * left / (magnitude(swapped(left)) + ridge)
            gains += right * right / (magnitude(swapped(right)) + ridge)
        gains = where_less(0.0, is_gradient, gains, 0.0)
        if total(gains) > held.gain:
            held.gain, held.best, held.bin = total(gains), held.cursor, bin
    held.cursor += 1
    if held.cursor == held.tried:
        _close_level(m)
    return 1.2 * held.sampled + 300


@inlined
def _close_level(m: Handle) -> None:
    held, level = m.boosting, m.boosting.level
    m.tree_columns[level, TREES] = m.tried_columns[held.best]
    m.tree_thresholds[level, TREES] = m.tried_thresholds[held.best, held.bin]
    for b in range(block_count(held.sampled)):
        bits = where_less(held.bin, byte_block(m.sample_bins[held.best], b), 1 << level, 0.0)
        put_byte_block(m.sample_nodes, b, lesser(byte_block(m.sample_nodes, b) + bits, LEAVES - 1))
    held.cursor, held.gain, held.best = 0, 0.0, 0
    if level + 1 < held.depth:
        held.level += 1
        return
    held.stage, held.cursor = FIT, _oldest(m)
    for leaf in range(LEAVES):
        m.round_leaves[0, leaf] = m.tree_leaves[held.outgoing * LEAVES + leaf]
    for b in range(len(all_blocks(m.leaf_sums))):
        all_blocks(m.leaf_sums)[b] = spread(0.0)


@kernel
def _fit(m: Handle) -> float:
    held, lanes, sums, start = m.boosting, m.round_lanes, m.leaf_sums, m.boosting.cursor
    is_same = m.tree_outputs[held.outgoing] == held.output
    for row in range(start, min(start + SLICE, m.trees.rows), WIDTH):
        b = _block(m, row)
        old = _leaves(m, held.outgoing, b)
        less = pick(m.round_leaves[0], LEAVES, old) if is_same else spread(0.0)
        blocks(lanes)[0, 0], blocks(lanes)[1, 0] = _derivatives(m, row, less)
        put_byte_block(m.ring_leaves[0], b, old)
        put_byte_block(m.ring_leaves[1], b, _leaves(m, TREES, b))
        for lane in range(WIDTH):
            leaf = m.ring_leaves[1, b * WIDTH + lane]
            sums[lane & 3, leaf, 0] += lanes[0, lane]
            sums[lane & 3, leaf, 1] += lanes[1, lane]
    held.cursor = start + SLICE
    if held.cursor >= m.trees.rows:
        _plant(m)
    return 3.0 * min(SLICE, m.trees.rows - start) + 500


@inlined
def _plant(m: Handle) -> None:
    """Put the new tree in place. All fade, and faster if new rows show that they are too bold."""
    held, sums, tree = m.boosting, m.leaf_sums, m.boosting.outgoing
    excess = -held.boldness[0] / (held.boldness[1] + 10)
    held.keep = 1 - min(max(held.fade + 0.1 * excess, 0.0), held.most_fade)
    held.boldness[0], held.boldness[1] = 0.7 * held.boldness[0], 0.7 * held.boldness[1]
    for b in range(TREES * LEAVES // WIDTH):
        blocks(m.tree_leaves)[b] *= held.keep
    for other in range(TREES):
        m.tree_worths[other] *= held.keep**2
    gradient = curvature = worth = 0.0
    for leaf in range(LEAVES):
        for part in range(1, 4):
            sums[0, leaf, 0] += sums[part, leaf, 0]
            sums[0, leaf, 1] += sums[part, leaf, 1]
        gradient, curvature = gradient + sums[0, leaf, 0], curvature + sums[0, leaf, 1]
    shift = min(max(gradient / (curvature + 1), -1.0), 1.0)
    for leaf in range(LEAVES):
        step = (sums[0, leaf, 0] - shift * sums[0, leaf, 1]) / (sums[0, leaf, 1] + held.ridge)
        value = held.rate * min(max(step, -held.longest), held.longest)
        m.round_leaves[1, leaf] = m.tree_leaves[tree * LEAVES + leaf] = value
        worth += value * value * sums[0, leaf, 1]
    for level in range(DEPTH):
        m.tree_columns[level, tree] = m.tree_columns[level, TREES]
        m.tree_thresholds[level, tree] = m.tree_thresholds[level, TREES]
    m.tree_biases[held.output] += shift
    held.bin, m.tree_outputs[tree] = int(m.tree_outputs[tree]), held.output
    m.tree_worths[tree] = worth / min(m.trees.rows, RING)
    held.stage, held.cursor, held.stop, held.grown = APPLY, _oldest(m), m.trees.rows, held.grown + 1


@kernel
def _apply(m: Handle) -> float:
    """Rows that came after the planting were scored by the new trees already."""
    held, leaves, start = m.boosting, m.round_leaves, m.boosting.cursor
    scores, outgoing = blocks(m.ring_scores), held.bin % len(m.ring_scores)
    stop, (least, most) = min(start + SLICE, held.stop), m.head.lone_outputs(m)
    for row in range(start, stop, WIDTH):
        b, is_older = _block(m, row), where_less(positions(0), held.stop - row, 1.0, 0.0)
        scores[outgoing, b] -= pick(leaves[0], LEAVES, byte_block(m.ring_leaves[0], b)) * is_older
        for output in range(least, most):
            scores[output, b] *= where_less(0.0, is_older, held.keep, 1.0)
        scores[held.output, b] += (
            pick(leaves[1], LEAVES, byte_block(m.ring_leaves[1], b)) * is_older
        )
    held.cursor = stop
    if held.cursor >= held.stop:
        held.stage = SAMPLE
    return 1.0 * (stop - start) + 100


@kernel
def restate(m: Handle, shift: float, stretch: float) -> None:
    """Follow a move of the target's units. A tree that is half grown is given up."""
    held = m.boosting
    m.tree_biases[0] = (m.tree_biases[0] - shift) / stretch
    for leaf in range(TREES * LEAVES):
        m.tree_leaves[leaf] /= stretch
    for leaf in range(LEAVES):
        m.round_leaves[0, leaf] /= stretch
        m.round_leaves[1, leaf] /= stretch
    for tree in range(TREES):
        m.tree_worths[tree] /= stretch**2
    if held.stage != APPLY:
        held.stage, held.cursor = SAMPLE, held.stop
