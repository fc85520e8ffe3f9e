"""The one kind of net: a ReLU layer beside a linear path, over sparse inputs.

    h = relu(W x),  output = link(V x + H h)

A net is `weights[row]`, the W and then the V of each input, and `heads[output]`, which is H.
Activations are laid out like a row of weights.
"""

import math
from typing import Any

import numpy as np

from onmoe.core.chance import uniform_at
from onmoe.core.encoding import inputs
from onmoe.core.parts import Array, ByHead, saved, scratch
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle
from onmoe.jit.lanes import (
    WIDTH,
    Lanes,
    add_to_lane,
    all_blocks,
    block_count,
    blocks,
    greater,
    spread,
    total,
    where_less,
)

NEGLIGIBLE = 2e-3  # of the largest error among the outputs
HEAD_DAMPING = np.float32(3.5)
LARGEST_ERROR = np.float32(3.0)
SLOWEST = 0.25

SETTINGS = {
    "weight_decay": ByHead(5e-4, 5e-5),
    "most_gain": ByHead(1e9, 1.5),
    "initial_bias": ByHead(0.45, 0.16),  # standard deviations of initial weights
    "initial_head": ByHead(0.0, 0.13),
}
ARRAYS = {"gradient": scratch("f4", "width")}


def arrays(name: str, *copies: Any) -> dict[str, Array]:
    """The weights and heads of a net, or of so many copies of one."""
    return {
        f"{name}_weights": saved("f4", *copies, "input_rows", "width"),
        f"{name}_heads": saved("f4", *copies, "classes", "hidden"),
    }


def draw_first(a: Any, weights: np.ndarray, heads: np.ndarray, random: np.random.Generator) -> None:
    bias, head = (random.random((2, a.sizes.hidden)) - 0.5) * 12**0.5
    weights[0, : len(bias)], heads[0] = bias * a.net["initial_bias"], head * a.net["initial_head"]


@inlined
def opinion(m: Handle, activation: np.ndarray) -> np.ndarray:
    return activation[m.core.hidden :]


@kernel
def score(
    m: Handle, weights: np.ndarray, heads: np.ndarray, which: int, activations: np.ndarray
) -> None:
    """Fill the activations: hidden units, then the outputs before the link."""
    rows, activation, given = blocks(weights), blocks(activations), inputs.of(m, which)
    hidden, outputs = block_count(m.core.hidden), m.head.outputs(m)
    width = hidden + block_count(outputs)
    for group in range((width + 2) // 3):
        a, b, c = _three_blocks(group, width)
        first, second, third = spread(0.0), spread(0.0), spread(0.0)
        for i in range(len(given)):
            row, value = rows[given[i].row], given[i].value
            first += row[a] * value
            second += row[b] * value
            third += row[c] * value
        activation[a], activation[b], activation[c] = first, second, third
    for h in range(hidden):
        activation[h] = greater(activation[h], 0.0)
    for b in range(width - hidden):
        summed = activation[hidden + b]
        activation[hidden + b] = add_products(summed, heads, b, outputs, activation, hidden)


@inlined
def forward(
    m: Handle, weights: np.ndarray, heads: np.ndarray, which: int, activations: np.ndarray
) -> None:
    score(m, weights, heads, which, activations)
    m.head.link(m, opinion(m, activations))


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
def pace(rows: float, half_life: float) -> float:
    """Steps shrink as a net gains experience, but it never stops following."""
    return max(SLOWEST, 1 / math.sqrt(1 + rows / half_life))


@kernel
def backward(
    m: Handle,
    weights: np.ndarray,
    heads: np.ndarray,
    which: int,
    activations: np.ndarray,
    target: float,
    rates: np.ndarray,
    weight: float,
) -> None:
    """One normalised SGD step, with `rates` for W, H and V.

    Each layer's step is divided by the energy of its input, and an input moves by its gain.
    """
    rows, activation, descent = blocks(weights), blocks(activations), blocks(m.gradient)
    units, outputs, gains, given = m.core.hidden, m.head.outputs(m), m.gains, inputs.of(m, which)
    largest = m.head.descent(m, opinion(m, activations), target, opinion(m, m.gradient))
    if largest == 0:
        return
    hidden, weight = block_count(units), weight * m.core.pace
    width, hidden_energy, reach = hidden + block_count(outputs), spread(0.0), spread(0.0)
    for h in range(hidden):
        hidden_energy += activation[h] * activation[h]
        descent[h] = spread(0.0)
        active = where_less(0.0, activation[h], blocks(heads)[0, h], 0.0)
        reach += active * active
    energy = HEAD_DAMPING + total(hidden_energy)
    # A step may not move the output by more than its error, however heavy the row.
    gain = rates[0] * total(reach) + rates[1] * (1 - HEAD_DAMPING / energy) + rates[2]
    weight = min(weight, m.net.most_gain / gain)
    head_step = np.float32(rates[1] * weight) / energy
    for output in range(outputs):
        error, head = m.gradient[units + output], blocks(heads[output])
        if abs(error) > NEGLIGIBLE * largest:
            # Beyond this, an error teaches only the linear path, which cannot run away.
            error = min(max(error, -LARGEST_ERROR), LARGEST_ERROR)
            for h in range(hidden):
                descent[h] += head[h] * error
                head[h] += activation[h] * (head_step * error)

    step = np.float32(weight / m.encoded[which].energy)
    for h in range(hidden):
        descent[h] = where_less(0.0, activation[h], descent[h] * (rates[0] * step), 0.0)
    for b in range(width - hidden):
        descent[hidden + b] *= rates[2] * step
    keep = np.float32(1) - m.net.weight_decay * rates[0] * step
    for group in range((width + 2) // 3):
        a, b, c = _three_blocks(group, width)
        first, second, third = descent[a], descent[b], descent[c]
        for i in range(len(given)):
            row, pull = rows[given[i].row], given[i].value * gains[given[i].row]
            row[a], row[b], row[c] = (
                row[a] * keep + first * pull,
                row[b] * keep + second * pull,
                row[c] * keep + third * pull,
            )


@kernel
def initialise(m: Handle, row: np.ndarray, salt: int, deviation: float) -> None:
    """Draw a row's hidden weights from the seed and `salt` alone, and clear the rest."""
    for j in range(len(row)):
        is_drawn = deviation > 0 and j < m.core.hidden
        row[j] = (uniform_at(m, salt * 4099 + j) - 0.5) * 12**0.5 * deviation if is_drawn else 0.0


@kernel
def restate_output(
    m: Handle, weights: np.ndarray, heads: np.ndarray, shift: float, stretch: float
) -> None:
    """Make a net of one output give what it gave, now that old z = shift + stretch * z."""
    column = weights.shape[1] - WIDTH
    weights[0, column] -= shift
    for row in range(m.features.input_rows):
        weights[row, column] /= stretch
    for unit in range(heads.shape[1]):
        heads[0, unit] /= stretch


@kernel
def approach(own: np.ndarray, other: np.ndarray, rate: float) -> None:
    """Move an array this part of the way to another; all the way is a copy."""
    mine, theirs = all_blocks(own), all_blocks(other)
    for b in range(len(mine)):
        mine[b] = mine[b] * (1 - rate) + theirs[b] * rate


@inlined
def copy(m: Handle, source: np.ndarray, target: np.ndarray) -> None:
    """Copy an opinion."""
    for b in range(block_count(m.head.outputs(m))):
        blocks(target)[b] = blocks(source)[b]
