"""Keep a classifier's rate current while its members wait for silence, by the early labels.

Events are counted in cohorts by their age. The chain ladder, as in insurance, gives the share F of
a cohort's labels that has come by each age. Over the youngest cohorts,

    lift = log((labels so far + PRIOR) / (sum of F * predicted chances + PRIOR))

is added to the log odds against silence, less what the members have caught up since.
"""

import math

import numpy as np

from onmoe.core import weights
from onmoe.core.events import clock
from onmoe.core.parts import record, saved, scratch
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle

COHORTS = 64  # in a time-out
ENOUGH, PRIOR = 200, 10  # labels
COMPLETE = 0.9  # a share of F; members know as much as older cohorts
FADE = 1 - 0.5 / COHORTS

HEAD = "classification"
STATE = {"youngest": "f8", "lift": "f8"}
COHORT = record(
    events="f8",
    chances="f8",  # that a label will come, and their variance
    variance="f8",
    labels="f4",
    new_labels="f4",  # at its present age
    is_blank="i8",  # some were served before anything was learned
)
ARRAYS = {
    "cohorts": saved(COHORT, COHORTS),
    "ladder": saved("f4", COHORTS, 2),  # labels that came at each age, and by it
    "completeness": scratch("f4", COHORTS),
}


@inlined
def applies(m: Handle) -> bool:
    return m.clock.has_timeout_label != 0 and len(m.cohorts) > 0


@inlined
def _number(m: Handle, time: float) -> float:
    return np.floor(time * COHORTS / m.clock.timeout)


@inlined
def count_event(m: Handle) -> None:
    """The current row has just been served."""
    cohort, silence = m.cohorts[0], int(m.head.known(m, m.clock.timeout_label))
    chance = 1 - m.pooled[silence] if silence < m.core.classes else 1.0
    cohort.is_blank |= silence >= m.core.classes
    cohort.events, cohort.chances = cohort.events + 1, cohort.chances + chance
    cohort.variance += chance * (1 - chance)


@inlined
def count_label(m: Handle, served_at: float) -> None:
    """A label has come that is not silence."""
    age = max(m.nowcast.youngest - _number(m, served_at), 0.0)
    if age < COHORTS:
        cohort = m.cohorts[int(age)]
        cohort.labels, cohort.new_labels = cohort.labels + 1, cohort.new_labels + 1


@kernel
def pass_time(m: Handle) -> None:
    held, youngest = m.nowcast, _number(m, clock.certain(m))
    if youngest == held.youngest:
        return
    for _ in range(int(min(abs(youngest - held.youngest), COHORTS))):
        for age in range(COHORTS - 1, -1, -1):
            cohort, rung = m.cohorts[age], m.ladder[age]
            rung[0], rung[1] = rung[0] * FADE + cohort.new_labels, rung[1] * FADE + cohort.labels
            cohort.new_labels = 0
            if age < COHORTS - 1:
                m.cohorts[age + 1] = cohort
        cohort = m.cohorts[0]
        cohort.events = cohort.chances = cohort.variance = cohort.labels = cohort.is_blank = 0
    # Weights ask for another rate than that of the labels.
    held.youngest, held.lift = youngest, _lift(m) if weights.are_even(m) else 0.0


@inlined
def _lift(m: Handle) -> float:
    shares, share = m.completeness, 1.0
    for age in range(COHORTS - 1, -1, -1):
        shares[age] = share
        share *= 1 - m.ladder[age, 0] / (m.ladder[age, 1] + 1e-9)
    labels = expected = variance = events = latest = 0.0
    for age in range(COHORTS - 1):
        cohort, share = m.cohorts[age + 1], shares[age]
        if cohort.events and not cohort.is_blank:
            latest = latest or cohort.chances / cohort.events
            labels, events = labels + cohort.labels, events + cohort.events * share
            expected += cohort.chances * share
            variance += cohort.variance * share
        if max(labels, expected) >= ENOUGH or share > COMPLETE:
            break
    if expected <= 0:
        return 0.0
    lift = math.log((labels + PRIOR) / (expected + PRIOR))
    left = lift - math.log(latest * events / expected)
    lift = min(max(left, min(lift, 0.0)), max(lift, 0.0))
    return lift * min((expected + PRIOR) / (variance + PRIOR), 3.0)
