"""What a run keeps in its model's notes, and how a later run goes on from them."""

from collections.abc import Iterator
from typing import Any

from onmoe.cli import terminal
from onmoe.cli.commands.run import Run
from onmoe.cli.reading.rows import MOST_COLUMNS
from onmoe.cli.writing.predictions import Writer
from onmoe.runtime.feed import Feed
from onmoe.runtime.job import Estimator, notes_of
from onmoe.runtime.lines import Lines
from onmoe.runtime.position import Position
from streams import Stream


def source_notes(model: Estimator, stream: Stream, label_time: str | None) -> dict[str, Any]:
    """What later commands need to read a source as this one was read."""
    notes = notes_of(model)
    label_time = label_time or notes.get("label_time")
    unused = {*stream.dropped, stream.id, label_time}
    known = notes.get("columns") or stream.columns
    columns = [name for name in known if name not in unused][:MOST_COLUMNS]
    types = notes.get("types", {}) | stream.types
    categorical = {*notes.get("categorical", ()), *stream.categorical}
    return {
        "source": stream.name,
        "target": stream.target,
        "id": stream.id,
        "label_time": label_time,
        "columns": columns,
        "drop": sorted(set(stream.dropped)),
        "types": {name: types[name] for name in columns if name in types},
        "categorical": [name for name in columns if name in categorical],
        "missing": sorted(set(stream.missing)),
    }


def resume(
    run: Run, feed: Feed, stream: Stream, batches: Iterator[Lines], writer: Writer | None
) -> Iterator[Lines]:
    """Put the feed and the writer back where they were; return the batches that are left."""
    model = feed.job.model
    notes, is_same = notes_of(model), False
    if notes.get("target") in stream.columns:
        raise ValueError(f"the saved model predicts {notes['target']!r}, not {stream.target!r}")
    # A sensor may well send today what it sent yesterday, so a pipe is new unless we are told.
    if "position" in notes and (run.same_source if stream.live else not run.from_start):
        if notes["source"] == stream.name:
            _check_read_alike(notes, stream)
        is_same, batches = (position := Position(**notes["position"])).recognise(batches)
    if not is_same:
        may_repeat = stream.live and not (stream.id or run.same_source)
        advice = "; if it repeats the last one, pass --same-source" * may_repeat
        terminal.say(f"going on with a new source, after {model.n_rows:,} rows learned{advice}")
        feed.job.restart_scores()
        return batches
    if writer:
        writer.go_on_from(notes["predictions"])
    read = position.rows + position.is_open
    terminal.say(f"this is the source that was being read; going on after row {read:,}")
    feed.position = position
    return position.skip(batches, stream.name)


def _check_read_alike(notes: dict[str, Any], stream: Stream) -> None:
    """With a column or a value less, the source would look new and be learned twice."""
    if dropped := {*notes["columns"]} & {*stream.dropped}:
        raise ValueError(f"the model uses {min(dropped)!r}; dropping it needs --from-start")
    if added := {*stream.missing} - {*notes.get("missing", ())}:
        raise ValueError(f"the model read {min(added)} as a value; --missing needs --from-start")
