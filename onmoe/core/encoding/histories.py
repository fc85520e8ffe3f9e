"""What has been seen of each value of each key, and of the whole stream, up to now.

With s the target as one number (`head.signal`), e its error when served, and n a value's labels:

    mean  += (s - mean) * max(rate, 1 / (n + 1)),  starting from the stream's mean
    error += (e - error) * rate

A row is given these as inputs when it is served, and is learned with the very same ones.
"""

import math

import numpy as np

from onmoe.core import index
from onmoe.core.encoding import derived, features, keys, row
from onmoe.core.parts import Arrays, Growth, need, record, saved, scratch, within
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle
from onmoe.jit.lanes import blocks, log, spread

MAX_HISTORIES = 1 << 21  # beyond it the rarest make way
NEVER = 1e10  # seconds
NUMBERS = 2  # columns that are set against each key's usual value
NUMBERS_CHOSEN_AT = 1024  # rows
# A key's facts. Those from LABELS to RARITY_AGE are logarithms.
LAST, FAST, SLOW, ERROR, LABELS, IDLE, LABEL_AGE, RARITY_AGE = range(8)
LAST_CLASS, USUAL_CLASS, RATIO = range(8, 11)
RECENT_RATE, LONG_RATE = 0.05, 0.0005  # of the stream's means

HISTORY = record(
    key="i8",
    seen_at="f8",
    rows="f4",
    labels="f4",
    label_age="f4",  # how long before `seen_at` its last label came, and its last rare one
    rarity_age="f4",
    means=("f4", 4),  # LAST to ERROR
    usual=("f4", NUMBERS),
    last_class="i2",
    usual_class="i2",
    lead="f4",  # of the usual class over all others, as in a majority vote
)
STATE = {
    "count": "i8",
    "eviction_hand": "i8",
    "labels": "f8",
    "recent_mean": "f4",  # these two are the stream's facts
    "recent_error": "f4",
    "mean": "f4",
    # signal = offset + factor * what is stored, so that a move of the target's scale is one step
    "offset": "f8",
    "factor": "f8",
    "number_keys": ("i8", NUMBERS),
    "numbers": "i8",
    "declared": ("i8", derived.MAX_KEYS),  # a bit for each fact of each key
}
SETTINGS = {
    "fast_rate": 0.15,
    "slow_rate": 0.003,
    "error_rate": 0.07,
    "usual_rate": 0.05,
}
ARRAYS = {
    "value_histories": saved(HISTORY, "histories"),
    "history_index": scratch("i4", lambda s: index.length(s.histories, 2)),
    "row_numbers": scratch("f4", NUMBERS),
}
GROWS = {"histories": Growth(2 * derived.MAX_KEYS, 8, most=MAX_HISTORIES, large=1 << 17)}


def start(a: Arrays, _: np.random.Generator) -> None:
    a.histories["factor"] = 1.0


def check(a: Arrays) -> None:
    most = len(a.value_histories) - derived.MAX_KEYS * (len(a.value_histories) < MAX_HISTORIES)
    within("the count of histories", a.histories["count"], 0, most)
    within("the next history to go", a.histories["eviction_hand"], 0, MAX_HISTORIES - 1)
    within("the count of compared numbers", a.histories["numbers"], 0, NUMBERS)


@inlined
def _as_input(m: Handle, stored: float) -> float:
    return m.head.as_input(m, m.histories.offset + m.histories.factor * stored)


@kernel
def recall(m: Handle) -> None:
    """Write the facts of the current row, whose keys have been identified."""
    stream, facts = m.histories, m.facts
    # Until events time out, only the labels that come early are known.
    is_known = stream.labels > 0 and (m.core.learned > 100 or not m.clock.has_timeout_label)
    facts[derived.STREAM, 0] = _as_input(m, stream.recent_mean) if is_known else math.nan
    facts[derived.STREAM, 1] = stream.recent_error * stream.factor * 4 if is_known else math.nan
    row.find_numbers(m, m.histories.number_keys, m.histories.numbers, m.row_numbers)
    for k in range(m.keys.count):
        identity, own = m.identities[m.chosen[k]], facts[derived.KEYS + k]
        place = index.find(m.value_histories, m.history_index, identity) if identity else -1
        blocks(own)[0] = spread(math.nan)
        if place < 0:
            own[LABELS] = 0.0 if identity else math.nan
            continue
        history = m.value_histories[place]
        own[LABELS] = min(history.labels, 200.0)
        own[IDLE] = max(m.work.time - history.seen_at, 0.0) if m.work.time == m.work.time else 0.0
        own[LABEL_AGE], own[RARITY_AGE] = (
            max(own[IDLE] + history.label_age, 0.0),
            max(own[IDLE] + history.rarity_age, 0.0),
        )
        blocks(own)[0] = log(blocks(own)[0] + 1.0)
        for lane in range(LAST_CLASS, RATIO + NUMBERS):
            own[lane] = math.nan
        for lane in range(LABELS):
            own[lane] = _as_input(m, history.means[lane]) if history.labels else math.nan
        if history.labels:
            own[ERROR] = history.means[ERROR] * stream.factor * 4
            own[LAST_CLASS] = history.last_class * derived.LABEL_STEP
            own[USUAL_CLASS] = history.usual_class * derived.LABEL_STEP
        if m.coverage.sortedness > 0.5:  # then these say only how far the table has got
            own[LAST] = own[FAST] = own[SLOW] = own[LABELS] = own[LAST_CLASS] = math.nan
        for n in range(stream.numbers * (m.coverage.sortedness <= 0.5)):
            number, usual = m.row_numbers[n], history.usual[n]
            if usual != 0:
                own[RATIO + n] = 4 * (number - usual) / (abs(number) + abs(usual))


@kernel
def _history_of(m: Handle, identity: int) -> int:
    stream, histories = m.histories, m.value_histories
    place = index.find(histories, m.history_index, identity)
    if place >= 0:
        return place
    if stream.count < len(histories):
        place = stream.count
        stream.count += 1
        wanted = min(stream.count + 2 * derived.MAX_KEYS, MAX_HISTORIES)
        m.wanted.histories = need(m, wanted, len(histories))
    else:
        # Neighbours came at about the same time, and so may all be regulars.
        place, stride = stream.eviction_hand, len(histories) // 8
        for turn in range(8):
            other = (stream.eviction_hand + turn * stride) % len(histories)
            place = other if histories[other].rows < histories[place].rows else place
            histories[other].rows = max(histories[other].rows - 0.25, 0.0)
        stream.eviction_hand = (stream.eviction_hand + 1) % len(histories)
        index.remove(histories, m.history_index, place)
    history = histories[place]
    history.key, history.rows, history.labels, history.lead = identity, 0.0, 0.0, 0.0
    history.seen_at = m.clock.now
    history.label_age = history.rarity_age = NEVER
    for n in range(NUMBERS):
        history.usual[n] = 0.0
    index.add(histories, m.history_index, place)
    return place


@kernel
def count_row(m: Handle) -> None:
    """Take in that the current row has occurred."""
    row.find_numbers(m, m.histories.number_keys, m.histories.numbers, m.row_numbers)
    for k in range(m.keys.count):
        if m.identities[m.chosen[k]]:
            history = m.value_histories[_history_of(m, m.identities[m.chosen[k]])]
            history.label_age += m.clock.now - history.seen_at
            history.rarity_age += m.clock.now - history.seen_at
            history.rows, history.seen_at = history.rows + 1, m.clock.now
            for n in range(m.histories.numbers):
                usual, number = history.usual[n], m.row_numbers[n]
                rate = max(m.histories.usual_rate, 1 / history.rows) if usual != 0 else 1.0
                history.usual[n] += (number - usual) * rate if number == number else 0.0


@kernel
def count_label(m: Handle, target: float, expected: float, weight: float) -> None:
    """Take in the current row's standardised target, and the signal that was expected of it."""
    stream, signal = m.histories, m.head.signal(m, target)
    stored, error = (signal - stream.offset) / stream.factor, (signal - expected) / stream.factor
    error = error if error == error else 0.0
    stream.labels += weight
    # A run of one class says more about the order of arrival than about the stream.
    heed, least = weight * m.runs.weight, weight / stream.labels
    rate = min(RECENT_RATE, 1 / max(m.series.count, 1)) * heed  # it spans a step of all series
    stream.recent_mean += (stored - stream.recent_mean) * max(rate, least)
    stream.recent_error += (error - stream.recent_error) * rate
    stream.mean += (stored - stream.mean) * max(LONG_RATE * heed, least)
    for k in range(m.keys.count):
        if not m.identities[m.chosen[k]]:
            continue
        history = m.value_histories[_history_of(m, m.identities[m.chosen[k]])]
        means, share = history.means, weight / (history.labels + weight + 1)
        if history.labels == 0:
            means[LAST] = means[FAST] = means[SLOW] = stream.mean
            means[ERROR] = 0.0
        history.labels += weight
        history.label_age = history.seen_at - m.clock.now
        if abs(stored - stream.mean) * stream.factor > m.head.RARE_DISTANCE:
            history.rarity_age = history.label_age
        means[LAST] += (stored - means[LAST]) * weight
        means[FAST] += (stored - means[FAST]) * max(stream.fast_rate * weight, share)
        means[SLOW] += (stored - means[SLOW]) * max(stream.slow_rate * weight, share)
        means[ERROR] += (error - means[ERROR]) * stream.error_rate * weight
        if m.core.classes > 2:
            history.last_class = int(target)
            lead = history.lead + (weight if history.usual_class == int(target) else -weight)
            history.usual_class = history.usual_class if lead > 0 else int(target)
            history.lead = min(abs(lead), 8.0)


@kernel
def declare_facts(m: Handle) -> None:
    """Make inputs of the facts that have come to mean something."""
    stream, on_clock = m.histories, m.clock.column != 0
    if stream.numbers == 0 and m.core.learned >= NUMBERS_CHOSEN_AT and m.keys.count:
        _choose_numbers(m)
    wanted = 1 << LAST | 1 << FAST | 1 << SLOW | 1 << LABELS | ((1 << stream.numbers) - 1) << RATIO
    wanted |= (1 << ERROR | 1 << IDLE | 1 << LABEL_AGE | 1 << RARITY_AGE) * on_clock
    wanted |= (1 << LAST_CLASS | 1 << USUAL_CLASS) * (m.core.classes > 2)
    # In a table sorted by class, a history would give the label away.
    for k in range(m.keys.count if on_clock or m.runs.alternates else 0):
        candidate = m.candidates[m.chosen[k]]
        for lane in range(RATIO + NUMBERS):
            if (wanted & ~stream.declared[k]) >> lane & 1:
                column, is_label = keys.column_of(m, candidate), LAST_CLASS <= lane < RATIO
                derived.declare(m, candidate.source, lane, candidate.key, column, is_label)
        stream.declared[k] |= wanted


@inlined
def _choose_numbers(m: Handle) -> None:
    """The most relevant numbers of the current row that are not names."""
    stream = m.histories
    for n in range(NUMBERS):
        best = 0.0
        for i in range(m.work.values):
            feature = m.tracked[max(m.values[i].slot, 0)]
            c = index.find(m.candidates, m.candidate_index, feature.key)
            suits = (
                feature.numeric and feature.origin == features.GIVEN and feature.relevance > best
            )
            if (
                suits
                and (c < 0 or not m.candidates[c].source)
                and (n == 0 or feature.key != stream.number_keys[0])
            ):
                stream.number_keys[n], stream.numbers, best = feature.key, n + 1, feature.relevance


@inlined
def move_target(m: Handle, _: int, shift: float, stretch: float) -> None:
    m.histories.offset = (m.histories.offset - shift) / stretch
    m.histories.factor = max(m.histories.factor / stretch, 1e-20)
