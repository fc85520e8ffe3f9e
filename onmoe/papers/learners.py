"""What the online wrappers ask of the river learners inside them, and of their own arguments."""

from collections import Counter
from collections.abc import Collection
from numbers import Integral
from typing import Any

from river import base
from river.base.estimator import unwrap_estimator

from onmoe.inputs.values import is_missing


def opinion(classifier: Any, x: dict) -> dict[Any, float]:
    """Probabilities that sum to 1, even from a classifier without any; empty if it has no idea."""
    try:
        chances = classifier.predict_proba_one(x)
    except NotImplementedError:
        label = classifier.predict_one(x)
        return {} if label is None else {label: 1.0}
    return normalised(chances)


def normalised(weights: dict[Any, Any]) -> dict[Any, float]:
    total = sum(weights.values())
    return {label: float(weight / total) for label, weight in weights.items()} if total > 0 else {}


def new_label_counts(multiclass: bool) -> Counter:
    """river's binary classifiers name both labels before they have seen either."""
    return Counter() if multiclass else Counter({False: 0, True: 0})


def frequencies(counts: Counter) -> dict[Any, float]:
    return normalised(counts) or normalised(dict.fromkeys(counts, 1))


def require_label(y: Any, counts: Counter, multiclass: bool) -> None:
    if is_missing(y):
        raise ValueError("The label is missing")
    if y not in counts and not multiclass:
        raise ValueError(f"The experts are binary, so a label must be True or False, not {y!r}")


def require_kind(name: str, learner: Any, kind: type[base.Estimator]) -> None:
    if not isinstance(unwrap_estimator(learner), kind):
        raise TypeError(f"{name} must be a river {kind.__name__.lower()}, not {learner!s}")


def require_count(name: str, value: Any, least: int = 1) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")


def require_option(name: str, value: Any, options: Collection[str]) -> None:
    if value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}")
