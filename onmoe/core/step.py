"""The one compiled loop, which serves dicts, frames and replay.

A kernel never grows an array. It says what it needs and returns before it has changed anything;
Python makes room and calls again.
"""

import functools
import math
from collections.abc import Callable

from numba import types

from onmoe.core import batch as batches
from onmoe.core import chance, index, layout, serving, teaching, weights
from onmoe.core.encoding import histories, row
from onmoe.core.encoding.scale import LARGEST
from onmoe.core.events import clock, labels, nowcast, packing, served, waiting
from onmoe.core.events.waiting import HELD, NOTE, OPEN, TAUGHT
from onmoe.core.pool import LATE, RECENT
from onmoe.core.series import lags
from onmoe.jit import compiler, cpython
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle

# Modes. ANSWER alone is order-blind and leaves no note.
ANSWER, SERVE, LEARN = 1, 2, 4
LABEL = 8  # targets are for the events with the batch's ids
JUDGE = 16  # teach only the pool, from rows that the members never learn
FLUSH = 32  # let every held label arrive
ASSESS = 64  # add novelty and the expert in charge to each answer
SPAN = 128  # run the batch's span, without the GIL; and not its one row
QUIET = 256  # answer as SERVE would, but leave no note
LIKEWISE = 512  # answer in the same context as the last QUIET row
PREDICT = ANSWER | SERVE
REPLAY = PREDICT | LEARN
HOLD = SERVE | LEARN  # replay without answers, to learn a table of series
# Results. After CRAMPED the batch resumes, once there is more room.
DONE, RENAMED, CRAMPED, TOO_MANY_EVENTS, TOO_MANY_SERIES, NO_TIME = range(6)
MOST_HELD_ROWS = 1 << 16  # of a table of series; members need only a sample of more

Run = Callable[[float, float, int, float, float], int]


@functools.cache
def compiled(head: str, has_memory: bool) -> Run:
    """The loop for one task, with or without the members that need memory."""
    attach = layout.attacher(head, has_memory)

    def run(model: float, rows: float, mode: int, target: float, weight: float) -> int:
        batch, thread = batches.attach(rows), 0
        if mode & SPAN:
            thread = cpython.release_gil()
        else:
            batch.targets[0], batch.weights[0] = target, weight
            batch.span.next, batch.span.stop, batch.span.timed = 0, 1, 0
        result = _run(attach(model), batch, mode & ~SPAN)
        cpython.take_gil(thread)
        return result

    entry = compiler.entry(run, layout.variant(head, has_memory), holding_gil=True)
    return compiler.direct(entry, *[types.float64] * 2, types.int64, *[types.float64] * 2)


@inlined
def _run(m: Handle, batch: Handle, mode: int) -> int:
    work, span = m.work, batch.span
    if not work.indexed:
        _fill_indexes(m)
    if mode & FLUSH:
        return DONE if labels.deliver(m, math.inf) and labels.ripen(m, math.inf) else CRAMPED
    while span.next < span.stop and not work.cramped:
        result = _label(m, batch, span.next) if mode & LABEL else _row(m, batch, span.next, mode)
        if result != DONE:
            return result
        span.next += 1
    return CRAMPED if work.cramped else RENAMED if work.renamed else DONE


@kernel
def _fill_indexes(m: Handle) -> None:
    index.fill(m.tracked, m.feature_index, m.features.count)
    index.fill(m.candidates, m.candidate_index, m.keys.candidates)
    index.fill(m.value_histories, m.history_index, m.histories.count)
    index.fill(m.events, m.event_index, m.waiting.used)
    index.fill(m.coded_keys, m.code_index, m.packing.codes)
    index.fill(m.all_series, m.series_index, m.series.count)
    m.work.indexed = True


@inlined
def _label(m: Handle, batch: Handle, i: int) -> int:
    """The result's `prediction` says whether an event waited for this label."""
    if batch.span.timed <= i:
        slot = waiting.find(m, batch.ids[i])
        waits = slot >= 0 and m.events[slot].state == OPEN
        if waits and clock.is_up(m, slot, m.clock.now):
            if not labels.set_aside(m, slot, _target(batch, i), batch.weights[i]):
                return CRAMPED
            waits = False
        elif waits and batch.weights[i] == 0:
            waiting.remove(m, slot)
        elif waits and not labels.arrive(m, slot, _target(batch, i), batch.weights[i], False):
            return CRAMPED
        batch.results[i].prediction, batch.span.timed = waits, i + 1
        m.labels.unknown += not waits
    return DONE if labels.ripen(m, m.clock.now) else CRAMPED


@inlined
def _target(batch: Handle, i: int) -> float:
    return min(max(batch.targets[i], -LARGEST), LARGEST)


@inlined
def _row(m: Handle, batch: Handle, i: int, mode: int) -> int:
    if not row.take(m, batch, i):
        return CRAMPED
    key = batch.ids[i] if len(batch.ids) else 0
    learns = mode & LEARN != 0 and batch.weights[i] > 0
    if key and batch.span.timed <= i and waiting.find(m, key) >= 0:
        m.labels.repeated += 1
        key, learns, mode = 0, False, mode & ~(SERVE | LEARN)
    occurs = learns or key != 0 or mode & HOLD == HOLD
    if occurs and (m.clock.column or m.waiting.lengths[waiting.EVENTS]):
        result = _pass_time(m, batch, i, mode)
        if result != DONE:
            return result
    if mode & SERVE:
        return _serve(m, batch, i, mode, key, learns)
    if learns:
        return _learn(m, _target(batch, i), batch.weights[i], 0)
    if mode & JUDGE and batch.weights[i] > 0:
        serving.prepare(m)
        target = teaching.standardised(m, m.head.known(m, _target(batch, i)))
        teaching.judge(m, target, weights.relative(m, batch.weights[i]), False)
        m.work.stage = row.RAW
    if mode & (ANSWER | ASSESS):
        if mode & QUIET:
            repeated = served.repeated_context(m)
            m.work.asked = repeated if repeated >= 0 else served.next_context(m, False)
        _answer(m, batch, i, mode, m.work.asked if mode & (QUIET | LIKEWISE) else RECENT)
    return DONE


@kernel
def _pass_time(m: Handle, batch: Handle, i: int, mode: int) -> int:
    """Move the clock to row i: labels arrive, and then events expire or mature.

    `span.timed` says how far that has got, since it must not be done twice after CRAMPED.
    """
    work, held, span = m.work, m.clock, batch.span
    if held.column and math.isnan(work.time) and (not held.rows or m.series.column_count):
        return NO_TIME
    if span.timed <= i:
        clock.read(m)
        span.timed, work.has_entered = i + 1, False
    # Labels that are held for so many rows arrive before a row is served, or before any is learned.
    rows_due = float(m.core.taken) if mode & SERVE else math.inf
    if not labels.deliver(
        m, rows_due if held.delay_rows and not m.series.column_count else work.due
    ):
        return CRAMPED
    held.now = max(held.now, work.due)
    if not labels.ripen(m, m.clock.now):
        return CRAMPED
    labels.count_overdue(m)
    if nowcast.applies(m):
        nowcast.pass_time(m)
    if work.digest == 0:
        row.take(m, batch, i)
    if m.series.is_sought and not work.has_entered and clock.is_trusted(m):
        if not lags.plan_room(m):
            return TOO_MANY_SERIES
        if work.cramped:
            return CRAMPED
        work.row, work.has_entered = i, True
        lags.enter(m)
        work.stage = row.RAW
    return CRAMPED if work.cramped else DONE


@kernel
def _answer(m: Handle, batch: Handle, i: int, mode: int, context: int) -> None:
    serving.prepare(m)
    if m.core.learned and mode != ASSESS:
        context = serving.predict(m, context)
    if mode & ANSWER:
        m.head.answer(m, batch, i, context)
    if mode & ASSESS:
        m.work.novelty = 0.0
        m.members.assess(m)
        result = batch.results[i]
        result.novelty, result.concept = m.work.novelty, m.memory.concept
        result.expert = m.reached[0] if m.work.reached and m.core.learned else -1


@kernel
def _serve(m: Handle, batch: Handle, i: int, mode: int, key: int, learns: bool) -> int:
    """Answer a row, and then note it, make it an event, or learn it at once."""
    held, work = m.clock, m.work
    is_held = learns and (
        len(batch.label_times) > 0
        or held.delay > 0
        or held.delay_rows > 0
        or m.series.column_count > 0
    )
    is_event = is_held or (key != 0 and not learns)
    repeated = -1 if is_event or learns else served.repeated_context(m)
    if repeated >= 0:
        _answer(m, batch, i, mode, repeated)
        return DONE
    occurs = learns or key != 0 or (mode & LEARN != 0 and held.column != 0)
    is_kept = is_event or (not occurs and served.needs_note(m))
    if is_kept and not waiting.plan_room(m, packing.most_words(m)):
        return TOO_MANY_EVENTS if is_event else _answer_only(m, batch, i, mode)
    if work.cramped:
        return CRAMPED
    if occurs and m.lags.is_declared and not (work.has_entered == 2 and work.stage):
        is_stored_early = mode & LEARN and not len(batch.label_times)
        reach = lags.ANY if mode == HOLD else lags.HORIZON if is_stored_early else lags.NEAREST
        serving.derive(m, reach, clock.is_trusted(m) and work.has_entered != 2)
        work.has_entered = 2
    if learns and not is_held and not teaching.has_room(m, m.head.room_for(m, batch.targets[i])):
        return CRAMPED

    context = served.next_context(m, is_event)
    with_votes = is_kept and served.keeps_votes(m)
    _answer(m, batch, i, mode, context)
    served.count(m, context)
    if is_event and nowcast.applies(m):
        nowcast.count_event(m)
    if learns and not is_held:
        return _learn(m, _target(batch, i), batch.weights[i], m.served.unanswered)
    if is_held:
        m.head.accept(m, batch.targets[i])
        m.core.taken += 1
    if is_kept:
        _keep(m, batch, i, key if is_event else work.digest, is_held, is_event, context, with_votes)
    if occurs and held.column and m.keys.count:
        histories.count_row(m)
        work.stage = row.RAW
    return DONE


@inlined
def _answer_only(m: Handle, batch: Handle, i: int, mode: int) -> int:
    _answer(m, batch, i, mode, RECENT)
    return DONE


@inlined
def _keep(
    m: Handle,
    batch: Handle,
    i: int,
    key: int,
    is_held: bool,
    is_event: bool,
    context: int,
    with_votes: bool,
) -> None:
    held, is_stored = m.clock, False
    due = batch.label_times[i] + held.shift if is_held and len(batch.label_times) else math.nan
    if is_held and m.series.is_sought and m.head.RESTATES and not len(batch.label_times):
        is_stored = clock.is_trusted(m)
        if is_stored:
            lags.store(m, _target(batch, i))
        usual = m.series.count * m.series.horizon
        if (
            m.series.column_count
            and not key
            and chance.uniform_at(m, m.served.count << 8) * usual > MOST_HELD_ROWS
        ):
            return
    if with_votes and m.work.context != LATE:
        serving.poll(m, LATE)
        m.work.context = -1
    held.now += is_event and not held.column
    slot = served.keep(m, key, HELD if is_held else OPEN if is_event else NOTE, context, with_votes)
    event = m.events[slot]
    event.weight = weights.bounded(batch.weights[i]) if is_held else 1.0
    if not is_held:
        return
    event.target, event.context = _target(batch, i), event.context + waiting.STORED * is_stored
    if len(batch.label_times):
        due, held.held_for = min(max(due, held.now), LARGEST) if due == due else math.nan, 0.0
    elif held.delay or m.series.column_count:
        delay = held.delay or max((m.series.horizon - 0.5) * m.series.step, 1e-3)
        due = clock.after(m, delay)
    else:
        due = float(m.core.taken + held.delay_rows)
    if due == due:  # or it never comes
        waiting.schedule(m, waiting.ARRIVALS, slot, due)


@kernel
def _learn(m: Handle, label: float, weight: float, position: int) -> int:
    """Learn the current row at once. It was just served at this position, or is to be matched."""
    work, held = m.work, m.clock
    note = -1 if position else served.find_note(m)
    staleness = (m.core.learned - m.events[note].learned) & 0xFFFFFFFF if note >= 0 else 0
    is_unserved = (
        not position
        and note < 0
        and not (m.served.unanswered and m.served.digests[1] == work.digest)
    )
    # Served rows would not have had these labels so soon, and neither may the next rows here.
    postpones = is_unserved and held.delay > 0
    if postpones and not waiting.plan_room(m, packing.most_words(m)):
        return TOO_MANY_EVENTS
    if work.cramped:
        return CRAMPED
    if m.lags.is_declared and not position and work.has_entered != 2:
        serving.derive(m, lags.ANY if is_unserved else lags.NEAREST, clock.is_trusted(m))
        work.has_entered = 2
    if staleness:
        packing.unpack(m, note, False)
    if not teaching.has_room(m, m.head.room_for(m, label)):
        return CRAMPED

    expected, is_usable = math.nan, True
    if note >= 0:
        event = m.events[note]
        position, expected = event.position, float(event.expected)
        is_usable = event.serial > m.served.restated_from or not staleness
        waiting.remove(m, note)
    elif not position and served.is_latest(m):
        position = max(m.served.unanswered, 1)
    served.answered(m, position, staleness)
    m.head.accept(m, label)
    m.core.taken += 1
    target = m.head.register(m, label)
    if m.series.is_sought and clock.is_trusted(m):
        lags.store(m, m.head.signal(m, target))
    if m.keys.count:
        histories.count_row(m)
    if is_usable:
        fresh = teaching.learn(m, target, weight, staleness > 0)
        expected = expected if staleness else fresh
    if postpones:
        m.served.count += 1
        slot = served.keep(m, 0, TAUGHT, RECENT, False)
        event = m.events[slot]
        event.target, event.weight = target, weights.bounded(weight)
        event.expected = (
            expected if expected == expected else m.head.signal(m, teaching.standardised(m, target))
        )
        waiting.schedule(m, waiting.ARRIVALS, slot, clock.after(m, held.delay))
    elif is_usable:
        labels.count_label(m, target, expected, weight)
    teaching.finish(m)
    return DONE
