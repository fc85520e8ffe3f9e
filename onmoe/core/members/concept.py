"""The net of the concept in charge: the running average of a student that rehearses.

The student takes an SGD step on each row and on three recent rows of the same concept, and

    concept += (student - concept) / window

`switching.py` decides which concept is in charge. A change may touch one region only, while
relearning disturbs them all. So after a switch, a logistic gate over the inputs blends the former
concept back in, and the student goes on rehearsing its rows, wherever it is still the better.
"""

import numpy as np

from onmoe.core import chance, coverage, memory, net, pool, switching
from onmoe.core.encoding import features, inputs
from onmoe.core.encoding.inputs import NOW, PAST
from onmoe.core.parts import Arrays, ByHead, Growth, saved, scratch
from onmoe.core.switching import CURRENT, FORMER, SPARE, STUDENT
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle
from onmoe.jit.lanes import block_count, blocks, exp, first_lane

WIDE = 256  # inputs; wider rows get one rehearsal, to bound their cost
SHARE_ROWS = 100

NEEDS, COST, CLOCK_WEIGHT = "memory", 1.5, 0.1
WEIGHT, RETURN_WEIGHT = ByHead(0.2, 0.0), ByHead(0.7, 0.0)
REGION_WEIGHT = ByHead(0.25, 0.0)
STATE = {"averaged_row": "i8", "mean_strength": "f8"}
SETTINGS = {
    "rates": ByHead((2.5, 0.42, 0.18), (0.8, 0.48, 0.18)),
    "half_life": 2800.0,
    "gate_rate": 6.0,
    "rehearsals": 3,
    "absent_share": ByHead(0.45, 0.25),
    "average_share": ByHead(0.17, 0.05),  # of a concept's age, up to `average_rows`
    "average_rows": ByHead(800.0, 360.0),
}
WORK = {"former_share": "f8"}
ARRAYS = (
    net.arrays("student")
    | net.arrays("concept", "concept_nets")
    | {"former_gate": saved("f4", "input_rows"), "concept_activations": scratch("f4", 4, "width")}
)
GROWS = {"concept_nets": Growth(2, 2, most="concepts")}


def start(a: Arrays, random: np.random.Generator) -> None:
    net.draw_first(a, a.student_weights, a.student_heads, random)
    a.concept_weights[0], a.concept_heads[0] = a.student_weights, a.student_heads


@kernel
def consult(m: Handle, seat: int) -> None:
    held, opinion = m.switching, m.opinions[seat]
    net.copy(m, switching.evaluate(m, m.memory.concept, CURRENT), opinion)
    if switching.is_blending(m):
        former = blocks(switching.evaluate(m, held.former, FORMER))
        share = switching.former_share(m, NOW)
        m.work.former_share = share
        for b in range(block_count(m.head.outputs(m))):
            blocks(opinion)[b] += (former[b] - blocks(opinion)[b]) * share


@kernel
def _study(m: Handle, which: int, at: int, target: float, weight: float) -> None:
    weights, heads, activations = m.student_weights, m.student_heads, m.concept_activations[at]
    weight *= net.pace(m.concepts[m.memory.concept].rows, m.concept.half_life)
    net.forward(m, weights, heads, which, activations)
    net.backward(m, weights, heads, which, activations, target, m.concept.rates, weight)


@kernel
def learn(m: Handle, seat: int, target: float, weight: float) -> None:
    held, learned = m.concept, m.core.learned
    if not pool.is_awake(m, seat) and learned % 15:
        return
    if not pool.is_consulted(m, seat):
        consult(m, seat)
    if (learned < 1000 or learned % 8 == 0) and chance.uniform(m) > m.coverage.disorder:
        held.mean_strength = features.rate_one(
            m, m.concept_weights[m.memory.concept], held.mean_strength
        )
    _study(m, NOW, STUDENT, target, weight * m.runs.weight)
    if switching.is_blending(m):
        _learn_gate(m, target)
    switching.choose(m, target, weight)
    for _ in range(held.rehearsals if m.encoded[NOW].count <= WIDE else 1):
        place = _draw(m)
        if place >= 0:
            _study(m, PAST, SPARE, memory.target_of(m, place), memory.step_of(m, place))
            if place < m.memory.recent:  # the ease of a sampled row is the routed net's
                memory.note_ease(m, place, net.opinion(m, m.concept_activations[SPARE]))
    _average(m)


@inlined
def _draw(m: Handle) -> int:
    """Encode a row to rehearse, and return its place; or -1."""
    if switching.is_blending(m) and m.switching.former_share > m.switching.local_share:
        place = memory.latest(
            m, m.core.learned - chance.below(m, min(m.core.learned, m.memory.recent))
        )
        row = m.memory_rows[place]
        if row.concept == m.switching.former and row.start and row.number >= m.memory.usable_from:
            memory.encode(m, place, PAST)
            if (
                switching.former_share(m, PAST) > 0.8
                and chance.uniform(m) < memory.weight_of(m, place) * row.run_weight
            ):
                return place
    if len(m.experts) and chance.uniform(m) < m.concept.absent_share * min(
        1.0, 1.25 - m.coverage.disorder * 2
    ):
        place = coverage.draw_absent(m)
        if (
            place >= 0
            and m.memory_rows[place].concept == m.memory.concept
            and chance.uniform(m) < memory.weight_of(m, place)
        ):
            return place
    place = memory.draw_recent(m, True)
    if place >= 0:
        memory.encode(m, place, PAST)
    return place


@inlined
def _learn_gate(m: Handle, target: float) -> None:
    """Move the gate toward the posterior that the former concept made this row."""
    held, share = m.switching, m.work.former_share
    usual = m.concepts[held.former].loss
    advantage = switching.surprise(m, CURRENT, target, usual) - switching.surprise(
        m, FORMER, target, usual
    )
    odds = share * first_lane(exp(advantage))
    step = m.concept.gate_rate * (odds / (odds + 1 - share) - share)
    inputs.nudge(m, m.former_gate, NOW, step)
    held.former_share += (share - held.former_share) / SHARE_ROWS


@inlined
def _average(m: Handle) -> None:
    """Move the concept toward the student: a few rows at a time, as many as a step has."""
    held, j, rows = m.concept, m.memory.concept, m.features.input_rows
    if m.concepts[j].alarm > switching.PAUSE:
        return
    window = min(
        1 + m.concepts[j].rows * held.average_share, held.average_rows + 2 * m.core.horizon
    )
    stride = min(rows, max(int(m.encoded[NOW].count * min(max(1.0, 100 / window), 4.0)), 8))
    start = held.averaged_row % rows
    stop = min(start + stride, rows)
    rate = min(1.0, rows / stride / window) * m.runs.weight
    net.approach(m.concept_weights[j, start:stop], m.student_weights[start:stop], rate)
    held.averaged_row = stop
    if m.core.learned % 4 == 0:
        net.approach(m.concept_heads[j], m.student_heads, min(1.0, 4 / window) * m.runs.weight)


@kernel
def reset_input(m: Handle, _: int, row: int, salt: int, deviation: float) -> None:
    net.initialise(m, m.student_weights[row], salt + 2, deviation)
    m.former_gate[row] = 0.0
    for j in range(m.switching.count):  # averages of the student start as it does
        net.approach(m.concept_weights[j, row], m.student_weights[row], 1.0)


@kernel
def move_input(m: Handle, _: int, slot: int, shift: float, stretch: float) -> None:
    inputs.restate(m, m.student_weights, m.tracked[slot], shift, stretch)
    for j in range(m.switching.count):
        inputs.restate(m, m.concept_weights[j], m.tracked[slot], shift, stretch)


@kernel
def move_target(m: Handle, _: int, shift: float, stretch: float) -> None:
    net.restate_output(m, m.student_weights, m.student_heads, shift, stretch)
    for j in range(m.switching.count):
        net.restate_output(m, m.concept_weights[j], m.concept_heads[j], shift, stretch)
        m.concepts[j].loss = m.concepts[j].loss / stretch**2 if stretch < 1e3 else 1.0
        m.concepts[j].rows *= stretch < 1e3
