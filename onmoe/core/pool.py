"""Pool the members' opinions with weights learned by online Newton steps.

    weights += rate * p * error * P s / (1 + p s' P s),   P = (recent sum of s s' + ridge)^-1

where error * s is the negative gradient of the loss, and p the row's weight times a pace.

How far a member can be trusted depends on what it knew when it was asked, so each context has a
pool of its own. A member that adds too little for its cost sleeps, for ever longer naps.
"""

import numpy as np

from onmoe.core.gates import gaussian
from onmoe.core.gates.gaussian import COVARIANCE, CROSS, HEADER, MEAN, UNSEEN
from onmoe.core.parts import Arrays, ByHead, record, saved, scratch, within
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle
from onmoe.jit.lanes import WIDTH, blocks, total

SEATS = WIDTH
NEXT = 0  # the row follows the last label at once
CONCEPT_BACK = 1  # so it does, but a concept has just returned, which most members do not know
REGION_BACK = 2  # so it does, but in a region that the recent rows do not cover
UNCHANGED = 3  # so it does, but in a region that the last change of concept has not touched
LATE = 4  # its label will come after others
RECENT = 5  # nothing is known of its order, and the recent rows cover it
LONG_TERM = 6  # nothing is known of its order, and they do not
CONTEXTS = 7

DRIFT_ROWS, PACE_RATE, MOST_PACE = 160, 0.007, 2.0
PACE, AGREEMENT_SIZE, ROWS = 4, 5, 6  # spare columns of the header

STATE = {
    "seated": ("i8", CONTEXTS),  # a bit for each seat that has a say
    "sleepless": ("i8", CONTEXTS),  # and for each that has one even while it sleeps
    "base": "i8",  # the seat that stands in for those that are silent
    "long_term_base": "i8",
    "asleep": "i8",
    "reviewed": "i8",  # rows judged since the last review
    "loss": "f8",  # over those rows
    "most_taught": "i8",  # the context of the latest labels
}
SETTINGS = {
    "rate": ByHead(2.0, 0.9),
    "ridge": ByHead(16.0, 8.5),
    "window": 1000.0,
    "window_per_lag": 30.0,
    "late_window": 10000.0,
    "late_pace": ByHead(0.3, 1.1),
    "long_term_pace": 0.6,
    "late_ridge": ByHead(2.5, 1.0),
    "review_rows": 512,
    "most_patience": 8.0,  # times as many rows, for rare targets
    "patience": 0.3,  # of the waiting events, that are judged before a review
    "clock_price": 0.003,  # on a clock, a hundredth of the loss is much
    "sparse": 4.0,
    "first_nap": 8,  # reviews
    "nap_growth": 3,
    "longest_nap": 128,
    "credit": 3,
    "least_pace": 0.1,
    "price": 0.004,  # the share of the loss that a member must save for each unit of its cost
}
WORK = {
    "context": "i8",
    "asked": "i8",  # the context of the last row that was answered quietly
    "base": "i8",
    "consulted": "i8",  # a bit for each seat
    "offset": "f8",
    "unit": "f8",
    "emphasis": "f8",  # how much the row's error matters, for the size of its unit
    "remoteness": "f8",  # how much wider its interval is for lying beyond the horizon
}
ARRAYS = {
    "pools": saved("f4", CONTEXTS, gaussian.shape(SEATS)[0], SEATS),
    "pool_drifts": saved("f4", CONTEXTS, SEATS),
    "pool_masks": saved("f4", CONTEXTS, SEATS),
    "sparse_weights": saved("f4", SEATS),
    "savings": saved("f4", SEATS),  # of loss by each seat, since the last review
    "sleepers": saved(record(cost="f4", nap="i4", left="i4", warnings="i4"), SEATS),
    "opinions": scratch("f4", SEATS, "outputs"),
    "votes": scratch("f4", SEATS, "outputs"),
    "pooled": scratch("f4", "outputs"),
    "long_term_opinion": scratch("f4", "outputs"),
    "slope": scratch("f4", SEATS),
}


def start(a: Arrays, _: np.random.Generator) -> None:
    a.pools[:, HEADER, PACE] = 1.0
    a.pools[:, gaussian.PRECISION :: 2] = np.eye(SEATS) / a.pool["ridge"]


def check(a: Arrays) -> None:
    within("the pool's base", np.r_[a.pool["base"], a.pool["long_term_base"]], 0, SEATS - 1)
    within("the pool's context", a.pool["most_taught"], 0, CONTEXTS - 1)


@inlined
def voters(m: Handle, context: int) -> int:
    return m.pool.seated[context] & (m.pool.sleepless[context] | ~m.pool.asleep)


@inlined
def in_flight(m: Handle) -> int:
    """How many rows have been served and are yet to be learned."""
    return max(m.core.horizon, 0 if m.clock.delay_rows else m.waiting.lengths[0])


@inlined
def is_awake(m: Handle, seat: int) -> bool:
    return not m.pool.asleep >> seat & 1


@inlined
def is_consulted(m: Handle, seat: int) -> bool:
    """Whether this seat's opinion of the current row is still in `opinions`."""
    return m.work.consulted >> seat & 1 != 0


@inlined
def combine(m: Handle, context: int) -> None:
    """Pool the votes into `pooled`."""
    m.work.context = context
    # Too few rare targets are held out for the long-term pool to learn from.
    is_sparse = context == LONG_TERM and m.head.sparseness(m) > m.pool.sparse
    m.head.combine(m, context, m.sparse_weights if is_sparse else m.pools[context, MEAN])


@inlined
def inherit(m: Handle, context: int, source: int) -> None:
    blocks(m.pools)[context, MEAN, 0] = blocks(m.pools)[source, MEAN, 0]


@kernel
def learn(m: Handle, context: int, target: float, weight: float) -> None:
    """Take a step on the votes that were last combined in this context."""
    pool, seats, mask = m.pools[context], m.members.SEATS, blocks(m.pool_masks)[context, 0]
    pool[HEADER, ROWS] = min(pool[HEADER, ROWS] + 1, 1e6)
    slope, error, loss = m.head.slopes(m, context, target, weight)
    m.head.judged(m, context, target, weight)
    if error == 0:
        return
    blocks(m.slope)[0] = slope
    if context == m.pool.most_taught:
        # To second order, what the loss would rise by if the base stood in for a seat.
        shift = m.head.over_base(m, slope) * blocks(pool)[MEAN, 0]
        blocks(m.savings)[0] += shift * (shift * 0.5 + error) * weight
        m.pool.loss += loss * weight
    slope = blocks(m.slope)[0] = slope * mask
    zeros, drift = pool[CROSS], blocks(m.pool_drifts[context])
    pull = gaussian.solve(pool, seats, m.slope, zeros, 0) * mask
    leverage = max(total(pull * slope), np.float32(0))
    if context == LATE:  # late errors come in runs, which would mislead an adaptive pace
        pace = m.pool.late_pace * weight
    elif context == LONG_TERM:
        pace = m.pool.long_term_pace * weight / m.head.sparseness(m)
    else:
        pace = _adapt_pace(m, pool, total(drift[0] * slope) * error) * weight
    step = pull * (m.pool.rate * pace * error / (1 + pace * leverage))
    blocks(pool)[MEAN, 0] += step
    drift[0] = drift[0] * (1 - 1 / DRIFT_ROWS) + step
    # What the latest labels say about the members is of no use to a prediction far ahead.
    window = (
        m.pool.window
        + (m.pool.late_window + m.pool.window_per_lag * m.core.horizon) * (context == LATE)
    ) * m.head.sparseness(m)
    gaussian.scatter(pool, seats, m.slope, zeros, 1 - 1 / window, weight)
    pool[HEADER, UNSEEN] += leverage + 0.01
    if pool[HEADER, UNSEEN] > 0.5:
        largest = 0.0  # the ridge must keep up with it, for float32 to invert the matrix
        for seat in range(seats):
            largest = max(largest, pool[COVARIANCE + 2 * seat, seat])
        lateness = min(in_flight(m) / m.head.sparseness(m), m.core.horizon) * (context == LATE)
        ridge = m.pool.ridge + m.pool.late_ridge * lateness + 1e-4 * largest
        gaussian.refresh(pool, seats, pool, 0.0, ridge)


@inlined
def _adapt_pace(m: Handle, pool: np.ndarray, agreement: float) -> float:
    """Steps grow while they agree with the weights' recent drift, and shrink while they undo it."""
    header = pool[HEADER]
    header[AGREEMENT_SIZE] += (abs(agreement) - header[AGREEMENT_SIZE]) * 0.01
    change = PACE_RATE * min(max(agreement / (header[AGREEMENT_SIZE] + 1e-9), -5.0), 5.0)
    header[PACE] = min(max(header[PACE] * (1 + change), m.pool.least_pace), MOST_PACE)
    return header[PACE]


@inlined
def is_review_due(m: Handle) -> bool:
    """Rare targets say little a row, and waiting events have the votes of those who were awake."""
    rows = m.pool.review_rows * min(m.head.sparseness(m), m.pool.most_patience)
    return m.pool.reviewed >= rows + m.pool.patience * in_flight(m)


@kernel
def review(m: Handle) -> None:
    """Wake those whose nap is over. A member that has twice not paid its way falls asleep."""
    held = m.pool
    price = held.clock_price if m.clock.column else held.price
    for seat in range(m.members.SEATS):
        sleeper = m.sleepers[seat]
        if not is_awake(m, seat):
            sleeper.left -= 1
            if sleeper.left <= 0:
                _set_awake(m, seat, True)
        elif m.savings[seat] >= price * sleeper.cost * held.loss or sleeper.cost == 0:
            sleeper.warnings = max(sleeper.warnings - 1, -held.credit)
            sleeper.nap = sleeper.nap * 3 // 4
        elif sleeper.warnings < 1:
            sleeper.warnings += 1
        elif seat != held.base:
            sleeper.left = sleeper.nap = min(
                max(held.nap_growth * sleeper.nap, held.first_nap), held.longest_nap
            )
            sleeper.warnings = 0
            _set_awake(m, seat, False)
        m.savings[seat] = 0.0
    held.reviewed, held.loss = 0, 0.0


@kernel
def _set_awake(m: Handle, seat: int, awake: bool) -> None:
    m.pool.asleep = m.pool.asleep & ~(1 << seat) | (not awake) << seat
    for context in range(CONTEXTS):
        m.pool_masks[context, seat] = voters(m, context) >> seat & 1
        if not voters(m, context) >> seat & 1:
            m.head.dismiss(m, m.pools[context, MEAN], seat)


@kernel
def retire(m: Handle, seat: int) -> None:
    """Give up a seat for good."""
    for context in range(CONTEXTS):
        m.pool.seated[context] &= ~(1 << seat)
        m.pool_masks[context, seat] = m.pools[context, MEAN, seat] = 0.0
