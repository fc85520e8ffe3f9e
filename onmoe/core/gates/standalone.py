"""The shared kernels as Python calls them, many rows at a time, for the papers' methods."""

import math

import numpy as np

from onmoe.core.gates import competition, gaussian, hierarchy
from onmoe.jit.compiler import entry


@entry
def rank(scores: np.ndarray, best: np.ndarray) -> None:
    for row in range(len(scores)):
        competition.k_best(scores[row], scores.shape[1], best.shape[1], best[row])


@entry
def link(links: np.ndarray, best: np.ndarray) -> None:
    for row in range(len(best)):
        competition.link(links, best[row, 0], best[row, 1], 1.0)


@entry
def build(links: np.ndarray, balanced: bool, children: np.ndarray, subtrees: np.ndarray) -> None:
    hierarchy.build(links, len(links), balanced, children, subtrees)


@entry
def absorb(g: np.ndarray, dims: int, points: np.ndarray, window: float) -> None:
    for row in range(len(points)):
        gaussian.absorb(g, dims, points[row], 0.0, 1.0, window)


@entry
def refresh(bank: np.ndarray, dims: int, prior: np.ndarray, rows: float, floor: float) -> None:
    """Invert every covariance, shrunk as if the prior's were worth this many rows."""
    for i in range(len(bank)):
        mass = bank[i, gaussian.HEADER, gaussian.MASS]
        gaussian.refresh(bank[i], dims, prior, rows / (rows + mass), floor)


@entry
def log_densities(bank: np.ndarray, dims: int, points: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(bank)):
        for row in range(len(points)):
            out[row, i] = gaussian.log_density(bank[i], dims, points[row], math.inf)
