"""The two kinds of gate for online K-best experts."""

from collections import deque
from typing import Any

import numpy as np

from onmoe.papers.competition import Split, Tree
from onmoe.papers.densities import Densities, shares
from onmoe.papers.learners import opinion
from onmoe.papers.locator import Inputs, Locator

WINDOW = 2000  # rows that an expert's Gaussian remembers
PRIOR_ROWS = 10
REPLAYED = 200  # rows from which a new gate starts


class GaussianGates:
    """One Gaussian an expert, over the rows that it won.

    A node stands for the sum of the Gaussians below it, so every tree gives the same weights, and
    a rebuild loses nothing.
    """

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.densities = Densities(window=WINDOW, prior_rows=PRIOR_ROWS)
        self.locator = Locator(self.densities)

    def weights(self, x: dict, inputs: Inputs) -> np.ndarray:
        weights = np.zeros(len(self.tree.root))
        if not self.densities.slots:
            return weights + 1 / len(weights)
        logs = self.densities.log_masses(self.locator.point(inputs))[0]
        weights[list(self.densities.slots)] = shares(logs)
        return weights

    def route(self, x: dict, inputs: Inputs) -> int:
        return int(self.weights(x, inputs).argmax())

    def learn(self, x: dict, inputs: Inputs, winners: list[int]) -> None:
        point = self.locator.learn(inputs)
        for expert in winners:
            self.densities.add(expert, point)

    def rebuild(self, tree: Tree) -> None:
        self.tree = tree


class ClassifierGates:
    """One river classifier a node, which learns only the rows whose winner is below it."""

    def __init__(self, tree: Tree, template: Any) -> None:
        self.template = template
        self.nodes: dict[Split, Any] = {}
        self.recent: deque[tuple[dict, list[int]]] = deque(maxlen=REPLAYED)
        self.rebuild(tree)

    def weights(self, x: dict, inputs: Inputs) -> np.ndarray:
        return self.tree.weights(1, lambda split: self._chance_of_right(split, x))[0]

    def route(self, x: dict, inputs: Inputs) -> int:
        return self.tree.descend(lambda split: self._chance_of_right(split, x) > 0.5)

    def learn(self, x: dict, inputs: Inputs, winners: list[int]) -> None:
        self._teach(self.nodes, x, winners)
        self.recent.append((dict(x), winners))

    def rebuild(self, tree: Tree) -> None:
        """Keep each gate whose two sides are unchanged; the others learn the recent rows."""
        self.tree = tree
        kept = {split: self.nodes[split] for split in tree.splits.values() if split in self.nodes}
        new = {split: self.template.clone() for split in tree.splits.values() if split not in kept}
        self.nodes = kept | new
        if new:
            for x, winners in self.recent:
                self._teach(new, x, winners)

    def _teach(self, gates: dict[Split, Any], x: dict, winners: list[int]) -> None:
        for expert in winners:
            for split, right in self.tree.path(expert):
                if split in gates:
                    gates[split].learn_one(x, right)

    def _chance_of_right(self, split: Split, x: dict) -> float:
        chances = opinion(self.nodes[split], x)
        return chances.get(True, 0.0) if chances else 0.5
