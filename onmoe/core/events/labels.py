"""When a waiting event's label arrives, matures or times out.

A label enters the histories as soon as it arrives. Members learn the event once it is mature (see
`maturity.py`), or at its time-out if silence then means a label.
"""

import math

from onmoe.core import teaching, weights
from onmoe.core.encoding import histories, keys, row
from onmoe.core.events import maturity, packing, served, waiting
from onmoe.core.events.waiting import ARRIVALS, EVENTS, HELD, MATURING, MATURITIES, OPEN, TAUGHT
from onmoe.core.parts import need
from onmoe.core.series import holidays, lags
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle

STORED = 128  # added to the context of an event whose series has its value already

STATE = {
    "expired": "i8",  # events that timed out, with a label or without
    "unknown": "i8",  # labels that no event waited for
    "repeated": "i8",  # predictions under an id that was in use
}

WORK = {"is_ripening": "i8"}  # a label has been delivered, and what it makes mature is not learned


@inlined
def count_label(m: Handle, target: float, expected: float, weight: float) -> None:
    """Put the current row's label in the histories of its keys."""
    if holidays.applies(m):
        holidays.count(m, target)
    if (m.keys.count or m.clock.column) and m.work.emphasis > 0 and len(m.trials):
        if m.keys.count:
            keys.identify(m)
        share = min(weights.relative(m, weight), 1.0)
        histories.count_label(m, teaching.standardised(m, target), expected, max(share, 1e-9))


@kernel
def _unpack(m: Handle, slot: int) -> bool:
    """Make an event the current row, if there is room for that."""
    m.wanted.cells = need(m, m.waiting.widest, len(m.cells))
    waiting.plan_queues(m)
    if m.work.cramped:
        return False
    packing.unpack(m, slot, True)
    return True


@kernel
def _open(m: Handle, slot: int, classes: int) -> bool:
    """Make an event the current row; return whether there is room to learn it."""
    if not _unpack(m, slot):
        return False
    if m.series.is_sought:
        lags.plan_room(m)
    return teaching.has_room(m, classes)


@inlined
def _staleness(m: Handle, slot: int) -> int:
    return (m.core.learned - m.events[slot].learned) & 0xFFFFFFFF


@kernel
def _teach(m: Handle, slot: int, counts: bool) -> None:
    """Learn the current row, an event, and let it go. It `counts` if no history has it yet."""
    event, is_late = m.events[slot], _staleness(m, slot) > 0
    target, weight, expected = event.target, float(event.weight), float(event.expected)
    if event.serial > m.served.restated_from:
        fresh = teaching.learn(m, target, weight, is_late)
        if counts:
            count_label(m, target, expected if is_late else fresh, weight)
    waiting.remove(m, slot)
    teaching.finish(m)


@kernel
def arrive(m: Handle, slot: int, label: float, weight: float, is_stored: bool) -> bool:
    """An event gets its label, which its series may have already. False if that needs more room."""
    if not _open(m, slot, m.head.room_for(m, label)):
        return False
    event = m.events[slot]
    if event.state == OPEN:
        m.head.accept(m, label)
        m.core.taken += 1
    event.target = m.head.register(m, label)
    event.weight = min(max(weight, weights.SMALLEST), weights.LARGEST)
    event.state, m.waiting.pending = MATURING, m.waiting.pending - 1
    served.answered(m, event.position, _staleness(m, slot))
    if m.series.is_sought and not is_stored:
        lags.store(m, m.head.signal(m, event.target))
    clock, wait = m.clock, m.clock.now - event.time
    if clock.has_timeout_label:
        age = clock.timeout
    elif clock.delay_rows or not _staleness(m, slot):
        age = 0.0
    else:
        age = maturity.observe(m, wait, m.head.contrast(m, teaching.standardised(m, event.target)))
    if wait >= age:
        _teach(m, slot, True)
        return True
    count_label(m, event.target, float(event.expected), weight)
    m.work.stage = row.RAW
    if not clock.has_timeout_label:
        waiting.schedule(m, MATURITIES, slot, event.time + age)
    return True


@kernel
def deliver(m: Handle, due: float) -> bool:
    """Let the held labels arrive that are due by then. False if that needs more room."""
    while True:
        if m.work.is_ripening and not ripen(m, m.clock.now):
            return False
        slot = waiting.next_due(m, ARRIVALS, due)
        m.work.is_ripening = False
        if slot < 0:
            return True
        event = m.events[slot]
        if event.state == HELD:
            is_stored = m.head.RESTATES and event.context >= STORED
            if not arrive(m, slot, event.target, float(event.weight), is_stored):
                return False
        elif event.state == TAUGHT:
            if not _unpack(m, slot):
                return False
            count_label(m, event.target, float(event.expected), float(event.weight))
            waiting.remove(m, slot)
            m.work.stage = row.RAW
        waiting.pop(m, ARRIVALS)
        m.work.is_ripening = True


@kernel
def ripen(m: Handle, by: float) -> bool:
    """Expire the events whose time is up, and learn those that are mature by then.

    The oldest event of all is mature, since no earlier label can still come.
    """
    store, clock = m.waiting, m.clock
    while True:
        slot = store.first[EVENTS] - 1
        if slot < 0:
            return True
        event = m.events[slot]
        event.time = min(event.time, clock.now)  # the clock may have taken back a leap
        is_up = clock.timeout > 0 and clock.now - event.time >= clock.timeout
        if event.state in (OPEN, HELD) and is_up:
            if not clock.has_timeout_label:
                waiting.remove(m, slot)
            elif not arrive(m, slot, clock.timeout_label, float(event.weight), False):
                return False
            m.labels.expired += 1
            continue
        if event.state != MATURING or (clock.has_timeout_label and not is_up and by < math.inf):
            slot = waiting.next_due(m, MATURITIES, by) if store.queued[MATURITIES] else -1
        if slot < 0:
            return True
        if not _open(m, slot, 1):
            return False
        _teach(m, slot, False)
