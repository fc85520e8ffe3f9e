"""Runs of one class that chance cannot explain, as in a sorted table or a night's chargebacks.

With p the class's share of the stream, a run of n rows has

    excess = (n - 1) * -log p + 1 - p
    weight = min(1, allowance / excess)

Members that do not read the order of rows learn with this weight, so no run outweighs the rest.
"""

import numpy as np

from onmoe.core.parts import Arrays, saved, within
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle
from onmoe.jit.lanes import first_lane, log

STATE = {
    "label": "i8",
    "length": "f8",
    "excess": "f8",  # how much the run surprises, in nats
    "weight": "f8",
    "changes": "i8",
    "alternates": "i8",  # the classes have taken turns more often than in a sorted table
    "disturbance": "f8",  # recent mean of 1 - weight
    "mass": "f8",
    "unit": "f8",  # the user's weight that one of mass stands for
    "recent_mass": "f8",
}
SETTINGS = {"allowance": 8.0, "disturbance_rows": 2000.0}
ARRAYS = {"class_masses": saved("f8", "outputs"), "recent_masses": saved("f8", "outputs")}
WINDOW, RECENT_ROWS, LONGEST_COUNTED = 1e6, 400.0, 20.0


def start(a: Arrays, _: np.random.Generator) -> None:
    a.runs["weight"], a.runs["alternates"] = 1.0, a.sizes.head == "regression"


def check(a: Arrays) -> None:
    within("the last label", a.runs["label"], 0, max(a.core["classes"] - 1, 0))


@inlined
def _end_run(m: Handle) -> None:
    """A class that keeps coming back in runs has become common. No one run can show that."""
    runs = m.runs
    counted = min(runs.length, LONGEST_COUNTED)
    m.recent_masses[runs.label] += counted
    runs.recent_mass += counted
    if runs.recent_mass > RECENT_ROWS:
        runs.recent_mass *= 0.75
        for c in range(m.core.classes):
            m.recent_masses[c] = m.recent_masses[c] * 0.75 + 1e-9


@inlined
def _fade(m: Handle, keep: float) -> None:
    m.runs.mass *= keep
    for c in range(m.core.classes):
        m.class_masses[c] *= keep


@kernel
def observe(m: Handle, label: int, weight: float) -> None:
    runs, masses = m.runs, m.class_masses
    # Rows that came before the heavy ones were known have counted for too much.
    if m.weights.unit > 1.05 * runs.unit:
        _fade(m, runs.unit / m.weights.unit if runs.unit else 1.0)
        runs.unit = m.weights.unit
    runs.unit = min(runs.unit, 1.5 * m.weights.unit)
    runs.changes += label != runs.label
    runs.alternates |= runs.changes > 4 * m.core.classes
    if label != runs.label:
        _end_run(m)
    runs.length, runs.label = runs.length + 1 if label == runs.label else 1.0, label
    # The run itself is left out of the share, or a long one would come to look usual.
    before = max(masses[label] - (runs.length - 1) * weight, 0.0)
    others = runs.mass - masses[label]
    share = max(
        (before + weight) / (others + before + weight),
        m.recent_masses[label] / (runs.recent_mass + 40),
    )
    runs.excess = (runs.length - 1) * -first_lane(log(min(share, 1.0) + 1e-9)) + 1 - share
    runs.weight = min(1.0, runs.allowance / max(runs.excess, 1.0))
    if m.clock.column and not m.clock.is_behind:  # in time order, a run is what really happened
        runs.weight = 1.0
    rate = 1 / min(m.core.learned + 100, runs.disturbance_rows)
    runs.disturbance += (1 - runs.weight - runs.disturbance) * rate
    masses[label] += weight
    runs.mass += weight
    if m.core.learned & 1023 == 0:
        _fade(m, 1 - 1024 / WINDOW)
