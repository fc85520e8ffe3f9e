"""After a change of concept, the former one goes on serving wherever it is still the better.

A change may touch one region only, while relearning disturbs them all. So a logistic gate over
the row's inputs blends the two, until the former concept has lost nearly every row.
"""

import numpy as np

from onmoe.kernels import net, shared
from onmoe.kernels.compiler import inlined, kernel
from onmoe.kernels.handle import Handle
from onmoe.kernels.lanes import block_count, blocks, exp, first_lane
from onmoe.kernels.layout import CONCEPT, CONCEPT_NET, FORMER

RATE, BIAS_BOOST = 2.5, 3.0
LEAST_SHARE, HOLDING_SHARE = 0.1, 0.5
SHARE_ROWS = 100


@kernel
def begin(m: Handle, successor: int, logit: float) -> None:
    """Make the current concept the former one, unless an earlier one still holds a region."""
    core, gate = m.core, m.handover
    holds = HOLDING_SHARE < core.former_share < 1 - LEAST_SHARE
    if holds and successor != core.former:
        return
    for row in range(core.weight_rows):
        gate[row] = -gate[row] if holds else 0.0
    if not holds:
        gate[0] = logit
    core.former, core.former_share = core.concept, 1 - core.former_share if holds else HOLDING_SHARE


@inlined
def is_under_way(m: Handle) -> bool:
    return m.core.former_share > LEAST_SHARE


@kernel
def consult(m: Handle) -> None:
    """Blend the former concept into the current one's opinion."""
    shared.evaluate(m, CONCEPT_NET + m.core.former, shared.CURRENT, FORMER)
    inputs, gate, logit = m.inputs, m.handover, np.float32(0)
    for i in range(m.work.inputs):
        logit += gate[inputs[i].row] * inputs[i].value
    share = m.work.former_share = 1 / (1 + first_lane(exp(min(max(-logit, -8.0), 8.0))))
    opinion, former = blocks(m.opinions[CONCEPT]), blocks(m.activations[FORMER])
    for b in range(block_count(net.outputs(m))):
        opinion[b] += (former[block_count(m.core.hidden) + b] - opinion[b]) * share


@kernel
def learn(m: Handle, target: float) -> None:
    """Move the gate toward the posterior that the former concept made this row."""
    core, inputs, gate, share = m.core, m.inputs, m.handover, m.work.former_share
    usual = m.concepts[core.former].loss
    advantage = net.surprise(m, CONCEPT_NET, target, usual) - net.surprise(m, FORMER, target, usual)
    odds = share * first_lane(exp(advantage))
    step = np.float32(RATE * (odds / (odds + 1 - share) - share) / m.work.energy)
    for i in range(m.work.inputs):
        gate[inputs[i].row] += step * inputs[i].value * m.gains[inputs[i].row]
    gate[0] += step * BIAS_BOOST
    core.former_share += (share - core.former_share) / SHARE_ROWS
