"""`onmoe forecast`."""

import contextlib
from typing import Annotated

from onmoe.cli import options, terminal
from onmoe.cli.options import Output

_ROWS_AT_ONCE = 1 << 16


def forecast(
    model: options.ModelFile,
    steps: Annotated[int, options.option("How many steps to look ahead.", "N", min=1)],
    output: Output,
) -> None:
    """Write the next steps of every series that a saved regressor has learned."""
    import numpy as np

    import onmoe
    from onmoe.cli.writing import outputs, predictions
    from onmoe.model import forecasting
    from onmoe.runtime.answers import Answers
    from onmoe.runtime.clock import Clock
    from onmoe.runtime.lines import as_names

    learner = onmoe.load(model)
    engine, wanted = learner.engine, output.wanted("regression")
    if engine.is_classifier or learner.time is None:
        raise ValueError(
            f"{model} cannot forecast: that takes a regressor that was run with --time"
        )
    if not learner.series and (learner.timeout or engine.settings.delay_rows):
        cause = "a --timeout" if learner.timeout else "a --delay in rows, not one such as 7d"
        raise ValueError(f"{model} cannot forecast: it was run with {cause}")
    if not Clock(engine).step:
        hint = "; if several rows share a time, run it with --series" * (not learner.series)
        raise ValueError(f"{model} cannot forecast: its rows came at no regular step{hint}")
    outputs.prepare({"--predictions": output.predictions}, [model])
    terminal.compile_engine(learner)
    keys, answers = forecasting.forecast(engine, steps, wanted.levels(engine))
    times = keys[learner.time]
    if times.dtype.kind == "M" and np.array_equal(days := times.astype("M8[D]"), times):
        keys[learner.time] = days
    with contextlib.closing(
        predictions.Writer(output.predictions or "-", output.format, False)
    ) as writer:
        for start in range(0, len(times), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            part = Answers(*(array[rows] for array in vars(answers).values()))
            table = {
                predictions.heading(name): as_names(column[rows].tolist())
                for name, column in keys.items()
            }
            writer.write(table | wanted.columns(engine, part))
