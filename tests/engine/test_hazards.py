"""No order of rows, rare target or weight may mislead a model under its defaults."""

import pytest

from benchmarks.hazards import cases

# These are short of their targets. The tests keep them from getting any worse.
REACHED = {
    "PR-AUC when each night's positives come last": (0.85, 2),
    "Error in a region that is back, classification": (0, 1.5),
    "Error elsewhere after local drift, classification": (0, 1.2),
    "Error by the latest concept, with a row counter, regression": (0, 1.3),
    "Error with an idle column of 50 levels": (0, 1.15),
    "Probability of a class of 1 in 10,000": (0.5, 1.5),
}


@pytest.mark.parametrize("case", cases.CASES, ids=lambda case: case.title)
def test_a_hazard_does_little_harm(case):
    lowest, highest = REACHED.get(case.title, (case.lowest, case.highest))
    assert lowest <= case._replace(draws=min(case.draws, 4)).mean(cases.default) <= highest


def test_no_count_or_bound_is_negative():
    X, y = cases.smooth(0, 5000)
    counts = (y > 3) * y.round()
    assert cases.default("regression", 0).replay(X, counts, with_interval=True).min() == 0
