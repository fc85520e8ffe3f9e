"""A model: its state, the way that it reads rows, its labels, and the locks around them."""

import copy
import dataclasses
import math
import types
from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np

from onmoe.core import batch, step
from onmoe.core.events.waiting import MAX_EVENTS
from onmoe.core.heads import quantiles
from onmoe.core.series.series import MAX_SERIES
from onmoe.errors import LimitError
from onmoe.inputs import dicts, targets, values
from onmoe.inputs.reader import DictBuffer, Reader
from onmoe.jit.handle import Table
from onmoe.model import locks
from onmoe.model.names import Names
from onmoe.model.settings import Settings
from onmoe.model.state import State


class Model:
    """The engine for one task. Threads may share it.

    Whatever changes it holds `writing` and then `lock`. A prediction holds only `lock`, so it does
    not wait while the model is copied to be saved. `runs.py` runs many rows at once.
    """

    def __init__(
        self, settings: Settings, state: State | None = None, strings_are_names: bool = False
    ) -> None:
        self.settings, self.state = settings, state or State(settings)
        self.is_classifier = settings.head == "classification"
        self.reader = Reader(settings.time, settings.categorical_columns, strings_are_names)
        self.names = Names()
        self.notes: dict[str, Any] = {}
        self.classes = targets.Classes()
        if self.is_classifier and settings.timeout_label is not None:
            self.classes.add(targets.label(settings.timeout_label))
            self.state["core"]["labels"] = max(self.state.count("core", "labels"), 1)
        self.writing, self.lock = locks.new_lock(), locks.new_lock()
        self._is_copied = False
        self._buffer = DictBuffer(self.reader)
        results, ids = np.zeros(1, batch.RESULT), np.zeros(1, np.int64)
        span = np.zeros(1, batch.SPAN)
        self._skips_levels = span["skips_levels"].data
        self._row = Table(
            batch.FIELDS,
            span=span.reshape(()),
            cells=self._buffer.cells,
            offsets=self._buffer.offsets,
            targets=np.zeros(1),
            weights=np.zeros(1),
            ids=ids,
            results=results,
        )
        self._answer, self._id = results.view(np.float64).data, ids.data
        self._levels: Sequence[float] = ()
        self._probabilities = np.zeros(0).data
        # river measures a model by all that it refers to, short of modules; these lead to numba.
        self._kernels: Any = types.ModuleType("kernels")
        vars(self._kernels).update(read=self._first_read, step=self._first_step)
        self._addresses = self._buffer.table.address, self._row.address
        self.settle_classes()

    def compile(self) -> None:
        """Load the kernels now, from the cache or by compiling, rather than at the first row."""
        self._kernels.read, self._kernels.step = dicts.compiled(), self.state.step

    def _first_read(self, *arguments: Any) -> int:
        self.compile()
        return self._kernels.read(*arguments)

    def _first_step(self, *arguments: Any) -> int:
        self.compile()
        return self._kernels.step(*arguments)

    @property
    def n_rows(self) -> int:
        silent = self.settings.timeout_label is not None
        return self.state.count("core", "taken") + silent * self.state.count("labels", "overdue")

    @property
    def n_pending(self) -> int:
        return self.state.count("waiting", "pending") - self.state.count("labels", "overdue")

    @property
    def n_expired(self) -> int:
        return self.state.count("labels", "expired") + self.state.count("labels", "overdue")

    def copy(self) -> Self:
        """An independent copy, of one moment."""
        with self.writing:
            with self.lock:
                if self.state["work"]["cramped"]:
                    self.state.grow()
                self._is_copied = True
            try:
                return self.around(self.state.copy())
            finally:
                self._is_copied = False

    def around(self, state: State) -> Self:
        """A model of this state, with copies of this one's labels, names and notes."""
        other = type(self)(state.settings, state, self.reader.strings_are_names)
        other.adopt(self.classes.labels, self.names.brought_up_to_date(self.state, self.reader))
        other.notes = copy.deepcopy(self.notes)
        return other

    def adopt(self, labels: Sequence[Hashable], names: Names) -> None:
        """Say what the state's label codes and keys stand for."""
        self.classes, self.names = targets.Classes(labels), names
        self.reader.columns |= names.columns
        self.settle_classes()

    def __reduce__(self) -> tuple[Any, ...]:
        held = self.copy()
        return _rebuilt, (
            held.state,
            held.reader.strings_are_names,
            held.classes.labels,
            held.names,
            held.notes,
        )

    def reseed(self, seed: int | None) -> None:
        """Give the settings another seed, for clones and the file. What was learned stays."""
        self.settings = self.state.settings = dataclasses.replace(self.settings, seed=seed)

    def settle_classes(self) -> None:
        """Forget labels whose rows never reached the model, and make room for the others."""
        self.classes.keep(self.state.count("core", "labels"))
        if len(self.classes.labels) >= len(self._probabilities) and self.is_classifier:
            probabilities = np.zeros((1, 2 * len(self.classes.labels) + 2))
            self._row.lend(probabilities=probabilities)
            self._probabilities = probabilities[0].data

    def refuse(self, result: int) -> None:
        """Raise the error that a result of the step stands for, if any."""
        if result == step.TOO_MANY_EVENTS:
            raise LimitError(
                f"{self.n_pending:,} events wait for labels, and the limit is {MAX_EVENTS:,} "
                "or 3.5 GB of their values; give labels, or set timeout= so that events expire"
            )
        if result == step.TOO_MANY_SERIES:
            raise LimitError(f"There are more than {MAX_SERIES:,} series, which is the limit")
        if result == step.NO_TIME:
            raise ValueError(
                f"A row has no date, time or seconds in {self.settings.time!r}, the time column"
            )

    def run_one(self, x: Any, mode: int, target: float = 0.0, weight: float = 0.0) -> None:
        """Run one dict. The caller holds the locks."""
        reader, row = self._addresses
        if self._kernels.read(reader, x):
            self._buffer.read(x)
            self._row.lend(cells=self._buffer.cells)
        if result := self._kernels.step(self.state.address, row, mode, target, weight):
            self._finish(result, mode, x)

    def last_answer(self, label: int | None = None) -> float:
        """The prediction for the dict that was run last, or the probability of a label's code."""
        return self._answer[0] if label is None else self._probabilities[label]

    def _finish(self, result: int, mode: int, x: Any) -> None:
        def name() -> None:
            self.names.update(self.state, self.reader, lambda rows, name: [x.get(name)] * len(rows))

        if result in (step.CRAMPED, step.RENAMED):
            result = self.state.run(self._row, mode, name)
        self.refuse(result)

    def _serve(self, x: Any, id: Any) -> None:
        """The caller holds `lock`, and for an id `writing`."""
        if id is None:
            self.run_one(x, step.ANSWER | step.QUIET if self._is_copied else step.PREDICT)
            return
        self._id[0] = values.id_key(id)
        try:
            self.run_one(x, step.PREDICT)
        finally:
            self._id[0] = 0

    def predict_one(self, x: Any, id: Any = None) -> float:
        """An estimate, or a label's place in `classes`, which is -1 before any learning."""
        if id is None:
            with self.lock:
                self.run_one(x, step.ANSWER | step.QUIET if self._is_copied else step.PREDICT)
                return self._answer[0]
        with self.writing, self.lock:
            self._serve(x, id)
            return self._answer[0]

    def probabilities_one(self, x: Any, id: Any = None) -> dict[Any, float]:
        """A classifier's probability for each label."""
        with locks.NO_LOCK if id is None else self.writing, self.lock:
            self._serve(x, id)
            known = self.classes.labels if self._answer[0] >= 0 else ()
            return dict(zip(known, self._probabilities, strict=False))

    def quantiles_one(
        self, x: Any, levels: Sequence[float], id: Any = None
    ) -> tuple[float, list[float]]:
        """A regressor's estimate, and its quantiles at these levels."""
        with locks.NO_LOCK if id is None else self.writing, self.lock:
            if levels != self._levels:
                places = self.level_places(levels)
                self._row.lend(levels=places, quantiles=np.zeros((1, len(levels))))
                self._levels = list(levels)
            try:
                self._skips_levels[0] = False
                self._serve(x, id)
            finally:
                self._skips_levels[0] = True
            return self._answer[0], self._row.arrays["quantiles"][0].tolist()

    def level_places(self, levels: Sequence[float]) -> np.ndarray:
        """Levels of quantiles, checked, as the kernels take them."""
        for level in levels:
            if not 0 < targets.number("level of a quantile", level) < 1:
                raise ValueError(f"The level of a quantile must be between 0 and 1, not {level}")
        return quantiles.places(self.state["quantiles"]["grid"], list(levels))

    def novelty_one(self, x: Any) -> float:
        """The share of usual rows that are more familiar than this one."""
        self.need_gates("novelty")
        with self.lock:
            self.run_one(x, step.ASSESS)
            return self._answer[2]

    def need_gates(self, purpose: str) -> None:
        if not self.settings.experts:
            raise ValueError(
                f"This model is fast or has experts=0, so it has no gates to give {purpose}"
            )

    def learn_one(self, x: Any, y: Any, w: Any = 1.0, id: Any = None) -> bool:
        """Learn a row or, with an id and no row, give an event its label. False if none waited."""
        if type(w) is not float or not 0 <= w < math.inf:
            w = targets.number("weight", w, 0)
        with self.writing, self.lock:
            if not self.is_classifier:
                code = y if type(y) is float and y - y == 0 else targets.number("target", y)
            else:
                try:
                    code = self.classes.codes[y]
                except (KeyError, TypeError):
                    return self._learn_new_class(x, targets.label(y), w, id)
            if id is not None:
                return self._label(id, code, w)
            self.run_one(x, step.LEARN, code, w)
            return True

    def label(self, id: Any, y: Any, w: Any = 1.0) -> bool:
        """Give an event its label. False if none waited."""
        if id is None:
            raise ValueError("A label needs the id of its event, not None")
        return self.learn_one(None, y, w, id)

    def _learn_new_class(self, x: Any, label: Hashable, w: float, id: Any) -> bool:
        try:
            code = self.classes.add(label) if w else 0
            if id is not None:
                return self._label(id, code, w)
            self.run_one(x, step.LEARN, code, w)
            return True
        finally:
            self.settle_classes()

    def _label(self, id: Any, code: float, w: float) -> bool:
        self._id[0] = values.id_key(id)
        try:
            if result := self._kernels.step(
                self.state.address, self._row.address, step.LABEL, code, w
            ):
                self._finish(result, step.LABEL, {})
        finally:
            self._id[0] = 0
        return self._answer[0] > 0


def _rebuilt(
    state: State, strings_are_names: bool, labels: list, names: Names, notes: dict
) -> Model:
    model = Model(state.settings, state, strings_are_names)
    model.adopt(labels, names)
    model.notes = notes
    return model
