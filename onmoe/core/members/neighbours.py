"""A vote among the newest quarter of the latest rows, or an eighth if the view is wide.

It learns nothing; `points.py` has the rows and the formula.
"""

from onmoe.core import points
from onmoe.core.parts import ByHead
from onmoe.jit.compiler import inlined
from onmoe.jit.handle import Handle
from onmoe.jit.lanes import block_count

NEEDS, COST = "memory", 0.7
WEIGHT = ByHead(0.1, 0.25)


@inlined
def consult(m: Handle, seat: int) -> None:
    pages = m.memory.recent // (4 * points.PAGE * block_count(max(m.features.dims, 1)))
    points.vote(m, points.list_latest(m, max(pages, 2)), m.opinions[seat])
