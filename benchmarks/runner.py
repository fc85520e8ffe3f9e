"""How a learner is run over a stream: the common interface, river's loop and onmoe's replay."""

from __future__ import annotations

import abc
from collections.abc import Callable
from dataclasses import dataclass, replace
from time import process_time
from typing import Any

import numpy as np
import pandas as pd
import river

from benchmarks import scoring, timing
from benchmarks.cache import cached
from benchmarks.data import CLASSIFICATION, TASKS, Stream

WARM_UP_ROWS = 200


class Unavailable(RuntimeError):
    """A rival is not installed, or cannot run on this stream."""


@dataclass(frozen=True)
class Trial:
    """Test-then-train, with labels `delay` rows late, or none from row `frozen_at` on."""

    delay: int = 0
    frozen_at: int | None = None
    seed: int = 1


PLAIN = Trial()


class Runner(abc.ABC):
    tasks: tuple[str, ...] = TASKS

    @abc.abstractmethod
    def run(self, stream: Stream, trial: Trial = PLAIN) -> tuple[Any, float]:
        """A fresh model's predictions on a prepared stream, and the CPU seconds that they took."""

    def prepare(self, stream: Stream) -> Stream:
        """The stream in the form that `run` takes. This work is not timed."""
        return stream

    def seconds(self, stream: Stream) -> float:
        return self.run(stream)[1]

    def recipe(self, stream: Stream) -> str | None:
        """The version and settings that fix the predictions; None if they must not be cached."""
        return None

    def residuals(self, stream: Stream, trial: Trial = PLAIN) -> np.ndarray:
        def compute() -> np.ndarray:
            prepared = self.prepare(stream)
            predictions, _ = self.run(prepared, trial)
            return scoring.residuals(stream.task, prepared.y[trial.frozen_at :], predictions)

        return self._remembered(stream, repr(trial), compute)

    def error(self, stream: Stream, trial: Trial = PLAIN) -> float:
        return scoring.error(stream.task, self.residuals(stream, trial))

    def microseconds(self, stream: Stream) -> float:
        """The cost of a row, warmed up: the best of up to three runs, if they are short."""
        stream = self.prepare(stream)
        self.seconds(stream[:WARM_UP_ROWS])
        return 1e6 * timing.best(lambda: self.seconds(stream)) / len(stream)

    def _remembered(
        self, stream: Stream, question: str, compute: Callable[[], np.ndarray]
    ) -> np.ndarray:
        recipe = self.recipe(stream)
        return cached(stream, recipe + question, compute) if recipe else compute()


@dataclass
class RowLoop(Runner):
    """Any river learner, through `predict_one` and `learn_one`."""

    build: Callable[[Stream, Trial], Any]
    tasks: tuple[str, ...] = TASKS
    cache: bool = True

    def run(
        self, stream: Stream, trial: Trial = PLAIN, method: str = "predict_one"
    ) -> tuple[list, float]:
        model = self.build(stream, trial)
        predict, learn = getattr(model, method), model.learn_one
        rows, y = stream.dicts(), stream.y.tolist()
        start = process_time()
        if trial.frozen_at is not None:
            for x, target in zip(rows[: trial.frozen_at], y, strict=False):
                learn(x, target)
            predictions = [predict(x) for x in rows[trial.frozen_at :]]
        else:
            predictions = [predict(x) for x in rows[: trial.delay]]
            for x, labelled, target in zip(rows[trial.delay :], rows, y, strict=False):
                predictions.append(predict(x))
                learn(labelled, target)
        return predictions, process_time() - start

    def likelihoods(self, stream: Stream, trial: Trial = PLAIN) -> np.ndarray:
        """The probability given to each row's true label."""

        def compute() -> np.ndarray:
            prepared = self.prepare(stream)
            answers, _ = self.run(prepared, trial, "predict_proba_one")
            return np.array([p.get(y, 0) for p, y in zip(answers, prepared.y, strict=True)], float)

        return self._remembered(stream, f"likelihoods {trial}", compute)

    def recipe(self, stream: Stream) -> str | None:
        return f"river {river.__version__} {self.build(stream, PLAIN)!r}" if self.cache else None

    def prepare(self, stream: Stream) -> Stream:
        # river's logistic regression needs labels 0 and 1.
        return replace(stream.with_label_codes(), X=stream.dicts())


@dataclass
class Replay(Runner):
    """onmoe, through its batch methods. It is never cached."""

    fast: bool = False

    def build(self, stream: Stream, trial: Trial = PLAIN, **settings: Any) -> Any:
        # Imported late, so that the rivals can be scored without compiling the engine.
        from onmoe import MoEClassifier, MoERegressor

        learner = MoEClassifier if stream.task == CLASSIFICATION else MoERegressor
        return (learner.fast if self.fast else learner)(
            seed=trial.seed, delay=trial.delay, **settings
        )

    @property
    def through_dicts(self) -> RowLoop:
        return RowLoop(self.build, cache=False)

    def run(self, stream: Stream, trial: Trial = PLAIN) -> tuple[Any, float]:
        model = self.build(stream, trial)
        start = process_time()
        if trial.frozen_at is not None:
            seen = stream[: trial.frozen_at]
            model.learn_many(seen.X, seen.y)
            predictions = model.predict_many(stream[trial.frozen_at :].X)
        else:
            predictions = model.replay(stream.X, stream.y)
        return predictions, process_time() - start

    def likelihoods(self, stream: Stream, trial: Trial = PLAIN) -> np.ndarray:
        model = self.build(stream, trial)
        probabilities = np.nan_to_num(np.asarray(model.replay_proba(stream.X, stream.y), float))
        columns = pd.Index(list(model.classes)).get_indexer(stream.y)
        return np.where(columns < 0, 0, probabilities[np.arange(len(stream)), columns])
