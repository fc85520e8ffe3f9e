"""The centre and spread of one feature or of the target.

They settle after a warm-up and then move only under strain, since everything learned is stated
in their units. A wild value is clipped, and a lasting change of units starts them afresh.
"""

import math
from typing import Any

from onmoe.kernels.compiler import inlined, kernel

Scale = Any
LARGEST = 1e150  # its square is finite
WINSOR = 8.0
STRAIN_RATE = 1 / 256
FAR = 40.0
PATIENCE = 24
SETTLED = 1800.0  # the age of every scale that is past its warm-up


@inlined
def standardise(scale: Scale, value: float) -> float:
    return (value - scale.center) * scale.inverse


@inlined
def is_calm(scale: Scale, warm_up: float) -> bool:
    return (scale.count >= warm_up) & (scale.far == 0) & (scale.turns < 4) & (scale.strain < 9)


@inlined
def observe(scale: Scale, value: float, warm_up: float, tolerance: float) -> bool:
    """Take in a value; return whether the scale started afresh."""
    z = standardise(scale, value)
    scale.strain += (min(z * z, WINSOR**2) - scale.strain) * STRAIN_RATE
    scale.far = scale.far + 1 if abs(z) > FAR else 0
    settled = scale.count >= warm_up
    stuck = _is_stuck(scale, value, SETTLED if settled else scale.count)
    restart = stuck or scale.far >= PATIENCE
    if restart:
        scale.doubts = min(scale.doubts + (stuck and scale.count > 8 * PATIENCE), 6)
        reset(scale)
    if restart or not settled or not 1 / tolerance < scale.strain < tolerance:
        _move(scale, value, warm_up)
    return restart


@inlined
def _is_stuck(scale: Scale, value: float, age: float) -> bool:
    """Whether values go up and down inside a sliver of the spread. A slow trend does not.

    The older the scale and the wider the sliver, the longer it must go on. A machine that idles
    every night looks the same, so each restart makes the next need sixteen times as long.
    """
    rising = value > scale.last
    scale.turns += (rising != scale.rising) & (value != scale.last)
    scale.rising, scale.last = rising, value
    low, high = min(scale.low, value), max(scale.high, value)
    sliver = (high - low) * scale.inverse
    wide = sliver > 0.2
    anew = wide | (scale.turns < 4)  # the first values of a run may still be in the old units
    scale.low, scale.high = (value if anew else low), (value if anew else high)
    scale.turns *= not wide
    least = max(PATIENCE, age / 8) * (1 << 4 * scale.doubts)
    return scale.turns >= least and 0 < sliver * 5 * age < scale.turns


@kernel
def reset(scale: Scale) -> None:
    scale.count = scale.variance = scale.inverse = 0.0
    scale.turns = scale.far = 0
    scale.strain = 1.0


@kernel
def _move(scale: Scale, value: float, warm_up: float) -> None:
    scale.count += 1
    if scale.count == 1:
        scale.center = scale.low = scale.high = value
        scale.strain = 1.0
        return
    step = value - scale.center
    if scale.count > 4 and abs(step) * scale.inverse > WINSOR:
        step = math.copysign(WINSOR / scale.inverse, step)
    rate = 1 / min(scale.count, warm_up)
    scale.center += rate * step
    scale.variance = (1 - rate) * (scale.variance + rate * step * step)
    spread = math.sqrt(scale.variance)
    # Rounding error is no spread.
    scale.inverse = 1 / spread if spread > 4e-15 * abs(scale.center) + 1 / LARGEST else 0.0
