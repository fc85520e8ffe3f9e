"""What was served for each event that waits, to score it when its label comes or its time is up."""

import collections
import math
from typing import Any

import numpy as np

from onmoe.runtime.packing import packed, unpacked
from onmoe.runtime.scoring.entries import ENTRY, label_entry

Columns = dict[str, np.ndarray]


class Events:
    """Each event has a slot in some columns. It expires when it does in the model."""

    def __init__(self, timeout: float, timeout_truth: float, saved: dict[str, str]) -> None:
        """`timeout` is infinite for none, and `timeout_truth` NaN if silence is no label."""
        self._timeout, self._timeout_truth = timeout, timeout_truth
        self._columns = {name: unpacked(text) for name, text in saved.items()}
        keys = self._columns.pop("key", np.zeros(0)).tolist()
        self._since = self._columns.pop("since", np.zeros(0))
        self.slots = collections.OrderedDict(zip(keys, range(len(keys)), strict=True))
        self._free: list[int] = []
        self._closed: list[int] = []

    def match(self, entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The entries with one more for each label by time-out, and each one's slot or -1."""
        self._free += self._closed
        self._closed = []
        expired: list[int] = []
        slots, keyed = np.full(len(entries), -1), np.flatnonzero(entries["key"])
        opens = ~np.isnan(entries["prediction"][keyed])
        self._reserve(int(opens.sum()))
        given = entries["clock"][keyed].tolist(), entries["key"][keyed].tolist(), opens.tolist()
        found, soonest = [], -math.inf
        for now, key, is_new in zip(*given, strict=True):
            if now >= soonest:
                soonest = self._expire(now, expired)
            if not is_new:
                found.append(slot := self.slots.pop(key, -1))
                self._closed += [slot] * (slot >= 0)
            elif key in self.slots:
                found.append(-1)
            else:
                found.append(slot := self._free.pop())
                self.slots[key], self._since[slot] = slot, now
        slots[keyed] = found
        self._expire(entries["clock"][-1], expired)
        self._closed += expired
        if not expired or math.isnan(self._timeout_truth):
            return entries, slots
        ends = self._since[expired] + self._timeout
        labels = np.full(len(expired), np.array(label_entry(0, 0, self._timeout_truth), ENTRY))
        labels["clock"], places = ends, entries["clock"].searchsorted(ends)
        return np.insert(entries, places, labels), np.insert(slots, places, expired)

    def _expire(self, now: float, expired: list[int]) -> float:
        """Returns the soonest time at which another can."""
        while self.slots:
            if now < (end := self._since[next(iter(self.slots.values()))] + self._timeout):
                return float(end)
            expired.append(self.slots.popitem(last=False)[1])
        return now + self._timeout

    def _reserve(self, count: int) -> None:
        if count > len(self._free):
            size = len(self._since)
            more = max(count, size // 4)
            self._since = np.pad(self._since, (0, more))
            self._columns = {name: np.pad(held, (0, more)) for name, held in self._columns.items()}
            self._free += range(size, size + more)

    def exchange(self, columns: Columns, slots: np.ndarray, is_served: np.ndarray) -> None:
        """Keep the values of entries that open an event, and give them to those that end one."""
        opening, ending = (np.flatnonzero((slots >= 0) & side) for side in (is_served, ~is_served))
        for name, column in columns.items() if len(opening) + len(ending) else ():
            if name not in self._columns:
                self._columns[name] = np.zeros(len(self._since), column.dtype)
            self._columns[name][slots[opening]] = column[opening]
            column[ending] = self._columns[name][slots[ending]]

    def saved(self) -> dict[str, Any]:
        slots = np.fromiter(self.slots.values(), np.int64)
        columns = {name: held[slots] for name, held in self._columns.items()}
        columns |= {"key": np.fromiter(self.slots, np.int64), "since": self._since[slots]}
        return {name: packed(column) for name, column in columns.items()}
