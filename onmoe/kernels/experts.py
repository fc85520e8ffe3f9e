"""The routed experts: their opinion, and K-best updates."""

import numpy as np

from onmoe.kernels import births, density, encoding, gaussian, net, routing
from onmoe.kernels.competition import k_best, link
from onmoe.kernels.compiler import kernel
from onmoe.kernels.handle import Handle
from onmoe.kernels.lanes import block_count, blocks, spread
from onmoe.kernels.layout import ERROR_TERM, NOW, REACHED, ROUTED, K

HALF_LIFE = 1100.0
ERROR_WEIGHT = 0.5  # of the log likelihood, beside the log gate
GATE_TEMPERATURE = 2.0


@kernel
def evaluate(m: Handle, e: int, which: int, into: int) -> None:
    inputs = m.view_inputs[which, : m.work.view_inputs[which]]
    net.forward(m, m.local_weights[e], m.local_heads[e], inputs, into)


@kernel
def train(m: Handle, e: int, which: int, at: int, target: float, weight: float) -> None:
    inputs, energy = m.view_inputs[which, : m.work.view_inputs[which]], m.work.view_energy[which]
    weights, heads, rates = m.local_weights[e], m.local_heads[e], m.tuning.routed_rates
    weight *= net.pace(m.experts[e].rows, HALF_LIFE)
    net.backward(m, weights, heads, m.local_gains, inputs, energy, at, target, rates, weight)


@kernel
def consult(m: Handle) -> None:
    """Blend the experts that the tree reaches by their gates. No other expert is evaluated."""
    routing.route(m)
    encoding.list_view(m, NOW)
    reached, shares, hidden = m.work.reached, m.shares, block_count(m.core.hidden)
    for i in range(reached):
        evaluate(m, m.reached[i], NOW, REACHED + i)
        shares[i] = m.reached_scores[i] / GATE_TEMPERATURE
    net.softmax(shares, 0, reached)
    for b in range(block_count(net.outputs(m))):
        blend = spread(0.0)
        for i in range(reached):
            blend += blocks(m.activations)[REACHED + i, hidden + b] * shares[i]
        blocks(m.opinions)[ROUTED, b] = blend
    if m.core.classify:
        density.consult(m, min(reached, K))


@kernel
def learn(m: Handle, target: float, weight: float, chosen: np.ndarray) -> None:
    """The K experts that are best by gate and fit learn the row; the best one's gate moves."""
    core, reached, usual = m.core, m.work.reached, m.experts[m.reached[0]].loss
    error_weight = 0.0 if core.without >> ERROR_TERM & 1 else ERROR_WEIGHT
    for i in range(reached):
        m.scores[i] = m.reached_scores[i] - error_weight * net.surprise(
            m, REACHED + i, target, usual
        )
    found = k_best(m.scores, reached, K, m.best)
    for rank in range(K):
        chosen[rank] = m.reached[m.best[rank]] if rank < found else -1
    e = int(chosen[0])
    winner, gate = m.experts[e], m.gates[routing.place(e)]
    winner.wins += 1
    winner.rows += 1
    winner.last_won = core.learned
    winner.loss += (net.loss(m, REACHED + m.best[0], target) - winner.loss) / min(winner.rows, 100)
    for rank in range(found):
        train(m, int(chosen[rank]), NOW, REACHED + m.best[rank], target, weight)
    if found > 1:
        link(m.links, e, chosen[1], 1.0)

    if core.classify:
        density.learn(m, e, int(target), weight)
    else:
        density.pool_covariance(m, gate)
    gaussian.absorb(gate, core.dims, m.views[NOW], 0.0, weight, density.WINDOW)
    if density.is_stale(m, gate):
        routing.refresh(m, gate, routing.SHRINKAGE, routing.FLOOR)
    births.consider(m, e)
    routing.maintain(m)
