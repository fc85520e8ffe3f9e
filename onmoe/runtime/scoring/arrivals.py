"""The labels that the model holds back, held back as long from the baselines and the rivals."""

from typing import NamedTuple

import numpy as np

#: `row` is the number of the row that it belongs to.
LABEL = np.dtype([("due", "f8"), ("truth", "f8"), ("series", "i8"), ("row", "i8")])


class Arrived(NamedTuple):
    """Labels in their order of arrival, and how many of them came before each entry."""

    labels: np.ndarray
    counts: np.ndarray


class Arrivals:
    """`held` is sorted by `due`."""

    def __init__(self, held: np.ndarray) -> None:
        self.held = held

    def take(self, clock: np.ndarray, labels: np.ndarray, places: np.ndarray) -> Arrived:
        """Pass some entries, given by their clock. Those at `places` bring these labels."""
        ready = self.held["due"].searchsorted(clock[-1], "right")
        is_due, is_later = labels["due"] <= clock[-1], labels["due"] > clock[-1]
        due = np.concatenate([self.held[:ready], labels.compress(is_due)])
        first = np.concatenate([np.zeros(ready, int), places[is_due] + 1])
        first = np.maximum(first, clock.searchsorted(due["due"]))
        order = np.lexsort((due["due"], first))
        self.held = self.held[ready:]
        if (is_later := is_later & np.isfinite(labels["due"])).any():
            held = np.concatenate([self.held, labels.compress(is_later)])
            self.held = held.take(held["due"].argsort(kind="stable"))
        return Arrived(due.take(order), np.bincount(first, minlength=len(clock) + 1).cumsum()[:-1])
