"""A linear model over all inputs, with a rate for each: rare flags learn fast, common ones settle.

squares += (gradient * input)^2
weights -= rate * gradient * input / sqrt(squares + damping)
"""

import math

import numpy as np

from onmoe.core import pool
from onmoe.core.encoding import inputs
from onmoe.core.encoding.inputs import NOW
from onmoe.core.parts import ByHead, saved
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle
from onmoe.jit.lanes import block_count, blocks, spread

NEEDS, COST = "memory", 0.2
WEIGHT, CLOCK_WEIGHT = 0.05, ByHead(0.2, 0.1)
SETTINGS = {
    "rate": ByHead(0.5, 0.12),
    "damping": ByHead(0.5, 1.0),
    "most_squares": 20000.0,  # so that it never stops following
}
ARRAYS = {
    "adagrad_weights": saved("f4", "input_rows", "outputs"),
    "adagrad_squares": saved("f4", "input_rows"),
}


@kernel
def consult(m: Handle, seat: int) -> None:
    rows, given = blocks(m.adagrad_weights), inputs.of(m, NOW)
    for b in range(block_count(m.head.outputs(m))):
        scores = spread(0.0)
        for i in range(len(given)):
            scores += rows[given[i].row, b] * given[i].value
        blocks(m.opinions)[seat, b] = scores
    m.head.link(m, m.opinions[seat])


@kernel
def learn(m: Handle, seat: int, target: float, weight: float) -> None:
    if not pool.is_awake(m, seat) and m.core.learned % 7:
        return
    if not pool.is_consulted(m, seat):
        consult(m, seat)
    held = m.adagrad
    rows = blocks(m.adagrad_weights)
    squares = m.adagrad_squares
    given = inputs.of(m, NOW)
    weight *= m.runs.weight
    size = np.float32(weight * m.head.descent(m, m.opinions[seat], target, m.gradient))
    descent, rate = blocks(m.gradient), np.float32(held.rate * weight)
    for i in range(len(given) if size else 0):
        row, value = given[i].row, given[i].value
        squares[row] = min(squares[row] + (size * value) ** 2, held.most_squares)
        step = rate * value / np.float32(math.sqrt(squares[row] + held.damping))
        for b in range(block_count(m.head.outputs(m))):
            rows[row, b] += descent[b] * step


@inlined
def reset_input(m: Handle, _: int, row: int, salt: int, deviation: float) -> None:
    m.adagrad_squares[row] = 0.0
    for b in range(block_count(m.adagrad_weights.shape[1])):
        blocks(m.adagrad_weights)[row, b] = spread(0.0)


@inlined
def move_input(m: Handle, _: int, slot: int, shift: float, stretch: float) -> None:
    inputs.restate(m, m.adagrad_weights, m.tracked[slot], shift, stretch)


@inlined
def move_target(m: Handle, _: int, shift: float, stretch: float) -> None:
    m.adagrad_weights[0, 0] -= shift
    for row in range(m.features.input_rows):
        m.adagrad_weights[row, 0] /= stretch
        m.adagrad_squares[row] /= stretch**2
