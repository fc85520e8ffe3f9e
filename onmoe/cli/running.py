"""`onmoe run`: its options."""

from pathlib import Path
from typing import Annotated, Any

import typer

from onmoe.cli import options
from onmoe.cli.job import Job, Task
from onmoe.cli.options import option


def _output(help: str, metavar: str = "FILE", **settings: Any) -> Any:
    return option(help, panel="Output", metavar=metavar, **settings)


def run(
    source: options.Source,
    target: Annotated[
        str | None,
        option(
            "The label's column; by default target, label, class or the last.", metavar="COLUMN"
        ),
    ] = None,
    task: Annotated[
        Task | None,
        option("classification or regression; by default the labels decide.", metavar="NAME"),
    ] = None,
    seed: Annotated[int | None, option("The model's seed; 0 by default.")] = None,
    delay: Annotated[
        int | None, option("Learn each label this many rows late.", metavar="ROWS", min=0)
    ] = None,
    fast: Annotated[bool, option("Use the cheapest configuration.", "--fast")] = False,
    compare: Annotated[
        bool, option("Run river's forest and linear model too.", "--compare")
    ] = False,
    resume: Annotated[Path | None, option("Go on from a saved model.", metavar="FILE")] = None,
    from_start: Annotated[
        bool, option("With --resume, learn even rows that were read before.", "--from-start")
    ] = False,
    workers: Annotated[
        int | None,
        option("Learn the files apart in this many processes, and merge.", metavar="N", min=1),
    ] = None,
    scheduler: Annotated[
        str | None, option("The same, on a running Dask cluster.", metavar="ADDRESS")
    ] = None,
    json: options.Json = False,
    predictions: options.Predictions = None,
    format: options.Format = None,
    probabilities: options.Probabilities = False,
    intervals: options.Intervals = False,
    save: Annotated[Path | None, _output("Save the model, at checkpoints and at the end.")] = None,
    checkpoint: Annotated[
        float, _output("Seconds between checkpoints.", "SECONDS", min=0.01, max=1e6)
    ] = 10,
    report: Annotated[Path | None, _output("Write a report.", "FILE.html")] = None,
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
    """Predict each row of a source, score the prediction, then learn the row."""
    job = Job(**locals())
    if job.workers or job.scheduler:
        from onmoe.cli import cluster

        return cluster.run(job)
    from onmoe.cli.training import Training

    raise typer.Exit(Training(job).run())
