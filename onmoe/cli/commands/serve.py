"""`onmoe serve`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from onmoe.cli import options, terminal
from onmoe.cli.options import Learning, Output, option
from onmoe.extras import need

TOKEN = "ONMOE_TOKEN"  # Not an option, since every user of a machine can read a command line.


def serve(
    model: Annotated[Path, typer.Argument(help="The model's file, to make or to go on from.")],
    learning: Learning,
    categorical: options.Categorical = None,
    quantiles: options.Quantiles = None,
    host: Annotated[
        str, option(f"The address to listen on. Any but loopback needs ${TOKEN}.", "ADDRESS")
    ] = "127.0.0.1",
    port: Annotated[int, option("The port; 0 takes a free one.", "N", min=0, max=65535)] = 8000,
    checkpoint: options.Checkpoint = 10,
) -> None:
    """Predict and learn over HTTP. What it has acknowledged outlives a kill."""
    for module in "starlette", "uvicorn", "httptools", "prometheus_client":
        need(module, "serve")
    from onmoe.cli import models
    from onmoe.cli.writing import outputs
    from onmoe.runtime.answers import Wanted
    from onmoe.runtime.job import Job, task_of
    from onmoe.runtime.store import Store
    from onmoe.serve import server
    from onmoe.serve.service import Service

    token = os.environ.get(TOKEN) or None
    if not (learning.task or model.exists()):
        raise ValueError(f"there is no model {model} yet; pass --task to make one")
    outputs.prepare({"MODEL": model}, [])
    with Store(model) as store, server.listen(host, port, token, f"${TOKEN}") as listener:
        if learner := terminal.recover(store):
            models.check_agrees(learning, categorical, learner, model)
        else:
            learner = models.new_model(learning, learning.task, models.names_in(categorical))
            terminal.compile_engine(learner)
        task = task_of(learner)
        job = Job(
            learner, Wanted.everything(task, Output(quantiles=quantiles).wanted(task).quantiles)
        )
        server.run(Service(job, store, checkpoint, terminal.say), listener, token)
    terminal.say(f"stopped; the model is saved in {model}")
