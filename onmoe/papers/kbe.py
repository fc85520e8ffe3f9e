"""K-best experts, online, over any river learners."""

import abc
import copy
import math
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any

import numpy as np
from river import base, linear_model, naive_bayes, preprocessing, tree

from onmoe.papers import learners
from onmoe.papers.competition import CHOICES, Tree, count_links, guided, k_best
from onmoe.papers.gates import ClassifierGates, GaussianGates
from onmoe.papers.locator import parse

LEAST_GATE = 1e-3  # so that an expert with a far lower error can win a row from anywhere
LEAST_CHANCE = 1e-3
_NOISE_ROWS = 200


class _KBE(base.Estimator):
    """Experts that compete for rows, under a tree of gates that picks one for each input.

    Parameters
    ----------
    experts
        River learners, which may differ in kind. Copies of them learn, as `members`.
    k
        How many experts learn each row.
    gate
        A river classifier to clone for each node of the tree. By default, Gaussians.
    routing
        "hard" evaluates one expert; "soft" averages all by the gates' probabilities.
    choice
        "error" ranks experts by their error alone, as published. "guided" adds the gates' opinion.
    balanced
        Divide link counts by the sizes of the subtrees. False is the published rule.
    gate_paths
        Train the gates on the way to the "best" expert, or to each of the "k-best".
    warm_up
        How many rows, dealt at random, each expert learns before they compete.
    rebuild_every
        Rows between rebuilds of the tree.
    seed
        Fixes the deal.
    """

    _kind: type[base.Estimator]

    def __init__(
        self,
        experts: Sequence[Any],
        k: int = 2,
        gate: Any = None,
        routing: str = "hard",
        choice: str = "guided",
        balanced: bool = True,
        gate_paths: str = "best",
        warm_up: int = 20,
        rebuild_every: int = 500,
        seed: int | None = None,
    ) -> None:
        if not isinstance(experts, list | tuple) or not experts:
            raise ValueError("experts must be a list of one or more river learners")
        for expert in experts:
            learners.require_kind("Each expert", expert, self._kind)
        if gate is not None:
            learners.require_kind("gate", gate, base.Classifier)
        learners.require_count("k", k)
        learners.require_count("warm_up", warm_up)
        learners.require_count("rebuild_every", rebuild_every)
        learners.require_option("routing", routing, ("hard", "soft"))
        learners.require_option("choice", choice, CHOICES)
        learners.require_option("gate_paths", gate_paths, ("best", "k-best"))
        self.experts = experts
        self.k = k
        self.gate = gate
        self.routing = routing
        self.choice = choice
        self.balanced = balanced
        self.gate_paths = gate_paths
        self.warm_up = warm_up
        self.rebuild_every = rebuild_every
        self.seed = seed

        self.members = [copy.deepcopy(expert) for expert in experts]
        self.links = np.zeros((len(experts), len(experts)))
        first = Tree(self.links, bool(balanced))
        self.gates = GaussianGates(first) if gate is None else ClassifierGates(first, gate)
        self._rows = 0
        self._deal = _deal(len(experts), k, warm_up, random.Random(seed))
        self._start()

    @property
    def tree(self) -> Tree:
        return self.gates.tree

    def learn_one(self, x: dict, y: Any) -> None:
        inputs = parse(x)
        self._require_target(y)
        scores = None
        if self._rows < len(self._deal):
            winners = self._deal[self._rows]
        else:
            weights = self.gates.weights(x, inputs) if self.choice == "guided" else None
            scores = self._scores(x, y, weights)[None]
            winners = k_best(scores, self.k)[0].tolist()
        for expert in winners:
            self.members[expert].learn_one(x, y)
        self.gates.learn(x, inputs, winners if self.gate_paths == "k-best" else winners[:1])
        self._rows += 1
        self._note_target(y)
        if scores is not None:
            self.links = np.require(self.links, requirements="W")  # it may be restored read-only
            count_links(self.links, scores)
            if self._rows % self.rebuild_every == 0:
                self.gates.rebuild(Tree(self.links, bool(self.balanced)))

    def weights_one(self, x: dict) -> dict[int, float]:
        """The experts that would answer this row, by position, with their weights."""
        inputs = parse(x)
        if self.routing == "hard":
            return {self.gates.route(x, inputs): 1.0}
        weights = self.gates.weights(x, inputs).tolist()
        return {expert: weight for expert, weight in enumerate(weights) if weight > 0}

    @abc.abstractmethod
    def _start(self) -> None: ...

    @abc.abstractmethod
    def _require_target(self, y: Any) -> None: ...

    @abc.abstractmethod
    def _note_target(self, y: Any) -> None: ...

    @abc.abstractmethod
    def _scores(self, x: dict, y: Any, weights: np.ndarray | None) -> np.ndarray:
        """Higher for a better expert: by error alone, or guided by the gates' `weights`."""


class KBERegressor(_KBE, base.Regressor):
    __doc__ = _KBE.__doc__
    _kind = base.Regressor

    def predict_one(self, x: dict) -> float:
        weights = self.weights_one(x).items()
        return float(sum(weight * self.members[i].predict_one(x) for i, weight in weights))

    def _start(self) -> None:
        self._noise = 0.0  # the recent squared error of the expert that the gates prefer

    def _require_target(self, y: Any) -> None:
        if not isinstance(y, Real | np.bool_) or not math.isfinite(y):
            raise ValueError(f"The target must be a finite number, not {y!r}")

    def _note_target(self, y: Any) -> None:
        pass

    def _scores(self, x: dict, y: Any, weights: np.ndarray | None) -> np.ndarray:
        gaps = np.array([member.predict_one(x) - y for member in self.members], float)
        errors = np.fmin(abs(gaps), 1e100) ** 2
        if weights is None:
            return -errors
        # Clipped, or one wild row would leave the choice to the gates for a long time.
        error = min(errors[weights.argmax()], 25 * self._noise or math.inf)
        self._noise += (error - self._noise) / min(self._rows - len(self._deal) + 1, _NOISE_ROWS)
        return guided(np.log(weights + LEAST_GATE), errors, self._noise)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict]:
        linear = preprocessing.StandardScaler() | linear_model.LinearRegression()
        yield {"experts": [linear] * 3}


class KBEClassifier(_KBE, base.Classifier):
    __doc__ = _KBE.__doc__
    _kind = base.Classifier

    def predict_proba_one(self, x: dict, **kwargs: Any) -> dict[Any, float]:
        chances = dict.fromkeys(self._labels, 0.0)
        for expert, weight in self.weights_one(x).items():
            for label, chance in learners.opinion(self.members[expert], x).items():
                chances[label] = chances.get(label, 0.0) + weight * chance
        return learners.normalised(chances) or learners.frequencies(self._labels)

    @property
    def _multiclass(self) -> bool:
        return all(expert._multiclass for expert in self.experts)

    def _start(self) -> None:
        self._labels: Counter = learners.new_label_counts(self._multiclass)

    def _require_target(self, y: Any) -> None:
        learners.require_label(y, self._labels, self._multiclass)

    def _note_target(self, y: Any) -> None:
        self._labels[y] += 1

    def _scores(self, x: dict, y: Any, weights: np.ndarray | None) -> np.ndarray:
        chances = np.array([learners.opinion(member, x).get(y, 0.0) for member in self.members])
        if weights is None:
            return chances
        return np.log(weights + LEAST_GATE) + 0.5 * np.log(chances + LEAST_CHANCE)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict]:
        yield {"experts": [naive_bayes.GaussianNB(), tree.HoeffdingTreeClassifier()] * 2}


def _deal(experts: int, k: int, rows: int, rng: random.Random) -> list[list[int]]:
    """Who learns each warm-up row: k experts at a time, in shuffled rounds."""
    rounds = (rng.sample(range(experts), experts) for _ in range(rows))
    return [order[start : start + k] for order in rounds for start in range(0, experts, k)]
