"""Learning the current row: first the pool, from opinions formed without it, then the members."""

import math

from onmoe.core import chance, net, pool, serving, weights
from onmoe.core.encoding import features, histories, keys, row
from onmoe.core.events import clock
from onmoe.core.gates.gaussian import HEADER
from onmoe.core.parts import need
from onmoe.core.pool import LATE, NEXT, RECENT
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle

ATTENTIVE_ROWS = 2000  # after them, the pools that matter less learn from a share of the rows
BLIND_SHARE, LEAN_SHARE = 0.2, 0.2
MOST_ROWS = 1 << 16
SHUFFLED, FROZEN = 1, 2  # for `core.shuffled`; a frozen pool learns only from rows held out for it

WORK = {"raw_target": "f8"}


@kernel
def has_room(m: Handle, classes: int) -> bool:
    """Whether the current row, which this encodes, can be learned without anything growing."""
    serving.prepare(m)
    m.wanted.classes = need(m, classes, m.tracker_heads.shape[0])
    m.wanted.rows = need(m, min(m.core.learned + 2, MOST_ROWS), m.work.room_for_rows)
    if m.work.unsettled:
        features.plan_room(m)
    m.members.plan_room(m)
    return not m.work.cramped


@inlined
def standardised(m: Handle, target: float) -> float:
    return m.head.standardise(m, (target - m.work.offset) / m.work.unit)


@inlined
def _is_due(m: Handle, share: float) -> bool:
    return m.core.learned < ATTENTIVE_ROWS or chance.uniform(m) < share


@kernel
def judge(m: Handle, target: float, weight: float, is_late: bool) -> bool:
    """Teach the pools. Returns whether `pooled` then holds a prediction that can be trusted.

    A late row is judged by the votes that were served, since the members know more by now.
    """
    if not m.core.learned or not m.head.can_judge(m, target) or (is_late and not m.work.has_votes):
        return False
    is_lean, declares_delay = not len(m.memory_rows), m.clock.delay > 0 or m.clock.delay_rows > 0
    if is_lean and not _is_due(m, LEAN_SHARE):
        return False
    if is_late or (declares_delay and m.served.allowance > 0):
        context = LATE
        if m.pools[LATE, HEADER, pool.ROWS] == 0 and m.pools[RECENT, HEADER, pool.ROWS] > 100:
            pool.inherit(m, LATE, RECENT)
    else:
        context = RECENT if declares_delay or m.core.shuffled else serving.refine(m)
    m.pool.most_taught = NEXT if context < LATE else context
    if is_late:
        m.work.base = m.pool.base
        pool.combine(m, LATE)
    else:
        serving.ask(m, context)
    pool.learn(m, context, target, weight * (m.runs.weight if context == RECENT else 1.0))
    m.pool.reviewed += 1
    if context != RECENT and _is_due(m, BLIND_SHARE * m.head.sparseness(m)):
        net.copy(m, m.pooled, m.long_term_opinion)
        pool.combine(m, RECENT)
        pool.learn(m, RECENT, target, weight * m.runs.weight)
        net.copy(m, m.long_term_opinion, m.pooled)
        m.work.context = context
    return True


@kernel
def learn(m: Handle, target: float, given_weight: float, is_late: bool) -> float:
    """Learn the current row, for which there is room. Returns the signal expected of it, or NaN."""
    weight = min(weights.admit(m, given_weight) * m.work.emphasis, weights.HEAVIEST)
    # A row has no emphasis while its series is too young to say what its unit is.
    expected = _teach(m, target, weight, is_late) if weight > 0 else math.nan
    weights.observe(m, given_weight)
    return expected


@inlined
def _teach(m: Handle, target: float, weight: float, is_late: bool) -> float:
    core, work, z, expected = m.core, m.work, standardised(m, target), math.nan
    if core.shuffled != FROZEN and judge(m, z, weight, is_late):
        expected = m.head.expected(m)
        chosen = keys.try_candidates(m, z) if len(m.trials) else -1
        if chosen >= 0:
            keys.choose(m, chosen)

    changed = work.unsettled != 0 and features.settle(m)
    changed |= m.head.observe(m, target, weight)
    z = standardised(m, target)
    changed |= features.observe(
        m, m.head.contrast(m, z), m.runs.weight == 1 and m.runs.alternates != 0
    )
    if changed:
        serving.encode_values(m)
    work.raw_target = m.head.bounded(m, target)
    m.members.remember(m, weight)
    m.members.learn(m, z, weight)
    core.learned += 1
    m.head.reconsider(m, target)
    if pool.is_review_due(m) and not core.shuffled:
        pool.review(m)
    if (core.learned < 256 or core.learned % 64 == 0) and len(m.trials) and not core.shuffled:
        histories.declare_facts(m)
        if m.clock.column:
            clock.declare_dates(m)
    return expected


@inlined
def finish(m: Handle) -> None:
    """After this, nothing that was worked out for the current row holds."""
    m.members.afterwards(m)
    m.work.stage = row.RAW
