"""`onmoe run`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from onmoe.cli import options
from onmoe.cli.options import Learning, Output, Reading, flag, option


@dataclass
class Run:
    """The options that only this command has."""

    source: options.Source
    target: options.Target = None
    label_time: Annotated[
        str | None, option("The column of the times when labels were known.", "COLUMN", "Reading")
    ] = None
    compare: Annotated[bool, flag("Run river's forest and linear model too.", "--compare")] = False
    json: options.Json = False
    resume: Annotated[Path | None, option("Go on from a saved model.", "FILE", "Resuming")] = None
    from_start: Annotated[
        bool, flag("Learn even a file's rows that were read before.", "--from-start", "Resuming")
    ] = False
    same_source: Annotated[
        bool, flag("The pipe repeats the rows that were read before.", "--same-source", "Resuming")
    ] = False
    fresh: Annotated[
        bool, flag("On a pipe, replace the model of --save with a new one.", "--fresh", "Resuming")
    ] = False
    workers: Annotated[
        int | None, option("Learn the files apart in this many processes, and merge.", "N", min=1)
    ] = None
    scheduler: Annotated[str | None, option("The same, on a running Dask cluster.", "ADDRESS")] = (
        None
    )
    save: Annotated[
        Path | None, option("Save the model, at checkpoints and at the end.", "FILE", "Output")
    ] = None
    checkpoint: options.Checkpoint = 10
    report: Annotated[Path | None, option("Write a report.", "FILE.html", "Output")] = None
    probabilities: options.Probabilities = False


def run(own: Run, learning: Learning, reading: Reading, output: Output) -> None:
    """Predict each row of a source, score the prediction, then learn the row."""
    if own.workers or own.scheduler:
        from onmoe.cli.training import cluster

        return cluster.run(own, learning, reading, output)
    from onmoe.cli.training.training import train

    raise typer.Exit(train(own, learning, reading, output))
