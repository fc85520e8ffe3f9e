"""The store of predictions that wait: events, and notes of what was served without an id.

Each is a record and a run of 16-bit words (see `packing.py`). Events and notes are two lists in
the order that they were served, which is also the order of their words. Labels that `replay`
holds back wait on a heap until they are due, and events that are yet to mature on another.
"""

import numpy as np

from onmoe.core import index
from onmoe.core.parts import Arrays, Growth, need, record, require, saved, scratch, within
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle

MAX_EVENTS, MAX_WORDS = 1 << 24, 1 << 31
FREE = 0
NOTE = 1
OPEN = 2  # it waits for `label`
HELD = 3  # `replay` has its label, which has not arrived
MATURING = 4  # its label has arrived and is in the histories, but members must wait
TAUGHT = 5  # members have learned it, but histories must wait
EVENTS, NOTES = range(2)  # lists
ARRIVALS, MATURITIES = range(2)  # queues
# Added to an event's context: its time was in doubt; its series has its value already.
DOUBTED, STORED = 64, 128

EVENT = record(
    key="i8",  # a digest of its id, or for a note of its row; 0 if it is not in the index
    serial="i8",
    time="f8",
    target="f8",
    weight="f4",
    expected="f4",  # the signal that was predicted
    start="u4",
    length="u4",
    before="i4",  # slots plus one
    after="i4",
    learned="u4",  # the last bits of these counts when it was served
    position="u2",  # among the predictions since the last label
    context="u1",
    state="u1",
)
DUE = record(due="f8", serial="i8", slot="i4")
STATE = {
    "first": ("i8", 2),  # of each list, plus one
    "last": ("i8", 2),
    "lengths": ("i8", 2),
    "presumed": "i4",  # the last event, plus one, up to which silence has been taken for granted
    "used": "i8",  # slots that have ever been
    "free": "i8",
    "pending": "i8",  # OPEN or HELD
    "queued": ("i8", 2),
    "end": "i8",
    "live_words": "i8",
    "widest": "i8",  # cells
}
ARRAYS = {
    "events": saved(EVENT, "events"),
    "event_words": saved("u2", "event_words"),
    "queues": saved(DUE, 2, "queued"),
    "event_index": scratch("i4", lambda s: index.length(s.events)),
}
GROWS = {
    "events": Growth(0, 4, most=MAX_EVENTS, large=1 << 15),
    "event_words": Growth(0, 4, most=MAX_WORDS, large=1 << 21),
    "queued": Growth(0, 4, large=1 << 15),
}


def check(a: Arrays) -> None:
    held, events = a.waiting, a.events
    within("the count of events", held["used"], 0, len(events))
    within("the count of held labels", held["queued"], 0, a.sizes.queued)
    within("the end of the events' words", held["end"], 0, len(a.event_words))
    within("the widest event", held["widest"], 0, a.sizes.most_cells)
    within("a held label's event", a.queues["slot"], 0, max(held["used"] - 1, 0))
    ends = np.r_[held["first"], held["last"], held["free"], held["presumed"]]
    for links in ends, events["before"], events["after"]:
        within("a link between events", links, 0, held["used"])
    state = events["state"][: held["used"]]
    within("an event's state", state, FREE, TAUGHT)
    require(not held["presumed"] or state[held["presumed"] - 1] > NOTE, "an event is astray")
    require(held["pending"] == np.isin(state, (OPEN, HELD)).sum(), "the events are miscounted")
    for which, slots in enumerate([np.flatnonzero(state > NOTE), np.flatnonzero(state == NOTE)]):
        slots = slots[events["serial"][slots].argsort()]
        chain, listed = np.r_[0, slots + 1, 0], events[slots]
        is_whole = (listed["before"] == chain[:-2]).all() and (listed["after"] == chain[2:]).all()
        require(is_whole and held["lengths"][which] == len(slots), "a list of events is broken")
        require([held["first"][which], held["last"][which]] == chain[[1, -2]], "a list is broken")
        stops = listed["start"].astype(np.int64) + listed["length"]
        require(stops <= np.r_[listed["start"][1:], held["end"]], "an event's words are astray")
    free = np.flatnonzero(state == FREE) + 1
    linked = np.sort(np.r_[held["free"], events["after"][free - 1]])
    require(linked == np.r_[0, free], "a free event is in use")
    targets, queued = (
        events["target"][: held["used"]],
        a.queues[ARRIVALS, : held["queued"][ARRIVALS]],
    )
    due = events[queued["slot"]]
    set_aside = due["target"][(due["state"] == OPEN) & (due["serial"] == queued["serial"])]
    a.head.check_targets(a, np.r_[targets[state == HELD], set_aside], a.core["labels"])
    a.head.check_targets(a, targets[state >= MATURING], a.classification["arrived"])


@kernel
def plan_room(m: Handle, words: int) -> bool:
    """Make or ask for room for one more, of at most so many words. False at the limit."""
    held, size = m.waiting, len(m.event_words)
    count = held.lengths[EVENTS] + held.lengths[NOTES]
    if count >= MAX_EVENTS or held.live_words + words > MAX_WORDS - MAX_WORDS // 8:
        return False
    m.wanted.events = need(m, max(count + 1, 64), len(m.events))
    plan_queues(m)
    if held.end + words > size:
        # Little slack in a large store saves memory, and much in a small one saves time.
        slack = max(held.live_words // 16, min(held.live_words, 1 << 20), 4096)
        if held.live_words + words + slack <= size:
            _compact(m)
        else:
            m.wanted.event_words = need(m, held.end + words, size)
    return True


@inlined
def plan_queues(m: Handle) -> None:
    """The label of a row that leapt is queued a second time, when the next belies it."""
    wanted = max(m.waiting.queued[ARRIVALS] + 2, m.waiting.queued[MATURITIES] + 1, 64)
    m.wanted.queued = need(m, wanted, m.queues.shape[1])


@inlined
def _compact(m: Handle) -> None:
    events, words, end = m.events, m.event_words, 0
    one, other = m.waiting.first[EVENTS] - 1, m.waiting.first[NOTES] - 1
    while one >= 0 or other >= 0:
        if one < 0 or (other >= 0 and events[other].start < events[one].start):
            one, other = other, one
        event, start = events[one], events[one].start
        for i in range(event.length):
            words[end + i] = words[start + i]
        event.start, one = end, event.after - 1
        end += event.length
    m.waiting.end = end


@inlined
def find(m: Handle, key: int) -> int:
    return index.find(m.events, m.event_index, key)


@kernel
def add(m: Handle, key: int, state: int, length: int) -> int:
    """Enter the words that have just been written at the end; return the slot."""
    held, which = m.waiting, NOTES if state == NOTE else EVENTS
    slot = held.free - 1 if held.free else held.used
    event = m.events[slot]
    held.free, held.used = event.after if held.free else 0, max(held.used, slot + 1)
    event.key, event.state, event.start, event.length = key, state, held.end, length
    event.before, event.after, event.time = held.last[which], 0, m.clock.now
    if event.before:
        m.events[event.before - 1].after = slot + 1
    else:
        held.first[which] = slot + 1
    held.last[which] = slot + 1
    held.lengths[which] += 1
    held.end, held.live_words = held.end + length, held.live_words + length
    held.pending += state in (OPEN, HELD)
    if key:
        earlier = find(m, key)  # only the latest note of a row can be found by its digest
        if earlier >= 0:
            index.remove(m.events, m.event_index, earlier)
            m.events[earlier].key = 0
        index.add(m.events, m.event_index, slot)
    return slot


@kernel
def remove(m: Handle, slot: int) -> None:
    held, event = m.waiting, m.events[slot]
    which = NOTES if event.state == NOTE else EVENTS
    if event.key:
        index.remove(m.events, m.event_index, slot)
    if event.before:
        m.events[event.before - 1].after = event.after
    else:
        held.first[which] = event.after
    if event.after:
        m.events[event.after - 1].before = event.before
    else:
        held.last[which] = event.before
    held.presumed = event.before if held.presumed == slot + 1 else held.presumed
    held.lengths[which] -= 1
    held.live_words -= event.length
    held.pending -= event.state in (OPEN, HELD)
    event.key, event.state, event.after, held.free = 0, FREE, held.free, slot + 1


@inlined
def _is_sooner(heap: np.ndarray, one: int, due: float, serial: int) -> bool:
    return heap[one].due < due or (heap[one].due == due and heap[one].serial < serial)


@kernel
def schedule(m: Handle, queue: int, slot: int, due: float) -> None:
    heap, at, serial = m.queues[queue], m.waiting.queued[queue], m.events[slot].serial
    m.waiting.queued[queue] += 1
    while at and not _is_sooner(heap, (at - 1) >> 1, due, serial):
        heap[at] = heap[(at - 1) >> 1]
        at = (at - 1) >> 1
    heap[at].due, heap[at].serial, heap[at].slot = due, serial, slot


@kernel
def next_due(m: Handle, queue: int, by: float) -> int:
    """The first event of a queue if it is due by then, else -1. Those gone are dropped."""
    heap = m.queues[queue]
    while m.waiting.queued[queue] and heap[0].due <= by:
        event = m.events[heap[0].slot]
        if event.serial == heap[0].serial and event.state != FREE:
            return heap[0].slot
        pop(m, queue)
    return -1


@kernel
def pop(m: Handle, queue: int) -> None:
    heap, at, count = m.queues[queue], 0, m.waiting.queued[queue] - 1
    m.waiting.queued[queue] = count
    while 2 * at + 1 < count:
        child = 2 * at + 1
        if child + 1 < count and _is_sooner(heap, child + 1, heap[child].due, heap[child].serial):
            child += 1
        if not _is_sooner(heap, child, heap[count].due, heap[count].serial):
            break
        heap[at], at = heap[child], child
    heap[at] = heap[count]
