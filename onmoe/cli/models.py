"""From a command's options to a new model, or to a saved one that agrees with them."""

import contextlib
import datetime
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from onmoe import MoEClassifier, MoERegressor
from onmoe.cli.options import Learning
from onmoe.inputs.durations import seconds_in
from onmoe.runtime.job import Estimator, notes_of, task_of
from streams.readers.base import find, folded


def names_in(given: Sequence[str] | None, columns: Sequence[str] = ()) -> list[str]:
    """Names that may be joined by commas, in the source's own spelling where it has them."""
    parts = ([text] if find(text, columns) else text.split(",") for text in given or ())
    return [find(name, columns) or name for part in parts for name in part]


def label_in(text: str | None) -> Any:
    """As JSON reads it, so that 0 is a number and false a bool; else the text itself."""
    with contextlib.suppress(TypeError, ValueError):
        value = json.loads(text.lower() if text in ("True", "False") else text)  # type: ignore[arg-type]
        return value if isinstance(value, int | float | str) else text
    return text


def new_model(
    options: Learning, task: str | None, categorical: Sequence[str], columns: Sequence[str] = ()
) -> Estimator:
    needs_time = {"--series": options.series, "--timeout": options.timeout}
    needs_time[f"--delay {options.delay}"] = options.delay if type(options.delay) is str else None
    for name in (name for name, value in needs_time.items() if value and not options.time):
        raise ValueError(f"{name} needs --time, the column that is the clock")
    silence = label_in(options.timeout_label)
    if silence is not None and not options.timeout:
        raise ValueError("--timeout-label needs --timeout, how long an event may wait")
    if task == "regression" and isinstance(silence, str):
        raise ValueError(f"--timeout-label must be a number for regression, not {silence!r}")
    time = options.time and (find(options.time, columns) or options.time)
    kind: Any = MoEClassifier if task == "classification" else MoERegressor
    return (kind.fast if options.fast else kind)(  # type: ignore[no-any-return]
        seed=options.seed or 0,
        delay=options.delay or 0,
        time=time,
        series=names_in(options.series, columns) or None,
        timeout=options.timeout,
        timeout_label=silence,
        categorical=[name for name in categorical if name != time] or None,
    )


def check_agrees(
    options: Learning, categorical: Sequence[str] | None, model: Estimator, path: Path
) -> None:
    """A saved model keeps its parameters."""
    settings = model.engine.settings
    series, names = (
        list(map(str, c)) for c in (settings.series_columns, settings.categorical_columns)
    )
    given = vars(options) | {"series": names_in(options.series, series) or None}
    given["timeout_label"] = label_in(options.timeout_label)
    saved = vars(settings) | {"task": task_of(model), "series": series or None}
    for name in "task", "seed", "time", "delay", "series", "timeout", "timeout_label":
        if given[name] is not None and _meaning(name, given[name]) != _meaning(name, saved[name]):
            flag, kept = name.replace("_", "-"), "none" if saved[name] is None else saved[name]
            raise ValueError(f"--{flag} cannot change for a saved model: {path} has {kept}")
    if options.fast and model.memory:
        raise ValueError(f"--fast cannot change for a saved model: {path} was made without it")
    names += map(str, [settings.time, notes_of(model).get("id")])
    if added := set(names_in(categorical, names)) - set(names):
        raise ValueError(
            f"--categorical cannot change for a saved model: {path} lacks {min(added)}"
        )


def _meaning(name: str, value: Any) -> Any:
    """The same for two spellings of one value."""
    if name in ("delay", "timeout") and isinstance(value, str | datetime.timedelta):
        return "seconds", seconds_in(name, value)
    if name == "timeout_label" and value is not None:
        return label_in(str(value))
    return folded(str(value)) if name == "time" else value
