"""Classes, numbered from 0. An opinion is a probability for each, and the loss is log loss.

Opinions are pooled as  softmax(log prior + bias + sum of weight * log(opinion / prior + doubt)).
"""

import math

import numpy as np

from onmoe.core import runs
from onmoe.core.core import MAX_CLASSES
from onmoe.core.parts import Arrays, saved, within
from onmoe.core.pool import CONTEXTS, LONG_TERM, in_flight
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle
from onmoe.jit.lanes import (
    WIDTH,
    Lanes,
    add_to_lane,
    block_count,
    blocks,
    exp,
    first_lane,
    greater,
    highest,
    lesser,
    log,
    positions,
    spread,
    swapped,
    total,
    where_less,
)

LEAST_LIKELIHOOD = 1e-3  # in the loss that members compete on
RESTATES = False
RARE_DISTANCE = 0.5  # of a signal from the stream's mean
LEAST_LOSS = 0.3  # nats; a rise that is small beside this is no drift
SURE = 0.004  # of the other classes' share: a smaller error does not pay for its step
ECHO = 0.12  # the chance that a key repeats its last class, under the hypothesis that it does
LEAST_CURVATURE = 2.0

HEAD = "classification"
STATE = {"arrived": "i8", "sparseness": "f8"}
SETTINGS = {
    "doubt": 0.04,  # probability spread over the classes of every opinion, by their shares
    "late_curvature": 4.0,
    "evenness": 0.3,
    "surprise_cap": 3.3,
    "most_curvature": 100.0,  # of a bias; it follows about this many rows of its class
}
ARRAYS = {
    "class_biases": saved("f4", CONTEXTS, "outputs"),
    "bias_curvatures": saved("f4", CONTEXTS, "outputs"),
    "priors": saved("f4", "outputs"),
    "log_priors": saved("f4", "outputs"),
    "class_of_label": saved("i2", MAX_CLASSES),  # plus one; 0 until the label has arrived
    "label_of_class": saved("i2", MAX_CLASSES),
}


def check(a: Arrays) -> None:
    arrived = a.classification["arrived"]
    within(
        "the count of classes", arrived, a.core["classes"], min(a.core["labels"], a.sizes.classes)
    )
    within("a label's class", a.class_of_label, 0, arrived)
    within("a class's label", a.label_of_class, 0, max(a.core["labels"] - 1, 0))


def check_targets(a: Arrays, targets: np.ndarray, count: int) -> None:
    within("a stored class", targets, 0, max(count - 1, 0))


@inlined
def outputs(m: Handle) -> int:
    return m.core.classes


@inlined
def room_for(m: Handle, label: float) -> int:
    return m.classification.arrived + (m.class_of_label[int(label)] == 0)


@inlined
def softmax(values: np.ndarray, count: int) -> None:
    """Turn `count` logits into probabilities, and the padding into zeros."""
    logits, top, mass = blocks(values), spread(-1e30), spread(0.0)
    if count == 2:
        odds = exp(lesser(swapped(logits[0]) - logits[0], 40.0))
        logits[0] = where_less(positions(0), 2, 1.0 / (odds + 1.0), 0.0)
        return
    for b in range(block_count(count)):
        top = greater(top, where_less(positions(b * WIDTH), count, logits[b], -1e30))
    peak = highest(top)
    for b in range(block_count(count)):
        logits[b] = where_less(positions(b * WIDTH), count, exp(logits[b] - peak), 0.0)
        mass += logits[b]
    for b in range(block_count(count)):
        logits[b] *= np.float32(1) / total(mass)


@kernel
def link(m: Handle, scores: np.ndarray) -> None:
    softmax(scores, m.core.classes)


@inlined
def lone_outputs(m: Handle) -> tuple[int, int]:
    """The range of outputs that need a score against the rest. Of two classes, one does."""
    return (1 if m.core.classes <= 2 else 0), min(m.core.classes, WIDTH)


@inlined
def link_each(m: Handle, scores: Lanes, opinion: np.ndarray) -> None:
    odds = exp(lesser(scores, 30.0))
    blocks(opinion)[0] = where_less(positions(0), m.core.classes, odds / (odds + 1.0), 0.0)
    if m.core.classes <= 2:
        opinion[0] = 1 - opinion[1]
    for c in range(WIDTH, block_count(m.core.classes) * WIDTH):
        opinion[c] = m.class_masses[c] / m.runs.mass


@inlined
def first_score(m: Handle, output: int) -> float:
    """The log odds of a class before anything is known of the row."""
    return m.log_priors[output] - math.log(1 + 1e-6 - m.priors[output])


@inlined
def derivatives(m: Handle, scores: Lanes, targets: Lanes, output: int) -> tuple[Lanes, Lanes]:
    """The negative gradient and the curvature of one class's loss against the rest."""
    chance = 1.0 / (exp(lesser(0.0 - scores, 30.0)) + 1.0)
    offset = targets - output
    return where_less(offset * offset, 0.25, 1.0, 0.0) - chance, chance * (1.0 - chance)


@inlined
def loss(m: Handle, opinion: np.ndarray, target: float) -> float:
    return LEAST_LIKELIHOOD - first_lane(log(opinion[int(target)] + LEAST_LIKELIHOOD))


@inlined
def surprise(m: Handle, loss: float, usual: float) -> float:
    """A loss in nats, bounded."""
    return min(loss, m.classification.surprise_cap)


@inlined
def usual_surprise(m: Handle, usual: float) -> float:
    return usual


@inlined
def kept_loss(m: Handle, loss: float) -> float:
    """What a running mean of losses should take in."""
    return min(loss, m.classification.surprise_cap)


@inlined
def descent(m: Handle, opinion: np.ndarray, target: float, into: np.ndarray) -> float:
    """Write the negative gradient at the scores; return its size, or zero if it is not worth it."""
    error = 1 - opinion[int(target)]
    if error <= SURE * min(1 - m.priors[int(target)], 0.5):
        return 0.0
    for b in range(block_count(m.core.classes)):
        blocks(into)[b] = add_to_lane(0.0 - blocks(opinion)[b], int(target) - b * WIDTH, 1.0)
    return error


@inlined
def difficulty(m: Handle, opinion: np.ndarray, target: float) -> float:
    """The error of an opinion over that of knowing only how common the class is."""
    return (1 - opinion[int(target)]) / (1 + 1e-6 - m.priors[int(target)])


@inlined
def tally(m: Handle, votes: Lanes, b: int, target: float, weight: float) -> Lanes:
    """Add a vote for a target to block b of an opinion."""
    return add_to_lane(votes, target - b * WIDTH, weight)


@inlined
def elect(m: Handle, shares: Lanes, ballots: np.ndarray, opinion: np.ndarray) -> None:
    """Make an opinion of the targets in `ballots[1]`. This may overwrite `ballots[0]`."""
    blocks(ballots)[0, 0] = shares
    for b in range(block_count(m.core.classes)):
        blocks(opinion)[b] = spread(0.0)
    for lane in range(WIDTH):
        opinion[int(ballots[1, lane])] += ballots[0, lane]


@inlined
def tilt(m: Handle, shares: Lanes, b: int) -> Lanes:
    """What to add to block b of the scores while classes are learned in these shares."""
    return log((shares + 0.003) / (blocks(m.priors)[b] + 0.003))


@inlined
def restate(m: Handle) -> None:
    m.work.offset, m.work.unit = 0.0, 1.0


@inlined
def accept(m: Handle, label: float) -> None:
    m.core.labels = max(m.core.labels, int(label) + 1)


@inlined
def known(m: Handle, label: float) -> float:
    """The class of a label, or one beyond all if it has not arrived."""
    return (
        m.class_of_label[int(label)] - 1.0 if m.class_of_label[int(label)] else float(MAX_CLASSES)
    )


@inlined
def register(m: Handle, label: float) -> float:
    """The class of a label that arrives. Numbering them no sooner keeps held labels secret."""
    if m.class_of_label[int(label)] == 0:
        m.label_of_class[m.classification.arrived] = int(label)
        m.classification.arrived += 1
        m.class_of_label[int(label)] = m.classification.arrived
    return m.class_of_label[int(label)] - 1.0


@kernel
def observe(m: Handle, target: float, weight: float) -> bool:
    """Take in a target that is about to be learned; return whether opinions are now out of date."""
    is_new = target >= m.core.classes
    m.core.classes = max(m.core.classes, int(target) + 1)
    runs.observe(m, int(target), weight)
    if is_new or m.core.learned & 63 == 0 or m.core.learned < 256:
        impurity = 1.0
        for c in range(m.core.classes):
            prior = m.priors[c] = (m.class_masses[c] + 0.5) / (m.runs.mass + 0.5 * m.core.classes)
            m.log_priors[c], impurity = math.log(prior), impurity - prior * prior
        m.classification.sparseness = max(1.0, m.classification.evenness / (impurity + 1e-4))
    return is_new


@inlined
def reconsider(m: Handle, target: float) -> None:
    """Classes are never restated."""


@inlined
def start_afresh(m: Handle) -> None:
    """Classes are never restated."""


@inlined
def standardise(m: Handle, restated: float) -> float:
    return restated


@inlined
def bounded(m: Handle, target: float) -> float:
    return target


@inlined
def can_judge(m: Handle, target: float) -> bool:
    return target < m.core.classes


@inlined
def vote_count(m: Handle) -> tuple[int, int]:
    """The rows and columns of `m.votes` that are in use."""
    return m.members.SEATS, m.core.classes


@kernel
def cast(m: Handle, voters: int) -> None:
    """Put opinions in the form that is pooled. Seats that do not vote follow the base."""
    votes, opinions, base = blocks(m.votes), blocks(m.opinions), m.work.base
    for b in range(block_count(m.core.classes)):
        rarity = 1.0 / (blocks(m.priors)[b] + 1e-12)
        fallback = log(opinions[base, b] * rarity + m.classification.doubt)
        for seat in range(m.members.SEATS):
            if voters >> seat & 1 and seat != base:
                votes[seat, b] = log(opinions[seat, b] * rarity + m.classification.doubt)
            else:
                votes[seat, b] = fallback


@kernel
def combine(m: Handle, context: int, weights: np.ndarray) -> None:
    for b in range(block_count(m.core.classes)):
        logits = blocks(m.class_biases)[context, b] + blocks(m.log_priors)[b]
        for seat in range(m.members.SEATS):
            logits += blocks(m.votes)[seat, b] * weights[seat]
        blocks(m.pooled)[b] = logits
    softmax(m.pooled, m.core.classes)


@inlined
def sparseness(m: Handle) -> float:
    """How many rows it takes to say as much as one of a stream whose classes are even."""
    return m.classification.sparseness


@inlined
def slopes(m: Handle, context: int, target: float, weight: float) -> tuple[Lanes, float, float]:
    """The loss falls by error * slopes for a change of the weights. Returns those and the loss.

    Also takes a Newton step on each class's bias, which keeps a rare class's rate right.
    """
    pooled, votes, label = blocks(m.pooled), blocks(m.votes), int(target)
    biases, curvatures = blocks(m.class_biases[context]), blocks(m.bias_curvatures[context])
    # Members have long mended a fault that late votes show, and mending it again overshoots.
    lateness = m.classification.late_curvature * in_flight(m)
    least = LEAST_CURVATURE + 5 * (m.classification.sparseness - 1) * (context == LONG_TERM)
    for b in range(block_count(m.core.classes)):
        curvature = curvatures[b] + pooled[b] * (1.0 - pooled[b]) * weight
        curvatures[b] = lesser(curvature, m.classification.most_curvature)
        error = add_to_lane(0.0 - pooled[b], label - b * WIDTH, 1.0)
        unlearned = blocks(m.priors)[b] * (1.0 - blocks(m.priors)[b]) * lateness
        biases[b] += error * weight / (curvatures[b] + unlearned + least)
    found, miss = spread(0.0), 1 - m.pooled[label]
    if miss <= SURE / 2 * min(1 - m.priors[label], 0.5):
        return found, 0.0, 0.0
    for seat in range(m.members.SEATS):
        expected = spread(0.0)
        for b in range(block_count(m.core.classes)):
            expected += votes[seat, b] * pooled[b]
        found = add_to_lane(found, seat, m.votes[seat, label] - total(expected))
    return found, 1.0, -first_lane(log(m.pooled[label] + 1e-6))


@inlined
def over_base(m: Handle, slopes: Lanes) -> Lanes:
    """The slopes for moving weight from the base to each seat."""
    return slopes - m.slope[m.work.base]


@inlined
def dismiss(m: Handle, weights: np.ndarray, seat: int) -> None:
    weights[m.pool.base] += weights[seat]
    weights[seat] = 0.0


@inlined
def judged(m: Handle, context: int, target: float, weight: float) -> None:
    """The pool has learned from this target."""


@inlined
def signal(m: Handle, target: float) -> float:
    return 1.0 if target > 0 else 0.0


@inlined
def contrast(m: Handle, target: float) -> float:
    """A number that differs between any two classes."""
    return target * 0.618034 - int(target * 0.618034)


@inlined
def expected(m: Handle) -> float:
    return 1 - m.pooled[0]


@inlined
def as_input(m: Handle, signal: float) -> float:
    """Half the log odds, so that rare classes keep their resolution."""
    return 0.5 * first_lane(log((abs(signal) + 1e-3) / (abs(1 - signal) + 1e-3)))


@inlined
def trace(m: Handle, target: float) -> float:
    return target


@inlined
def agreement(m: Handle, target: float, trace: float) -> float:
    """The log likelihood ratio that rows echo the trace of an earlier one."""
    echo = ECHO / (m.pooled[int(target)] + 0.01) if trace == target else 0.0
    return first_lane(log(1 - ECHO + echo * 1.01))


@inlined
def answer(m: Handle, batch: Handle, i: int, context: int) -> None:
    result, pooled, best, mass = batch.results[i], m.pooled, -1, 0.0
    silence = int(known(m, m.clock.timeout_label)) if m.nowcast.lift else 0
    if m.nowcast.lift and silence < m.core.classes:
        pooled = m.long_term_opinion  # the pool must learn from its own opinion
        for c in range(m.core.classes):
            pooled[c] = m.pooled[c] * (math.exp(-m.nowcast.lift) if c == silence else 1.0)
    for c in range(m.core.classes):
        mass += pooled[c]
        best = c if best < 0 or pooled[c] > pooled[best] else best
    result.prediction = m.label_of_class[best] if best >= 0 else -1
    result.probability = pooled[best] / mass if best >= 0 else 0.0
    for c in range(m.core.classes if len(batch.probabilities) else 0):
        batch.probabilities[i, m.label_of_class[c]] = pooled[c] / mass
