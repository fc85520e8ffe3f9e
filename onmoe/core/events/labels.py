"""When a waiting event's label arrives, matures or times out.

A label enters the histories as soon as it arrives. Members learn the event once it is mature (see
`maturity.py`). If silence means a label, that is at its time-out. But where labels have only ever
come much sooner, an event is learned once it has waited longer than any, and *presumed* silent if
it has no label. It goes on waiting, and a label that proves this wrong is learned too. The wait
then grows slowly, since in a pause such labels would be all that the members learn.
"""

import math

from onmoe.core import teaching, weights
from onmoe.core.encoding import histories, keys, row
from onmoe.core.encoding.scale import LARGEST
from onmoe.core.events import clock, maturity, nowcast, packing, served, waiting
from onmoe.core.events.waiting import ARRIVALS, EVENTS, HELD, MATURING, MATURITIES, OPEN, TAUGHT
from onmoe.core.parts import need
from onmoe.core.series import holidays, lags
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle

LEAST_TOLD = 30  # labels, to know how long one takes
# Times the longest wait: when silence is presumed, and how old an event must have grown to show
# that no longer wait is merely yet to end.
PRESUMED_AGE, PROVEN_AGE = 1.1, 1.5
YOUNGEST = 0.1  # of the time-out
GROWTH = 0.125  # of that age, in the time that passes

STATE = {
    "expired": "i8",  # events that timed out, with a label or without
    "overdue": "i8",  # those that have too, if the clock's last leap was right
    "unknown": "i8",  # labels that no event waited for
    "told": "i8",  # labels that came before their time-out
    "longest_wait": "f8",  # of those
    "is_silence_told": "i8",  # one of them was the label that silence means
    "presumed_age": "f8",  # zero until silence is first presumed
    "presumed_at": "f8",  # when that was last worked out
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
    _learn(m, slot, m.events[slot].target, counts)
    waiting.remove(m, slot)
    teaching.finish(m)


@kernel
def _learn(m: Handle, slot: int, target: float, counts: bool) -> None:
    event, is_late = m.events[slot], _staleness(m, slot) > 0
    weight, expected = float(event.weight), float(event.expected)
    if event.serial > m.served.restated_from:
        fresh = teaching.learn(m, target, weight, is_late)
        if counts:
            count_label(m, target, expected if is_late else fresh, weight)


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
    event.weight = weights.bounded(weight)
    event.state, m.waiting.pending = MATURING, m.waiting.pending - 1
    served.answered(m, event.position, _staleness(m, slot))
    if m.series.is_sought and not is_stored:
        lags.store(m, m.head.signal(m, event.target))
    wait, has_timeout_label = m.clock.now - event.time, m.clock.has_timeout_label
    if has_timeout_label:
        held, last = m.labels, m.waiting.presumed - 1
        is_presumed = last >= 0 and event.serial <= m.events[last].serial
        if wait < m.clock.timeout:
            held.told, held.longest_wait = held.told + 1, max(held.longest_wait, wait)
            held.is_silence_told |= label == m.clock.timeout_label
        if label != m.clock.timeout_label and nowcast.applies(m):
            nowcast.count_label(m, event.time)
        if is_presumed and label == m.clock.timeout_label:
            waiting.remove(m, slot)
            m.work.stage = row.RAW
            return True
        age = 0.0 if is_presumed else m.clock.timeout
    elif m.clock.delay_rows or not _staleness(m, slot):
        age = 0.0
    else:
        age = maturity.observe(m, wait, m.head.contrast(m, teaching.standardised(m, event.target)))
    if wait >= age:
        _teach(m, slot, True)
        return True
    count_label(m, event.target, float(event.expected), weight)
    m.work.stage = row.RAW
    if not has_timeout_label:
        waiting.schedule(m, MATURITIES, slot, event.time + age)
    return True


@inlined
def set_aside(m: Handle, slot: int, label: float, weight: float) -> bool:
    """Keep the label of an overdue event, in case the leap was wrong. False if that needs room."""
    waiting.plan_queues(m)
    if weight > 0 and not m.work.cramped:
        m.head.accept(m, label)
        m.events[slot].target, m.events[slot].weight = label, weights.bounded(weight)
        waiting.schedule(m, ARRIVALS, slot, -LARGEST)
    return not m.work.cramped


@inlined
def count_overdue(m: Handle) -> None:
    slot, m.labels.overdue = m.waiting.first[EVENTS] - 1, 0
    while m.clock.leapt and slot >= 0 and clock.is_up(m, slot, m.clock.now):
        m.labels.overdue += m.events[slot].state in (OPEN, HELD)
        slot = m.events[slot].after - 1


@inlined
def _is_redated(m: Handle, slot: int) -> bool:
    """Whether its label is held for a time that may not be the one in the queue."""
    event = m.events[slot]
    return event.context & waiting.DOUBTED != 0 and event.state != OPEN and m.clock.held_for > 0


@inlined
def _release(m: Handle, slot: int) -> bool:
    event = m.events[slot]
    is_stored = m.head.RESTATES and event.context >= waiting.STORED
    return arrive(m, slot, event.target, float(event.weight), is_stored)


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
        event, own_due = m.events[slot], m.events[slot].time + m.clock.held_for
        if _is_redated(m, slot) and own_due > due:
            waiting.pop(m, ARRIVALS)
            waiting.schedule(m, ARRIVALS, slot, own_due)
            continue
        if event.state == HELD or (event.state == OPEN and not clock.is_up(m, slot, m.clock.now)):
            if not _release(m, slot):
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
    store, held = m.waiting, m.clock
    while True:
        slot = store.first[EVENTS] - 1
        if slot < 0:
            return True
        event = m.events[slot]
        is_up = clock.is_up(m, slot, clock.certain(m))
        if is_up and event.state == HELD and _is_redated(m, slot) and held.held_for < held.timeout:
            if not _release(m, slot):
                return False
            continue
        if event.state in (OPEN, HELD) and is_up:
            if not held.has_timeout_label:
                waiting.remove(m, slot)
            elif not arrive(m, slot, held.timeout_label, float(event.weight), False):
                return False
            m.labels.expired += 1
            continue
        # Or a new model could learn from nothing but a first label that came early.
        must_age = held.has_timeout_label and not m.labels.is_silence_told and by < math.inf
        if event.state != MATURING or (must_age and not is_up):
            slot = waiting.next_due(m, MATURITIES, by) if store.queued[MATURITIES] else -1
        if slot < 0:
            return not held.has_timeout_label or m.series.column_count > 0 or _presume(m)
        if not _open(m, slot, 1):
            return False
        _teach(m, slot, False)


@inlined
def _presumed_age(m: Handle) -> float:
    """How long an event must have waited to be presumed silent."""
    held, now, oldest = m.labels, clock.certain(m), m.events[m.waiting.first[EVENTS] - 1].time
    age = max(PRESUMED_AGE * held.longest_wait, YOUNGEST * m.clock.timeout)
    if held.presumed_age:
        age = min(age, held.presumed_age + GROWTH * (now - held.presumed_at))
    elif held.told < LEAST_TOLD or now - oldest <= max(PROVEN_AGE * held.longest_wait, age):
        return math.inf
    held.presumed_age, held.presumed_at = age, now
    return age


@kernel
def _presume(m: Handle) -> bool:
    """Learn the events that have waited longer than labels take."""
    store, silence = m.waiting, m.clock.timeout_label
    latest = clock.certain(m) - _presumed_age(m)
    while True:
        slot = (m.events[store.presumed - 1].after if store.presumed else store.first[EVENTS]) - 1
        if slot < 0 or m.events[slot].time > latest:
            return True
        if not _open(m, slot, m.head.room_for(m, silence)):
            return False
        if m.events[slot].state == MATURING:
            _teach(m, slot, False)
            continue
        if m.events[slot].state != TAUGHT:
            m.head.accept(m, silence)
            served.answered(m, m.events[slot].position, _staleness(m, slot))
            _learn(m, slot, m.head.register(m, silence), True)
            teaching.finish(m)
        store.presumed, m.work.stage = slot + 1, row.RAW
