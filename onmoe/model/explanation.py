"""Why a model answers one row as it does."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from onmoe.core import layout, pool, step
from onmoe.core.gates.gaussian import MEAN
from onmoe.core.members.routed import GATE_TEMPERATURE
from onmoe.inputs import values
from onmoe.model import summary
from onmoe.model.model import Model

TELLING, PROBED = 10, 1000  # features that are shown, and that are tried


def effects(model: Model, x: dict) -> dict[Hashable, float]:
    """Each feature's effect on the prediction, largest first."""
    with model.writing, model.lock:
        return _effects(model, x)


def _effects(model: Model, x: dict) -> dict[Hashable, float]:
    """Leaves x as the current row."""
    model.run_one(x, step.ANSWER | step.QUIET)
    if not model.state.count("core", "learned"):
        return dict.fromkeys(x, 0.0)
    label = int(model.last_answer()) if model.is_classifier else None
    changes = dict.fromkeys(x, 0.0)
    baseline = model.last_answer(label)
    for name, usual in _usual_values(model, x):
        model.run_one({**x, name: usual}, step.ANSWER | step.LIKEWISE)
        changes[name] = baseline - model.last_answer(label)
    model.run_one(x, step.ANSWER | step.LIKEWISE)
    return dict(sorted(changes.items(), key=lambda item: -abs(item[1])))


def _usual_values(model: Model, x: dict) -> list[tuple[Hashable, float | None]]:
    """What to put in each feature's place to see its effect: its mean, or nothing."""
    state = model.state
    tracked = state["tracked"][: state.count("features", "count")]
    numbers = tracked[tracked["numeric"] > 0]
    known = dict(
        zip(
            numbers["key"].tolist(),
            zip(numbers["relevance"], numbers["scale"]["mean"].tolist(), strict=True),
            strict=True,
        )
    )
    found = [
        (*known.get(model.reader.key(name), (1, None)), name)
        for name, value in x.items()
        if not values.is_missing(value)
    ]
    found.sort(key=lambda item: -item[0])
    return [(name, usual) for _, usual, name in found[:PROBED]]


def account(model: Model, x: dict) -> str:
    """The prediction, the route, the members' opinions and the telling features, as tables."""
    with model.writing, model.lock:
        state, telling = model.state, list(_effects(model, x).items())[:TELLING]
        if not state.count("core", "learned"):
            return "Nothing has been learned yet."
        state, answer = model.state, model.last_answer()
        # A classifier's opinions are all about the label that won.
        output = int(state["class_of_label"][int(answer)]) - 1 if model.is_classifier else 0
        work, target = state["work"].copy(), state["regression"]["target"]

        def spell(opinion: Any) -> str:
            restated = target["center"] + opinion / (target["inverse"] or np.inf)
            return (
                f"{opinion:.1%}"
                if model.is_classifier
                else f"{work['offset'] + work['unit'] * restated:.6g}"
            )

        heading = (
            f"{model.classes.labels[int(answer)]!r} with probability "
            f"{model.last_answer(int(answer)):.1%}"
            if model.is_classifier
            else f"{answer:.6g}"
        )
        members = [
            (name, f"{weight:.2f}", spell(opinion))
            for name, weight, opinion in _members(model, output)
        ]
        model.run_one(x, step.ASSESS)
        return summary.paragraphs(
            f"Prediction: {heading}",
            summary.table(["Route", "Share", "Region"], _routes(model)),
            summary.table(["Member", "Weight", "Opinion"], members),
            summary.table(
                ["Feature", "Value", "Effect"],
                [
                    (name, x[name], format(effect, "+.1%" if model.is_classifier else "+.4g"))
                    for name, effect in telling
                ],
            ),
        )


def _members(model: Model, output: int) -> list[tuple[str, float, float]]:
    state = model.state
    context, base = state.count("work", "context"), state.count("work", "base")
    context = pool.RECENT if context < 0 else context
    weights = state["pools"][context, MEAN] * state["pool_masks"][context].astype(float)
    # A regressor's pool holds offsets from the base, which has the weight that is left.
    if not model.is_classifier:
        weights[base] = 1 + 2 * weights[base] - weights.sum()
    seats = layout.seats_of(model.settings.head, bool(model.settings.memory))
    return [
        (seats[seat][0], weights[seat], state["opinions"][seat, output])
        for seat in np.flatnonzero(weights)
    ]


def _routes(model: Model) -> list[tuple[str, str, str]]:
    state, count = model.state, model.state.count("work", "reached")
    if not count:
        return []
    (_, experts, whole), rows = summary.structure(model), []
    odds = np.exp((state["reached_scores"][:count] - state["reached_scores"][0]) / GATE_TEMPERATURE)
    for e, share in zip(state["reached"][:count].tolist(), odds / odds.sum(), strict=True):
        tree, turns = whole, ["root"]
        while isinstance(tree, tuple):
            side = e in summary.leaves(tree[1])
            tree = tree[side]
            turns.append("R" if side else "L")
        rows.append((f"{' '.join(turns)} expert {e}", f"{share:.0%}", "; ".join(experts[e].region)))
    return rows
