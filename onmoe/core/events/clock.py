"""The stream's clock, in seconds. Without a time column, it counts events.

Late rows do not move it. A row that is far ahead moves it only once the next row agrees, so that
one absurd timestamp expires nothing. With a time-out, so does any gap that the stream has shown to
be unusual. Other leaps are taken back if the next row disagrees. If rows stay far behind, their
times are shifted up to it.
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
SETTLED_ROWS, RECORD = 1000, 2.0  # after so many rows, so many times their longest gap is unusual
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
    "suspect_serial": "i8",  # of the last such row that became an event
    "suspect_delay": "f8",  # how long after the row its label is due; zero if it has its own time
    "leapt": "f8",  # how far the last row moved it, if that was unusually far; else zero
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
    if clock.now - time > 0.9 * clock.leapt > 0:
        clock.now -= clock.leapt
    else:
        clock.longest_gap = max(clock.longest_gap, clock.leapt)
    may_be_yearly = clock.rows <= FIRST_ROWS and not clock.timeout
    leap = LEAP * max(clock.longest_gap, clock.delay, clock.timeout)
    leap, clock.leapt = max(leap, FIRST_LEAP if may_be_yearly else LEAST_LEAP), 0.0
    gap, agrees = time - clock.now, clock.suspect != 0 and abs(time - clock.suspect) <= leap
    clock.is_behind = gap < 0
    is_record = clock.rows > SETTLED_ROWS and gap > RECORD * clock.longest_gap > 0
    may_expire = clock.timeout > 0 and not m.series.column_count
    is_far = gap > leap or (is_record and may_expire)
    if clock.suspect:
        _settle_suspect(m, is_far and agrees)
    clock.suspect = time if is_far and not agrees else 0.0
    clock.behind = clock.behind + 1 if gap < -leap else 0
    if clock.behind > min(clock.rows, MOST_BEHIND):
        clock.shift, clock.behind = clock.shift - gap, 0
    elif not clock.suspect and not clock.behind:
        if LEAP * clock.longest_gap < gap <= leap:
            clock.leapt = gap
        else:
            clock.longest_gap = max(clock.longest_gap, min(gap, leap))
        clock.rows += 1
        m.work.due = max(time, clock.now)
        return
    m.work.due = clock.now


@kernel
def _settle_suspect(m: Handle, was_right: bool) -> None:
    """The row that was far ahead has happened either at its own time, or now."""
    clock, slot = m.clock, m.waiting.last[waiting.EVENTS] - 1
    if slot >= 0 and m.events[slot].serial == clock.suspect_serial:
        if was_right:
            m.events[slot].time = min(clock.suspect, m.work.time)
        elif clock.suspect_delay:
            waiting.schedule(m, waiting.ARRIVALS, slot, clock.now + clock.suspect_delay)
    clock.suspect_serial, clock.suspect_delay = 0, 0.0


@inlined
def after(m: Handle, delay: float) -> float:
    """When the current row's label is due. One far ahead may be the first after a long gap."""
    if not m.clock.suspect:
        return m.clock.now + delay
    m.clock.suspect_delay = delay
    return m.clock.suspect + delay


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
