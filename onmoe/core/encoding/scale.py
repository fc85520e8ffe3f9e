"""The units of one feature or of the target: z = (value - center) * inverse.

The mean and variance run over the whole stream, so they cover a sorted table as they would a
shuffled one. The units follow them in rare jumps, at which every member restates what it has
learned. A lasting change of units or level starts them afresh instead, and then what was learned
about z holds as it is.
"""

import math

from numpy import float32 as f32

from onmoe.core.parts import Record, record
from onmoe.jit.compiler import inlined, kernel

SCALE = record(
    center="f8",
    inverse="f8",  # 1 / standard deviation; 0 while there is no spread
    mean="f8",
    variance="f8",
    count="f8",
    last="f8",
    low="f8",  # low and high bound the current run of close values
    high="f8",
    climb="i4",  # rises since the last fall, or falls since the last rise, negated
    rising="i1",
    doubts="i1",  # restarts because the values had shrunk
    far="i2",  # changes of direction since a value was last in range
    turns="i4",  # changes of direction within the run
)
STEADY, MOVED, RESTARTED = range(3)
LARGEST = 1e150  # its square is finite
WINSOR = 8.0  # standard deviations
PATIENCE = 16  # changes of direction
SETTLED, OLDEST = 1800.0, 1e6  # counts
SLIVER = 0.2  # standard deviations
MOST_SHIFT, MOST_STRETCH = 0.25, 1.25


@inlined
def standardise(scale: Record, value: float) -> float:
    return (value - scale.center) * scale.inverse


@kernel
def observe(
    scale: Record,
    value: float,
    reach: float,
    far: float,
    may_restart: bool,
    least: float,
    slack: float,
) -> int:
    """Take in a value, clipped to `reach` deviations. Values beyond `far` ones are out of range.

    `least` is a floor for the variance, and `slack` lets the units lag so many times further.
    After MOVED or RESTARTED, the caller must `follow`.
    """
    rising = value > scale.last
    turned = (rising != scale.rising) & (value != scale.last)
    if value != scale.last:
        scale.climb = (
            min(max(scale.climb, 0) + 1, 99) if rising else max(min(scale.climb, 0) - 1, -99)
        )
    scale.rising, scale.last = rising, value
    scale.far = min(scale.far + turned, PATIENCE) if abs(standardise(scale, value)) > far else 0
    stuck = _is_stuck(scale, value, turned)
    restart = may_restart and (stuck or scale.far >= PATIENCE)
    if restart:
        scale.doubts = min(scale.doubts + (stuck and scale.count > 12 * PATIENCE), 6)
        reset(scale)
    scale.count = min(scale.count + 1, OLDEST)
    step, rate = value - scale.mean, 1 / scale.count
    if scale.count > 4 and abs(step) * scale.inverse > reach:
        step = math.copysign(reach / scale.inverse, step)
    scale.mean = value if scale.count == 1 else scale.mean + rate * step
    scale.variance = max(
        (1 - rate) * (scale.variance + rate * step * step), least * (scale.count > 1)
    )
    squared = scale.variance * scale.inverse * scale.inverse
    most = (1 + (MOST_STRETCH - 1) * slack) ** 2
    stretched = not 1 / most < squared < most
    shifted = abs(standardise(scale, scale.mean)) > MOST_SHIFT * slack
    return RESTARTED if restart else MOVED if stretched or shifted else STEADY


@inlined
def _is_stuck(scale: Record, value: float, turned: bool) -> bool:
    """Whether values go up and down inside a sliver of the spread. A slow trend does not.

    The older the scale and the wider the sliver, the longer it must go on. A machine that idles
    every night looks the same, so each restart makes the next need sixteen times as long.
    """
    scale.turns += turned
    low, high = min(scale.low, value), max(scale.high, value)
    sliver, age = (high - low) * scale.inverse, min(scale.count, SETTLED)
    anew = (sliver > SLIVER) | (scale.turns < 4)  # the first values may be in the old units
    scale.low, scale.high = (value if anew else low), (value if anew else high)
    scale.turns *= sliver <= SLIVER
    least = max(1.5 * PATIENCE, age / 8) * (1 << 4 * scale.doubts)
    return scale.turns >= least and 0 < sliver * age < SLIVER * scale.turns


@inlined
def reset(scale: Record) -> None:
    scale.count = scale.variance = scale.inverse = 0.0
    scale.turns = scale.far = 0


@inlined
def squash(z: f32, knee: f32) -> f32:
    """A z-score as a height, which is at most twice the knee."""
    size = abs(z)
    return z if size < knee else f32(math.copysign(knee * (f32(2) - knee / size), z))


@kernel
def line_between_heights(
    scale: Record, shift: float, stretch: float, knee: float
) -> tuple[float, float]:
    """After a move, old height = offset + factor * new height, as nearly as a line can have it.

    It is fitted to the middle of the new units and to the last value, which may be in a tail.
    """
    last = min(max(standardise(scale, scale.last), -1e3), 1e3)
    new_sum = old_sum = products = squares = f32(0)
    for z in -1.0, 1.0, last:
        new, old = squash(f32(z), f32(knee)), squash(f32(shift + stretch * z), f32(knee))
        new_sum += new
        old_sum += old
        products += new * old
        squares += new * new
    slope = float((3 * products - new_sum * old_sum) / (3 * squares - new_sum * new_sum))
    factor = min(max(slope, 0.1), 2.0)
    return float(old_sum - factor * new_sum) / 3, factor


@kernel
def follow(scale: Record) -> tuple[float, float]:
    """Adopt the mean and variance. Returns (shift, stretch), with old z = shift + stretch * new z.

    A stretch of zero says that either has no spread.
    """
    deviation = math.sqrt(scale.variance)
    spreads = deviation > 4e-15 * abs(scale.mean) + 1 / LARGEST  # rounding error is no spread
    shift, stretch = standardise(scale, scale.mean), deviation * scale.inverse * spreads
    scale.center, scale.inverse = scale.mean, 1 / deviation if spreads else 0.0
    return shift, min(stretch, 1e6)
