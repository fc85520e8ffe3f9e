"""`onmoe predict`."""

import contextlib
from typing import Annotated

from onmoe.cli import options, outputs, terminal
from onmoe.cli.job import check_margins, reading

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
    encoding: options.Encoding = "utf-8",
    missing: options.Missing = None,
    categorical: options.Categorical = None,
    sheet: options.Sheet = None,
    folder: options.Folder = None,
) -> None:
    """Predict each row of a source with a saved model, which learns nothing."""
    how = reading(locals())
    import onmoe
    from onmoe.cli import rows
    from onmoe.cli.opening import open_source
    from onmoe.cli.predictions import Writer, columns, probability_columns
    from onmoe.cli.resuming import known_columns
    from onmoe.cli.session import task_of

    learner = onmoe.load(model)
    check_margins(task_of(learner), probabilities, intervals)
    if source == "-":
        terminal.compile_engine()
    stream = open_source(source, target, learner, labelled=False, **how)
    outputs.prepare({"--predictions": predictions}, [model, *stream.files])
    terminal.compile_engine()
    writer, done = Writer(predictions or "-", format, stream.live), 0
    batches = rows.cut(rows.named_as(known_columns(learner), stream), _ROWS_AT_ONCE)
    with contextlib.closing(writer), terminal.progress(stream.n_rows, writer.to_stdout) as update:
        for X, y in batches:
            table = {"row": range(done + 1, done + 1 + len(y))}
            found = columns(learner, learner.trace(X), intervals)
            if probabilities and isinstance(learner, onmoe.MoEClassifier):
                found |= probability_columns(learner, X)
            writer.write(table | found)
            update(done := done + len(y), "")
    if stream.skipped:
        terminal.say(f"bad rows skipped: {stream.skipped:,}")
