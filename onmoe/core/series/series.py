"""Which series a row belongs to, the step that they share, and their latest values.

The step is found from the gaps between a series' rows. Without a `series` parameter, a stream is
taken for one series as long as its rows come one to a step.
"""

import math

import numpy as np

from onmoe.core import chance, index
from onmoe.core.batch import CATEGORY
from onmoe.core.calendar import DAY, day_of_month, month_number
from onmoe.core.parts import Arrays, Growth, Record, need, record, require, saved, scratch, within
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle

MAX_SERIES, MAX_COLUMNS, MAX_HORIZON = 1 << 22, 8, 1 << 12
NUMBERS = 4  # known inputs that are set against a series' own usual value
MONTH, WEEK, YEAR = 30.436875 * DAY, 7 * DAY, 364 * DAY
SHORT, FOUND, LONG = range(SEASONS := 3)  # FOUND is a period that the calendar does not suggest
MOST_SLOTS, MOST_FOUND = 364, 48
ABSENT = np.float32(3e38)
GAP_RATE = 1 / 128
TRIAL_GAPS = 64  # a stream that is not one series by then is one of events

SERIES = record(
    key="i8",
    origin="f8",  # the wall-clock time of its step 0
    latest="f8",  # of its latest row
    base="f8",  # its first value; the others are kept less this
    newest="i4",  # the step of its newest value
    smoothed="i4",  # the last step that its levels and seasons have taken in
    epoch="i2",  # of the step that the rest is stated in
    has_value="i2",
    usual=("f4", NUMBERS),
    settled=("f4", NUMBERS),
    before=("f4", NUMBERS),  # those inputs in its row before
)
STATE = {
    "columns": ("i8", MAX_COLUMNS),  # from the parameters, as the next two are
    "column_count": "i8",
    "is_possible": "i8",
    "is_sought": "i8",
    "count": "i8",
    "step": "f8",  # in seconds; 0 while there is none
    "months": "i8",  # in a step, if it is whole months
    "epoch": "i8",
    "horizon": "i8",  # in steps
    "ring": "i8",
    "periods": ("f8", SEASONS),  # in steps; 0 for none
    "slots": ("i8", SEASONS),
    "gaps": "f8",
    "finer": "f8",  # recent shares of the gaps: under a step, over it, and off it or zero
    "coarser": "f8",
    "uneven": "f8",
    "least_gap": "f8",
    "usual_gap": "f8",  # the mean of those that are about a step
}
WORK = {"series": "i8", "row": "i8"}  # the current row's, or -1; and its place in its batch
ARRAYS = {
    "all_series": saved(SERIES, "series"),
    "series_values": saved("f4", "series", "lags"),
    "series_index": scratch("i4", lambda s: index.length(s.series)),
    "series_rows": scratch("i4", "series"),  # where in its batch each was first seen
}
GROWS = {"series": Growth(0, 8, most=MAX_SERIES, large=1 << 12), "lags": Growth(0, 1)}


def start(a: Arrays, _: np.random.Generator) -> None:
    a.series["is_sought"] = a.series["is_possible"]


def check(a: Arrays) -> None:
    held = a.series
    within("the count of series", held["count"], 0, len(a.all_series))
    within("the count of series columns", held["column_count"], 0, MAX_COLUMNS)
    within("the horizon", held["horizon"], 0, MAX_HORIZON)
    within("a season's slots", held["slots"], 0, MOST_SLOTS)
    within("a season", held["periods"], held["slots"], 1e9)
    within("the step", np.r_[held["step"], held["months"]], 0, 1e150)
    require(not held["step"] or 0 < held["ring"] <= a.sizes.lags, "the series' rings are too short")


@inlined
def find(m: Handle) -> int:
    """The key of the current row's series. Also sets `work.series`."""
    key = 1
    for c in range(m.series.column_count):
        digest = 0
        for i in range(m.work.cells):
            if m.cells[i].key == m.series.columns[c] and m.cells[i].kind == CATEGORY:
                digest = int(m.cells[i].value)
        key = chance.mix(key, digest) | 1
    m.work.series = index.find(m.all_series, m.series_index, key)
    return key


@inlined
def step_at(m: Handle, own: Record, wall_clock: float) -> float:
    """How many steps a time lies after a series' origin."""
    if m.series.months:
        steps = (month_number(wall_clock) - month_number(own.origin)) / m.series.months
    else:
        steps = (wall_clock - own.origin) / m.series.step
    return min(max(steps, -1e9), 1e9)


@kernel
def enter(m: Handle) -> bool:
    """Take in that the current row has occurred; return whether the step has changed.

    There must be room for one more series.
    """
    held, key, time = m.series, find(m), m.work.wall_clock
    if m.work.series < 0:
        m.work.series, m.work.renamed = held.count, True
        own, m.series_rows[held.count] = m.all_series[held.count], m.work.row
        own.key, own.origin, own.latest, own.epoch = key, time, time, -1
        index.add(m.all_series, m.series_index, held.count)
        held.count += 1
        return False
    own = m.all_series[m.work.series]
    gap, own.latest = time - own.latest, max(own.latest, time)
    if not own.has_value:
        own.origin = own.latest
    if gap > 27 * DAY and (held.step == 0 or held.months or held.coarser > 0.9):
        gap = _in_mean_months(gap, time)
    return gap >= 0 and _weigh_gap(m, gap)


@inlined
def _in_mean_months(gap: float, time: float) -> float:
    """Months differ in length. Four weeks are one only from a day to the same, or at its end."""
    months = round(gap / MONTH)
    is_weeks = gap % WEEK == 0 and day_of_month(time) != day_of_month(time - gap) < 28
    return months * MONTH if abs(gap / MONTH - months) < 0.12 and not is_weeks else gap


@inlined
def _weigh_gap(m: Handle, gap: float) -> bool:
    """All series have a gap at once on a holiday, so shares are taken over many steps."""
    held, is_named = m.series, m.series.column_count > 0
    if gap == 0 and is_named:
        return False
    held.gaps += 1 / held.count
    rate = max(1 / held.gaps, GAP_RATE) / held.count
    step = held.step if held.step else held.least_gap
    is_even = gap > 0.75 * step and (step == 0 or abs(gap / step - round(gap / step)) < 0.1)
    held.uneven += ((not is_even) - held.uneven) * rate
    held.finer += ((0 < gap < 0.75 * held.step) - held.finer) * rate
    held.coarser += ((gap > 1.5 * step > 0) - held.coarser) * rate
    held.least_gap = gap if gap > 0 and not 0 < held.least_gap < gap else held.least_gap
    if not is_named and (held.uneven > 0.3 or held.gaps < 3 or held.coarser > 0.7):
        held.is_sought = held.gaps < TRIAL_GAPS
        return _adopt(m, 0.0) if held.step else False
    if held.step == 0:
        return (is_named or held.uneven < 0.1) and _adopt(m, held.least_gap)
    if 0.5 * step < gap < 1.5 * step:
        held.usual_gap += (gap - held.usual_gap) * rate
    if held.uneven > 0.3 and 12 < held.gaps < 32 and not held.months:  # one gap was no guide
        days = round(held.usual_gap / DAY) * DAY
        is_days = abs(held.usual_gap - days) < 0.2 * days
        if (days != step) if is_days else abs(held.usual_gap - step) > 0.1 * step:
            return _adopt(m, days if is_days else held.usual_gap)
    is_too_long = held.finer > 0.3 and 0 < gap < 0.75 * held.step
    return (is_too_long or (held.coarser > 0.95 and held.gaps > 32)) and _adopt(m, gap)


@kernel
def _adopt(m: Handle, gap: float) -> bool:
    """Take a gap for the step, and the calendar's seasons for it. Zero says that there is none."""
    held, months = m.series, round(gap / MONTH)
    held.months, days = months * (gap == months * MONTH), round(gap / DAY)
    step = days * DAY if abs(gap - days * DAY) < 0.05 * gap and not held.months else gap
    held.step, held.epoch, held.finer, held.coarser = step, (held.epoch + 1) & 0x3FFF, 0.0, 0.0
    if step == 0:
        return True
    held.gaps, held.uneven, held.usual_gap = min(held.gaps, 8.0), 0.0, step
    short, long = (DAY, WEEK) if step < DAY else (WEEK, YEAR) if step < WEEK else (0.0, YEAR)
    held.periods[SHORT], held.periods[FOUND], held.periods[LONG] = short / step, 0.0, long / step
    if held.months:
        held.periods[SHORT], held.periods[LONG] = 12 / held.months, 0.0
    for season in range(SEASONS):
        held.periods[season] = min(held.periods[season], 1e9) * (held.periods[season] >= 2)
        held.slots[season] = min(int(held.periods[season]), MOST_SLOTS)
    ahead = m.clock.delay / step - 0.1 if m.clock.delay else m.clock.delay_rows + 1.0
    held.horizon = int(min(max(math.ceil(ahead), 1.0), MAX_HORIZON))
    # Lags reach back two seasons, or one, as far as that is affordable.
    reach = held.periods[LONG] if step < DAY and held.periods[LONG] <= 2048 else held.periods[SHORT]
    held.ring = held.horizon + 2 + int(max(min(2 * reach, 4096.0), MOST_FOUND + 6.0))
    m.wanted.lags = need(m, held.ring, m.series_values.shape[1])
    return True


@inlined
def value_at(m: Handle, s: int, step: int) -> float:
    """A series' value less its base, or ABSENT."""
    is_held = 0 <= m.all_series[s].newest - step < m.series.ring and step >= 0
    return float(m.series_values[s, step % m.series.ring] if is_held else ABSENT)
