"""From the student of a merge to an ordinary model, which counts its teachers' rows."""

import numpy as np

from onmoe.engine import Engine
from onmoe.kernels import gaussian, layout, memory, mixture
from onmoe.state import State


def released(student: Engine, delay: int, rows: int) -> State:
    """The student's state with this delay, as if it had learned so many rows."""
    state, classes = student._state, len(student._classes.labels)
    _renumber(state, rows)
    core, capacities = state["core"], dict(state.capacities)
    core["without"], core["horizon"] = 0, delay
    core["classes"] = core["labels"] = classes
    capacities["classes"] = max(1 << (classes - 1).bit_length(), capacities["classes"])
    # They were off while the pool was fitted, so their weights say nothing.
    state["pools"][layout.CALM, gaussian.MEAN, [layout.RECENT, layout.FOLLOWER, layout.NEAR]] = 0
    twin = State(state.saved(), capacities, None) if delay else None
    core["delay"] = delay
    return State(state.saved(), capacities, twin)


def _renumber(state: State, rows: int) -> None:
    core, learned = state["core"], state.count("learned")
    _move_memory(state, rows)
    core["oldest"] = max(core["oldest"] + rows - learned, 0)
    core["stored"] = core["learned"] = core["alarm_since"] = rows
    core["events"] = core["returned"] = 0
    for name in "hits", "zeros":
        state["features"][name] *= rows / learned
    for records, used in (state["experts"], "last_won"), (state["concepts"], "last_used"):
        records["born"] = rows
        records[used] = (records[used] + rows - learned).clip(0)
    # The new counts no longer say when a scale settled; this tells `recall` that it has.
    for scales, warm_up in (
        (state["features"]["scale"], state["tuning"]["warm_up"]),
        (core["target"], mixture.TARGET_WARM_UP),
    ):
        scales["count"] += scales["count"] >= warm_up


def _move_memory(state: State, rows: int) -> None:
    """A row's place in memory follows from its number."""
    past, points, learned = state["memory"], state["points"], state.count("learned")
    ages = np.arange(1, min(learned, rows, len(past)) + 1)
    old, new = (learned - ages) % len(past), (rows - ages) % len(past)
    views = points[old // layout.GROUP, :, old % layout.GROUP]
    points[:, 0] = memory.EMPTY
    points[new // layout.GROUP, :, new % layout.GROUP] = views
    past[new] = past[old]
