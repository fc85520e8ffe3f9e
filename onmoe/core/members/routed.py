"""The routed experts: the long-term memory of regions, trained by K-best-experts.

They share one net, and each has a head of its own on that net's hidden layer:

    expert e's opinion = link(shared scores + heads[e] h + bias[e])

Of the three experts that a row reaches, the K with the best log gate + error_weight * log
likelihood take a normalised SGD step on it. They learn new rows as far as the stream is in no
particular order, and otherwise rows from their samples, which are.
"""

import numpy as np

from onmoe.core import chance, memory, net, pool
from onmoe.core.encoding import features, inputs
from onmoe.core.encoding.inputs import NOW, PAST
from onmoe.core.gates import births, routing, sample
from onmoe.core.gates.competition import k_best
from onmoe.core.gates.routing import REACH, K
from onmoe.core.parts import Arrays, ByHead, saved, scratch
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle
from onmoe.jit.lanes import WIDTH, block_count, blocks, exp, positions, spread, total, where_less

GATE_TEMPERATURE = 2.0

NEEDS, COST = "experts", 0.8
WEIGHT, LONG_TERM_WEIGHT = ByHead(0.1, 0.0), ByHead(0.45, 0.0)
REGION_WEIGHT, CLOCK_WEIGHT, SPARSE_WEIGHT = 0.15, 0.0, ByHead(0.2, 0.0)
STATE = {"steps": "f8", "owed": "f8", "mean_strength": "f8"}
SETTINGS = {
    "rates": ByHead((2.5, 0.42, 0.18), (0.8, 0.48, 0.18)),
    "half_life": 6000.0,
    "local_rate": 0.15,
    "error_weight": 0.5,
    "least_effort": 0.1,  # rehearsals a row
    "most_effort": ByHead(14.0, 8.0),
    "newcomer_effort": 400.0,
    "newcomer_share": 0.25,  # of an even share of the sample
    "rerouted_share": 0.15,
    # In a sorted table, the newest rows have been rehearsed least.
    "newest_share": ByHead(0.1, 0.3),
    "newest_span": 0.25,
    "asleep_share": 0.125,  # of the new rows, that still teach the gates while nothing needs them
    "share_rate": 0.01,
}
ARRAYS = net.arrays("routed") | {
    "local_heads": saved("f4", "experts", "classes", "hidden"),
    "local_biases": saved("f4", "experts", "outputs"),
    "routed_shares": saved("f4", "outputs"),  # of the targets that it has lately learned
    "routed_activations": scratch("f4", "width"),
    "local_opinions": scratch("f4", REACH, "outputs"),
    "shares": scratch("f4", WIDTH),
}


def start(a: Arrays, random: np.random.Generator) -> None:
    net.draw_first(a, a.routed_weights, a.routed_heads, random)


@kernel
def _ask(m: Handle, which: int, count: int) -> None:
    """The opinions of the shared net and of the first experts in `reached`."""
    activations, outputs = m.routed_activations, m.head.outputs(m)
    net.score(m, m.routed_weights, m.routed_heads, which, activations)
    scores, hidden = blocks(net.opinion(m, activations)), block_count(m.core.hidden)
    for b in range(block_count(outputs) if which == PAST and m.coverage.sortedness > 0.5 else 0):
        scores[b] += m.head.tilt(m, blocks(m.routed_shares)[b], b)
    for i in range(count):
        e, opinion = m.reached[i], m.local_opinions[i]
        for b in range(block_count(outputs)):
            own = scores[b] + blocks(m.local_biases)[e, b]
            blocks(opinion)[b] = net.add_products(
                own, m.local_heads[e], b, outputs, blocks(activations), hidden
            )
        m.head.link(m, opinion)
    m.head.link(m, net.opinion(m, activations))


@kernel
def consult(m: Handle, seat: int) -> None:
    """Blend the experts that the tree reaches by their gates. No other expert is evaluated."""
    routing.route_current(m)
    _ask(m, NOW, m.work.reached)
    odds = exp((blocks(m.reached_scores)[0] - m.reached_scores[0]) * (1 / GATE_TEMPERATURE))
    odds = where_less(positions(0), m.work.reached, odds, 0.0)
    blocks(m.shares)[0] = odds * (1 / total(odds))
    for b in range(block_count(m.head.outputs(m))):
        blend = spread(0.0)
        for i in range(m.work.reached):
            blend += blocks(m.local_opinions)[i, b] * m.shares[i]
        blocks(m.opinions)[seat, b] = blend


@kernel
def _step(m: Handle, which: int, count: int, target: float, weight: float) -> None:
    """Teach the shared net, and the experts at the first places of `best`."""
    held, activations, hidden = m.routed, m.routed_activations, block_count(m.core.hidden)
    held.steps += 1
    for b in range(block_count(m.head.outputs(m))):
        kept = blocks(m.routed_shares)[b] * (1 - held.share_rate) + 1e-12
        blocks(m.routed_shares)[b] = m.head.tally(m, kept, b, target, held.share_rate)
    weight *= net.pace(held.steps, held.half_life)
    units, energy = blocks(activations), spread(0.0)
    for h in range(hidden):
        energy += units[h] * units[h]
    step = np.float32(held.local_rate * weight * m.core.pace) / (net.HEAD_DAMPING + total(energy))
    for rank in range(count):
        e, errors = m.reached[m.best[rank]], m.gradient
        largest = m.head.descent(m, m.local_opinions[m.best[rank]], target, errors)
        for output in range(m.head.outputs(m) if largest else 0):
            if abs(errors[output]) > net.NEGLIGIBLE * largest:
                m.local_biases[e, output] += step * errors[output]
                for h in range(hidden):
                    blocks(m.local_heads[e, output])[h] += units[h] * (step * errors[output])
    net.backward(
        m, m.routed_weights, m.routed_heads, which, activations, target, held.rates, weight
    )


@kernel
def _compete(
    m: Handle, which: int, target: float, weight: float, is_asked: bool, trains: bool
) -> int:
    """Find the K best of the experts reached, and return the winner. If it `trains`, they learn."""
    reached, usual, loss = m.work.reached, m.experts[m.reached[0]].loss, m.shares
    for i in range(reached):
        loss[i] = m.head.loss(m, m.local_opinions[i], target) if is_asked else usual
        m.scores[i] = m.reached_scores[i] - m.routed.error_weight * m.head.surprise(
            m, loss[i], usual
        )
    found = k_best(m.scores, reached, K, m.best)
    e, second = m.reached[m.best[0]], m.reached[m.best[1]] if found > 1 else -1
    m.members.learn_region(m, which, e, target, weight)
    if trains:
        routing.reward(m, which, e, second, weight)
    if is_asked:
        m.experts[e].loss += (loss[m.best[0]] - m.experts[e].loss) / min(m.experts[e].rows + 1, 100)
    if trains and is_asked:
        _step(m, which, found, target, weight)
    return e


@kernel
def learn(m: Handle, seat: int, target: float, weight: float) -> None:
    held, disorder, place = m.routed, m.coverage.disorder, m.work.sample_place
    is_awake = pool.is_awake(m, seat)
    is_routed = m.routing.seats & ~m.pool.asleep != 0  # for this or another member
    is_routed |= chance.uniform(m) < held.asleep_share
    if is_routed or place >= 0:
        if is_routed:
            routing.route_current(m)
        else:
            routing.route(m, NOW, 1)
        if is_awake and not pool.is_consulted(m, seat):
            _ask(m, NOW, m.work.reached)
        share = (1 - max(disorder, m.coverage.sortedness)) * m.runs.weight
        is_secret = m.work.is_secret
        trains = chance.uniform(m) < share and is_routed and not is_secret
        e = _compete(m, NOW, target, weight, is_awake, trains)
        m.memory_rows[memory.latest(m, m.core.learned)].expert = -1 if is_secret else e
        if place >= 0:
            memory.keep(m, place, m.work.raw_target, weight)
            sample.assign(m, place, e, NOW)
        if trains:
            births.consider(m, e)
    if (m.core.learned < 4000 or m.core.learned % 8 == 0) and chance.uniform(m) < disorder:
        held.mean_strength = features.rate_one(m, m.routed_weights, held.mean_strength)

    held.owed += (
        held.least_effort * (is_awake or not m.clock.column) + m.coverage.urgency * held.most_effort
    )
    held.owed += held.newcomer_effort * _is_newcomer(m, target)
    while held.owed >= 1:
        held.owed -= 1
        _rehearse(m)


@inlined
def _is_newcomer(m: Handle, target: float) -> bool:
    """Whether a table sorted by class has only just come to this one, which may be its last."""
    if m.runs.alternates or not m.coverage.sortedness:
        return False
    even_share = m.memory.sampled / max(m.core.classes, 5)
    return m.class_masses[int(target)] < m.routed.newcomer_share * even_share


@inlined
def _rehearse(m: Handle) -> None:
    is_newest = chance.uniform(m) < m.routed.newest_share * m.coverage.sortedness
    if is_newest:
        age = (
            min(m.core.learned * m.routed.newest_span, m.memory.recent - 1) * chance.uniform(m) ** 2
        )
        place = memory.latest(m, m.core.learned - int(age))
        if chance.uniform(m) > memory.weight_of(m, place) or not m.memory_rows[place].start:
            return
    else:
        place = memory.draw_sampled(m, False)
    if place < 0 or m.memory_rows[place].expert < 0:
        return
    target, weight = memory.target_of(m, place), memory.step_of(m, place)
    memory.encode(m, place, PAST)
    if not is_newest and chance.uniform(m) < m.routed.rerouted_share:
        routing.route(m, PAST, REACH)
        _ask(m, PAST, m.work.reached)
        e = _compete(m, PAST, target, weight, True, True)
        sample.assign(m, place, e, PAST)
        births.consider(m, e)
    else:
        m.reached[0], m.best[0] = m.memory_rows[place].expert, 0
        _ask(m, PAST, 1)
        _step(m, PAST, 1, target, weight)
    if not is_newest:
        memory.note_ease(m, place, net.opinion(m, m.routed_activations))


@inlined
def reset_input(m: Handle, _: int, row: int, salt: int, deviation: float) -> None:
    net.initialise(m, m.routed_weights[row], salt + 4, deviation)


@inlined
def move_input(m: Handle, _: int, slot: int, shift: float, stretch: float) -> None:
    inputs.restate(m, m.routed_weights, m.tracked[slot], shift, stretch)


@kernel
def move_target(m: Handle, _: int, shift: float, stretch: float) -> None:
    net.restate_output(m, m.routed_weights, m.routed_heads, shift, stretch)
    m.routed.steps *= stretch < 1e3
    for e in range(m.routing.count):
        m.local_biases[e, 0] /= stretch
        m.experts[e].loss /= stretch**2
        for unit in range(m.core.hidden):
            m.local_heads[e, 0, unit] /= stretch


@inlined
def split_region(m: Handle, _: int, e: int, child: int, middle: float, deviation: float) -> None:
    net.approach(m.local_heads[child], m.local_heads[e], 1.0)
    net.approach(m.local_biases[child], m.local_biases[e], 1.0)
