"""Running test-then-train scores, in constant memory. A class is its place in `classes`."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from onmoe.model.model import Model
from onmoe.runtime.packing import packed, unpacked

ONMOE, NO_CHANGE, BASE_RATE = "onmoe", "no change", "base rate"
# Milder than the usual 1e-15, so that a forest's exact zeros do not decide a comparison.
LEAST_LIKELIHOOD = 1e-6
NOVEL = 0.99  # About 1 % of usual rows have a higher novelty.
RECENT_ROWS = 1000  # A recent mean fades by e over so many rows.
# Probabilities are ranked by their log odds, in even bins.
_RANKS, _MOST_ODDS = 4096, 16.0
RANK_SHARES = 1 / (1 + np.exp(_MOST_ODDS * (1 - (2 * np.arange(_RANKS) + 1) / _RANKS)))


def log_losses(likelihoods: np.ndarray) -> np.ndarray:
    """From the probability that each row's true label was given."""
    return -np.log(np.maximum(likelihoods, LEAST_LIKELIHOOD))


def temporal_kappa(error: float, no_change_error: float) -> float:
    """1 is perfect, 0 is as good as repeating the last label, and below 0 is worse."""
    return 1 - error / no_change_error


@dataclass
class Tally:
    """One learner's sums. An error is 1 for a wrong class."""

    rows: int = 0
    errors: float = 0.0
    squares: float = 0.0
    log_losses: float = 0.0
    #: For each of two classes, its rows by the rank of the second class's probability.
    ranks: np.ndarray = field(default_factory=lambda: np.zeros((2, _RANKS), np.int64))


class Scores:
    """`rows` were predicted, and `scored` of them have had their label."""

    def __init__(self, engine: Model, saved: dict[str, Any]) -> None:
        self._engine, self.classify = engine, engine.is_classifier
        self.rows, self.scored = saved.get("rows", 0), saved.get("scored", 0)
        self._recent: dict[str, list[float]] = dict(saved.get("recent", {}))
        # Release 0.1.0 saved only sums of errors and of their squares.
        self._tallies = {n: Tally(self.scored, *sums) for n, sums in saved.get("sums", {}).items()}
        for name, (*sums, ranks) in saved.get("tallies", {}).items():
            self._tallies[name] = Tally(*sums)
            self._tallies[name].ranks = unpacked(ranks)

    def saved(self) -> dict[str, Any]:
        tallies = {
            name: [tally.rows, tally.errors, tally.squares, tally.log_losses, packed(tally.ranks)]
            for name, tally in self._tallies.items()
        }
        counts = {"rows": self.rows, "scored": self.scored}
        return counts | {"recent": dict(self._recent), "tallies": tallies}

    def add(
        self, name: str, truth: np.ndarray, guess: np.ndarray, share: np.ndarray | None
    ) -> dict[str, np.ndarray]:
        """Score a learner's guesses, and any probabilities of the second of two classes.

        Returns each row's "loss", which is its squared error, and perhaps its "log loss".
        """
        tally = self._tallies.get(name) or self._tallies.setdefault(name, Tally())
        with np.errstate(all="ignore"):
            error = 1.0 * (guess != truth) if self.classify else abs(guess - truth)
            losses = {"loss": error**2}
            tally.rows += len(truth)
            tally.errors += float(error.sum())
            tally.squares += float(losses["loss"].sum())
            if share is not None:
                is_second = truth == 1
                losses["log loss"] = log_losses(np.where(is_second, share, 1 - share))
                tally.log_losses += float(losses["log loss"].sum())
                odds = np.log(share / (1 - share)) / _MOST_ODDS
                ranks = ((odds + 1) * (_RANKS / 2)).clip(0, _RANKS - 1).astype(int)
                np.add.at(tally.ranks.reshape(-1), ranks + _RANKS * is_second, 1)
            for kind, loss in losses.items():
                self.add_recent(f"{kind} of {name}", loss)
        return losses

    def add_recent(self, name: str, values: np.ndarray) -> None:
        """Take values into a mean that fades."""
        kept = np.minimum(values[-20 * RECENT_ROWS :], 1e100)  # Infinity would never fade.
        fading = np.exp(np.arange(-len(kept), 1) / RECENT_ROWS)
        total, weight = self._recent.get(name, (0.0, 0.0))
        self._recent[name] = [
            float(total * fading[0] + kept @ fading[1:]),
            float(weight * fading[0] + fading[1:].sum()),
        ]

    def recent(self, name: str) -> float | None:
        total, weight = self._recent.get(name, (0.0, 0.0))
        return total / weight if weight else None

    def recent_losses(self) -> dict[tuple[str, str], float]:
        """By learner and measure."""
        names = {"loss": "error" if self.classify else "rmse"}
        names |= {"log loss": "log_loss"} if self.positive is not None else {}
        return {
            (learner, name): math.sqrt(mean) if name == "rmse" else mean
            for learner in self.learners
            for kind, name in names.items()
            if (mean := self.recent(f"{kind} of {learner}")) is not None
        }

    @property
    def unanswered(self) -> int:
        """Rows of `scored` that are in no measure, since the model had no class yet."""
        return int(self.scored - self._tallies.get(ONMOE, Tally(0)).rows)

    def errors(self, name: str) -> float:
        return self._tallies.get(name, Tally()).errors

    @property
    def learners(self) -> list[str]:
        """Those that have been scored, without the base rate unless there are two classes."""
        return [name for name in self._tallies if name != BASE_RATE or self.positive is not None]

    @property
    def positive(self) -> int | None:
        """Which of two classes is sought: 1 or True, and else the rarer. None for other tasks."""
        labels = self._engine.classes.labels
        if len(labels) != 2 or ONMOE not in self._tallies:
            return None
        if set(labels) == {0, 1}:
            return labels.index(1)
        first, second = self._tallies[ONMOE].ranks.sum(axis=1)
        return int(second <= first)

    def ranked(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the other class and of the sought one, at each of `RANK_SHARES` for that."""
        ranks = self._tallies[name].ranks
        return (ranks[0], ranks[1]) if self.positive else (ranks[1, ::-1], ranks[0, ::-1])

    def precision_and_recall(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """For each threshold that some row reaches, from the highest down."""
        others, sought = (rows[::-1] for rows in self.ranked(name))
        is_reached = others + sought > 0
        found, flagged = sought.cumsum()[is_reached], (others + sought).cumsum()[is_reached]
        return found / flagged, found / max(sought.sum(), 1)

    def of(self, name: str) -> dict[str, Any]:
        """A learner's measures, with None for those that are undefined."""
        tally = self._tallies.get(name, Tally())
        rows = tally.rows or math.nan
        if not self.classify:
            measures = {"rmse": math.sqrt(tally.squares / rows), "mae": tally.errors / rows}
        else:
            baseline = self._tallies.get(NO_CHANGE, Tally())
            usual = baseline.errors / baseline.rows if baseline.errors else math.nan
            measures = {"accuracy": (rows - tally.errors) / rows}
            measures["temporal_kappa"] = temporal_kappa(tally.errors / rows, usual)
        if self.positive is not None and tally.ranks.any():
            measures |= self._of_two_classes(name)
        return {key: float(v) if math.isfinite(v) else None for key, v in measures.items()}

    def _of_two_classes(self, name: str) -> dict[str, float]:
        tally, (others, sought) = self._tallies[name], self.ranked(name)
        pairs = float(others.sum()) * float(sought.sum()) or math.nan
        precision, recall = self.precision_and_recall(name)
        return {
            "log_loss": tally.log_losses / tally.ranks.sum(),
            "roc_auc": sought @ (others.cumsum() - others / 2) / pairs,
            "pr_auc": precision @ np.diff(recall, prepend=0) if sought.any() else math.nan,
        }
