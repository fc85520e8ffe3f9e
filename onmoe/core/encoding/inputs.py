"""From the values of features to the inputs of the nets and the view of the gates.

Input 0 is the bias. A feature adds its presence, and if it is numeric its height and two hats:

    height = z                          for |z| < knee
             knee * (2 - knee / |z|)    beyond, with the sign of z
    place  = (z / (bend + |z|) + 1) * (KNOTS - 1) / 2,  between the two nearest hats

A whole amount in a column that is mostly zero also sets one of 128 bins, by its hash.
"""

import math
from typing import Any

import numpy as np
from numpy import float32 as f32

from onmoe.core import chance
from onmoe.core.encoding import features, scale
from onmoe.core.encoding.features import DERIVED, GIVEN, KNOTS, VIEW
from onmoe.core.encoding.scale import squash
from onmoe.core.parts import ByHead, Record, record, scratch
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle
from onmoe.jit.lanes import WIDTH, blocks, spread

# Which row is encoded: the current one, or one from memory. The view has working space too.
NOW, PAST, TEMPORARY = range(3)
ALWAYS, RARE = f32(0.999), f32(0.25)  # frequencies
FLAG_ENERGY, HAT_ENERGY = f32(1.5), f32(0.9)
MOST_Z = 1e3
HALF_SPAN = f32((KNOTS - 1) / 2)

SETTINGS = {
    "knee": ByHead(1.5, 2.7),
    "bend": 2.8,  # half of the hats lie within this many standard deviations
    "flag_height": ByHead(1.0, 1.8),  # a flag's size in the view
}


def _most_inputs(sizes: Any) -> int:
    return 4 * features.most_values(sizes) + features.BINNED_FEATURES


ARRAYS = {
    "input_values": scratch(record(row="u4", value="f4"), 2, _most_inputs),
    # `energy` is the squared length of the inputs under their gains; `extreme` the largest |z|;
    # `sketch` two sums of the heights, with signs that differ from feature to feature.
    "encoded": scratch(record(count="i8", energy="f4", extreme="f4", sketch=("f4", 2)), 2),
    "views": scratch("f4", 3, VIEW),
    "old_hats": scratch("f4", KNOTS, WIDTH),
}


@inlined
def of(m: Handle, which: int) -> np.ndarray:
    return m.input_values[which, : m.encoded[which].count]


@inlined
def _place(z: f32, bend: f32) -> f32:
    return (z / (bend + abs(z)) + f32(1)) * HALF_SPAN


@inlined
def _put(inputs: np.ndarray, count: int, row: int, value: f32) -> int:
    inputs[count].row, inputs[count].value = row, value
    return count + 1


@kernel
def encode(m: Handle, values: np.ndarray, which: int) -> None:
    inputs, view, tracked = m.input_values[which], m.views[which], m.tracked
    knee, bend, per_row = m.inputs.knee, m.inputs.bend, 1 / max(m.core.learned, 1)
    for b in range(VIEW // WIDTH):
        blocks(view)[b] = spread(0.0)
    count, energy, extreme = _put(inputs, 0, 0, f32(1)), f32(1), f32(0)
    first = second = f32(0)
    for i in range(len(values)):
        slot, value = values[i].slot, values[i].value
        if slot < 0 or (value == 0 and not tracked[slot].numeric):
            continue
        feature = tracked[slot]
        # Presence says nothing about a feature that is always there.
        frequency = f32(
            1 if feature.origin == DERIVED and feature.numeric else feature.hits * per_row
        )
        if frequency < ALWAYS:
            presence = min(f32(1), f32(4) * (f32(1) - frequency))
            count = _put(inputs, count, feature.flag_row, presence)
            energy += presence * presence * FLAG_ENERGY
        height = m.inputs.flag_height
        if feature.numeric:
            z = f32(min(max(scale.standardise(feature.scale, value), -MOST_Z), MOST_Z))
            height = squash(z, knee)
            if frequency < RARE:  # a rare word's count is mostly noise
                height *= f32(math.sqrt(frequency / RARE))
            count = _put(inputs, count, feature.value_row, height)
            energy += height * height * feature.relevance
            if feature.knots:
                place = _place(z, bend)
                if feature.origin == GIVEN:  # a day of the year is never far out
                    extreme = max(extreme, abs(z))
                knot = np.int32(place)
                count = _put(inputs, count, feature.value_row + 1 + knot, f32(knot + 1) - place)
                count = _put(inputs, count, feature.value_row + 2 + knot, place - f32(knot))
                energy += HAT_ENERGY * feature.relevance
            if feature.binned and 0 < abs(value) < 1e18 and value == np.floor(value):
                chosen = int(chance.uniform_at(m, int(value)) * features.BINS)
                count = _put(inputs, count, feature.value_row + 1 + KNOTS + chosen, f32(1))
                energy += f32(features.BIN_GAIN)
        first += height * f32((feature.key & 4) - 2)
        second += height * f32((feature.key & 8) - 4)
        if feature.dim != 0:
            view[abs(feature.dim) - 1] += height if feature.dim > 0 else -height
    encoded = m.encoded[which]
    encoded.count, encoded.energy, encoded.extreme = count, energy, extreme
    encoded.sketch[0], encoded.sketch[1] = first / 2, second / 4


@kernel
def restate(m: Handle, weights: np.ndarray, feature: Record, shift: float, stretch: float) -> None:
    """Make weights give what they gave before, now that old z = shift + stretch * z.

    The hats take up whatever the height's new weight leaves. Without hats, the bias does.
    """
    rows, old, first = blocks(weights), blocks(m.old_hats), feature.value_row + 1
    knee, bend, factor = m.inputs.knee, m.inputs.bend, m.work.height_factor
    # Along a counter, a slope that is only noise would grow with every move.
    factor = min(factor, 1.0) if feature.knots else factor
    for b in range(rows.shape[1]):
        slope = rows[feature.value_row, b]
        steeper = rows[feature.value_row, b] = slope * factor
        if not feature.knots:
            share = min(feature.hits / (m.core.learned + 1), 1.0)
            rows[0, b] += slope * (m.work.height_offset * share)
        for knot in range(feature.knots):
            old[knot, 0] = rows[first + knot, b]
        for knot in range(feature.knots):
            bent = min(max(float(knot / HALF_SPAN) - 1, -0.99), 0.99)
            z = bend * bent / (1 - abs(bent))
            before = f32(min(max(shift + stretch * z, -MOST_Z), MOST_Z))
            place = _place(before, bend)
            below = int(place)
            hats = old[below, 0] + (old[below + 1, 0] - old[below, 0]) * (place - below)
            linear = slope * squash(before, knee) - steeper * squash(f32(z), knee)
            rows[first + knot, b] = hats + linear


@inlined
def dot(m: Handle, weights: np.ndarray, which: int) -> float:
    """A linear model with one weight an input."""
    inputs, summed = of(m, which), f32(0)
    for i in range(len(inputs)):
        summed += weights[inputs[i].row] * inputs[i].value
    return float(summed)


@kernel
def nudge(m: Handle, weights: np.ndarray, which: int, amount: float) -> None:
    """Change `dot` for this row by about this amount."""
    inputs, step = of(m, which), f32(amount / m.encoded[which].energy)
    for i in range(len(inputs)):
        weights[inputs[i].row] += step * inputs[i].value * m.gains[inputs[i].row]
