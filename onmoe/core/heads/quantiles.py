"""How a regressor's target spreads around its prediction.

    quantile = prediction + noise * (sum of tables[context, cell, level])
    log noise = linear in the row's inputs + a term for its context and level + the latest errors

Noise is the mean absolute error. Each table entry takes steps of level - [target < quantile], so
that in the long run each level is met in each cell: each range of the prediction, and each size
of series.
"""

import math
from statistics import NormalDist

import numpy as np

from onmoe.core.batch import LEVEL
from onmoe.core.encoding import inputs
from onmoe.core.encoding.inputs import NOW
from onmoe.core.parts import Arrays, Record, saved, scratch
from onmoe.core.pool import CONTEXTS, LATE
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle
from onmoe.jit.lanes import WIDTH, blocks, exp, first_lane, log, where_less

GRID = 0.005, 0.025, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.975, 0.99, 0.998
RANGES, SIZES = 16, 16
CELLS = 1 + RANGES + SIZES
VOLATILITY_RATE, VOLATILITY_DECAY = 0.04, 0.95
PERSISTENCE_RATE, RUN_ROWS = 0.1, 32
LOWEST, HIGHEST = -12.0, 5.0  # of the log noise

HEAD = "regression"
STATE = {
    "volatility": "f8",  # how much larger than expected the latest errors were
    "persistence": "f8",  # how far that carries over to the next error
    "usual_extreme": "f8",  # the 0.999 quantile of a row's largest |z|
    "run": "f8",  # the mean of the latest late errors
    "runniness": "f8",  # its variance over that for independent errors
    "rows": ("f8", CONTEXTS),
}
SETTINGS = {
    "grid": GRID,
    "input_rate": 0.04,
    "term_rate": 0.01,
    # Faster ones would make the width jitter, and a model that stops learning keeps its last.
    "table_rate": 0.004,
    "table_lag": 1.5,  # rows of lateness at which the tables' steps begin to shrink
    "least_lateness": 0.05,
    "noise_lag": 4.0,
}
WORK = {"noise": "f8", "range": "i8", "size": "i8"}
ARRAYS = {
    "noise_weights": saved("f4", "input_rows"),
    "noise_terms": saved("f4", CONTEXTS, CELLS),
    "quantile_tables": saved("f4", CONTEXTS, CELLS, WIDTH),
    "level_steps": saved("f4", WIDTH),
    "spreads": scratch("f4", WIDTH),
}


def start(a: Arrays, _: np.random.Generator) -> None:
    """Right for normal errors. A level where errors are sparse needs longer steps."""
    scores = list(map(NormalDist().inv_cdf, GRID))
    a.quantile_tables[:, 0] = np.multiply(scores, math.sqrt(math.pi / 2))
    a.level_steps[:] = 1 / np.sqrt(np.multiply(GRID, np.subtract(1, GRID))) ** 1.5


def places(grid: np.ndarray, levels: list[float]) -> np.ndarray:
    """Where levels lie on a grid. Off its points, quantiles are linear in log odds."""
    known, wanted = (np.log(p / (1 - p)) for p in (grid.astype(float), np.array(levels, float)))
    below = (known.searchsorted(wanted) - 1).clip(0, len(known) - 2)
    parts = (wanted - known[below]) / np.diff(known)[below]
    return np.array(list(zip(below, parts, strict=True)), LEVEL)


@kernel
def _place(m: Handle, context: int) -> None:
    """Find the current row's noise and cells."""
    work, units, z = m.work, m.regression.target, m.pooled[0]
    shape = inputs.dot(m, m.noise_weights, NOW)
    if m.regression.signed:
        position = (z / (1.5 + abs(z)) + 1) * (RANGES / 2)
    else:  # near zero, errors are skewed
        height = (work.offset / work.unit + units.center) * units.inverse + z
        position = 2 * first_lane(log(max(height, 1e-3))) + RANGES / 2
    work.range = 1 + int(min(max(position, 0.0), RANGES - 1.0))
    work.size = (
        1
        + RANGES
        + (int(2 * first_lane(log(min(max(work.unit, 1e-30), 1e30))) + 160) & (SIZES - 1))
    )
    terms = m.noise_terms[context]
    shape += terms[0] + terms[work.range] + terms[work.size]
    if context < LATE:
        shape += m.quantiles.persistence * m.quantiles.volatility
    work.noise = first_lane(exp(min(max(shape, LOWEST), HIGHEST)))
    tables = blocks(m.quantile_tables[context])
    blocks(m.spreads)[0] = tables[0, 0] + tables[work.range, 0] + tables[work.size, 0]


@kernel
def consult(m: Handle, context: int) -> None:
    """Fill `spreads`, in order. They are wider while rows are few, and for a novel row."""
    if m.quantiles.rows[context] <= 100 or m.pool.most_taught == LATE:
        context = m.pool.most_taught
    _place(m, context)
    spreads, few = m.spreads, 1 + 3 / max(m.regression.target.count, 1.0)
    m.members.assess(m)
    strange = 1 + max(m.work.novelty - 0.99, 0.0) * 100
    beyond = max(m.encoded[NOW].extreme - max(2 * m.quantiles.usual_extreme, 6.0), 0.0)
    width = (m.work.noise * few * strange + beyond / 2) * m.work.remoteness
    blocks(spreads)[0] = blocks(spreads)[0] * width
    for last in range(1, WIDTH):
        for j in range(last, 0, -1):
            spreads[j - 1], spreads[j] = (
                min(spreads[j - 1], spreads[j]),
                max(spreads[j - 1], spreads[j]),
            )


@inlined
def at(m: Handle, level: Record) -> float:
    below = m.spreads[level.below]
    return below + (m.spreads[level.below + 1] - below) * level.part


@inlined
def _lateness(m: Handle, error: float) -> float:
    """The rows that a label is late by, as far as errors come in runs.

    Quick steps would then fit a run that no served row had the good of.
    """
    held = m.quantiles
    held.run += (min(max(error, -2.0), 2.0) - held.run) / RUN_ROWS
    held.runniness += (2 * RUN_ROWS * held.run**2 - held.runniness) / min(held.rows[LATE], 2000.0)
    return m.core.horizon * min(max((held.runniness - 1.5) / 3, held.least_lateness), 1.0)


@kernel
def learn(m: Handle, context: int, target: float, weight: float) -> None:
    held, work, error = m.quantiles, m.work, target - m.pooled[0]
    weight /= work.emphasis
    _place(m, context)
    held.rows[context] += 1
    lateness = _lateness(m, error / work.noise) if context == LATE else 0.0
    is_extreme = m.encoded[NOW].extreme > held.usual_extreme
    held.usual_extreme = max(held.usual_extreme, 1.0) * (1.1 if is_extreme else 0.9999)
    rate = max(held.table_rate, 0.2 / math.sqrt(held.rows[context] + 10)) * weight
    rate /= math.sqrt(1 + lateness / held.table_lag)
    tables = blocks(m.quantile_tables[context])
    steps = blocks(held.grid)[0] - where_less(error / work.noise, blocks(m.spreads)[0], 1.0, 0.0)
    steps = steps * blocks(m.level_steps)[0] * (rate / 3)
    tables[0, 0] += steps
    tables[work.range, 0] += steps
    tables[work.size, 0] += steps

    surplus = (min(abs(error) / work.noise, 5.0) - 1) * weight  # the Laplace likelihood's gradient
    surplus /= math.sqrt(1 + lateness / held.noise_lag)
    if (work.noise < 2 * math.exp(LOWEST) and surplus < 0) or (
        work.noise > math.exp(HIGHEST) / 2 and surplus > 0
    ):
        return
    if context < LATE:
        persistence = held.persistence + PERSISTENCE_RATE * surplus * held.volatility
        held.persistence = min(max(persistence, 0.0), 2.0)
        held.volatility = VOLATILITY_DECAY * held.volatility + VOLATILITY_RATE * surplus
    terms = m.noise_terms[context]
    terms[0] += max(held.term_rate / 5, 1 / (held.rows[context] + 10)) * surplus
    terms[work.range] += held.term_rate * surplus
    terms[work.size] += held.term_rate / 5 * surplus
    if context < LATE or context == m.pool.most_taught:
        inputs.nudge(m, m.noise_weights, NOW, held.input_rate * surplus)


@inlined
def reset_input(m: Handle, _: int, row: int, salt: int, deviation: float) -> None:
    m.noise_weights[row] = 0.0


@inlined
def move_target(m: Handle, _: int, shift: float, stretch: float) -> None:
    m.noise_weights[0] -= first_lane(log(stretch)) if stretch < 1e3 else 0.0
