"""The parts of the engine, and how they are composed for a task.

To add a member, write its file and append it to MEMBERS. An older model file then loads with that
member fresh. `parts.py` and `members/__init__.py` say what the file may declare.
"""

import functools
import inspect
import types
from typing import Any

import numpy as np

from onmoe.core import (
    boosting,
    changes,
    core,
    coverage,
    drift,
    memory,
    net,
    novelty,
    points,
    pool,
    quiz,
    runs,
    switching,
    teaching,
    weights,
    whitening,
)
from onmoe.core.encoding import derived, features, histories, inputs, keys, row
from onmoe.core.events import clock, labels, maturity, nowcast, packing, served, waiting
from onmoe.core.gates import routing, sample
from onmoe.core.heads import anchor, classification, quantiles, regression
from onmoe.core.members import (
    adagrad,
    class_gaussians,
    concept,
    near,
    recent_labels,
    recent_targets,
    region_neighbours,
    ridge,
    routed,
    single_feature,
    softmax,
    tracker,
    trees,
)
from onmoe.core.parts import Array, ByHead, record
from onmoe.core.series import holidays, lags, series, smoothing
from onmoe.jit import handle
from onmoe.jit.compiler import kernel

Part = types.ModuleType

HEADS = {"classification": classification, "regression": regression}
MEMBERS: list[Part] = [
    *(tracker, concept, trees, recent_labels, recent_targets, near, softmax, ridge),
    *(adagrad, single_feature, class_gaussians, region_neighbours, routed),
]
# Hooks run in this order. The routed experts rehearse, and so must see what coverage found.
PARTS: list[Part] = [
    *(core, changes, weights, runs, row, features, inputs, derived, keys, histories, net, pool),
    *(classification, regression, anchor, quantiles),
    *(clock, waiting, packing, served, maturity, labels, nowcast),
    *(series, smoothing, holidays, lags),
    *(teaching, memory, novelty, coverage, routing, sample, whitening, switching, boosting),
    *MEMBERS,
    *(drift, points, quiz),
]
HOOKS = {
    "consult": "voters",
    "assess": "",
    "plan_room": "",
    "remember": "weight",
    "learn": "target, weight",
    "afterwards": "",
    "reset_input": "row, salt, deviation",
    "move_input": "slot, shift, stretch",
    "move_target": "shift, stretch",
    "learn_region": "which, expert, target, weight",
    "split_region": "expert, child, middle, deviation",
}


def name_of(part: Part) -> str:
    return part.__name__.rpartition(".")[2]


def for_head(value: Any, head: str) -> Any:
    return getattr(value, head) if isinstance(value, ByHead) else value


def _merged(declaration: str) -> dict[str, Any]:
    items = [item for part in PARTS for item in getattr(part, declaration, {}).items()]
    assert len(dict(items)) == len(items), f"two parts have the same name in {declaration}"
    return dict(items)


def _setting_type(value: Any) -> Any:
    value = for_head(value, "classification")
    return ("i8" if isinstance(value, int) else "f4", np.shape(value))


def arrays_of(part: Part) -> dict[str, Array]:
    """A part's arrays, and its record under its own name."""
    fields = getattr(part, "STATE", {}) | {
        name: _setting_type(value) for name, value in getattr(part, "SETTINGS", {}).items()
    }
    own = {name_of(part): Array(record(**fields), (), True)} if fields else {}
    return own | getattr(part, "ARRAYS", {})


GROWS = _merged("GROWS")
ARRAYS = {name: array for part in PARTS for name, array in arrays_of(part).items()} | {
    "work": Array(record(**_merged("WORK")), (), False),
    "wanted": Array(record(**dict.fromkeys(GROWS, "i8")), (), False),
}
assert len(ARRAYS) == 2 + sum(len(arrays_of(part)) for part in PARTS), "two arrays have one name"
FIELDS = {name: (array.dtype, len(array.axes)) for name, array in ARRAYS.items()}


@functools.cache
def parts_of(head: str, has_memory: bool, has_experts: bool = True) -> list[Part]:
    """The parts of a model. The arrays of the others are empty."""
    has = {None: True, "memory": has_memory, "experts": has_memory and has_experts}
    return [p for p in PARTS if getattr(p, "HEAD", head) == head and has[getattr(p, "NEEDS", None)]]


@functools.cache
def seats_of(head: str, has_memory: bool) -> list[tuple[str, Part]]:
    """The name and the member of each opinion that is pooled."""
    members = [part for part in parts_of(head, has_memory) if part in MEMBERS]
    seats = [
        (name, part)
        for part in members
        for name in getattr(part, "OPINIONS", [name_of(part).replace("_", " ")])
    ]
    assert len(seats) <= pool.SEATS, "the pool has no seat left"
    return seats


def variant(head: str, has_memory: bool) -> str:
    return head if has_memory else f"lean_{head}"


def _takes_hook(part: Part, hook: str) -> bool:
    """Other functions may have a hook's name. A hook's second argument is its seat, or `_`."""
    function = vars(part).get(hook)
    names = list(inspect.signature(function).parameters) if inspect.isfunction(function) else []
    return names[1:2] in (["seat"], ["_"])


def compose(head: str, has_memory: bool) -> Part:
    """A module whose kernels call each part's hook in turn, with no cost for the indirection."""
    composed, seats = types.ModuleType(variant(head, has_memory)), seats_of(head, has_memory)
    owners = [part for _, part in seats]
    vars(composed).update(
        {name_of(part): part for part in PARTS}, SEATS=len(seats), __name__=__name__
    )
    for hook, arguments in HOOKS.items():
        lines = [f"def {hook}(m, {arguments}):", "    pass"]
        for part in parts_of(head, has_memory):
            if _takes_hook(part, hook):
                seat = owners.index(part) if part in owners else -1
                condition = "len(m.experts)" if getattr(part, "NEEDS", "") == "experts" else "True"
                condition, passed = (
                    (f"voters >> {seat} & 1", "") if hook == "consult" else (condition, arguments)
                )
                lines.append(f"    if {condition}: {name_of(part)}.{hook}(m, {seat}, {passed})")
        exec("\n".join(lines), vars(composed))
        function = getattr(composed, hook)
        # numba's cache finds a function's module by its name.
        function.__module__, function.__qualname__ = __name__, f"{hook}_{variant(head, has_memory)}"
        kernel(function)
    return composed


def attacher(head: str, has_memory: bool) -> Any:
    members = compose(head, has_memory)
    return handle.attacher(variant(head, has_memory), FIELDS, head=HEADS[head], members=members)
