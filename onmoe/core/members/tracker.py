"""A net that learns each row once, at a high rate, for streams that change every few rows.

weights += rates * weight * gain * input * (negative gradient) / energy      (see `net.py`)
"""

import numpy as np

from onmoe.core import net, pool
from onmoe.core.encoding import features, inputs
from onmoe.core.encoding.inputs import NOW
from onmoe.core.parts import Arrays, ByHead, scratch
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle

READS_ORDER, COST = True, 0.2
WEIGHT, RETURN_WEIGHT = ByHead(0.1, 0.25), ByHead(0.2, 0.0)
STATE = {"mean_strength": "f8"}
SETTINGS = {
    "rates": ByHead((1.0, 3.0, 1.5), (0.5, 0.15, 0.15)),
    "lone_rates": ByHead((1.1, 0.45, 0.7), (0.6, 0.3, 0.11)),  # in a model without memory
}
ARRAYS = net.arrays("tracker") | {"tracker_activations": scratch("f4", "width")}


def start(a: Arrays, random: np.random.Generator) -> None:
    net.draw_first(a, a.tracker_weights, a.tracker_heads, random)


@kernel
def consult(m: Handle, seat: int) -> None:
    net.forward(m, m.tracker_weights, m.tracker_heads, NOW, m.tracker_activations)
    net.copy(m, net.opinion(m, m.tracker_activations), m.opinions[seat])


@inlined
def learn(m: Handle, seat: int, target: float, weight: float) -> None:
    if not pool.is_awake(m, seat):
        return
    if not pool.is_consulted(m, seat):
        consult(m, seat)
    held, is_alone = m.tracker, m.pool.base == seat
    rates = held.lone_rates if is_alone else held.rates
    net.backward(
        m, m.tracker_weights, m.tracker_heads, NOW, m.tracker_activations, target, rates, weight
    )
    if is_alone and (m.core.learned < 1000 or m.core.learned % 32 == 0):
        held.mean_strength = features.rate_one(m, m.tracker_weights, held.mean_strength)


@inlined
def reset_input(m: Handle, _: int, row: int, salt: int, deviation: float) -> None:
    net.initialise(m, m.tracker_weights[row], salt, deviation)


@inlined
def move_input(m: Handle, _: int, slot: int, shift: float, stretch: float) -> None:
    inputs.restate(m, m.tracker_weights, m.tracked[slot], shift, stretch)


@inlined
def move_target(m: Handle, _: int, shift: float, stretch: float) -> None:
    net.restate_output(m, m.tracker_weights, m.tracker_heads, shift, stretch)
