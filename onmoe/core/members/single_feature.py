"""For the first rows only: the one feature that decides the label, if there is one.

Nets need dozens of rows to single out a feature among many. Here each feature has a Student
density for each class, with one variance. Features are averaged by their evidence, and the priors
with a weight of one:

    log weight = -(rows - classes) / 2 * log(unexplained share) - log(features * rows)

A feature that explains less than LEAST_EXPLAINED has no say, so mostly this member is silent.
"""

import math

from onmoe.core import pool
from onmoe.core.parts import record, saved, scratch
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle
from onmoe.jit.lanes import block_count, blocks, spread

FEATURES, CLASSES, ROWS = 128, 4, 200  # the first of each
LEAST_EXPLAINED = 0.5

HEAD, NEEDS = "classification", "memory"
WEIGHT = CLOCK_WEIGHT = 1.0
ARRAYS = {
    # Sums of the values less the first one seen, which keeps them small
    "first_sums": saved(record(origin="f8", squares="f8", sums=("f8", CLASSES)), FEATURES),
    "first_counts": saved("f8", CLASSES),
    "first_values": scratch("f8", FEATURES),
    "first_odds": scratch("f8", CLASSES),
}


@inlined
def _applies(m: Handle) -> bool:
    return m.core.learned < ROWS and m.core.classes <= CLASSES


@kernel
def _spread_out(m: Handle) -> int:
    """The current row's value of each feature, less its origin. An absent flag is zero."""
    count = min(m.features.count, FEATURES)
    for slot in range(count):
        m.first_values[slot] = 0.0
    for i in range(m.work.values):
        if 0 <= m.values[i].slot < count:
            m.first_values[m.values[i].slot] = (
                m.values[i].value - m.first_sums[m.values[i].slot].origin
            )
    return count


@kernel
def consult(m: Handle, seat: int) -> None:
    opinion, classes, counts, odds = m.opinions[seat], m.core.classes, m.first_counts, m.first_odds
    for b in range(block_count(classes)):
        blocks(opinion)[b] = spread(0.0)
    for c in range(classes):
        opinion[c] = m.priors[c]
    if not _applies(m):
        return
    rows, count, mass = float(m.core.learned), _spread_out(m), 1.0
    for slot in range(count if rows > classes > 1 else 0):
        held, explained, total = m.first_sums[slot], 0.0, 0.0
        for c in range(classes):
            explained = explained + held.sums[c] ** 2 / max(counts[c], 1.0)
            total = total + held.sums[c]
        spread_in_all = held.squares - total * total / rows
        unexplained = (
            max((held.squares - explained) / spread_in_all, 0.02) if spread_in_all > 0 else 1.0
        )
        if unexplained > 1 - LEAST_EXPLAINED:
            continue
        weight = math.exp(min(-(rows - classes) / 2 * math.log(unexplained), 600.0)) / (
            count * rows
        )
        variance, sum_of_odds = unexplained * spread_in_all / (rows - classes), 1e-300
        for c in range(classes):
            offset = m.first_values[slot] - held.sums[c] / max(counts[c], 1.0)
            odds[c] = (1 + offset * offset / (rows * variance)) ** (-min(rows, 30.0) / 2)
            sum_of_odds += odds[c]
        mass += weight
        for c in range(classes):
            opinion[c] += (odds[c] / sum_of_odds - opinion[c]) * (weight / mass)


@kernel
def learn(m: Handle, seat: int, target: float, weight: float) -> None:
    if not _applies(m):
        if m.pool.seated[0] >> seat & 1:
            pool.retire(m, seat)
        return
    for i in range(m.work.values if m.core.learned == 0 else 0):
        if 0 <= m.values[i].slot < FEATURES and not m.tracked[m.values[i].slot].key & 1:
            m.first_sums[m.values[i].slot].origin = m.values[i].value
    m.first_counts[int(target)] += 1
    for slot in range(_spread_out(m)):
        m.first_sums[slot].sums[int(target)] += m.first_values[slot]
        m.first_sums[slot].squares += m.first_values[slot] ** 2
