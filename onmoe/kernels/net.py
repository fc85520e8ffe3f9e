"""The one kind of expert: a ReLU layer beside a linear path, over sparse inputs.

A net is `weights[row]`, the hidden and then the output weights of each input, and `heads[output]`,
which read the hidden layer. Activations are laid out like a row of weights.
"""

import math

import numpy as np

from onmoe.kernels.chance import uniform_at
from onmoe.kernels.compiler import inlined, kernel
from onmoe.kernels.handle import Handle
from onmoe.kernels.lanes import (
    WIDTH,
    Lanes,
    add_to_lane,
    all_blocks,
    block_count,
    blocks,
    exp,
    first_lane,
    greater,
    highest,
    log,
    positions,
    spread,
    total,
    where_less,
)

MAX_RESIDUAL = 3.0
SURE = 0.998  # a row given this probability teaches too little to pay for its step
NEGLIGIBLE = 2e-3
HEAD_DAMPING = np.float32(3.5)
SLOWEST = 0.25


@inlined
def outputs(m: Handle) -> int:
    return m.core.classes if m.core.classify else 1


@inlined
def forward(
    m: Handle, weights: np.ndarray, heads: np.ndarray, inputs: np.ndarray, into: int
) -> None:
    """Fill row `into` of the activations: hidden units, then probabilities or the estimate."""
    rows, activation = blocks(weights), blocks(m.activations[into])
    hidden, classes, classify = block_count(m.core.hidden), outputs(m), m.core.classify
    width = hidden + block_count(classes)
    for group in range((width + 2) // 3):
        a, b, c = _three_blocks(group, width)
        first, second, third = spread(0.0), spread(0.0), spread(0.0)
        for i in range(len(inputs)):
            row, value = rows[inputs[i].row], inputs[i].value
            first += row[a] * value
            second += row[b] * value
            third += row[c] * value
        activation[a], activation[b], activation[c] = first, second, third
    for h in range(hidden):
        activation[h] = greater(activation[h], 0.0)
    for b in range(width - hidden):
        summed = activation[hidden + b]
        activation[hidden + b] = add_products(summed, heads, b, classes, activation, hidden)
    if classify:
        softmax(m.activations[into], hidden, classes)


@inlined
def add_products(
    summed: Lanes, rows: np.ndarray, b: int, count: int, vector: np.ndarray, length: int
) -> Lanes:
    """Add block b of the product of the first `count` rows with `length` blocks of a vector."""
    for lane in range(min(WIDTH, count - b * WIDTH)):
        row, product = blocks(rows[b * WIDTH + lane]), spread(0.0)
        for i in range(length):
            product += row[i] * vector[i]
        summed = add_to_lane(summed, lane, total(product))
    return summed


@inlined
def _three_blocks(group: int, width: int) -> tuple[int, int, int]:
    """One pass over the inputs serves three blocks, all of a usual net. The last may repeat."""
    return 3 * group, min(3 * group + 1, width - 1), min(3 * group + 2, width - 1)


@inlined
def softmax(values: np.ndarray, first: int, count: int) -> None:
    """Turn `count` logits from block `first` on into probabilities, and the padding into zeros."""
    logits, top, mass = blocks(values), spread(-1e30), spread(0.0)
    for b in range(block_count(count)):
        top = greater(top, where_less(positions(b * WIDTH), count, logits[first + b], -1e30))
    peak = highest(top)
    for b in range(block_count(count)):
        logits[first + b] = where_less(
            positions(b * WIDTH), count, exp(logits[first + b] - peak), 0.0
        )
        mass += logits[first + b]
    for b in range(block_count(count)):
        logits[first + b] *= np.float32(1) / total(mass)


@inlined
def loss(m: Handle, at: int, target: float) -> float:
    """The bounded log loss or squared error of row `at` of the activations."""
    if m.core.classify:
        return 1e-3 - first_lane(log(m.activations[at, m.core.hidden + int(target)] + 1e-3))
    return min((target - m.activations[at, m.core.hidden]) ** 2, MAX_RESIDUAL**2)


@inlined
def surprise(m: Handle, at: int, target: float, usual: float) -> float:
    """The loss in nats, for which a squared error is measured against the usual one."""
    nats = loss(m, at, target) * (1.0 if m.core.classify else 0.5 / (usual + 1e-6))
    return min(nats, m.tuning.surprise_cap)


@inlined
def pace(rows: float, half_life: float) -> float:
    """Steps shrink as an expert gains experience, but it never stops following."""
    return max(SLOWEST, 1 / math.sqrt(1 + rows / half_life))


@inlined
def backward(
    m: Handle,
    weights: np.ndarray,
    heads: np.ndarray,
    gains: np.ndarray,
    inputs: np.ndarray,
    energy: float,
    at: int,
    target: float,
    rates: np.ndarray,
    weight: float,
) -> None:
    """One normalised SGD step on the loss of row `at` of the activations.

    Each layer's step is divided by the energy of its input, and an input moves by its gain.
    """
    rows, activation, descent = blocks(weights), blocks(m.activations[at]), blocks(m.gradient)
    units, classes = m.core.hidden, outputs(m)
    hidden = block_count(units)
    width = hidden + block_count(classes)
    if m.core.classify:
        if m.activations[at, units + int(target)] > SURE:
            return
        for b in range(width - hidden):
            descent[hidden + b] = add_to_lane(
                0.0 - activation[hidden + b], int(target) - b * WIDTH, 1.0
            )
    else:
        residual = target - m.activations[at, units]
        descent[hidden] = add_to_lane(0.0, 0, min(max(residual, -MAX_RESIDUAL), MAX_RESIDUAL))

    hidden_energy = spread(0.0)
    for h in range(hidden):
        hidden_energy += activation[h] * activation[h]
        descent[h] = spread(0.0)
    head_step = np.float32(rates[1] * weight) / (HEAD_DAMPING + total(hidden_energy))
    for output in range(classes):
        error, head = m.gradient[units + output], blocks(heads[output])
        if abs(error) > NEGLIGIBLE:
            for h in range(hidden):
                descent[h] += head[h] * error
                head[h] += activation[h] * (head_step * error)

    step = np.float32(weight / energy)
    for h in range(hidden):
        descent[h] = where_less(0.0, activation[h], descent[h] * (rates[0] * step), 0.0)
    for b in range(width - hidden):
        descent[hidden + b] *= rates[2] * step
    keep = np.float32(1) - m.tuning.weight_decay * rates[0] * step
    for group in range((width + 2) // 3):
        a, b, c = _three_blocks(group, width)
        first, second, third = descent[a], descent[b], descent[c]
        for i in range(len(inputs)):
            row, pull = rows[inputs[i].row], inputs[i].value * gains[inputs[i].row]
            row[a], row[b], row[c] = (
                row[a] * keep + first * pull,
                row[b] * keep + second * pull,
                row[c] * keep + third * pull,
            )


@kernel
def initialise(m: Handle, row: np.ndarray, salt: int, deviation: float) -> None:
    """Draw a row's hidden weights from the seed and `salt` alone, and clear the rest."""
    for j in range(len(row)):
        draw = (uniform_at(m, salt * 4099 + j) - 0.5) * 12**0.5
        row[j] = draw * deviation if j < m.core.hidden else 0.0


@kernel
def approach(own: np.ndarray, other: np.ndarray, rate: float) -> None:
    """Move an array this part of the way to another; all the way is a copy."""
    mine, theirs = all_blocks(own), all_blocks(other)
    for b in range(len(mine)):
        mine[b] = mine[b] * (1 - rate) + theirs[b] * rate


@kernel
def clone(weights: np.ndarray, heads: np.ndarray, n: int, source: int) -> None:
    approach(weights[n], weights[source], 1.0)
    approach(heads[n], heads[source], 1.0)
