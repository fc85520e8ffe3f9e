"""A number. An opinion is an estimate of z, and the loss is squared error.

    y = offset + unit * (center + z / inverse)

`offset` and `unit` come with the row, from its series or its anchor, and are otherwise 0 and 1.
Opinions are pooled as  base + bias + sum of weight * (opinion - base).
"""

import math

import numpy as np

from onmoe.core import changes
from onmoe.core.encoding import scale
from onmoe.core.heads import anchor, quantiles
from onmoe.core.parts import Arrays, saved, within
from onmoe.core.pool import CONTEXTS
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle
from onmoe.jit.lanes import Lanes, add_to_lane, blocks, greater, lesser, spread, total

LEAST_REACH = 3.0  # standard deviations: errors within it are never clipped
TAIL_MARGIN = 2.2  # a target may lie this many times as far out as the second farthest so far
TAIL_ROWS, MOST_REACH = 1 << 16, 1000.0
LEAST_LOSS = 1e-3  # a rise that is small beside this is no drift
FAR = 40.0
AFRESH = 1e6  # a stretch that leaves nothing of what was learned
FREE_ROWS = 4
ECHO = 0.25  # the correlation of a key's errors, under the hypothesis that there is one

HEAD = "regression"
RESTATES = True
RARE_DISTANCE = 1.5  # of a signal from the stream's mean
STATE = {
    "target": scale.SCALE,
    "farthest": ("f8", 2),  # the two largest recent distances of a target from the center
    "reach": "f8",  # of errors, in standard deviations
    "signed": "i8",  # some target has been negative
}
SETTINGS = {"surprise_cap": 10.0, "huber": 3.4, "bias_rows": 500.0}
ARRAYS = {"error_variances": saved("f8", CONTEXTS), "pool_biases": saved("f8", CONTEXTS)}


def start(a: Arrays, _: np.random.Generator) -> None:
    a.error_variances[:], a.regression["reach"] = 1.0, LEAST_REACH


def check(a: Arrays) -> None:
    within("a variance", np.r_[a.error_variances, a.regression["target"]["variance"]], 0, np.inf)


def check_targets(a: Arrays, targets: np.ndarray, count: int) -> None:
    """Any number will do."""


@inlined
def outputs(m: Handle) -> int:
    return 1


@inlined
def room_for(m: Handle, target: float) -> int:
    return 1


@inlined
def link(m: Handle, scores: np.ndarray) -> None:
    """The identity."""


@inlined
def lone_outputs(m: Handle) -> tuple[int, int]:
    return 0, 1


@inlined
def link_each(m: Handle, scores: Lanes, opinion: np.ndarray) -> None:
    blocks(opinion)[0] = scores


@inlined
def first_score(m: Handle, output: int) -> float:
    return 0.0


@inlined
def derivatives(m: Handle, scores: Lanes, targets: Lanes, output: int) -> tuple[Lanes, Lanes]:
    return targets - scores, spread(1.0)


@inlined
def loss(m: Handle, opinion: np.ndarray, target: float) -> float:
    return min((target - opinion[0]) ** 2, LEAST_REACH**2)


@inlined
def surprise(m: Handle, loss: float, usual: float) -> float:
    """A loss in nats, measured against the usual one, and bounded."""
    return min(loss * 0.5 / (usual + 1e-6), m.regression.surprise_cap)


@inlined
def usual_surprise(m: Handle, usual: float) -> float:
    return 0.5


@inlined
def kept_loss(m: Handle, loss: float) -> float:
    return loss


@inlined
def descent(m: Handle, opinion: np.ndarray, target: float, into: np.ndarray) -> float:
    error = min(max(target - opinion[0], -m.regression.reach), m.regression.reach)
    blocks(into)[0] = add_to_lane(0.0, 0, error)
    return abs(error)


@inlined
def difficulty(m: Handle, opinion: np.ndarray, target: float) -> float:
    """Rehearsing large errors more often than small ones would move the mean."""
    return 1.0


@inlined
def tally(m: Handle, votes: Lanes, b: int, target: float, weight: float) -> Lanes:
    return votes + weight * target


@inlined
def elect(m: Handle, shares: Lanes, ballots: np.ndarray, opinion: np.ndarray) -> None:
    opinion[0] = total(shares * blocks(ballots)[1, 0])


@inlined
def tilt(m: Handle, shares: Lanes, b: int) -> Lanes:
    return spread(0.0)


@inlined
def restate(m: Handle) -> None:
    """Give the current row its offset and unit, unless its series does."""
    m.work.offset, m.work.unit = anchor.offset(m), 1.0


@inlined
def accept(m: Handle, target: float) -> None:
    """Any number will do."""


@inlined
def known(m: Handle, target: float) -> float:
    return target


@inlined
def register(m: Handle, target: float) -> float:
    m.regression.signed |= target < 0
    return target


@inlined
def reconsider(m: Handle, target: float) -> None:
    """After a row has been learned, look for a better offset."""
    if not m.series.step and anchor.observe(m, target):
        start_afresh(m)


@kernel
def observe(m: Handle, target: float, weight: float) -> bool:
    """Take in a target that is about to be learned; return whether opinions are now out of date.

    A target far out is clipped until two others have been as far. So one wild value does no harm,
    and rare large ones still count in full.
    """
    head, units = m.regression, m.regression.target
    m.core.classes = 1
    restated = (target - m.work.offset) / m.work.unit
    tail = min(head.farthest[1] * units.inverse, MOST_REACH)
    reach = max(scale.WINSOR, TAIL_MARGIN * tail)
    outcome = scale.observe(
        units, restated, reach, FAR, tail < 2 * LEAST_REACH or units.far > 0, 0.0, 1.0
    )
    distance = abs(restated - units.center) if units.count > 1 else 0.0
    distance = min(distance, MOST_REACH / units.inverse) if units.inverse else distance
    head.reach = max(LEAST_REACH, tail)
    for place in range(2):
        top = head.farthest[place] * (1 - 1 / TAIL_ROWS)
        head.farthest[place], distance = max(top, distance), min(top, distance)
    if outcome == scale.STEADY:
        return False
    shift, stretch = scale.follow(units)
    m.served.epoch += 1
    if outcome == scale.RESTARTED:
        changes.note(m, changes.RESCALED, 0)
        forget_targets(m)
    elif stretch > 0 and units.count > FREE_ROWS:
        m.members.move_target(m, shift, max(stretch, 0.5))
        head.reach = min(max(LEAST_REACH, head.reach / stretch), MOST_REACH)
    return True


@inlined
def forget_targets(m: Handle) -> None:
    m.regression.farthest[0] = m.regression.farthest[1] = 0.0
    m.memory.usable_from = m.memory.targets_from = m.core.learned


@kernel
def start_afresh(m: Handle) -> None:
    """Offsets and units have come to mean something else, so what is left of a target has too."""
    scale.reset(m.regression.target)
    m.regression.target.center = 0.0
    forget_targets(m)
    m.served.epoch += 1
    m.served.restated_from = m.served.count
    m.members.move_target(m, 0.0, AFRESH)


@inlined
def standardise(m: Handle, restated: float) -> float:
    most = max(2.2 * LEAST_REACH, TAIL_MARGIN * m.regression.reach)
    return min(max(scale.standardise(m.regression.target, restated), -most), most)


@inlined
def bounded(m: Handle, target: float) -> float:
    """A target as memory keeps it: one that is clipped now must not come to count in full later."""
    units, restated = m.regression.target, (target - m.work.offset) / m.work.unit
    z = standardise(m, restated)
    is_clipped = z != scale.standardise(units, restated) and units.inverse > 0
    return (
        m.work.offset + m.work.unit * (units.center + z / units.inverse) if is_clipped else target
    )


@inlined
def can_judge(m: Handle, target: float) -> bool:
    return m.regression.target.count > 4 and m.regression.target.inverse > 0


@inlined
def vote_count(m: Handle) -> tuple[int, int]:
    return 2, m.members.SEATS


@kernel
def cast(m: Handle, voters: int) -> None:
    """Row 0 of the votes has offsets from the base, and row 1 the base itself."""
    base, offsets, most = m.opinions[m.work.base, 0], spread(0.0), m.regression.reach + 2
    for seat in range(m.members.SEATS):
        if voters >> seat & 1:
            offsets = add_to_lane(offsets, seat, m.opinions[seat, 0] - base * (seat != m.work.base))
    blocks(m.votes)[0, 0], m.votes[1, 0] = lesser(greater(offsets, -most), most), base


@kernel
def combine(m: Handle, context: int, weights: np.ndarray) -> None:
    offset = total(blocks(m.votes)[0, 0] * blocks(weights)[0])
    m.pooled[0] = m.votes[1, 0] + m.pool_biases[context] + offset


@inlined
def slopes(m: Handle, context: int, target: float, weight: float) -> tuple[Lanes, float, float]:
    """Least squares in units of the recent error, so that the pool's ridge has no units."""
    residual, variances = target - m.pooled[0], m.error_variances
    huber = m.regression.huber * m.regression.reach / LEAST_REACH
    square = min(residual * residual, 2.2 * huber * huber * variances[context] + 1e-6)
    rows = min(m.core.learned, 100 * (m.regression.reach / LEAST_REACH) ** 2)
    variances[context] += (square - variances[context]) * min(weight / rows, 1.0)
    # The bias keeps totals right where members share a fault, as they may under weights.
    patience = (m.regression.bias_rows + 15 * m.core.horizon) * sparseness(m)
    patience *= min(m.weights.mean * m.weights.inverse, 1.0) if m.weights.rows else 1.0
    m.pool_biases[context] += weight * residual / max(patience, 20.0)
    precision = 1 / math.sqrt(variances[context] + 1e-6)
    return blocks(m.votes)[0, 0] * precision, min(max(residual * precision, -huber), huber), 1.0


@inlined
def sparseness(m: Handle) -> float:
    """With heavy tails, few rows say much."""
    return m.regression.reach / LEAST_REACH


@inlined
def over_base(m: Handle, slopes: Lanes) -> Lanes:
    return slopes


@inlined
def dismiss(m: Handle, weights: np.ndarray, seat: int) -> None:
    weights[seat] = 0.0


@inlined
def judged(m: Handle, context: int, target: float, weight: float) -> None:
    quantiles.learn(m, context, target, weight)


@inlined
def signal(m: Handle, target: float) -> float:
    return target


@inlined
def contrast(m: Handle, target: float) -> float:
    return target


@inlined
def expected(m: Handle) -> float:
    return m.pooled[0]


@inlined
def as_input(m: Handle, signal: float) -> float:
    return signal


@inlined
def trace(m: Handle, target: float) -> float:
    """The error in units of the recent one."""
    error = (target - m.pooled[0]) / math.sqrt(m.error_variances[m.work.context] + 1e-6)
    return min(max(error, -3.0), 3.0)


@inlined
def agreement(m: Handle, target: float, earlier: float) -> float:
    """The log likelihood ratio that errors are correlated with an earlier one."""
    return ECHO * earlier * (trace(m, target) - 0.5 * ECHO * earlier)


@inlined
def in_units(m: Handle, z: float) -> float:
    """A standardised value in the user's units, and not below zero unless a target has been."""
    units = m.regression.target
    # Before any target has spread, a series' own unit is the only guide.
    restated = units.center + z * (
        1 / units.inverse if units.inverse else 0.5 * (m.series.step > 0)
    )
    value = m.work.offset + m.work.unit * restated
    return value if m.regression.signed else max(value, 0.0)


@inlined
def answer(m: Handle, batch: Handle, i: int, context: int) -> None:
    # At first, only the target's mean can be trusted.
    trust = max(0.0, 1 - 130 / max(m.regression.target.count, 1.0) ** 2)
    estimate = trust * m.pooled[0] if m.core.learned else 0.0
    batch.results[i].prediction = in_units(m, estimate)
    if len(batch.levels) and not batch.span.skips_levels:
        quantiles.consult(m, context)
        for k in range(len(batch.levels)):
            batch.quantiles[i, k] = in_units(m, estimate + quantiles.at(m, batch.levels[k]))


@inlined
def move_target(m: Handle, _: int, shift: float, stretch: float) -> None:
    for context in range(CONTEXTS):
        m.pool_biases[context] /= stretch
        m.error_variances[context] = max(m.error_variances[context] / stretch**2, 1e-2 / stretch)
