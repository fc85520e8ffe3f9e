"""What a day of the year has done to all series, as a share of their baselines.

A holiday keeps its date, or its weekday within a month, counted from the start or from the end.
Each such day has a running mean over earlier years of  (value - baseline) / baseline.
"""

import math

import numpy as np

from onmoe.core import calendar
from onmoe.core.calendar import DAY
from onmoe.core.parts import Record, record, saved
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle

RULES, DAYS = 3, 12 * 35
SAME_YEAR = 180  # days
LEAST_RATE = 0.25

HEAD = "regression"
ARRAYS = {
    "day_effects": saved(
        record(day="i4", years="f4", mean="f4", least="f4", sum="f4", size="f4"),
        RULES,
        lambda s: DAYS * bool(s.lags),
    )
}


@inlined
def applies(m: Handle) -> bool:
    return (
        m.day_effects.shape[1] > 0
        and 0 < m.series.step <= DAY
        and not math.isnan(m.work.wall_clock)
    )


@kernel
def _places(m: Handle) -> tuple[int, tuple[int, int, int]]:
    """The current row's day, and its place under each rule."""
    day = int(min(max(m.work.wall_clock // DAY, -1e6), 1e6))
    year, month = calendar.year_and_month(day)
    before = day - calendar.day_number(year, month, 1)
    after = calendar.day_number(year + month // 12, month % 12 + 1, 1) - day - 1
    start, weekday = 35 * (month - 1), day % 7
    return day, (
        start + before,
        start + before // 7 * 7 + weekday,
        start + after // 7 * 7 + weekday,
    )


@kernel
def recall(m: Handle, facts: np.ndarray, height: float) -> None:
    """Write each rule's effect on a baseline of this height, and the surest of them."""
    day, places = _places(m)
    surest = 0.0
    for rule in range(RULES):
        effect = m.day_effects[rule, places[rule]]
        mean, least = _with_last_year(effect, day)
        facts[rule] = (
            mean * height
            if effect.years or (day - effect.day > SAME_YEAR and effect.size)
            else math.nan
        )
        surest = least if abs(least) > abs(surest) else surest
    facts[RULES] = surest * height


@inlined
def _with_last_year(effect: Record, day: int) -> tuple[float, float]:
    """The mean over earlier years, and the smaller of it and the last year's, if they agree."""
    if day - effect.day <= SAME_YEAR or effect.size <= 0:
        return effect.mean, effect.least
    last = effect.sum / effect.size
    agreed = (
        0.5 * last
        if not effect.years
        else min(last, effect.mean)
        if last > 0
        else max(last, effect.mean)
    )
    return effect.mean + (last - effect.mean) * max(1 / (effect.years + 1), LEAST_RATE), agreed * (
        agreed * last > 0
    )


@kernel
def count(m: Handle, target: float) -> None:
    """Take in the current row's target, which has arrived."""
    day, places = _places(m)
    size = abs(m.work.offset) / m.work.unit
    for rule in range(RULES if m.work.emphasis > 0 else 0):
        effect = m.day_effects[rule, places[rule]]
        if day - effect.day > SAME_YEAR or effect.size <= 0:
            effect.mean, effect.least = _with_last_year(effect, day)
            effect.years += effect.size > 0
            effect.day, effect.sum, effect.size = day, 0.0, 0.0
        if day == effect.day:
            # Each row counts as far as its baseline stands out of its noise.
            error = min(
                max((target - m.work.offset) / (abs(m.work.offset) + m.work.unit), -2.0), 2.0
            )
            effect.sum = effect.sum + error * min(size, 10.0)
            effect.size = effect.size + min(size, 10.0)
