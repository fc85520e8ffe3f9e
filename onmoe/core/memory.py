"""Past rows, in raw units: the latest `memory`, and then a sample of all time.

Rows are encoded anew whenever they are rehearsed, so a change of scale loses none of them.
Their values lie in one arena, each run of them after a mark of its row and length.

A row that a net had right at its last rehearsal teaches little, so draws pass it over with chance

    ease = most ease / sparseness * max(1 - difficulty / EASY, 0)
"""

import numpy as np

from onmoe.core import chance, weights
from onmoe.core.encoding import inputs
from onmoe.core.encoding.features import VALUE
from onmoe.core.encoding.scale import LARGEST
from onmoe.core.parts import Arrays, Growth, need, record, require, saved, within
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle
from onmoe.jit.lanes import prefetch

SAMPLE_RATIO = 4  # rows in the sample for each of the latest
MOST_VALUES = 1 << 21  # beyond it, rows are dropped at random
HELD_OUT = 16  # one sampled row in so many is never rehearsed, and so can test the members
TRIES, MOST_PASSED_OVER = 8, 32
EASY, MOST_LATEST_EASE, MOST_SAMPLED_EASE = 0.15, 0.8, 0.95
LATEST, HARD_LATEST, SAMPLE, HARD_SAMPLE = range(4)  # queues of drawn places
QUEUED, CACHED_ROWS, VALUES_A_LINE, MOST_LINES = 8, 256, 5, 24

ROW = record(
    target="f8",  # less its offset, and in its unit
    offset="f8",
    number="i8",
    unit="f4",
    weight="f4",  # in the user's units
    run_weight="f4",
    start="i4",  # 0 for a row that holds nothing
    count="i4",
    concept="i2",
    expert="i2",
    point="i4",
)
NEEDS = "memory"
STATE = {
    "recent": "i8",  # room for the latest rows; the sample's come after them
    "sample": "i8",  # the most rows in the sample
    "sampled": "i8",
    "turns": ("i8", 4),
    "end": "i8",
    "garbage": "i8",
    "concept": "i8",  # that new rows belong to
    "usable_from": "i8",  # earlier rows are in units that a feature or the target has given up
    "targets_from": "i8",  # or that the target has
}
ARRAYS = {
    "memory_rows": saved(ROW, lambda s: s.memory + min(s.sample, s.rows)),
    "eases": saved("f4", lambda s: s.memory + min(s.sample, s.rows)),
    "drawn_places": saved("i4", 4, QUEUED),
    "memory_values": saved(VALUE, "memory_values"),
}
GROWS = {"memory_values": Growth(0, 3, most=MOST_VALUES)}


def start(a: Arrays, _: np.random.Generator) -> None:
    a.memory["recent"], a.memory["sample"] = a.sizes.memory, a.sizes.sample


def check(a: Arrays) -> None:
    held, rows, values = a.memory, a.memory_rows, a.memory_values
    require(
        (held["recent"], held["sample"]) == (a.sizes.memory, a.sizes.sample), "memory is resized"
    )
    within(
        "the count of sampled rows",
        held["sampled"],
        0,
        min(len(rows) - held["recent"], a.core["learned"]),
    )
    within("a drawn row", a.drawn_places, 0, held["recent"] + held["sampled"] - 1)
    within("a past row's ease", a.eases, 0, 1)
    within("the end of memory", held["end"], 0, len(values))
    within("a past row's width", rows["count"], 0, a.sizes.most_cells)
    within("a past row's start", rows["start"], 0, held["end"] - rows["count"])
    require(rows["unit"][rows["start"] > 0] > 0, "a past row has no unit")
    a.head.check_targets(a, rows["target"], a.core["classes"])
    at, slots, lengths = 0, values["slot"].tolist(), values["value"].tolist()
    starts, counts = rows["start"].tolist(), rows["count"].tolist()
    is_value, marked = np.ones(held["end"], bool), 0
    while at < held["end"]:
        place, length = slots[at], int(lengths[at])
        require(0 <= place < len(rows) and 0 <= length < held["end"] - at, "memory is not whole")
        marked += starts[place] == at + 1 and counts[place] <= length
        is_value[at], at = False, at + 1 + length
    require(marked == np.count_nonzero(starts), "a past row is not where it says")
    within(
        "a past value's feature",
        values["slot"][: held["end"]][is_value],
        0,
        a.features["count"] - 1,
    )


@inlined
def latest(m: Handle, number: int) -> int:
    """The place of the row with this number, while it is among the latest."""
    return number & (m.memory.recent - 1)


@inlined
def plan_room(m: Handle, _: int) -> None:
    """Make or ask for room to keep the current row twice."""
    if m.memory.end + 2 * (m.work.values + 1) > len(m.memory_values):
        _make_room(m)


@kernel
def _make_room(m: Handle) -> None:
    held, size, wanted = m.memory, len(m.memory_values), 2 * (m.work.values + 1)
    while held.end + wanted > size and (size >= MOST_VALUES or 3 * held.garbage > size + wanted):
        _compact(m, 0.25 * (4 * held.garbage < size))
    if held.end + wanted > size:
        m.wanted.memory_values = need(m, min(held.end + 2048 * wanted, MOST_VALUES), 0)


@inlined
def _compact(m: Handle, dropped: float) -> None:
    values, at, end = m.memory_values, 0, 0
    while at < m.memory.end:
        row, length = m.memory_rows[values[at].slot], int(values[at].value)
        if row.start == at + 1 and dropped and chance.uniform(m) < dropped:
            row.start = row.count = 0
        elif row.start == at + 1:
            for i in range(1 + row.count):
                values[end + i] = values[at + i]
            values[end].value, row.start = row.count, end + 1
            end += 1 + row.count
        at += 1 + length
    m.memory.end, m.memory.garbage = end, 0


@kernel
def keep(m: Handle, place: int, target: float, weight: float) -> None:
    """Put the current row, with its raw target, in this place."""
    held, row, values, given = m.memory, m.memory_rows[place], m.memory_values, m.values
    count = 0
    for i in range(m.work.values):
        count += _is_present(m, given[i].slot, given[i].value)
    if row.start == 0 or values[row.start - 1].value < count:
        held.garbage += 1 + int(values[row.start - 1].value) if row.start else 0
        values[held.end].slot, values[held.end].value = place, count
        row.start = held.end + 1
        held.end += 1 + count
    at = row.start
    for i in range(m.work.values):
        if _is_present(m, given[i].slot, given[i].value):
            values[at] = given[i]
            at += 1
    row.count, row.number, row.concept = count, m.core.learned, held.concept
    row.target = min(max((target - m.work.offset) / m.work.unit, -LARGEST), LARGEST)
    row.offset, m.eases[place] = m.work.offset, 0.0
    row.unit = min(max(m.work.unit, 1e-30), 1e30)
    row.weight, row.run_weight = weight * m.weights.unit, m.runs.weight


@inlined
def remember(m: Handle, _: int, weight: float) -> None:
    keep(m, latest(m, m.core.learned), m.work.raw_target, weight)
    prefetch(m.memory_rows, latest(m, m.core.learned + 4))
    _prefetch_values(m, latest(m, m.core.learned + 2))


@inlined
def _is_present(m: Handle, slot: int, value: float) -> bool:
    return slot >= 0 and (value != 0 or m.tracked[slot].numeric != 0)


@inlined
def values_of(m: Handle, place: int) -> np.ndarray:
    row = m.memory_rows[place]
    return m.memory_values[row.start : row.start + row.count]


@inlined
def encode(m: Handle, place: int, which: int) -> None:
    inputs.encode(m, values_of(m, place), which)


@inlined
def target_of(m: Handle, place: int) -> float:
    """A past row's target in today's units."""
    return m.head.standardise(m, m.memory_rows[place].target)


@inlined
def weight_of(m: Handle, place: int) -> float:
    """A past row's relative weight. It has none if its target is in units that were given up."""
    row = m.memory_rows[place]
    return weights.relative(m, row.weight) * (row.number >= m.memory.targets_from)


@inlined
def _prefetch_values(m: Handle, place: int) -> None:
    row = m.memory_rows[place]
    for line in range(min(row.count // VALUES_A_LINE + 2, MOST_LINES)):
        prefetch(m.memory_values, row.start - 1 + line * VALUES_A_LINE)


@kernel
def _after_waiting(m: Handle, queue: int, place: int) -> int:
    """Queue a place and return an earlier one, whose row has been fetched from RAM meanwhile."""
    places, turn = m.drawn_places[queue], m.memory.turns[queue]
    m.memory.turns[queue] += 1
    prefetch(m.memory_rows, place)
    prefetch(m.memory_rows, place + 1)  # a record may straddle two lines
    _prefetch_values(m, places[(turn + QUEUED // 2) & (QUEUED - 1)])
    earlier, places[turn & (QUEUED - 1)] = places[turn & (QUEUED - 1)], place
    return earlier if m.core.learned > CACHED_ROWS else place


@kernel
def draw_recent(m: Handle, prefers_hard: bool) -> int:
    """A random row of the current concept, the likelier the heavier; -1 if a few tries find none.

    Rehearse it with `step_of`.
    """
    held, learned = m.memory, m.core.learned
    span = min(learned + 1 - held.usable_from, held.recent)
    for _ in range(TRIES):
        draw = chance.uniform(m) * span
        for _ in range(MOST_PASSED_OVER * prefers_hard):
            if chance.uniform(m) >= m.eases[latest(m, learned - int(draw))]:
                break
            draw = chance.uniform(m) * span
        queue = HARD_LATEST if prefers_hard else LATEST
        place = _after_waiting(m, queue, latest(m, learned - int(draw)))
        row = m.memory_rows[place]
        is_current = row.start and row.concept == held.concept and row.number >= held.usable_from
        if is_current and draw - int(draw) < row.run_weight:
            # Trying again would rehearse a few heavy rows until they were learned by heart.
            return place if draw - int(draw) < weight_of(m, place) * row.run_weight else -1
    return -1


@inlined
def is_held_out(m: Handle, place: int) -> bool:
    return place >= m.memory.recent and place & (HELD_OUT - 1) == 0


@inlined
def any_sampled(m: Handle) -> int:
    """The place of a random row of the sample, which may not be empty."""
    place = m.memory.recent + chance.below(m, m.memory.sampled)
    earlier = _after_waiting(m, SAMPLE, place)
    return earlier if earlier >= m.memory.recent else place


@inlined
def _hard_sampled(m: Handle) -> int:
    place = m.memory.recent
    for _ in range(MOST_PASSED_OVER):
        draw = chance.uniform(m) * m.memory.sampled
        place = m.memory.recent + int(draw)
        if draw - int(draw) >= m.eases[place] and not is_held_out(m, place):
            break
    earlier = _after_waiting(m, HARD_SAMPLE, place)
    return earlier if earlier >= m.memory.recent else place


@inlined
def note_ease(m: Handle, place: int, opinion: np.ndarray) -> None:
    """A net has had this opinion of a row that it rehearsed."""
    most = MOST_LATEST_EASE if place < m.memory.recent else MOST_SAMPLED_EASE
    most /= m.head.sparseness(m)  # or a rare class would come to look common
    m.eases[place] = most * max(1 - m.head.difficulty(m, opinion, target_of(m, place)) / EASY, 0.0)


@kernel
def draw_sampled(m: Handle, held_out: bool) -> int:
    """As `draw_recent`, from the sample: among the rows that are held out, or the hard others."""
    for _ in range(TRIES if m.memory.sampled else 0):
        place = any_sampled(m) & ~(HELD_OUT - 1) if held_out else _hard_sampled(m)
        is_there = is_held_out(m, place) == held_out and m.memory_rows[place].start
        if is_there and chance.uniform(m) < weight_of(m, place):
            return place
    return -1


@inlined
def step_of(m: Handle, place: int) -> float:
    """The part of a drawn row's weight that the draw has not accounted for."""
    return max(weight_of(m, place), 1.0)
