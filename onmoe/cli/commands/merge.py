"""`onmoe merge`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from onmoe.cli import terminal
from onmoe.cli.writing import outputs


def merge(
    models: Annotated[list[Path], typer.Argument(help="Saved models.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="Where to save the result.", metavar="FILE")
    ],
) -> None:
    """Merge models that were trained apart into one."""
    import onmoe
    from onmoe.estimators import check_mergeable
    from onmoe.runtime.answers import Wanted
    from onmoe.runtime.job import Job, notes_of
    from onmoe.runtime.store import Store

    if len(set(map(outputs.identity, models))) < len(models):
        raise ValueError("a model is named twice, so its rows would count twice")
    learners = [onmoe.load(path) for path in models]
    for path, learner in zip(models, learners, strict=True):
        check_mergeable(learner, str(path))
    notes = _joined([run for learner in learners if "target" in (run := notes_of(learner))])
    outputs.prepare({"--output": output}, models)
    terminal.compile_engine(learners[0])
    with Store(output) as store:
        merged = onmoe.merge(learners)
        merged.notes["run"] = notes
        store.save(Job(merged, Wanted()))
    terminal.say(f"the merged model of {merged.n_rows:,} rows is in {output}")


def _joined(runs: list[dict[str, Any]]) -> dict[str, Any]:
    """What later commands need to read a source. A merged model has no place in one."""
    from streams.readers.base import folded

    if not runs:
        return {}
    targets = sorted({run["target"] for run in runs})
    if len(set(map(folded, targets))) > 1:
        raise ValueError(f"the models predict different columns: {', '.join(map(repr, targets))}")
    columns = {name for run in runs for name in run["columns"]}
    dropped = {name for run in runs for name in run["drop"]} - columns
    joined: dict[str, Any] = {
        "target": targets[0],
        "columns": sorted(columns),
        "drop": sorted(dropped),
    }
    for key in "id", "label_time":
        joined[key] = next((run[key] for run in runs if run.get(key)), None)
    for key in "categorical", "missing":
        joined[key] = sorted({item for run in runs for item in run.get(key, ())})
    # Text keeps a value as it was typed, so it wins where the models disagree.
    kinds = [pair for run in runs for pair in run.get("types", {}).items()]
    return joined | {"types": dict(sorted(kinds, key=lambda pair: pair[1] == "text"))}
