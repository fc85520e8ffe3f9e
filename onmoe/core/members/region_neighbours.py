"""A vote among the sampled rows of the experts that a row reaches.

It learns nothing; `gates/sample.py` keeps the rows, and `points.py` has the formula.
"""

from onmoe.core import points
from onmoe.core.gates import routing
from onmoe.core.parts import ByHead
from onmoe.jit.compiler import inlined, kernel
from onmoe.jit.handle import Handle

NEEDS, COST = "experts", 2.0
WEIGHT, LONG_TERM_WEIGHT = ByHead(0.1, 0.25), ByHead(0.35, 0.2)
SETTINGS = {"remoteness": 6.0}  # nats below the likeliest gate, beyond which an expert is left out


@inlined
def _owner(m: Handle, rank: int) -> int:
    is_near = m.reached_scores[rank] > m.reached_scores[0] - m.region_neighbours.remoteness
    return m.reached[rank] + 1 if rank < m.work.reached and is_near else -1


@kernel
def consult(m: Handle, seat: int) -> None:
    routing.route_current(m)
    count, owners = 0, m.page_owners
    first, second, third = _owner(m, 0), _owner(m, 1), _owner(m, 2)
    for page in range(m.memory.recent // points.PAGE, len(owners)):
        m.searched[count] = page
        count += (owners[page] == first) | (owners[page] == second) | (owners[page] == third)
    points.vote(m, count, m.opinions[seat])
