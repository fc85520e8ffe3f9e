"""Each series' levels, trends and seasons, by exponential smoothing at several rates at once.

A lane is one model of the value less its seasons, with error e = value - (level + trend):

    level += trend + alpha * e,   trend += beta * e

The baseline averages the lanes by their recent squared errors, and adds each season's slot, times
the share of it that has proved true. Slots are kept as parts of the series' size, so that they grow
with it. Smoothing stays a horizon behind the newest value, so a backtest cannot see ahead.
"""

import math

import numpy as np

from onmoe.core.parts import Arrays, Growth, need, saved, scratch, within
from onmoe.core.series import series
from onmoe.core.series.series import ABSENT, FOUND, LONG, MOST_FOUND, SEASONS, SHORT
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle
from onmoe.jit.lanes import (
    WIDTH,
    Lanes,
    add_to_lane,
    blocks,
    exp,
    greater,
    lesser,
    log,
    lowest,
    positions,
    spread,
    total,
    where_less,
)

LEVEL, TREND, ERROR, TOTALS = range(4)  # rows of a series' state
# Lanes: six levels, four trends, and the two that the short and the long season are measured from
ALPHAS = 1.0, 0.5, 0.25, 0.1, 0.03, 0.008, 0.5, 0.25, 0.1, 0.03, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1
FLAT, CANDIDATES = 6, 10
# Lanes of TOTALS. The last two are followed by one for each season.
COUNT, SIZE, VARIANCE, ZEROS, LAST_STEP, AGREEMENT, STRENGTH = 0, 1, 2, 3, 4, 5, 8
SLOT_STEP = 1 / 2048  # of the size
MOST_LAG = MOST_FOUND + MOST_FOUND // 8
LONG_CYCLE = 12  # steps; the lanes soon sort a shorter one out
OUTLIER = 4.0  # times the usual error

STATE = {"lag_rows": "f8"}
SETTINGS = {
    "alphas": ALPHAS,
    "season_rates": (0.1, 0.1, 0.3),
    "yearly_rate": 0.35,
    "error_rate": 0.005,
    "size_rate": 0.03,
    "selectivity": 12.0,
    "fastest": 2.0,  # over the lead: the highest alpha in the baseline
}
ARRAYS = {
    "series_states": saved("f4", "series", 4, WIDTH),
    "series_slots": saved("i2", "series", "slots"),
    "lag_errors": saved("f4", MOST_LAG + 1),  # of repeating the value so far back
    "rolled_state": scratch("f4", 4, WIDTH),
    "season_parts": scratch("f4", SEASONS),
}
GROWS = {"slots": Growth(0, 2, most=MOST_FOUND + 2 * series.MOST_SLOTS)}


def check(a: Arrays) -> None:
    within("a series' count", a.series_states[:, TOTALS, COUNT], 0)


@inlined
def _slot(m: Handle, season: int, step: int) -> int:
    held = m.series
    period = held.periods[season]
    start = (season > SHORT) * held.slots[SHORT] + (season > FOUND) * MOST_FOUND
    cycles = (step + 0.01) / period
    return start + min(
        int((cycles - math.floor(cycles)) * held.slots[season]), held.slots[season] - 1
    )


@inlined
def plan_room(m: Handle, step: int) -> None:
    """Slots are allotted as they are reached, so a young table does not pay for a whole year."""
    held = m.series
    most = held.slots[SHORT] + MOST_FOUND + held.slots[LONG]
    m.wanted.slots = need(
        m, min(held.slots[SHORT] + MOST_FOUND + max(step, 0) + 2, most), m.series_slots.shape[1]
    )


@kernel
def seasons(m: Handle, s: int, state: np.ndarray, step: int) -> float:
    """What the seasons add at a step. `season_parts` gets each one's slot, in the series' units."""
    totals, summed = state[TOTALS], 0.0
    for season in range(SEASONS):
        slot = _slot(m, season, step) if m.series.slots[season] else len(m.series_slots[s])
        part = (
            m.series_slots[s, slot] * SLOT_STEP * totals[SIZE]
            if slot < len(m.series_slots[s])
            else 0.0
        )
        m.season_parts[season] = part
        summed += part * _truth(totals, season)
    return summed


@inlined
def _truth(totals: np.ndarray, season: int) -> float:
    prior = 0.02 * totals[VARIANCE] + 1e-30
    agreement = totals[AGREEMENT + season] + 0.5 * prior * (season != LONG)
    return min(max(agreement / (totals[STRENGTH + season] + prior), 0.0), 1.0)


@inlined
def forecasts(state: np.ndarray, step: int) -> Lanes:
    return blocks(state)[LEVEL, 0] + blocks(state)[TREND, 0] * (step - state[TOTALS, LAST_STEP])


@kernel
def baseline(m: Handle, state: np.ndarray, step: int, lead: int) -> float:
    """The lanes' forecast, less seasons and base. At a long lead, a fast level is no guide."""
    held, count = m.smoothing, state[TOTALS, COUNT]
    errors = blocks(state)[ERROR, 0] + (1e-6 * state[TOTALS, VARIANCE] + 1e-30)
    fastest = max(held.fastest / lead, 0.1) + 1e-3
    errors = where_less(blocks(held.alphas)[0], fastest, errors, 1e38)
    errors = where_less(positions(0), CANDIDATES if count > 3 else FLAT, errors, 1e38)
    shares = exp(log(lesser(errors / lowest(errors), 1e30)) * -min(held.selectivity, 1 + count / 2))
    shares = where_less(shares, 1e-6, 0.0, shares)
    # Well beyond the horizon, a lane's passing trend gives way to that of the long run.
    lasting = 2.0 / blocks(held.alphas)[0] + m.series.horizon
    beyond = greater((step - state[TOTALS, LAST_STEP]) - lasting, 0.0)
    beyond = where_less(positions(0), FLAT, 0.0, beyond)
    turned = (state[TREND, CANDIDATES + LONG] - blocks(state)[TREND, 0]) * beyond
    return total(shares * (forecasts(state, step) + turned)) / total(shares)


@kernel
def begin(m: Handle, s: int) -> None:
    """Start a series afresh, in today's step, from the value in its `base`."""
    own = m.all_series[s]
    own.epoch, own.newest, own.smoothed = m.series.epoch, 0 if own.has_value else -1, -1
    m.series_values[s, 0] = 0.0
    for row in range(4):
        blocks(m.series_states[s])[row, 0] = spread(0.0)
    for slot in range(m.series_slots.shape[1]):
        m.series_slots[s, slot] = 0


@kernel
def roll(m: Handle, s: int, state: np.ndarray, upto: int, is_own: bool) -> None:
    """Take in a series' values up to a step. Only its own state learns seasons, not a copy."""
    own = m.all_series[s]
    for step in range(
        max(own.smoothed + 1, own.newest + 1 - m.series.ring), min(upto, own.newest) + 1
    ):
        value = series.value_at(m, s, step)
        if value != ABSENT:
            _smooth(m, s, state, step, value, is_own)
    if is_own:
        own.smoothed = max(own.smoothed, min(upto, own.newest))


@inlined
def _smooth(m: Handle, s: int, state: np.ndarray, step: int, value: float, is_own: bool) -> None:
    held, lanes, totals = m.smoothing, blocks(state), state[TOTALS]
    seasonal = seasons(m, s, state, step)
    count = totals[COUNT] + 1
    whole = value + m.all_series[s].base
    expected, plain = forecasts(state, step), value - seasonal
    errors = plain - expected
    error = plain - baseline(m, state, step, m.series.horizon) if count > 1 else 0.0
    most = OUTLIER * math.sqrt(totals[VARIANCE]) if count > 8 and totals[VARIANCE] > 0 else 1e18
    most = (
        max(most, 3 * totals[ZEROS] * abs(error))
        if totals[ZEROS] < 1 and totals[VARIANCE]
        else 1e18
    )
    most = min(most, 1e18)
    clipped = lesser(greater(errors, -most), most)
    rate = max(held.error_rate, 1 / max(count - 1, 1.0)) * (count > 1)
    lanes[ERROR, 0] += (clipped * clipped - lanes[ERROR, 0]) * rate
    totals[VARIANCE] += (min(error * error, most * most) - totals[VARIANCE]) * rate
    size = min(abs(whole), abs(whole - error) + most, 1e18) + math.sqrt(totals[VARIANCE]) / 4
    totals[SIZE] += (size - totals[SIZE]) * max(held.size_rate, 1 / count)
    totals[ZEROS] += ((whole == 0) - totals[ZEROS]) * max(held.error_rate, 1 / count)

    alphas = blocks(held.alphas)[0]
    for season in SHORT, LONG:
        alpha = min(1.5 / max(m.series.periods[season], 15.0), 0.1)
        alphas = add_to_lane(alphas, CANDIDATES + season, alpha - 0.1)
    # At first these are the gains of a mean and of a least-squares line.
    line = count * (count + 1)
    gains = greater(alphas, where_less(positions(0), FLAT, 1 / count, (4 * count - 2) / line))
    betas = where_less(
        positions(0), FLAT, 0.0, greater(alphas * alphas * 0.25, 6 / line * (count > 1))
    )
    lanes[LEVEL, 0] = expected + gains * where_less(positions(0), 1, errors, clipped)
    lanes[TREND, 0] += betas * clipped / max(step - totals[LAST_STEP], 1.0)
    ends_second_cycle = totals[LAST_STEP] < 2 * m.series.periods[SHORT] - 1 <= step
    totals[COUNT], totals[LAST_STEP] = min(count, 1e6), step
    if is_own:
        blocks(m.rolled_state)[ERROR, 0] = clipped
        _learn_seasons(m, s, state, step, min(max(error, -most), most))
        _look_for_a_period(m, s, step, value, totals[VARIANCE])
        if ends_second_cycle and m.series.periods[SHORT] >= LONG_CYCLE:
            _start_from_two_cycles(m, s, state, step)


@kernel
def _start_from_two_cycles(m: Handle, s: int, state: np.ndarray, last: int) -> None:
    """Fit a line and the short season at once. Young lanes take a slow season for a trend."""
    totals, period = state[TOTALS], round(m.series.periods[SHORT])
    pairs, rise, mean, middle = 0, 0.0, 0.0, 0.0
    for step in range(last + 1 - period, last + 1):
        earlier, later = series.value_at(m, s, step - period), series.value_at(m, s, step)
        if max(earlier, later) != ABSENT:
            pairs, rise = pairs + 1, rise + later - earlier
            mean, middle = mean + later, middle + step
    if 2 * pairs < period or totals[SIZE] <= 0:
        return
    slope = rise / pairs / period
    level = (mean + slope * (last * pairs - middle)) / pairs
    for slot in range(m.series_slots.shape[1]):
        m.series_slots[s, slot] = 0
    totals[AGREEMENT + SHORT] = totals[STRENGTH + SHORT] = 0.0
    for step in range(last + 1 - period, last + 1):
        earlier, later = series.value_at(m, s, step - period), series.value_at(m, s, step)
        if max(earlier, later) != ABSENT:
            line = level + slope * (step - last)
            earlier, later = earlier + slope * period - line, later - line
            totals[AGREEMENT + SHORT] += earlier * later / pairs
            totals[STRENGTH + SHORT] += (earlier + later) ** 2 / 4 / pairs
            _set_slot(m, s, _slot(m, SHORT, step), (earlier + later) / 2, totals[SIZE])
    blocks(state)[LEVEL, 0] = spread(level)
    blocks(state)[TREND, 0] = where_less(positions(0), FLAT, 0.0, slope)


@inlined
def _set_slot(m: Handle, s: int, slot: int, part: float, size: float) -> None:
    m.series_slots[s, slot] = round(min(max(part / (size * SLOT_STEP), -32767.0), 32767.0))


@inlined
def _learn_seasons(m: Handle, s: int, state: np.ndarray, step: int, error: float) -> None:
    held, totals = m.smoothing, state[TOTALS]
    for season in range(SEASONS):
        slot = _slot(m, season, step) if m.series.slots[season] else len(m.series_slots[s])
        # At first, what is left over is the short season that is yet to be learned.
        is_early = season == LONG and totals[COUNT] < 4 * m.series.periods[SHORT] < 100
        if slot >= len(m.series_slots[s]) or totals[SIZE] <= 0 or is_early:
            continue
        part, period = m.season_parts[season], m.series.periods[season]
        # What is left of the value for this season to explain, from a level slower than it
        left = m.rolled_state[
            ERROR, CANDIDATES + (LONG if season == LONG and period < 340 else SHORT)
        ] + part * _truth(totals, season)
        evidence = max(held.error_rate / 2, 1 / max(totals[COUNT] - period, 1.0))
        if step >= period:
            totals[AGREEMENT + season] += (left * part - totals[AGREEMENT + season]) * evidence
            totals[STRENGTH + season] += (part * part - totals[STRENGTH + season]) * evidence
        rate = (
            held.yearly_rate
            if period * m.series.step > 300 * series.DAY
            else held.season_rates[season]
        )
        rate = max(rate, 1 / (step // period + 1)) * (m.series.slots[season] / period)
        _set_slot(m, s, slot, part + (left - part) * rate, totals[SIZE])


@inlined
def _look_for_a_period(m: Handle, s: int, step: int, value: float, variance: float) -> None:
    """A period is a lag at which values repeat far better than at half of it."""
    held, errors = m.smoothing, m.lag_errors
    if m.series.periods[FOUND] or variance <= 0 or step < 8 or (held.lag_rows > 2000 and step % 16):
        return
    held.lag_rows += 1
    for lag in range(1, min(step, MOST_LAG) + 1):
        earlier = series.value_at(m, s, step - lag)
        if earlier != ABSENT:
            error = min((value - earlier) ** 2 / variance, 1e4)
            errors[lag] += (error - errors[lag]) * (
                max(1 / held.lag_rows, 0.005) if errors[lag] else 1.0
            )
    best, worst, short = 0, 0.0, m.series.periods[SHORT]
    for lag in range(1, min(step // 2, MOST_FOUND) + 1 if held.lag_rows > 40 else 0):
        is_better = errors[lag] < 0.4 * worst and (best == 0 or errors[lag] < 0.7 * errors[best])
        is_lowest = errors[lag] <= min(errors[lag + 1], errors[lag + max(lag // 8, 1)])
        best, worst = lag if is_better and is_lowest else best, max(worst, errors[lag])
    if not best:
        return
    is_no_worse = short <= MOST_FOUND and errors[int(short)] < 1.5 * errors[best]
    is_known = short > 0 and (best % short == 0 or short % best == 0 or is_no_worse)
    if not is_known and (not short or short <= MOST_FOUND or errors[best] < errors[1]):
        m.series.periods[FOUND] = m.series.slots[FOUND] = best
