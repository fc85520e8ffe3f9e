"""Pool the members' opinions with weights learned by online Newton steps.

A pool is a Gaussian over the members: its mean is their weights, and its covariance the recent
curvature of the loss. The opinions come from a witness, which is the model or its lagging twin.
"""

import math

import numpy as np

from onmoe.kernels import gaussian, net
from onmoe.kernels.compiler import inlined, kernel
from onmoe.kernels.gaussian import COVARIANCE, CROSS, HEADER, MEAN, UNSEEN
from onmoe.kernels.handle import Handle
from onmoe.kernels.lanes import add_to_lane, block_count, blocks, log, spread, total
from onmoe.kernels.layout import (
    CALM,
    CONCEPT,
    DENSITY,
    JUST_RETURNED,
    LINEAR,
    NEAR,
    NEIGHBOURS,
    ROUTED,
    TRACKER,
)

WINDOW = 1000.0
DOUBT = 0.013  # probability spread over the classes of every opinion
MAX_OFFSET = 5.0
HUBER = 3.4
DRIFT_ROWS, PACE_RATE, LEAST_PACE, MOST_PACE = 160, 0.007, 0.1, 2.0
PACE, AGREEMENT_SIZE = 4, 5  # spare columns of the header


@inlined
def member_count(m: Handle) -> int:
    if not m.core.memory:
        return CONCEPT
    if not m.core.expert_budget:
        return ROUTED
    return DENSITY + 1 if m.core.classify else DENSITY


@inlined
def base_member(m: Handle) -> int:
    """The member that a regressor's other opinions are offsets from."""
    return CONCEPT if m.core.memory and not m.core.without >> CONCEPT & 1 else TRACKER


@kernel
def start(m: Handle) -> None:
    """At first, the members that look at the row count about alike."""
    core, weights = m.core, m.pools[CALM, MEAN]
    if not core.memory:
        weights[TRACKER] = 1.0 if core.classify else 0.0
    elif core.classify:
        for member in range(NEAR, member_count(m)):
            weights[member] = 0.1
        weights[TRACKER], weights[CONCEPT] = 0.1, 0.2
        m.pools[JUST_RETURNED, MEAN, TRACKER], m.pools[JUST_RETURNED, MEAN, CONCEPT] = 0.2, 0.7
    else:
        weights[TRACKER] = weights[NEIGHBOURS] = weights[LINEAR] = 0.25
    for context in range(len(m.pools)):
        m.pools[context, HEADER, PACE] = 1.0
        _refresh(m, m.pools[context])


@inlined
def assume(m: Handle, weights: np.ndarray) -> None:
    for context in range(len(m.pools)):
        for member in range(weights.shape[1]):
            m.pools[context, MEAN, member] = weights[context, member]


@inlined
def restate(m: Handle) -> None:
    """Put opinions in the form that is pooled: log probabilities, or offsets from the base."""
    core, opinions, base = m.core, m.opinions, base_member(m)
    floor, classify, without = DOUBT / max(core.classes, 1), core.classify, core.without
    for member in range(member_count(m)):
        on = not without >> member & 1
        if classify:
            opinion = blocks(opinions[member])
            for b in range(block_count(core.classes)):
                opinion[b] = log(opinion[b] + floor) if on else spread(0.0)
        else:
            offset = opinions[member, 0] - (m.work.base if member != base else 0.0)
            opinions[member, 0] = min(max(offset, -MAX_OFFSET), MAX_OFFSET) if on else 0.0


@kernel
def combine(m: Handle, witness: Handle) -> None:
    """Pool the witness's opinions by this model's weights, into the witness's `pooled`."""
    weights, opinions = m.pools[witness.work.context, MEAN], witness.opinions
    if m.core.classify:
        for b in range(block_count(witness.core.classes)):
            logits = spread(0.0)
            for member in range(member_count(m)):
                logits += blocks(opinions)[member, b] * weights[member]
            blocks(witness.pooled)[b] = logits
        net.softmax(witness.pooled, 0, witness.core.classes)
    else:
        estimate = np.float32(witness.work.base)
        for member in range(member_count(m)):
            estimate += opinions[member, 0] * weights[member]
        witness.pooled[0] = estimate


@kernel
def learn(m: Handle, witness: Handle, target: float, weight: float) -> None:
    core, members, opinions, pooled = m.core, member_count(m), witness.opinions, witness.pooled
    pool, slope, error = m.pools[witness.work.context], spread(0.0), 1.0
    if core.classify:
        if pooled[int(target)] > 0.999:
            return
        for member in range(members):
            expected = spread(0.0)
            for b in range(block_count(witness.core.classes)):
                expected += blocks(opinions)[member, b] * blocks(pooled)[b]
            slope = add_to_lane(slope, member, opinions[member, int(target)] - total(expected))
    else:
        # Recursive least squares in units of the recent error, so that the ridge has no units.
        residual = target - pooled[0]
        square = min(residual * residual, 25 * core.pool_variance + 1e-6)
        core.pool_variance += (square - core.pool_variance) / min(core.learned, 100)
        precision = 1 / math.sqrt(core.pool_variance + 1e-6)
        for member in range(members):
            slope = add_to_lane(slope, member, opinions[member, 0] * precision)
        error = min(max(residual * precision, -HUBER), HUBER)
    blocks(m.slope)[0], zeros = slope, pool[CROSS]
    pull = gaussian.solve(pool, members, m.slope, zeros, 0)
    leverage = max(total(pull * slope), np.float32(0))
    drift = blocks(m.pool_drifts[witness.work.context])
    pace = _adapt_pace(pool, total(drift[0] * slope) * error) * weight
    step = pull * (m.tuning.pool_rate * pace * error / (1 + pace * leverage))
    blocks(pool)[MEAN, 0] += step
    drift[0] = drift[0] * (1 - 1 / DRIFT_ROWS) + step
    # What the latest labels say about the members is of no use to a prediction far ahead.
    window = WINDOW + 10 * core.horizon
    gaussian.scatter(pool, members, m.slope, zeros, 1 - 1 / window, weight)
    pool[HEADER, UNSEEN] += leverage + 0.01
    if pool[HEADER, UNSEEN] > 0.5:
        _refresh(m, pool)


@inlined
def _adapt_pace(pool: np.ndarray, agreement: float) -> float:
    """Steps grow while they agree with the weights' recent drift, and shrink while they undo it."""
    header = pool[HEADER]
    header[AGREEMENT_SIZE] += (abs(agreement) - header[AGREEMENT_SIZE]) * 0.01
    change = PACE_RATE * min(max(agreement / (header[AGREEMENT_SIZE] + 1e-9), -5.0), 5.0)
    header[PACE] = min(max(header[PACE] * (1 + change), LEAST_PACE), MOST_PACE)
    return header[PACE]


@kernel
def _refresh(m: Handle, pool: np.ndarray) -> None:
    largest = 0.0  # the ridge must keep up with it, for float32 to invert the matrix
    for member in range(member_count(m)):
        largest = max(largest, pool[COVARIANCE + 2 * member, member])
    gaussian.refresh(pool, member_count(m), pool, 0.0, m.tuning.pool_ridge + 1e-4 * largest)
