"""Requests to predict, label and learn, from JSON to their replies.

A request does the same whether it is new or read back from the journal.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from onmoe.errors import LimitError, TooManyClasses
from onmoe.inputs import targets
from onmoe.inputs.spelling import number_in
from onmoe.runtime import answers
from onmoe.runtime.job import Job, notes_of
from onmoe.runtime.retries import fingerprint
from streams.readers.jsonl import flat

MOST_ITEMS = 10_000

Text = Annotated[str, Meta(min_length=1, max_length=1000)]
Id = Annotated[Text | int, Meta(description='Names an event. 7 and "7" are one id.')]
Row = Annotated[dict[str, Any], Meta(description="The features: numbers, text and ISO times.")]
Target = Annotated[Text | bool | int | float, Meta(description="A class, or a number.")]


class Predict(Struct, forbid_unknown_fields=True):
    """Predict a row. With an id, it waits for its label."""

    x: Row
    id: Id | None = None


class Label(Struct, forbid_unknown_fields=True):
    """Give its label to the event that was predicted under this id."""

    id: Id
    y: Target


class Learn(Struct, forbid_unknown_fields=True):
    """Learn a row at once. With an id, a retry is not learned again."""

    x: Row
    y: Target
    id: Id | None = None


class Prediction(Struct, omit_defaults=True):
    """A classifier adds probabilities, and a regressor its interval and any quantiles."""

    prediction: str | bool | int | float | None
    id: Id | None = None
    probabilities: dict[str, float] | None = None
    lower: float | None = None
    upper: float | None = None
    quantiles: dict[str, float] | None = None
    repeated: bool = False


class Receipt(Struct, omit_defaults=True):
    """`learned` is false for a retry, and for a label that no event waits for."""

    learned: bool
    id: Id | None = None


#: The journal knows a kind by its place here.
KINDS: tuple[Any, ...] = Predict, Label, Learn
_DECODERS = [
    msgspec.json.Decoder(kind | Annotated[list[kind], Meta(max_length=MOST_ITEMS)])  # type: ignore[valid-type]
    for kind in KINDS
]


class Refused(ValueError):
    """A request of which nothing was done."""


class Malformed(Refused):
    """A request that is not JSON."""


class Requests:
    """Does to a job what each request says."""

    def __init__(self, job: Job) -> None:
        self.job, self._engine, notes = job, job.engine, notes_of(job.model)
        self._doers: list[Callable[[list], list]] = [self._predict, self._label, self._learn]
        # What `onmoe run` left out of this model's rows.
        self._unused = {*notes.get("drop", ()), *map(notes.get, ("target", "id", "label_time"))}
        self._unused_within = tuple(f"{name}." for name in notes.get("drop", ()))
        self._missing = {*notes.get("missing", ()), *map(number_in, notes.get("missing", ()))}
        self._names: list[str] = []
        #: The items that it has been given, by kind, and the labels that no event waited for.
        self.counts = [0] * len(KINDS)
        self.unmatched = 0

    def reply(self, kind: int, request: bytes) -> Any:
        """Raises `Refused`, or `LimitError` if the model filled up on the way."""
        try:
            given = _DECODERS[kind].decode(request)
        except msgspec.ValidationError as error:
            raise Refused(str(error)) from None
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise Malformed(str(error)) from None
        except RecursionError:
            raise Malformed("JSON is nested too deeply") from None
        items = given if type(given) is list else [given]
        try:
            replies = self._doers[kind](items) if items else []
        except (TypeError, ValueError) as error:
            if type(error) is LimitError:
                raise
            raise Refused(_cause(error)) from None
        self.counts[kind] += len(items)
        return replies if type(given) is list else replies[0]

    def _row(self, x: dict[str, Any]) -> dict[str, Any]:
        x = flat(x)
        if self._missing or self._unused_within or not self._unused.isdisjoint(x):
            within, missing = self._unused_within, self._missing
            return {
                name: value
                for name, value in x.items()
                if not (name in self._unused or name.startswith(within) or value in missing)
            }
        return x

    def _check_all(self, items: list, check: Callable[[list], Any]) -> Any:
        """What `check` gives, before anything changes; or the first item that it refuses."""
        try:
            return check(items)
        except (TypeError, ValueError) as error:
            for place, item in enumerate(items if items[1:] else ()):
                with _at(place):
                    check([item])
            raise Refused(_cause(error)) from None

    def _predict(self, items: list[Predict]) -> list[Prediction]:
        job, marks = self.job, [_mark(item) for item in items]
        if len(items) == 1 and marks[0] not in job.retries:
            answer = job.predict_one(self._row(items[0].x), items[0].id)
            job.retries.add(filter(None, marks))
            return [self._prediction(items[0].id, *answer)]

        def check(some: list[Predict]) -> Any:
            return job.check([self._row(item.x) for item in some], ids=[item.id for item in some])

        checked, replies = self._check_all(items, check), [None] * len(items)
        repeats = [place for place, mark in enumerate(marks) if mark in job.retries]
        fresh = sorted({*range(len(items))} - {*repeats}) if repeats else range(len(items))
        if repeats:
            found = job.wanted.answer(self._engine, [checked.X[place] for place in repeats])
            self._fill(replies, items, repeats, found, repeated=True)
            checked = fresh and check([items[place] for place in fresh])
        if fresh:
            self._fill(replies, items, fresh, job.run(checked), repeated=False)
        job.retries.add(filter(None, marks))
        return replies  # type: ignore[return-value]

    def _fill(
        self, replies: list, items: list, places: Any, found: answers.Answers, repeated: bool
    ) -> None:
        details = found.probabilities if self._engine.is_classifier else found.quantiles
        rows = zip(places, found.results["prediction"].tolist(), details.tolist(), strict=True)
        for place, prediction, detail in rows:
            replies[place] = self._prediction(items[place].id, prediction, detail)
            replies[place].repeated = repeated

    def _prediction(self, id: Any, prediction: float, details: list[float]) -> Prediction:
        if not self._engine.is_classifier:
            quantiles = dict(zip(map(str, self.job.wanted.quantiles), details, strict=False))
            ends = min(details[-2], prediction), max(details[-1], prediction)
            return Prediction(prediction, id, None, *ends, quantiles or None)
        if prediction < 0:
            return Prediction(None, id, {})
        labels: list[Any] = self._engine.classes.labels
        if len(self._names) != len(labels):
            self._names = answers.class_names(labels, _as_json)
        return Prediction(labels[int(prediction)], id, dict(zip(self._names, details, strict=True)))

    def _check_targets(self, items: list[Label] | list[Learn]) -> None:
        if self._engine.is_classifier:
            self._engine.classes.check_room([item.y for item in items])
        else:
            for item in items:
                targets.number("target", item.y)

    def _label(self, items: list[Label]) -> list[Receipt]:
        if items[1:]:
            self._check_all(items, self._check_targets)
        return [Receipt(self._label_one(item), item.id) for item in items]

    def _label_one(self, item: Label) -> bool:
        job, mark = self.job, fingerprint(str(item.id), item.y)
        if mark in job.retries and not job.waits(item.id):  # Its id may have been used again.
            return False
        waited = job.label(item.id, item.y)
        job.retries.add([mark])
        self.unmatched += not waited
        return waited

    def _learn(self, items: list[Learn]) -> list[Receipt]:
        def check(some: list[Learn]) -> None:
            self._check_targets(some)
            self.job.check([self._row(item.x) for item in some], ids=[0] * len(some))

        if items[1:]:
            self._check_all(items, check)
        return [Receipt(self._learn_one(item), item.id) for item in items]

    def _learn_one(self, item: Learn) -> bool:
        job, mark, x = self.job, _mark(item), self._row(item.x)
        if mark in job.retries:
            return False
        if not (mark and job.model.n_pending and job.label(item.id, item.y)):
            job.learn_one(x, item.y)
        job.retries.add(filter(None, [mark]))
        return True


def _mark(item: Predict | Learn) -> int:
    """Its fingerprint, or 0 if it has no id."""
    return 0 if item.id is None else fingerprint(type(item) is Learn, str(item.id), item.x)


def _as_json(label: Any) -> str:
    return label if type(label) is str else msgspec.json.encode(label).decode()


def _cause(error: Exception) -> str:
    return error.problem if isinstance(error, TooManyClasses) else str(error)


@contextlib.contextmanager
def _at(place: int) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        raise Refused(f"{_cause(error)} - at `$[{place}]`") from None
