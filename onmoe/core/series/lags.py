"""A row of a series, restated so that one model can serve series of any size.

    target = (y - baseline) / unit,   unit = the series' usual error

Its inputs are the series' levels, seasons and lags less the baseline, in the same unit, as they
were known at the *origin*: a lead before the row. Known inputs are set against their usual value.
"""

import math

import numpy as np

from onmoe.core import chance
from onmoe.core.batch import NUMBER
from onmoe.core.encoding import derived
from onmoe.core.encoding.derived import SERIES
from onmoe.core.encoding.row import find_numbers
from onmoe.core.parts import Arrays, need, scratch, within
from onmoe.core.series import holidays, series, smoothing
from onmoe.core.series.series import ABSENT, MAX_SERIES, NUMBERS, SEASONS
from onmoe.core.series.smoothing import COUNT, SIZE, TOTALS, VARIANCE, ZEROS
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle
from onmoe.jit.lanes import blocks, first_lane, log, magnitude, spread, square_root

# How far before a row its origin lies: as near as values are known, a horizon, or either.
NEAREST, HORIZON, ANY = range(3)
# Facts. One row has the lanes' forecasts and the seasons, the next lags, and the third the rest.
PARTS = 10
LAST, SECOND_LAST, CYCLES = 0, 1, 2  # then two cycles back, for each season
HOLIDAYS = 8
LEAD, HEIGHT, MAGNITUDE, AGE, IDLE, SPARSITY, RATIOS, CHANGES = 0, 1, 2, 3, 4, 5, 8, 12
_DECLARED = 0b1_1101_1011_1111 | 0b1111_1111_1111 << 16 | 0b11_1111 << 32  # a bit a fact

STATE = {
    "number_keys": ("i8", NUMBERS),
    "numbers": "i8",
    "is_declared": "i8",
    "mean_square_unit": "f8",
    "mean_value": "f8",  # stands in for a series that has none yet
    "values": "f8",
}
SETTINGS = {
    "usual_rate": 0.1,
    "settled_rate": 0.2,
    "lightest": 0.125,
    "near_share": 0.5,
}
ARRAYS = {"known_inputs": scratch("f4", NUMBERS)}


def check(a: Arrays) -> None:
    within("the count of known inputs", a.lags["numbers"], 0, NUMBERS)


@inlined
def _has_time(m: Handle) -> bool:
    return not math.isnan(m.work.wall_clock)


@kernel
def plan_room(m: Handle) -> bool:
    """Ask for what the current row may need; False if it would be one series too many."""
    held = m.series
    series.find(m)
    wanted = held.count + (m.work.series < 0)
    m.wanted.series = need(m, min(wanted, MAX_SERIES), len(m.all_series))
    if held.step and m.work.series >= 0 and _has_time(m):
        smoothing.plan_room(
            m, int(series.step_at(m, m.all_series[m.work.series], m.work.wall_clock))
        )
    return wanted <= MAX_SERIES


@kernel
def enter(m: Handle) -> None:
    """Take in that the current row has occurred, which may change the step."""
    held = m.lags
    if series.enter(m):
        m.head.start_afresh(m)
    if m.series.step and not held.is_declared:
        held.is_declared = True
        column = m.series.columns[0] if m.series.column_count else m.clock.column
        for fact in range(3 * 16):
            if _DECLARED >> fact & 1:
                derived.declare(m, SERIES + (fact >> 4), fact & 15, 2 + (fact >> 4), column, False)
    for i in range(m.work.cells if held.is_declared and held.numbers < NUMBERS else 0):
        key, is_new = m.cells[i].key, m.cells[i].kind == NUMBER and held.numbers < NUMBERS
        for n in range(held.numbers):
            is_new &= key != held.number_keys[n]
        if is_new:
            derived.declare(m, SERIES + 2, RATIOS + held.numbers, key, key, False)
            derived.declare(m, SERIES + 2, CHANGES + held.numbers, key, key, False)
            derived.declare(m, SERIES + 3, held.numbers, key + 2, key, False)
            held.number_keys[held.numbers] = key
            held.numbers += 1


@kernel
def store(m: Handle, value: float) -> None:
    """Keep the current row's value. Values of one step are averaged, and too late ones dropped."""
    series.find(m)
    held, s = m.series, m.work.series
    if s < 0 or not _has_time(m) or m.work.wall_clock > m.all_series[s].latest:
        return
    own = m.all_series[s]
    if not own.has_value or not held.step or own.epoch != held.epoch:
        if own.has_value and held.step and m.work.wall_clock > own.origin and own.epoch < 0:
            smoothing.begin(m, s)  # its first value came before there was a step
        else:
            own.base, own.origin, own.has_value, own.epoch = value, m.work.wall_clock, True, -1
            if held.step and held.ring <= m.series_values.shape[1]:
                smoothing.begin(m, s)
            return
    step = round(series.step_at(m, own, m.work.wall_clock))
    value = min(max(value - own.base, -1e18), 1e18)
    if step > own.newest:
        smoothing.roll(m, s, m.series_states[s], step - held.horizon - 1, True)
        for gap in range(max(own.newest + 1, step + 1 - held.ring), step + 1):
            m.series_values[s, gap % held.ring] = ABSENT
        own.newest = step
    if step > max(own.smoothed, own.newest - held.ring):
        earlier = m.series_values[s, step % held.ring]
        m.series_values[s, step % held.ring] = value if earlier == ABSENT else (value + earlier) / 2


@inlined
def clear(m: Handle) -> None:
    for row in range(4):
        blocks(m.facts[SERIES + row])[0] = spread(math.nan)


@kernel
def recall(m: Handle, reach: int, may_write: bool) -> None:
    """Write the current row's facts, and for a regressor its offset, unit and emphasis."""
    held, work, s = m.lags, m.work, m.work.series
    clear(m)
    if m.head.RESTATES:
        work.offset = held.mean_value
        work.unit = math.sqrt(held.mean_square_unit) + 1e-30
        work.emphasis = 0.0
    if s < 0 or not m.all_series[s].has_value or m.series.ring > m.series_values.shape[1]:
        return
    own, horizon = m.all_series[s], m.series.horizon
    if own.epoch != m.series.epoch:
        is_known = reach == NEAREST or work.wall_clock - own.origin >= m.clock.delay > 0
        if m.head.RESTATES and is_known:
            work.offset, work.unit = own.base, max(work.unit, 0.3 * abs(own.base))
        return
    exact = series.step_at(m, own, work.wall_clock) if _has_time(m) else own.newest + 1.0
    step = round(exact)
    # Off the grid, a step's value may be later than the step itself.
    origin = step - horizon - (m.series.uneven > 0.02 and m.clock.delay > 0)
    if may_write:
        smoothing.roll(m, s, m.series_states[s], origin, True)
    if reach == NEAREST:
        origin = step - 1
    elif reach == ANY and chance.uniform(m) < held.near_share:
        origin = step - 1 - chance.below(m, horizon)
    origin, state = min(origin, own.newest), m.series_states[s]
    if origin > own.smoothed:
        for row in range(4):
            blocks(m.rolled_state)[row, 0] = blocks(state)[row, 0]
        state = m.rolled_state
        smoothing.roll(m, s, state, origin, False)
    if state[TOTALS, COUNT]:
        _describe(m, s, state, max(step, own.smoothed + 1), max(origin, own.smoothed), may_write)
        work.emphasis *= step > own.smoothed or not m.head.RESTATES  # or it would see its own value


@inlined
def _describe(
    m: Handle, s: int, state: np.ndarray, step: int, origin: int, may_write: bool
) -> None:
    held, work, own, totals = m.lags, m.work, m.all_series[s], state[TOTALS]
    levels, lags, rest = m.facts[SERIES], m.facts[SERIES + 1], m.facts[SERIES + 2]
    lead, horizon = step - origin, m.series.horizon
    level = smoothing.baseline(m, state, step, lead)
    # A series of mostly zeros has a small usual error, but no small values.
    unit = math.sqrt(
        totals[VARIANCE] + totals[ZEROS] * (totals[SIZE] / (1.02 - totals[ZEROS]) / 4) ** 2
    )
    unit = max(unit, totals[SIZE] * max(1e-7, 0.3 / totals[COUNT] ** 2))
    fading = min(1.0, horizon / lead) / unit if unit > 0 else 0.0
    for lag in range(2):
        value = series.value_at(m, s, origin - lag)
        if value != ABSENT:
            lags[LAST + lag] = (
                value - smoothing.seasons(m, s, state, origin - lag) - level
            ) * fading
    baseline = level + smoothing.seasons(m, s, state, step)
    blocks(levels)[0] = (smoothing.forecasts(state, step) - level) * fading
    for season in range(SEASONS):
        period = round(m.series.periods[season])
        levels[PARTS + season] = m.season_parts[season] / unit if period and unit > 0 else math.nan
        for cycle in range(2 if period else 0):
            value = series.value_at(m, s, step - period * ((lead + period - 1) // period + cycle))
            if value != ABSENT:
                lags[CYCLES + 2 * season + cycle] = (value - baseline) * fading
    if holidays.applies(m) and unit > 0:
        holidays.recall(m, lags[HOLIDAYS:], abs(baseline + own.base) / unit + 1)
    for row in range(2):  # tails are squashed to fit
        facts = blocks(m.facts[SERIES + row])[0]
        blocks(m.facts[SERIES + row])[0] = facts / square_root(1.0 + magnitude(facts) * 0.03)
    rest[LEAD] = first_lane(log(min(lead, horizon)))
    rest[AGE] = first_lane(log(min(totals[COUNT], 100.0)))
    rest[IDLE], rest[SPARSITY] = min(origin - totals[smoothing.LAST_STEP], 8.0), 4 * totals[ZEROS]
    if unit > 0:
        rest[HEIGHT] = first_lane(log(abs(baseline + own.base) / unit + 0.1))
        rest[MAGNITUDE] = first_lane(log(unit)) / 2
    _compare_known_inputs(m, s, step, may_write)
    if not m.head.RESTATES:
        return
    work.offset, work.remoteness = own.base + baseline, math.sqrt(max(lead / horizon, 1.0))
    work.unit = unit if unit > 0 else 1e-3 * work.unit
    if unit > 0 and may_write:
        held.values += 1
        held.mean_square_unit += (unit * unit - held.mean_square_unit) / min(
            held.values, 1000.0 + m.series.count
        )
        held.mean_value += (work.offset - held.mean_value) / min(held.values, 10.0 * m.series.count)
    if unit > 0 and totals[COUNT] > 2:
        emphasis = unit * unit / (held.mean_square_unit + 1e-300)
        work.emphasis = np.float32(min(max(emphasis, held.lightest), 4.0))


@inlined
def _compare_known_inputs(m: Handle, s: int, step: int, may_write: bool) -> None:
    own, rest = m.all_series[s], m.facts[SERIES + 2]
    find_numbers(m, m.lags.number_keys, m.lags.numbers, m.known_inputs)
    for n in range(m.lags.numbers):
        number, usual, before = m.known_inputs[n], own.usual[n], own.before[n]
        rest[RATIOS + n] = 4 * (number - usual) / (abs(number) + abs(usual) + 1e-30)
        rest[CHANGES + n] = 4 * (number - before) / (abs(number) + abs(before) + 1e-30)
        m.facts[SERIES + 3, n] = (
            4 * (number - own.settled[n]) / (abs(number) + abs(own.settled[n]) + 1e-30)
        )
        if may_write and number == number:
            own.usual[n] += (number - usual) * max(
                m.lags.usual_rate, 1 / max(step - m.series.horizon + 1, 1)
            )
            own.before[n] = number
            own.settled[n] += (number - own.settled[n]) * max(
                m.lags.settled_rate / (m.series.horizon + 4),
                1 / max(step - m.series.horizon + 1, 1),
            )
