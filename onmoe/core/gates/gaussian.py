"""A running Gaussian, held in one float32 matrix of `shape(dims)`.

Covariance and precision rows alternate, so more dimensions are only more zeros at the end.
Points are float32 vectors of the matrix's width, zero beyond `dims`.
"""

import math
from typing import Any

import numpy as np

from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.lanes import (
    WIDTH,
    Lanes,
    add_to_lane,
    block_count,
    blocks,
    first_lane,
    log,
    padded,
    spread,
    total,
)

# Rows. CROSS is the covariance of the point with a response.
HEADER, MEAN, CROSS, COVARIANCE, PRECISION = range(5)
# Columns of the header. UNSEEN is the mass that the precision does not reflect yet.
MASS, UNSEEN, LOG_HEIGHT, RESPONSE = range(4)
STALE = 0.1  # share of the mass that the precision may lag by


def axes() -> tuple[Any, Any]:
    """The shape of a Gaussian over the view, for declaring an array."""
    return lambda sizes: shape(sizes.dims)[0], lambda sizes: shape(sizes.dims)[1]


def shape(dims: int) -> tuple[int, int]:
    return COVARIANCE + 2 * dims, padded(max(dims, 1))


@inlined
def scatter(
    g: np.ndarray, dims: int, x: np.ndarray, about: np.ndarray, keep: float, add: float
) -> None:
    """covariance = keep * covariance + add * (x - about)(x - about)'"""
    rows = blocks(g)
    for b in range(block_count(dims)):
        offset = (blocks(x)[b] - blocks(about)[b]) * add
        for i in range(dims):
            rows[COVARIANCE + 2 * i, b] = rows[COVARIANCE + 2 * i, b] * keep + offset * (
                x[i] - about[i]
            )


@kernel
def absorb(
    g: np.ndarray, dims: int, x: np.ndarray, response: float, weight: float, window: float
) -> None:
    """Welford's update, which forgets exponentially once the mass reaches `window`."""
    mass = g[HEADER, MASS] + weight
    rate = weight / mass
    scatter(g, dims, x, g[MEAN], 1 - rate, rate * (1 - rate))
    rows, surprise = blocks(g), response - g[HEADER, RESPONSE]
    for b in range(block_count(dims)):
        step = (blocks(x)[b] - rows[MEAN, b]) * rate
        rows[CROSS, b] = (rows[CROSS, b] + step * surprise) * (1 - rate)
        rows[MEAN, b] += step
    g[HEADER, RESPONSE] += rate * surprise
    g[HEADER, MASS] = min(mass, window)
    g[HEADER, UNSEEN] += weight


@kernel
def combine(g: np.ndarray, dims: int, first: np.ndarray, second: np.ndarray, share: float) -> None:
    """Match the moments of a mixture in which `second` has this share. `g` may be `first`."""
    rows, ones, others = blocks(g), blocks(first), blocks(second)
    for b in range(block_count(dims)):
        for i in range(COVARIANCE, COVARIANCE + 2 * dims, 2):
            rows[i, b] = ones[i, b] + (others[i, b] - ones[i, b]) * share
    scatter(g, dims, second[MEAN], first[MEAN], 1.0, share * (1 - share))
    for b in range(block_count(dims)):
        rows[MEAN, b] = ones[MEAN, b] + (others[MEAN, b] - ones[MEAN, b]) * share
    g[HEADER, MASS] = first[HEADER, MASS] + second[HEADER, MASS]


@kernel
def refresh(g: np.ndarray, dims: int, prior: np.ndarray, shrinkage: float, floor: float) -> None:
    """precision = ((1 - shrinkage) covariance + shrinkage prior's covariance + floor I)^-1"""
    rows, targets, width = blocks(g), blocks(prior), block_count(dims)
    for i in range(dims):
        for b in range(width):
            own = rows[COVARIANCE + 2 * i, b]
            rows[PRECISION + 2 * i, b] = own + (targets[COVARIANCE + 2 * i, b] - own) * shrinkage
        g[PRECISION + 2 * i, i] += floor
    # Gauss-Jordan in place. No true pivot is below the floor, so rounding may not put one there.
    log_height = 0.0
    for i in range(dims):
        pivot_row = PRECISION + 2 * i
        pivot = max(g[pivot_row, i], floor)
        log_height -= 0.5 * first_lane(log(pivot / floor))
        g[pivot_row, i] = 1.0
        for b in range(width):
            rows[pivot_row, b] *= 1 / pivot
        for row in range(PRECISION, PRECISION + 2 * dims, 2):
            if row != pivot_row:
                factor = g[row, i]
                for b in range(width):
                    cleared = add_to_lane(rows[row, b], i - WIDTH * b, -factor)
                    rows[row, b] = cleared - rows[pivot_row, b] * factor
    g[HEADER, LOG_HEIGHT] = log_height
    g[HEADER, UNSEEN] = 0.0


@kernel
def move(g: np.ndarray, dims: int, dim: int, mean: float, factor: float) -> None:
    """Restate one dimension, which has this new mean and is `factor` times as wide."""
    g[MEAN, dim] = mean
    g[CROSS, dim] *= factor
    for i in range(dims):
        for row, column in (COVARIANCE + 2 * i, dim), (COVARIANCE + 2 * dim, i):
            g[row, column] *= factor
            g[row + 1, column] /= factor
    g[HEADER, LOG_HEIGHT] -= first_lane(log(factor))
    g[HEADER, UNSEEN] += g[HEADER, MASS]


@inlined
def is_stale(g: np.ndarray, dims: int) -> bool:
    """Whether to invert its covariance again. Wide ones cost more, so they wait longer."""
    unset = g[PRECISION, 0] == 0 if dims else False
    return unset or g[HEADER, UNSEEN] > STALE * g[HEADER, MASS] + dims / 12


@inlined
def solve(g: np.ndarray, dims: int, x: np.ndarray, about: np.ndarray, b: int) -> Lanes:
    """Block b of precision (x - about)."""
    # Two sums, so that each addition need not wait for the one before.
    rows, even, odd = blocks(g), spread(0.0), spread(0.0)
    for pair in range(dims >> 1):
        i = 2 * pair
        even += rows[PRECISION + 2 * i, b] * (x[i] - about[i])
        odd += rows[PRECISION + 2 * i + 2, b] * (x[i + 1] - about[i + 1])
    if dims & 1:
        even += rows[PRECISION + 2 * dims - 2, b] * (x[dims - 1] - about[dims - 1])
    return even + odd


@inlined
def measure(g: np.ndarray, dims: int, x: np.ndarray) -> tuple[Any, Any]:
    """The squared Mahalanobis distance to x, and the response expected there."""
    rows, distance, response = blocks(g), spread(0.0), spread(0.0)
    for b in range(block_count(dims)):
        pull = solve(g, dims, x, g[MEAN], b)
        distance += pull * (blocks(x)[b] - rows[MEAN, b])
        response += pull * rows[CROSS, b]
    return max(total(distance), np.float32(0)), g[HEADER, RESPONSE] + total(response)


@inlined
def log_density(g: np.ndarray, dims: int, x: np.ndarray, tails: float) -> float:
    """Log density with Student tails of `tails` degrees (infinite: normal).

    It leaves out a constant shared by all Gaussians of the same `dims`, `tails` and floor: for
    the normal, -dims / 2 * log(2 pi floor).
    """
    distance = measure(g, dims, x)[0]
    if tails == math.inf:
        return g[HEADER, LOG_HEIGHT] - 0.5 * distance
    return g[HEADER, LOG_HEIGHT] - 0.5 * (tails + dims) * first_lane(
        log(1 + distance * np.float32(1 / tails))
    )
