"""`onmoe predict` at work."""

import contextlib
from pathlib import Path

import numpy as np
import pyarrow as pa

import onmoe
from onmoe.cli import terminal
from onmoe.cli.options import Output, Reading
from onmoe.cli.reading import opening, remarks, rows
from onmoe.cli.writing import outputs, predictions
from onmoe.model.runs import Answers
from onmoe.runtime.job import notes_of, task_of
from onmoe.runtime.lines import Lines, cut, refusal, skip_remark, without

_ROWS_AT_ONCE = 4096


def predict_all(
    path: Path,
    source: str,
    target: str | None,
    reading: Reading,
    output: Output,
    probabilities: bool,
) -> None:
    model = onmoe.load(path)
    engine, wanted = model.engine, output.wanted(task_of(model), probabilities)
    terminal.compile_engine(model)
    stream = opening.open_source(source, target, model, labelled=False, **reading.arguments)
    opening.check_present(stream, [("--id", reading.id)])
    outputs.prepare({"--predictions": output.predictions}, [path, *stream.files])
    writer = predictions.Writer(output.predictions or "-", output.format, stream.live)
    unused, skipped = (stream.id, notes_of(model).get("label_time")), 0

    def answer(lines: Lines) -> Answers:
        return wanted.answer(engine, without(lines.X, unused))

    def write(lines: Lines) -> None:
        """If the rows are refused, halve them until a bad one is alone."""
        nonlocal skipped
        try:
            found = answer(lines)
        except (TypeError, ValueError) as error:
            answer(lines[:0])  # It raises if the fault is the columns', and no row's.
            if half := len(lines) // 2:
                write(lines[:half])
                write(lines[half:])
            elif not reading.skip_bad_rows:
                raise refusal(stream.name, lines.numbers[0], error) from None
            elif (skipped := skipped + 1) <= remarks.MOST_SKIPS:
                terminal.say(skip_remark(lines.numbers[0], error))
        else:
            writer.write(predictions.keys(lines, stream, model) | wanted.columns(engine, found))

    with contextlib.closing(writer), terminal.progress(stream.n_rows, writer.to_stdout) as update:
        for lines in cut(rows.read(stream, model), _ROWS_AT_ONCE):
            write(lines)
            update(lines.numbers[-1], str)
        # Even without a good row, the file must not keep an earlier run's predictions.
        write(Lines([], pa.nulls(0), np.zeros(0, int)))
    for remark in stream.remarks:
        terminal.say(remark)
    if skipped := skipped + stream.skipped:
        terminal.say(f"bad rows skipped: {skipped:,}")
