"""The rows in a model's memory, as a batch that any model can read."""

import dataclasses

import numpy as np

from onmoe.core import batch
from onmoe.core.encoding import features
from onmoe.inputs.batches import Rows
from onmoe.model.state import State


@dataclasses.dataclass
class Remembered:
    """`records` are `core.memory.ROW`s, and `slots` the feature of each cell."""

    rows: Rows
    records: np.ndarray
    slots: np.ndarray


def latest(state: State, most: int) -> np.ndarray:
    """The places of the latest rows, oldest first."""
    learned, room = state.count("core", "learned"), state.count("memory", "recent")
    return usable(state, np.arange(max(learned - min(most, room), 0), learned) % max(room, 1))


def sampled(state: State) -> np.ndarray:
    """The places of the sample of all time."""
    return usable(
        state, state.count("memory", "recent") + np.arange(state.count("memory", "sampled"))
    )


def usable(state: State, places: np.ndarray) -> np.ndarray:
    records = (
        state["memory_rows"][places]
        if len(places)
        else np.zeros(0, [("start", int), ("number", int)])
    )
    return places[(records["start"] > 0) & (records["number"] >= state["memory"]["targets_from"])]


def recall(state: State, places: np.ndarray) -> Remembered:
    """The rows at these places. Words come back as categories."""
    records = state["memory_rows"][places]
    offsets = np.r_[0, records["count"].cumsum()]
    values = state["memory_values"][
        np.arange(offsets[-1]) + (records["start"] - offsets[:-1]).repeat(records["count"])
    ]
    tracked = state["tracked"][: state.count("features", "count")]
    key, column, origin = (tracked[field][values["slot"]] for field in ("key", "column", "origin"))
    digest = (key ^ (column | 1)) >> 1
    is_category = (key & 1 == 1) & (origin == features.GIVEN) & (digest > 0) & (digest < 1 << 48)
    cells = np.zeros(len(values), batch.CELL)
    cells["key"] = np.where(is_category, column, key)
    cells["value"] = np.where(is_category, digest, values["value"])
    cells["kind"] = np.array([batch.NUMBER, batch.CALENDAR, batch.REMEMBERED])[origin]
    cells["kind"][is_category] = batch.CATEGORY
    return Remembered(Rows(cells, offsets), records, values["slot"])


def without_cells(rows: Rows, unwanted: np.ndarray) -> Rows:
    return Rows(rows.cells[~unwanted], np.r_[0, (~unwanted).cumsum()][rows.offsets])
