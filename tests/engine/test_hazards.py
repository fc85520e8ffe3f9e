"""No order of rows, rare target or weight may mislead a model under its defaults."""

import pytest

from benchmarks.hazards import cases

SLACK = 1.1  # for fewer draws than the benchmark's, and for another processor's rounding
# This has few rows a draw, so four draws can be well over a target that twenty meet.
REACHED = {"Error in a region that is back, classification": (0, 1.4)}


@pytest.mark.parametrize("case", cases.CASES, ids=lambda case: case.title)
def test_a_hazard_does_little_harm(case):
    lowest, highest = REACHED.get(case.title, (case.lowest, case.highest))
    measured = case._replace(draws=min(case.draws, 4)).mean(cases.default)
    assert lowest / SLACK <= measured <= highest * SLACK


def test_no_count_or_bound_is_negative():
    X, y = cases.smooth(0, 5000)
    counts = (y > 3) * y.round()
    assert cases.default("regression", 0).replay(X, counts, with_interval=True).min() == 0
