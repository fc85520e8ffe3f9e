"""K-best-experts: who learns a row, and which experts that shows to be alike."""

import numpy as np

from onmoe.jit.compiler import kernel


@kernel
def k_best(scores: np.ndarray, count: int, k: int, best: np.ndarray) -> int:
    """Write the positions of the k highest of `count` scores to `best`; return how many.

    They are in descending order, and the earlier of two equal scores comes first.
    """
    found = 0
    for candidate in range(count):
        place = found
        while place > 0 and scores[candidate] > scores[best[place - 1]]:
            if place < k:
                best[place] = best[place - 1]
            place -= 1
        if place < k:
            best[place] = candidate
            found = min(found + 1, k)
    return found


@kernel
def link(links: np.ndarray, first: int, second: int, weight: float) -> None:
    """Count that two experts were a row's best."""
    links[first, second] += weight
    links[second, first] += weight


@kernel
def decay_links(links: np.ndarray, count: int, keep: float) -> None:
    for first in range(count):
        for second in range(count):
            kept = links[first, second] * keep
            links[first, second] = kept if kept > 1e-6 else 0.0
