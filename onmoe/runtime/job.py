"""A model at work: everything that it serves is scored when its label is known."""

import dataclasses
import math
import time
from collections.abc import Hashable
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from onmoe import MoEClassifier, MoERegressor
from onmoe.core import step
from onmoe.core.batch import RESULT
from onmoe.inputs import batches, targets, values
from onmoe.model import runs
from onmoe.model.runs import Answers
from onmoe.runtime import answers, lines
from onmoe.runtime.answers import Wanted
from onmoe.runtime.clock import Clock
from onmoe.runtime.retries import Retries
from onmoe.runtime.scoring import entries
from onmoe.runtime.scoring.entries import ENTRY, UNASSESSED
from onmoe.runtime.scoring.history import History
from onmoe.runtime.scoring.scorer import Scorer
from onmoe.runtime.scoring.scores import Scores

Estimator = MoEClassifier | MoERegressor
Task = Literal["classification", "regression"]

# Novelty costs extra. Only this share of batches' rows gets it, in batches of at most so many,
# and a single row only so many seconds after the last.
ASSESSED_SHARE, MOST_ASSESSED, ASSESSED_EVERY = 1 / 16, 1024, 0.1


def task_of(model: Estimator) -> Task:
    return "classification" if isinstance(model, MoEClassifier) else "regression"


def notes_of(model: Estimator | None) -> dict[str, Any]:
    """What the commands keep in a model. Empty for one that they have not trained."""
    return model.notes.get("run", {}) if model else {}


def scores_of(model: Estimator) -> Scores:
    """As they were when the model was saved."""
    notes = notes_of(model)
    rows = {"rows": notes.get("position", {}).get("rows", 0)}  # Release 0.1.0 had only this count.
    return Scores(model.engine, rows | notes.get("scores", {}))


@dataclasses.dataclass
class Checked:
    """Rows that the model will take, with their labels and times if they have any."""

    X: pa.Table | list[dict]
    work: runs.Job
    y: pa.Array | None
    times: np.ndarray


class Job:
    """A model with its scores, and what it needs to know a retry. It goes on from the notes."""

    def __init__(self, model: Estimator, wanted: Wanted) -> None:
        self.model, self.engine, self.task = model, model.engine, task_of(model)
        self.wanted, self.clock = wanted, Clock(model.engine)
        state = notes_of(model).pop("state", {})
        self.scorer = Scorer(self.engine, scores_of(model), state.get("scorer", {}))
        if latest := notes_of(model).get("scores", {}).get("latest"):
            self.scorer.repeat(latest)
        self.retries = Retries(state.get("retries"))
        #: The time that batches have spent in the model.
        self.seconds = 0.0
        self._levels, self._series = wanted.levels(self.engine), self.engine.settings.series_columns
        self._assessable, self._assesses_all = float(MOST_ASSESSED), False
        self._assess_at = 0.0

    def record(self, every_row: bool) -> None:
        """Keep a history for a report, with the novelty and the expert of every row or a sample."""
        self.scorer.history, self._assesses_all = History(self.scores.rows), every_row
        self.wanted = dataclasses.replace(self.wanted, intervals=self.task == "regression")
        self._levels = self.wanted.levels(self.engine)

    def compare(self) -> None:
        """Run river's learners too."""
        from onmoe.runtime.scoring import rivals

        self.scorer.rivals = rivals.build(self.engine.is_classifier, self.model.seed)

    def restart_scores(self) -> None:
        """Events go on waiting, and the baselines keep what they know."""
        self.scorer.settle()
        self.scorer.scores = Scores(self.engine, {})
        self.scorer.history = self.scorer.history and History(0)

    @property
    def scores(self) -> Scores:
        self.scorer.settle()
        return self.scorer.scores

    def take_notes(self) -> None:
        """Put in the model's notes all that another job needs to go on from it."""
        notes = self.model.notes.setdefault("run", {})
        notes["state"] = {"scorer": self.scorer.saved(), "retries": self.retries.saved()}
        notes["scores"] = self.scores.saved()

    def save(self, path: Any) -> None:
        self.take_notes()
        try:
            self.model.save(path)
        finally:
            del notes_of(self.model)["state"]  # It may be large.

    def check(self, X: Any, y: Any = None, label_times: Any = None, ids: Any = None) -> Checked:
        """Refuse rows, or make them ready for `run`. Nothing changes yet.

        A row with a label, which is not null in the Arrow array `y`, is replayed and has no id.
        """
        rows, times = batches.read(X, self.engine.reader), np.zeros(len(X))
        has_labels = y is not None and y.null_count < len(y)
        is_replay = has_labels or (y is not None and (ids is None or None in ids))
        if self.clock.column is not None:
            occurs = True if is_replay else np.array([id is not None for id in ids or [None]])
            times = self._check_times(rows, np.broadcast_to(occurs, len(X)))
        if not has_labels:
            mode, zeros = step.REPLAY if is_replay else step.PREDICT, np.zeros(len(X))
            work = runs.prepare(self.engine, rows, mode, zeros, zeros, ids=ids)
            return Checked(X, work, None, times)
        weights = y.is_valid().to_numpy(zero_copy_only=False)
        if label_times is not None:
            self._check_label_times(label_times, times, weights)
        filled = pa.chunked_array([y.fill_null(y.drop_null()[0])])
        work = runs.prepare(self.engine, rows, step.REPLAY, filled, weights, label_times, ids)
        return Checked(X, work, y, times)

    def _check_times(self, rows: batches.Rows, occurs: np.ndarray) -> np.ndarray:
        """The times of the rows that move the clock, and NaN for the others."""
        times = np.where(occurs, self.clock.times_of(rows), math.nan)
        needed = times[occurs][: None if self._series else int(not self.clock.is_set)]
        if np.isnan(needed).any():
            raise ValueError(
                f"{self.clock.column!r} is the clock, and has no date, time or seconds"
            )
        return times

    def _check_label_times(self, label_times: Any, times: np.ndarray, weights: np.ndarray) -> None:
        due = targets.label_times_of(label_times, len(times))
        if (due < times).any():
            raise ValueError("the label's time is before the row's own")
        if self.model.timeout is None and np.isnan(due[weights > 0]).any():
            raise ValueError("the label has no time, so it would never be learned")

    def run(self, checked: Checked) -> Answers:
        """Predict each row. One with a label is learned when due, and one with an id waits."""
        work, n = checked.work, len(checked.times)
        is_assessed = self._assesses_all or self._may_assess(n)
        work.mode |= step.ASSESS * is_assessed
        first = np.nanmin(checked.times, initial=math.inf)
        before, began = self.clock.now if self.clock.is_set else first, time.perf_counter()
        found = self.wanted.run(self.engine, work)
        self.seconds += time.perf_counter() - began

        new, X = self._entries(checked, found, is_assessed), checked.X
        rows = lines.dicts(X) if self.scorer.rivals else []
        if work.order is not None:
            new, rows = new.take(work.order), [rows[i] for i in work.order] if rows else []
        new["clock"] = self.clock.readings(new["clock"], before)
        if checked.y is not None and "label_times" not in work.inputs:
            new["due"] += new["clock"]
        if is_assessed and self.scorer.history:
            self.scorer.history.keep_latest(X, found.results["expert"])
        self.scorer.add(new, rows)
        return found

    def _may_assess(self, n_rows: int) -> bool:
        self._assessable = min(self._assessable + n_rows * ASSESSED_SHARE, MOST_ASSESSED)
        if n_rows > self._assessable:
            return False
        self._assessable -= n_rows
        return True

    def _entries(self, checked: Checked, found: Answers, is_assessed: bool) -> np.ndarray:
        """In the rows' order, with their own times for the clock, and a delay for `due`."""
        new, inputs = np.empty(len(checked.times), ENTRY), checked.work.inputs
        new["clock"], new["key"] = checked.times, inputs.get("ids", 0)
        new["series"] = entries.series_keys(checked.X, self._series)
        new["prediction"], new["probability"] = (
            found.results["prediction"],
            found.results["probability"],
        )
        new["lower"], new["upper"] = (
            answers.interval(found) if self.wanted.intervals else [math.nan] * 2
        )
        for name, nothing in zip(("novelty", "expert", "concept"), UNASSESSED, strict=True):
            new[name] = found.results[name] if is_assessed else nothing
        new["truth"] = new["due"] = math.nan
        if checked.y is not None:
            new["truth"], due = self._truths(checked.y), self.clock.delay
            if "label_times" in inputs:
                due = np.nan_to_num(inputs["label_times"], nan=math.inf) + self.clock.shift
            new["due"] = np.where(inputs["weights"] > 0, due, math.nan)
        return new

    def _truths(self, y: pa.Array) -> np.ndarray:
        if not self.engine.is_classifier:
            return y.to_numpy(zero_copy_only=False).astype(float)
        encoded, codes = y.dictionary_encode(null_encoding="encode"), self.engine.classes.codes
        # A label that never arrives may be no class of the model's.
        known = [
            math.nan if label is None else codes.get(label, len(codes))
            for label in encoded.dictionary.to_pylist()
        ]
        return np.array(known, float)[encoded.indices.to_numpy()]

    def predict_one(self, x: dict, id: Hashable) -> tuple[float, list[float]]:
        """As `run` for one row: the prediction, and the probabilities or the quantiles."""
        if self.engine.is_classifier:
            details = [*self.engine.probabilities_one(x, id).values()]
            prediction = self.engine.last_answer()
            margins = max(details, default=0.0), math.nan, math.nan
        else:
            prediction, details = self.engine.quantiles_one(x, self._levels, id)
            ends = details[-2:] if self.wanted.intervals else (math.nan, math.nan)
            margins = 0.0, min(ends[0], prediction), max(ends[1], prediction)
        self._note(
            x,
            0 if id is None else values.id_key(id),
            math.nan,
            prediction,
            (*margins, *self._assess_one(x)),
        )
        return prediction, details

    def serve_one(self, x: dict, id: Hashable) -> Answers | None:
        """As `check` and `run` for one event, and much quicker; None if it takes those."""
        if self._assesses_all or self.scorer.rivals or self._series:
            return None
        try:
            prediction, details = self.predict_one(x, id)
        except (TypeError, ValueError):
            return None
        is_classifier = self.engine.is_classifier
        probability = max(details, default=0.0) * is_classifier
        results = np.array([(prediction, probability, *UNASSESSED)], RESULT)
        given, none = np.array([details]), np.zeros((1, 0))
        return Answers(results, *((given, none) if is_classifier else (none, given)))

    def learn_one(self, x: dict, y: Any) -> None:
        """Learn a row at once, and score what would have been served for it."""
        engine = self.engine
        with engine.lock:
            engine.run_one(x, step.ANSWER | step.QUIET)
            prediction = engine.last_answer()
            is_class = engine.is_classifier and prediction >= 0
            probability = engine.last_answer(int(prediction)) if is_class else 0.0
        margins = probability, math.nan, math.nan, *self._assess_one(x)
        engine.learn_one(x, y)
        self._note(x, 0, self._truth(y), prediction, margins)

    def waits(self, id: Hashable) -> bool:
        """Whether an event that it has served waits under this id."""
        self.scorer.settle()
        return values.id_key(id) in self.scorer.events.slots

    def label(self, id: Hashable, y: Any) -> bool:
        """Give an event its label; False if none waits under this id."""
        if waited := self.model.label(id, y):
            self.scorer.add_one(
                entries.label_entry(self.clock.now, values.id_key(id), self._truth(y))
            )
        return waited

    def _truth(self, y: Any) -> float:
        return self.engine.classes.codes[y] if self.engine.is_classifier else y

    def _note(self, x: dict, key: int, truth: float, prediction: float, margins: tuple) -> None:
        """Give one row that was served to the scorer."""
        series = entries.series_key(map(x.get, self._series)) if self._series else 0
        self.scorer.add_one((self.clock.now, key, truth, math.nan, series, prediction, *margins))

    def _assess_one(self, x: dict) -> tuple:
        """A row's novelty, expert and concept, now and then."""
        if (now := time.monotonic()) < self._assess_at:
            return UNASSESSED
        self._assess_at = now + ASSESSED_EVERY
        found = runs.run(
            self.engine, runs.prepare(self.engine, [x], step.ANSWER | step.ASSESS)
        ).results
        if self.scorer.history:
            self.scorer.history.keep_latest([x], found["expert"])
        return found[["novelty", "expert", "concept"]][0].item()  # type: ignore[no-any-return]
