"""Teaching the long-term pool. New rows cannot: in a sorted table they are all alike.

So now and then the long-term members are asked about a sampled row that they never rehearse.
"""

from onmoe.core import chance, memory, points, pool, serving
from onmoe.core.pool import LONG_TERM
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle

NEEDS = "experts"
SETTINGS = {"least_rate": 0.004, "most_rate": 0.2}  # quizzes a row


@inlined
def afterwards(m: Handle, _: int) -> None:
    rate = m.quiz.least_rate + m.coverage.urgency * m.quiz.most_rate
    if m.memory.sampled > 256 and not m.core.shuffled and chance.uniform(m) < rate:
        _ask(m)


@kernel
def _ask(m: Handle) -> None:
    place = memory.draw_sampled(m, True)
    if place < 0:
        return
    past, values, work = m.memory_rows[place], memory.values_of(m, place), m.work
    work.values = min(len(values), len(m.values))
    for i in range(work.values):
        m.values[i] = values[i]
    work.offset, work.unit, work.emphasis = past.offset, past.unit, 1.0
    serving.encode_values(m)
    points.mark(m, past.point, False)
    serving.ask(m, LONG_TERM)
    points.mark(m, past.point, True)
    pool.learn(m, LONG_TERM, memory.target_of(m, place), memory.step_of(m, place))
