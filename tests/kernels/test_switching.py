"""The cumulative sums that decide which concept is in charge, against their formulas."""

import numpy as np
import pytest

from onmoe.core import switching
from tests.kernels.lessons import assert_close, at_least, row, stream, teach, warm
from tests.kernels.twins import Net


def squared_error(s, target, *net):
    return min((target - Net.of(s, *net).scores(s.dense_inputs())[0]) ** 2, 9.0)


def surprise(s, loss, usual):
    """The Gaussian's, less its constant."""
    return min(loss / (2 * usual), s.regression.surprise_cap)


@pytest.fixture(scope="module")
def turning():
    """Lessons while the relation holds, is turned round, and holds again."""
    model, y = warm("regression"), stream("regression")[1]
    signs = np.repeat([1, -1, 1], [20, 400, 60])
    return [
        teach(model, row("regression", number), sign * y[number].item())
        for number, sign in enumerate(signs, model.n_rows)
    ]


def sums_after(lesson):
    """Each concept's alarm and evidence, and the loss of the one in charge, before any switch."""
    s, target, heed = lesson.before, lesson.target, min(lesson.weight, 1)
    j, concepts = s.memory.concept, s.concepts[: s.switching.count]
    losses = [squared_error(s, target, "concept", k) for k in range(len(concepts))]
    usual, alarms, evidence = (
        concepts["loss"][j],
        concepts["alarm"] * 1.0,
        concepts["evidence"] * 1.0,
    )
    own = surprise(s, losses[j], usual)
    lead = own - surprise(s, squared_error(s, target, "student"), usual)
    excess = own - switching.ALLOWANCE / 2 - switching.SLACK + s.switching.student_lead * lead
    alarms[j] = max(alarms[j] + heed * excess, 0) * (concepts["rows"][j] > s.switching.youth)
    for k in set(range(len(concepts))) - {j}:
        if alarms[j] > switching.PROBE or evidence[k] > 0:
            advantage = own - surprise(s, losses[k], usual) - switching.INERTIA
            evidence[k] = max(evidence[k] + heed * advantage, 0)
            misfit = surprise(s, losses[k], concepts["loss"][k]) - switching.FIT_ALLOWANCE / 2
            alarms[k] = max(alarms[k] + heed * (misfit - switching.SLACK), 0) * (evidence[k] > 0)
    return alarms, evidence, losses[j]


def steady(lessons):
    return [x for x in lessons if x.before.memory.concept == x.after.memory.concept]


def test_alarms_and_evidence_add_up_surprises(turning):
    for lesson in steady(turning):
        alarms, evidence, _ = sums_after(lesson)
        assert_close(lesson.after.concepts["alarm"][: len(alarms)], alarms, 2e-3)
        assert_close(lesson.after.concepts["evidence"][: len(alarms)], evidence, 2e-3)
    assert any(x.after.concepts["evidence"].any() for x in turning)


def test_the_usual_loss_follows_a_concept_unless_it_is_alarmed(turning):
    for lesson in at_least(100, steady(turning)):
        j = lesson.before.memory.concept
        before, after = lesson.before.concepts[j], lesson.after.concepts[j]
        rate = (before["alarm"] <= switching.PAUSE) / min(1 + after["rows"] / 5, 300)
        expected = before["loss"] + (sums_after(lesson)[2] - before["loss"]) * rate
        assert_close(after["loss"], expected, 1e-5)


def test_a_concept_is_born_or_returns_exactly_when_its_sum_says_so(turning):
    for lesson in turning:
        (alarms, evidence, _), s = sums_after(lesson), lesson.before
        expected = s.memory.concept
        if (evidence - alarms).max() > s.switching.recognition:
            expected = (evidence - alarms).argmax()
        elif alarms[expected] > switching.NOVELTY:
            expected = s.switching.count
        assert lesson.after.memory.concept == expected
    in_charge = np.array([x.after.memory.concept for x in turning])
    assert list(in_charge[np.r_[True, np.diff(in_charge) != 0]]) == [0, 1, 0]
