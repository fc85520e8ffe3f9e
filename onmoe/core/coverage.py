"""Whether the recent rows speak for a row, or only the sample of all time does.

Most members fit the recent rows. That is right after real drift, and wrong after a table sorted by
a feature or by class. A logistic model learns to tell recent rows from sampled ones, so that

    logit = log (density among recent rows / density over all time)
    share = sigmoid(SHARPNESS * (logit + MARGIN)),  times a factor that falls with runs of one class
"""

from onmoe.core import chance, memory
from onmoe.core.encoding import inputs
from onmoe.core.encoding.inputs import NOW, PAST
from onmoe.core.parts import saved
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle
from onmoe.jit.lanes import exp, first_lane

NEEDS = "experts"
STATE = {
    "uncovered": "f8",  # the share of the sample that the recent rows do not cover
    "disorder": "f8",  # the same, counting runs of one class
}
SETTINGS = {
    "rate": 0.8,
    "sharpness": 4.0,
    "margin": 1.0,
    "tolerance": 0.06,  # the disturbance by runs at which the share is halved
    "fresh_share": 0.5,  # of the recent rows that it learns, as a student does
}
WORK = {"covered_place": "i8"}  # a sampled row that the current one may replace, or -1
ARRAYS = {"coverage_weights": saved("f4", "input_rows")}
YOUNG_ROWS, LEAST_ROWS = 16384, 256


@inlined
def _sigmoid(x: float) -> float:
    return 1 / (1 + first_lane(exp(min(-x, 30.0))))


@inlined
def _is_used(m: Handle) -> bool:
    """With a clock the order of the rows is real, and shuffled ones have none."""
    return m.memory.sampled > LEAST_ROWS and m.clock.column == 0 and not m.core.shuffled


@inlined
def of_classes(m: Handle) -> float:
    return 1 / (1 + (m.runs.disturbance / m.coverage.tolerance) ** 4) if _is_used(m) else 1.0


@inlined
def of_inputs(m: Handle, which: int) -> float:
    if m.coverage.uncovered < 0.04 or not _is_used(m):
        return 1.0
    logit = inputs.dot(m, m.coverage_weights, which)
    return _sigmoid(m.coverage.sharpness * (logit + m.coverage.margin))


@kernel
def learn(m: Handle, _: int, target: float, weight: float) -> None:
    held, learned = m.coverage, m.core.learned
    m.work.covered_place = -1
    held.disorder = 1 - (1 - held.uncovered) * of_classes(m) if _is_used(m) else 0.0
    if not _is_used(m) or chance.uniform(m) > (0.25 if learned < YOUNG_ROWS else 0.125):
        return
    recent = memory.draw_recent(m) if chance.uniform(m) > held.fresh_share else -1
    which = PAST if recent >= 0 else NOW
    if recent >= 0:
        memory.encode(m, recent, PAST)
    logit = inputs.dot(m, m.coverage_weights, which)
    inputs.nudge(m, m.coverage_weights, which, held.rate * (1 - _sigmoid(logit)))

    place = m.memory.recent + chance.below(m, m.memory.sampled)
    memory.encode(m, place, PAST)
    logit = inputs.dot(m, m.coverage_weights, PAST)
    inputs.nudge(m, m.coverage_weights, PAST, -held.rate * _sigmoid(logit))
    held.uncovered += ((logit < -held.margin) - held.uncovered) / 128
    if logit > -0.5 * held.margin and of_classes(m) > 0.8:
        m.work.covered_place = place


@inlined
def reset_input(m: Handle, _: int, row: int, salt: int, deviation: float) -> None:
    m.coverage_weights[row] = 0.0
