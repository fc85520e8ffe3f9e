"""The user's own names for what the kernels know by hashes: columns, categories and series."""

import dataclasses
from collections.abc import Callable, Hashable
from typing import Any, Self

import numpy as np

from onmoe.core.encoding import features
from onmoe.inputs import values
from onmoe.inputs.reader import Reader
from onmoe.model.state import State


@dataclasses.dataclass
class Names:
    #: As `Reader.columns`, for the columns that have been learned.
    columns: dict[int, tuple[Hashable, str]] = dataclasses.field(default_factory=dict)
    #: By a feature's key, for the categories and words that the gates see.
    titles: dict[int, str] = dataclasses.field(default_factory=dict)
    #: For each series, its values in the `series` columns.
    series: list[tuple[Any, ...]] = dataclasses.field(default_factory=list)

    def update(
        self, state: State, reader: Reader, value_at: Callable[[np.ndarray, Hashable], list]
    ) -> None:
        """Name what is new, while the rows that brought it are at hand."""
        rows = state["series_rows"][len(self.series) : state.count("series", "count")]
        if len(rows):
            columns = [
                [values.scalar(n, v) for v in value_at(rows, n)]
                for n in state.settings.series_columns
            ]
            self.series += zip(*columns, strict=True) if columns else [()]
        viewed = state.viewed()
        for key, column, origin in viewed[["key", "column", "origin"]][
            viewed["key"] & 1 == 1
        ].tolist():
            if key not in self.titles and origin == features.GIVEN and column in reader.columns:
                text = reader.text_of(float((key ^ (column | 1)) >> 1))
                self.titles[key] = f"{reader.columns[column][0]}={'…' if text is None else text}"

    def brought_up_to_date(self, state: State, reader: Reader) -> Self:
        """A copy that has the columns learned so far."""
        learned = set(state["tracked"]["column"][: state.count("features", "count")].tolist())
        learned |= {*state["coded_keys"]["key"].tolist(), state.count("clock", "column")}
        met = dict(reader.columns)
        used = {name for key, (name, _) in met.items() if key in learned}
        columns = {key: met[key] for key in sorted(met) if met[key][0] in used}
        return type(self)(columns, dict(self.titles), list(self.series))
