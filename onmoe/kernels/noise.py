"""How far off a regressor's prediction is likely to be, and the interval that follows.

The log of the mean absolute error is a sum of terms: the row's inputs, its expert, the level of
the prediction and the latest errors. Adaptive conformal inference scales that to the margin.
"""

import math

import numpy as np

from onmoe.kernels.compiler import inlined, kernel
from onmoe.kernels.handle import Handle
from onmoe.kernels.lanes import exp, first_lane
from onmoe.kernels.layout import LEVELS

INPUT_RATE, TERM_RATE = 0.04, 0.01
VOLATILITY_RATE, VOLATILITY_DECAY = 0.04, 0.95
PERSISTENCE_RATE = 0.1
# Faster ones would make the width jitter, and a model that stops learning keeps its last width.
CONFORMAL_RATE, BIAS_RATE = 0.015, 0.002
LOWEST, HIGHEST = -12.0, 3.0


@inlined
def _level(m: Handle) -> int:
    return int((m.pooled[0] / (1.5 + abs(m.pooled[0])) + 1) * (LEVELS / 2)) & (LEVELS - 1)


@inlined
def start(m: Handle) -> None:
    """About right for normal errors."""
    m.core.log_margin = 0.5 * math.log(1e-9 - 2 * math.log(m.core.miss_rate))


@kernel
def consult(m: Handle) -> None:
    core, inputs, noise = m.core, m.inputs, m.noise
    log_noise = np.float32(core.persistence * core.volatility) + core.level_noise[_level(m)]
    if core.expert_budget:
        log_noise += m.experts[m.reached[0]].noise
    for i in range(m.work.inputs):
        log_noise += noise[inputs[i].row] * inputs[i].value
    m.work.noise = first_lane(exp(min(max(log_noise, LOWEST), HIGHEST)))


@inlined
def margin(m: Handle) -> float:
    """Half the interval, in the target's units. It is wider while rows are few."""
    target = m.core.target
    factor = first_lane(exp(m.core.log_margin)) * (1 + 3 / max(target.count, 1.0))
    return m.work.noise * factor * math.sqrt(target.variance)


@kernel
def learn(m: Handle, error: float, missed: bool, weight: float) -> None:
    core, inputs, gains, noise = m.core, m.inputs, m.gains, m.noise
    # Feedback that comes late must be gentle, or it overshoots.
    rate = max(CONFORMAL_RATE, 0.5 / math.sqrt(core.learned + 1.0)) / (1 + core.horizon / 150)
    core.log_margin = min(
        max(core.log_margin + rate * weight * (missed - core.miss_rate), -3.0), 5.0
    )

    surplus = (min(error / m.work.noise, 5.0) - 1) * weight  # the Laplace likelihood's gradient
    if (m.work.noise < 2 * math.exp(LOWEST) and surplus < 0) or (
        m.work.noise > math.exp(HIGHEST) / 2 and surplus > 0
    ):
        return
    # Late labels would show this term neighbours that the served interval could not have known.
    if not core.horizon:
        persistence = core.persistence + PERSISTENCE_RATE * surplus * core.volatility
        core.persistence = min(max(persistence, 0.0), 2.0)
        core.volatility = VOLATILITY_DECAY * core.volatility + VOLATILITY_RATE * surplus
    core.level_noise[_level(m)] += TERM_RATE * surplus
    if core.expert_budget:
        m.experts[m.reached[0]].noise += TERM_RATE * surplus
    noise[0] += max(BIAS_RATE, 1 / (core.learned + 10)) * surplus
    step = np.float32(INPUT_RATE * surplus / m.work.energy)
    for i in range(m.work.inputs):
        noise[inputs[i].row] += step * inputs[i].value * gains[inputs[i].row]
