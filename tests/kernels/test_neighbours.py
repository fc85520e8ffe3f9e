"""The two votes among stored rows, against a search of the stream itself."""

import numpy as np

from onmoe.core import points
from onmoe.core.gates import routing
from onmoe.jit.lanes import WIDTH
from tests.kernels import twins
from tests.kernels.lessons import assert_close, lessons, stream, warm


def stored_views(s, places):
    return s.points[places // points.PAGE, 1 : 1 + s.features.dims, places % points.PAGE]


def vote(task, s, rows, places):
    """Of these rows of memory, whose points are in these places. A lane's nearest row votes."""
    distances = np.sum(((stored_views(s, places) - s.view()) * s.metric[: len(s.view())]) ** 2, 1)
    lanes = [np.flatnonzero(places % WIDTH == lane) for lane in np.unique(places % WIDTH)]
    voters = [lane[distances[lane].argmin()] for lane in lanes]
    nearest = distances.min()
    votes = np.exp(-points.SHARPNESS * (distances[voters] - nearest) / (nearest + 1e-4))
    votes *= (votes > points.FAINTEST) * rows["weight"][voters]
    targets = s.target(stream(task)[1][rows["number"][voters]])
    return np.average([twins.as_opinion(s, target) for target in targets], 0, votes)


def vote_of_latest(task, s, pages):
    first = ((s.core.learned - 1) // points.PAGE + 1 - pages) * points.PAGE
    places = np.arange(first, s.core.learned) % s.memory.recent
    return vote(task, s, s.memory_rows[places], places)


def test_near_is_a_vote_among_the_last_two_pages(classification):
    for s, *_ in lessons(classification):
        assert_close(s.opinion("near"), vote_of_latest(classification, s, 2), 2e-3)


def test_rows_that_memory_is_overwriting_have_no_vote():
    model = warm("ternary", memory=256)
    for s, *_ in lessons("ternary", 70, model):
        assert_close(s.opinion("near"), vote_of_latest("ternary", s, 2), 2e-3)


def test_region_neighbours_is_a_vote_among_the_samples_of_the_likeliest_experts(task):
    for s, *_ in lessons(task):
        scores = s.reached_scores[: routing.REACH]
        experts = s.reached[: routing.REACH][scores > scores[0] - s.region_neighbours.remoteness]
        rows = s.memory_rows[s.memory.recent :][: s.memory.sampled]
        rows = rows[np.isin(rows["expert"], experts)]
        assert_close(s.opinion("region neighbours"), vote(task, s, rows, rows["point"]), 2e-3)


def test_a_learned_row_is_stored_among_the_latest_and_in_the_sample(task):
    for before, after, number, _, _ in lessons(task):
        latest = after.memory_rows[number % after.memory.recent]
        sampled = after.memory_rows[after.memory.recent + before.memory.sampled]
        places = np.array([number % after.memory.recent, sampled["point"]])
        assert_close(stored_views(after, places), [before.view()] * 2)
        assert after.page_owners[sampled["point"] // points.PAGE] == sampled["expert"] + 1
        for row in latest, sampled:
            assert row["number"] == number
            assert_close([row["target"], row["weight"]], [x[number] for x in stream(task)[1:]])


def test_stored_points_follow_the_units_as_they_move(task):
    s, *_ = next(lessons(task, 1))
    numbers = np.arange(30, s.core.learned)  # the very first units move without a trace
    assert_close(stored_views(s, numbers), twins.heights(s, stream(task)[0][numbers]), 1e-3)
