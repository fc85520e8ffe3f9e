"""How local experts' opinions are combined. Arrays are indexed by row, expert and class."""

import numpy as np

from onmoe.papers.densities import Densities, shares

COMBINERS = "local", "classwise", "weighted", "unweighted"


def applicability(
    densities: Densities, points: np.ndarray, scale: float, experts: list, classes: list
) -> np.ndarray:
    """n_kc G_kc(x), summing to 1 in each row, from Gaussians keyed (expert, class, component)."""
    expert_at = {expert: i for i, expert in enumerate(experts)}
    class_at = {label: i for i, label in enumerate(classes)}
    cells = [expert_at[k] * len(classes) + class_at[c] for k, c, _ in densities.slots]
    total = np.zeros((len(experts) * len(classes), len(points)))
    np.add.at(total, cells, shares(densities.log_masses(points, scale)).T)
    return total.T.reshape(len(points), len(experts), len(classes))


def expert_weights(combiner: str, applies: np.ndarray, accuracies: np.ndarray) -> np.ndarray:
    """The paper's weight matrix, by row and expert."""
    if combiner in ("local", "classwise"):
        return applies.sum(axis=2)
    weights = accuracies if combiner == "weighted" else np.ones(applies.shape[1])
    return np.tile(weights / weights.sum(), (len(applies), 1))


def combine(
    combiner: str, opinions: np.ndarray, applies: np.ndarray, accuracies: np.ndarray
) -> np.ndarray:
    """Class probabilities by row."""
    if combiner == "classwise":
        # Where experts rule out every class that the Gaussians allow, the Gaussians decide.
        scores = (applies * (opinions + 1e-12)).sum(axis=1)
    else:
        scores = np.einsum("rk,rkc->rc", expert_weights(combiner, applies, accuracies), opinions)
    return scores / scores.sum(axis=1, keepdims=True)


def smoothed_accuracy(right: float, tried: float) -> float:
    """Laplace's estimate, so that an expert that is barely tested still has a weight."""
    return (right + 1) / (tried + 2)
