"""Opening a file of format version 1. Members that it lacks start afresh, with no weight."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.lib import recfunctions

from onmoe.core import batch, changes, pool, step
from onmoe.core.encoding.features import KNOTS
from onmoe.core.gates.gaussian import HEADER, MEAN
from onmoe.core.layout import seats_of
from onmoe.core.points import EMPTY, PAGE
from onmoe.inputs.batches import Rows
from onmoe.model import runs
from onmoe.model.model import Model
from onmoe.model.names import Names
from onmoe.model.settings import Settings
from onmoe.model.state import State

Old = dict[str, np.ndarray]

# Arrays that only have another name, or more room.
_RENAMED = {
    "gains": "gains",
    "metric": "metric",
    "door": "seen_once",
    "handover": "former_gate",
    "noise": "noise_weights",
    "concepts": "concepts",
    "experts": "experts",
    "gates": "gates",
    "class_gates": "region_gaussians",
    "class_counts": "region_counts",
    "within": "within",
    "stream": "stream",
    "slopes": "slopes",
    "intercepts": "intercepts",
    "links": "links",
    "children": "children",
    "followers": "followers",
    "recent": "recent_shares",
    "features": "tracked",
    "points": "points",
}
# Fields of the one record that it had, by the record that has them now.
_MOVED = {
    "core": {"learned": "learned", "taken": "learned", "labels": "labels"},
    "features": {"count": "features"} | {n: n for n in ("curved", "binned", "viewed", "dims")},
    "switching": {name: name for name in ("former", "former_share", "alarm_since", "returned")},
    "memory": {"concept": "concept"},
    "routing": {"rows": "learned"},
    "routed": {"steps": "learned", "mean_strength": "mean_strength"},
    "concept": {"mean_strength": "mean_strength"},
    "tracker": {"mean_strength": "mean_strength"},
    "recent_labels": {"last": "last_label"},
    "recent_targets": {"error": "residual", "mean_error": "mean_residual"},
    "classification": {"arrived": "classes"},
    "weights": {"unit": "mean_weight", "mean": "mean_weight"},
    "quantiles": {"volatility": "volatility", "persistence": "persistence"},
}
_SEATS = {
    "classification": "tracker,recent,follower,concept,near,{},softmax,,class gaussians",
    "regression": "tracker,last target,last error,concept,mean error,{},ridge,,",
}
_CHANGES = {0: changes.EXPERT_BORN, 2: changes.CONCEPT_BORN, 3: changes.CONCEPT_RETURNED}


def from_version_1(
    header: Mapping[str, Any], archive: Mapping[str, np.ndarray], labels: list
) -> Model:
    old = {name: archive[name] for name in archive if "/" not in name}
    core, sizes = old["core"], header["capacities"][0]
    settings = Settings(
        "classification" if core["classify"] else "regression", **header["parameters"]
    )
    capacities = {name: sizes[name] for name in ("classes", "dims")} | {
        "features": max(sizes["features"], 64),
        "input_rows": max(sizes["weight_rows"], 64),
        "concept_nets": min(max(int(core["concepts"]) + 1, 2), settings.concepts),
        "rows": min(max(1 << int(core["learned"]).bit_length(), 2048), 1 << 16),
        "memory_values": 2
        * (len(old["past_inputs"]) + len(old["memory"]) * (1 + min(int(core["features"]), 256))),
    }
    state = State(settings, capacities=capacities)
    state["core"]["labels"] = core["labels"]
    if core["learned"]:
        _copy_arrays(state, old)
        _copy_pools(state, old)
        if settings.memory:
            _copy_memory(state, old)
    state.check()
    model = Model(settings, state, strings_are_names=True)
    model.adopt(labels, Names(titles={int(key): str(title) for key, title in header["titles"]}))
    _hold_labels(model, old)
    return model


def _fill(new: np.ndarray, old: np.ndarray) -> None:
    corner: Any = (*map(slice, np.minimum(new.shape, old.shape)), ...)
    if new.dtype.names:
        recfunctions.assign_fields_by_name(new[corner], old[corner], zero_unassigned=False)
    else:
        new[corner] = old[corner]


def _copy_arrays(state: State, old: Old) -> None:
    core, held = old["core"], state.saved()
    for name, new_name in _RENAMED.items():
        if new_name in held:
            _fill(held[new_name], old[name])
    for record, fields in _MOVED.items():
        for field, old_field in fields.items():
            state[record][field] = core[old_field]
    classes, count = max(int(core["classes"]), 1), int(core["features"])
    state["core"]["classes"], state["core"]["horizon"] = classes, min(core["delay"], 2000)
    state["features"]["input_rows"] = core["weight_rows"]
    state["switching"]["count"], state["routing"]["count"] = core["concepts"], core["experts"]
    state["weights"]["square"], state["weights"]["rows"] = core["mean_weight"] ** 2, 100
    state["weights"]["inverse"] = 1 / core["mean_weight"]
    state["runs"]["alternates"] = 1
    state["served"]["allowance"] = 1
    state["served"]["is_prompt"] = 1

    for name in "weights", "heads":
        nets, charge = old[name], 2 + int(core["concept"])
        sources = {"tracker": nets[0]} | (
            {"student": nets[1], "concept": nets[2:], "routed": nets[charge]}
            if core["memory"]
            else {}
        )
        for member, source in sources.items():
            if f"{member}_{name}" in held:
                _fill(held[f"{member}_{name}"], source)
    tracked = state["tracked"][:count]
    tracked["column"], tracked["scale"]["mean"] = tracked["key"], tracked["scale"]["center"]
    curved = np.flatnonzero(tracked["knots"])
    slots = {k: s for s, k in enumerate(tracked["key"].tolist())}
    state["curved_slots"][: len(curved)] = curved
    state["view_slots"][: core["dims"]] = [
        slots.get(k, 0) for k in old["view_keys"][: core["dims"]].tolist()
    ]

    logged_count = int(core["events"])
    logged = old["events"][
        np.arange(max(logged_count - changes.KEPT, 0), logged_count) % changes.KEPT
    ]
    kept = [
        (row, 0, _CHANGES[kind], subject)
        for row, kind, subject in logged.tolist()
        if kind in _CHANGES
    ]
    state["change_log"][: len(kept)], state["changes"]["count"] = kept, len(kept)
    if core["classify"]:
        state["class_of_label"][:classes] = range(1, classes + 1)
        state["label_of_class"][:classes] = range(classes)
        seen = (
            np.bincount(old["memory"]["target"][: core["learned"]].astype(int), minlength=classes)
            + 1
        )
        state["class_masses"][:classes], state["runs"]["mass"] = seen, seen.sum()
        state["priors"][:classes], state["classification"]["sparseness"] = seen / seen.sum(), 1
        state["log_priors"][:classes] = np.log(seen / seen.sum())
        state["bias_curvatures"][:] = state["classification"]["most_curvature"]
    else:
        target = state["regression"]["target"]
        recfunctions.assign_fields_by_name(target, core["target"], zero_unassigned=False)
        target["mean"], state["recent_targets"]["last"] = target["center"], old["recent"][0]
        state["error_variances"][:] = core["pool_variance"]
        state["quantiles"]["rows"] = core["learned"]
        # It kept no note of negative targets, so none can be ruled out.
        state["regression"]["signed"] = True
        state["noise_terms"][:, 0] = core["level_noise"].mean() + np.mean(
            old["experts"]["noise"].tolist() or 0
        )


def _copy_pools(state: State, old: Old) -> None:
    """Weight that has no seat any more goes to the base."""
    head, pools = state.settings.head, state["pools"]
    names = [name for name, _ in seats_of(head, bool(state.settings.memory))]
    for context in pool.NEXT, pool.CONCEPT_BACK, pool.LATE, pool.RECENT:
        weights = old["pools"][int(context == pool.CONCEPT_BACK and len(old["pools"]) > 1), MEAN]
        pools[context, MEAN], pools[context, HEADER, pool.ROWS] = 0, 1000
        # Its neighbours become the sample, which the experts' regions divide.
        seats = _SEATS[head].format("region neighbours").split(",")
        for name, weight in zip(seats, weights, strict=False):
            if name in names and state["pool_masks"][context, names.index(name)]:
                pools[context, MEAN, names.index(name)] += weight
            elif head == "classification" and name not in ("recent", "follower"):
                pools[context, MEAN, state.count("pool", "base")] += weight

    if head == "classification":  # its votes were not measured from the classes' shares
        state["class_biases"][:] = np.outer(pools[:, MEAN].sum(axis=1) - 1, state["log_priors"])
        state["class_biases"][[pool.REGION_BACK, pool.LONG_TERM]] = 0


def _copy_memory(state: State, old: Old) -> None:
    """Its rows were kept encoded. They become the raw values that encode to the same today."""
    core, room, has_sample = old["core"], len(old["memory"]), bool(state.settings.experts)
    numbers = np.arange(int(core["oldest"]), int(core["learned"]))
    tracked = state["tracked"][: core["features"]]
    rows, values, end = state["memory_rows"], state["memory_values"], 0
    past, knee, bend = old["memory"], state["inputs"]["knee"], state["inputs"]["bend"]
    rows["target"][:room], rows["unit"], rows["run_weight"] = past["target"], 1, 1
    rows["weight"][:room] = past["weight"] * core["mean_weight"]
    rows["concept"][:room] = past["concept"]
    if not core["classify"]:
        rows["target"][:room] = core["target"]["center"] + past["target"] * np.sqrt(
            core["target"]["variance"]
        )
    empty = np.arange(min(int(core["learned"]), room), room)
    state["points"][empty // PAGE, 0, empty % PAGE] = EMPTY
    is_numeric, is_constant = tracked["numeric"] > 0, tracked["hits"] >= 0.999 * core["learned"]
    slot_of_row = np.full(int(core["weight_rows"]), -1)
    slot_of_row[np.where(is_numeric, tracked["value_row"], tracked["flag_row"])] = range(
        len(tracked)
    )
    constant = np.flatnonzero(~is_numeric & is_constant)
    for turn, number in enumerate(numbers.tolist()):
        place = number % room
        given = old["past_inputs"][past["start"][place] :][: past["count"][place]]
        at = np.flatnonzero(slot_of_row[given["row"]] >= 0)
        own, heights = tracked[slot_of_row[given["row"][at]]], given["value"][at].astype(float)
        sizes = abs(heights).clip(knee, 1.99 * knee)
        z = np.where(abs(heights) < knee, heights, np.copysign(knee / (2 - sizes / knee), heights))
        hats = given[np.minimum(at + 2, len(given) - 1)]
        bent = (
            (hats["row"] - own["value_row"].astype(float) - 2 + hats["value"]) / ((KNOTS - 1) / 2)
            - 1
        ).clip(-0.99, 0.99)
        z = np.where(own["knots"] > 0, bend * bent / (1 - abs(bent)), z)
        raw = np.where(
            own["numeric"],
            own["scale"]["center"] + z * np.sqrt(own["scale"]["variance"]),
            own["first"],
        )
        extra = np.setdiff1d(constant, slot_of_row[given["row"][at]])[:256]
        slots = np.r_[slot_of_row[given["row"][at]], extra]
        raw = np.r_[raw, tracked["first"][extra]]
        rows["number"][place], rows["count"][place] = number, len(slots)
        rows[room + turn : room + turn + has_sample] = rows[place]
        for copy in [place, room + turn][: 1 + has_sample]:
            values["slot"][end:][: 1 + len(slots)] = np.r_[copy, slots]
            values["value"][end:][: 1 + len(slots)] = np.r_[len(slots), raw]
            rows["start"][copy], end = end + 1, end + 1 + len(slots)
    state["memory"]["end"] = end
    if has_sample:
        _give_rows_to_experts(state, numbers % room, past["experts"][numbers % room, 0])


def _give_rows_to_experts(state: State, places: np.ndarray, winners: np.ndarray) -> None:
    room, points, rows = state.count("memory", "recent"), state["points"], state["memory_rows"]
    state["memory"]["sampled"], page = len(places), room // PAGE
    for e, expert in enumerate(state["experts"][: state.count("routing", "count")]):
        turns = np.flatnonzero(winners == e)
        where, pages = page * PAGE + np.arange(len(turns)), -(-len(turns) // PAGE)
        points[page : page + pages, 0], state["page_owners"][page : page + pages] = EMPTY, e + 1
        points[where // PAGE, :, where % PAGE] = points[
            places[turns] // PAGE, :, places[turns] % PAGE
        ]
        points[where // PAGE, 0, where % PAGE] = 0
        rows["point"][room + turns] = where
        rows["expert"][room + turns] = e
        state["point_rows"][where] = room + turns
        page += pages
        expert["sampled"] = len(turns)
        expert["page"] = page - 1
        expert["filled"] = len(turns) and (len(turns) - 1) % PAGE + 1


def _hold_labels(model: Model, old: Old) -> None:
    """Serve again the rows whose labels it held back. Their keys are those of features already."""
    core, queue, entries = old["core"], old["queue"], old["entries"]
    held = queue[
        np.arange(int(core["learned"]), int(core["stored"]))[: model.settings.delay_rows]
        % len(queue)
    ]
    if not len(held):
        return
    offsets = np.r_[0, held["count"].cumsum()]
    given = entries[
        (np.arange(offsets[-1]) + (held["start"] - offsets[:-1]).repeat(held["count"]))
        % len(entries)
    ]
    cells = np.zeros(len(given), batch.CELL)
    cells["key"], cells["value"] = given["key"], given["value"]
    model.state.arrays().head.check_targets(None, held["target"], len(model.classes.labels))
    weights, targets = held["weight"].copy(), held["target"].copy()
    if not (
        np.isfinite(targets).all()
        and (weights > 0).all()
        and (held["count"] <= batch.MAX_ROW).all()
    ):
        raise ValueError("a held label is out of range")
    runs.run(
        model, runs.Job(Rows(cells, offsets), step.HOLD, {"weights": weights}, targets.__getitem__)
    )
