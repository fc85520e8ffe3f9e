"""A feature that the target stays close to, as a meter's reading does to the one before.

Such a target leaves any scale behind. So the members learn target - anchor instead. A feature is
the anchor while, between two rows, that difference mostly changes far less than the target does.
"""

from onmoe.core.batch import NUMBER
from onmoe.core.encoding import features
from onmoe.core.parts import record, saved
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle

CANDIDATES = 64  # the first features
CLOSE = 0.15  # of the change in the target
ADOPTED, RELEASED = 0.85, 0.3  # shares of recent comparisons
RATE = 1 / 12
EARLY_ROWS = 512  # after them, one row in sixteen is looked at

HEAD = "regression"
STATE = {
    "key": "i8",  # 0 for none
    "slot": "i8",
    "lowest": "f8",
    "highest": "f8",
    "last": "f8",
}
# Of an older and a newer row to compare with
TRIAL = record(gaps=("f8", 2), targets=("f8", 2), renewals="f8", closeness="f8")
ARRAYS = {"anchor_trials": saved(TRIAL, CANDIDATES)}


@inlined
def offset(m: Handle) -> float:
    """The current row's anchor. A missing or wild one gives way to the last target."""
    held = m.anchor
    if held.key == 0:
        return 0.0
    for i in range(m.work.cells):
        if m.cells[i].key == held.key and m.cells[i].kind == NUMBER:
            gap = m.anchor_trials[held.slot & (CANDIDATES - 1)].gaps[1]
            value, span = m.cells[i].value, 100 * (held.highest - held.lowest)
            if held.lowest - span <= value + gap <= held.highest + span:
                return value
    return held.last


@kernel
def observe(m: Handle, target: float) -> bool:
    """Compare the current row with an earlier one; return whether the anchor has changed."""
    held, learned, before = m.anchor, m.core.learned, m.anchor.key
    held.last = m.work.offset
    if learned > EARLY_ROWS and learned & 15:
        return False
    held.lowest = min(held.lowest, target) if learned else target
    held.highest = max(held.highest, target) if learned else target
    renewed = learned & (learned - 1) == 0 or learned & 4095 == 0
    for i in range(m.work.values):
        slot, gap = m.values[i].slot, target - m.values[i].value
        if not (0 <= slot < CANDIDATES and m.tracked[slot].numeric):
            continue
        trial, feature = m.anchor_trials[slot], m.tracked[slot]
        change = abs(target - trial.targets[0])
        if change > 0 and trial.renewals > 1 and feature.origin == features.GIVEN:
            is_close = abs(gap - trial.gaps[0]) < CLOSE * change
            trial.closeness += (is_close - trial.closeness) * RATE
        if held.key == 0 and trial.closeness > ADOPTED:
            held.key, held.slot, held.last = feature.key, slot, m.values[i].value
        elif held.key == feature.key and trial.closeness < RELEASED:
            held.key = 0
        if renewed or trial.renewals < 2:
            trial.gaps[0], trial.gaps[1] = trial.gaps[1], gap
            trial.targets[0], trial.targets[1] = trial.targets[1], target
            trial.renewals += 1
    return held.key != before
