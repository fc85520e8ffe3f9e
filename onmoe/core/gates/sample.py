"""Each expert keeps the sampled rows of its region, on pages of points that it owns.

The sample is even over all time, so neither order nor absence can empty it of a region or a class.
Besides, a row makes way for a new one while recent rows cover it, so real drift does overwrite it.
"""

import numpy as np

from onmoe.core import chance, coverage, memory, points
from onmoe.core.encoding.inputs import TEMPORARY
from onmoe.core.parts import Arrays, require, saved, within
from onmoe.core.points import PAGE
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle
from onmoe.jit.lanes import prefetch

NEEDS = "experts"
WORK = {
    "sample_place": "i8",  # of the current row, or -1
    "is_secret": "i8",  # it is held out, and the long-term members must not learn it
}
ARRAYS = {"page_owners": saved("i2", points.pages)}  # an expert plus one


def check(a: Arrays) -> None:
    first, experts = a.sizes.memory, a.experts[: a.routing["count"]]
    rows = a.memory_rows[first:][: a.memory["sampled"]]
    within("a page's owner", a.page_owners, 0, len(experts))
    require(a.page_owners[: first // PAGE] == 0, "an expert owns a page of the latest rows")
    require(a.page_owners[rows["point"] // PAGE] == rows["expert"] + 1, "a sampled row is astray")
    require(a.point_rows[rows["point"]] == first + np.arange(len(rows)), "a point is astray")
    within("a sampled row's expert", rows["expert"], 0, len(experts) - 1)
    within("an expert's page", a.experts["page"], 0, len(a.page_owners) - 1)
    within("an expert's page", a.experts["filled"], 0, PAGE)
    kept = np.bincount(rows["expert"], minlength=len(experts))
    owned = np.bincount(a.page_owners, minlength=len(experts) + 1)[1:]
    require(kept == experts["sampled"], "an expert's rows are miscounted")
    require(
        kept == (owned - 1).clip(0) * PAGE + experts["filled"], "an expert's pages are miscounted"
    )


@inlined
def learn(m: Handle, _: int, target: float, weight: float) -> None:
    """Decide where the current row goes in the sample, before any member learns it."""
    held, work = m.memory, m.work
    turn = held.sampled if held.sampled < held.sample else chance.below(m, m.core.learned + 1)
    if m.core.shuffled and held.sampled == held.sample:  # a draw would keep some rows twice
        turn = m.core.learned % held.sample
    work.sample_place = held.recent + turn if turn < held.sample else work.covered_place
    if work.sample_place >= 0 and coverage.is_spared(m, work.sample_place):
        work.sample_place = work.covered_place
    if work.sample_place >= 0:
        prefetch(m.memory_rows, work.sample_place)
        coverage.mark(m, work.sample_place, False)
    work.is_secret = memory.is_held_out(m, work.sample_place) and m.coverage.disorder > 0.25


@kernel
def assign(m: Handle, place: int, e: int, which: int) -> None:
    """Give a sampled row, whose view this is, to an expert."""
    row, expert = m.memory_rows[place], m.experts[e]
    is_new = place == m.memory.recent + m.memory.sampled
    m.memory.sampled += is_new
    if is_new or row.expert != e:
        if not is_new:
            _remove(m, place)
        if expert.filled % PAGE == 0:
            expert.page, expert.filled = _page_of(m, -1), 0
            m.page_owners[expert.page] = e + 1
            for lane in range(PAGE):
                points.mark(m, expert.page * PAGE + lane, False)
        row.expert, row.point = e, expert.page * PAGE + expert.filled
        m.point_rows[row.point] = place
        expert.filled += 1
        expert.sampled += 1
    points.write(m, row.point, which)


@kernel
def _page_of(m: Handle, e: int) -> int:
    """A page that this expert owns, or with -1 a free one."""
    page = m.memory.recent // PAGE
    while page < len(m.page_owners) - 1 and m.page_owners[page] != e + 1:
        page += 1
    return page


@inlined
def _remove(m: Handle, place: int) -> None:
    """The expert's last point fills the gap."""
    e, gap = m.memory_rows[place].expert, m.memory_rows[place].point
    expert = m.experts[e]
    expert.filled, expert.sampled = max(expert.filled - 1, 0), expert.sampled - 1
    last = expert.page * PAGE + expert.filled
    for dim in range(1, m.features.dims + 1):
        m.points[gap // PAGE, dim, gap % PAGE] = m.points[expert.page, dim, expert.filled]
    m.point_rows[gap], m.memory_rows[m.point_rows[last]].point = m.point_rows[last], gap
    points.mark(m, last, False)
    if expert.filled == 0:
        m.page_owners[expert.page] = 0
        if expert.sampled:
            expert.page, expert.filled = _page_of(m, e), PAGE


@kernel
def hand_over(m: Handle, e: int, heir: int, axis: np.ndarray, beyond: float) -> None:
    """Give an heir those of an expert's rows that lie beyond a point on an axis."""
    for place in range(m.memory.recent, m.memory.recent + m.memory.sampled):
        if m.memory_rows[place].expert == e:
            points.read(m, m.memory_rows[place].point, TEMPORARY)
            along = 0.0
            for dim in range(m.features.dims):
                along += axis[dim] * m.views[TEMPORARY, dim]
            if along > beyond:
                assign(m, place, heir, TEMPORARY)
