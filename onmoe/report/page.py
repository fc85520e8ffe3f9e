"""The report as one HTML file, with no script and nothing to fetch."""

import html
import io
import itertools
import string
import warnings
from collections.abc import Iterator
from importlib import resources
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes

from onmoe.model.summary import Summary
from onmoe.report import charts, probabilities, results, series, structure
from onmoe.report.text import printable
from onmoe.runtime.job import Job
from onmoe.runtime.lines import dicts

#: A heading, a caption, and a chart or a table.
Section = tuple[str, str, Axes | list[list[str]]]
_MOST_EVENTS = 10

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


def render(title: str, result: dict[str, Any], job: Job, refresh: int | None = None) -> bytes:
    """`result` is from `results.of`. A browser loads the page again every `refresh` seconds."""
    summary = job.model.summary()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # The browser draws the text, with fonts that matplotlib may lack.
        warnings.simplefilter("ignore", UserWarning)
        parts = _of_scores(job), _of_inputs(job, summary), _of_experts(job, summary)
        sections = [_section(*section) for section in itertools.chain(*parts)]
    template = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    page = string.Template(template).substitute(
        refresh=f'<meta http-equiv="refresh" content="{refresh}">' if refresh else "",
        title=_text(title),
        description=_text(results.description(result)),
        table=_table(results.table(result)),
        sections="\n".join(sections),
    )
    return page.encode()


def _of_scores(job: Job) -> Iterator[Section]:
    scores, history = job.scores, job.scorer.history
    if not (history and history.sums["scored"].any()):
        return
    is_rare = scores.positive is not None and 0 < probabilities.rate(scores) < probabilities.RARE
    span = charts.window(history) * history.width
    caption = f"Over the last {span:,} rows. Each row was predicted before it was learned."
    heading, kind = ("Rolling log loss", "log loss") if is_rare else ("Rolling error", "loss")
    yield heading, caption, charts.rolling(history, kind, scores.classify)
    if len(history.points) and job.clock.step and job.engine.names.series:
        caption = f"The latest rows and the next steps, with {_level(job):.0%} intervals."
        yield "Forecasts", caption, series.forecasts(job, history.points)
    if is_rare and scores.positive is not None:
        name = f"class {printable(job.engine.classes.labels[scores.positive], 20)}"
        caption = "Flagging the rows whose probability is above a threshold."
        yield "Precision and recall", caption, probabilities.precision_and_recall(scores, name)
        caption = "Honest probabilities lie on the diagonal. Bars are two standard errors."
        yield "Calibration", caption, probabilities.rare_calibration(scores, name)
    elif history.calibration.any():
        caption = "Honest probabilities lie on the diagonal. Large dots hold more rows."
        yield "Calibration", caption, probabilities.calibration(history)
    if bounded := history.sums["bounded"].sum():
        share, level = history.sums["covered"].sum() / bounded, _level(job)
        caption = f"The intervals aim to hold {level:.0%} of the targets, and held {share:.1%}."
        yield "Interval coverage", caption, charts.coverage(history, level)


def _level(job: Job) -> float:
    return job.engine.settings.confidence_level


def _of_inputs(job: Job, summary: Summary) -> Iterator[Section]:
    history = job.scorer.history
    if history and history.latest and summary.experts and len(structure.plain_axes(summary)) > 1:
        latest = [x for X, _ in history.latest for x in dicts(X)]
        experts = np.concatenate([part for _, part in history.latest])
        caption = "Experts' regions and the last rows, where the gates differ most."
        yield "Gates", caption, structure.gates(summary, latest, experts)
    if events := [event for event in summary.events if "changed" in event.kind][-_MOST_EVENTS:]:
        rows = [
            [e.kind, e.subject, f"{e.row:,}", f"{e.time:%Y-%m-%d %H:%M}" if e.time else ""]
            for e in events
        ]
        caption = "Where the inputs, or their relation to the target, last changed."
        yield (
            "Changes",
            caption,
            [["Change", "In", "Rows learned", "Time" * bool(rows[0][3])], *rows],
        )
    if history and history.sums["assessed"].any() and summary.experts:
        caption = "Rows stranger than 99% of the usual ones. Trust them less."
        yield "Novelty", caption, charts.novelty(history)
    if any(summary.importances.values()):
        caption = "What drives the model now. Histories and lags count as their column."
        yield "Importance", caption, charts.bars(summary.importances, "Share of the effect")
    if summary.drift:
        caption = "The latest rows against earlier ones. Chance gives about the dashed line."
        yield "Drift", caption, charts.bars(summary.drift, "Gap between distributions", 0.05)


def _of_experts(job: Job, summary: Summary) -> Iterator[Section]:
    history = job.scorer.history
    if history and history.of_kind("expert"):
        caption = (
            "The routed expert whose gate fitted each row best. A recycled one keeps its number."
        )
        yield "Expert in charge", caption, charts.in_charge(history, "expert")
    if history and len(history.of_kind("concept")) > 1:
        caption = "A concept is one relation between features and target, kept in case it returns."
        yield "Concept in charge", caption, charts.in_charge(history, "concept")
    if summary.tree is not None:
        caption = (
            "A row descends this tree. Each expert has its share of recent rows and its region."
        )
        yield "Hierarchy", caption, structure.hierarchy(summary, summary.tree)


def _text(text: str) -> str:
    return html.escape(printable(text))


def _table(rows: list[list[str]]) -> str:
    def row(tag: str, cells: list[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{_text(cell)}</{tag}>" for cell in cells) + "</tr>"

    return "\n".join(["<table>", row("th", rows[0]), *(row("td", r) for r in rows[1:]), "</table>"])


def _section(heading: str, caption: str, content: Axes | list[list[str]]) -> str:
    if isinstance(content, list):
        size, body = "half table", _table(content)
    else:
        figure, drawing = content.get_figure(root=True), io.StringIO()
        assert figure
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(drawing, format="svg", metadata=metadata)
        size = "whole" if figure.get_figwidth() == charts.WIDTH else "half"
        body = f'<svg role="img" aria-label="{heading}"' + drawing.getvalue().partition("<svg")[2]
    return f'<section class="{size}"><h2>{heading}</h2><p>{caption}</p>\n{body}</section>'
