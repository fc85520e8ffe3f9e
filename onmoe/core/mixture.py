"""The one row step: consult every member, then teach every member."""

import math

from onmoe.kernels import (
    concepts,
    encoding,
    experts,
    features,
    handover,
    intake,
    latest,
    linear,
    memory,
    net,
    noise,
    pool,
    scale,
    shared,
)
from onmoe.kernels.compiler import inlined, kernel
from onmoe.kernels.gaussian import MEAN
from onmoe.kernels.handle import Handle
from onmoe.kernels.intake import QueuedRow
from onmoe.kernels.lanes import block_count, blocks
from onmoe.kernels.layout import (
    CALM,
    CONCEPT,
    CONCEPT_NET,
    JUST_RETURNED,
    PAST,
    POOL_LEARNING,
    SPARE,
    STUDENT_NET,
    TRACKER,
    TRACKER_NET,
    K,
)
from onmoe.kernels.shared import CURRENT

REHEARSALS = 3
WIDE = 256  # inputs; wider rows get one rehearsal, to bound their cost
RETURN_ROWS = 256  # after a concept returns, while the other members still describe the last one
MAX_WEIGHT = 4.0  # times the recent mean weight
TARGET_WARM_UP, TARGET_TOLERANCE = 1700.0, 4.0
TARGET_CLIP = 6.5  # standard deviations from the prediction
BIAS_GAIN = 0.6


@kernel
def start(m: Handle) -> None:
    """Set up a model for its first row."""
    core, tuning = m.core, m.tuning
    core.weight_rows, core.concepts, core.experts = (
        1,
        min(core.memory, 1),
        min(core.expert_budget, 1),
    )
    core.pool_variance = 1.0
    m.gains[0], m.local_gains[0] = BIAS_GAIN, 1.0
    for n in range(len(m.weights)):
        net.initialise(m, m.weights[n, 0], -1 - min(n, STUDENT_NET), tuning.initial_bias)
        net.initialise(m, m.heads[n, 0], -3 - min(n, STUDENT_NET), tuning.initial_head)
    for e in range(core.experts):
        net.initialise(m, m.local_weights[e, 0], -5, tuning.initial_bias)
        net.initialise(m, m.local_heads[e, 0], -6, tuning.initial_head)
    pool.start(m)
    if not core.classify:
        noise.start(m)


@inlined
def _consult_net(m: Handle, member: int, n: int, at: int) -> None:
    shared.evaluate(m, n, CURRENT, at)
    hidden = block_count(m.core.hidden)
    for b in range(block_count(net.outputs(m))):
        blocks(m.opinions)[member, b] = blocks(m.activations)[at, hidden + b]


@kernel
def consult(m: Handle) -> None:
    """Ask every member about the current row and pool their opinions. Writes scratch only."""
    core, work = m.core, m.work
    if work.consulted:
        return
    encoding.encode(m)
    _consult_net(m, TRACKER, TRACKER_NET, TRACKER_NET)
    if core.memory:
        _consult_net(m, CONCEPT, CONCEPT_NET + core.concept, CONCEPT_NET)
        if handover.is_under_way(m):
            handover.consult(m)
        memory.consult(m)
        linear.consult(m)
    if core.expert_budget:
        experts.consult(m)
    work.base = m.opinions[pool.base_member(m), 0]
    latest.consult(m)
    returned = core.returned and core.learned - core.returned < RETURN_ROWS
    work.context = JUST_RETURNED if returned else CALM
    pool.restate(m)
    pool.combine(m, m)
    if not core.classify:
        noise.consult(m)
    work.consulted = True


@inlined
def estimate(m: Handle) -> float:
    """A regressor's pooled opinion in the target's units; at first, only the target's mean."""
    target = m.core.target
    trust = max(0.0, 1 - 130 / max(target.count, 1.0) ** 2)
    return target.center + trust * m.pooled[0] * math.sqrt(target.variance)


@inlined
def _standardised(m: Handle, target: float) -> float:
    if m.core.classify:
        return target
    z, expected = scale.standardise(m.core.target, target), m.pooled[0]
    return min(max(z, expected - TARGET_CLIP), expected + TARGET_CLIP)


@kernel
def _judge(m: Handle, witness: Handle, target: float, weight: float) -> tuple[float, bool]:
    """Teach the pool from opinions that were formed without this row.

    Returns a regressor's error, or -1 if that has no scale yet, and whether its interval missed.
    """
    core, error, missed = m.core, -1.0, False
    if witness.core.learned == 0 or (core.classify and target >= witness.core.classes):
        return error, missed
    if not core.classify and core.target.inverse:
        off = abs(target - estimate(witness))
        error, missed = min(off * core.target.inverse, 1e6), off > noise.margin(witness)
    if core.delay:
        pool.combine(m, witness)
    if core.classify or witness.core.learned > 4:
        pool.learn(m, witness, _standardised(witness, target), weight)
    return error, missed


@inlined
def report(m: Handle, learned: QueuedRow, told: QueuedRow) -> None:
    """Write what the model made of a row into its twin's copy."""
    told.error, told.missed = learned.error, learned.missed
    for context in range(len(m.pools)):
        for member in range(told.pools.shape[1]):
            told.pools[context, member] = m.pools[context, MEAN, member]


@inlined
def validate(m: Handle, target: float, weight: float) -> None:
    """Teach only the pool and the interval, from a row that the members never learn."""
    error, missed = _judge(m, m, target, min(weight, MAX_WEIGHT))
    if error >= 0:
        noise.learn(m, error, missed, min(weight, MAX_WEIGHT))


@inlined
def _is_attentive(m: Handle) -> bool:
    """A model without memory saves time: once it is old, slow statistics see one row in five."""
    return m.core.memory > 0 or m.core.learned < 2000 or m.core.learned % 5 == 0


@inlined
def _has_room(m: Handle, waiting: QueuedRow) -> bool:
    core, wanted = m.core, m.work.wanted
    wanted.classes = int(waiting.target) + 1 if core.classify else 1
    if core.memory:
        wanted.nets = CONCEPT_NET + min((core.concepts | 3) + 1, core.concept_budget)
        memory.plan_room(m)
    if m.work.unsettled:
        features.plan_room(m)
    return (
        wanted.classes <= m.heads.shape[1]
        and wanted.nets <= len(m.weights)
        and wanted.features <= len(m.features)
        and wanted.weight_rows <= len(m.gains)
        and wanted.dims <= len(m.view_keys)
        and wanted.past_inputs <= len(m.past_inputs)
    )


@kernel
def learn(m: Handle, witness: Handle) -> bool:
    """Learn the current row, which is the oldest that waits.

    Returns False, with nothing changed, if that needs more room.
    """
    core, work, waiting = m.core, m.work, intake.queued(m, m.core.learned)
    consult(m)
    if not _has_room(m, waiting):
        return False
    core.mean_weight += (waiting.weight - core.mean_weight) / min(core.learned + 1, 1000)
    weight = min(max(waiting.weight / core.mean_weight, 1e-9), MAX_WEIGHT)
    if core.delay != core.horizon:  # a twin, which stays exactly as the model once was
        pool.assume(m, waiting.pools)
    elif core.without >> POOL_LEARNING & 1 or (core.classify and not _is_attentive(m)):
        waiting.error = -1.0
    else:
        waiting.error, waiting.missed = _judge(m, witness, waiting.target, weight)
    if waiting.error >= 0:
        noise.learn(m, waiting.error, waiting.missed, weight)

    changed = work.unsettled and features.settle(m)
    features.observe(m, _is_attentive(m))
    if core.classify:
        changed |= waiting.target >= core.classes
        core.classes = max(core.classes, int(waiting.target) + 1)
    elif scale.observe(core.target, waiting.target, TARGET_WARM_UP, TARGET_TOLERANCE):
        memory.disown(m, -1)
    if changed:
        work.consulted = False
        consult(m)
    target = _standardised(m, waiting.target)

    shared.train(m, TRACKER_NET, CURRENT, TRACKER_NET, target, weight)
    latest.learn(m, target)
    if core.learned < 1000 or core.learned % (8 if core.memory else 32) == 0:
        features.rate_one(m)
    if core.memory:
        shared.evaluate(m, STUDENT_NET, CURRENT, STUDENT_NET)
        shared.train(m, STUDENT_NET, CURRENT, STUDENT_NET, target, weight)
        if handover.is_under_way(m):
            handover.learn(m, target)
        concepts.choose(m, target)
        linear.learn(m, target, weight)
        memory.remember(m, target, weight)
    if core.expert_budget:
        experts.learn(m, target, weight, m.memory[memory.place_of(m, core.learned)].experts)
    core.learned += 1
    if core.memory:
        for turn in range(REHEARSALS if work.inputs <= WIDE else 1):
            _rehearse(m, turn)
        shared.average(m)
    work.consulted = False
    return True


@inlined
def _rehearse(m: Handle, turn: int) -> None:
    """Teach a past row again, to the student and to one of the experts that learned it."""
    place = memory.draw(m)
    if place < 0:
        return
    past = m.memory[place]
    target, weight, e = float(past.target), float(past.weight), int(past.experts[turn % K])
    shared.evaluate(m, STUDENT_NET, place, SPARE)
    shared.train(m, STUDENT_NET, place, SPARE, target, weight)
    if m.core.expert_budget and turn < K and e >= 0:
        memory.recall_view(m, place)
        encoding.list_view(m, PAST)
        experts.evaluate(m, e, PAST, SPARE)
        experts.train(m, e, PAST, SPARE, target, weight)
