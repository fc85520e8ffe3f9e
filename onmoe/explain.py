"""What a model knows and why it answers as it does, in the user's names and units."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from river.utils.pretty import print_table

from onmoe import values
from onmoe.extras import need
from onmoe.kernels import gaussian, layout, routing
from onmoe.kernels.step import PREDICT
from onmoe.state import State

if TYPE_CHECKING:
    import graphviz

    from onmoe.engine import Engine

Tree = int | tuple["Tree", "Tree"]
_TRAITS, _TELLING, _PROBED = 3, 10, 200


@dataclass(frozen=True)
class Axis:
    """A dimension of the gates: the feature that it stands for, and the way back to its units."""

    title: str
    numeric: bool
    center: float
    spread: float
    knee: float
    relevance: float

    def value(self, height: float) -> float:
        """The feature's value; for a flag, the share of rows that have it."""
        if not self.numeric:
            return min(max(height / self.spread, 0.0), 1.0)
        size = min(abs(height), 1.9 * self.knee)
        z = size if size < self.knee else self.knee**2 / (2 * self.knee - size)
        return self.center + math.copysign(z, height) * self.spread

    def describe(self, mean: float, deviation: float) -> str:
        if not self.numeric:
            return f"{self.title} in {self.value(mean):.0%} of rows"
        low, high = self.value(mean - deviation), self.value(mean + deviation)
        # Enough digits to tell the two ends apart, also on a large offset.
        digits = 3 + int(math.log10(1 + abs(high) / (high - low))) if high > low else 6
        return f"{self.title} {low:.{digits}g} to {high:.{digits}g}"


@dataclass(frozen=True)
class Expert:
    """`mean` and `covariance` are its gate's, along the summary's `axes`."""

    number: int
    region: list[str]
    use: float
    age: int
    loss: float
    mean: np.ndarray
    covariance: np.ndarray


@dataclass(frozen=True)
class Concept:
    number: int
    in_charge: bool
    rows: int
    last_used: int
    loss: float


@dataclass(frozen=True)
class Event:
    row: int
    kind: str
    subject: str


@dataclass(frozen=True, repr=False)
class Summary:
    """Losses are log loss, or RMSE in the target's units. `use` is a share of recent rows."""

    rows: int
    features: int
    axes: list[Axis]
    experts: list[Expert]
    tree: Tree | None
    concepts: list[Concept]
    events: list[Event]

    def __repr__(self) -> str:
        experts = [
            (e.number, f"{e.use:.1%}", f"{e.age:,}", f"{e.loss:.3g}", "; ".join(e.region))
            for e in self.experts
        ]
        concepts = [
            (c.number, f"{c.rows:,}", "now" if c.in_charge else f"{c.last_used:,}", f"{c.loss:.3g}")
            for c in self.concepts
        ]
        events = [(f"{e.row:,}", f"{e.kind}: {e.subject}") for e in self.events[-10:]]
        return _paragraphs(
            f"{self.rows:,} rows learned, {self.features:,} features tracked",
            _table(["Expert", "Use", "Age", "Loss", "Region"], experts),
            _table(["Concept", "Rows", "Last used", "Loss"], concepts),
            _table(["Row", "Event"], events),
        )


def _table(headers: list[str], rows: list[Any]) -> str:
    return (
        print_table(headers, [list(map(str, column)) for column in zip(*rows, strict=True)])
        if rows
        else ""
    )


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


def _axes(model: "Engine") -> list[Axis]:
    state, axes = model._state, []
    tracked, tuning = state["features"][: state.count("features")], state["tuning"]
    for dim, key in enumerate(state["view_keys"][: state.count("dims")].tolist()):
        found = tracked[tracked["key"] == key]
        numeric, scale = bool(found["numeric"].any()), found["scale"]
        spread = math.sqrt(scale["variance"].sum()) if numeric else float(tuning["flag_height"])
        title = model._titles.get(key, f"dimension {dim}")
        center, relevance = float(scale["center"].sum()), float(state["metric"][dim])
        axes.append(Axis(title, numeric, center, spread, float(tuning["knee"]), relevance))
    return axes


def _tree(state: State, node: int) -> Tree:
    if node >= 0:
        return node
    left, right = state["children"][~node].tolist()
    return _tree(state, left), _tree(state, right)


def leaves(tree: Tree) -> list[int]:
    return [tree] if isinstance(tree, int) else leaves(tree[0]) + leaves(tree[1])


def _loss(state: State, loss: Any) -> float:
    variance = state["core"]["target"]["variance"]
    return float(loss) if state.count("classify") else math.sqrt(loss * variance)


def _experts(state: State, axes: list[Axis]) -> list[Expert]:
    records, dims = state["experts"][: state.count("experts")], len(axes)
    gates = state["gates"][: 2 * len(records) : 2].astype(float)
    means, covariances = (
        gates[:, gaussian.MEAN, :dims],
        gates[:, gaussian.COVARIANCE :: 2][:, :dims, :dims],
    )
    uses = records["wins"] / max(records["wins"].sum(), 1e-9)
    experts = []
    for e, record in enumerate(records):
        deviations = np.sqrt(np.maximum(covariances[e].diagonal(), 0))
        telling = np.argsort(-abs(means[e] - uses @ means) / (deviations + 0.3))[:_TRAITS]
        region = [axes[d].describe(means[e, d], deviations[d]) for d in telling]
        age, loss = state.count("learned") - int(record["born"]), _loss(state, record["loss"])
        experts.append(Expert(e, region, float(uses[e]), age, loss, means[e], covariances[e]))
    return experts


def _events(model: "Engine") -> list[Event]:
    state, count = model._state, model._state.count("events")
    events = []
    for row, kind, subject in state["events"][
        np.arange(max(0, count - layout.EVENTS), count) % layout.EVENTS
    ].tolist():
        text = str(subject)
        if kind == layout.RESCALED:
            keys = state["features"]["key"][subject : subject + 1].tolist()
            text = model._titles.get(keys[0], "a feature") if keys else "the target"
        events.append(Event(row, layout.EVENT_KINDS[kind], text))
    return events


def summary(model: "Engine") -> Summary:
    state, axes = model._state, _axes(model)
    experts = _experts(state, axes)
    concepts = [
        Concept(
            j,
            j == state.count("concept"),
            int(c["rows"]),
            int(c["last_used"]),
            _loss(state, c["loss"]),
        )
        for j, c in enumerate(state["concepts"][: state.count("concepts")])
    ]
    tree = _tree(state, routing.root(len(experts))) if experts else None
    return Summary(
        state.count("learned"),
        state.count("features"),
        axes,
        experts,
        tree,
        concepts,
        _events(model),
    )


def drawing(summary: Summary) -> "graphviz.Digraph":
    graphviz = need("graphviz", "plot")
    graph = graphviz.Digraph(
        graph_attr={"rankdir": "LR"}, node_attr={"fontname": "sans", "fontsize": "10"}
    )

    def add(tree: Tree) -> str:
        name = "n" + "_".join(map(str, leaves(tree)))
        use = sum(summary.experts[e].use for e in leaves(tree))
        if isinstance(tree, int):
            lines = [f"expert {tree}: {use:.0%} of rows", *summary.experts[tree].region]
            label = graphviz.nohtml(r"\n".join(map(graphviz.escape, lines)))
            graph.node(name, label, shape="box", style="rounded")
        else:
            graph.node(name, f"{use:.0%}", shape="circle")
            for child in tree:
                graph.edge(name, add(child))
        return name

    if summary.tree is not None:
        add(summary.tree)
    return graph


def prediction(model: "Engine", x: dict) -> str:
    state = model._state
    model._step(x, PREDICT, 0.0, 0.0)
    if not state.count("learned"):
        return "Nothing has been learned yet."
    classify, answer = model._classify, model._row.answer[0]
    # A classifier's opinions are all about the label that won.
    output, target = int(answer) if classify else 0, state["core"]["target"]

    def spell(opinion: float) -> str:
        return (
            f"{opinion:.1%}"
            if classify
            else f"{target['center'] + opinion * math.sqrt(target['variance']):.6g}"
        )

    def current() -> float:
        return model._row.probabilities[output] if classify else model._row.answer[0]

    heading = (
        f"{model._classes.labels[output]!r} with probability {current():.1%}"
        if classify
        else f"{answer:.6g}"
    )
    members, reached, baseline = _members(state, output), _reached(model, output), current()
    effects = []
    for name, usual in _usual_values(state, x):
        model._step({**x, name: usual}, PREDICT, 0.0, 0.0)
        effects.append((baseline - current(), name))
    effects.sort(key=lambda effect: -abs(effect[0]))
    return _paragraphs(
        f"Prediction: {heading}",
        _table(
            ["Route", "Share", "Opinion", "Region"],
            [(r, f"{s:.0%}", spell(o), "; ".join(where)) for r, s, o, where in reached],
        ),
        _table(["Member", "Weight", "Opinion"], [(n, f"{w:.2f}", spell(o)) for n, w, o in members]),
        _table(
            ["Feature", "Value", "Effect"],
            [(n, x[n], format(e, "+.1%" if classify else "+.4g")) for e, n in effects[:_TELLING]],
        ),
    )


def _members(state: State, output: int) -> list[tuple[str, float, float]]:
    weights = state["pools"][state["work"]["context"], gaussian.MEAN].astype(float)
    opinions = state["opinions"][:, output].astype(float)
    used = np.flatnonzero(weights)
    if state.count("classify"):
        opinions = np.minimum(np.exp(opinions), 1)
    else:
        # The pool holds offsets from a base member, which therefore has the weight that is left.
        base = layout.CONCEPT if state.count("memory") else layout.TRACKER
        weights[base] = 1 + 2 * weights[base] - weights.sum()
        opinions[base], used = 0, np.union1d(used, [base])
        opinions += state["work"]["base"]
    return [(layout.MEMBERS[i], weights[i], opinions[i]) for i in used]


def _reached(model: "Engine", output: int) -> list[tuple[str, float, float, list[str]]]:
    state, known, rows = model._state, summary(model), []
    for i, e in enumerate(state["reached"][: state["work"]["reached"]].tolist()):
        tree, turns = known.tree, ["root"]
        while isinstance(tree, tuple):
            side = e in leaves(tree[1])
            tree = tree[side]
            turns.append("R" if side else "L")
        opinion = float(state["activations"][layout.REACHED + i, state.count("hidden") + output])
        rows.append(
            (
                f"{' '.join(turns)} expert {e}",
                float(state["shares"][i]),
                opinion,
                known.experts[e].region,
            )
        )
    return rows


def _usual_values(state: State, x: dict) -> list[tuple[Any, float | None]]:
    """What to put in each known feature's place to see its effect: its mean, or nothing."""
    tracked = state["features"][: state.count("features")]
    slots = {key: slot for slot, key in enumerate(tracked["key"].tolist())}
    found = []
    for name, value in x.items():
        parts = [part for part in values.parts(name, value) if part.number == part.number]
        known = [tracked[slots[part.feature]] for part in parts if part.feature in slots]
        if known:
            mean = known[0]["numeric"] and parts[0].key == values.KEYS[name]
            usual = float(known[0]["scale"]["center"]) if mean else None
            found.append((max(f["relevance"] if f["numeric"] else 1 for f in known), name, usual))
    found.sort(key=lambda item: -item[0])
    return [(name, usual) for _, name, usual in found[:_PROBED]]
