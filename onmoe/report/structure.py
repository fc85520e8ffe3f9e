"""The report's pictures of the final model: its hierarchy and its gates."""

import itertools
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from onmoe.inputs import values
from onmoe.model.summary import Summary, Tree, leaves
from onmoe.report.charts import GREY, HALF_WIDTH, WIDTH, colour, new_axes
from onmoe.report.text import printable

_CANDIDATE_AXES, _DEVIATIONS = 8, 1.5


def hierarchy(summary: Summary, tree: Tree) -> Axes:
    order = leaves(tree)
    axes = new_axes(WIDTH, 0.1 + 0.23 * len(order))

    def draw(node: Tree) -> tuple[float, float]:
        if isinstance(node, int):
            return 0, order.index(node)
        (left_x, left_y), (right_x, right_y) = map(draw, node)
        x = min(left_x, right_x) - 1
        axes.plot([left_x, x, x, right_x], [left_y, left_y, right_y, right_y], color=GREY)
        return x, (left_y + right_y) / 2

    depth = max(-draw(tree)[0], 1)
    for place, number in enumerate(order):
        expert = summary.experts[number]
        axes.scatter(0, place, 70, color=colour(number), zorder=3, clip_on=False)
        region = printable(";  ".join(expert.region), 115)
        for offset, text in (18, f"{number}"), (52, f"{expert.use:.0%}"), (62, region):
            side = "left" if text is region else "right"
            label = axes.annotate(
                text, (0, place), (offset, 0), textcoords="offset points", ha=side, va="center"
            )
            label.set_in_layout(False)
    axes.set(xlim=(-1.02 * depth, 6 * depth), ylim=(len(order) - 0.5, -0.5))
    axes.set_axis_off()
    return axes


def plain_axes(summary: Summary) -> list[int]:
    """The dimensions that are in the user's units, as histories and lags are not."""
    return [dim for dim, axis in enumerate(summary.axes) if axis.kind != "derived"]


def best_plane(summary: Summary) -> list[int]:
    """The two dimensions in which the gates lie furthest apart, given their own spread."""
    uses = np.array([expert.use for expert in summary.experts]) + 1e-9
    means = np.array([expert.mean for expert in summary.experts])
    within = np.average([expert.covariance for expert in summary.experts], 0, uses)
    within = within + 0.05 * np.eye(len(within))
    offsets = means - np.average(means, 0, uses)
    total = within + (offsets.T * uses) @ offsets / uses.sum()
    apart = total.diagonal() / within.diagonal()
    # Numbers come before flags, whose rows fall on just two lines.
    ranked = sorted(plain_axes(summary), key=lambda d: (not summary.axes[d].numeric, -apart[d]))
    numeric = sum(summary.axes[dim].numeric for dim in ranked)
    candidates = ranked[: numeric if numeric > 1 else None][:_CANDIDATE_AXES]

    def separation(pair: tuple[int, int]) -> float:
        block = np.ix_(pair, pair)
        return np.linalg.det(total[block]) / np.linalg.det(within[block])

    pairs = itertools.combinations(candidates, 2)
    return list(max(pairs, key=separation))


def gates(summary: Summary, rows: list[dict[Any, Any]], experts: np.ndarray) -> Axes:
    """Each gate's outline in the user's units, over the latest rows and their experts."""
    plane = best_plane(summary)
    shown = [summary.axes[dim] for dim in plane]
    axes = new_axes(HALF_WIDTH, 4.2)
    angles = np.linspace(0, 2 * np.pi, 60)
    circle = _DEVIATIONS * np.array([np.cos(angles), np.sin(angles)])
    for expert in summary.experts:
        variances, directions = np.linalg.eigh(expert.covariance[np.ix_(plane, plane)])
        outline = (directions * np.sqrt(variances.clip(0))) @ circle + expert.mean[plane, None]
        x, y = ([axis.value(h) for h in line] for axis, line in zip(shown, outline, strict=True))
        shade = colour(expert.number)
        axes.fill(x, y, facecolor=(*shade[:3], 0.1), edgecolor=shade)
    axes.autoscale_view()
    _number_gates(axes, summary, plane)
    axes.set_autoscale_on(False)  # An outlying row must not shrink the gates.
    found = [values.titled(x) for x in rows]
    x, y = (
        [row.get(a.title, np.nan) if a.numeric else a.title in row for row in found] for a in shown
    )
    axes.scatter(x, y, 5, [colour(e) for e in experts], linewidths=0)
    axes.set(xlabel=printable(shown[0].title, 50), ylabel=printable(shown[1].title, 50))
    return axes


def _number_gates(axes: Axes, summary: Summary, plane: list[int]) -> None:
    """Busier experts first; a number that would cover another is left to its colour."""
    placed: list[np.ndarray] = []
    for expert in sorted(summary.experts, key=lambda expert: -expert.use):
        x, y = (summary.axes[dim].value(expert.mean[dim]) for dim in plane)
        spot = axes.transLimits.transform((x, y))
        if all((abs(spot - other) > (0.06, 0.04)).any() for other in placed):
            axes.text(x, y, str(expert.number), ha="center", va="center", weight="bold")
            placed.append(spot)
