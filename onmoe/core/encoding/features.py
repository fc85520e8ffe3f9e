"""Which features the model tracks: admitting, promoting, rescaling and evicting them.

A feature is a flag (a category, a word, a 0/1 column), for which zero is the same as absent,
until it shows two different values other than zero. From then on it is numeric.
"""

import math

import numpy as np

from onmoe.core import chance, changes, index
from onmoe.core.encoding import scale
from onmoe.core.parts import (
    Arrays,
    ByHead,
    Growth,
    Record,
    need,
    record,
    require,
    saved,
    scratch,
    within,
)
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle
from onmoe.jit.lanes import blocks, spread, total

MAX_FEATURES = 1 << 17  # tracked at once; beyond it the rarest make way
MAX_WEIGHTS = 1 << 23  # of one net, beyond which they do so too
OPEN_FEATURES = 1 << 12  # beyond it a feature must be seen twice to be tracked
SEEN_ONCE = 1 << 16  # features remembered for that
CURVED_FEATURES = 128  # numeric features that get hat functions
KNOTS = 48  # hat functions of one feature
BINNED_FEATURES, BINS, BIN_GAIN = 8, 128, 6.0  # of them, those whose exact values get weights
VIEW = 32  # dimensions of the gates
MAX_DERIVED = 192  # values that the model adds to a row

# Where a feature comes from.
GIVEN, CALENDAR, DERIVED = range(3)
FREE_ROWS = 24  # a scale this young moves without anything being restated
ATTENTIVE_ROWS = 2000  # after them, a calm scale looks at one row in four
FAR = 7.0  # standard deviations
PROMOTION_ROWS = 32.0  # the most that a feature's life as a flag counts for in its scale
LEAST_RELEVANCE, MOST_RELEVANCE = 0.08, 8.0
FIRST_RATING = 50  # rows

FEATURE = record(
    key="i8",
    hits="f8",  # rows in which it was present
    flag_row="u4",
    value_row="u4",  # 0 for none
    relevance="f4",
    numeric="i1",
    knots="i1",  # hat rows that follow value_row
    binned="i1",  # BINS more rows follow those
    dim="i1",  # 1 + its dimension of the view, negated if it enters negated; 0 for none
    origin="i1",
    gap=("i1", 7),
    first="f8",  # its one value other than zero, while a flag
    scale=scale.SCALE,
    zeros="f8",  # rows in which it was zero, while a flag
    contrast="f8",  # sum of the standardised targets of its rows, while a flag
    column="i8",
    widened_at="i8",  # the row at which its scale last grew
    spare=("i1", 36),  # so that all that encoding reads, down to `scale.inverse`, is one cache line
)
VALUE = record(slot="i4", value="f8")
STATE = {
    "count": "i8",
    "curved": "i8",
    "binned": "i8",
    "viewed": "i8",
    "dims": "i8",
    "input_rows": "i8",
    "eviction_hand": "i8",
    "mean_contrast": "f8",
    "contrast_variance": "f8",
}
SETTINGS = {
    "hat_gain": ByHead(2.2, 1.0),  # how much faster hats learn than the value itself
    "hat_relevance": ByHead(1.2, 0.65),
    "initial_value": ByHead(0.42, 0.21),  # standard deviations of initial weights
    "initial_flag": 0.9,
    "least_derived": 0.02,  # variance of a derived value, which is of size one by design
    "slack": 3.0,  # how much further the units of a settled scale may lag behind it
    "sorted_relevance": ByHead(7.0, 3.0),
    "metric_power": ByHead(0.5, 0.8),
    "sorted_metric": ByHead(-0.25, -0.3),
    "least_viewed": 0.01,  # the share of rows that a flag in the view must have had
    "telling": 12.0,  # the chi-square with the target at which a flag enters the view
}
WORK = {
    "values": "i8",
    "height_offset": "f8",  # while a scale moves: old height = offset + factor * new height
    "height_factor": "f8",
    "unsettled": "i8",  # learning the row may admit or promote a feature
}


def most_values(sizes: Arrays) -> int:
    return sizes.cells + CURVED_FEATURES + 2 * MAX_DERIVED


ARRAYS = {
    "tracked": saved(FEATURE, "features"),
    "seen_once": saved("u4", lambda s: SEEN_ONCE * (s.features > OPEN_FEATURES)),
    "view_slots": saved("i4", VIEW),
    "curved_slots": saved("i4", CURVED_FEATURES),
    "metric": saved("f4", VIEW),
    "gains": saved("f4", "input_rows"),
    "feature_index": scratch("i4", lambda s: index.length(s.features, 8)),
    "values": scratch(VALUE, most_values),
    "newcomers": scratch(record(key="i8", column="i8", origin="i8"), most_values),
}
GROWS = {
    "features": Growth(64, 4, doubles=True, most=MAX_FEATURES),
    "input_rows": Growth(64, 2, large=1 << 14),
    "dims": Growth(0, 2, most=VIEW),
}
BIAS_GAIN = 0.6


def start(a: Arrays, _: np.random.Generator) -> None:
    a.features["input_rows"], a.gains[0] = 1, BIAS_GAIN


def check(a: Arrays) -> None:
    counts = a.features
    within("the count of features", counts["count"], 0, min(len(a.tracked), MAX_FEATURES))
    within("the count of inputs", counts["input_rows"], 1, len(a.gains))
    within("the count of curved features", counts["curved"], 0, CURVED_FEATURES)
    within("the count of viewed features", counts["viewed"], 0)
    viewed = min(counts["viewed"], VIEW)
    within("the count of dimensions", counts["dims"], viewed, min(viewed, a.sizes.dims))
    within("the next eviction", counts["eviction_hand"], 0, MAX_FEATURES)
    within(
        "a dimension's feature", np.r_[a.view_slots, a.curved_slots], 0, max(counts["count"] - 1, 0)
    )
    used, unused = a.tracked[: counts["count"]], a.tracked[counts["count"] :]
    require(
        (unused["value_row"] == 0) & (unused["knots"] | unused["binned"] == 0),
        "a free feature slot is in use",
    )
    require(np.isin(used["knots"], (0, KNOTS)), "hats are miscounted")
    require(len(np.unique(used["key"])) == len(used), "a feature is there twice")
    within("a feature's bins", used["binned"], 0, used["knots"] > 0)
    within("the count of binned features", counts["binned"], used["binned"].sum(), BINNED_FEATURES)
    last_rows = used["value_row"] + used["knots"].astype(int) + BINS * used["binned"].astype(int)
    for rows in used["flag_row"], last_rows:
        within("a feature's row", rows, 0, counts["input_rows"] - 1)
    within("a feature's dimension", used["dim"], -counts["dims"], counts["dims"])
    within("a feature's count", np.r_[used["hits"], used["zeros"]], 0, np.inf)


@inlined
def add_value(m: Handle, count: int, key: int, value: float, column: int, origin: int) -> int:
    """Put a value after the `count` that the current row has."""
    return add_found(
        m, count, index.find(m.tracked, m.feature_index, key), key, value, column, origin
    )


@inlined
def add_found(
    m: Handle, count: int, slot: int, key: int, value: float, column: int, origin: int
) -> int:
    """The same, for a feature whose slot has been looked up."""
    m.values[count].slot, m.values[count].value = slot, value
    if slot < 0:
        newcomer = m.newcomers[count]
        newcomer.key, newcomer.column, newcomer.origin = key, column, origin
        m.work.unsettled = True
    elif not m.tracked[slot].numeric and value != 0:
        feature = m.tracked[slot]
        m.work.unsettled |= _shows_number(feature, value) or _needs_dim(m, feature, value)
    return count + 1


@kernel
def add_zeros(m: Handle, count: int) -> int:
    """Add the common numbers that a sparse row leaves out. A rare one's presence says as much."""
    for slot in m.curved_slots[: m.features.curved]:
        feature, low, high = m.tracked[slot], 0, m.work.cells
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if m.cells[middle].key < feature.key else (low, middle)
        is_given = low < m.work.cells and m.cells[low].key == feature.key
        if not is_given and feature.origin == GIVEN and feature.hits > 0.1 * m.core.learned:
            m.values[count].slot, m.values[count].value = slot, 0.0
            count += 1
    return count


@inlined
def _shows_number(feature: Record, value: float) -> bool:
    """Whether a flag's value differs from its usual one by more than rounding."""
    differs = abs(value - feature.first) > 1e-14 * abs(value)
    return not feature.numeric and value != 0 and feature.first != 0 and differs


@inlined
def _suits_bins(feature: Record) -> bool:
    """A column of whole amounts that are mostly zero, such as fees, repeats its exact values."""
    return feature.zeros > 2 * feature.hits and feature.first == np.floor(feature.first)


@inlined
def _needs_dim(m: Handle, feature: Record, value: float) -> bool:
    """Whether it is not in the view yet, though it is a number or says something of the target.

    Flags that say nothing would drown the distances between rows, and rare ones only add cost.
    """
    if feature.dim != 0 or not len(m.memory_rows) or feature.origin == DERIVED:
        return False
    chance_alone = m.features.contrast_variance * feature.hits
    telling = feature.contrast**2 > m.features.telling * chance_alone and value != 0
    least = max(3.0, m.features.least_viewed * m.core.learned)
    return _shows_number(feature, value) or (telling and least < feature.hits < m.core.learned)


@inlined
def _most(m: Handle) -> int:
    """With many classes a feature takes more room, so fewer are tracked."""
    return min(max(MAX_WEIGHTS // len(m.gradient), OPEN_FEATURES), MAX_FEATURES)


@kernel
def plan_room(m: Handle) -> None:
    """Ask for the most that `settle` can add for the current row."""
    counts, wanted = m.features, m.wanted
    unknown = promoted = binned = viewed = 0
    for i in range(m.work.values):
        slot, value = m.values[i].slot, m.values[i].value
        if slot < 0:
            unknown += 1
        else:
            promoted += _shows_number(m.tracked[slot], value)
            binned += _shows_number(m.tracked[slot], value) and _suits_bins(m.tracked[slot])
            viewed += _needs_dim(m, m.tracked[slot], value)
    unknown = max(min(unknown, _most(m) - counts.count), 0)
    wanted.features = need(m, counts.count + unknown, len(m.tracked))
    hats = KNOTS * min(promoted, CURVED_FEATURES - counts.curved)
    bins = BINS * min(binned, BINNED_FEATURES - counts.binned)
    rows = counts.input_rows + unknown + promoted + hats + bins
    wanted.input_rows = need(m, rows, len(m.gains))
    wanted.dims = need(
        m, min(counts.viewed + viewed, VIEW), len(m.points[0]) - 1 if viewed else VIEW
    )


@kernel
def settle(m: Handle) -> bool:
    """Promote and admit the current row's features; return whether that changes its encoding."""
    changed, values = False, m.values
    for i in range(m.work.values):
        if values[i].slot >= 0:
            feature, value = m.tracked[values[i].slot], values[i].value
            viewed, promoted = _needs_dim(m, feature, value), _shows_number(feature, value)
            if promoted:
                _promote(m, values[i].slot)
            if viewed:
                _enter_view(m, values[i].slot)
            changed |= viewed or promoted
    for i in range(m.work.values):
        if values[i].slot < 0 and _is_welcome(m, m.newcomers[i].key):
            values[i].slot = _admit(m, m.newcomers[i])
            changed = True
    return changed


@kernel
def observe(m: Handle, contrast: float, may_restart: bool) -> bool:
    """Update the statistics of the current row's features; return whether any units changed."""
    counts, tracked, values, changed = m.features, m.tracked, m.values, False
    rate, contrast = 1 / min(m.core.learned + 1, ATTENTIVE_ROWS), contrast - counts.mean_contrast
    counts.mean_contrast += rate * contrast
    counts.contrast_variance += rate * (contrast * contrast - counts.contrast_variance)
    attentive = chance.uniform(m) < 0.25
    for i in range(m.work.values):
        slot, value = values[i].slot, values[i].value
        if slot < 0:
            continue
        feature = tracked[slot]
        if feature.numeric:
            feature.hits += 1
            units = feature.scale
            if attentive or units.count < ATTENTIVE_ROWS or units.far or units.turns > 3:
                is_derived = feature.origin == DERIVED
                outcome = scale.observe(
                    units,
                    value,
                    scale.WINSOR,
                    FAR,
                    may_restart and not is_derived,
                    counts.least_derived * is_derived,
                    counts.slack if units.count > 500 else 1.0,
                )
                if outcome != scale.STEADY:
                    changed |= _rescale(m, slot, outcome)
        elif value == 0:
            feature.zeros += 1
        else:
            feature.hits += 1
            feature.first = value
            feature.contrast += contrast
    return changed


@kernel
def _rescale(m: Handle, slot: int, outcome: int) -> bool:
    feature = m.tracked[slot]
    spreads = feature.scale.inverse > 0
    shift, stretch = scale.follow(feature.scale)
    if outcome == scale.RESTARTED and feature.knots:
        changes.note(m, changes.RESCALED, feature.column)
        m.memory.usable_from = m.core.learned
    elif stretch > 0 and feature.scale.count > FREE_ROWS:
        m.work.height_offset, m.work.height_factor = scale.line_between_heights(
            feature.scale, shift, stretch, m.inputs.knee
        )
        m.members.move_input(m, slot, shift, stretch)
        feature.widened_at = m.core.learned if stretch > 1.05 else feature.widened_at
    return spreads or feature.scale.inverse > 0


@inlined
def own_dim(m: Handle, slot: int) -> int:
    """The dimension of the view that was made for this feature, or -1."""
    dim = m.tracked[slot].dim - 1
    return dim if dim >= 0 and m.view_slots[dim] == slot else -1


@inlined
def _is_widening(m: Handle, feature: Record) -> bool:
    """Whether its range has grown in the later half of the stream, as a counter's does."""
    return max(m.core.learned, 500) < 2 * feature.widened_at


@kernel
def rate_one(m: Handle, weights: np.ndarray, mean_strength: float) -> float:
    """Rate a feature of the current row by how far a net's weights for it have grown.

    A relevant feature learns faster and counts for more in the search for neighbours.
    Returns the new mean strength of that net's features.
    """
    learned, count = m.core.learned, m.work.values
    slot = m.values[chance.below(m, count)].slot if count and learned >= FIRST_RATING else -1
    if slot < 0 or not m.tracked[slot].numeric:
        return mean_strength
    feature, rows = m.tracked[slot], blocks(weights)
    squares, per_knot = spread(0.0), 1 / max(feature.knots, 1)
    for b in range(rows.shape[1]):
        hats, hat_squares = spread(0.0), spread(0.0)
        for knot in range(feature.knots):
            hat = rows[feature.value_row + 1 + knot, b]
            hats, hat_squares = hats + hat, hat_squares + hat * hat
        variance = (hat_squares - hats * hats * per_knot) * per_knot
        slope = rows[feature.value_row, b]
        squares += slope * slope + variance * m.features.hat_relevance
    strength = max(total(squares), 0.0) + 1e-9
    # The weights of a feature whose range keeps growing grow with it, whatever it does.
    if _is_widening(m, feature):
        most = 1 + m.features.sorted_relevance * m.coverage.sortedness
        ratio = min(max(strength / (mean_strength + 1e-9), 1.0), most)
    else:
        rated = min(learned - FIRST_RATING + 1, 4 * count) if mean_strength else 1
        mean_strength += (strength - mean_strength) / rated
        ratio = strength / mean_strength
    _set_relevance(m, feature, min(max(ratio, LEAST_RELEVANCE), MOST_RELEVANCE))
    if feature.dim > 0 and m.features.viewed <= VIEW:
        m.metric[feature.dim - 1] = ratio ** (
            m.features.metric_power + m.features.sorted_metric * m.coverage.sortedness
        )
    return mean_strength


@kernel
def _set_relevance(m: Handle, feature: Record, relevance: float) -> None:
    feature.relevance = m.gains[feature.value_row] = relevance
    for knot in range(feature.knots):
        m.gains[feature.value_row + 1 + knot] = relevance * m.features.hat_gain


@inlined
def _is_welcome(m: Handle, key: int) -> bool:
    """Once features are many, one must come twice, so that IDs never take a slot."""
    if index.find(m.tracked, m.feature_index, key) >= 0:  # it is in this row twice
        return False
    if m.features.count < OPEN_FEATURES or not len(m.seen_once):
        return True
    place, mark = (key >> 1) & (SEEN_ONCE - 1), (key >> 17) & 0xFFFFFFFF
    known, m.seen_once[place] = m.seen_once[place] == mark, mark
    return known


@inlined
def _admit(m: Handle, newcomer: Record) -> int:
    counts = m.features
    if counts.count < _most(m):
        slot = counts.count
        m.tracked[slot].flag_row = counts.input_rows
        counts.count += 1
        counts.input_rows += 1
    else:
        slot = _evict(m)
    feature = m.tracked[slot]
    feature.key, feature.column, feature.origin = newcomer.key, newcomer.column, newcomer.origin
    feature.hits = feature.zeros = feature.first = feature.contrast = 0.0
    feature.numeric = feature.dim = feature.widened_at = 0
    index.add(m.tracked, m.feature_index, slot)
    m.gains[feature.flag_row] = 1.0
    m.members.reset_input(m, feature.flag_row, feature.key, counts.initial_flag * _youth(m))
    return slot


@inlined
def _evict(m: Handle) -> int:
    """Free the rarest of a few slots that lie far apart. The others age a little.

    So a dead vocabulary goes in the end, but no crowd of rare features ousts a frequent one soon.
    """
    tracked, counts, victim, stride = m.tracked, m.features, -1, m.features.count // 8
    for turn in range(8):
        slot = (counts.eviction_hand + turn * stride) % counts.count
        if victim < 0 or tracked[slot].hits < tracked[victim].hits:
            victim = slot
    for turn in range(8):
        other = tracked[(counts.eviction_hand + turn * stride) % counts.count]
        other.hits = (
            max(other.hits - 0.25, 0.0) if other.hits < 1e-3 * m.core.learned else other.hits
        )
    counts.eviction_hand = (counts.eviction_hand + 1) % counts.count
    index.remove(tracked, m.feature_index, victim)
    for i in range(m.work.values):
        if m.values[i].slot == victim:
            m.values[i].slot, m.newcomers[i].key = -1, m.tracked[0].key
    return victim


@inlined
def _promote(m: Handle, slot: int) -> None:
    feature = m.tracked[slot]
    counts, share = m.features, feature.hits / max(feature.zeros + feature.hits, 1.0)
    suits_bins = _suits_bins(feature) and counts.binned < BINNED_FEATURES
    feature.numeric, feature.hits = 1, feature.zeros + feature.hits
    # The values so far, all zero or `first`, count as a few rows.
    units = feature.scale
    scale.reset(units)
    units.count = min(max(feature.hits, 1.0), PROMOTION_ROWS)
    units.center = units.mean = units.low = units.high = feature.first * share
    units.variance = feature.first**2 * share * (1 - share)
    if feature.value_row == 0:
        common = feature.hits > 0.25 * m.core.learned or counts.count < 2 * CURVED_FEATURES
        if common and counts.curved < CURVED_FEATURES and feature.origin != DERIVED:
            feature.knots, m.curved_slots[counts.curved] = KNOTS, slot
            feature.binned = suits_bins
            counts.curved, counts.binned = counts.curved + 1, counts.binned + suits_bins
        feature.value_row = counts.input_rows
        counts.input_rows += 1 + feature.knots + BINS * feature.binned
    for row in range(1 + feature.knots + BINS * feature.binned):
        m.gains[feature.value_row + row] = BIN_GAIN  # the value's and the hats' are set below
        deviation = counts.initial_value * _youth(m) if row == 0 else 0.0
        m.members.reset_input(m, feature.value_row + row, feature.key + 1, deviation)
    _set_relevance(m, feature, 1.0)


@inlined
def _youth(m: Handle) -> float:
    """Random weights break symmetry early on; later they would only disturb what was learned."""
    return 1 / math.sqrt((1 + m.work.values) * (1 + m.core.learned / 200))


@inlined
def _enter_view(m: Handle, slot: int) -> None:
    """Give it a dimension of the gates. When they run out it shares one, as in a count sketch."""
    feature, turn = m.tracked[slot], m.features.viewed
    m.features.viewed += 1
    m.work.renamed |= turn < VIEW
    if turn >= VIEW:
        dim = turn % VIEW if feature.numeric else VIEW - 1 - turn % (VIEW // 2)
        feature.dim = (1 + dim) * (1 if feature.key & 2 else -1)
    else:
        dim, m.view_slots[turn] = turn, slot
        feature.dim = m.features.dims = turn + 1
    m.metric[dim] = 1.0
