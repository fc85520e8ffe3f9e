"""From a row's raw values to the inputs of the nets and the view of the gates."""

import math

import numpy as np
from numpy import float32 as f32

from onmoe.kernels import chance, features, scale
from onmoe.kernels.compiler import inlined, kernel
from onmoe.kernels.handle import Handle
from onmoe.kernels.lanes import blocks, spread
from onmoe.kernels.layout import BINS, KNOTS, NOW

BEND = f32(2.8)  # half of the hats lie within this many standard deviations
ALWAYS, RARE = f32(0.999), f32(0.25)  # frequencies
FLAG_ENERGY, HAT_ENERGY = f32(1.5), f32(0.9)


@inlined
def _put(inputs: np.ndarray, count: int, row: int, value: float | f32) -> int:
    inputs[count].row, inputs[count].value = row, value
    return count + 1


@kernel
def encode(m: Handle) -> None:
    """Row 0 is the bias. A feature adds its presence, its value, two hats and maybe a bin."""
    work, inputs, view, row, slots = m.work, m.inputs, m.views[NOW], m.row, m.slots
    knee, per_row = m.tuning.knee, 1 / max(m.core.learned, 1)
    for b in range(len(blocks(view))):
        blocks(view)[b] = spread(0.0)
    count, energy, unsettled = _put(inputs, 0, 0, f32(1)), f32(1), False
    for i in range(work.count):
        value, slot = row[i].value, features.find(m, row[i].key)
        slots[i] = slot
        if slot < 0:
            unsettled = True
            continue
        feature = m.features[slot]
        if not feature.numeric and value == 0:
            continue
        # Presence says nothing about a feature that is always there.
        frequency = f32(feature.hits * per_row)
        if frequency < ALWAYS:
            presence = min(f32(1), f32(4) * (f32(1) - frequency))
            count = _put(inputs, count, feature.flag_row, presence)
            energy += presence * presence * FLAG_ENERGY
        if feature.numeric:
            z = f32(min(max(scale.standardise(feature.scale, value), -1e3), 1e3))
            size = abs(z)
            height = z if size < knee else math.copysign(knee * (f32(2) - knee / size), z)
            if frequency < RARE:  # a rare word's count is mostly noise
                height *= math.sqrt(frequency / RARE)
            count = _put(inputs, count, feature.value_row, height)
            energy += height * height * feature.relevance
            if feature.knots:
                place = (z / (BEND + size) + f32(1)) * f32((KNOTS - 1) / 2)
                knot = np.int32(place)
                count = _put(inputs, count, feature.value_row + 1 + knot, f32(knot + 1) - place)
                count = _put(inputs, count, feature.value_row + 2 + knot, place - f32(knot))
                energy += HAT_ENERGY * feature.relevance
            if feature.binned and 0 < abs(value) < 1e18 and value == np.floor(value):
                chosen = int(chance.uniform_at(m, int(value)) * BINS)
                count = _put(inputs, count, feature.value_row + 1 + KNOTS + chosen, f32(1))
                energy += f32(features.BIN_GAIN)
        else:
            height = m.tuning.flag_height
            unsettled |= features.shows_number(feature, value) or features.needs_dim(
                m, feature, value
            )
        if feature.dim != 0:
            view[abs(feature.dim) - 1] += height if feature.dim > 0 else -height
    work.inputs, work.energy, work.unsettled = count, energy, unsettled


@kernel
def list_view(m: Handle, which: int) -> None:
    """State a view as the inputs of a routed expert."""
    inputs, view, gains = m.view_inputs[which], m.views[which], m.local_gains
    count, energy = _put(inputs, 0, 0, f32(1)), f32(1)
    for dim in range(m.core.dims):
        _put(inputs, count, 1 + dim, view[dim])
        count += view[dim] != 0
        energy += view[dim] * view[dim] * gains[1 + dim]
    m.work.view_inputs[which], m.work.view_energy[which] = count, energy
