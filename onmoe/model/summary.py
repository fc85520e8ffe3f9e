"""What a model knows, in the user's names and units."""

import datetime
import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from river.utils.pretty import print_table

from onmoe.core import changes
from onmoe.core.events import waiting
from onmoe.core.gates import gaussian, routing
from onmoe.extras import need
from onmoe.inputs import values
from onmoe.model import influence
from onmoe.model.axes import Axis, axes
from onmoe.model.model import Model
from onmoe.model.state import State

if TYPE_CHECKING:
    import graphviz

Tree = int | tuple["Tree", "Tree"]
_TRAITS, _SHOWN = 3, 10
_LAST_SECOND = 253_402_300_799  # of the year 9999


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
    """A change: when it began, and the column, expert or concept that it concerns."""

    row: int
    kind: str
    subject: str
    time: datetime.datetime | None = None  # in UTC, if the stream's times have a zone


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
    importances: dict[Hashable, float]
    drift: dict[Hashable, float]

    def __repr__(self) -> str:
        experts = [
            (e.number, f"{e.use:.1%}", f"{e.age:,}", f"{e.loss:.3g}", "; ".join(e.region))
            for e in self.experts
        ]
        concepts = [
            (c.number, f"{c.rows:,}", "now" if c.in_charge else f"{c.last_used:,}", f"{c.loss:.3g}")
            for c in self.concepts
        ]
        events = [
            (
                f"{e.row:,}",
                f"{e.kind}: {e.subject}" + (f", {e.time:%Y-%m-%d %H:%M}" if e.time else ""),
            )
            for e in self.events[-_SHOWN:]
        ]
        telling = dict.fromkeys([*list(self.importances)[:_SHOWN], *list(self.drift)[:3]])
        features = [
            (
                name,
                f"{self.importances.get(name, 0):.0%}",
                f"{self.drift[name]:.2f}" if name in self.drift else "",
            )
            for name in telling
        ]
        return paragraphs(
            f"{self.rows:,} rows learned, {self.features:,} features tracked",
            table(["Feature", "Importance", "Drift"], features),
            table(["Expert", "Use", "Age", "Loss", "Region"], experts),
            table(["Concept", "Rows", "Last used", "Loss"], concepts),
            table(["Row", "Event"], events),
        )


def table(headers: list[str], rows: list[Any]) -> str:
    return (
        print_table(headers, [list(map(str, column)) for column in zip(*rows, strict=True)])
        if rows
        else ""
    )


def paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


def _tree(state: State, node: int) -> Tree:
    if node >= 0:
        return node
    left, right = state["children"][~node].tolist()
    return _tree(state, left), _tree(state, right)


def leaves(tree: Tree) -> list[int]:
    return [tree] if isinstance(tree, int) else leaves(tree[0]) + leaves(tree[1])


def _loss(state: State, loss: Any) -> float:
    variance = state["regression"]["target"]["variance"]
    return float(loss) if state.settings.head == "classification" else math.sqrt(loss * variance)


def structure(model: Model) -> tuple[list[Axis], list[Expert], Tree | None]:
    """The gates' dimensions, the experts and their hierarchy. The caller holds the locks."""
    state, found, learned = model.state, axes(model), model.state.count("core", "learned")
    if not (model.settings.experts and learned):
        return found, [], None
    records, dims = state["experts"][: state.count("routing", "count")], len(found)
    gates = state["gates"][: 2 * len(records) : 2].astype(float)
    means = gates[:, gaussian.MEAN, :dims]
    covariances = gates[:, gaussian.COVARIANCE :: 2][:, :dims, :dims]
    uses, experts = records["wins"] / max(records["wins"].sum(), 1e-9), []
    usual = uses @ means
    plainness = np.array([0.3 if axis.kind == "derived" else 1.0 for axis in found])
    for e, record in enumerate(records):
        deviations = np.sqrt(np.maximum(covariances[e].diagonal(), 0))
        telling = np.argsort(-abs(means[e] - usual) / (deviations + 0.3) * plainness)
        region = _region([(found[d], means[e, d], deviations[d], usual[d]) for d in telling])
        age, loss = learned - int(record["born"]), _loss(state, record["loss"])
        experts.append(Expert(e, region, float(uses[e]), age, loss, means[e], covariances[e]))
    return found, experts, _tree(state, routing.root(len(experts)))


def _region(traits: list[tuple[Axis, float, float, float]]) -> list[str]:
    """The first few of (axis, mean, deviation, usual mean) in words, less what goes without saying.

    That is the absence of a rare category, or of one whose column has another.
    """
    flags = [(axis, axis.value(mean)) for axis, mean, *_ in traits if not axis.numeric]
    settled = {axis.title.partition("=")[0] for axis, share in flags if share > 0.99}
    said: dict[str, None] = {}
    for axis, mean, deviation, usual in traits:
        is_absent = not axis.numeric and axis.value(mean) < 0.005
        if not (is_absent and (axis.value(usual) < 0.1 or axis.title.partition("=")[0] in settled)):
            said[axis.describe(mean, deviation)] = None
    return list(said)[:_TRAITS]


def _events(model: Model) -> list[Event]:
    logged, events = model.state["change_log"][: model.state.count("changes", "count")], []
    for row, time, kind, subject in logged.tolist():
        if kind >= changes.RESCALED:
            known = model.reader.columns.get(
                subject, (model.names.titles.get(subject, "a feature"),)
            )
            subject = known[0] if subject else "the target"
        has_time = model.settings.time is not None and 0 < time < _LAST_SECOND
        events.append(
            Event(
                row, changes.KINDS[kind], str(subject), values.moment_at(time) if has_time else None
            )
        )
    return sorted(events, key=lambda event: event.row)


def summary(model: Model) -> Summary:
    """It costs some thousands of predictions, for the importances."""
    with model.writing:
        with model.lock:
            state, (found, experts, tree) = model.state, structure(model)
            state.fill_indexes()
        learned, in_charge = state.count("core", "learned"), state.count("memory", "concept")
        records = (
            state["concepts"][: state.count("switching", "count")]
            if model.settings.memory and learned
            else ()
        )
        concepts = [
            Concept(j, j == in_charge, int(c["rows"]), int(c["last_used"]), _loss(state, c["loss"]))
            for j, c in enumerate(records)
        ]
        return Summary(
            *(
                state.count("core", "taken")
                - int(np.isin(state["events"]["state"], (waiting.HELD, waiting.MATURING)).sum()),
                state.count("features", "count"),
                found,
                experts,
                tree,
                concepts,
            ),
            *(_events(model), influence.importances(model), influence.drift(model)),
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
