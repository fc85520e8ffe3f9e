"""`onmoe predict`."""

import contextlib
import sys
from typing import Annotated, Any

from onmoe.cli import options, outputs, terminal
from onmoe.cli.job import check_margins

_ROWS_AT_ONCE = 4096


def predict(
    model: options.ModelFile,
    source: options.Source,
    target: Annotated[
        str | None,
        options.option(
            "The label's column, to leave out; by default the model's.", metavar="COLUMN"
        ),
    ] = None,
    predictions: options.Predictions = None,
    format: options.Format = None,
    probabilities: options.Probabilities = False,
    intervals: options.Intervals = False,
    drop: options.Drop = None,
    skip_bad_rows: options.SkipBadRows = False,
    header: options.Header = None,
    day_first: options.DayFirst = None,
    decimal: options.Decimal = None,
    folder: options.Folder = None,
) -> None:
    """Predict each row of a source with a saved model, which learns nothing."""
    import onmoe
    import streams
    from onmoe.cli import rows
    from onmoe.cli.predictions import Writer, columns
    from onmoe.cli.session import task_of

    learner = onmoe.load(model)
    check_margins(task_of(learner), probabilities, intervals)
    notes = learner.notes.get("run", {})
    stream = streams.read(
        source,
        target or notes.get("target"),
        [*(drop or ()), *notes.get("drop", ())],
        labelled=False,
        skip_bad_rows=skip_bad_rows,
        header=header,
        day_first=day_first,
        decimal=decimal,
        folder=folder,
    )
    outputs.prepare({"--predictions": predictions}, [model, *stream.files])
    terminal.compile_engine()
    writer, done = Writer(predictions or "-", format, stream.live), 0
    show = not (writer.to_stdout and sys.stdout.isatty())
    with contextlib.closing(writer), terminal.progress(stream.n_rows, show) as update:
        for X, y in rows.cut(rows.named_as(notes.get("columns", ()), stream), _ROWS_AT_ONCE):
            table = {"row": range(done + 1, done + 1 + len(y))}
            found = columns(learner, learner.trace(X), intervals)
            if probabilities and isinstance(learner, onmoe.MoEClassifier):
                shares = _columns_of(learner.predict_proba_many(X))
                found |= dict(zip(_titles(learner.classes), shares, strict=True))
            writer.write(table | found)
            update(done := done + len(y), "")
    if stream.skipped:
        terminal.say(f"bad rows skipped: {stream.skipped:,}")


def _titles(classes: list) -> list[str]:
    """Column names that stay apart even for the classes 1 and "1"."""
    spell = str if len(set(map(str, classes))) == len(classes) else repr
    return [f"p({spell(label)})" for label in classes]


def _columns_of(shares: Any) -> list[list[float]]:
    """A table's probabilities come as a table, and those of dicts as an array."""
    return (
        [c.to_pylist() for c in shares.columns] if hasattr(shares, "columns") else shares.T.tolist()
    )
