"""K-best-experts in time: which stored concept is in charge, and when a new one is born.

Each concept keeps two cumulative sums. Its alarm adds up how much worse than usual it does, and
its evidence how much better than the concept in charge.
"""

import numpy as np

from onmoe.core import changes, memory, net, pool
from onmoe.core.encoding import inputs
from onmoe.core.encoding.inputs import NOW
from onmoe.core.gates.competition import k_best
from onmoe.core.parts import Arrays, ByHead, need, record, saved, scratch, within
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle
from onmoe.jit.lanes import exp, first_lane

CURRENT, STUDENT, FORMER, SPARE = range(4)  # rows of `concept_activations`
# A surprise of this many times the usual one, plus SLACK, raises no alarm.
ALLOWANCE, FIT_ALLOWANCE, SLACK = 1.4, 1.65, 0.19
PROBE = 2.0  # the alarm at which stored concepts are tried
PAUSE = 5.5  # at which the concept in charge stops learning
NOVELTY = 38.0  # at which a new concept is born
DISLOYALTY = -2.5  # log odds at first that a concept is still right after another returns
USUAL_ROWS = 300
RETURN_ROWS = 256  # after a concept returns, the other members still describe the last one
MOST_WORTH = 65_536  # rows; or in a very long stream, old concepts would hold every slot
INERTIA = 0.03  # nats a row by which another concept must be better
LEAST_SHARE, HOLDING_SHARE = 0.1, 0.5  # of the rows, for the former concept

CONCEPT = record(
    born="i8",
    last_used="i8",
    rows="i8",
    loss="f8",
    evidence="f4",  # that it, and not the current concept, made the latest rows
    alarm="f4",  # that it did not make them
)
ROUTINE_ROWS = 2000  # of the returns within so many rows, only the first is logged

NEEDS = "memory"
STATE = {"count": "i8", "former": "i8", "former_share": "f8", "alarm_since": "i8", "returned": "i8"}
SETTINGS = {
    "student_lead": ByHead(3.7, 0.42),  # how much it alarms that the student beats the concept
    "recognition": ByHead(9.0, 11.0),  # the evidence at which an old concept returns
    "loyalty": ByHead(2.0, 0.0),  # log odds at first that a concept is still right after a birth
    "youth": ByHead(80, 120),  # rows before a concept can raise an alarm
    "run_allowance": 1.5,  # a run of one class this much longer than usual alarms no further
    "untouched": 0.7,
    "local_share": 0.55,  # with more, the former concept's rows are still rehearsed
}
ARRAYS = {
    "concepts": saved(CONCEPT, "concepts"),
    "concept_scores": scratch("f4", "concepts"),
    "best_concept": scratch("i4", 1),
}


def start(a: Arrays, _: np.random.Generator) -> None:
    a.switching["count"] = 1


def check(a: Arrays) -> None:
    count, nets = a.switching["count"], len(a.concept_weights)
    within("the count of concepts", count, 1, nets - (nets < len(a.concepts)))
    within("a concept", np.r_[a.memory["concept"], a.switching["former"]], 0, count - 1)
    within("a concept's age", a.concepts["rows"], 0)
    within("the start of an alarm", a.switching["alarm_since"], 0, a.core["learned"])


@inlined
def is_blending(m: Handle) -> bool:
    return m.switching.former_share > LEAST_SHARE


@kernel
def former_share(m: Handle, which: int) -> float:
    """The chance that the former concept still holds for a row."""
    return 1 / (1 + first_lane(exp(min(max(-inputs.dot(m, m.former_gate, which), -8.0), 8.0))))


@inlined
def has_just_returned(m: Handle) -> bool:
    return m.switching.returned > 0 and m.core.learned - m.switching.returned < RETURN_ROWS


@kernel
def evaluate(m: Handle, j: int, at: int) -> np.ndarray:
    """Concept j's opinion of the current row."""
    net.forward(m, m.concept_weights[j], m.concept_heads[j], NOW, m.concept_activations[at])
    return net.opinion(m, m.concept_activations[at])


@kernel
def _loss(m: Handle, at: int, target: float) -> float:
    return m.head.loss(m, net.opinion(m, m.concept_activations[at]), target)


@inlined
def surprise(m: Handle, at: int, target: float, usual: float) -> float:
    return m.head.surprise(m, _loss(m, at, target), usual)


@kernel
def choose(m: Handle, target: float, weight: float) -> None:
    held, learned, scores = m.switching, m.core.learned, m.concept_scores
    current = m.concepts[m.memory.concept]
    usual, loss = current.loss, _loss(m, CURRENT, target)
    own = m.head.surprise(m, loss, usual)
    # The rows of a run are hardly more evidence than its first.
    heed = min(weight, 1.0) * min(1.0, held.run_allowance / max(m.runs.excess, 1.0)) ** 2
    if current.alarm == 0:
        held.alarm_since = learned
        # By the time of a switch, the usual pool has come to distrust the concept everywhere.
        if learned % 64 == 0 and not is_blending(m):
            net.approach(m.pools[pool.UNCHANGED], m.pools[pool.NEXT], 0.25)
    # A student that beats its own average shows a change too mild to raise the loss by much.
    lead = held.student_lead * (own - surprise(m, STUDENT, target, usual))
    excess = own - ALLOWANCE * m.head.usual_surprise(m, usual) - SLACK
    may_alarm = current.rows > held.youth + 4 * m.core.horizon and not m.core.shuffled
    current.rows, current.last_used = current.rows + 1, learned
    # The row that starts an alarm counts, or heavy tails would never come to be usual.
    if current.alarm <= PAUSE:
        current.loss += (m.head.kept_loss(m, loss) - usual) / min(1 + current.rows / 5, USUAL_ROWS)
    current.alarm = max(0.0, current.alarm + (excess + lead) * heed) if may_alarm else 0.0

    for j in range(held.count):
        other = m.concepts[j]
        if j != m.memory.concept and (current.alarm > PROBE or other.evidence > 0):
            evaluate(m, j, SPARE)
            advantage = own - surprise(m, SPARE, target, usual) - INERTIA
            other.evidence = max(0.0, other.evidence + advantage * heed)
            allowed = FIT_ALLOWANCE * m.head.usual_surprise(m, other.loss) + SLACK
            excess = surprise(m, SPARE, target, other.loss) - allowed
            other.alarm = max(0.0, other.alarm + excess * heed) if other.evidence > 0 else 0.0
        scores[j] = held.recognition if j == m.memory.concept else other.evidence - other.alarm
    k_best(scores, held.count, 1, m.best_concept)

    # A return copies every weight, so a very wide model may not do it every few rows.
    j = m.best_concept[0]
    if j != m.memory.concept and learned - held.returned > m.features.input_rows >> 8:
        held.returned = learned
        _switch(m, j, changes.CONCEPT_RETURNED, DISLOYALTY)
        net.approach(m.student_weights, m.concept_weights[j], 1.0)
        net.approach(m.student_heads, m.concept_heads[j], 1.0)
    elif current.alarm > NOVELTY:
        j = _vacate(m)
        m.concepts[j].born, m.concepts[j].rows, m.concepts[j].loss = learned, 0, usual
        _switch(m, j, changes.CONCEPT_BORN, held.loyalty)
        net.approach(m.concept_weights[j], m.student_weights, 1.0)
        net.approach(m.concept_heads[j], m.student_heads, 1.0)


@inlined
def _vacate(m: Handle) -> int:
    """A free slot, or that of the concept that has sat unused longest for its age."""
    held, scores = m.switching, m.concept_scores
    if held.count < len(m.concepts):
        held.count += 1
        m.wanted.concept_nets = need(
            m, min(held.count + 1, len(m.concepts)), len(m.concept_weights)
        )
        return held.count - 1
    for j in range(held.count):
        scores[j] = (m.core.learned - m.concepts[j].last_used) / min(
            1 + m.concepts[j].rows, MOST_WORTH
        )
    k_best(scores, held.count, 1, m.best_concept)
    for place in range(m.memory.recent):
        if m.memory_rows[place].concept == m.best_concept[0]:
            m.memory_rows[place].concept = -1
    if m.best_concept[0] == held.former:
        held.former_share = 0.0
    return m.best_concept[0]


@kernel
def _switch(m: Handle, j: int, change: int, loyalty: float) -> None:
    """Put concept j in charge, also of the rows since the alarm began.

    The current one becomes the former, unless an earlier one still holds a region.
    """
    held, gate, learned = m.switching, m.former_gate, m.core.learned
    # Concepts that are nearly alike take turns with no alarm, which is no news.
    is_routine = m.concepts[m.memory.concept].alarm <= PAUSE
    is_routine |= changes.was_noted(m, change, ROUTINE_ROWS)
    for other in range(held.count):
        m.concepts[other].evidence = m.concepts[other].alarm = 0.0
    for number in range(max(learned + 1 - m.memory.recent, held.alarm_since), learned + 1):
        m.memory_rows[memory.latest(m, number)].concept = j
    holds = HOLDING_SHARE < held.former_share < 1 - LEAST_SHARE
    if j != m.memory.concept and (not holds or j == held.former):
        for row in range(m.features.input_rows):
            gate[row] = -gate[row] if holds else loyalty * (row == 0)
        held.former = m.memory.concept
        held.former_share = 1 - held.former_share if holds else HOLDING_SHARE
    m.memory.concept, m.concepts[j].last_used = j, learned
    if change == changes.CONCEPT_BORN or not is_routine:
        changes.note(m, change, j)
