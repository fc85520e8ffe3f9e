"""The report as one HTML file, with no script and nothing to fetch."""

import html
import io
import os
import string
import warnings
from collections.abc import Iterator
from importlib import resources
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes

from onmoe import MoEClassifier, MoERegressor, atomic
from onmoe.report import charts, structure
from onmoe.report.history import History
from onmoe.report.text import printable

_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "onmoe",
    "text.parse_math": False,  # A column may be called $price$.
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": charts.GREY,
    "grid.color": "#e6e8eb",
    "axes.axisbelow": True,
    "legend.frameon": False,
}


def write(
    path: str | os.PathLike[str],
    title: str,
    description: str,
    table: list[list[str]],
    model: MoEClassifier | MoERegressor,
    history: History,
    latest: list[dict[str, Any]],
) -> None:
    """`table` is the scores under their headings, and `latest` the history's rows as dicts."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # The browser draws the text, with fonts that matplotlib may lack.
        warnings.simplefilter("ignore", UserWarning)
        sections = [_section(*parts) for parts in _sections(model, history, latest)]
    rows = [_row("th" if i == 0 else "td", cells) for i, cells in enumerate(table)]
    template = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    page = string.Template(template).substitute(
        title=_text(title),
        description=_text(description),
        table="\n".join(rows),
        sections="\n".join(sections),
    )
    with atomic.replacing(path) as file:
        file.write(page.encode())


def _sections(
    model: MoEClassifier | MoERegressor, history: History, latest: list[dict[str, Any]]
) -> Iterator[tuple[str, str, Axes]]:
    """The heading, caption and chart of each section that this run has something for."""
    summary, classify = model.summary(), isinstance(model, MoEClassifier)
    if history.used:
        span = charts.window(history) * history.width
        caption = f"Over the last {span:,} rows. Each row was predicted before it was learned."
        yield "Rolling error", caption, charts.rolling_error(history, classify)
    if history.of_kind("expert"):
        caption = (
            "The routed expert whose gate fitted each row best. A recycled one keeps its number."
        )
        yield "Expert in charge", caption, charts.in_charge(history, "expert")
    if len(history.of_kind("concept")) > 1:
        caption = "A concept is one relation between features and target, kept in case it returns."
        yield "Concept in charge", caption, charts.in_charge(history, "concept")
    if summary.experts and len(summary.axes) > 1:
        experts = np.concatenate([np.zeros(0, int), *(part for _, part in history.latest)])
        caption = "Experts' regions and the last rows, where the gates differ most."
        yield "Gates", caption, structure.gates(summary, latest, experts)
    if history.calibration.any():
        caption = "Honest probabilities lie on the diagonal. Large dots hold more rows."
        yield "Calibration", caption, charts.calibration(history)
    if history.used and isinstance(model, MoERegressor):
        share, level = (
            history.sums["covered"].sum() / history.sums["rows"].sum(),
            model.confidence_level,
        )
        caption = f"The intervals aim to hold {level:.0%} of the targets, and held {share:.1%}."
        yield "Interval coverage", caption, charts.coverage(history, level)
    if summary.tree is not None:
        caption = (
            "A row descends this tree. Each expert has its share of recent rows and its region."
        )
        yield "Hierarchy", caption, structure.hierarchy(summary, summary.tree)


def _text(text: str) -> str:
    return html.escape(printable(text))


def _row(tag: str, cells: list[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{_text(cell)}</{tag}>" for cell in cells) + "</tr>"


def _section(heading: str, caption: str, axes: Axes) -> str:
    figure, drawing = axes.get_figure(root=True), io.StringIO()
    assert figure
    figure.savefig(
        drawing, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
    )
    svg = drawing.getvalue().partition("<svg")[2]
    size = "whole" if figure.get_figwidth() == charts.WIDTH else "half"
    return (
        f'<section class="{size}"><h2>{heading}</h2><p>{caption}</p>\n'
        f'<svg role="img" aria-label="{heading}"{svg}</section>'
    )
