"""Values that the model works out for a row from what it knew when the row was served.

Histories, lags and the clock write *facts*, sixteen to a source. Those that are `declare`d are
rounded to 16 bits, so that a waiting event can keep them cheaply and exactly.
"""

import math

from onmoe.core import chance, index
from onmoe.core.encoding import features
from onmoe.core.encoding.features import MAX_DERIVED
from onmoe.core.parts import Arrays, record, saved, scratch, within
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle
from onmoe.jit.lanes import WIDTH

# Rows of `facts`. The i-th key with a history has KEYS + i.
STREAM, DATES, SERIES, KEYS = 0, 1, 2, 6
MAX_KEYS = 16
MISSING, STEP = -32768, 1 / 1024
LABEL_STEP = STEP  # a fact that is a class, times this, is kept exactly

STATE = {"count": "i8"}
ARRAYS = {
    "declared": saved(record(key="i8", column="i8", fact="i4", is_label="i4"), MAX_DERIVED),
    "facts": scratch("f4", KEYS + MAX_KEYS, WIDTH),
    "derived_slots": scratch("i4", MAX_DERIVED),  # where each one's feature was last found
    "derived_values": scratch("i2", MAX_DERIVED),
}
WORK = {"derived": "i8"}


def check(a: Arrays) -> None:
    within("the count of derived values", a.derived["count"], 0, MAX_DERIVED)
    within("a derived value's source", a.declared["fact"], 0, (KEYS + MAX_KEYS) * WIDTH - 1)


@kernel
def declare(m: Handle, source: int, lane: int, name: int, column: int, is_label: bool) -> None:
    """Make a fact an input. `name` tells it from others, and `column` gets its credit."""
    if m.derived.count < MAX_DERIVED:
        item = m.declared[m.derived.count]
        item.key, item.column = chance.mix(name, lane + 1) & ~1, column
        item.fact, item.is_label = source * WIDTH + lane, is_label
        m.derived.count += 1


@inlined
def collect(m: Handle) -> None:
    for j in range(m.derived.count):
        fact = m.facts[m.declared[j].fact >> 4, m.declared[j].fact & (WIDTH - 1)]
        steps = math.floor(min(max(fact / STEP, -32767.0), 32767.0) + 0.5) if fact == fact else 0
        m.derived_values[j] = steps if fact == fact else MISSING
    m.work.derived = m.derived.count


@inlined
def add_values(m: Handle, count: int) -> int:
    for j in range(m.work.derived):
        item, steps = m.declared[j], m.derived_values[j]
        if steps != MISSING:
            key = chance.mix(item.key, steps) | 1 if item.is_label else item.key
            # The offset keeps a fact from being zero, which a young feature takes for absent.
            value = 1.0 if item.is_label else steps * STEP + 64
            slot = m.derived_slots[j]
            if m.tracked[slot].key != key:
                slot = index.find(m.tracked, m.feature_index, key)
                m.derived_slots[j] = max(slot, 0)
            count = features.add_found(m, count, slot, key, value, item.column, features.DERIVED)
    return count
