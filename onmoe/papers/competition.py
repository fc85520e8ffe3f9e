"""K-best choice, link counts and the tree: the Python face of their kernels."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from onmoe.core.gates import hierarchy, standalone

CHOICES = "guided", "error"


def k_best(scores: np.ndarray, k: int) -> np.ndarray:
    """For each row, the experts with the k highest scores, best first. NaN counts as lowest."""
    best = np.empty((len(scores), min(k, scores.shape[1])), np.int64)
    standalone.rank(np.fmax(scores, -np.inf, dtype=np.float64, order="C"), best)
    return best


def count_links(links: np.ndarray, scores: np.ndarray) -> None:
    """Link each row's two best experts."""
    if len(links) > 1:
        standalone.link(links, k_best(scores, 2))


def guided(log_gates: np.ndarray, squared_errors: np.ndarray, usual_error: float) -> np.ndarray:
    """Regression scores that favour the experts to which the gates could really send a row.

    The usual error includes the gates' own mistakes, so errors count for more than a likelihood
    would give them; otherwise the first, arbitrary regions never move.
    """
    return log_gates - 2 * squared_errors / (usual_error or 1.0)


class Split(NamedTuple):
    """A gate, named by the experts on its two sides. It says True for the right one."""

    left: tuple[int, ...]
    right: tuple[int, ...]


class Tree:
    """The greedy hierarchy. `splits` maps the experts below each gate to that gate."""

    def __init__(self, links: np.ndarray, balanced: bool) -> None:
        count = len(links)
        children = np.empty((count - 1, 2), np.int32)
        standalone.build(links.copy(), balanced, children, np.empty(count, hierarchy.SUBTREE))
        self.root = tuple(range(count))
        self.splits: dict[tuple[int, ...], Split] = {}
        below = {expert: self.root[expert : expert + 1] for expert in self.root}
        for gate, pair in enumerate(children.tolist()):
            split = Split(*sorted(below[child] for child in pair))
            below[~gate] = tuple(sorted(split.left + split.right))
            self.splits[below[~gate]] = split

    def __repr__(self) -> str:
        return f"Tree({self.nested()})"

    def nested(self, node: tuple[int, ...] | None = None) -> Any:
        """The tree as nested pairs of expert numbers."""
        node = node or self.root
        return tuple(map(self.nested, self.splits[node])) if len(node) > 1 else node[0]

    def descend(self, goes_right: Callable[[Split], bool]) -> int:
        node = self.root
        while split := self.splits.get(node):
            node = split.right if goes_right(split) else split.left
        return node[0]

    def path(self, expert: int) -> Iterator[tuple[Split, bool]]:
        """The gates from the root to an expert, each with the answer that leads there."""
        node = self.root
        while split := self.splits.get(node):
            right = expert in split.right
            yield split, right
            node = split[right]

    def weights(self, rows: int, chance_of_right: Callable[[Split], Any]) -> np.ndarray:
        """By row and expert, the product of the gates' probabilities along its path."""
        weights = np.ones((rows, len(self.root)))
        for split in self.splits.values():
            right = np.reshape(chance_of_right(split), (-1, 1))
            weights[:, split.left] *= 1 - right
            weights[:, split.right] *= right
        return weights
