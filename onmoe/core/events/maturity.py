"""How long to hold an event whose label has come, before members learn it.

Early labels are a biased sample if the wait depends on the label: a chargeback comes before the
silence that means "no". Then an event is held until it is as old as nearly all labels of such
rows take. A linear model learns that as a high expectile of the wait's logarithm:

    estimate += RATE * (EXPECTILE if the wait was longer else 1 - EXPECTILE) * error
"""

import math

from onmoe.core.encoding import inputs
from onmoe.core.encoding.inputs import NOW
from onmoe.core.parts import saved
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle

WINDOW = 5000  # labels
LEAST_CORRELATION, LEAST_SCORE = 0.05, 4.0

STATE = {
    "waits": "f8",
    "means": ("f8", 2),  # of the wait's logarithm, and of the label as a number
    "variances": ("f8", 2),
    "covariance": "f8",
    "level": "f8",
}
SETTINGS = {"expectile": 0.98, "rate": 0.5, "margin": 0.1}
ARRAYS = {"wait_weights": saved("f4", "input_rows")}


@kernel
def observe(m: Handle, wait: float, contrast: float) -> float:
    """Take in how long the current row's label took. Returns the age at which it is mature."""
    held, length = m.maturity, math.log1p(max(wait, 0.0))
    held.waits = min(held.waits + 1, WINDOW)
    rate, longer, higher = 1 / held.waits, length - held.means[0], contrast - held.means[1]
    held.means[0], held.means[1] = held.means[0] + rate * longer, held.means[1] + rate * higher
    held.variances[0] = (1 - rate) * (held.variances[0] + rate * longer * longer)
    held.variances[1] = (1 - rate) * (held.variances[1] + rate * higher * higher)
    held.covariance = (1 - rate) * (held.covariance + rate * longer * higher)
    least = (
        max(LEAST_CORRELATION**2, LEAST_SCORE**2 / held.waits)
        * held.variances[0]
        * held.variances[1]
    )
    if held.covariance**2 <= least or held.variances[0] < 1e-4:
        held.level = held.means[0] + math.sqrt(held.variances[0])
        return 0.0
    estimate = held.level + inputs.dot(m, m.wait_weights, NOW)
    step = (
        held.rate
        * (length - estimate)
        * (held.expectile if length > estimate else 1 - held.expectile)
    )
    inputs.nudge(m, m.wait_weights, NOW, step)
    return math.expm1(min(estimate + held.margin, 40.0))


@inlined
def reset_input(m: Handle, _: int, row: int, salt: int, deviation: float) -> None:
    m.wait_weights[row] = 0.0
