"""Alarms for a change in a feature's distribution, or in how well the target is predicted.

Each watched statistic is averaged over blocks of rows. A block's z-score against the earlier
blocks goes into a cumulative sum, and the alarm is dated to where that sum began to rise:

    sum = max(0, sum + min(z, MOST_Z) - SLACK)

A rise of the loss counts as a change of the relation unless inputs that matter are changing too.
"""

import math

from onmoe.core import chance, changes
from onmoe.core.encoding import features
from onmoe.core.parts import Record, record, saved
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle

WATCHED = 192  # the first features, each by how often it is there, its level and its spread
PRESENCE, LEVEL, SPREAD = range(3)
BLOCK, SHARE = 48, 0.25  # rows in a block, and the share of rows that go into one
LOSS_BLOCK = 64
MOST_Z, SLACK, ALARM = 4.5, 1.6, 7.5
MOST_LOSS_Z, MOST_LOSS = 12.0, 10.0  # a model may recover within a block; times the usual loss
FIRST_BLOCKS, MOST_BLOCKS = 3, 64
LEAST_VARIANCE = 0.02
QUIET_ROWS = 2000  # after inputs have changed, the loss may rise for so long

WATCH = record(
    center="f8",  # a feature's units when the watch began
    inverse="f8",
    count="f4",  # within the block
    sum="f4",
    squares="f4",
    blocks="f4",
    mean="f4",
    within="f4",  # variance of a row
    between="f4",  # variance of a block's mean
    rise="f4",
    fall="f4",
    since="i8",
    since_time="f8",
)
NEEDS = "memory"
STATE = {
    "rows": "i8",
    "unsettled_until": "i8",
    "doubts_inputs": "i8",  # as of the last block, one that matters is halfway to an alarm
    "loss": WATCH,
    "verdict_at": "i8",
    "alarm": WATCH,
}
ARRAYS = {"watches": saved(WATCH, WATCHED, 3)}


@inlined
def _add(watch: Record, value: float) -> None:
    watch.count += 1
    watch.sum += value
    watch.squares += value * value


@kernel
def _close_block(m: Handle, watch: Record, least_variance: float, falls: bool) -> bool:
    """Return whether the block raises an alarm."""
    count, mean = watch.count, watch.sum / max(watch.count, 1.0)
    variance = watch.squares / max(count, 1.0) - mean * mean
    watch.count = watch.sum = watch.squares = 0.0
    if count < 8:
        return False
    offset = mean - watch.mean
    if max(watch.rise, watch.fall) < SLACK:  # chance alone often takes it so far
        watch.since, watch.since_time = m.core.learned, m.clock.now - m.clock.shift
    if watch.blocks >= FIRST_BLOCKS:
        # A few blocks may have missed a rare value.
        floor = least_variance * (1 + 100 / watch.blocks**2 * falls)
        noise = max((watch.within + floor) / count, watch.between) * (1 + 2 / watch.blocks)
        z = min(max(offset / math.sqrt(noise), -MOST_Z), MOST_Z if falls else MOST_LOSS_Z)
        watch.rise = max(watch.rise + z - SLACK, 0.0)
        watch.fall = max(watch.fall - z - SLACK, 0.0) if falls else 0.0
    if max(watch.rise, watch.fall) > ALARM:
        # A statistic that keeps swinging, as with the time of day, is soon expected to.
        watch.between += offset * offset / 32
        watch.rise = watch.fall = watch.blocks = 0.0
        return True
    if max(watch.rise, watch.fall) < SLACK:
        watch.blocks = min(watch.blocks + 1, MOST_BLOCKS if falls else MOST_BLOCKS / 4)
        watch.mean += offset / watch.blocks
        watch.within += (variance - watch.within) / watch.blocks
        if watch.blocks > 1 and falls:
            watch.between += (offset * offset - watch.between) / (watch.blocks + 4)
    return False


@kernel
def _raise(m: Handle, watch: Record, kind: int, column: int) -> None:
    """Log a change, unless it has just been logged, as for another value of the same column."""
    for back in range(min(m.changes.count, 16)):
        earlier = m.change_log[m.changes.count - 1 - back]
        if (earlier.kind, earlier.subject) == (kind, column) and earlier.row > watch.since - 1000:
            return
    changes.note(m, kind, column)
    change = m.change_log[m.changes.count - 1]
    change.row, change.time = watch.since, watch.since_time


@inlined
def learn(m: Handle, _: int, target: float, weight: float) -> None:
    held = m.drift
    if m.core.shuffled or m.core.learned < 64:
        return
    loss = m.head.kept_loss(m, m.head.loss(m, m.opinions[m.pool.base], target))
    usual = math.hypot(held.loss.mean, m.head.LEAST_LOSS)
    _add(held.loss, min(loss, MOST_LOSS * usual) if held.loss.blocks else loss)
    is_alarm = held.loss.count >= LOSS_BLOCK and _close_block(m, held.loss, usual**2, False)
    if is_alarm and not held.verdict_at:  # it waits for the inputs' blocks, which are longer
        held.verdict_at = m.core.learned + int(2 * BLOCK / SHARE)
        held.alarm.since, held.alarm.since_time = held.loss.since, held.loss.since_time
    if m.core.learned == held.verdict_at:
        held.verdict_at = 0
        if held.alarm.since > held.unsettled_until and not held.doubts_inputs:
            _raise(m, held.alarm, changes.RELATION_CHANGED, 0)
    if chance.uniform(m) < SHARE:
        _watch_inputs(m)


@kernel
def _watch_inputs(m: Handle) -> None:
    """A flag has only a level, which is how often it is set."""
    for i in range(m.work.values):
        slot, value = m.values[i].slot, m.values[i].value
        if not 0 <= slot < WATCHED or m.tracked[slot].origin != features.GIVEN:
            continue
        feature, level = m.tracked[slot], m.watches[slot, LEVEL]
        if feature.numeric:
            if level.blocks + level.count == 0 or level.inverse == 0:
                level.center, level.inverse = feature.scale.center, feature.scale.inverse
                level.blocks = level.count = level.sum = level.squares = 0.0
            z = min(max((value - level.center) * level.inverse, -4.0), 4.0)
            _add(m.watches[slot, PRESENCE], 1.0)
            _add(level, z)
            if level.blocks:
                _add(m.watches[slot, SPREAD], abs(z - level.mean))
        elif value != 0:
            _add(level, 1.0)
    m.drift.rows += 1
    m.drift.doubts_inputs &= m.drift.rows % BLOCK != 0
    for slot in range(min(m.features.count, WATCHED) if m.drift.rows % BLOCK == 0 else 0):
        if m.tracked[slot].origin == features.GIVEN and not _names_series(m, slot):
            _close_blocks(m, slot)


@inlined
def _names_series(m: Handle, slot: int) -> bool:
    """Series come in turn, so their names swing from block to block."""
    found = False
    for c in range(m.series.column_count):
        found |= m.series.columns[c] == m.tracked[slot].column
    return found


@inlined
def _close_blocks(m: Handle, slot: int) -> None:
    feature, watches = m.tracked[slot], m.watches[slot]
    watches[PRESENCE if feature.numeric else LEVEL].count = BLOCK
    matters = feature.relevance > 0.3 if feature.numeric else feature.dim != 0
    for statistic in range(3):
        watch = watches[statistic]
        is_alarm = _close_block(m, watch, LEAST_VARIANCE, True)
        if is_alarm:
            watches[SPREAD].blocks = watches[SPREAD].rise = watches[SPREAD].fall = 0.0
            _raise(m, watch, changes.INPUTS_CHANGED, feature.column)
        if matters and is_alarm:
            m.drift.unsettled_until = m.core.learned + QUIET_ROWS
        m.drift.doubts_inputs |= matters and max(watch.rise, watch.fall) > ALARM / 2


@inlined
def move_target(m: Handle, _: int, shift: float, stretch: float) -> None:
    loss = m.drift.loss
    loss.mean, loss.sum = loss.mean / stretch**2, loss.sum / stretch**2
    loss.within, loss.squares = loss.within / stretch**4, loss.squares / stretch**4
    loss.blocks *= stretch < 1e3
