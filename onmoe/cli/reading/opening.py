"""Opening a source so that its columns are read as a saved model knows them."""

import functools
import os
from collections.abc import Callable, Iterable
from typing import Any

import streams
from onmoe.cli import terminal
from onmoe.cli.reading import remarks, rows
from onmoe.inputs.spelling import number_in
from onmoe.runtime.job import Estimator, notes_of
from onmoe.runtime.position import OLD_TIMES
from streams import Stream
from streams.readers.base import find


def is_live(source: str) -> bool:
    """Whether it is a pipe or the like, told without opening it."""
    return source == "-" or (
        os.path.exists(source) and not (os.path.isfile(source) or os.path.isdir(source))
    )


def open_source(
    source: str,
    target: str | None,
    model: Estimator | None,
    time: str | None = None,
    series: Iterable[str] | None = None,
    **reading: Any,
) -> Stream:
    """`time` and `series` are a new model's, and `reading` holds more for `streams.read`."""
    notes = notes_of(model)
    target = target or notes.get("target")
    # They may be in a table's index, which is read only on request.
    keys = [name for names in series or () for name in names.split(",")] + [time] * bool(time)
    types = dict.fromkeys(keys) | getattr(model, "columns", {}) | notes.get("types", {})
    types |= dict.fromkeys(notes.get("categorical", ()), "text")
    if target and (kind := _label_kind(getattr(model, "classes", []))):
        types[target] = kind
    reading["missing"] = [*notes.get("missing", ()), *reading.get("missing", ())]
    reading["id"] = reading.get("id") or notes.get("id")
    read = functools.partial(streams.read, source, target, ignore=notes.get("drop", ()), **reading)
    stream = read(types=types)
    if stream.live:
        return stream
    if "columns" in notes and "types" not in notes:
        return read(types=types | _as_first_released(stream, notes["columns"], read))
    if (clock := time and find(time, stream.columns)) and stream.types.get(clock) == "number":
        first = next(rows.ahead(stream), None)
        if first and all(map(_is_compact_date, first[:200].column(clock))):
            return read(types=types | {clock: "time"})
    return stream


def _is_compact_date(value: Any) -> bool:
    return isinstance(value, int | float) and 1900_01_01 <= value < 2100_01_01


def check_present(stream: Stream, named: Iterable[tuple[str, str | None]]) -> None:
    """Refuse a flag that names no feature's column."""
    for flag, name in named:
        if name is None or find(name, stream.columns):
            continue
        if stream.target and find(name, [stream.target]):
            raise ValueError(f"{name!r} cannot be both {flag} and the target; pass --target")
        problem = f"{stream.name} has no column {name!r} for {flag}"
        if not (stream.live and flag in ("--id", "--label-time")):
            raise ValueError(f"{problem}; it has {remarks.listed(stream.columns)}")
        terminal.say(f"{problem} so far")


def check_columns(stream: Stream) -> None:
    """Refuse a source that has nothing to learn, or nothing to learn it from."""
    if stream.id and stream.live and stream.is_target_guessed:
        raise ValueError("events on a pipe come without their label, so name it with --target")
    if stream.columns and stream.target is None:
        raise ValueError(f"{stream.name} holds only dates, so it has no column to predict")
    if not (stream.columns or stream.live):
        next(stream.batches(), None)  # The reader may know a better reason.
        raise ValueError(f"{stream.name} has no column but the target {stream.target!r}")


def _label_kind(classes: list[Any]) -> str | None:
    """The kind that makes a label 1 the class 1, or the class "1", whichever the model has."""
    texts = [label for label in classes if isinstance(label, str)]
    if len(texts) == len(classes):
        return "text" if texts else None
    return None if any(number_in(text) is not None for text in texts) else "number"


def _as_first_released(stream: Stream, known: list[str], read: Callable[..., Stream]) -> dict:
    """Release 0.1.0 took a table's index for a feature, and left times such as 2015-01 as text."""
    types = dict.fromkeys({*known} & {*stream.dropped}, "number")
    if times := {name: "text" for name, kind in stream.types.items() if kind == "time"}:
        first, _ = next(iter(read(types=times, skip_bad_rows=True)), ({}, None))
        texts = {name: first[name] for name in times if isinstance(first.get(name), str)}
        types |= {name: "text" for name, text in texts.items() if not OLD_TIMES.match(text)}
    return types
