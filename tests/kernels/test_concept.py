"""The student, the concept that averages it, and the gate to the former concept."""

import numpy as np
import pytest
from scipy import special

import onmoe
from onmoe.core import switching
from onmoe.core.encoding.inputs import PAST
from onmoe.core.heads import classification
from tests.kernels import twins
from tests.kernels.lessons import (
    assert_close,
    assert_moved,
    at_least,
    lessons,
    stream,
    tune,
    warm,
)
from tests.kernels.twins import Net, assert_stepped


def opinion_of(s, concept):
    return twins.link(s, Net.of(s, "concept", concept).scores(s.dense_inputs()))


def pace(s):
    return twins.pace(s.concepts[s.memory.concept]["rows"], s.concept.half_life)


def student_after_its_row(lesson):
    before, after = lesson.before, lesson.after
    weight = lesson.run_weight * pace(before)
    return Net.of(before, "student").stepped(after, lesson.target, after.concept.rates, weight)


def test_its_opinion_is_that_of_the_concept_in_charge(task):
    for s, *_ in lessons(task, 5):
        assert_close(s.opinion("concept"), opinion_of(s, s.memory.concept))


def test_the_student_steps_on_the_row(task):
    for lesson in lessons(task):
        start, end = Net.of(lesson.before, "student"), Net.of(lesson.after, "student")
        assert_stepped(start, end, student_after_its_row(lesson))


def test_the_student_then_rehearses_a_past_row(task):
    model, rehearsed = tune(warm(task, experts=0), concept={"rehearsals": 1}), set()
    for lesson in lessons(task, model=model):
        after = lesson.after
        if after.input_values[PAST].tobytes() == lesson.before.input_values[PAST].tobytes():
            continue  # it drew a light row, and passed it over
        number, target = twins.past_row(task, after, PAST)
        # Light rows are drawn less often instead of taking shorter steps.
        weight = max(float(after.memory_rows[number]["weight"]) / lesson.before.weights.unit, 1)
        expected = student_after_its_row(lesson).stepped(
            after, target, after.concept.rates, weight * pace(after), PAST
        )
        assert_stepped(Net.of(lesson.before, "student"), Net.of(after, "student"), expected)
        rehearsed.add(number)
    assert len(rehearsed) > 8


def test_rows_that_the_student_has_mastered_are_passed_over():
    X = np.random.default_rng(0).normal(size=(2048, 2))
    model = tune(onmoe.MoEClassifier(seed=1, memory=256), pool={"review_rows": 1 << 40})
    model.learn_many(X, X[:, 0] > 0)
    eases, margins = model.engine.state["eases"][:256], np.abs(X[-256:, 0])
    assert np.median(eases[margins > 0.5]) > 0.7
    assert np.median(eases[margins < 0.03]) == 0

    eases[:], eases[200:] = 1.0, 0.0
    model.engine.state["drawn_places"][:] = 255
    model.learn_many(X[:40], X[:40, 0] > 0)
    assert (eases[40:200] == 1).all()
    assert eases[200:].any()


def test_the_concept_moves_toward_the_student_by_one_part_in_its_window(task):
    """Rows of weights take turns, so each moves by as much as it has waited."""
    visited = set()
    for before, after, number, *_ in lessons(task, 60):
        j, held, rows = after.memory.concept, after.concept, after.features.input_rows
        if after.concepts[j]["alarm"] > switching.PAUSE:
            assert (after.concept_weights == before.concept_weights).all()
            continue
        window = min(1 + after.concepts[j]["rows"] * held.average_share, held.average_rows)
        rate = after.runs.weight / window
        turn = range(before.concept.averaged_row % rows, held.averaged_row)
        start, expected = before.concept_weights[j], before.concept_weights[j].copy()
        if turn.stop < rows:  # the last turn is a short one
            expected[turn] += (after.student_weights - start)[turn] * rate * rows / len(turn)
            assert_moved(start, after.concept_weights[j], expected)
        start = before.concept_heads[j]
        expected = start + (after.student_heads - start) * 4 * rate * (number % 4 == 0)
        assert_moved(start, after.concept_heads[j], expected)
        visited.update(turn)
    assert visited == set(range(rows))


@pytest.fixture(scope="module")
def blending():
    """Lessons just after the labels have turned round and a concept has been born."""
    model, (X, y, _) = warm("binary"), stream("binary")
    while model.engine.state["switching"]["count"] < 2:
        number = model.n_rows
        assert number < len(y), "no concept was born"
        model.replay(X[number : number + 1], 1 - y[number : number + 1])
    found = lessons("binary", 12, model)
    return [x for x in found if x.before.memory.concept == x.after.memory.concept]


def former_share(s):
    return special.expit(s.former_gate @ s.dense_inputs())


def test_after_a_switch_a_gate_blends_the_former_concept_in(blending):
    for s, *_ in at_least(5, blending):
        current, former = opinion_of(s, s.memory.concept), opinion_of(s, s.switching.former)
        assert_close(s.opinion("concept"), current + former_share(s) * (former - current), 1e-3)


def test_the_gate_moves_toward_the_posterior_of_the_former_concept(blending):
    for before, after, _, target, _ in at_least(5, blending):
        concepts = before.switching.former, before.memory.concept
        likelihoods = np.array([opinion_of(before, j)[target] for j in concepts])
        least = np.exp(classification.LEAST_LIKELIHOOD - before.classification.surprise_cap)
        likelihoods = np.maximum(likelihoods + classification.LEAST_LIKELIHOOD, least)
        prior = former_share(before)
        posterior = prior * likelihoods[0] / (likelihoods @ [prior, 1 - prior])
        step = before.concept.gate_rate * (posterior - prior) / before.encoded[0]["energy"]
        expected = before.former_gate + step * after.gains * before.dense_inputs()
        assert_close(after.former_gate, expected, 1e-3)
