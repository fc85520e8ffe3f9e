"""Opening a source so that its columns are read as a saved model knows them."""

import functools
from collections.abc import Callable
from typing import Any

import streams
from onmoe.cli.position import OLD_TIMES
from onmoe.cli.resuming import notes_of
from onmoe.cli.session import Model
from onmoe.inputs.spelling import number_in
from streams import Stream


def open_source(source: str, target: str | None, model: Model | None, **reading: Any) -> Stream:
    """`reading` holds more arguments for `streams.read`."""
    notes = notes_of(model)
    target = target or notes.get("target")
    types = {**getattr(model, "columns", {}), **notes.get("types", {})}
    types |= dict.fromkeys(notes.get("categorical", ()), "text")
    if target and (kind := _label_kind(getattr(model, "classes", []))):
        types[target] = kind
    reading["missing"] = [*notes.get("missing", ()), *reading.get("missing", ())]
    read = functools.partial(streams.read, source, target, ignore=notes.get("drop", ()), **reading)
    stream = read(types=types)
    if notes and "types" not in notes and not stream.live:
        return read(types=types | _as_first_released(stream, notes["columns"], read))
    return stream


def check_columns(stream: Stream) -> None:
    """Refuse a source that has nothing to learn, or nothing to learn it from."""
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
