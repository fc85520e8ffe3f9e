"""The nets that see every feature, at three time scales.

The tracker learns each row once. The student also rehearses past rows of the current concept.
A concept is the student's weights averaged while that concept lasts, and it outlives it.
"""

from onmoe.kernels import net
from onmoe.kernels.compiler import kernel
from onmoe.kernels.handle import Handle
from onmoe.kernels.layout import CONCEPT_NET, STUDENT_NET

CURRENT = -1  # in place of a place in memory
STUDENT_HALF_LIFE = 2800.0
PAUSE = 5.5  # the alarm at which a concept stops learning


@kernel
def evaluate(m: Handle, n: int, place: int, into: int) -> None:
    if place == CURRENT:
        inputs = m.inputs[: m.work.inputs]
    else:
        inputs = m.past_inputs[m.memory[place].start :][: m.memory[place].count]
    net.forward(m, m.weights[n], m.heads[n], inputs, into)


@kernel
def train(m: Handle, n: int, place: int, at: int, target: float, weight: float) -> None:
    if n == STUDENT_NET:
        rates = m.tuning.student_rates
        weight *= net.pace(m.concepts[m.core.concept].rows, STUDENT_HALF_LIFE)
    else:
        rates = m.tuning.tracker_rates if m.core.memory else m.tuning.lone_rates
    if place == CURRENT:
        inputs, energy = m.inputs[: m.work.inputs], m.work.energy
    else:
        past = m.memory[place]
        inputs, energy = m.past_inputs[past.start :][: past.count], past.energy
    net.backward(m, m.weights[n], m.heads[n], m.gains, inputs, energy, at, target, rates, weight)


@kernel
def average(m: Handle) -> None:
    """Move the current concept toward the student: a few rows at a time, as many as a step has."""
    core, tuning = m.core, m.tuning
    concept, n = m.concepts[core.concept], CONCEPT_NET + core.concept
    if concept.alarm > PAUSE:
        return
    window = min(1 + concept.rows * tuning.average_share, tuning.average_rows + 2 * core.horizon)
    stride = min(core.weight_rows, max(int(m.work.inputs * min(max(1.0, 100 / window), 4.0)), 8))
    start = core.averaged_row
    stop = min(start + stride, core.weight_rows)
    rate = min(1.0, core.weight_rows / stride / window)
    net.approach(m.weights[n, start:stop], m.weights[STUDENT_NET, start:stop], rate)
    core.averaged_row = stop % core.weight_rows
    if core.learned % 4 == 0:
        net.approach(m.heads[n], m.heads[STUDENT_NET], min(1.0, 4 / window))
