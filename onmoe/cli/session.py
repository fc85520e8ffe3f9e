"""A model under test-then-train, with its scores and its place in the source."""

import collections
import contextlib
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from onmoe import MoEClassifier, MoERegressor
from onmoe.cli import rows, tasks, terminal
from onmoe.cli.position import Position
from onmoe.cli.scores import NO_CHANGE, ONMOE, Scores
from onmoe.report.history import History
from streams.stream import Batch

Model = MoEClassifier | MoERegressor


def task_of(model: Model) -> tasks.Task:
    return "classification" if isinstance(model, MoEClassifier) else "regression"


class Session:
    def __init__(self, model: Model, compare: bool, record: bool) -> None:
        self.model, self.task = model, task_of(model)
        self.scores = Scores(self.task == "classification")
        self.position = Position()
        self.history = History() if record else None
        self.seconds: dict[str, float] = collections.defaultdict(float)
        self.rivals = {}
        if compare:
            from onmoe.cli import rivals

            self.rivals = rivals.build(self.scores.classify, model.seed, model.delay)

    def step(self, batch: Batch) -> np.ndarray:
        """Predict each row, and score and learn those with a label; return the model's trace."""
        X, y = batch
        labelled = y.is_valid().to_numpy(zero_copy_only=False)
        labels = y.drop_null()
        with self._timing(ONMOE):
            if len(labels):
                filled = pa.chunked_array([y.fill_null(labels[0])])
                trace = self.model.trace(X, filled, labelled.astype(float))
            else:
                trace = self.model.trace(X)
        if len(labels):
            self._score(X, labelled, self._truth(labels), trace)
        self.position.advance(batch)
        return trace

    def _truth(self, labels: pa.Array) -> np.ndarray:
        if isinstance(self.model, MoERegressor):
            return labels.to_numpy(zero_copy_only=False).astype(float)
        places = {label: place for place, label in enumerate(self.model.classes)}
        encoded = labels.dictionary_encode()
        distinct = np.array([places[label] for label in encoded.dictionary.to_pylist()], float)
        return distinct[encoded.indices.to_numpy()]

    def _score(self, X: Any, labelled: np.ndarray, truth: np.ndarray, trace: np.ndarray) -> None:
        predictions = {ONMOE: trace["prediction"][labelled]}
        if self.rivals:
            predictions |= self._ask_rivals(X, labelled, truth)
        predictions[NO_CHANGE] = self.scores.no_change(truth, self.model.delay)
        losses = self.scores.add(truth, predictions)
        if self.history:
            numbers = self.position.rows + np.flatnonzero(labelled)
            self.history.add(numbers, trace[labelled], losses, self.scores.classify)
            self.history.keep_latest(X, trace["expert"])

    def _ask_rivals(self, X: Any, labelled: np.ndarray, truth: np.ndarray) -> dict[str, np.ndarray]:
        from onmoe.cli.rivals import plain

        xs = [plain(x) for x, wanted in zip(rows.dicts(X), labelled, strict=True) if wanted]
        predictions = {}
        for name, rival in list(self.rivals.items()):
            try:
                with self._timing(name):
                    predictions[name] = rival.replay(xs, truth)
            except Exception as error:  # A rival's failure must not cost the user their model.
                terminal.say(f"{name} failed on these rows and is left out: {error!r}")
                del self.rivals[name]
        return predictions

    @contextlib.contextmanager
    def _timing(self, name: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.seconds[name] += time.perf_counter() - began
