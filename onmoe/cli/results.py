"""A run's result, as JSON, as a table and as a report."""

import json
from pathlib import Path
from typing import IO, Any

from onmoe.cli import rows, terminal
from onmoe.cli.scores import NO_CHANGE, ONMOE
from onmoe.cli.session import Session
from onmoe.report.text import printable
from streams import Stream

_MEASURES = {
    "accuracy": ("Accuracy", ".2%"),
    "temporal_kappa": ("Temporal kappa", ".3f"),
    "rmse": ("RMSE", ",.5g"),
    "mae": ("MAE", ",.5g"),
    "learner_rows_per_second": ("Rows a second", ",.0f"),
}


def collect(session: Session, stream: Stream, first_row: int, seconds: float) -> dict[str, Any]:
    """`seconds` is the time since `first_row`."""
    scores, read = session.scores, session.position.rows - first_row

    def own_speed(name: str, rows: int) -> dict[str, float]:
        """What --compare compares: time in the learner alone."""
        spent = session.seconds[name]
        return {"learner_rows_per_second": rows / spent} if session.rivals and spent else {}

    rivals = {name: scores.of(name) | own_speed(name, scores.scored) for name in session.rivals}
    return {
        "source": stream.name,
        "target": stream.target,
        "task": session.task,
        "delay": session.model.delay,
        "rows": session.position.rows,
        "scored": scores.scored,
        "skipped": stream.skipped,
        "resumed_at": first_row,
        **scores.of(ONMOE),
        "seconds": seconds,
        "rows_per_second": read / seconds,
        **own_speed(ONMOE, read),
        "no_change": scores.of(NO_CHANGE),
        **({"rivals": rivals} if rivals else {}),
    }


def _spell(value: float | None, spec: str) -> str:
    if value is None:
        return "-"
    return format(value, ",.0f" if 1e5 <= value < 1e15 else spec)


def headline(measures: dict[str, Any]) -> str:
    key = "accuracy" if "accuracy" in measures else "rmse"
    title, spec = _MEASURES[key]
    return f"{title} {_spell(measures[key], spec)}"


def description(result: dict[str, Any]) -> str:
    facts = {
        "without a label": result["rows"] - result["scored"],
        "read before resuming": result["resumed_at"],
        "more skipped as bad": result["skipped"],
    }
    counts = "".join(f", {count:,} {what}" for what, count in facts.items() if count)
    late = f", with labels {result['delay']:,} rows late" if result["delay"] else ""
    speed = "" if "rivals" in result else f", at {result['rows_per_second']:,.0f} rows a second"
    subject = f"{result['task'].capitalize()} of {result['target']!r}{late}"
    return f"{subject}: {result['rows']:,} rows{counts}{speed}"


def table(result: dict[str, Any]) -> list[list[str]]:
    """The headings, then a row for each learner."""
    shown = {key: value for key, value in _MEASURES.items() if key in result}
    learners = {ONMOE: result, **result.get("rivals", {}), NO_CHANGE: result["no_change"]}
    return [["Learner", *(title for title, _ in shown.values())]] + [
        [name, *(_spell(measures.get(key), spec) for key, (_, spec) in shown.items())]
        for name, measures in learners.items()
    ]


def show(result: dict[str, Any], as_json: bool, file: IO[str]) -> None:
    if as_json:
        print(json.dumps(result), file=file)
        return
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    (first, *others), *body = table(result)
    grid = Table(
        first,
        *(Column(title, justify="right") for title in others),
        box=box.SIMPLE_HEAD,
        show_edge=False,
    )
    for row in body:
        grid.add_row(*row)
    print(printable(description(result)), end="\n\n", file=file)
    Console(file=file).print(grid)


def write_report(path: Path, result: dict[str, Any], session: Session) -> None:
    from onmoe.report import page

    assert session.history
    latest = [x for X, _ in session.history.latest for x in rows.dicts(X)]
    source = Path(result["source"]).name
    page.write(
        path, source, description(result), table(result), session.model, session.history, latest
    )
    terminal.say(f"the report is in {path}")
