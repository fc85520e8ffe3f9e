"""Whether the recent rows speak for a row, or only the sample of all time does.

Most members fit the recent rows. That is right after real drift, and wrong after a table sorted by
a feature or by class. A logistic model learns to tell recent rows from sampled ones, so that

    logit = log (density among recent rows / density over all time)
    share = sigmoid(sharpness * (logit + margin)),  times a factor that falls with runs of one class

A stream looks sorted if it leaves regions or classes behind and never comes back to them.
"""

from onmoe.core import chance, memory
from onmoe.core.encoding import inputs
from onmoe.core.encoding.inputs import NOW, PAST
from onmoe.core.parts import saved
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle
from onmoe.jit.lanes import exp, first_lane

NEEDS = "experts"
STATE = {
    "uncovered": "f8",  # the share of the sample that the recent rows do not cover
    "disorder": "f8",  # the same, counting runs of one class
    "returns": "f8",  # the share of new rows that are more like old rows than like recent ones
    "sortedness": "f8",
    "absent": "i8",
    "urgency": "f8",  # how hard the long-term members should work, from 0 to 1
}
SETTINGS = {
    "rate": 0.7,
    "sharpness": 4.0,
    "margin": 1.1,
    "distrust": 0.8,
    "attention": 0.5,
    "loose": 0.5,
    "blind_margin": 2.5,
    "next_margin": 1.4,
    "sorted_margin": -1.0,
    "tolerance": 0.06,  # the disturbance by runs at which the share is halved
    "fresh_share": 0.5,  # of the recent rows that it learns, as a student does
    "few_returns": 0.03,
    "unsorted_urgency": 0.1,
    "young_rows": 20000.0,
    "old_urgency": 0.1,
}
WORK = {"covered_place": "i8"}  # a sampled row that the current one may replace, or -1
ARRAYS = {
    "coverage_weights": saved("f4", "input_rows"),
    "absent_rows": saved("i1", lambda s: min(s.sample, s.rows)),  # sampled, and not covered
}
YOUNG_ROWS, LEAST_ROWS, LEAST_CLIMB = 16384, 256, 20
FEW_ABSENT, LONGEST_SEARCH = 12, 64


@inlined
def _sigmoid(x: float) -> float:
    return 1 / (1 + first_lane(exp(min(-x, 30.0))))


@inlined
def _is_used(m: Handle) -> bool:
    """With a clock the order of the rows is real, and shuffled ones have none."""
    return m.memory.sampled > LEAST_ROWS and m.clock.column == 0 and not m.core.shuffled


@inlined
def _youth(m: Handle) -> float:
    return max(min(1.0, m.coverage.young_rows / m.core.learned), m.coverage.old_urgency)


@inlined
def of_classes(m: Handle) -> float:
    # A short run is enough to unsettle the rate of a rare class.
    disturbance = m.runs.disturbance * max(1.0, min(m.head.sparseness(m) / 4, 3.0))
    return 1 / (1 + (disturbance / m.coverage.tolerance) ** 4) if _is_used(m) else 1.0


@kernel
def _lies_ahead(m: Handle) -> bool:
    """Whether the current row is as far along a counter or a clock as any learned row."""
    for given in m.values[: m.work.values]:
        units = m.tracked[max(given.slot, 0)].scale
        is_monotonic = given.slot >= 0 and abs(units.climb) >= LEAST_CLIMB
        if is_monotonic and (given.value - units.last) * units.climb >= 0:
            return True
    return False


@inlined
def of_inputs(m: Handle, is_next: bool) -> float:
    """For the current row, which `is_next` if it follows the last label at once."""
    held = m.coverage
    if (held.absent < FEW_ABSENT and held.sortedness < 0.1) or not _is_used(m):
        return 1.0
    if held.sortedness >= 0.1 and not is_next and _lies_ahead(m):
        return 1.0
    margin = held.blind_margin + (held.sorted_margin - held.blind_margin) * held.sortedness
    margin = held.next_margin if is_next else margin
    share = _sigmoid(held.sharpness * (inputs.dot(m, m.coverage_weights, NOW) + margin))
    return share if is_next else share * (1 - held.distrust * held.sortedness**2 * _youth(m))


@kernel
def learn(m: Handle, _: int, target: float, weight: float) -> None:
    held, learned = m.coverage, m.core.learned
    m.work.covered_place = -1
    if not _is_used(m):
        held.disorder = held.sortedness = held.urgency = 0.0
        return
    has_gap = FEW_ABSENT <= held.absent < m.memory.sampled // 4
    if chance.uniform(m) > (held.attention if has_gap else 0.25 if learned < YOUNG_ROWS else 0.125):
        return
    recent = memory.draw_recent(m, False) if chance.uniform(m) > held.fresh_share else -1
    which = PAST if recent >= 0 else NOW
    if recent >= 0:
        memory.encode(m, recent, PAST)
    logit = inputs.dot(m, m.coverage_weights, which)
    inputs.nudge(m, m.coverage_weights, which, held.rate * (1 - _sigmoid(logit)))
    if which == NOW:
        held.returns += ((logit < -0.5) - held.returns) / min(learned / 16, 1000)

    place = memory.any_sampled(m)
    logit = _review(m, place)
    inputs.nudge(m, m.coverage_weights, PAST, -held.rate * _sigmoid(logit))
    held.uncovered += ((logit < -1.0) - held.uncovered) / 128
    if logit > -0.5 and of_classes(m) > 0.8:
        m.work.covered_place = place

    held.disorder = 1 - (1 - held.uncovered) * of_classes(m)
    by_feature = min(held.uncovered * 4, 1.0) ** 2 / (1 + (held.returns / held.few_returns) ** 4)
    held.sortedness = by_feature if m.runs.alternates else 1.0
    held.urgency = max(held.sortedness * _youth(m), held.unsorted_urgency * held.disorder)


@kernel
def _review(m: Handle, place: int) -> float:
    """Encode a sampled row and return its logit."""
    memory.encode(m, place, PAST)
    logit = inputs.dot(m, m.coverage_weights, PAST)
    mark(m, place, logit < -m.coverage.margin)
    return logit


@inlined
def mark(m: Handle, place: int, is_absent: bool) -> None:
    m.coverage.absent += is_absent - m.absent_rows[place - m.memory.recent]
    m.absent_rows[place - m.memory.recent] = is_absent


@inlined
def is_spared(m: Handle, place: int) -> bool:
    """A row of a region that is away does not make way, unless such rows are many."""
    return m.absent_rows[place - m.memory.recent] != 0 and 4 * m.coverage.absent < m.memory.sampled


@kernel
def draw_absent(m: Handle) -> int:
    """Encode a sampled row of a region that is unseen of late, and return its place; or -1."""
    count, first = m.memory.sampled, m.memory.recent
    if m.coverage.absent < FEW_ABSENT or not _is_used(m):
        return -1
    place = memory.any_sampled(m)
    if _review(m, place) < -m.coverage.loose and not memory.is_held_out(m, place):
        return place
    start = chance.below(m, count)
    for turn in range(start, min(start + LONGEST_SEARCH, count)):
        if m.absent_rows[turn] and not memory.is_held_out(m, first + turn):
            return first + turn if _review(m, first + turn) < -m.coverage.margin else -1
    return -1


@inlined
def reset_input(m: Handle, _: int, row: int, salt: int, deviation: float) -> None:
    m.coverage_weights[row] = 0.0
