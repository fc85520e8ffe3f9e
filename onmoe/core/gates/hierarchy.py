"""The greedy hierarchy over experts, from their link counts."""

import numpy as np

from onmoe.jit.compiler import inlined, kernel

# One for each expert: the subtree that its row of the link matrix stands for while merging.
SUBTREE = np.dtype([("root", "i4"), ("size", "i4"), ("partner", "i4"), ("affinity", "f4")])


@kernel
def build(
    links: np.ndarray, count: int, balanced: bool, children: np.ndarray, subtrees: np.ndarray
) -> None:
    """Join the two most linked subtrees until one is left. Overwrites `links`.

    Gate j gets `children[j]`: an expert e as e, an earlier gate i as ~i. The last of the
    `count - 1` gates is the root. Raw counts, as published, grow a chain; `balanced` divides
    them by the sizes of the two subtrees.
    """
    for a in range(count):
        subtrees[a].root, subtrees[a].size, subtrees[a].partner = a, 1, -1
    for gate in range(count - 1):
        a = -1
        for other in range(count):
            if subtrees[other].size > 0:
                if subtrees[other].partner < 0:
                    _find_partner(links, count, balanced, subtrees, other)
                if a < 0 or subtrees[other].affinity > subtrees[a].affinity:
                    a = other
        b = subtrees[a].partner
        children[gate, 0], children[gate, 1] = subtrees[a].root, subtrees[b].root
        subtrees[a].root = ~gate
        subtrees[a].size += subtrees[b].size
        subtrees[b].size = 0
        for other in range(count):
            links[a, other] = links[other, a] = links[a, other] + links[b, other]
            if subtrees[other].partner == a or subtrees[other].partner == b:
                subtrees[other].partner = -1


@inlined
def _find_partner(
    links: np.ndarray, count: int, balanced: bool, subtrees: np.ndarray, a: int
) -> None:
    subtrees[a].affinity = -1.0
    for b in range(count):
        if b != a and subtrees[b].size > 0:
            # The small term joins unlinked subtrees smallest first, and breaks ties the same way.
            tie = 1e-3 / (subtrees[a].size + subtrees[b].size)
            affinity = (links[a, b] + tie) / (
                subtrees[a].size * subtrees[b].size if balanced else 1
            )
            if affinity > subtrees[a].affinity:
                subtrees[a].partner, subtrees[a].affinity = b, affinity
