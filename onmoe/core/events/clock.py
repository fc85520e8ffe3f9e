"""The stream's clock, in seconds. Without a time column, it counts events.

Late rows do not move it. A row that is far ahead moves it only once the next row agrees, so that
one absurd timestamp expires nothing and hastens no label. In a settled stream, so does any unusual
gap. In a young one that is a *leap*: it is believed, but no event is let go for it until the next
row agrees, and else it is taken back. If rows stay far behind, their times are shifted up.
"""

import math

from onmoe.core.batch import INSTANT
from onmoe.core.encoding import derived
from onmoe.core.events import waiting
from onmoe.core.parts import Arrays, within
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle

DAY = 86_400.0
LEAP = 20.0  # times the longest gap, delay or time-out; a longer step needs a second row
LEAST_LEAP, FIRST_LEAP = 30 * DAY, 3660 * DAY
FIRST_ROWS, MOST_BEHIND = 16, 1000
SETTLED_ROWS = 1000
RECORD = 2.0  # times the longest gap is unusual with a time-out, and else LEAP times
COSTLY = 0.25  # of the time-out; a longer step is a leap in any stream
STRAGGLERS = 100  # rows from before a gap that may follow the first one after it
MAX_DATES = 4  # other columns of dates, that are stated as a distance from the clock

STATE = {
    # From the parameters. A duration of zero is none.
    "column": "i8",
    "season": "i8",  # the key of its day of the year
    "delay": "f8",
    "delay_rows": "i8",
    "timeout": "f8",
    "timeout_label": "f8",
    "has_timeout_label": "i8",
    "now": "f8",
    "shift": "f8",
    "rows": "i8",
    "longest_gap": "f8",
    "suspect": "f8",  # the time of the last row, if it was far ahead; else zero
    "leapt": "f8",  # how far the last row moved it, if that was unusually far; else zero
    "doubted": "f8",  # the time of the last row of either kind, unless it proved right
    "doubted_at": "i8",  # the counts of rows, and of those served, before the first such row
    "doubted_serial": "i8",
    "held_for": "f8",  # how long after its row the last held label is due; zero if it has a time
    "behind": "i8",
    "is_behind": "i8",  # the last row was
    "date_keys": ("i8", MAX_DATES),
    "dates": "i8",
}
WORK = {
    "due": "f8",  # the time that the current row takes the clock to
    "has_entered": "i8",  # its series
}


def check(a: Arrays) -> None:
    within("the count of date columns", a.clock["dates"], 0, MAX_DATES)


@kernel
def read(m: Handle) -> None:
    """Decide how far the current row moves the clock. Call it once a row."""
    clock, time = m.clock, m.work.time
    m.work.due = clock.now
    if math.isnan(time):
        return
    if clock.rows == 0:
        clock.now = time
        _declare_stream(m)
    if clock.leapt:
        _settle_leap(m, time)
    may_be_yearly = clock.rows <= FIRST_ROWS and not clock.timeout
    leap = LEAP * max(clock.longest_gap, clock.delay, clock.timeout)
    leap = max(leap, FIRST_LEAP if may_be_yearly else LEAST_LEAP)
    gap, agrees = time - clock.now, clock.suspect != 0 and abs(time - clock.suspect) <= leap
    clock.is_behind = gap < 0
    is_unusual = gap > (RECORD if clock.timeout else LEAP) * clock.longest_gap
    is_settled = clock.rows > SETTLED_ROWS and clock.longest_gap > 0
    is_series = m.series.column_count > 0 or m.series.step > 0  # it would lose a suspect's value
    is_far = gap > leap or (is_unusual and is_settled and not is_series)
    is_unusual |= gap > COSTLY * clock.timeout > 0  # though an outage may have been longer
    if is_far or is_unusual:
        _doubt(m, time, leap)
    if is_far and agrees:
        _redate(m, min(clock.suspect, time))
    elif is_unusual and not is_far:
        _redate(m, time)
    clock.suspect = time if is_far and not agrees else 0.0
    clock.behind = clock.behind + 1 if gap < -leap else 0
    if clock.behind > min(clock.rows, MOST_BEHIND):
        clock.shift, clock.behind = clock.shift - gap, 0
    elif not clock.suspect and not clock.behind:
        if is_unusual and gap <= leap:
            clock.leapt = gap
        else:
            clock.longest_gap = max(clock.longest_gap, min(gap, leap))
            clock.doubted *= not is_far
        clock.rows += 1
        m.work.due = max(time, clock.now)
        return
    m.work.due = clock.now


@inlined
def _settle_leap(m: Handle, time: float) -> None:
    clock = m.clock
    if clock.now - time > clock.leapt / 2:
        clock.now -= clock.leapt
        _redate(m, clock.now)
        slot = m.waiting.last[waiting.EVENTS] - 1
        is_held = slot >= 0 and m.events[slot].state in (waiting.HELD, waiting.TAUGHT)
        if is_held and clock.held_for and m.events[slot].serial > clock.doubted_serial:
            waiting.schedule(m, waiting.ARRIVALS, slot, clock.now + clock.held_for)
    else:
        clock.longest_gap, clock.doubted = max(clock.longest_gap, clock.leapt), 0.0
    clock.leapt = 0.0


@inlined
def _doubt(m: Handle, time: float, leap: float) -> None:
    """A row that was belied a little earlier may have been right, and the others stragglers."""
    clock = m.clock
    is_recent = clock.doubted != 0 and clock.rows - clock.doubted_at <= STRAGGLERS
    if not is_recent or abs(time - clock.doubted) > leap:
        clock.doubted_at, clock.doubted_serial = clock.rows, m.served.count
    clock.doubted = time


@kernel
def _redate(m: Handle, time: float) -> None:
    """The doubted rows have happened at this time. `labels.deliver` holds their labels longer."""
    slot = m.waiting.last[waiting.EVENTS] - 1
    while slot >= 0 and m.events[slot].serial > m.clock.doubted_serial:
        event = m.events[slot]
        event.time, slot = time if event.context & waiting.DOUBTED else event.time, event.before - 1


@inlined
def after(m: Handle, delay: float) -> float:
    """When the current row's label is due."""
    m.clock.held_for = delay
    return m.clock.now + delay


@inlined
def certain(m: Handle) -> float:
    """The time that has come even if the last row was wrong."""
    return m.clock.now - m.clock.leapt


@inlined
def is_up(m: Handle, slot: int, now: float) -> bool:
    """Whether an event has waited for its whole time-out by then."""
    return m.clock.timeout > 0 and now - m.events[slot].time >= m.clock.timeout


@inlined
def is_trusted(m: Handle) -> bool:
    """Whether the row that was last read has a time that is not absurdly far ahead."""
    return not math.isnan(m.work.time) and m.clock.suspect == 0


@inlined
def _declare_stream(m: Handle) -> None:
    for lane in range(2 * bool(len(m.trials))):
        derived.declare(m, derived.STREAM, lane, 1, m.clock.column, False)


@kernel
def recall(m: Handle) -> None:
    """Write how far each other date lies from the row's own time, on a logarithmic scale."""
    clock, facts = m.clock, m.facts[derived.DATES]
    for d in range(clock.dates):
        facts[d] = math.nan
        for i in range(m.work.cells):
            if m.cells[i].key == clock.date_keys[d] and m.cells[i].kind == INSTANT:
                hours = (m.cells[i].value + clock.shift - m.work.time) / 3600
                facts[d] = math.copysign(math.log1p(abs(hours)), hours)


@kernel
def declare_dates(m: Handle) -> None:
    clock = m.clock
    for i in range(m.work.cells):
        is_new = m.cells[i].kind == INSTANT and clock.dates < MAX_DATES
        for d in range(clock.dates):
            is_new &= m.cells[i].key != clock.date_keys[d]
        if is_new:
            clock.date_keys[clock.dates] = m.cells[i].key
            derived.declare(m, derived.DATES, clock.dates, m.cells[i].key, m.cells[i].key, False)
            clock.dates += 1
