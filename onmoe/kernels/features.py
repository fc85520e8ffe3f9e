"""Which features the model tracks: finding, admitting, promoting and evicting them.

A feature is a flag (a category, a word, a 0/1 column), for which zero is the same as absent,
until it shows two different values other than zero. From then on it is numeric.
"""

import math
from typing import Any

import numpy as np

from onmoe.kernels import chance, memory, net, scale
from onmoe.kernels.compiler import inlined, kernel
from onmoe.kernels.handle import Handle
from onmoe.kernels.lanes import blocks, spread, total
from onmoe.kernels.layout import (
    BINNED_FEATURES,
    BINS,
    CONCEPT_NET,
    CURVED_FEATURES,
    DOOR,
    KNOTS,
    MAX_FEATURES,
    OPEN_FEATURES,
    STUDENT_NET,
    TRACKER_NET,
    VIEW,
)

Feature = Any
TOLERANCE = 16.0  # of the mean z^2, before a settled scale moves
BIN_GAIN = 6.0
INITIAL_FLAG = 0.9
LEAST_RELEVANCE, MOST_RELEVANCE = 0.08, 8.0
PROMOTION_ROWS = 32.0  # the most that a feature's life as a flag counts for in its scale
FIRST_RATING = 50  # rows


@inlined
def _bucket(m: Handle, key: int) -> int:
    return (key >> 1) & (len(m.buckets) - 1)


@inlined
def find(m: Handle, key: int) -> int:
    """The feature's slot, or -1. `buckets` and `chain` hold slots plus one."""
    slot = m.buckets[_bucket(m, key)] - 1
    while slot >= 0 and m.features[slot].key != key:
        slot = m.chain[slot] - 1
    return slot


@kernel
def enlist(m: Handle, slot: int) -> None:
    bucket = _bucket(m, m.features[slot].key)
    m.chain[slot], m.buckets[bucket] = m.buckets[bucket], slot + 1


@inlined
def shows_number(feature: Feature, value: float) -> bool:
    """Whether a flag's value differs from its usual one by more than rounding."""
    differs = abs(value - feature.first) > 1e-14 * abs(value)
    return not feature.numeric and value != 0 and feature.first != 0 and differs


@inlined
def needs_dim(m: Handle, feature: Feature, value: float) -> bool:
    """Whether it is not in the view yet, though it has been seen to vary."""
    if feature.dim != 0 or not m.core.memory:
        return False
    return shows_number(feature, value) or (value != 0 and 0 < feature.hits < m.core.learned)


@inlined
def _suits_bins(feature: Feature) -> bool:
    """A column of whole amounts that are mostly zero, such as fees, repeats its exact values."""
    return feature.zeros > 2 * feature.hits and feature.first == np.floor(feature.first)


@kernel
def plan_room(m: Handle) -> None:
    """State the most that `settle` can add for the current row."""
    core, wanted = m.core, m.work.wanted
    unknown = promoted = binned = viewed = 0
    for i in range(m.work.count):
        if m.slots[i] < 0:
            unknown += 1
        else:
            feature, value = m.features[m.slots[i]], m.row[i].value
            promoted += shows_number(feature, value)
            binned += shows_number(feature, value) and _suits_bins(feature)
            viewed += needs_dim(m, feature, value)
    wanted.features = min(core.features + unknown, MAX_FEATURES)
    hats = KNOTS * min(promoted, CURVED_FEATURES - core.curved)
    bins = BINS * min(binned, BINNED_FEATURES - core.binned)
    wanted.weight_rows = core.weight_rows + wanted.features - core.features + promoted + hats + bins
    wanted.dims = min(core.viewed + viewed, VIEW)


@kernel
def settle(m: Handle) -> bool:
    """Promote and admit the current row's features; return whether that changes its encoding."""
    changed = False
    for i in range(m.work.count):
        if m.slots[i] >= 0:
            feature, value = m.features[m.slots[i]], m.row[i].value
            viewed, promoted = needs_dim(m, feature, value), shows_number(feature, value)
            if promoted:
                _promote(m, feature)
            if viewed:
                _enter_view(m, feature)
            changed |= viewed or promoted
    for i in range(m.work.count):
        if m.slots[i] < 0 and _is_welcome(m, m.row[i].key):
            m.slots[i] = _admit(m, m.row[i].key)
            changed = True
    return changed


@kernel
def observe(m: Handle, attentive: bool) -> None:
    """Update the statistics of the current row's features."""
    features, row, slots, warm_up = m.features, m.row, m.slots, m.tuning.warm_up
    for i in range(m.work.count):
        if slots[i] < 0 or features[slots[i]].key != row[i].key:
            continue
        feature, value = features[slots[i]], row[i].value
        if feature.numeric:
            feature.hits += 1
            watched = attentive or not scale.is_calm(feature.scale, warm_up)
            if (
                watched
                and scale.observe(feature.scale, value, warm_up, TOLERANCE)
                and feature.knots
            ):
                memory.disown(m, slots[i])
        elif value == 0:
            feature.zeros += 1
        else:
            feature.hits += 1
            feature.first = value


@kernel
def rate_one(m: Handle) -> None:
    """Rate a feature of the current row by how far its weights have grown.

    A relevant feature learns faster and counts for more in the search for neighbours.
    """
    core, count = m.core, m.work.count
    slot = m.slots[chance.below(m, count)] if count and core.learned >= FIRST_RATING else -1
    if slot < 0 or not m.features[slot].numeric:
        return
    feature = m.features[slot]
    rows = blocks(m.weights[CONCEPT_NET + core.concept if core.memory else TRACKER_NET])
    squares, per_knot = spread(0.0), 1 / max(feature.knots, 1)
    for b in range(rows.shape[1]):
        hats, hat_squares = spread(0.0), spread(0.0)
        for knot in range(feature.knots):
            hat = rows[feature.value_row + 1 + knot, b]
            hats, hat_squares = hats + hat, hat_squares + hat * hat
        variance = (hat_squares - hats * hats * per_knot) * per_knot
        slope = rows[feature.value_row, b]
        squares += slope * slope + variance * m.tuning.hat_relevance
    strength = max(total(squares), 0.0) + 1e-9
    rated = min(core.learned - FIRST_RATING + 1, 4 * count) if core.mean_strength else 1
    core.mean_strength += (strength - core.mean_strength) / rated
    ratio = strength / core.mean_strength
    _set_relevance(m, feature, min(max(ratio, LEAST_RELEVANCE), MOST_RELEVANCE))
    if feature.dim > 0 and core.viewed <= VIEW:
        m.metric[feature.dim - 1] = ratio**0.8
        m.local_gains[feature.dim] = feature.relevance


@kernel
def _set_relevance(m: Handle, feature: Feature, relevance: float) -> None:
    feature.relevance = m.gains[feature.value_row] = relevance
    for knot in range(feature.knots):
        m.gains[feature.value_row + 1 + knot] = relevance * m.tuning.hat_gain


@kernel
def _is_welcome(m: Handle, key: int) -> bool:
    """Once features are many, one must come twice, so that IDs never take a slot."""
    if m.core.features < OPEN_FEATURES:
        return True
    place, mark = (key >> 1) & (DOOR - 1), np.uint32(key >> 17)
    known, m.door[place] = m.door[place] == mark, mark
    return known


@kernel
def _admit(m: Handle, key: int) -> int:
    core = m.core
    if core.features < MAX_FEATURES:
        slot = core.features
        m.features[slot].flag_row = core.weight_rows
        core.features += 1
        core.weight_rows += 1
    else:
        slot = _evict(m)
    feature = m.features[slot]
    feature.key = key
    feature.hits = feature.zeros = feature.first = 0.0
    feature.numeric = feature.dim = 0
    enlist(m, slot)
    m.gains[feature.flag_row] = 1.0
    _initialise(m, feature.flag_row, key, INITIAL_FLAG)
    return slot


@kernel
def _evict(m: Handle) -> int:
    """Free the rarest of the next few slots. Rare ones age, so a dead vocabulary goes too."""
    features, core, victim = m.features, m.core, -1
    for _ in range(8):
        slot = core.eviction_hand = (core.eviction_hand + 1) % MAX_FEATURES
        if victim < 0 or features[slot].hits < features[victim].hits:
            victim = slot
        if features[slot].hits < 1e-3 * core.learned:
            features[slot].hits *= 0.5
    links, place = m.buckets, _bucket(m, features[victim].key)
    while links[place] != victim + 1:
        links, place = m.chain, links[place] - 1
    links[place] = m.chain[victim]
    return victim


@kernel
def _promote(m: Handle, feature: Feature) -> None:
    core, share = m.core, feature.hits / (feature.zeros + feature.hits)
    suits_bins = _suits_bins(feature) and core.binned < BINNED_FEATURES
    feature.numeric, feature.hits = 1, feature.zeros + feature.hits
    # The values so far, all zero or `first`, count as a few rows.
    scale.reset(feature.scale)
    feature.scale.count = min(max(feature.hits, 1.0), PROMOTION_ROWS)
    feature.scale.center = feature.scale.low = feature.scale.high = feature.first * share
    feature.scale.variance = feature.first**2 * share * (1 - share)
    if feature.value_row == 0:
        common = feature.hits > 0.25 * core.learned or core.features < 2 * CURVED_FEATURES
        if common and core.curved < CURVED_FEATURES:
            feature.knots, feature.binned = KNOTS, suits_bins
            core.curved += 1
            core.binned += suits_bins
        feature.value_row = core.weight_rows
        core.weight_rows += 1 + feature.knots + BINS * feature.binned
    _initialise(m, feature.value_row, feature.key + 1, m.tuning.initial_value)
    for row in range(feature.knots + BINS * feature.binned):
        _initialise(m, feature.value_row + 1 + row, 0, 0.0)
        m.gains[feature.value_row + 1 + row] = BIN_GAIN
    _set_relevance(m, feature, 1.0)


@kernel
def _initialise(m: Handle, row: int, salt: int, deviation: float) -> None:
    for n in range(CONCEPT_NET + m.core.concepts if m.core.memory else 1):
        # Concepts are averages of the student, so they start as it does.
        net.initialise(
            m, m.weights[n, row], salt + 2 * min(n, STUDENT_NET), deviation * _novelty(m)
        )


@inlined
def _novelty(m: Handle) -> float:
    """Random weights break symmetry early on; later they would only disturb what was learned."""
    return 1 / math.sqrt((1 + m.work.count) * (1 + m.core.learned / 200))


@kernel
def _enter_view(m: Handle, feature: Feature) -> None:
    """Give it a dimension of the gates. When they run out it shares one, as in a count sketch."""
    core, turn = m.core, m.core.viewed
    core.viewed += 1
    if turn >= VIEW:
        dim = turn % VIEW if feature.numeric else VIEW - 1 - turn % (VIEW // 2)
        feature.dim = (1 + dim) * (1 if feature.key & 2 else -1)
        m.metric[dim] = m.local_gains[1 + dim] = 1.0
        return
    feature.dim = core.dims = turn + 1
    m.view_keys[turn] = feature.key
    m.metric[turn] = m.local_gains[1 + turn] = 1.0
    deviation = m.tuning.initial_value * _novelty(m)
    for e in range(core.experts):
        net.initialise(m, m.local_weights[e, 1 + turn], feature.key - 1, deviation)
