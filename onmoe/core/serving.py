"""From the current row to the pooled opinion of it. All of this writes scratch only."""

from onmoe.core import coverage, net, pool, switching
from onmoe.core.batch import CALENDAR, CATEGORY, NUMBER, REMEMBERED, SPARSE, WORD
from onmoe.core.encoding import derived, features, histories, inputs, keys, row
from onmoe.core.encoding.inputs import NOW
from onmoe.core.events import clock
from onmoe.core.gates.gaussian import HEADER
from onmoe.core.pool import CONCEPT_BACK, LATE, LONG_TERM, NEXT, RECENT, REGION_BACK, UNCHANGED
from onmoe.core.series import lags, series
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle
from onmoe.jit.lanes import block_count, blocks

SURELY = 0.95  # a share of coverage
MOST_FLAGGED_SERIES = 4096  # a flag for each would take more room than all that a series keeps
FIRST_LATE_ROWS = 16  # until so many late labels have come, the order-blind pool stands in


@kernel
def derive(m: Handle, reach: int, may_write: bool) -> None:
    """Work out what the model adds to the current row. `may_write` lets its series catch up."""
    work = m.work
    m.head.restate(m)
    work.emphasis = work.remoteness = 1.0
    work.derived, work.stage = 0, row.DERIVED
    if m.derived.count:
        keys.identify(m)
        histories.recall(m)
        clock.recall(m)
        if m.series.step:
            series.find(m)
            lags.recall(m, reach, may_write)
        elif m.lags.is_declared:
            lags.clear(m)
        derived.collect(m)


@kernel
def encode(m: Handle) -> None:
    """Find the current row's features, and make its inputs and its view."""
    work, count = m.work, 0
    # The day of the year tells recent events from older ones, and so invites a model to learn
    # which labels have arrived. Series need it for their seasons, once it has come round.
    has_year = m.series.gaps * m.series.step > series.YEAR
    work.unsettled, hidden = False, 0 if has_year else m.clock.season
    is_crowd = m.series.column_count == 1 and m.series.count > MOST_FLAGGED_SERIES
    unflagged = m.series.columns[0] if is_crowd else 0
    for i in range(work.cells):
        key, value, kind = m.cells[i].key, m.cells[i].value, m.cells[i].kind
        if kind == NUMBER or (kind == CALENDAR and key != hidden):
            count = features.add_value(m, count, key, value, key, kind)
        elif (kind == CATEGORY and key != unflagged) or (kind == WORD and keys.uses_words(m, key)):
            count = features.add_value(
                m, count, keys.category_key(key, value), 1.0, key, features.GIVEN
            )
        elif kind == REMEMBERED:
            count = features.add_value(m, count, key, value, key, features.DERIVED)
        elif key == SPARSE:
            count = features.add_zeros(m, count)
    if m.keys.count:
        keys.identify(m)
        count = keys.add_values(m, count)
    work.values = derived.add_values(m, count)
    encode_values(m)


@inlined
def encode_values(m: Handle) -> None:
    inputs.encode(m, m.values[: m.work.values], NOW)
    m.work.stage, m.work.consulted, m.work.reached, m.work.context = row.ENCODED, 0, 0, -1


@inlined
def prepare(m: Handle) -> None:
    if m.work.stage == row.RAW:
        derive(m, lags.NEAREST, False)
    if m.work.stage == row.DERIVED:
        encode(m)


@kernel
def poll(m: Handle, context: int) -> None:
    """Consult the members that have a say in this context, and cast their votes."""
    voters = pool.voters(m, context)
    m.members.consult(m, voters & ~m.work.consulted)
    m.work.consulted |= voters
    m.work.base = m.pool.long_term_base if context == LONG_TERM else m.pool.base
    m.head.cast(m, voters)


@inlined
def ask(m: Handle, context: int) -> None:
    if m.work.context != context:
        poll(m, context)
        pool.combine(m, context)


@inlined
def refine(m: Handle) -> int:
    """Which of the pools for a row that follows the last label at once."""
    if switching.has_just_returned(m):
        return CONCEPT_BACK
    if switching.is_blending(m) and switching.former_share(m, NOW) > m.switching.untouched:
        return UNCHANGED
    return REGION_BACK if coverage.of_inputs(m, True) < 0.5 else NEXT


@kernel
def predict(m: Handle, context: int) -> int:
    """Pool the opinions of the current row into `pooled`; return the context that did most."""
    if context == LATE and m.pools[LATE, HEADER, pool.ROWS] < FIRST_LATE_ROWS:
        context = RECENT
    share = coverage.of_classes(m) * coverage.of_inputs(m, False) if context == RECENT else 1.0
    context = refine(m) if context == NEXT else context
    if share < SURELY:
        ask(m, LONG_TERM)
        if share < 1 - SURELY:
            return LONG_TERM
        net.copy(m, m.pooled, m.long_term_opinion)
    ask(m, context)
    if share < SURELY:
        pooled, other = blocks(m.pooled), blocks(m.long_term_opinion)
        for b in range(block_count(m.head.outputs(m))):
            pooled[b] += (other[b] - pooled[b]) * (1 - share)
        m.work.context = -1
    return context if share > 0.5 else LONG_TERM
