"""From entries to scores: which label meets which prediction, and what the baselines knew then."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from onmoe.model.model import Model
from onmoe.runtime.clock import Clock
from onmoe.runtime.packing import packed, unpacked
from onmoe.runtime.scoring.arrivals import LABEL, Arrivals, Arrived
from onmoe.runtime.scoring.baselines import BaseRate, NoChange
from onmoe.runtime.scoring.entries import ENTRY
from onmoe.runtime.scoring.events import Columns, Events
from onmoe.runtime.scoring.history import History
from onmoe.runtime.scoring.scores import BASE_RATE, NO_CHANGE, NOVEL, ONMOE, Scores

if TYPE_CHECKING:
    from onmoe.runtime.scoring.rivals import Rival

AT_ONCE = 512  # Entries gather until there are so many, since numpy's calls cost more than rows.


class Scorer:
    """Call `settle` before reading `scores`, `history` or `events`."""

    def __init__(self, engine: Model, scores: Scores, saved: dict[str, Any]) -> None:
        settings, self._engine, self._clock = engine.settings, engine, Clock(engine)
        self.scores = scores
        self.history: History | None = None
        self.rivals: dict[str, Rival] = {}
        #: Why each rival that failed was left out.
        self.failures: dict[str, Exception] = {}
        self._timeout, silence = settings.timeout_seconds or math.inf, settings.timeout_label
        self._timeout_truth = math.nan if silence is None else 0 if scores.classify else silence
        self.events = Events(self._timeout, self._timeout_truth, saved.get("events", {}))
        # A delay in rows is kept on a clock that counts the labels which are held.
        self._delay_rows = 0 if settings.series_columns else settings.delay_rows
        self._n_held = saved.get("n_held", 0)
        self._arrivals = Arrivals(unpacked(saved["held"]) if saved else np.zeros(0, LABEL))
        last = dict(zip(*(unpacked(text).tolist() for text in saved.get("last", ())), strict=True))
        self._no_change = NoChange(-1.0 if scores.classify else 0.0, last)
        self._base_rate = BaseRate(*saved.get("base_rate", ()))
        self._batches: list[np.ndarray] = []
        self._singles: list[tuple] = []
        self._rows: list[dict] = []
        self._n_entries = 0

    def repeat(self, latest: list[float]) -> None:
        """Go on from release 0.1.0, which saved the labels that no change had yet to repeat."""
        self._no_change.last[0] = latest[0]
        held = [(due, truth, 0, -1) for due, truth in enumerate(latest[1:], 1)]
        self._arrivals = Arrivals(np.array(held, LABEL))

    def saved(self) -> dict[str, Any]:
        self.settle()
        last = self._no_change.last
        return {
            "events": self.events.saved(),
            "held": packed(self._arrivals.held),
            "n_held": self._n_held,
            "last": [packed(np.fromiter(last, np.int64)), packed(np.fromiter(last.values(), "f8"))],
            "base_rate": [self._base_rate.seconds, self._base_rate.labels],
        }

    def add_one(self, entry: tuple) -> None:
        self._singles.append(entry)
        if len(self._singles) + self._n_entries >= AT_ONCE:
            self.settle()

    def add(self, entries: np.ndarray, rows: list[dict]) -> None:
        """`rows` are their features, if there are rivals."""
        self._gather_singles()
        self._batches.append(entries)
        self._rows += rows
        self._n_entries += len(entries)
        if self._n_entries >= AT_ONCE:
            self.settle()

    def _gather_singles(self) -> None:
        if self._singles:
            self._batches.append(np.array(self._singles, ENTRY))
            self._n_entries, self._singles = self._n_entries + len(self._singles), []

    def settle(self) -> None:
        """Score all that has been added."""
        self._gather_singles()
        if not self._n_entries:
            return
        given = np.concatenate([batch.view(f"V{ENTRY.itemsize}") for batch in self._batches])
        backwards = given.view(ENTRY)["clock"][::-1]
        np.minimum.accumulate(backwards, out=backwards)  # The model may have taken back a leap.
        entries, slots = self.events.match(given.view(ENTRY))
        is_served, has_truth = ~np.isnan(entries["prediction"]), ~np.isnan(entries["truth"])
        rows = self.scores.rows + is_served.cumsum() - 1
        self.scores.rows = int(rows[-1]) + 1

        known = {"series": entries["series"].copy(), "row": rows.copy()}
        kept = ["series"] * bool(self._engine.settings.series_columns) + ["row"] * bool(self.rivals)
        self.events.exchange({name: known[name] for name in kept}, slots, is_served)
        arrived = self._arrive(entries, known, np.flatnonzero(has_truth))
        served = self._guesses(entries, arrived)
        if self.rivals:
            served |= self._ask_rivals(is_served, has_truth | (slots >= 0), rows, arrived)
        self.events.exchange(served, slots, is_served)

        self._assess(entries, rows)
        is_scored = has_truth & (is_served | (slots >= 0))
        self.scores.scored += int(is_scored.sum())
        if self.scores.classify and self._clock.column is not None:
            is_scored &= served[ONMOE] >= 0  # The wait for a first label may be much of a file.
        if len(scored := np.flatnonzero(is_scored)):
            served |= {"truth": entries["truth"], "series": known["series"], "row": rows}
            self._score({name: column[scored] for name, column in served.items()})
        self._batches, self._rows, self._n_entries = [], [], 0

    def _arrive(self, entries: np.ndarray, known: Columns, places: np.ndarray) -> Arrived:
        """Give the labels at these places to `Arrivals`, as the model had them."""
        labels, clock, due = np.zeros(len(places), LABEL), entries["clock"], entries["due"][places]
        labels["truth"] = entries["truth"][places]
        labels["series"], labels["row"] = known["series"][places], known["row"][places]
        if self._delay_rows:
            is_held = ~np.isnan(entries["due"])
            clock = self._n_held + is_held.cumsum() - is_held
            self._n_held += int(is_held.sum())
            due = np.where(is_held[places], clock[places] + self._delay_rows + 1, math.nan)
        elif (is_late := due > clock[places] + self._timeout).any():
            labels["truth"][is_late] = self._timeout_truth
            ends = math.inf if math.isnan(self._timeout_truth) else clock[places] + self._timeout
            due = np.where(is_late, ends, due)
        labels["due"] = np.fmax(due, clock[places])
        return self._arrivals.take(clock, labels, places)

    def _guesses(self, entries: np.ndarray, arrived: Arrived) -> Columns:
        """Each learner's guess under its name, with what else scoring needs of what was served."""
        own, probability = entries["prediction"].copy(), entries["probability"].copy()
        served = {ONMOE: own, NO_CHANGE: self._no_change.answer(entries["series"], arrived)}
        if not self.scores.classify:
            served |= {"lower": entries["lower"].copy(), "upper": entries["upper"].copy()}
            return served | {"time": entries["clock"] - self._clock.shift}
        served[BASE_RATE], served[f"{BASE_RATE} share"] = self._base_rate.answer(arrived)
        return served | {"probability": probability}

    def _ask_rivals(
        self, is_served: np.ndarray, is_asked: np.ndarray, rows: np.ndarray, arrived: Arrived
    ) -> Columns:
        from onmoe.runtime.scoring.rivals import plain

        given = zip(np.flatnonzero(is_served).tolist(), self._rows, strict=True)
        asked = [(place, int(rows[place]), plain(x)) for place, x in given if is_asked[place]]
        served = {}
        for name, rival in list(self.rivals.items()):
            try:
                served[name], served[f"{name} share"] = rival.answer(asked, arrived)
            except Exception as error:  # A rival's failure must not cost the user their model.
                self.failures[name] = error
                del self.rivals[name]
        return served

    def _assess(self, entries: np.ndarray, rows: np.ndarray) -> None:
        if len(places := np.flatnonzero(~np.isnan(entries["novelty"]))):
            if self._engine.settings.experts:
                self.scores.add_recent("novel", entries["novelty"][places] > NOVEL)
            if self.history:
                self.history.add_assessed(rows[places], entries.take(places))

    def _score(self, scored: Columns) -> None:
        truth, own = scored["truth"], scored[ONMOE]
        losses: dict[Any, Any] = {}
        has_shares = self.scores.classify and len(self._engine.classes.labels) <= 2
        if has_shares:
            sure = scored["probability"]
            scored[f"{ONMOE} share"] = np.where(own < 0, 0.5, np.where(own == 1, sure, 1 - sure))
        for name in ONMOE, *self.rivals, NO_CHANGE, *[BASE_RATE] * has_shares:
            share = scored.get(f"{name} share") if has_shares else None
            found = self.scores.add(name, truth, scored[name], share)
            losses |= {(kind, name): loss for kind, loss in found.items()}
        if not (history := self.history):
            return
        history.add(scored["row"], {"scored": None, **losses})
        if self.scores.classify:
            history.add_confidence(scored["probability"], own == truth)
            return
        # A row that was served without an interval has NaN for its ends.
        is_covered = (scored["lower"] <= truth) & (truth <= scored["upper"])
        history.add(scored["row"], {"bounded": ~np.isnan(scored["lower"]), "covered": is_covered})
        if self._clock.step:
            history.add_points(scored)
