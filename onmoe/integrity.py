"""Checks that arrays from a file are safe to hand to kernels, which check no bounds."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from onmoe.kernels import layout
from onmoe.kernels.scale import LARGEST
from onmoe.state import POWERS_OF_TWO, State, shapes

Arrays = Mapping[str, np.ndarray]


def require(condition: Any, complaint: str) -> None:
    if not np.all(condition):
        raise ValueError(complaint)


def _within(name: str, values: Any, lowest: Any, highest: Any) -> None:
    require((lowest <= values) & (values <= highest), f"{name} is out of range")


def is_finite(array: np.ndarray) -> bool:
    if array.dtype.names:
        return all(is_finite(array[field]) for field in array.dtype.names)
    return array.dtype.kind != "f" or bool(np.isfinite(array).all())


def check(saved: Arrays, capacities: Mapping[str, int], twin: State | None) -> None:
    core = saved["core"]
    _check_shapes(saved, capacities)
    _check_counts(core, capacities)
    _check_features(saved, core)
    _check_queue(saved, core)
    _check_memory(saved, core)
    _check_experts(saved, core)
    require(bool(core["delay"]) == bool(twin), "its delay does not match its arrays")
    if twin:
        for name in "classify", "horizon", "hidden", "expert_budget", "concept_budget", "memory":
            require(twin["core"][name] == core[name], f"its twin has another {name}")
        require(twin.count("stored") == core["learned"], "its twin is out of step")
        require(bool(twin.count("weight_rows")) == bool(core["weight_rows"]), "its twin is unset")


def _check_shapes(saved: Arrays, capacities: Mapping[str, int]) -> None:
    core = saved["core"]
    require(core.dtype == layout.CORE and core.shape == (), "core has the wrong type")
    require(
        list(capacities) == [name for name in layout.GROWING if name != "count"],
        "its capacities are not the known ones",
    )
    for name, size in capacities.items():
        require(type(size) is int and size >= (name not in ("dims", "past_inputs")), f"bad {name}")
        require(name not in POWERS_OF_TWO or size & (size - 1) == 0, f"bad {name}")
    expected = shapes(core, {**capacities, "count": 1})
    for name, (dtype, _) in layout.SAVED.items():
        array = saved[name]
        require(
            array.dtype == dtype and array.shape == expected[name], f"{name} has the wrong shape"
        )
        require(is_finite(array), f"{name} is not finite")


def _check_counts(core: Any, capacities: Mapping[str, int]) -> None:
    started, full = int(core["weight_rows"] > 0), int(core["memory"] > 0)
    concepts = min(core["concept_budget"], capacities["nets"] - layout.CONCEPT_NET) * full
    classes = capacities["classes"] if core["classify"] else 0
    bounds = {
        "stored": (0, 2**62),
        "learned": (0, core["stored"] * started),
        "entries": (0, 2**62),
        "events": (0, 2**62),
        "classes": (bool(core["classify"] and core["learned"]), classes),
        "labels": (core["classes"], layout.MAX_CLASSES),
        "features": (0, min(capacities["features"], layout.MAX_FEATURES) * started),
        "curved": (0, layout.CURVED_FEATURES),
        "binned": (0, layout.BINNED_FEATURES),
        "viewed": (0, 2**62),
        "dims": (
            min(core["viewed"], layout.VIEW),
            min(core["viewed"], capacities["dims"], layout.VIEW),
        ),
        "weight_rows": (0, capacities["weight_rows"]),
        "experts": (min(core["expert_budget"], started), core["expert_budget"]),
        "concepts": (started * full, concepts),
        "concept": (0, max(core["concepts"] - 1, 0)),
        "former": (0, max(core["concepts"] - 1, 0)),
        "former_share": (0, full),
        "oldest": (max(core["learned"] - core["memory"], 0) * full, core["learned"]),
        "past_end": (0, capacities["past_inputs"]),
        "alarm_since": (0, core["learned"]),
        "returned": (0, core["learned"] * full),
        "averaged_row": (0, max(core["weight_rows"] - 1, 0)),
        "eviction_hand": (0, layout.MAX_FEATURES - 1),
        "last_label": (0, max(core["classes"] - 1, 0)),
        "mean_weight": (0, LARGEST),
        "pool_variance": (0, LARGEST),
    }
    for name, (lowest, highest) in bounds.items():
        _within(name, core[name], lowest, highest)
    _within("the target's variance", core["target"]["variance"], 0, np.inf)


def _check_features(saved: Arrays, core: Any) -> None:
    features, last_row = saved["features"][: core["features"]], core["weight_rows"] - 1
    unused = saved["features"][core["features"] :]
    require(
        (unused["value_row"] == 0) & (unused["knots"] | unused["binned"] == 0),
        "a free feature slot is in use",
    )
    extra_rows = features["knots"] + layout.BINS * features["binned"].astype(int)
    allowed = 0, layout.KNOTS, layout.KNOTS + layout.BINS
    require(np.isin(extra_rows, allowed) & np.isin(features["knots"], allowed), "hats miscounted")
    require(len(np.unique(features["key"])) == len(features), "a feature is there twice")
    _within("a feature's row", features["flag_row"], 0, last_row)
    _within("a feature's row", features["value_row"].astype(int) + extra_rows, 0, last_row)
    _within("a feature's dimension", features["dim"], -core["dims"], core["dims"])
    _within("a feature's count", np.r_[features["hits"], features["zeros"]], 0, np.inf)


def _check_labels(core: Any, targets: np.ndarray, classes: Any) -> None:
    if core["classify"]:
        _within("a stored label", targets, 0, max(classes - 1, 0))


def _check_queue(saved: Arrays, core: Any) -> None:
    queue = saved["queue"]
    _within("the number of waiting rows", core["stored"] - core["learned"], 0, len(queue))
    waiting = queue[np.arange(core["learned"], core["stored"]) % len(queue)]
    _within(
        "a waiting row's width", waiting["count"], 0, min(len(saved["entries"]), layout.MAX_ROW)
    )
    _within("a waiting row's start", waiting["start"], 0, core["entries"])
    require(waiting["weight"] > 0, "a waiting row has no weight")
    _check_labels(core, waiting["target"], core["labels"])


def _check_memory(saved: Arrays, core: Any) -> None:
    memory, inputs = saved["memory"], saved["past_inputs"]
    _within("a past row's start", memory["start"], 0, len(inputs))
    _within("a past row's width", memory["count"], 0, len(inputs) - memory["start"])
    _within("a past row's expert", memory["experts"], -1, max(core["experts"] - 1, 0))
    _within("a past input", inputs["row"], 0, max(core["weight_rows"] - 1, 0))
    _within("a concept's age", saved["concepts"]["rows"], 0, 2**62)
    _check_labels(core, memory["target"], core["classes"])


def _check_experts(saved: Arrays, core: Any) -> None:
    """The gates must form one tree, each after its children, or routing might never end."""
    experts = int(core["experts"])
    children = saved["children"][: max(experts - 1, 0)]
    if len(children):
        nodes = np.arange(-len(children) + 1, experts)
        require(np.sort(children, axis=None) == nodes, "the hierarchy is not a tree")
        require(~children < np.arange(len(children))[:, None], "the hierarchy has a cycle")
    _within("a link count", saved["links"], 0, 1e30)
    _within("an event", saved["events"]["kind"], 0, len(layout.EVENT_KINDS) - 1)
