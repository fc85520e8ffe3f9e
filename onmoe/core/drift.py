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

WATCHED = 192  # the first features, each by its level and its spread
BLOCK, SHARE = 48, 0.25  # rows in a block, and the share of rows that go into one
LOSS_BLOCK = 64
MOST_Z, SLACK, ALARM = 4.5, 1.6, 7.5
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
STATE = {"rows": "i8", "unsettled_until": "i8", "loss": WATCH}
ARRAYS = {"watches": saved(WATCH, WATCHED, 2)}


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
    if max(watch.rise, watch.fall) == 0:
        watch.since, watch.since_time = m.core.learned, m.clock.now - m.clock.shift
    if watch.blocks >= FIRST_BLOCKS:
        noise = max((watch.within + least_variance) / count, watch.between) * (1 + 2 / watch.blocks)
        z = min(max(offset / math.sqrt(noise), -MOST_Z), MOST_Z)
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
        earlier = m.change_log[(m.changes.count - 1 - back) % changes.KEPT]
        if (earlier.kind, earlier.subject) == (kind, column) and earlier.row > watch.since - 1000:
            return
    changes.note(m, kind, column)
    change = m.change_log[(m.changes.count - 1) % changes.KEPT]
    change.row, change.time = watch.since, watch.since_time


@inlined
def learn(m: Handle, _: int, target: float, weight: float) -> None:
    held = m.drift
    if m.core.shuffled or m.core.learned < 64:
        return
    _add(held.loss, m.head.kept_loss(m, m.head.loss(m, m.opinions[m.pool.base], target)))
    if held.loss.count >= LOSS_BLOCK:
        is_alarm = _close_block(m, held.loss, held.loss.mean**2 + m.head.LEAST_LOSS**2, False)
        if is_alarm:
            held.loss.center, held.loss.inverse = m.core.learned, 1.0
    # The verdict waits for the inputs' blocks, which are longer.
    if held.loss.inverse and m.core.learned > held.loss.center + BLOCK / SHARE:
        held.loss.inverse = 0.0
        if held.loss.since > held.unsettled_until:
            _raise(m, held.loss, changes.RELATION_CHANGED, 0)
    if chance.uniform(m) < SHARE:
        _watch_inputs(m)


@kernel
def _watch_inputs(m: Handle) -> None:
    held = m.drift
    for i in range(m.work.values):
        slot, value = m.values[i].slot, m.values[i].value
        if not 0 <= slot < WATCHED:
            continue
        feature, level = m.tracked[slot], m.watches[slot, 0]
        if feature.numeric:
            if level.blocks + level.count == 0:
                level.center, level.inverse = feature.scale.center, feature.scale.inverse
            z = min(max((value - level.center) * level.inverse, -4.0), 4.0)
            _add(level, z)
            if level.blocks:
                _add(m.watches[slot, 1], abs(z - level.mean))
        elif value != 0:
            _add(level, 1.0)
    held.rows += 1
    for slot in range(min(m.features.count, WATCHED) if held.rows % BLOCK == 0 else 0):
        feature, level = m.tracked[slot], m.watches[slot, 0]
        if feature.origin != features.GIVEN:
            level.count = level.sum = level.squares = m.watches[slot, 1].count = 0.0
            continue
        level.count = level.count if feature.numeric else BLOCK
        for statistic in range(1 + feature.numeric):
            watch = m.watches[slot, statistic]
            is_alarm = _close_block(m, watch, LEAST_VARIANCE, True)
            if is_alarm:
                m.watches[slot, 1].blocks = m.watches[slot, 1].rise = m.watches[slot, 1].fall = 0.0
                _raise(m, watch, changes.INPUTS_CHANGED, feature.column)
            matters = feature.relevance > 0.3 if feature.numeric else feature.dim != 0
            if matters and (is_alarm or max(watch.rise, watch.fall) > ALARM / 3):
                held.unsettled_until = m.core.learned + (QUIET_ROWS if is_alarm else 0)


@inlined
def move_target(m: Handle, _: int, shift: float, stretch: float) -> None:
    loss = m.drift.loss
    loss.mean, loss.sum = loss.mean / stretch**2, loss.sum / stretch**2
    loss.within, loss.squares = loss.within / stretch**4, loss.squares / stretch**4
    loss.blocks *= stretch < 1e3
