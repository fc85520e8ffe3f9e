"""`onmoe predict`."""

import contextlib
from typing import Annotated

from onmoe.cli import options, terminal
from onmoe.cli.options import Output, Reading

_ROWS_AT_ONCE = 4096


def predict(
    model: options.ModelFile,
    source: options.Source,
    reading: Reading,
    output: Output,
    target: Annotated[
        str | None,
        options.option("The label's column, to leave out; by default the model's.", "COLUMN"),
    ] = None,
    probabilities: options.Probabilities = False,
) -> None:
    """Predict each row of a source with a saved model, which learns nothing."""
    import onmoe
    from onmoe.cli.reading import opening, rows
    from onmoe.cli.writing import outputs, predictions
    from onmoe.runtime.job import notes_of, task_of
    from onmoe.runtime.lines import cut, without

    learner = onmoe.load(model)
    engine, wanted = learner.engine, output.wanted(task_of(learner), probabilities)
    terminal.compile_engine(learner)
    stream = opening.open_source(source, target, learner, labelled=False, **reading.arguments)
    opening.check_present(stream, [("--id", reading.id)])
    outputs.prepare({"--predictions": output.predictions}, [model, *stream.files])
    writer = predictions.Writer(output.predictions or "-", output.format, stream.live)
    unused = stream.id, notes_of(learner).get("label_time")
    with contextlib.closing(writer), terminal.progress(stream.n_rows, writer.to_stdout) as update:
        for lines in cut(rows.read(stream, learner), _ROWS_AT_ONCE):
            answers = wanted.answer(engine, without(lines.X, unused))
            writer.write(predictions.keys(lines, stream, learner) | wanted.columns(engine, answers))
            update(lines.numbers[-1], str)
    if stream.skipped:
        terminal.say(f"bad rows skipped: {stream.skipped:,}")
