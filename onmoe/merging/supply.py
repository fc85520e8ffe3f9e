"""The rows that teachers supply: those in their memories, and draws for those that have left.

Features are known by key alone, so teachers need not agree on columns or scales.
"""

from collections.abc import Hashable, Sequence

import numpy as np
from scipy import sparse

from onmoe.engine import Engine
from onmoe.merging import draws, recall
from onmoe.passes import Lessons
from onmoe.values import Part

MOST_REMEMBERED = 1 << 16  # rows from all teachers together
LEAST_REMEMBERED = 64  # from each teacher, however many they are
LEAST_ROWS = 8192  # from all teachers together; draws make up for short memories
LIGHTEST = 1 / 8  # of the heaviest teacher's rows, so that a small teacher is not drowned


def supplied(
    teachers: Sequence[Engine], codes: dict[Hashable, int], rng: np.random.Generator
) -> tuple[Lessons, np.ndarray]:
    """What the teachers supply, and how many of those rows each real one stands for."""
    total = sum(teacher.n_rows for teacher in teachers)
    held = np.array([len(recall.held(teacher._state)) for teacher in teachers])
    shares = np.maximum(held * min(MOST_REMEMBERED / held.sum(), 1), LEAST_REMEMBERED)
    pieces, stands_for, worth = [], [], []
    for teacher, most in zip(teachers, shares.astype(int), strict=True):
        remembered = recall.remembered(teacher._state)
        real = remembered[rng.permutation(len(remembered))[:most]]
        wanted = max(min(most, len(remembered)), LEAST_ROWS * teacher.n_rows // total)
        drawn = draws.drawn(teacher, remembered, real, wanted, rng)
        if teacher._classify:
            recode = np.array([codes[label] for label in teacher._classes.labels], float)
            real.targets, drawn.targets = (recode[p.targets.astype(int)] for p in (real, drawn))
        pieces += [real, drawn]
        worth += [1 + len(drawn) / len(real), 0]
        learned = teacher.n_rows / total * float(teacher._state["core"]["mean_weight"])
        stands_for += 2 * [learned / (real.weights.sum() + len(drawn))]

    sizes, keys = list(map(len, pieces)), np.unique(np.concatenate([p.keys for p in pieces]))
    weights = np.concatenate([piece.weights for piece in pieces])
    weights *= np.maximum(np.divide(stands_for, max(stands_for)), LIGHTEST).repeat(sizes)
    titles = {key: title for teacher in teachers for key, title in teacher._titles.items()}
    lessons = Lessons(
        keys,
        sparse.vstack([_under(keys, piece) for piece in pieces], "csr"),
        np.concatenate([piece.targets for piece in pieces]),
        weights / weights.mean(),
        lambda: (Part(key, 0.0, title) for key, title in titles.items()),
    )
    return lessons, np.repeat(worth, sizes)


def _under(keys: np.ndarray, piece: Lessons) -> sparse.csr_array:
    """A piece's values, in the columns of these sorted keys."""
    matrix, shape = piece.values, (len(piece), len(keys))
    columns = keys.searchsorted(piece.keys)[matrix.indices]
    return sparse.csr_array((matrix.data, columns, matrix.indptr), shape)
