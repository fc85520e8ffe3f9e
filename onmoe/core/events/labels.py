"""When a waiting event's label arrives, matures or times out.

A label enters the histories as soon as it arrives. But early labels are a biased sample: a
chargeback comes before the silence that means "no". So members learn an event only once it is as
old as nearly all labels take, or as its time-out if silence then means a label.
"""

from onmoe.core import teaching, weights
from onmoe.core.encoding import histories, keys, row
from onmoe.core.events import packing, served, waiting
from onmoe.core.events.waiting import EVENTS, HELD, MATURING, OPEN, TAUGHT
from onmoe.core.parts import need
from onmoe.core.series import holidays, lags
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle

STORED = 128  # added to the context of an event whose series has its value already

STATE = {
    "maturity": "f8",  # a high quantile of how long labels take
    "waits": "f8",
    "expired": "i8",  # events that timed out, with a label or without
    "unknown": "i8",  # labels that no event waited for
    "repeated": "i8",  # predictions under an id that was in use
}
SETTINGS = {"mature_share": 0.9}


@inlined
def count_label(m: Handle, target: float, expected: float, weight: float) -> None:
    """Put the current row's label in the histories of its keys."""
    if holidays.applies(m):
        holidays.count(m, target)
    if (m.keys.count or m.clock.column) and m.work.emphasis > 0 and len(m.trials):
        keys.identify(m)
        share = min(weights.relative(m, weight), 1.0)
        histories.count_label(m, teaching.standardised(m, target), expected, max(share, 1e-9))


@kernel
def _open(m: Handle, slot: int, classes: int) -> bool:
    """Make an event the current row; return whether there is room to learn it."""
    m.wanted.cells = need(m, m.waiting.widest, len(m.cells))
    if m.work.cramped:
        return False
    packing.unpack(m, slot, True)
    if m.series.is_sought:
        lags.plan_room(m)
    return teaching.has_room(m, classes)


@inlined
def _staleness(m: Handle, slot: int) -> int:
    return (m.core.learned - m.events[slot].learned) & 0xFFFFFFFF


@kernel
def _teach(m: Handle, slot: int, counts: bool) -> None:
    """Learn the event that is the current row, and let it go. It `counts` if no history has it yet."""
    event, is_late = m.events[slot], _staleness(m, slot) > 0
    target, weight, expected = event.target, float(event.weight), float(event.expected)
    if event.serial > m.served.restated_from:
        fresh = teaching.learn(m, target, weight, is_late)
        if counts:
            count_label(m, target, expected if is_late else fresh, weight)
    waiting.remove(m, slot)
    teaching.finish(m)


@inlined
def _is_ripe(m: Handle, slot: int) -> bool:
    store = m.waiting
    if m.clock.has_timeout_label:
        return m.clock.now - m.events[slot].time >= m.clock.timeout
    is_passed = not store.unripe or m.events[slot].serial < m.events[store.unripe - 1].serial
    return is_passed or store.first[EVENTS] == slot + 1


@kernel
def arrive(m: Handle, slot: int, label: float, weight: float, is_stored: bool) -> bool:
    """An event gets its label, which its series may have already. False if that needs more room."""
    if not _open(m, slot, m.head.room_for(m, label)):
        return False
    held, event = m.labels, m.events[slot]
    if event.state == OPEN:
        m.head.accept(m, label)
        m.core.taken += 1
    event.target, event.weight = (
        m.head.register(m, label),
        min(max(weight, weights.SMALLEST), weights.LARGEST),
    )
    event.state, m.waiting.pending = MATURING, m.waiting.pending - 1
    served.answered(m, event.position, _staleness(m, slot))
    if m.series.is_sought and not is_stored:
        lags.store(m, m.head.signal(m, event.target))
    wait, rate = m.clock.now - event.time, max(0.02, 1 / (held.waits + 1))
    held.waits += 1
    if wait > held.maturity:
        held.maturity = min(
            wait, held.maturity * (1 + rate * held.mature_share * 4) + rate * wait / 16
        )
    else:
        held.maturity = max(wait, held.maturity * (1 - rate * (1 - held.mature_share) * 4))
    if _is_ripe(m, slot) or (wait >= held.maturity and not m.clock.has_timeout_label):
        _teach(m, slot, True)
    else:
        count_label(m, event.target, float(event.expected), weight)
        m.work.stage = row.RAW
    return True


@kernel
def deliver(m: Handle, due: float) -> bool:
    """Let the held labels arrive that are due by then. False if that needs more room."""
    store = m.waiting
    while store.arrivals and m.arrivals[0].due <= due:
        slot = m.arrivals[0].slot
        event = m.events[slot]
        is_current = event.serial == m.arrivals[0].serial
        if is_current and event.state == HELD:
            is_stored = m.head.RESTATES and event.context >= STORED
            if not arrive(m, slot, event.target, float(event.weight), is_stored):
                return False
        elif is_current and event.state == TAUGHT:
            if not _open(m, slot, 1):
                return False
            count_label(m, event.target, float(event.expected), float(event.weight))
            waiting.remove(m, slot)
            m.work.stage = row.RAW
        waiting.pop_arrival(m)
        if not ripen(m, False):
            return False
    return True


@kernel
def ripen(m: Handle, all_of_them: bool) -> bool:
    """Expire the events whose time is up, and learn those that have matured."""
    store, clock, events = m.waiting, m.clock, m.events
    while store.first[EVENTS]:
        slot = store.first[EVENTS] - 1
        event = events[slot]
        is_up = clock.timeout > 0 and clock.now - event.time >= clock.timeout
        if event.state == MATURING and (is_up or not clock.has_timeout_label):
            if not _learn_matured(m, slot):
                return False
        elif event.state in (OPEN, HELD) and is_up:
            if not clock.has_timeout_label:
                waiting.remove(m, slot)
            elif not arrive(m, slot, clock.timeout_label, float(event.weight), False):
                return False
            m.labels.expired += 1
        else:
            break
    while store.unripe and (all_of_them or not clock.has_timeout_label):
        slot = store.unripe - 1
        if clock.now - events[slot].time < m.labels.maturity and not all_of_them:
            break
        if events[slot].state != MATURING:
            store.unripe = events[slot].after
        elif not _learn_matured(m, slot):
            return False
    return True


@inlined
def _learn_matured(m: Handle, slot: int) -> bool:
    if not _open(m, slot, 1):
        return False
    _teach(m, slot, False)
    return True
