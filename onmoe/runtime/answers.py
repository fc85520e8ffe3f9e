"""What is asked of a model besides its prediction, and the answers as named columns."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from onmoe.core import step
from onmoe.core.batch import RESULT
from onmoe.model import runs
from onmoe.model.model import Model
from onmoe.model.runs import Answers


@dataclass(frozen=True)
class Wanted:
    """A classifier's probabilities, or a regressor's quantiles and interval."""

    probabilities: bool = False
    intervals: bool = False
    quantiles: tuple[float, ...] = ()

    @classmethod
    def everything(cls, task: str, quantiles: tuple[float, ...] = ()) -> "Wanted":
        """What a reply to a request holds."""
        return cls(task == "classification", task == "regression", quantiles)

    def levels(self, engine: Model) -> list[float]:
        """The levels to ask for: the quantiles', and then the interval's ends."""
        miss = (1 - engine.settings.confidence_level) / 2
        return [*self.quantiles, *[miss, 1 - miss] * self.intervals]

    def run(self, engine: Model, job: runs.Job) -> Answers:
        job.levels, job.probabilities = self.levels(engine), self.probabilities
        return runs.run(engine, job)

    def answer(self, engine: Model, X: Any) -> Answers:
        """As `predict_many`, which is blind to the order of rows and changes nothing."""
        return self.run(engine, runs.prepare(engine, X, step.ANSWER))

    def columns(
        self, engine: Model, answers: Answers, classes: Sequence[Hashable] = ()
    ) -> dict[str, list]:
        """`classes` that the model has yet to meet get a column too."""
        prediction = answers.results["prediction"]
        if not engine.is_classifier:
            found = {"prediction": prediction}
            if self.intervals:
                found["lower"], found["upper"] = interval(answers)
            found |= {f"q({q})": answers.quantiles[:, k] for k, q in enumerate(self.quantiles)}
            return {name: column.tolist() for name, column in found.items()}
        choices = [*engine.classes.labels, None]  # -1 stands for no prediction.
        table = {"prediction": [choices[code] for code in prediction.astype(int).tolist()]}
        if self.probabilities:
            names = class_names(list(dict.fromkeys([*engine.classes.labels, *classes])))
            shares = widened(answers.probabilities, len(names)).T.tolist()
            table |= {f"p({name})": p for name, p in zip(names, shares, strict=True)}
        return table


def interval(answers: Answers) -> tuple[np.ndarray, np.ndarray]:
    """It always holds the prediction."""
    prediction, (lower, upper) = answers.results["prediction"], answers.quantiles[:, -2:].T
    return np.minimum(lower, prediction), np.maximum(upper, prediction)


def class_names(classes: Sequence[Hashable], spell: Callable[[Any], str] = str) -> list[str]:
    """Names that stay apart even for the classes 1 and "1"."""
    names = list(map(spell, classes))
    return names if len(set(names)) == len(names) else list(map(repr, classes))


def widened(probabilities: np.ndarray, n_classes: int) -> np.ndarray:
    """With zeros for the classes that came later."""
    more = n_classes - probabilities.shape[1]
    return np.pad(probabilities, [(0, 0), (0, more)]) if more else probabilities


def joined(parts: Sequence[Answers]) -> Answers:
    """These one after another."""
    if len(parts) == 1:
        return parts[0]
    n_classes = max(part.probabilities.shape[1] for part in parts)
    return Answers(
        np.frombuffer(b"".join([part.results.tobytes() for part in parts]), RESULT),
        np.concatenate([widened(part.probabilities, n_classes) for part in parts]),
        np.concatenate([part.quantiles for part in parts]),
    )
