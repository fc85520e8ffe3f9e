"""What a run keeps in its model's notes, and how a later run goes on from them."""

from collections.abc import Iterator
from typing import Any

from onmoe.cli import rows, terminal
from onmoe.cli.job import Job
from onmoe.cli.position import Position
from onmoe.cli.predictions import Writer
from onmoe.cli.scores import Scores
from onmoe.cli.session import Model, Session
from streams import Stream
from streams.stream import Batch


def notes_of(model: Model | None) -> dict[str, Any]:
    """Empty for a model that the command line has not trained."""
    return model.notes.get("run", {}) if model else {}


def known_columns(model: Model) -> list[str]:
    """The model's first columns."""
    known = notes_of(model).get("columns") or getattr(model, "columns", ())
    return [*map(str, known)][: rows.MOST_COLUMNS]


def source_notes(model: Model, stream: Stream) -> dict[str, Any]:
    notes = notes_of(model)
    known = notes.get("columns", stream.columns)
    columns = [name for name in known if name not in stream.dropped][: rows.MOST_COLUMNS]
    types = notes.get("types", {}) | stream.types
    categorical = {*notes.get("categorical", ()), *stream.categorical}
    return {
        "source": stream.name,
        "target": stream.target,
        "columns": columns,
        "drop": sorted(set(stream.dropped)),
        "types": {name: types[name] for name in columns if name in types},
        "categorical": [name for name in columns if name in categorical],
        "missing": sorted(set(stream.missing)),
    }


def take_notes(session: Session, stream: Stream, writer: Writer | None) -> None:
    session.model.notes["run"] = source_notes(session.model, stream) | {
        "position": vars(session.position),
        "scores": vars(session.scores),
        "predictions": writer and writer.mark(),
    }


def resume(job: Job, session: Session, stream: Stream, writer: Writer | None) -> Iterator[Batch]:
    """Put the session and the writer back where they were; return the batches that are left."""
    notes = notes_of(session.model)
    if notes.get("target") in stream.columns:
        raise ValueError(f"{job.resume} predicts {notes['target']!r}, not {stream.target!r}")
    batches = rows.named_as(known_columns(session.model), stream)
    if "position" not in notes:
        return batches
    # With a column or a value less, the source would look new and be learned twice.
    if notes["source"] == stream.name and not job.from_start:
        if dropped := {*notes["columns"]} & {*stream.dropped}:
            raise ValueError(f"the model uses {min(dropped)!r}; dropping it needs --from-start")
        if added := {*stream.missing} - {*notes.get("missing", ())}:
            raise ValueError(
                f"the model read {min(added)} as a value; --missing needs --from-start"
            )
    position, scores, is_same = Position(**notes["position"]), Scores(**notes["scores"]), False
    if not job.from_start:
        is_same, batches = position.recognise(batches)
    if writer and (is_same or stream.live):
        writer.go_on_from(notes["predictions"], keep_later_rows=not is_same)
    if not is_same:
        terminal.say(f"going on with a new source, after {session.model.n_rows:,} rows learned")
        session.scores.latest = scores.latest
        return batches
    terminal.say(f"this is the source that was being read; going on after row {position.rows:,}")
    session.position, session.scores = position, scores
    return position.skip(batches, stream.name)
