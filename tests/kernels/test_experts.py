"""The routed experts, their gates, and the Gaussians that they keep for each class."""

import numpy as np
from scipy import special

from onmoe.core import net
from onmoe.core.encoding.inputs import NOW, PAST
from onmoe.core.gates import routing
from onmoe.core.heads import classification, regression
from onmoe.core.members import class_gaussians, routed
from tests.kernels import twins
from tests.kernels.lessons import assert_close, assert_moved, at_least, lessons, tune, warm
from tests.kernels.twins import Gaussian, Net, assert_stepped


def gate(s, e):
    return Gaussian.of(s.gates[routing.place(e)], s.features.dims)


def class_gaussian(s, e, c):
    return Gaussian.of(s.region_gaussians[e, c], s.features.dims)


def reached(s):
    return s.reached[: s.work.reached]


def log_gates(s):
    return np.array([gate(s, e).log_student(s.view(), routing.TAILS) for e in reached(s)])


def experts_of(s):
    """The shared net, and each expert's head and bias."""
    return Net.of(s, "routed"), s.local_heads[:, : s.outputs], s.local_biases[:, : s.outputs]


def opinion_of(s, experts, e, x):
    shared, heads, biases = experts
    return twins.link(s, shared.scores(x) + heads[e] @ shared.hidden(x) + biases[e])


def best_experts(lesson):
    s, opinions = lesson.before, experts_of(lesson.before)
    opinions = np.array([opinion_of(s, opinions, e, s.dense_inputs()) for e in reached(s)])
    if s.is_classifier:
        least = classification.LEAST_LIKELIHOOD
        surprises = least - np.log(opinions[:, lesson.target] + least)
        surprises = surprises.clip(max=s.classification.surprise_cap)
    else:
        squares = ((lesson.target - opinions[:, 0]) ** 2).clip(max=regression.LEAST_REACH**2)
        surprises = squares / 2 / s.experts[reached(s)[0]]["loss"]
        surprises = surprises.clip(max=s.regression.surprise_cap)
    return reached(s)[np.argsort(s.routed.error_weight * surprises - log_gates(s))][: routing.K]


def stepped(s, experts, learners, which, target, weight, steps):
    (shared, heads, biases), x = experts, s.dense_inputs(which)
    weight, h = weight * twins.pace(steps, s.routed.half_life), shared.hidden(x)
    heads, biases = heads.copy(), biases.copy()
    for e in learners:
        errors = twins.without_negligible(twins.descent(s, opinion_of(s, experts, e, x), target))
        errors *= s.routed.local_rate * weight / (net.HEAD_DAMPING + h @ h)
        heads[e] += np.outer(errors, h)
        biases[e] += errors
    return shared.stepped(s, target, s.routed.rates, weight, which), heads, biases


def experts_after_their_row(lesson):
    start, steps = experts_of(lesson.before), lesson.before.routed.steps + 1
    learners = best_experts(lesson)
    return stepped(lesson.after, start, learners, NOW, lesson.target, lesson.weight, steps)


def assert_experts_became(lesson, expected):
    start, found = experts_of(lesson.before), experts_of(lesson.after)
    assert_stepped(start[0], found[0], expected[0])
    assert_moved(start[1], found[1], expected[1])
    assert_moved(start[2], found[2], expected[2])


def ordinary(task, count=25, model=None):
    """Lessons in which the gates learn the row and no expert is born, which is most of them."""
    return at_least(
        count * 3 // 4,
        (
            lesson
            for lesson in lessons(task, count, model)
            if lesson.after.routing.rows > lesson.before.routing.rows
            and (lesson.after.experts["born"] == lesson.before.experts["born"]).all()
        ),
    )


def test_the_experts_reached_are_blended_by_their_gates(task):
    for s, *_ in lessons(task, 10):
        assert len(set(reached(s))) == routing.REACH
        shares = special.softmax(log_gates(s) / routed.GATE_TEMPERATURE)
        opinions = [opinion_of(s, experts_of(s), e, s.dense_inputs()) for e in reached(s)]
        assert_close(s.opinion("routed"), shares @ opinions, 1e-3)


def test_the_shared_net_and_only_the_k_best_experts_step(task):
    for lesson in ordinary(task):
        assert_experts_became(lesson, experts_after_their_row(lesson))


def test_a_sampled_row_is_rehearsed_by_the_expert_that_keeps_it(task):
    model = tune(warm(task), routed={"least_effort": 1, "rerouted_share": 0})
    found = ordinary(task, model=model)
    for lesson in at_least(
        15, (x for x in found if x.after.routed.steps > x.before.routed.steps + 1)
    ):
        s = lesson.after
        number, target = twins.past_row(task, s, PAST)
        row = s.memory_rows[s.memory.recent + number]
        weight, start = (
            max(row["weight"] / lesson.before.weights.unit, 1),
            experts_after_their_row(lesson),
        )
        expected = stepped(s, start, [row["expert"]], PAST, target, weight, s.routed.steps)
        assert_experts_became(lesson, expected)


def test_only_the_winners_gate_moves_and_it_is_linked_to_the_runner_up(task):
    for lesson in ordinary(task):
        before, after, (winner, second) = lesson.before, lesson.after, best_experts(lesson)
        for e in range(before.routing.count):
            weight = lesson.weight * (e == winner)
            expected = gate(before, e).with_point(before.view(), weight, routing.WINDOW)
            assert_stepped(gate(before, e), gate(after, e), expected)
        links = before.links.copy()
        links[[winner, second], [second, winner]] += 1
        assert_close(after.links, links, 1e-6)


def test_a_gates_covariance_is_shrunk_toward_the_pooled_one(task):
    winners = ((lesson.after, best_experts(lesson)[0]) for lesson in ordinary(task, 60))
    for s, e in at_least(1, ((s, e) for s, e in winners if gate(s, e).is_fresh)):
        within = Gaussian.of(s.within, s.features.dims)
        expected = gate(s, e).shrunk_precision(within, routing.SHRINKAGE, routing.FLOOR)
        assert_close(gate(s, e).precision, expected, 1e-3)


def test_class_gaussians_follow_bayes_rule(classification):
    for s, *_ in lessons(classification, 10):
        joint = np.full(s.outputs, -np.inf)
        for e in reached(s)[: routing.K]:
            for c in np.flatnonzero(s.region_counts[e] > class_gaussians.LEAST_COUNT):
                density = class_gaussian(s, e, c).log_student(s.view(), class_gaussians.TAILS)
                joint[c] = max(joint[c], np.log(s.region_counts[e, c]) + density)
        assert_close(s.opinion("class gaussians"), special.softmax(joint), 2e-3)


def test_the_winners_gaussian_for_the_class_takes_in_the_row(classification):
    refreshed = 0
    for lesson in ordinary(classification, 50):
        before, after, e, c = lesson.before, lesson.after, best_experts(lesson)[0], lesson.target
        counts = before.region_counts.copy()
        counts[e] *= 1 - min(lesson.run_weight, 1) / routing.WINDOW
        start, found = class_gaussian(before, e, c), class_gaussian(after, e, c)
        faded = start._replace(mass=min(start.mass, counts[e, c] / after.runs.weight))
        assert_stepped(start, found, faded.with_point(before.view(), lesson.weight, routing.WINDOW))
        counts[e, c] += lesson.run_weight
        assert_moved(before.region_counts, after.region_counts, counts)
        if found.is_fresh:
            within = Gaussian.of(after.within, after.features.dims)
            shrinkage, floor = class_gaussians.SHRINKAGE, class_gaussians.FLOOR
            assert_close(found.precision, found.shrunk_precision(within, shrinkage, floor), 2e-3)
            refreshed += 1
    assert refreshed
