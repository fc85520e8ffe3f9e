"""What the river classifier and regressor share. They are thin faces of a `Model`."""

import os
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from river import base

from onmoe import answers
from onmoe.core import step
from onmoe.inputs import values
from onmoe.model import runs
from onmoe.model.model import Model
from onmoe.model.settings import Settings

if TYPE_CHECKING:
    import graphviz

    from onmoe.model.summary import Summary

TRACE = np.dtype(
    [("prediction", "f8"), ("margin", "f8"), ("expert", "i4"), ("concept", "i4"), ("novelty", "f8")]
)


class Estimator(base.Estimator):
    _head: ClassVar[str]

    experts: int
    hidden: int
    concepts: int
    memory: int
    delay: Any
    seed: int | None
    time: Hashable
    series: Any
    timeout: Any
    timeout_label: Any
    categorical: Any

    def __init__(self, **parameters: Any) -> None:
        vars(self).update(parameters)
        #: The `Model` behind this estimator.
        self.engine = Model(Settings(self._head, **parameters))

    @classmethod
    def of(cls, engine: Model) -> Self:
        """The estimator for a `Model` of its task."""
        estimator = cls.__new__(cls)
        names = set(cls._get_parameter_names())
        vars(estimator).update(
            {name: getattr(engine.settings, name) for name in names}, engine=engine
        )
        return estimator

    @classmethod
    def _get_parameter_names(cls) -> list[str]:
        code = cls.__init__.__code__
        return list(code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount])

    def __setattr__(self, name: str, value: Any) -> None:
        # The arrays were built for these parameters, and a file with others would not load.
        if name != "seed" and name in self._get_parameter_names():
            raise AttributeError(f"{name} is fixed; clone({{{name!r}: ...}}) makes a new model")
        if name == "seed":
            self.engine.reseed(value)
        super().__setattr__(name, value)

    @classmethod
    def fast(cls, **parameters: Any) -> Self:
        """The cheapest useful configuration: one small net, pooled with the latest targets."""
        cheapest: dict[str, Any] = {"experts": 0, "hidden": 16, "concepts": 1, "memory": 0}
        return cls(**cheapest | parameters)

    def __copy__(self) -> Self:
        return self.clone(include_attributes=True)

    def __deepcopy__(self, _: Any) -> Self:
        return self.clone(include_attributes=True)

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """A new model with these parameters; with `include_attributes`, a copy of this one."""
        parameters = self._get_params() | (new_params or {})
        if not include_attributes:
            return type(self)(**parameters)
        if parameters | {"seed": None} != self._get_params() | {"seed": None}:
            raise ValueError("What a model has learned cannot be kept under other parameters")
        clone = self.of(self.engine.copy())
        clone.seed = parameters["seed"]
        return clone

    @property
    def notes(self) -> dict[str, Any]:
        """Any JSON of your own, which is saved with the model."""
        return self.engine.notes

    @notes.setter
    def notes(self, notes: dict[str, Any]) -> None:
        self.engine.notes = notes

    @property
    def n_rows(self) -> int:
        """Rows whose label it has been given: those learned, and those that it still holds back."""
        return self.engine.n_rows

    @property
    def n_pending(self) -> int:
        """Events that wait for their label."""
        return self.engine.n_pending

    @property
    def n_expired(self) -> int:
        """Events that waited past `timeout`."""
        return self.engine.n_expired

    @property
    def columns(self) -> dict[Hashable, str]:
        """The columns that it has learned from, each as "number", "text" or "time"."""
        with self.engine.lock:
            known = self.engine.names.brought_up_to_date(
                self.engine.state, self.engine.reader
            ).columns
        return {name: kind for name, kind in known.values() if kind not in values.CALENDAR_PARTS}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole model, and its `notes`, to one file; `onmoe.load` reads it."""
        from onmoe.model import file

        file.write(path, self.engine.copy())

    def learn_one(self, x: dict, y: Any, w: float = 1.0) -> None:
        """Learn a row at once. It counts as `w` rows."""
        self.engine.learn_one(x, y, w)

    def label(self, id: Hashable, y: Any, w: float = 1.0) -> bool:
        """Give its label to the event that was predicted under this id.

        Returns False, and learns nothing, if no such event waits: the id is unknown, has expired
        or has had its label.
        """
        return self.engine.label(id, y, w)

    def label_many(self, ids: Any, y: Any, w: Any = None) -> np.ndarray:
        """As a loop of `label`."""
        job = runs.prepare(self.engine, np.zeros((len(ids), 0)), step.LABEL, y, w, ids=ids)
        return runs.run(self.engine, job).results["prediction"] > 0

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """Learn a frame, a matrix or a list of dicts, as a loop of `learn_one` would.

        A table of series is learned in time order, however it is sorted.
        """
        runs.learn(self.engine, X, y, w)

    def _run(
        self, X: Any, mode: int, *given: Any, levels: Any = (), probabilities: bool = False
    ) -> runs.Answers:
        """`given` are y, w, label_time and ids, or the first of them."""
        job = runs.prepare(self.engine, X, mode, *given)
        job.levels, job.probabilities = levels, probabilities
        return runs.run(self.engine, job)

    def trace(self, X: Any, y: Any = None, w: Any = None, label_time: Any = None) -> np.ndarray:
        """For reports: `replay`, or `predict_many` without `y`, as a structured array.

        Its fields are `prediction` (a classifier's place in `classes`, or -1), `margin` (half a
        regressor's interval, or the probability of a classifier's prediction), the `expert` and
        `concept` in charge, and `novelty`.
        """
        mode = step.ASSESS | (step.ANSWER if y is None else step.REPLAY)
        miss = (1 - self.engine.settings.confidence_level) / 2
        found = self._run(
            X, mode, y, w, label_time, levels=() if self.engine.is_classifier else (miss, 1 - miss)
        )
        trace = np.zeros(len(found.results), TRACE)
        for name in "prediction", "expert", "concept", "novelty":
            trace[name] = found.results[name]
        trace["margin"] = (
            found.results["probability"]
            if self.engine.is_classifier
            else np.diff(found.quantiles)[:, 0] / 2
        )
        return trace

    def novelty_one(self, x: dict) -> float:
        """From 0 to 1: the share of usual rows that are more familiar than this one."""
        return self.engine.novelty_one(x)

    def novelty_many(self, X: Any) -> Any:
        """The same for each row: a series for a frame, otherwise an array."""
        self.engine.need_gates("novelty")
        return answers.series(X, self._run(X, step.ASSESS).results["novelty"].copy(), "novelty")

    def explain_one(self, x: dict) -> dict[Hashable, float]:
        """Each feature's effect, largest first.

        An effect is the prediction, or the predicted label's probability, less what it would be
        with that number at its mean or without that category or date.
        """
        from onmoe.model import explanation

        return explanation.effects(self.engine, x)

    def debug_one(self, x: dict) -> str:
        """Why the model says what it does: the route, the opinions and the telling features."""
        from onmoe.model import explanation

        return explanation.account(self.engine, x)

    def summary(self) -> "Summary":
        """What drives it, what has drifted, its experts and concepts, and the latest changes."""
        from onmoe.model import summary

        return summary.summary(self.engine)

    def draw(self) -> "graphviz.Digraph":
        """The hierarchy of experts as a Graphviz graph."""
        from onmoe.model import summary

        return summary.drawing(self.summary())
