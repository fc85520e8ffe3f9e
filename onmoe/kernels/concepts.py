"""K-best-experts in time: which stored concept is in charge, and when a new one is born.

Each concept keeps two cumulative sums. Its alarm adds up how much worse than usual it does, and
its evidence how much better than the concept in charge.
"""

from onmoe.kernels import handover, net, shared
from onmoe.kernels.competition import k_best
from onmoe.kernels.compiler import inlined, kernel
from onmoe.kernels.handle import Handle
from onmoe.kernels.journal import note
from onmoe.kernels.layout import CONCEPT_BORN, CONCEPT_NET, CONCEPT_RETURNED, SPARE, STUDENT_NET

# A surprise of this many times the usual one, plus SLACK, raises no alarm.
ALLOWANCE, FIT_ALLOWANCE, SLACK = 1.4, 1.65, 0.19
PROBE = 2.0  # the alarm at which stored concepts are tried
NOVELTY = 38.0  # the alarm at which a new concept is born
DISLOYALTY = -2.5  # log odds at first that a concept is still right after another returns
USUAL_ROWS = 300
KEEPSAKE_ROWS = 8192
MOST_WORTH = 65_536  # or in a very long stream, old copies would hold every slot
INERTIA = 0.03  # nats a row by which another concept must be better


@inlined
def _usual_surprise(m: Handle, usual_loss: float) -> float:
    return usual_loss if m.core.classify else 0.5


@kernel
def choose(m: Handle, target: float) -> None:
    core, tuning = m.core, m.tuning
    current = m.concepts[core.concept]
    usual = current.loss
    surprise = net.surprise(m, CONCEPT_NET, target, usual)
    if current.alarm == 0:
        core.alarm_since = core.learned
    # A student that beats its own average shows a change too mild to raise the loss by much.
    lead = tuning.student_lead * (surprise - net.surprise(m, STUDENT_NET, target, usual))
    excess = surprise - ALLOWANCE * _usual_surprise(m, usual) - SLACK
    grown = current.rows > tuning.youth + 4 * core.horizon
    current.alarm = max(0.0, current.alarm + excess + lead) if grown else 0.0
    current.rows += 1
    current.worth, current.last_used = current.rows, core.learned
    if current.alarm <= shared.PAUSE:
        loss = surprise if core.classify else net.loss(m, CONCEPT_NET, target)
        current.loss += (loss - usual) / min(1 + current.rows / 5, USUAL_ROWS)

    for j in range(core.concepts):
        other = m.concepts[j]
        if j != core.concept and (current.alarm > PROBE or other.evidence > 0):
            shared.evaluate(m, CONCEPT_NET + j, shared.CURRENT, SPARE)
            advantage = surprise - net.surprise(m, SPARE, target, usual)
            other.evidence = max(0.0, other.evidence + advantage - INERTIA)
            allowed = FIT_ALLOWANCE * _usual_surprise(m, other.loss) + SLACK
            excess = net.surprise(m, SPARE, target, other.loss) - allowed
            other.alarm = max(0.0, other.alarm + excess) if other.evidence > 0 else 0.0
        m.scores[j] = tuning.recognition if j == core.concept else other.evidence - other.alarm
    k_best(m.scores, core.concepts, 1, m.best)

    # A return copies every weight, so a very wide model may not do it every few rows.
    if m.best[0] != core.concept and core.learned - core.returned > core.weight_rows >> 8:
        core.returned = core.learned
        _hand_over(m, m.best[0], CONCEPT_RETURNED)
        net.clone(m.weights, m.heads, STUDENT_NET, CONCEPT_NET + core.concept)
    elif current.alarm > NOVELTY:
        j = _vacate(m)
        born = m.concepts[j]
        born.born, born.rows, born.worth, born.loss = core.learned, 0, 0, usual
        _hand_over(m, j, CONCEPT_BORN)
        net.clone(m.weights, m.heads, CONCEPT_NET + j, STUDENT_NET)
    elif current.rows % KEEPSAKE_ROWS == 0 and core.concept_budget > 1:
        # A region that has gone quiet raises no alarm while it is forgotten, so keep copies.
        # Their worth thins them out with age: 1, 2, 1, 4, 1, 2, 1, 8 and so on.
        j, turn = _vacate(m), current.rows // KEEPSAKE_ROWS
        m.concepts[j] = current
        m.concepts[j].worth, m.concepts[j].alarm = (turn & -turn) * KEEPSAKE_ROWS // 4, 0.0
        net.clone(m.weights, m.heads, CONCEPT_NET + j, CONCEPT_NET + core.concept)


@kernel
def _vacate(m: Handle) -> int:
    """A free slot, or that of the concept that has sat unused longest for its worth."""
    core = m.core
    if core.concepts < core.concept_budget:
        core.concepts += 1
        return core.concepts - 1
    for j in range(core.concepts):
        m.scores[j] = (core.learned - m.concepts[j].last_used) / min(
            1 + m.concepts[j].worth, MOST_WORTH
        )
    k_best(m.scores, core.concepts, 1, m.best)
    for place in range(len(m.memory)):
        if m.memory[place].concept == m.best[0]:
            m.memory[place].concept = -1
    if m.best[0] == core.former:
        core.former_share = 0.0
    return m.best[0]


@kernel
def _hand_over(m: Handle, concept: int, event: int) -> None:
    """The rows since the alarm began belong to the concept that takes over."""
    core = m.core
    for j in range(core.concepts):
        m.concepts[j].evidence = m.concepts[j].alarm = 0.0
    for row in range(max(core.oldest, core.alarm_since), core.learned):
        m.memory[row & (len(m.memory) - 1)].concept = concept
    if concept != core.concept:
        handover.begin(m, concept, m.tuning.loyalty if event == CONCEPT_BORN else DISLOYALTY)
    core.concept = concept
    m.concepts[concept].last_used = core.learned
    note(m, event, concept)
